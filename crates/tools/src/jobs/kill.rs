//! `job_kill`.

use jobwarden_core::{Kill, Result};

use super::JOB;
use super::answer::{Answer, with_max_bytes};
use crate::arguments::{Arguments, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "End a job and every process that it started.";

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .optional("job", Kind::Text, JOB)
        .optional("jobs", Kind::List, "Or several")
        .optional("signal", Kind::Word, "Sent first (default TERM)")
        .optional("grace_ms", Kind::Number, "Until KILL")
        .optional("reason", Kind::Text, "For the record");
    Tool::new("job_kill", DESCRIPTION, Risk::Medium, with_max_bytes(schema), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let answer = Answer::new(&mut arguments, &context);
    let mut kill = Kill::default().max_bytes(answer.max_bytes);
    kill.signal = arguments.parsed("signal")?.unwrap_or(kill.signal);
    kill.grace = arguments.millis("grace_ms");
    kill.reason = arguments.text("reason");
    match (arguments.text("job"), arguments.list("jobs")) {
        (None, jobs) if jobs.is_empty() => Err(invalid("job is required, or jobs to end several")),
        (None, jobs) => Ok(answer.of_several(context.session.kill_all(jobs, kill).await?)),
        (Some(job), jobs) if jobs.iter().all(|other| *other == job) => {
            Ok(answer.of(context.session.kill(job, kill).await?))
        }
        (Some(_), _) => Err(invalid("give job or jobs, not both")),
    }
}
