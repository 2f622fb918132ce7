//! What a dialect's few status words leave unsaid.

use jobwarden_core::hint::ENDED_DAEMONS;
use jobwarden_core::lifecycle::Cause;
use jobwarden_core::{JobInfo, Status};

/// Why the command did not end by itself, unless a plain kill says it all.
pub(super) fn cause(job: &JobInfo) -> Option<&str> {
    let ended_by_itself = matches!(job.status, Status::Queued | Status::Running | Status::Exited);
    // No dialect has `release`, so the advice about daemons is of no use there.
    let detail = job.detail.as_deref()?.split(&format!("; {ENDED_DAEMONS}")).next()?;
    (!ended_by_itself && detail != Cause::Kill(None).detail()).then_some(detail)
}

/// All that went wrong beside an exit code: the cause of the end, a crash, a log that loses output.
pub(super) fn error(job: &JobInfo) -> Option<String> {
    let crash = job.signal().filter(|_| job.status == Status::Exited);
    let crash = crash.map(|signal| format!("ended by {signal}"));
    let sentences = [cause(job), crash.as_deref(), job.log_error.as_deref()];
    let sentences: Vec<&str> = sentences.into_iter().flatten().collect();
    (!sentences.is_empty()).then(|| sentences.join("; "))
}
