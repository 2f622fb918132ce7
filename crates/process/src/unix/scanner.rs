//! The one thread of a system that reads the process table. Requests that wait together share a pass.
//!
//! A request stays in the queue until it has been answered. So a pass that panics is made again,
//! and a thread that is stuck in the kernel is replaced by one that takes its requests over.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::{Process, Signal};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::watchdog::JobGuard;
use crate::MOST_DAEMONS;
use crate::inspection::process;
use crate::pool::locked;
use crate::unix::{self, Member, ProcessTable, Query};

/// How long a call waits for a scan, replacements of the thread included.
pub(super) const SCAN_PATIENCE: Duration = Duration::from_secs(15);
/// How often a tree that no actor watches is looked at, until it is gone.
const ABANDONED_EVERY: Duration = Duration::from_millis(20);
/// A pass that takes longer counts as stuck. Each replacement gets twice as long as the last, so
/// that a machine which is only slow still gets through.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// How often those who wait check on the thread.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// The thread ends when the last handle is dropped and the last abandoned tree is gone.
#[derive(Debug, Clone)]
pub(super) struct Scanner(Arc<Handle>);

#[derive(Debug)]
struct Handle(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// What the next passes do first.
    #[cfg(test)]
    mishaps: Mutex<Vec<fn()>>,
}

#[derive(Debug, Default)]
struct Queue {
    /// Anyone appends, and only the current thread removes, so a pass can go by position.
    requests: Vec<Request>,
    has_new: bool,
    /// The number of the thread that serves. An earlier one that wakes up signals nothing more.
    thread: u32,
    /// Since when no pass has got through, and how many threads have been replaced in that time.
    busy: Option<(Instant, u32)>,
    is_closed: bool,
}

#[derive(Debug)]
struct Request {
    /// First, so that a guard is dropped before the query's leader is reaped.
    kind: Kind,
    query: Query,
    reply: oneshot::Sender<Vec<Member>>,
}

/// What one pass does for a request.
struct Work {
    query: Query,
    signals: Vec<Signal>,
    /// The tree is about to get TERM, and nobody may be left to read its output.
    needs_reader: bool,
}

#[derive(Debug)]
enum Kind {
    /// One pass, which sends these signals.
    Scan(Vec<Signal>),
    /// Passes until the tree is gone: TERM in the first, and KILL in each after the grace.
    Abandon { grace: Duration, termed_at: Option<Instant>, _guard: Option<JobGuard> },
}

impl Scanner {
    pub fn start() -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        shared.spawn_thread(0)?;
        Ok(Self(Arc::new(Handle(shared))))
    }

    /// Finds a job's live processes, and sends them `signals`. The future need not be polled for that.
    pub fn scan(
        &self,
        query: Query,
        signals: Vec<Signal>,
    ) -> impl Future<Output = Vec<Member>> + use<> {
        self.request(query, Kind::Scan(signals))
    }

    /// Ends a tree with TERM, `grace` and KILL. That needs no runtime unless the future is polled,
    /// which says whether the tree is gone.
    pub fn abandon(
        &self,
        query: Query,
        grace: Duration,
        guard: Option<JobGuard>,
    ) -> impl Future<Output = bool> + use<> {
        let gone = self.request(query, Kind::Abandon { grace, termed_at: None, _guard: guard });
        let patience = grace.saturating_add(KILL_PATIENCE + SCAN_PATIENCE);
        async move { timeout(patience, gone).await.is_ok_and(|left| left.is_empty()) }
    }

    fn request(&self, query: Query, kind: Kind) -> impl Future<Output = Vec<Member>> + use<> {
        let (shared, (reply, mut found)) = (self.0.0.clone(), oneshot::channel());
        let mut queue = locked(&shared.queue);
        queue.requests.push(Request { kind, query, reply });
        queue.has_new = true;
        drop(queue);
        shared.changed.notify_all();
        async move {
            loop {
                match timeout(CHECK_EVERY, &mut found).await {
                    Ok(members) => {
                        return members.expect("a request is queued until it is answered");
                    }
                    Err(_) => shared.replace_if_stuck(),
                }
            }
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        locked(&self.0.queue).is_closed = true;
        self.0.changed.notify_all();
    }
}

