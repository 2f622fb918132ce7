//! `job_kill`.

use std::time::Duration;

use jobwarden_core::{Kill, Result, Signal};

use super::answer::{Answer, Peeking};
use super::{JOB, MAX_BYTES};
use crate::arguments::{ForHosts, arguments, invalid};
use crate::schema::Count;
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "End a job and every process that it started.";

arguments! {
    struct Arguments {
        job: Option<String> => JOB,
        jobs: Vec<String> => "Or several",
        signal: Option<Signal> => "Sent first (default TERM)",
        grace_ms: Option<Duration> => "Until KILL",
        reason: Option<String> => "For the record",
        max_bytes: Count => MAX_BYTES,
        peeking: ForHosts<Peeking>,
    }
}

pub(super) fn tool() -> Tool {
    Tool::new("job_kill", DESCRIPTION, Risk::Medium, run)
}

async fn run(arguments: Arguments, context: Context) -> Result<ToolResult> {
    let answer = Answer::new(arguments.max_bytes, &context);
    let mut kill = Kill::default().max_bytes(answer.max_bytes);
    kill.signal = arguments.signal.unwrap_or(kill.signal);
    kill.folding = answer.folding;
    kill.peek = arguments.peeking.0.peek;
    kill.grace = arguments.grace_ms;
    kill.reason = arguments.reason;
    match (arguments.job, arguments.jobs) {
        (None, jobs) if jobs.is_empty() => Err(invalid("job is required, or jobs to end several")),
        (None, jobs) => Ok(answer.of_several(context.session.kill_all(jobs, kill).await?)),
        (Some(job), jobs) if jobs.iter().all(|other| *other == job) => {
            Ok(answer.of(context.session.kill(job, kill).await?))
        }
        (Some(_), _) => Err(invalid("give job or jobs, not both")),
    }
}
