//! The actor of one job. No handler waits: pipes, timers, scans and writes wake it by a message.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};
use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, Event};
use jobwarden_core::terminal::Size;
use jobwarden_core::text::Source;
use jobwarden_core::{Cursor, ErrorKind, Finished, Result, Signal};
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, SpawnErr};
use tokio::sync::oneshot;

use super::{Accepted, Job, Look, Snapshot, Wake, Write};
use crate::os;
use crate::supervisor::{SessionKey, SupervisorMsg, SupervisorPort};

pub(crate) type JobPort = ActorRef<JobMsg>;

pub(crate) enum JobMsg {
    /// Something that the job waits for may be ready.
    Ready,
    Look(Look, oneshot::Sender<Snapshot>),
    /// A kill, a cancel or a close. A timeout comes as `Ready`, from the job's own timer.
    Stop(Cause, Signal, Option<Duration>),
    Write(Write, oneshot::Sender<Result<Accepted>>),
    Resize(Option<u64>, Option<u64>, oneshot::Sender<Result<()>>),
    /// The job has been sent a signal, so its next prompt is a new one.
    Touch,
    Repaint(oneshot::Sender<Option<(Vec<u8>, Cursor)>>),
    /// The reader of a piped job will read no more.
    Unpipe,
    #[cfg(feature = "faults")]
    Panic,
}

pub(crate) fn spawn_actor(
    job: Box<Job>,
    session: SessionKey,
    supervisor: &SupervisorPort,
) -> Result<JobPort, SpawnErr> {
    let span = tracing::info_span!("job", id = %job.info.id, session = %job.info.session);
    let owned = Owned {
        job: Some(job),
        session,
        supervisor: supervisor.clone(),
        span,
        announced: false,
        finished: false,
    };
    ActorRuntime::spawn_linked_instant(None, JobActor, owned, supervisor.get_cell())
        .map(|spawned| spawned.0)
}

struct JobActor;

/// ractor skips `post_stop` on a panic or a kill, so it is this guard that gives the job back.
struct Owned {
    job: Option<Box<Job>>,
    session: SessionKey,
    supervisor: SupervisorPort,
    span: tracing::Span,
    announced: bool,
    finished: bool,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(job) = self.job.take() {
            let _ = self.supervisor.send_message(SupervisorMsg::Orphaned(self.session, job));
        }
    }
}

/// A waker that sends `Ready`, at most one at a time, so that the mailbox cannot fill.
struct Bell {
    actor: JobPort,
    rung: AtomicBool,
}

impl std::task::Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, Ordering::AcqRel) {
            let _ = self.actor.send_message(JobMsg::Ready);
        }
    }
}

impl Actor for JobActor {
    type Msg = JobMsg;
    type Arguments = Owned;
    type State = (Owned, Arc<Bell>);

    async fn pre_start(
        &self,
        myself: JobPort,
        owned: Owned,
    ) -> Result<Self::State, ActorProcessingErr> {
        let bell = Arc::new(Bell { actor: myself, rung: AtomicBool::new(false) });
        std::task::Wake::wake_by_ref(&bell);
        Ok((owned, bell))
    }

    async fn handle(
        &self,
        myself: JobPort,
        message: JobMsg,
        (owned, bell): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let _in_span = owned.span.clone().entered();
        let Some(job) = &mut owned.job else { return Ok(()) };
        if matches!(message, JobMsg::Ready) {
            bell.rung.swap(false, Ordering::AcqRel);
        }
        let waker = Waker::from(bell.clone());
        receive(job, message, &waker);
        job.poll(&mut Context::from_waker(&waker));
        owned.publish();
        if owned.job.is_none() {
            myself.stop(None);
        }
        Ok(())
    }
}

fn receive(job: &mut Job, message: JobMsg, waker: &Waker) {
    let id = job.info.id;
    match message {
        JobMsg::Ready => {}
        JobMsg::Look(mut look, reply) => {
            look.hold.take().iter().for_each(|hold| job.output.add_hold(hold));
            job.output.reader = job.output.reader.map(|at| at.max(look.read_up_to.unwrap_or(0)));
            if matches!(look.wake, Wake::Now) {
                job.output.catch_up(waker);
            }
            job.waiters.retain(|(_, reply)| !reply.is_closed());
            job.waiters.push((look, reply));
        }
        JobMsg::Stop(cause, signal, grace) => {
            // A command that has already ended by itself must not be called killed.
            if let Some(exit) = job.tree.exit_now() {
                job.apply(Event::Exited(exit));
            }
            job.apply(Event::Stop(cause, signal, grace));
        }
        JobMsg::Write(write, reply) => {
            let modes = job.output.screen.as_ref().map(|screen| screen.modes());
            let _ = reply.send(match &mut job.stdin {
                Some(stdin) => stdin.accept(id, write, modes),
                None if job.info.interactive => {
                    Err(ErrorKind::NotRunning.error(format!("{id} has ended")))
                }
                None => Err(ErrorKind::NoStdin
                    .error(format!("{id} has no stdin: start it with stdin or pty to send to it"))),
            });
        }
        JobMsg::Resize(cols, rows, reply) => _ = reply.send(resize(job, cols, rows)),
        JobMsg::Touch => job.stdin.iter_mut().for_each(|stdin| stdin.touch()),
        JobMsg::Repaint(reply) => {
            let end = Cursor::new(job.output.log.view(false).end());
            let _ = reply.send(job.output.screen.as_ref().map(|screen| (screen.repaint(), end)));
        }
        JobMsg::Unpipe => job.output.reader = None,
        #[cfg(feature = "faults")]
        JobMsg::Panic => panic!("an injected panic in the actor of {id}"),
    }
}

fn resize(job: &mut Job, cols: Option<u64>, rows: Option<u64>) -> Result<()> {
    let id = job.info.id;
    let (Some(screen), Some(stdin)) = (&mut job.output.screen, &mut job.stdin) else {
        return Err(ErrorKind::InvalidArgument
            .error(format!("{id} has no terminal to resize: cols and rows need pty")));
    };
    let size = Size::new(
        cols.unwrap_or(screen.size().cols().into()),
        rows.unwrap_or(screen.size().rows().into()),
    )?;
    screen.resize(size);
    stdin.touch();
    stdin.fd.iter().try_for_each(|master| os::resize_terminal(&**master, size)).map_err(|error| {
        ErrorKind::Unsupported.error(format!("the terminal of {id} cannot be resized: {error}"))
    })
}

impl Owned {
    /// The supervisor hears first, so that a waiter's next call finds the name and the slot free.
    fn publish(&mut self) {
        let Some(job) = &mut self.job else { return };
        let tell = |message| _ = self.supervisor.send_message(message);
        if job.life.is_announced() && !std::mem::replace(&mut self.announced, true) {
            tell(SupervisorMsg::Announced(self.session, Finished::from(&job.info)));
        }
        let ended = job.ended().map(Arc::new);
        let retired = ended.is_some();
        if retired || (job.life.is_done() && !std::mem::replace(&mut self.finished, true)) {
            tell(SupervisorMsg::Finished(self.session, job.info.id, ended));
        }
        let mut at = 0;
        while let Some((look, _)) = job.waiters.get(at) {
            if job.is_due(look.wake) {
                let (look, reply) = job.waiters.swap_remove(at);
                let _ = reply.send(job.snapshot(look.screen));
            } else {
                at += 1;
            }
        }
        if retired {
            self.job = None;
        }
    }
}
