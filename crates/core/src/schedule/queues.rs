//! The queues of a session: who has a place in each, and who is next.

use std::collections::{BTreeSet, HashMap};

use crate::{JobId, Queue};

#[derive(Debug, Default)]
struct Places {
    parallel: u32,
    holding: BTreeSet<JobId>,
    waiting: BTreeSet<JobId>,
}

/// A queue exists while it has a job.
#[derive(Debug, Default)]
pub(super) struct Queues {
    by_name: HashMap<String, Places>,
    /// Those that may be able to admit a job.
    changed: BTreeSet<String>,
}

impl Queues {
    pub fn join(&mut self, queue: &Queue, id: JobId) {
        let places = self.by_name.entry(queue.name.clone()).or_default();
        places.parallel = queue.parallel.unwrap_or(places.parallel).max(1);
        places.waiting.insert(id);
        self.changed.insert(queue.name.clone());
    }

    pub fn leave(&mut self, queue: &Queue, id: JobId) {
        let Some(places) = self.by_name.get_mut(&queue.name) else { return };
        places.holding.remove(&id);
        places.waiting.remove(&id);
        if places.holding.is_empty() && places.waiting.is_empty() {
            self.by_name.remove(&queue.name);
        } else {
            self.changed.insert(queue.name.clone());
        }
    }

    /// Gives a free place to the oldest job that waits for it.
    pub fn admit(&mut self) -> Option<JobId> {
        loop {
            if let Some(places) = self.by_name.get_mut(self.changed.first()?)
                && places.holding.len() < places.parallel as usize
                && let Some(id) = places.waiting.pop_first()
            {
                places.holding.insert(id);
                return Some(id);
            }
            self.changed.pop_first();
        }
    }
}
