//! An order to end a job, and how its cause is recorded.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::lifecycle::Cause;
use jobwarden_core::{JobId, JobInfo, Signal};

/// A kill, a cancel or a close.
#[derive(Debug, Clone)]
pub(crate) struct Stop {
    pub cause: Cause,
    pub signal: Signal,
    /// Without one, the job's own counts.
    pub grace: Option<Duration>,
}

/// The usual ending: TERM, the job's own grace, then KILL.
impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self { cause, signal: Signal::Term, grace: None }
    }
}

/// Who has killed or replaced a job.
#[derive(Debug)]
pub(crate) struct Ender {
    /// It came from the command line, and the job may be another client's.
    pub is_person: bool,
    /// The command had ended before, so only the processes that it left are ended.
    pub ends_leftovers: bool,
    /// The new run that takes its place.
    pub successor: Option<JobId>,
    /// The notes for that run's next result.
    pub successors_notes: Option<Arc<Mutex<Vec<String>>>>,
}

impl Ender {
    /// What the news of the job's end adds to its status.
    pub fn news(&self) -> Option<String> {
        self.is_person.then(|| match self.successor {
            Some(successor) => format!("restarted from the command line, as {successor}"),
            None if self.ends_leftovers => "its leftovers were killed from the command line".into(),
            None => "killed from the command line".into(),
        })
    }

    /// What follows the cause in the job's `detail`.
    pub(super) fn remark(&self) -> String {
        let successor = self.successor.map(|id| format!(", {id}")).unwrap_or_default();
        let origin = if self.is_person { " (from the command line)" } else { "" };
        format!("{successor}{origin}")
    }
}

pub(super) fn note_cause(info: &mut JobInfo, cause: &Cause) {
    (info.status, info.detail) = (cause.status(), Some(cause.detail()));
    if let Cause::Kill(reason) = cause {
        info.kill_reason.clone_from(reason);
    }
}

pub(super) fn add_detail(info: &mut JobInfo, sentence: &str) {
    info.detail = Some(match &info.detail {
        Some(detail) => format!("{detail}; {sentence}"),
        None => sentence.into(),
    });
}
