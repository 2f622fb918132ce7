//! Starts a job, and waits without taking any of its output.

use std::time::Duration;

use jobwarden_core::{JobInfo, JobSpec, Kill, Result, Wait};

use crate::Context;

/// Waits for the command's end, or as long as the host lets a call take.
pub(super) const TO_THE_END: Duration = Duration::MAX;
/// The reason with which [`end_overdue`] kills a job.
const OVERDUE: &str = "the call took longer than its host waits; run a long command with & and its \
    output sent to a file";

/// A command that could not start comes back as its `failed` job. A wait that is cut short, by
/// `limit` or by the host, leaves the job running.
pub(super) async fn start(context: &Context, spec: JobSpec, limit: Duration) -> Result<JobInfo> {
    match context.session.run(spec, wait(context, limit)).await {
        Ok(report) => Ok(report.job),
        Err(error) => match error.job {
            Some(failed) => context.session.status(failed).await.map_err(|_| error),
            None => Err(error),
        },
    }
}

/// No dialect has a word for a job that awaits input, so that ends no wait.
pub(super) fn wait(context: &Context, limit: Duration) -> Wait {
    let limit = limit.min(context.max_wait);
    Wait::up_to(limit.min(context.time_left.unwrap_or(limit))).max_bytes(0).ignore_input()
}

/// Ends the commands that a wait has left running or queued, for a tool that has no id to give.
pub(super) async fn end_overdue(
    context: &Context,
    jobs: impl IntoIterator<Item = &JobInfo>,
) -> Result<()> {
    let overdue = jobs.into_iter().filter(|job| !job.status.has_ended());
    let overdue: Vec<_> = overdue.map(|job| job.id).collect();
    if !overdue.is_empty() {
        let mut kill = Kill::default().max_bytes(0);
        kill.reason = Some(OVERDUE.into());
        context.session.kill_all(overdue, kill).await?;
    }
    Ok(())
}

/// Whether [`end_overdue`] has ended it.
pub(super) fn is_overdue(job: &JobInfo) -> bool {
    job.kill_reason.as_deref() == Some(OVERDUE)
}
