//! All that the supervisor can be told, and so all that can be done to a table of jobs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use jobwarden_core::{
    Alert, Error, Finished, JobId, JobInfo, JobRef, Reports, Result, SessionName,
};
use jobwarden_store::SessionStore;
use ractor::ActorRef;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot::{self, Sender};

use super::inboxes::{ClientName, Taken};
use super::news::{Delivered, Delivery, Seen};
use super::recovery::Opened;
use crate::job::{Ended, JobPort, Notice, Run, Stop};
use crate::undo::{Caller, Undo};
use crate::unlisted::Leftovers;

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
    /// About one client's own news.
    Client(ClientName, ClientMsg),
    /// Ends these jobs, their restarts and every run that has one of these names, in reverse order.
    /// Answers with all those runs.
    Stop {
        client: ClientName,
        jobs: Vec<JobId>,
        names: Vec<String>,
        stop: Stop,
        reply: Sender<BTreeSet<JobId>>,
    },
    /// Answers with the job that has taken the place of one that has ended, once it has its id.
    NextRun {
        job: JobId,
        reply: Sender<Option<JobId>>,
    },
    /// Ends jobs whose starter or reader has gone.
    Cancel(Vec<JobId>),
    /// Drops the reply when no queued job is between its first record and its row in the table.
    AwaitEntered {
        reply: Sender<()>,
    },
    /// Drops the reply when each heavy job that could have a place at once has got it.
    AwaitPlaces {
        reply: Sender<()>,
    },
    /// Drops the reply when the job is not queued any more.
    AwaitActor {
        job: JobId,
        reply: Sender<()>,
    },
    Find {
        job: JobRef,
        reply: Sender<Lookup>,
    },
    /// The newest run of each job of this stack, as far as they are in memory.
    Stack {
        file: OsString,
        reply: Sender<Vec<StackJob>>,
    },
    Roster {
        reply: Sender<Roster>,
    },
    /// The live jobs that have been given a port, oldest first.
    PortHolders {
        reply: Sender<Vec<PortHolder>>,
    },
    /// The jobs that are alive, then each new one.
    Observe {
        reply: Sender<UnboundedReceiver<JobId>>,
    },
    /// Notes what a result is about to show. Fails with the read cursor if another has moved it.
    Deliver {
        delivery: Delivery,
        wants_news: bool,
        reply: Sender<Result<Receipt, u64>>,
    },
    /// That result reached nobody.
    Undeliver(Box<Delivered>),
    ReturnNews(Box<Taken>),
    /// From now on, keep the session's named jobs in this file.
    NoteNamedJobs(Box<jobwarden_store::NamedJobsFile>),
    /// Processes that belong to no job, and end with the session.
    Adopt(Leftovers),
    /// Ends the session's jobs and the session, then drops the reply.
    Close {
        reply: Sender<()>,
    },
    /// Makes a job's actor panic.
    #[cfg(feature = "faults")]
    Panic(JobId),

    // From jobs, and from the supervisor's own work on the disk.
    Job(Notice),
    /// The jobs of a start have their ids, as far as they could get them.
    Enrolled {
        start: Box<StartRequest>,
        jobs: Vec<JobInfo>,
        error: Option<Error>,
    },
    /// These jobs have got a heavy place, and this is who holds one now.
    Places {
        placed: Vec<JobId>,
        holders: Vec<String>,
    },
    /// It is time for a restart, to refill a count of restarts, or to free an idle job's place.
    PauseOver,
    /// Only the record is left of a job whose actors kept dying.
    Abandoned(Finished),
    /// It is time to write the read cursors.
    Flush,
    Flushed,
    /// The last write of a closing session is done.
    Closed,
}

