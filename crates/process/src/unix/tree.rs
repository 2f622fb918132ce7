//! All the processes of one job: counts them, signals them, and ends them if it is dropped.

use std::future::Future;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use super::{Scanner, Watchdog, watchdog::Ward};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::{Containment, Exit, Signal};
use tokio::io::Interest;

use crate::unix::{self, Child, Identity, Member, Query};

/// How often to look where the kernel gives no event, and for forks that raced with a KILL.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

enum Step {
    Idle,
    Alone,
    Scanning(BoxFuture<'static, Vec<Member>>),
    Awaiting(BoxFuture<'static, ()>),
}

pub struct Tree {
    /// `None` once nothing is left, or nothing more can be done about it.
    ward: Option<Ward>,
    query: Query,
    leader: Arc<Child>,
    scanner: Scanner,
    grace: Duration,
    /// Resolves when the command's process has ended.
    exit: Option<BoxFuture<'static, ()>>,
    step: Step,
    /// What each scan sends. `None` only counts.
    signal: Option<Signal>,
    members: Vec<Member>,
    /// When the scan under way was asked for, and when the first KILL had been sent.
    asked_at: Instant,
    killed_at: Option<Instant>,
    resists: bool,
    cpu: Duration,
}

impl Tree {
    pub fn new(
        mut query: Query,
        leader: Child,
        scanner: Scanner,
        watchdog: &Arc<Watchdog>,
        grace: Duration,
    ) -> Self {
        let ward = Some(watchdog.ward(&query));
        let leader = Arc::new(leader);
        query.leader = Some(leader.clone());
        let exit = Some(exit_of(leader.clone(), unix::exit_notice(leader.pid(), None)).boxed());
        let (step, members, cpu) = (Step::Idle, Vec::new(), Duration::ZERO);
        Self {
            query,
            leader,
            scanner,
            grace,
            exit,
            step,
            signal: None,
            members,
            asked_at: Instant::now(),
            killed_at: None,
            resists: false,
            cpu,
            ward,
        }
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    /// The processes at the last count.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The CPU time of the processes that have been seen to end.
    pub fn cpu(&self) -> Duration {
        self.cpu
    }

    /// Ready once, with how the command ended if that can be known.
    pub fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>> {
        let Some(exit) = &mut self.exit else { return Poll::Pending };
        ready!(exit.as_mut().poll(cx));
        self.exit = None;
        Poll::Ready(self.leader.exit().ok().flatten())
    }

    /// Like [`Self::poll_exit`], but asks the kernel rather than the runtime.
    pub fn exit_now(&mut self) -> Option<Option<Exit>> {
        let exit = self.leader.exit();
        self.exit.take_if(|_| !matches!(exit, Ok(None))).map(|_| exit.ok().flatten())
    }

    /// Counts what has outlived the command, now and whenever all that were counted have ended.
    pub fn watch(&mut self) {
        self.signal = None;
        self.scan();
    }

    /// Signals every process, and any that appear, until none is left.
    pub fn sweep(&mut self, signal: Signal) {
        self.signal = Some(signal);
        self.scan();
    }

    /// Whether KILL has been asked for, and no count has yet shown that it does not work.
    pub fn may_yet_die(&self) -> bool {
        self.signal == Some(Signal::Kill) && !self.resists
    }

    fn scan(&mut self) {
        self.asked_at = Instant::now();
        let let_go = self.signal.is_none() && self.query.containment == Containment::Group;
        self.step = match std::mem::replace(&mut self.step, Step::Idle) {
            // A scan under way may end the only parent through which a process can be found.
            Step::Scanning(earlier) => {
                let (scanner, mut query, signal) =
                    (self.scanner.clone(), self.query.clone(), self.signal);
                Step::Scanning(Box::pin(async move {
                    query.known = earlier.await.iter().map(|member| member.id).collect();
                    scanner.end(query, signal).await
                }))
            }
            _ if let_go || (self.exit.is_none() && unix::is_surely_alone(&self.query)) => {
                Step::Alone
            }
            _ => Step::Scanning(self.scanner.end(self.query.clone(), self.signal).boxed()),
        };
    }

    /// Ready with each new count.
    pub fn poll_count(&mut self, cx: &mut Context<'_>) -> Poll<u32> {
        loop {
            let members = match &mut self.step {
                Step::Idle => return Poll::Pending,
                Step::Alone => Vec::new(),
                Step::Scanning(scan) => ready!(Pin::new(scan).poll(cx)),
                Step::Awaiting(gone) => {
                    ready!(gone.as_mut().poll(cx));
                    self.scan();
                    continue;
                }
            };
            if self.signal.is_some() {
                // Processes that are killed take their times with them.
                let reaped = if self.leader.is_unreaped() { Duration::ZERO } else { self.cpu };
                if self.members.is_empty() {
                    self.cpu = reaped + members.iter().map(|member| member.cpu).sum::<Duration>();
                }
            }
            if self.signal == Some(Signal::Kill) {
                let killed_at = *self.killed_at.get_or_insert_with(Instant::now);
                self.resists = self.asked_at >= killed_at + KILL_PATIENCE;
            }
            self.query.known = members.iter().map(|member| member.id).collect();
            self.members = members;
            let gone = all_gone(self.query.known.clone());
            self.step = match self.signal {
                _ if self.members.is_empty() => Step::Idle,
                Some(Signal::Kill) => {
                    Step::Awaiting(tokio::time::timeout(LOOK_AGAIN, gone).map(drop).boxed())
                }
                _ => Step::Awaiting(gone.boxed()),
            };
            return Poll::Ready(self.members.len() as u32);
        }
    }

    /// Reaps the command's process if it has ended. Until now its zombie has kept the ids of its
    /// group and session from being reused.
    pub fn reap(&mut self) {
        if self.exit.is_none() {
            self.ward.iter_mut().for_each(Ward::forget_pid);
            self.cpu = self.cpu.max(self.leader.reap().unwrap_or_default());
        }
    }

    /// Nothing is left, or nothing more can be done about it.
    pub fn finish(&mut self) {
        (self.ward, self.step) = (None, Step::Idle);
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Some(ward) = self.ward.take() {
            self.scanner.abandon(self.query.clone(), self.grace, Some(ward));
        }
    }
}

async fn exit_of(leader: Arc<Child>, notice: Option<OwnedFd>) {
    if let Some(notice) = notice.and_then(|fd| unix::watch(fd, Interest::READABLE).ok()) {
        let _ = notice.readable().await;
    }
    // Without a descriptor from the kernel, or while a debugger holds the zombie, a thread waits.
    while matches!(leader.exit(), Ok(None)) {
        let (ended, wait) = tokio::sync::oneshot::channel::<()>();
        let leader = leader.clone();
        let thread = std::thread::Builder::new().name("jobwarden-wait".into()).stack_size(64 << 10);
        let spawned = thread.spawn(move || {
            leader.block_until_exit();
            let _ = ended.send(());
        });
        if spawned.is_err() || wait.await.is_err() {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

/// Waits on one process at a time, so that a tree of any size costs one descriptor.
async fn all_gone(processes: Vec<Identity>) {
    let mut waited = false;
    for process in processes {
        let notice = unix::exit_notice(process.pid, Some(process.start));
        if let Some(notice) = notice.and_then(|fd| unix::watch(fd, Interest::READABLE).ok()) {
            waited = notice.readable().await.is_ok();
        } else {
            waited |= !unix::process_exists(process.pid);
        }
    }
    if !waited {
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}
