//! The request that starts jobs.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fields::{apply, portable, request};
use crate::recipe::{ClientSettings, Origin, Starter};
use crate::{ErrorKind, JobRef, JobSpec, MAX_BATCH, Proposal, Result, Wait};

/// A start and its first wait.
#[apply(request)]
#[derive(Debug, Clone)]
pub struct Start {
    /// What to start.
    #[serde_with(skip_apply)]
    pub jobs: Jobs,
    /// Variables that a job which is started again gets over those that it had.
    pub added_env: Vec<(OsString, OsString)>,
    /// What a policy has approved in the place of each job. It is empty if no policy was asked.
    pub approved: Vec<Proposal>,
    /// The wait. Its condition becomes that of each job which has none.
    #[serde_with(skip_apply)]
    pub wait: Wait,
    /// The starter reads every byte: hold the job back for it, under a lease.
    pub piped: bool,
    /// Who starts it, and how.
    pub client: ClientSettings,
    /// The starter's process, if that is not the server's.
    pub origin: Option<Origin>,
    /// The host, if the start comes from another process. Only the server sets this.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub host: Option<Starter>,
}

/// The jobs of a start.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Jobs {
    /// One job, or a batch.
    New(Vec<JobSpec>),
    /// A new run of this job's recipe.
    Again(JobRef),
}

/// A request for the text of a file.
#[apply(portable)]
#[derive(Debug, Clone)]
pub struct ReadFile {
    /// An absolute path.
    pub path: PathBuf,
    /// The file is read with the rights that the jobs of this start would have. None of them runs.
    pub start: Start,
}

impl Start {
    /// A start that nobody reads byte for byte, by a client with these settings.
    pub fn new(jobs: Jobs, wait: Wait, client: ClientSettings) -> Self {
        Self {
            jobs,
            added_env: Vec::new(),
            approved: Vec::new(),
            wait,
            piped: false,
            client,
            origin: None,
            host: None,
        }
    }

    /// Its new jobs, of which a restart has none.
    pub fn specs(&self) -> &[JobSpec] {
        if let Jobs::New(specs) = &self.jobs { specs } else { &[] }
    }

    /// Checks all that can be checked without the session.
    pub fn validate(&self) -> Result<()> {
        let count = if let Jobs::New(specs) = &self.jobs { specs.len() } else { 1 };
        check_count(count)?;
        if !self.approved.is_empty() && self.approved.len() != count {
            return Err(ErrorKind::InvalidArgument.error("a policy approves all jobs or none"));
        }
        self.specs().iter().try_for_each(JobSpec::validate)
    }
}

/// Refuses a call on no job, or on too many.
pub fn check_count(count: usize) -> Result<()> {
    match count {
        0 => Err(ErrorKind::InvalidArgument.error("the list of jobs is empty: give at least one")),
        1..=MAX_BATCH => Ok(()),
        _ => Err(ErrorKind::Limit.error(format!(
            "nothing was done: one call takes at most {MAX_BATCH} jobs, and this has {count}; split it"
        ))),
    }
}