/// The signals that ask a process to end. A stopped one acts on none but KILL until it is continued.
pub(super) fn ending_with(signal: Signal) -> Vec<Signal> {
    if signal == Signal::Kill { vec![signal] } else { vec![signal, Signal::Cont] }
}

impl Request {
    fn work(&self) -> Work {
        let needs_reader = matches!(self.kind, Kind::Abandon { termed_at: None, .. });
        Work { query: self.query.clone(), signals: self.signals(), needs_reader }
    }

    /// What the next pass sends.
    fn signals(&self) -> Vec<Signal> {
        match &self.kind {
            Kind::Scan(signals) => signals.clone(),
            Kind::Abandon { termed_at: None, .. } => ending_with(Signal::Term),
            Kind::Abandon { termed_at: Some(at), grace, .. } if at.elapsed() >= *grace => {
                vec![Signal::Kill]
            }
            Kind::Abandon { .. } => Vec::new(),
        }
    }

    /// Takes note of a pass, and says whether it needs another.
    fn goes_on_after(&mut self, members: &[Member]) -> bool {
        let Kind::Abandon { grace, termed_at, .. } = &mut self.kind else { return false };
        let waited = termed_at.get_or_insert_with(Instant::now).elapsed();
        self.query.known = members.iter().map(|member| member.id).collect();
        !members.is_empty() && waited < grace.saturating_add(KILL_PATIENCE)
    }
}

impl Shared {
    fn spawn_thread(self: &Arc<Self>, thread: u32) -> io::Result<()> {
        let (shared, mut table) = (self.clone(), ProcessTable::open()?);
        let serve = move || {
            while let Some(work) = shared.begin_pass(thread) {
                match catch_unwind(AssertUnwindSafe(|| shared.pass(thread, &mut table, work))) {
                    Ok(found) => shared.end_pass(thread, found),
                    Err(_) => tracing::error!("a scan of the process table panicked"),
                }
            }
        };
        std::thread::Builder::new().name("jobwarden-scan".into()).spawn(serve).map(drop)
    }

    fn replace_if_stuck(self: &Arc<Self>) {
        let mut queue = locked(&self.queue);
        let Some((since, replaced)) = queue.busy else { return };
        if since.elapsed() < STUCK_AFTER * ((2 << replaced.min(16)) - 1) {
            return;
        }
        // The next thread may stick in the same place. If it did, a group needs no scan to be
        // signalled, and a second signal is better than none.
        for request in queue.requests.iter().filter(|_| replaced > 0) {
            signal_all(&request.query, &[], &request.signals());
        }
        if self.spawn_thread(queue.thread + 1).is_ok() {
            tracing::warn!("the scan of the process table is stuck, and a new thread takes over");
            queue.thread += 1;
            queue.busy = Some((since, replaced + 1));
        }
    }

    /// Waits for work, and gives that of each request. `None` ends the thread.
    fn begin_pass(&self, thread: u32) -> Option<Vec<Work>> {
        let is_idle = |queue: &mut Queue| queue.requests.is_empty() && !queue.is_closed;
        let queue = self.changed.wait_while(locked(&self.queue), is_idle);
        let queue = queue.unwrap_or_else(PoisonError::into_inner);
        let can_rest = |queue: &mut Queue| !(queue.has_new || queue.requests.is_empty());
        let rested = self.changed.wait_timeout_while(queue, ABANDONED_EVERY, can_rest);
        let (mut queue, _) = rested.unwrap_or_else(PoisonError::into_inner);
        if queue.thread != thread || queue.requests.is_empty() {
            return None;
        }
        queue.has_new = false;
        queue.busy.get_or_insert_with(|| (Instant::now(), 0));
        Some(queue.requests.iter().map(Request::work).collect())
    }

