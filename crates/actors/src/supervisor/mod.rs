//! The actor that owns a system's sessions and their job tables, and spawns an actor for each job.

mod entering;
mod inbox;
mod inboxes;
mod messages;
mod named_jobs;
mod news;
mod orphans;
mod places;
mod recovery;
mod reserved;
mod scheduling;
mod session;
mod table;
mod wakeups;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use inboxes::{ClientName, aside_of};
use jobwarden_core::{Error, Result, SessionName};
use jobwarden_process::pool::in_pool;
use messages::OpenReply;
pub(crate) use messages::{
    Batch, ClientMsg, Entered, Entry, Location, Lookup, PortHolder, Receipt, SessionKey,
    SessionMsg, SessionPort, StackJob, StartRequest, SupervisorMsg, SupervisorPort,
};
pub(crate) use news::{Delivery, Seen};
pub(crate) use orphans::fingerprint;
pub(crate) use orphans::{WATCHDOG_PATIENCE, end_orphans};
use ractor::{Actor, ActorProcessingErr, SupervisionEvent};
pub(crate) use recovery::LISTED;
pub(crate) use recovery::{as_lost, open_session};
use session::OpenSession;
use tokio::sync::oneshot::Sender;

use crate::engine::Engine;

pub(crate) struct Supervisor;

pub(crate) struct State {
    engine: Arc<Engine>,
    myself: SupervisorPort,
    sessions: HashMap<SessionKey, OpenSession>,
    /// Callers that wait for a session to open, or to finish closing so that it can.
    opening: HashMap<SessionName, Vec<OpenReply>>,
    last_key: u64,
    /// `Some` once the system is shutting down, with those who wait for that.
    shutdown: Option<Vec<Sender<()>>>,
}

impl Actor for Supervisor {
    type Msg = SupervisorMsg;
    type Arguments = Arc<Engine>;
    type State = State;

    async fn pre_start(
        &self,
        myself: SupervisorPort,
        engine: Arc<Engine>,
    ) -> Result<State, ActorProcessingErr> {
        let (sessions, opening) = Default::default();
        Ok(State { engine, myself, sessions, opening, last_key: 0, shutdown: None })
    }

    async fn handle(
        &self,
        myself: SupervisorPort,
        message: SupervisorMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            SupervisorMsg::Open { name, reply } => state.open(name, vec![reply]),
            SupervisorMsg::Opened { name, outcome } => state.opened(name, outcome),
            SupervisorMsg::Session(key, SessionMsg::Closed) => state.closed(key),
            SupervisorMsg::Session(key, message) => state.pass_on(key, message),
            SupervisorMsg::Shutdown { reply } => {
                state.shutdown.get_or_insert_default().extend(reply);
                state.sessions.values_mut().for_each(|session| session.close(None));
            }
            #[cfg(feature = "faults")]
            SupervisorMsg::Panic => panic!("an injected panic in the supervisor"),
        }
        if state.shutdown.is_some() && state.sessions.is_empty() && state.opening.is_empty() {
            state.engine.workers.close_all();
            state.engine.platform.shut_down();
            state.shutdown = Some(Vec::new());
            myself.stop(None);
        }
        Ok(())
    }

    /// The default would stop the supervisor whenever a child ends. A crash comes as a notice.
    async fn handle_supervisor_evt(
        &self,
        _: SupervisorPort,
        event: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!(%error, "a job's actor panicked");
        }
        Ok(())
    }
}

impl State {
    fn pass_on(&mut self, key: SessionKey, message: SessionMsg) {
        let bears_on_schedule = message.bears_on_schedule();
        // The limit on jobs is the whole system's.
        let elsewhere = if bears_on_schedule { self.counted_outside(key) } else { 0 };
        match (self.sessions.get_mut(&key), message) {
            (Some(session), message) => session.receive(message, elsewhere),
            // Dropping a job writes its record.
            (None, SessionMsg::Job(notice)) => in_pool(move || drop(notice)),
            (None, _) => {}
        }
        if bears_on_schedule {
            self.share_room();
        }
    }

    fn counted_outside(&self, key: SessionKey) -> usize {
        self.sessions.iter().filter(|it| *it.0 != key).map(|(_, session)| session.counted()).sum()
    }

    /// A job's end in one session may let a job of another start.
    fn share_room(&mut self) {
        let wanting = self.sessions.iter().filter(|(_, session)| session.wants_room());
        for key in wanting.map(|(key, _)| *key).collect::<Vec<_>>() {
            let elsewhere = self.counted_outside(key);
            self.sessions.entry(key).and_modify(|session| session.schedule(elsewhere));
        }
    }

    fn open(&mut self, name: SessionName, replies: Vec<OpenReply>) {
        let open = self.sessions.iter().find(|(_, session)| session.name == name);
        if let Some((key, session)) = open.filter(|(_, session)| !session.is_closing()) {
            for reply in replies {
                let _ = reply.send(Ok((*key, session.index.clone())));
            }
            return;
        }
        if self.shutdown.is_some() {
            return;
        }
        if open.is_none() && !self.opening.contains_key(&name) {
            let (engine, myself, name) = (self.engine.clone(), self.myself.clone(), name.clone());
            tokio::spawn(async move {
                let outcome = open_session(&engine, &name, true).await;
                let _ = myself.send_message(SupervisorMsg::Opened { name, outcome });
            });
        }
        self.opening.entry(name).or_default().extend(replies);
    }

    fn opened(&mut self, name: SessionName, outcome: Result<recovery::Opened>) {
        self.last_key += 1;
        let key = SessionKey(self.last_key);
        let answer = outcome.as_ref().map(|opened| (key, opened.index.clone()));
        for reply in self.opening.remove(&name).into_iter().flatten() {
            let _ = reply.send(answer.clone().map_err(Error::clone));
        }
        let Ok(opened) = outcome else { return };
        let port = SessionPort { supervisor: self.myself.clone(), key };
        let mut session = OpenSession::new(self.engine.clone(), port, name, opened);
        if self.shutdown.is_some() {
            session.close(None);
        }
        self.sessions.insert(key, session);
    }

    fn closed(&mut self, key: SessionKey) {
        let Some(name) = self.sessions.remove(&key).map(|session| session.name.clone()) else {
            return;
        };
        self.engine.workers.close(&name);
        if self.sessions.is_empty() {
            self.engine.platform.end_adopted();
        }
        if let Some(waiting) = self.opening.remove(&name) {
            self.open(name, waiting);
        }
    }
}
