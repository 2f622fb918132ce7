//! One run of the host, which is all that this dialect keeps in memory.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use jobwarden_core::{JobId, JobInfo, JobSpec};

const LABEL: &str = "dialect.run";

#[derive(Debug)]
pub(super) struct Run {
    /// Marks its jobs, whose times may come from another machine's clock.
    token: String,
    began: DateTime<Utc>,
    floor: AtomicU64,
}

impl Run {
    pub fn begin() -> Self {
        let began = Utc::now();
        let token = format!("{:016x}", RandomState::new().hash_one(began));
        Self { token, began, floor: AtomicU64::new(u64::MAX) }
    }

    pub fn mark(&self, spec: JobSpec) -> JobSpec {
        spec.label(LABEL, &self.token)
    }

    pub fn started(&self, job: JobId) {
        self.floor.fetch_min(job.number().saturating_sub(1), Ordering::Relaxed);
    }

    /// A number below those of all its jobs, which spares a list the earlier history.
    pub fn floor(&self) -> u64 {
        self.floor.load(Ordering::Relaxed)
    }

    /// A job that a detached session has kept alive is live too.
    pub fn is_live(&self, job: &JobInfo) -> bool {
        let marked = job.labels.get(LABEL).map(|token| *token == self.token);
        job.is_alive() || marked.unwrap_or(job.started_at >= self.began)
    }
}
