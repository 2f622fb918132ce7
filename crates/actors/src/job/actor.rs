//! The actor of one job. No handler waits: pipes, timers, scans and writes wake it by a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;

use jobwarden_core::{Cursor, Result, Signal};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime, SpawnErr};
use tokio::sync::oneshot::Sender;

use super::{Accepted, Job, Notice, Snapshot, SnapshotRequest, Stop, Write};

pub(crate) type JobPort = ActorRef<JobMsg>;

pub(crate) enum JobMsg {
    /// Something that the job waits for may have happened. A timeout comes as this too.
    Wake,
    Snapshot {
        request: SnapshotRequest,
        reply: Sender<Snapshot>,
    },
    Stop(Stop),
    /// Tries its port or its probe now, and drops the reply when its readiness is up to date.
    Check {
        reply: Sender<()>,
    },
    /// Only delivers a signal. The reply is a future that resolves when that has been done.
    Signal {
        signal: Signal,
        reply: Sender<BoxFuture<'static, Result<()>>>,
    },
    Write {
        write: Write,
        reply: Sender<Result<Accepted>>,
    },
    Resize {
        cols: Option<u64>,
        rows: Option<u64>,
        reply: Sender<Result<()>>,
    },
    /// Asks for the sequences that draw the screen, and the cursor up to which they hold the output.
    Repaint {
        reply: Sender<Option<(Vec<u8>, Cursor)>>,
    },
    /// The reader of a piped job will read no more.
    ReaderGone,
    #[cfg(feature = "faults")]
    Panic,
}

/// Gives a job an actor, which ends when `supervisor` does.
pub(crate) fn spawn_actor(job: Box<Job>, supervisor: ActorCell) -> Result<JobPort, SpawnErr> {
    let span = tracing::info_span!("job", id = %job.info.id, session = %job.info.session, labels = ?job.info.labels);
    let owned = OwnedJob { job: Some(job), span };
    ActorRuntime::spawn_linked_instant(None, JobActor, owned, supervisor).map(|(port, _)| port)
}

struct JobActor;

/// ractor skips `post_stop` on a panic or a kill, so it is this guard that gives the job back.
struct OwnedJob {
    /// `None` once the job has retired.
    job: Option<Box<Job>>,
    span: tracing::Span,
}

impl Drop for OwnedJob {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            job.notify.clone()(Notice::Crashed(job));
        }
    }
}

/// A waker that sends `Wake`, at most one at a time, so that the mailbox cannot fill.
struct MailboxWaker {
    actor: JobPort,
    is_queued: AtomicBool,
}

impl Wake for MailboxWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_queued.swap(true, Ordering::AcqRel) {
            let _ = self.actor.send_message(JobMsg::Wake);
        }
    }
}

impl Actor for JobActor {
    type Msg = JobMsg;
    type Arguments = OwnedJob;
    type State = (OwnedJob, Arc<MailboxWaker>);

    async fn pre_start(
        &self,
        myself: JobPort,
        owned: OwnedJob,
    ) -> Result<Self::State, ActorProcessingErr> {
        let mailbox = Arc::new(MailboxWaker { actor: myself, is_queued: AtomicBool::new(false) });
        mailbox.wake_by_ref();
        Ok((owned, mailbox))
    }

    async fn handle(
        &self,
        myself: JobPort,
        message: JobMsg,
        (owned, mailbox): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if owned.receive(message, mailbox).is_ready() {
            owned.job = None;
            // The job's last answers reach their callers before the actor is taken down.
            tokio::task::yield_now().await;
            myself.stop(None);
        }
        Ok(())
    }
}

impl OwnedJob {
    /// Ready once the job needs its actor no more.
    fn receive(&mut self, message: JobMsg, mailbox: &Arc<MailboxWaker>) -> Poll<()> {
        let _in_span = self.span.clone().entered();
        let Some(job) = &mut self.job else { return Poll::Pending };
        let waker = Waker::from(mailbox.clone());
        match message {
            JobMsg::Wake => _ = mailbox.is_queued.swap(false, Ordering::AcqRel),
            JobMsg::Snapshot { request, reply } => job.request_snapshot(request, reply, &waker),
            JobMsg::Stop(stop) => job.stop(stop),
            JobMsg::Check { reply } => job.check(reply),
            JobMsg::Signal { signal, reply } => _ = reply.send(job.signal(signal)),
            JobMsg::Write { write, reply } => _ = reply.send(job.write(write, &waker)),
            JobMsg::Resize { cols, rows, reply } => _ = reply.send(job.resize(cols, rows)),
            JobMsg::Repaint { reply } => _ = reply.send(job.repaint()),
            JobMsg::ReaderGone => job.output.reader = None,
            #[cfg(feature = "faults")]
            JobMsg::Panic => panic!("an injected panic in the actor of {}", job.info.id),
        }
        job.poll(&mut Context::from_waker(&waker))
    }
}
