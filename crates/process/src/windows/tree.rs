//! All the processes of one job: counts them, signals them, and ends them if it is dropped.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::{ErrorKind, Exit, Result, Signal};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT};

use super::console::Console;
use super::event::Waitable;
use super::inspector::JobInspector;
use super::interrupt::{self, Delivery};
use super::job::{self, JobObject, Member};
use super::on_thread;
use super::process::Process;
use crate::{Inspector, Tree};

/// How often to look where Windows gives no event.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// How long a closed console may take to pass on the last of its output.
const CONSOLE_PATIENCE: Duration = Duration::from_secs(2);

/// The console event that stands for a signal. `None` for KILL, which terminates.
pub(super) fn event_of(signal: Signal) -> Result<Option<u32>> {
    match signal {
        Signal::Kill => Ok(None),
        Signal::Int | Signal::Term => Ok(Some(CTRL_C_EVENT)),
        Signal::Quit => Ok(Some(CTRL_BREAK_EVENT)),
        _ => Err(ErrorKind::Unsupported.error(format!(
            "Windows has no {signal}: use INT or TERM for Ctrl+C, QUIT for Ctrl+Break, or KILL"
        ))),
    }
}

/// What a job holds until its last process is gone.
pub(super) struct Held {
    pub job: Arc<JobObject>,
    pub command: Process,
    pub console: Option<Arc<Console>>,
    /// The platform counts these.
    pub _guard: watch::Receiver<()>,
}

pub(super) struct JobTree {
    /// `None` once the tree has been released.
    held: Option<Held>,
    tag: u64,
    grace: Duration,
    lets_go: bool,
    has_input: bool,
    /// `None` once the command's exit has been reported.
    exit: Option<Waitable>,
    /// Resolves when the next count is due. `None` if none is wanted.
    next_count: Option<BoxFuture<'static, ()>>,
    is_sweeping: bool,
    /// The first count of leftovers has been put off once.
    has_let_settle: bool,
    pids: Vec<u32>,
    cpu: Duration,
}

impl JobTree {
    pub fn new(held: Held, tag: u64, grace: Duration, lets_go: bool, has_input: bool) -> Self {
        Self {
            exit: Some(held.command.end()),
            held: Some(held),
            tag,
            grace,
            lets_go,
            has_input,
            next_count: None,
            is_sweeping: false,
            has_let_settle: false,
            pids: Vec::new(),
            cpu: Duration::ZERO,
        }
    }

    fn count_now(&mut self) {
        // A console that is closing still has to be waited for.
        let console = self.held.as_ref().and_then(|held| held.console.as_ref());
        if self.next_count.is_none() || !console.is_some_and(|console| console.is_closing()) {
            self.next_count = Some(std::future::ready(()).boxed());
        }
    }

    /// Says whether the signal has reached a process. With `must_end`, a job that it cannot reach is
    /// terminated, as there is nothing to give a grace for.
    fn send(&self, signal: Signal, must_end: bool) -> Result<oneshot::Receiver<Delivery>> {
        let (event, (reply, delivery)) = (event_of(signal)?, oneshot::channel());
        match (event, &self.held) {
            (Some(event), Some(Held { job, .. }))
                if !job.members().is_ok_and(|it| it.is_empty()) =>
            {
                let (tag, weak) = (self.tag, Arc::downgrade(job));
                let sending = on_thread("interrupt", move || {
                    let send = if must_end { interrupt::ask_to_end } else { interrupt::send };
                    let delivery = send(tag, event);
                    let needs_force = must_end && delivery != Delivery::Delivered;
                    if let Some(job) = weak.upgrade().filter(|_| needs_force) {
                        job.terminate();
                    }
                    let _ = reply.send(if must_end { Delivery::Delivered } else { delivery });
                });
                if sending.is_err() && must_end {
                    job.terminate();
                }
            }
            (None, Some(held)) => {
                held.job.terminate();
                let _ = reply.send(Delivery::Delivered);
            }
            _ => _ = reply.send(Delivery::Delivered),
        }
        Ok(delivery)
    }
}

impl Tree for JobTree {
    fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>> {
        let Some(exit) = &mut self.exit else { return Poll::Pending };
        ready!(exit.poll(cx));
        self.try_exit()
    }

    fn try_exit(&mut self) -> Poll<Option<Exit>> {
        let Some(Held { job, command, .. }) = &self.held else { return Poll::Pending };
        if self.exit.take_if(|_| command.has_ended()).is_none() {
            return Poll::Pending;
        }
        let exit = command.exit();
        let was_killed = job.was_terminated() && exit == Some(Exit::Code(job::TERMINATED as i32));
        Poll::Ready(if was_killed { Some(Exit::Signal(Signal::Kill)) } else { exit })
    }

