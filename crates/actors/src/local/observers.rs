//! Keeps each observer's queue of new jobs between its requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jobwarden_core::JobId;
use tokio::sync::mpsc::UnboundedReceiver;

const ARRIVALS_AT_ONCE: usize = 256;

type Queue = Arc<tokio::sync::Mutex<UnboundedReceiver<JobId>>>;

/// The last number given out, and the queues by number.
#[derive(Debug, Default)]
pub(crate) struct Observers(Mutex<(u64, HashMap<u64, Queue>)>);

impl Observers {
    pub(super) fn add(&self, arrivals: UnboundedReceiver<JobId>) -> u64 {
        let (last, queues) = &mut *self.lock();
        *last += 1;
        queues.insert(*last, Arc::new(arrivals.into()));
        *last
    }

    pub(super) fn remove(&self, observer: u64) {
        self.lock().1.remove(&observer);
    }

    /// Waits for new jobs. None come once the session has closed.
    pub(super) async fn arrivals(&self, observer: u64) -> Vec<JobId> {
        let (queue, mut ids) = (self.lock().1.get(&observer).cloned(), Vec::new());
        if let Some(queue) = queue {
            queue.lock().await.recv_many(&mut ids, ARRIVALS_AT_ONCE).await;
        }
        ids
    }

    fn lock(&self) -> MutexGuard<'_, (u64, HashMap<u64, Queue>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
