//! `job_wait`.

use std::time::Duration;

use jobwarden_core::{Cursor, JobRef, Result};

use super::answer::{Answer, Conditions};
use super::{JOB, MAX_BYTES, grep, optional_job};
use crate::arguments::{arguments, invalid};
use crate::schema::Count;
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Wait for a job's end, a condition or a prompt, and return its \
    new output. With no job, wait for the next to end.";

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

/// How `wait_ms` is described to a client whose profile has an end awaited for longer.
#[cfg(feature = "mcp")]
pub(crate) fn describe_end_wait(end_wait: Duration) -> String {
    format!("Omit for a long job: then {}, or 30000 with until", end_wait.as_millis())
}

arguments! {
    struct Arguments {
        job: Option<String> => JOB,
        jobs: Vec<JobRef> => "Wait for the first of these",
        all: bool => "Wait for all of jobs, or for every job",
        grep: Option<String> => "Await and show only lines with this regex",
        context: Count => "Lines around them",
        cursor: Option<Cursor> => "Where until starts",
        wait_ms: Option<Duration> => "Longest wait (default 30000)",
        conditions: Conditions,
        max_bytes: Count => MAX_BYTES,
    }
}

pub(super) fn tool() -> Tool {
    Tool::new("job_wait", DESCRIPTION, Risk::Low, run)
}

async fn run(arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(arguments.max_bytes, &context);
    let Conditions { until, until_port, until_quiet_ms, .. } = &arguments.conditions;
    // A condition may never be met, so only a wait for the end is long unasked.
    let has_condition = until.is_some()
        || until_port.get().is_some()
        || until_quiet_ms.is_some()
        || arguments.grep.is_some();
    let default = context.end_wait.filter(|_| !has_condition).unwrap_or(DEFAULT_WAIT);
    let mut wait = answer.wait(arguments.wait_ms.unwrap_or(default), arguments.conditions)?;
    wait.from = arguments.cursor;
    wait.doubts_old_match = wait.until.is_some();
    wait.until_ready = !has_condition;
    // Nor is a server that is ready expected to end.
    wait.limit_once_ready = arguments.wait_ms.is_none().then_some(DEFAULT_WAIT);
    match grep(arguments.grep, arguments.context)? {
        Some(_) if wait.until.is_some() || wait.from.is_some() => {
            return Err(invalid("grep waits for a new line itself: leave until and cursor out"));
        }
        Some((pattern, lines)) => wait = wait.grep(pattern, lines),
        // A model that fills in every default sends a cursor of 0.
        None if wait.until.is_none() && wait.from > Some(Cursor::START) => {
            return Err(invalid(
                "cursor goes with until: leave it out to get the new output, or give it to job_read",
            ));
        }
        None => {}
    }
    let mut jobs = arguments.jobs;
    if let Some(job) = optional_job(arguments.job, &context).await {
        if jobs.iter().any(|other| *other != job) {
            return Err(invalid("give job or jobs, not both"));
        }
        jobs = vec![job];
    }
    if arguments.all {
        return Ok(answer.of_several(context.session.wait_all(jobs, wait).await?));
    }
    Ok(answer.of(context.session.wait_any(jobs, wait).await?))
}
