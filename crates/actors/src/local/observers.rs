//! Keeps each observer's queue of new jobs between its requests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jobwarden_core::JobId;
use jobwarden_process::pool::locked;
use tokio::sync::mpsc::UnboundedReceiver;

const ARRIVALS_AT_ONCE: usize = 256;

type Queue = Arc<tokio::sync::Mutex<UnboundedReceiver<JobId>>>;

#[derive(Default)]
pub(crate) struct Observers {
    last_number: AtomicU64,
    queues: Mutex<HashMap<u64, Queue>>,
}

impl Observers {
    /// Gives the new observer's number.
    pub(super) fn add(&self, arrivals: UnboundedReceiver<JobId>) -> u64 {
        let observer = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        locked(&self.queues).insert(observer, Arc::new(arrivals.into()));
        observer
    }

    pub(super) fn remove(&self, observer: u64) {
        locked(&self.queues).remove(&observer);
    }

    /// Waits for new jobs. None come once the session has closed.
    pub(super) async fn arrivals(&self, observer: u64) -> Vec<JobId> {
        let (queue, mut ids) = (locked(&self.queues).get(&observer).cloned(), Vec::new());
        if let Some(queue) = queue {
            queue.lock().await.recv_many(&mut ids, ARRIVALS_AT_ONCE).await;
        }
        ids
    }
}
