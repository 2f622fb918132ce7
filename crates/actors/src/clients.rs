//! What a session remembers for each of its clients. All of it is in memory only.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jobwarden_core::JobSpec;
use jobwarden_core::hint::LostState;
use jobwarden_core::recipe::Origin;
use jobwarden_process::pool::locked;
use jobwarden_store::Keepers;

use crate::login::Logins;
use crate::persisted::Persisted;

/// Past this many, the client that has been idle longest is forgotten: first one without a state.
const MOST_CLIENTS: usize = 256;

pub(crate) struct Clients {
    /// The clients by name, the most recent first.
    by_name: Mutex<VecDeque<(String, Arc<Client>)>>,
    keepers: Arc<Keepers>,
}

impl Clients {
    pub fn new(keepers: Arc<Keepers>) -> Self {
        Self { by_name: Mutex::default(), keepers }
    }

    pub fn get(&self, name: &str) -> Arc<Client> {
        let mut clients = locked(&self.by_name);
        let known = clients.iter().position(|(other, _)| other == name);
        let entry = known.and_then(|at| clients.remove(at));
        let (name, client) = entry.unwrap_or_else(|| {
            (name.to_owned(), Arc::new(Client::new(name, self.keepers.clone())))
        });
        if clients.len() >= MOST_CLIENTS {
            let stateless =
                clients.iter().rposition(|(_, client)| client.persisted.state().is_none());
            clients.remove(stateless.unwrap_or(MOST_CLIENTS - 1));
        }
        clients.push_front((name, client.clone()));
        client
    }
}

pub(crate) struct Client {
    pub persisted: Arc<Persisted>,
    lost_state: Mutex<LostState>,
    pub logins: Logins,
    last_origin: Mutex<Option<Arc<Origin>>>,
    knows_of_tie: AtomicBool,
}

impl Client {
    fn new(name: &str, keepers: Arc<Keepers>) -> Self {
        Self {
            persisted: Arc::new(Persisted::new(name, keepers)),
            lost_state: Mutex::default(),
            logins: Logins::default(),
            last_origin: Mutex::default(),
            knows_of_tie: AtomicBool::new(false),
        }
    }

    /// Says, once, that the session will not outlast the program that launched its server.
    pub fn take_note_on_tie(&self) -> Option<String> {
        let is_news = jobwarden_process::is_tied_to_launcher()
            && !self.knows_of_tie.swap(true, Ordering::Relaxed);
        is_news.then(|| {
            "this session and its jobs may end with the program that launched its server, since \
             Windows does not let the server leave that program's job object: to keep a session, \
             first run `jobwarden serve --session NAME` in a terminal of its own"
                .into()
        })
    }

    /// Jobs keep their origin, which is mostly the same from one start to the next.
    pub fn share(&self, origin: Origin) -> Arc<Origin> {
        let mut last = locked(&self.last_origin);
        last.take_if(|last| **last != origin);
        last.get_or_insert_with(|| Arc::new(origin)).clone()
    }

    /// Notes what a new job will lose, and gives what the earlier ones lost.
    pub fn note_start(&self, spec: &JobSpec) -> LostState {
        let mut lost = locked(&self.lost_state);
        let earlier = if spec.persist { LostState::Nothing } else { *lost };
        std::mem::replace(&mut *lost, LostState::of(spec).max(earlier.min(LostState::Incidental)))
    }
}
