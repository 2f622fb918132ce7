//! The one thread of a system that reads the process table. Requests that wait together share a pass.

use std::future::Future;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use jobwarden_core::Signal;
use jobwarden_core::lifecycle::KILL_PATIENCE;
use tokio::sync::oneshot;

use super::watchdog::Ward;
use crate::unix::{self, Member, ProcessTable, Query};

/// How often a tree that no actor watches is looked at, until it is gone.
const ABANDONED_EVERY: Duration = Duration::from_millis(20);

enum Order {
    Scan { query: Query, signals: Vec<Signal>, reply: oneshot::Sender<Vec<Member>> },
    Abandon(Abandoned),
}

struct Abandoned {
    /// First, so that it is dropped before the query's leader is reaped.
    _ward: Option<Ward>,
    query: Query,
    since: Instant,
    grace: Duration,
    asked: bool,
    /// Dropped when the tree is gone.
    _gone: oneshot::Sender<()>,
}

/// The thread ends when the last handle is dropped and the last abandoned tree is gone.
#[derive(Debug, Clone)]
pub struct Scanner(mpsc::Sender<Order>);

impl Scanner {
    pub fn start() -> io::Result<Self> {
        let table = ProcessTable::open()?;
        let (orders, inbox) = mpsc::channel();
        std::thread::Builder::new()
            .name("jobwarden-scan".into())
            .spawn(move || serve(table, &inbox))?;
        Ok(Self(orders))
    }

    /// A job's live processes.
    pub fn find(&self, query: Query) -> impl Future<Output = Vec<Member>> + use<> {
        self.scan(query, Vec::new())
    }

    /// Delivers one signal to them.
    pub fn deliver(
        &self,
        query: Query,
        signal: Signal,
    ) -> impl Future<Output = Vec<Member>> + use<> {
        self.scan(query, vec![signal])
    }

    /// Finds them, and with a signal asks them to end.
    pub fn end(
        &self,
        query: Query,
        signal: Option<Signal>,
    ) -> impl Future<Output = Vec<Member>> + use<> {
        self.scan(query, signal.map(with_wakening).unwrap_or_default())
    }

    /// Ends a tree with TERM, `grace` and KILL, needing no runtime. The result need not be awaited.
    pub fn abandon(
        &self,
        query: Query,
        grace: Duration,
        _ward: Option<Ward>,
    ) -> oneshot::Receiver<()> {
        let (_gone, gone) = oneshot::channel();
        let _ = self.0.send(Order::Abandon(Abandoned {
            query,
            since: Instant::now(),
            grace,
            asked: false,
            _gone,
            _ward,
        }));
        gone
    }

    fn scan(
        &self,
        query: Query,
        signals: Vec<Signal>,
    ) -> impl Future<Output = Vec<Member>> + use<> {
        let (reply, found) = oneshot::channel();
        let _ = self.0.send(Order::Scan { query, signals, reply });
        async { found.await.unwrap_or_default() }
    }
}

/// A stopped process acts on no signal but KILL until it is continued.
fn with_wakening(signal: Signal) -> Vec<Signal> {
    if signal == Signal::Kill { vec![signal] } else { vec![signal, Signal::Cont] }
}

fn serve(mut table: ProcessTable, inbox: &Receiver<Order>) {
    let mut abandoned: Vec<Abandoned> = Vec::new();
    loop {
        let first = match inbox.recv_timeout(if abandoned.is_empty() {
            Duration::MAX
        } else {
            ABANDONED_EVERY
        }) {
            Err(RecvTimeoutError::Disconnected) if abandoned.is_empty() => return,
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(ABANDONED_EVERY);
                None
            }
            order => order.ok(),
        };
        let mut scans = Vec::new();
        for order in first.into_iter().chain(inbox.try_iter()) {
            match order {
                Order::Scan { query, signals, reply } => scans.push((query, signals, reply)),
                Order::Abandon(tree) => abandoned.push(tree),
            }
        }
        let queries: Vec<&Query> =
            scans.iter().map(|scan| &scan.0).chain(abandoned.iter().map(|a| &a.query)).collect();
        let doomed: Vec<bool> = scans
            .iter()
            .map(|scan| scan.1 == [Signal::Kill])
            .chain(abandoned.iter().map(|tree| tree.asked && tree.since.elapsed() >= tree.grace))
            .collect();
        let on_sight = |at: usize, process| {
            if doomed[at] {
                unix::signal_process(process, queries[at].tag, Signal::Kill);
            }
        };
        let mut found = table.find(&queries, on_sight).into_iter();
        for ((query, signals, reply), members) in scans.into_iter().zip(&mut found) {
            signal_all(&query, &members, &signals);
            let _ = reply.send(members);
        }
        abandoned.retain_mut(|tree| tree.press(&found.next().unwrap_or_default()));
    }
}

impl Abandoned {
    /// Takes the next step of its ending, and says if there is another.
    fn press(&mut self, members: &[Member]) -> bool {
        if !self.asked {
            self.since = Instant::now();
        }
        let waited = self.since.elapsed();
        if !std::mem::replace(&mut self.asked, true) {
            signal_all(&self.query, members, &with_wakening(Signal::Term));
        } else if waited >= self.grace {
            signal_all(&self.query, members, &[Signal::Kill]);
        }
        self.query.known = members.iter().map(|member| member.id).collect();
        !members.is_empty() && waited < self.grace.saturating_add(KILL_PATIENCE)
    }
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
