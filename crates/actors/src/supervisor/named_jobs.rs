//! Keeps a session's file of named jobs up to date, so that it is right whenever the host dies.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::JobId;
use jobwarden_process::pool::in_pool;
use jobwarden_store::{NamedJob, NamedJobsFile};
use tokio_util::task::AbortOnDropHandle;

use super::table::Table;
use crate::job::Run;

/// How many jobs the file has at most. They are the newest.
const MOST_JOBS: usize = 10;
/// A host that is killed cannot note when that was, so the file is written this often meanwhile.
const REFRESH_EVERY: Duration = Duration::from_secs(3600);

pub(super) struct NamedJobs {
    file: Arc<NamedJobsFile>,
    /// The jobs that the file was last given.
    listed: Option<Vec<JobId>>,
    _refresher: AbortOnDropHandle<()>,
}

impl NamedJobs {
    pub fn new(file: NamedJobsFile) -> Self {
        let file = Arc::new(file);
        let same_file = file.clone();
        let refresher = tokio::spawn(async move {
            loop {
                tokio::time::sleep(REFRESH_EVERY).await;
                in_pool(save(same_file.clone()));
            }
        });
        Self { file, listed: None, _refresher: AbortOnDropHandle::new(refresher) }
    }

    /// Writes the file in the background, if the session's named jobs have changed.
    pub fn update(&mut self, table: &Table) {
        let mut jobs: Vec<(JobId, &Run)> = Vec::new();
        for (id, run) in table.wanted_runs().filter(|(_, run)| run.name().is_some()) {
            if !jobs.iter().any(|(_, newer)| newer.is_same_job(run)) {
                jobs.push((id, run));
            }
            if jobs.len() == MOST_JOBS {
                break;
            }
        }
        jobs.sort_by_key(|(id, _)| *id);
        let listed = Some(jobs.iter().map(|(id, _)| *id).collect());
        if listed != self.listed {
            self.listed = listed;
            let stored =
                |(id, run): (JobId, &Run)| NamedJob { id, start: run.recipe.stored_start() };
            self.file.set(jobs.into_iter().map(stored).collect());
            in_pool(self.write());
        }
    }

    /// The work, which blocks, of writing the file.
    pub fn write(&self) -> impl FnOnce() + Send + use<> {
        save(self.file.clone())
    }
}

fn save(file: Arc<NamedJobsFile>) -> impl FnOnce() + Send {
    move || {
        if let Err(error) = file.save() {
            tracing::warn!(%error, "the session's named jobs cannot be noted for the next one");
        }
    }
}
