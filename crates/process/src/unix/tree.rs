//! All the processes of one job: counts them, signals them, and ends them if it is dropped.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::{Containment, ErrorKind, Exit, Process, Result, Signal};
use tokio::io::Interest;
use tokio::time::timeout;

use super::input::WeakInput;
use super::inspector::ScanningInspector;
use super::scanner::{SCAN_PATIENCE, Scanner, ending_with};
use super::watchdog::JobGuard;
use crate::unix::{self, Child, Identity, Member, Query};
use crate::{Inspector, Tree};

/// How often to look where the kernel gives no event, and for forks that raced with a KILL.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// How seldom to look at a process that goes on living, where the kernel will not tell of its end.
const SLOWEST_LOOK: Duration = Duration::from_millis(200);

/// How often a count of leftovers is put off for processes that are dying.
const MOST_RECOUNTS: u8 = 8;

/// Where the next count comes from.
enum Step {
    /// None is wanted.
    Idle,
    /// It is zero, which was known without a scan.
    Empty,
    Scanning(BoxFuture<'static, Vec<Member>>),
    /// A new scan follows when the processes of the last one have ended.
    Awaiting(BoxFuture<'static, ()>),
}

/// A job's processes, as scans of the process table find them.
pub(super) struct ScannedTree {
    /// `None` once the tree has been released.
    guard: Option<JobGuard>,
    query: Query,
    leader: Arc<Child>,
    scanner: Scanner,
    grace: Duration,
    input: Option<WeakInput>,
    /// Resolves when the command's process has ended. `None` once that has been reported.
    exit: Option<BoxFuture<'static, ()>>,
    step: Step,
    /// What each scan sends. `None` only counts.
    signal: Option<Signal>,
    members: Vec<Member>,
    scan_asked_at: Instant,
    first_killed_at: Option<Instant>,
    survives_kill: bool,
    recounts: u8,
    cpu: Duration,
}

impl ScannedTree {
    pub fn new(
        query: Query,
        leader: Child,
        scanner: Scanner,
        guard: JobGuard,
        grace: Duration,
        input: Option<WeakInput>,
    ) -> Self {
        let leader = Arc::new(leader);
        Self {
            guard: Some(guard),
            query: Query { leader: Some(leader.clone()), ..query },
            exit: Some(exit_of(leader.clone(), unix::exit_notice(leader.pid(), None)).boxed()),
            leader,
            scanner,
            grace,
            input,
            step: Step::Idle,
            signal: None,
            members: Vec::new(),
            scan_asked_at: Instant::now(),
            first_killed_at: None,
            survives_kill: false,
            recounts: 0,
            cpu: Duration::ZERO,
        }
    }

    fn scan(&mut self) {
        self.scan_asked_at = Instant::now();
        let signals = self.signal.map(ending_with).unwrap_or_default();
        let is_let_go = self.signal.is_none() && self.query.containment == Containment::Group;
        self.step = match std::mem::replace(&mut self.step, Step::Idle) {
            // A scan under way may end the only parent through which a process can be found.
            Step::Scanning(earlier) => {
                let (scanner, mut query) = (self.scanner.clone(), self.query.clone());
                Step::Scanning(Box::pin(async move {
                    query.known = earlier.await.iter().map(|member| member.id).collect();
                    scanner.scan(query, signals).await
                }))
            }
            _ if is_let_go || (self.exit.is_none() && unix::is_surely_alone(&self.query)) => {
                Step::Empty
            }
            _ => Step::Scanning(self.scanner.scan(self.query.clone(), signals).boxed()),
        };
    }
}

impl Tree for ScannedTree {
    fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>> {
        let Some(exit) = &mut self.exit else { return Poll::Pending };
        ready!(exit.poll_unpin(cx));
        self.exit = None;
        Poll::Ready(self.leader.exit().ok().flatten())
    }

    fn try_exit(&mut self) -> Poll<Option<Exit>> {
        let exit = self.leader.exit();
        match self.exit.take_if(|_| !matches!(exit, Ok(None))) {
            Some(_) => Poll::Ready(exit.ok().flatten()),
            None => Poll::Pending,
        }
    }

    fn watch(&mut self) {
        self.signal = None;
        self.scan();
    }

    fn sweep(&mut self, signal: Signal) {
        if signal != Signal::Kill {
            self.guard.iter_mut().for_each(JobGuard::keep_pipes_open);
        }
        self.signal = Some(signal);
        self.query.daemons.get_or_insert_default();
        self.scan();
    }

    fn poll_count(&mut self, cx: &mut Context<'_>) -> Poll<u32> {
        loop {
            let members = match &mut self.step {
                Step::Idle => return Poll::Pending,
                Step::Empty => Vec::new(),
                Step::Scanning(scan) => ready!(scan.poll_unpin(cx)),
                Step::Awaiting(gone) => {
                    ready!(gone.poll_unpin(cx));
                    self.scan();
                    continue;
                }
            };
            // A terminal's hang-up at the command's exit leaves processes that are as good as gone.
            let dying: Vec<_> = members.iter().filter(|it| it.is_dying).map(|it| it.id).collect();
            if self.signal.is_none() && !dying.is_empty() && self.recounts < MOST_RECOUNTS {
                self.recounts += 1;
                self.query.known = members.iter().map(|member| member.id).collect();
                self.step = Step::Awaiting(timeout(LOOK_AGAIN, all_gone(dying)).map(drop).boxed());
                continue;
            }
            if self.signal.is_some() {
                // Processes that are killed take their times with them.
                let reaped = if self.leader.is_unreaped() { Duration::ZERO } else { self.cpu };
                if self.members.is_empty() {
                    self.cpu = reaped + members.iter().map(|member| member.cpu).sum::<Duration>();
                }
            }
            if self.signal == Some(Signal::Kill) {
                let killed_at = *self.first_killed_at.get_or_insert_with(Instant::now);
                self.survives_kill = self.scan_asked_at >= killed_at + KILL_PATIENCE;
            }
            self.query.known = members.iter().map(|member| member.id).collect();
            if let Some(guard) = self.guard.as_mut().filter(|_| !members.is_empty()) {
                guard.note_scan(&self.query.known, self.signal);
            }
            self.guard.iter().for_each(JobGuard::note_orphans);
            self.members = members;
            let gone = all_gone(self.query.known.clone());
            self.step = match self.signal {
                _ if self.members.is_empty() => Step::Idle,
                Some(Signal::Kill) => Step::Awaiting(timeout(LOOK_AGAIN, gone).map(drop).boxed()),
                _ => Step::Awaiting(gone.boxed()),
            };
            return Poll::Ready(self.members.len() as u32);
        }
    }

    fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>> {
        let delivered = self.scanner.scan(self.query.clone(), vec![signal]);
        Box::pin(async move {
            timeout(SCAN_PATIENCE, delivered).await.map(drop).map_err(|_| {
                ErrorKind::NotRunning.error(format!(
                    "{signal} has not been delivered yet, as the process table cannot be read: \
                     look for a process that is stuck in the kernel"
                ))
            })
        })
    }

    fn may_yet_die(&self) -> bool {
        self.signal == Some(Signal::Kill) && !self.survives_kill
    }

    fn pids(&self) -> Vec<u32> {
        self.members.iter().map(|member| member.id.pid).collect()
    }

    fn daemons(&self) -> Vec<Process> {
        self.query.daemons.as_ref().and_then(|daemons| daemons.get().cloned()).unwrap_or_default()
    }

    fn cpu(&self) -> Duration {
        self.cpu
    }

    /// Until now the command's zombie has kept the ids of its group and session from being reused.
    fn reap(&mut self) {
        if self.exit.is_some() {
            return;
        }
        // Without a tag, the session may be all that leads to the leftovers, so the zombie stays.
        if self.query.containment == Containment::Marker
            && !self.members.is_empty()
            && self.leader.is_unreaped()
        {
            self.cpu = self.cpu.max(unix::cpu_of(self.leader.pid()).unwrap_or_default());
            return;
        }
        if let Some(guard) = &mut self.guard {
            guard.forget_pid();
        }
        self.cpu = self.cpu.max(self.leader.reap().unwrap_or_default());
    }

    fn release(&mut self) {
        // No count has come back from the KILL, which may not even have been sent.
        if self.may_yet_die() && matches!(self.step, Step::Scanning(_)) {
            self.leader.signal_group(Signal::Kill);
        }
        self.guard = None;
        self.step = Step::Idle;
    }

    fn inspector(&self) -> Arc<dyn Inspector> {
        Arc::new(ScanningInspector {
            query: Mutex::new(self.query.clone()),
            scanner: self.scanner.clone(),
            input: self.input.clone(),
        })
    }
}

impl Drop for ScannedTree {
    fn drop(&mut self) {
        if let Some(guard) = self.guard.take() {
            drop(self.scanner.abandon(self.query.clone(), self.grace, Some(guard)));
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
            // The kernel has no such notice, or no descriptor to spare. A look costs less than a scan.
            let mut pause = Duration::from_millis(1);
            while unix::start_of(process.pid).is_ok_and(|start| start == Some(process.start)) {
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(SLOWEST_LOOK);
                waited = true;
            }
            waited |= !unix::process_exists(process.pid);
        }
    }
    if !waited {
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}
