//! What the scheduler remembers of jobs that are gone.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::{JobId, JobRef};

/// A dependency can end between the call that names it and the dependent's entry. This many can.
const REMEMBERED: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct PastJob {
    /// It exited with 0, and its probe, if it had one, was not given up.
    pub has_succeeded: bool,
    /// What took its place.
    pub successor: Option<JobId>,
    /// The jobs that it came after.
    pub needs: HashSet<JobRef>,
}

/// The last jobs that are gone.
#[derive(Debug, Default)]
pub(super) struct Past {
    pub jobs: HashMap<JobId, PastJob>,
    order: VecDeque<JobId>,
}

impl Past {
    pub fn add(&mut self, id: JobId, job: PastJob) {
        if self.jobs.insert(id, job).is_none() {
            self.order.push_back(id);
        }
        if self.order.len() > REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.jobs.remove(&oldest);
        }
    }
}
