//! Keeps a session's heavy jobs in the home's line for places. A task does that, so that the
//! supervisor never waits for the disk. A session that has never had such a job has no task.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jobwarden_core::JobId;
use jobwarden_core::lifecycle::START_PATIENCE;
use jobwarden_core::schedule::{Ticket, Tickets};
use jobwarden_process::pool::blocking;
use jobwarden_store::{HeavyLine, TOUCH_EVERY};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot::Sender;
use tokio::time::timeout;
use uuid::Uuid;

use super::messages::{SessionMsg, SessionPort};
use crate::engine::Engine;

/// How often the other sessions are read while a job waits. A host's death makes no event.
const READ_EVERY: Duration = Duration::from_millis(100);

/// What a session tells its task.
pub(super) enum PlaceRequest {
    Ask {
        job: JobId,
        ticket: Uuid,
        label: String,
        starters: Vec<Uuid>,
    },
    Leave(JobId),
    /// The sender is dropped once the session has been told the outcome of all earlier requests.
    Settle(Sender<()>),
}

/// Starts the task of a session. It ends when the result is dropped.
pub(super) fn keep_places(engine: Arc<Engine>, port: SessionPort) -> UnboundedSender<PlaceRequest> {
    let (sender, requests) = unbounded_channel();
    tokio::spawn(async move {
        let max_heavy = match engine.config.max_heavy {
            Some(places) => places,
            None => blocking(usual_max_heavy).await.unwrap_or(1),
        };
        let line = Arc::new(Mutex::new(HeavyLine::new(&engine.store)));
        drop(engine);
        let (tickets, holders) = (Tickets::default(), Vec::new());
        Keeper { port, max_heavy, line, tickets, holders }.run(requests).await;
    });
    sender
}

/// This blocks, since a container's share of the cores is read from files.
fn usual_max_heavy() -> usize {
    (std::thread::available_parallelism().map_or(1, NonZero::get) / 4).max(1)
}

struct Keeper {
    port: SessionPort,
    max_heavy: usize,
    /// A pool thread has it while it works on the disk.
    line: Arc<Mutex<HeavyLine>>,
    tickets: Tickets,
    /// Who holds the places, as the session was last told.
    holders: Vec<String>,
}

impl Keeper {
    async fn run(mut self, mut requests: UnboundedReceiver<PlaceRequest>) {
        while !requests.is_closed() {
            let mut received = Vec::new();
            let receiving = requests.recv_many(&mut received, usize::MAX);
            if self.tickets.is_empty() {
                receiving.await;
            } else {
                let pause = if self.tickets.has_waiter() { READ_EVERY } else { TOUCH_EVERY };
                let _ = timeout(pause, receiving).await;
            }
            let settled: Vec<Sender<()>> =
                received.into_iter().filter_map(|request| self.take(request)).collect();
            self.take_turn().await;
            drop(settled);
        }
        self.tickets = Tickets::default();
        self.exchange(false).await;
    }

    /// Gives the sender of a request that is to be answered.
    fn take(&mut self, request: PlaceRequest) -> Option<Sender<()>> {
        match request {
            PlaceRequest::Ask { job, ticket: id, label, starters } => {
                let arrived =
                    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
                let max_heavy = self.max_heavy;
                self.tickets
                    .add(job, Ticket { id, label, arrived, max_heavy, starters, place: None });
            }
            PlaceRequest::Leave(job) => self.tickets.remove(job),
            PlaceRequest::Settle(sender) => return Some(sender),
        }
        None
    }

    async fn take_turn(&mut self) {
        let mut others = self.exchange(self.tickets.has_waiter()).await;
        let mut placed = Vec::new();
        if self.tickets.claim(&others) {
            others = self.exchange(true).await;
            placed = self.tickets.confirm(&others);
            // A claim that is taken back must not be in the way until the next turn.
            self.exchange(false).await;
        }
        let holders = self.tickets.holders(&others);
        if !placed.is_empty() || holders != self.holders {
            self.holders.clone_from(&holders);
            self.port.send(SessionMsg::Places { placed, holders });
        }
    }

    /// Shows the session's tickets, and with `reads` gives those of the others. While the disk fails
    /// or stalls, the session counts only its own jobs.
    async fn exchange(&self, reads: bool) -> Vec<Ticket> {
        let Ok(mut line) = self.line.clone().try_lock_owned() else { return Vec::new() };
        let shown = self.tickets.shown();
        let work = blocking(move || {
            if let Err(error) = line.show(shown) {
                tracing::debug!(%error, "other sessions cannot be shown this one's heavy jobs");
            }
            if reads { line.others() } else { Vec::new() }
        });
        timeout(START_PATIENCE, work).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}
