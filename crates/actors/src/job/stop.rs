//! An order to end a job, and how its cause is recorded.

use std::time::Duration;

use jobwarden_core::lifecycle::Cause;
use jobwarden_core::{JobInfo, Signal};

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

pub(super) fn note_cause(info: &mut JobInfo, cause: &Cause) {
    (info.status, info.detail) = (cause.status(), Some(cause.detail()));
    if let Cause::Kill(reason) = cause {
        info.kill_reason.clone_from(reason);
    }
}