pub(crate) enum ClientMsg {
    /// From now on, all news goes to this client too.
    Arrive,
    /// The end of this job is no news to it.
    Dismiss(JobId),
    /// The jobs that are ready or may yet be, and that no result has reported so to this client.
    ToReportReady { reply: Sender<Vec<JobId>> },
    /// What a wait that names no job is for: all ends that have not been shown, or the next.
    ToEnd { all: bool, reply: Sender<Vec<JobId>> },
    /// Answers with the job of the first alert that the client has not been told.
    AwaitAlert { reply: Sender<JobId> },
    /// Whether the job has an alert that the client has not been told.
    HasAlert { job: JobId, reply: Sender<bool> },
    /// The news alone: alerts, and other jobs' ends if they are wanted.
    TakeNews { with_ends: bool, reply: Sender<Receipt> },
    /// Answers once there is news that has not woken a caller yet, and leaves it news.
    AwaitNews { reply: Sender<Reports> },
}

impl SessionMsg {
    /// Whether a job may have been added after this, or be no longer wanted.
    pub(super) fn bears_on_named_jobs(&self) -> bool {
        matches!(
            self,
            Self::NoteNamedJobs(_)
                | Self::Enrolled { .. }
                | Self::Stop { .. }
                | Self::Job(Notice::Ended { .. } | Notice::Gone(_) | Notice::Retired(_))
                | Self::Abandoned(_)
        )
    }

    /// Whether a queued job may be able to start after this.
    pub(super) fn bears_on_schedule(&self) -> bool {
        matches!(
            self,
            Self::Start(_)
                | Self::Stop { .. }
                | Self::Cancel(_)
                | Self::Close { .. }
                | Self::Job(_)
                | Self::Enrolled { .. }
                | Self::Places { .. }
                | Self::PauseOver
                | Self::Abandoned(_)
        )
    }
}

/// The jobs of one start: one job, or many.
pub(crate) struct Batch {
    pub runs: Vec<Arc<Run>>,
    /// The place of each in `runs`, such that it comes after all of them that it waits for.
    pub order: Vec<usize>,
}

pub(crate) struct StartRequest {
    pub batch: Batch,
    pub caller: Caller,
    pub reply: Sender<Result<Entered>>,
}

pub(crate) struct Entered {
    pub jobs: Vec<Entry>,
    /// Cancels the jobs, wherever the answer to their start is dropped.
    pub undo: Undo,
}

/// A job that is in the table, and perhaps has no process yet.
pub(crate) struct Entry {
    pub id: JobId,
    pub location: Location,
    pub run: Arc<Run>,
    /// Resolves when it has its process and its files, or has ended without them.
    pub started: oneshot::Receiver<Result<()>>,
}

/// What the table knows of a job.
#[derive(Default)]
pub(crate) struct Lookup {
    pub job: Option<(JobId, Location)>,
    /// This is remembered for longer than the job itself.
    pub seen: Option<Seen>,
    pub run: Option<Arc<Run>>,
    /// Why the name that was asked for stands for no single job.
    pub ambiguity: Option<Error>,
}

/// A run of a stack's job.
pub(crate) struct StackJob {
    pub id: JobId,
    pub run: Arc<Run>,
    /// It has yet to start or has processes, and nobody has asked for its end.
    pub is_live: bool,
}

/// Where to ask about a job.
#[derive(Clone)]
pub(crate) enum Location {
    /// It has no actor yet, and this is how it stood.
    Queued(Box<JobInfo>),
    Live(JobPort),
    Ended(Arc<Ended>),
}

#[derive(Debug, Default)]
pub(crate) struct Roster {
    /// The live jobs and the last that ended, in order of creation.
    pub jobs: Vec<JobId>,
    /// How many jobs are queued, starting or have processes.
    pub alive: usize,
    /// What was found damaged when the session was opened.
    pub damaged: Vec<String>,
}

/// A live job that has been given a port.
#[derive(Clone)]
pub(crate) struct PortHolder {
    pub recipe: Arc<jobwarden_core::recipe::Recipe>,
    pub lease: Arc<jobwarden_store::PortLease>,
    pub has_started: bool,
}

/// The answer to a delivery.
#[derive(Default)]
pub(crate) struct Receipt {
    /// Other jobs whose end is news to this result's client.
    pub finished: Vec<Finished>,
    pub alerts: Vec<Alert>,
    /// What news was left out.
    pub notes: Vec<String>,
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
