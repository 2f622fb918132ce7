//! All that the supervisor can be told, and so all that can be done to a table of jobs.

use std::sync::Arc;

use jobwarden_core::{Finished, JobId, JobRef, Result, SessionName};
use jobwarden_process::Tree;
use jobwarden_store::SessionStore;
use ractor::ActorRef;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot::{self, Sender};
use uuid::Uuid;

use super::news::{Delivered, Delivery, Seen};
use super::recovery::Opened;
use crate::job::{Ended, JobPort, Launch, Notice};
use crate::undo::{Caller, Undo};

pub(crate) type SupervisorPort = ActorRef<SupervisorMsg>;
pub(super) type OpenReply = Sender<Result<(SessionKey, Arc<SessionStore>)>>;

/// One opening of a session. A name can be closed and opened again, and old handles stay closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey(pub(super) u64);

impl SessionKey {
    /// Of a session whose history is read, and which no supervisor has.
    pub const NONE: Self = Self(0);
}

pub(crate) enum SupervisorMsg {
    Open {
        name: SessionName,
        reply: OpenReply,
    },
    /// The disk work of an `Open` is done.
    Opened {
        name: SessionName,
        outcome: Result<Opened>,
    },
    /// For a session that is closed, this is dropped, and its reply with it.
    Session(SessionKey, SessionMsg),
    /// Closes every session, then drops the reply.
    Shutdown {
        reply: Option<Sender<()>>,
    },
    #[cfg(feature = "faults")]
    Panic,
}

pub(crate) enum SessionMsg {
    // From callers.
    Start(Box<StartRequest>),
    /// Ends a job whose starter or reader has gone.
    Cancel(JobId),
    Find {
        job: JobRef,
        reply: Sender<Lookup>,
    },
    /// The jobs that have this name and may have processes.
    Named {
        name: String,
        reply: Sender<Vec<JobId>>,
    },
    /// The first job whose end has not been shown, or else all that run.
    Unshown {
        reply: Sender<Vec<JobId>>,
    },
    Roster {
        reply: Sender<Roster>,
    },
    /// The jobs that are alive, then each new one.
    Observe {
        reply: Sender<UnboundedReceiver<JobId>>,
    },
    /// Notes what a result is about to show. Fails with the read cursor if another has moved it.
    Deliver {
        delivery: Delivery,
        reply: Sender<Result<Receipt, u64>>,
    },
    /// That result reached nobody.
    Undeliver(Box<Delivered>),
    /// Processes that belong to no job, and end with the session.
    Adopt(Box<dyn Tree>),
    /// Ends the session's jobs and the session, then drops the reply.
    Close {
        reply: Sender<()>,
    },
    /// Makes a job's actor panic.
    #[cfg(feature = "faults")]
    Panic(JobId),

    // From jobs, and from the supervisor's own work on the disk.
    Job(Notice),
    /// A start has its id, or cannot get one.
    Enrolled {
        start: Box<StartRequest>,
        id: Result<(JobId, Uuid)>,
    },
    /// Only the record is left of a job whose actors kept dying.
    Abandoned(Finished),
    /// It is time to write the read cursors.
    Flush,
    Flushed,
    /// The last write of a closing session is done.
    Closed,
}

pub(crate) struct StartRequest {
    pub launch: Launch,
    pub caller: Caller,
    pub reply: Sender<Result<Entered>>,
}

/// A job that is in the table and has its actor, and perhaps no process yet.
pub(crate) struct Entered {
    pub id: JobId,
    pub actor: JobPort,
    /// Resolves when it has its process and its files, or has ended without them.
    pub started: oneshot::Receiver<Result<()>>,
    /// Cancels the job, wherever the answer to its start is dropped.
    pub undo: Undo,
}

/// What the table knows of a job.
#[derive(Debug, Default)]
pub(crate) struct Lookup {
    pub job: Option<(JobId, Location)>,
    /// This is remembered for longer than the job itself.
    pub seen: Option<Seen>,
}

/// Where to ask about a job.
#[derive(Debug, Clone)]
pub(crate) enum Location {
    Live(JobPort),
    Ended(Arc<Ended>),
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    /// The jobs with an actor and the last that ended, in order of creation.
    pub jobs: Vec<JobId>,
    /// How many jobs are starting or have processes.
    pub alive: usize,
    /// What was found damaged when the session was opened.
    pub damaged: Vec<String>,
}

/// The answer to a delivery.
#[derive(Default)]
pub(crate) struct Receipt {
    /// Other jobs whose end this result is the first to mention.
    pub finished: Vec<Finished>,
    pub undo: Undo,
}

/// The way to one session's table.
#[derive(Debug, Clone)]
pub(crate) struct SessionPort {
    pub supervisor: SupervisorPort,
    pub key: SessionKey,
}

impl SessionPort {
    pub fn send(&self, message: SessionMsg) {
        let _ = self.supervisor.send_message(SupervisorMsg::Session(self.key, message));
    }

    /// Sends a message and waits for its reply. `None` if the session is closed.
    pub async fn ask<T>(&self, message: impl FnOnce(Sender<T>) -> SessionMsg) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(message(reply));
        answer.await.ok()
    }

    pub async fn roster(&self) -> Option<Roster> {
        self.ask(|reply| SessionMsg::Roster { reply }).await
    }

    /// Returns when the session's jobs are gone. The close goes on if this is dropped.
    pub async fn close(&self) {
        self.ask(|reply| SessionMsg::Close { reply }).await;
    }
}