    fn watch(&mut self) {
        self.is_sweeping = false;
        self.count_now();
    }

    fn sweep(&mut self, signal: Signal) {
        self.is_sweeping = true;
        // The platform has refused any other signal. The grace still ends in KILL.
        let _ = self.send(signal, true);
        self.count_now();
    }

    fn poll_count(&mut self, cx: &mut Context<'_>) -> Poll<u32> {
        loop {
            let (Some(due), Some(held)) = (&mut self.next_count, &self.held) else {
                return Poll::Pending;
            };
            ready!(due.poll_unpin(cx));
            let Ok(mut members) = held.job.members() else {
                self.next_count = Some(sleep(LOOK_AGAIN).boxed());
                continue;
            };
            // A process leaves its job's list a moment before its end is known.
            if members.is_empty() && !held.command.has_ended() {
                self.next_count = Some(held.command.end().wait().boxed());
                continue;
            }
            // An ending gives the others their grace before their console goes.
            let is_over = held.command.has_ended() && (members.is_empty() || !self.is_sweeping);
            if let Some(console) = held.console.as_ref().filter(|it| is_over && !it.is_closing()) {
                console.close();
                let ended = console.output_ended.clone().cancelled_owned();
                self.next_count = Some(timeout(CONSOLE_PATIENCE, ended).map(drop).boxed());
                cx.waker().wake_by_ref();
                continue;
            }
            if self.lets_go && !self.is_sweeping && held.job.set_limits(job::LET_GO).is_ok() {
                members.clear();
            }
            // Windows does not say which processes are already on their way out with the command.
            if !self.is_sweeping && !members.is_empty() && !self.has_let_settle {
                self.has_let_settle = true;
                self.next_count = Some(timeout(LOOK_AGAIN, all_gone(members)).map(drop).boxed());
                continue;
            }
            self.cpu = held.job.cpu();
            self.pids = members.iter().map(|member| member.pid).collect();
            self.next_count = (!members.is_empty()).then(|| all_gone(members).boxed());
            return Poll::Ready(self.pids.len() as u32);
        }
    }

    fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>> {
        let sent = self.send(signal, signal == Signal::Term);
        Box::pin(async move {
            let why = match sent?.await {
                Ok(Delivery::Delivered) => return Ok(()),
                Ok(Delivery::Ignored) => {
                    "the job is set to ignore Ctrl+C, as Git Bash and its programs are without a \
                     terminal: use QUIT for Ctrl+Break or KILL, or start the job with pty"
                }
                _ => "no console of the job can be reached: use KILL",
            };
            Err(ErrorKind::Unsupported.error(format!("{signal} cannot be delivered, as {why}")))
        })
    }

    fn pids(&self) -> Vec<u32> {
        self.pids.clone()
    }

    fn cpu(&self) -> Duration {
        self.cpu
    }

    fn release(&mut self) {
        self.held = None;
        self.next_count = None;
    }

    fn inspector(&self) -> Arc<dyn Inspector> {
        let job = self.held.as_ref().map_or(Weak::new(), |held| Arc::downgrade(&held.job));
        Arc::new(JobInspector { job, has_input: self.has_input })
    }
}

impl Drop for JobTree {
    /// Without a thread, closing the job object terminates its processes.
    fn drop(&mut self) {
        let (Some(held), tag, grace) = (self.held.take(), self.tag, self.grace) else { return };
        let _ = on_thread("end", move || {
            end(&held.job, tag, grace);
            drop(held);
        });
    }
}

/// Ends a job gently, and by force after `grace`. Says whether all of it is gone. This blocks.
pub(super) fn end(job: &JobObject, tag: u64, grace: Duration) -> bool {
    if empties_within(job, Duration::ZERO)
        || (interrupt::ask_to_end(tag, CTRL_C_EVENT) == Delivery::Delivered
            && empties_within(job, grace))
    {
        return true;
    }
    job.terminate();
    empties_within(job, KILL_PATIENCE)
}

fn empties_within(job: &JobObject, patience: Duration) -> bool {
    let began = Instant::now();
    loop {
        let rest = patience.saturating_sub(began.elapsed());
        match job.members().as_deref() {
            Ok([]) => return true,
            _ if rest.is_zero() => return false,
            Ok([Member { process: Some(process), .. }, ..]) => _ = process.ends_within(rest),
            _ => std::thread::sleep(LOOK_AGAIN.min(rest)),
        }
    }
}

/// Waits on one process at a time, so that a tree of any size costs one wait.
async fn all_gone(members: Vec<Member>) {
    let is_blind = members.iter().any(|member| member.process.is_none());
    for process in members.into_iter().filter_map(|member| member.process) {
        process.end().wait().await;
    }
    if is_blind {
        sleep(LOOK_AGAIN).await;
    }
}
