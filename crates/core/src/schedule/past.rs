//! What the scheduler remembers of jobs that are gone.

use std::collections::{HashMap, VecDeque};

use crate::JobId;

/// A dependency can end between the call that names it and the dependent's entry. This many can.
const REMEMBERED: usize = 4096;

/// The last jobs that are gone: whether each exited with 0, and what took its place.
#[derive(Debug, Default)]
pub(super) struct Past {
    pub jobs: HashMap<JobId, (bool, Option<JobId>)>,
    order: VecDeque<JobId>,
}

impl Past {
    pub fn add(&mut self, id: JobId, succeeded: bool, successor: Option<JobId>) {
        if self.jobs.insert(id, (succeeded, successor)).is_none() {
            self.order.push_back(id);
        }
        if self.order.len() > REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.jobs.remove(&oldest);
        }
    }
}
