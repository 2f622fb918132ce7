//! All work that a slow disk can hold up. It runs on pool threads, so that no actor waits for it.

use std::future::Future;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jobwarden_core::lifecycle::{SAVE_PATIENCE, START_PATIENCE};
use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::pool::{Lane, blocking, locked, on_own_thread};

/// How many pool threads may start jobs, and how many may write logs, at once.
const THREADS: usize = 8;
/// How long a call waits for a record or an index to be read.
const READ_PATIENCE: Duration = Duration::from_secs(10);

/// The kinds of work that go through a [`Disk`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// Giving a job its id.
    Enroll,
    /// Starting its process, which reads its directory and its program.
    Spawn,
    /// Writing its log and record.
    Save,
}

#[derive(Debug)]
pub(crate) struct Disk {
    starts: Lane,
    writes: Lane,
    /// Work of these kinds waits. It does so before it has a thread, so simulated time goes on.
    #[cfg(test)]
    pub stalled: tokio::sync::watch::Sender<Vec<Work>>,
    /// Since when callers of [`Self::write_without_runtime`] have waited with no write ending.
    blocked_since: Mutex<Option<Instant>>,
}

impl Disk {
    pub fn new() -> Self {
        let starts = Lane::new(THREADS);
        Self {
            // Another thread would wake on the core of the new process, and hold that up.
            writes: starts.beside(THREADS),
            starts,
            #[cfg(test)]
            stalled: Default::default(),
            blocked_since: Default::default(),
        }
    }

    /// The work is done even if the future is dropped after its first poll.
    pub fn run<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        kind: Work,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let lane = if kind == Work::Save { self.writes.clone() } else { self.starts.clone() };
        #[cfg(test)]
        let mut stalled = self.stalled.subscribe();
        async move {
            #[cfg(test)]
            let _ = stalled.wait_for(|kinds| !kinds.contains(&kind)).await.map(drop);
            lane.run(work).await
        }
    }

    /// Resolves when a start that is under way has got no further for [`START_PATIENCE`].
    pub async fn start_stalls(&self) {
        self.starts.stalled(START_PATIENCE).await;
    }

    /// Writes where no runtime may be left, as in a `Drop`, on a thread of its own. With `wait` this
    /// blocks until that is done, but on a stalled disk all callers share one [`SAVE_PATIENCE`].
    pub fn write_without_runtime(&self, wait: bool, work: impl FnOnce() + Send + 'static) {
        let (done, finished) = mpsc::channel::<()>();
        on_own_thread(move || {
            work();
            drop(done);
        });
        if wait {
            let since = || locked(&self.blocked_since);
            let waited = since().get_or_insert_with(Instant::now).elapsed();
            let outcome = finished.recv_timeout(SAVE_PATIENCE.saturating_sub(waited));
            if outcome != Err(RecvTimeoutError::Timeout) {
                *since() = None;
            }
        }
    }
}

/// Reads a record or an index on a pool thread, and gives up if the disk does not answer.
pub(crate) async fn read<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::time::timeout(READ_PATIENCE, blocking(work)).await.map_err(|_| {
        ErrorKind::Storage.error(format!(
            "the disk of jobwarden's home has not answered in {} s: try again when it does",
            READ_PATIENCE.as_secs()
        ))
    })?
}
