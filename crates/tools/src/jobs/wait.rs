//! `job_wait`.

use std::time::Duration;

use jobwarden_core::{Cursor, JobRef, Result};

use super::answer::{Answer, with_wait};
use super::{JOB, optional_job};
use crate::arguments::{Arguments, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Wait for a job's end, an until* condition or a prompt, and return its \
    new output. With no job: the next one to end.";

/// How `wait_ms` is described to a client whose profile has an end awaited for longer.
#[cfg(feature = "mcp")]
pub(crate) fn describe_end_wait(end_wait: Duration) -> String {
    format!("Omit for a long job: then {}, or 30000 with until*", end_wait.as_millis())
}

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .optional("job", Kind::Text, JOB)
        .optional("jobs", Kind::List, "The first of these")
        .optional("all", Kind::Flag, "Await all of jobs, or every job")
        .optional("grep", Kind::Text, "Await and show only lines with this regex")
        .optional("context", Kind::Positive, "Lines around them")
        .optional("cursor", Kind::Number, "Where until starts");
    let wait_ms = "Longest wait (default 30000)";
    Tool::new("job_wait", DESCRIPTION, Risk::Low, with_wait(schema, wait_ms), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(&mut arguments, &context);
    // A condition may never be met, so only a wait for the end is long unasked.
    let has_condition =
        ["until", "until_port", "until_quiet_ms", "grep"].iter().any(|it| arguments.has(it));
    let default = context.end_wait.filter(|_| !has_condition).unwrap_or(Duration::from_secs(30));
    let mut wait = answer.wait(&mut arguments, default)?;
    wait.from = arguments.number("cursor").map(Cursor::new);
    wait.until_ready = !has_condition;
    match (arguments.text("grep"), arguments.size("context")) {
        (Some(_), _) if wait.until.is_some() || wait.from.is_some() => {
            return Err(invalid("grep waits for a new line itself: leave until and cursor out"));
        }
        (Some(pattern), context) => wait = wait.grep(pattern, context.unwrap_or(0)),
        (None, Some(_)) => {
            return Err(invalid("context goes with grep: give a pattern, or leave context out"));
        }
        (None, None) => {}
    }
    let mut jobs: Vec<JobRef> = arguments.list("jobs").into_iter().map(Into::into).collect();
    if let Some(job) = optional_job(&mut arguments, &context.session).await {
        if jobs.iter().any(|other| *other != job) {
            return Err(invalid("give job or jobs, not both"));
        }
        jobs = vec![job];
    }
    if arguments.flag("all") {
        return Ok(answer.of_several(context.session.wait_all(jobs, wait).await?));
    }
    Ok(answer.of(context.session.wait_any(jobs, wait).await?))
}
