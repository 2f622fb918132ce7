//! Starts a job, and waits without taking any of its output.

use std::time::Duration;

use jobwarden_core::{JobInfo, JobSpec, Result, Wait};

use crate::Context;

/// Waits for the command's end, or as long as the host lets a call take.
pub(super) const TO_THE_END: Duration = Duration::MAX;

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