    fn pass(&self, thread: u32, table: &mut ProcessTable, work: Vec<Work>) -> Vec<Vec<Member>> {
        #[cfg(test)]
        if let Some(mishap) = { locked(&self.mishaps).pop() } {
            mishap();
        }
        let queries: Vec<&Query> = work.iter().map(|work| &work.query).collect();
        let kill_on_sight = |at: usize, process| {
            if work[at].signals == [Signal::Kill] {
                unix::signal_process(process, queries[at].tag, Signal::Kill);
            }
        };
        let found = table.find(&queries, kill_on_sight);
        if locked(&self.queue).thread == thread {
            for (Work { query, signals, needs_reader }, members) in work.iter().zip(&found) {
                if let Some(daemons) = &query.daemons {
                    daemons.get_or_init(|| daemons_among(members, query.pid));
                }
                if *needs_reader {
                    members.iter().for_each(|member| unix::drain_unread_output(member.id.pid));
                }
                signal_all(query, members, signals);
            }
        }
        found
    }

    fn end_pass(&self, thread: u32, found: Vec<Vec<Member>>) {
        let mut queue = locked(&self.queue);
        if queue.thread != thread {
            return;
        }
        queue.busy = None;
        let served: Vec<Request> = queue.requests.drain(..found.len()).collect();
        let mut answered = Vec::new();
        for (mut request, members) in served.into_iter().zip(found) {
            if request.goes_on_after(&members) {
                queue.requests.push(request);
            } else {
                answered.push((request, members));
            }
        }
        drop(queue);
        for (Request { kind, query, reply }, members) in answered {
            drop((kind, query));
            let _ = reply.send(members);
        }
    }
}

/// Each is named by its program, as reading a command line can hang, and the signal must not.
fn daemons_among(members: &[Member], session: u32) -> Vec<Process> {
    let pids = members.iter().map(|member| member.id.pid);
    let detached = pids.filter(|pid| unix::session_of(*pid).is_some_and(|other| other != session));
    detached.take(MOST_DAEMONS).map(|pid| process(pid, unix::program_name(pid))).collect()
}

/// Each process gets each signal once. The group goes as one, which no fork can slip past.
fn signal_all(query: &Query, members: &[Member], signals: &[Signal]) {
    for &signal in signals {
        let grouped = query.leader.as_ref().is_some_and(|leader| leader.signal_group(signal));
        // A process may have left the group since the scan, and a second KILL harms nobody.
        let is_reached = |member: &&Member| {
            grouped && signal != Signal::Kill && unix::group_of(member.id.pid) == Some(query.pid)
        };
        for member in members.iter().filter(|member| !is_reached(member)) {
            unix::signal_process(member.id, query.tag, signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use jobwarden_core::{Containment, Exit};

    use super::*;
    use crate::Fingerprint;

    async fn terminate_a_sleeper_despite(mishap: fn()) {
        let null = std::fs::File::open("/dev/null").unwrap();
        let earliest = *unix::start_if_born_now().start();
        let child = unix::spawn(&unix::Spawn {
            programs: vec![c"/bin/sleep".into()],
            argv: vec![c"sleep".into(), c"300".into()],
            env: Vec::new(),
            cwd: None,
            stdio: [null.as_fd(); 3],
            terminal: false,
            tag: None,
            umask: None,
            rules: &[],
        });
        let child = Arc::new(child.unwrap());
        let (pid, born) = (child.pid(), (earliest, *unix::start_if_born_now().end()));
        let job = Fingerprint { containment: Containment::Group, tag: 1, pid, born };

        let scanner = Scanner::start().unwrap();
        locked(&scanner.0.0.mishaps).push(mishap);
        let query = Query { leader: Some(child.clone()), ..job.into() };
        let found = scanner.scan(query, vec![Signal::Term]).await;
        assert_eq!(found.iter().map(|member| member.id.pid).collect::<Vec<_>>(), [pid]);
        child.block_until_exit();
        assert_eq!(child.exit().unwrap(), Some(Exit::Signal(Signal::Term)));
        assert!(locked(&scanner.0.0.mishaps).is_empty());
    }

    #[tokio::test]
    async fn a_pass_that_panics_is_made_again() {
        terminate_a_sleeper_despite(|| panic!("on purpose")).await;
    }

    #[tokio::test]
    async fn a_thread_that_sticks_is_replaced() {
        terminate_a_sleeper_despite(|| {
            loop {
                std::thread::park();
            }
        })
        .await;
    }
}
