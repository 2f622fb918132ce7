//! The set `openai`: the `shell` tool of OpenAI's Responses API.
//!
//! A call's commands are one batch, so a policy has approved them all before the first one runs.

use std::time::Duration;

use jobwarden_core::{Error, Exit, JobInfo, JobSpec, Result, Status};
use serde_json::{Value, json};

use super::start::{TO_THE_END, end_overdue, is_overdue, wait};
use super::unread::{self, SHOWN_BYTES, Unread, lines};
use super::{budget, ending, json_result};
use crate::arguments::{Script, arguments, invalid};
use crate::schema::Count;
use crate::{Api, Context, Risk, Tool, ToolResult, ToolSet};

/// The exit code of a command that did not run, as `jobwarden run` gives it.
const NOT_RUN: i32 = 125;

const INSTRUCTIONS: &str = "\
Run commands with shell. Each command has a new shell and no input, so join steps that share a \
directory or variables with &&. Start a server with & and its output sent to a file.";

const SHELL: &str = "Run commands one after another, each in a new shell, and return the stdout, \
    stderr and outcome of each.";

arguments! {
    struct Arguments {
        commands: Vec<Script> => "Scripts, which run in order",
        timeout_ms: Option<Duration> => "End each command after this many milliseconds",
        max_output_length: Count => "The most characters of output, for all commands together",
    }
}

pub(super) fn set() -> ToolSet {
    let mut tool = Tool::new("shell", SHELL, Risk::High, shell);
    let definition = json!({"type": "shell", "environment": {"type": "local"}});
    tool.built_in = Some((Api::OpenAiResponses, definition));
    tool.word_error = refusal;
    ToolSet::new("openai", INSTRUCTIONS, vec![tool])
}

async fn shell(arguments: Arguments, context: Context) -> Result<ToolResult> {
    let Arguments { commands, timeout_ms, max_output_length } = arguments;
    if commands.is_empty() {
        return Err(invalid("commands is required: give a list of one or more scripts"));
    }
    let specs = commands.into_iter().map(|Script(script)| {
        let mut spec = JobSpec::shell(script).split();
        spec.timeout = timeout_ms;
        spec
    });
    let batch = context.session.run_all(specs, Some(1), wait(&context, TO_THE_END)).await?;
    end_overdue(&context, batch.jobs.iter().map(|report| &report.job)).await?;

    let most = max_output_length.size().unwrap_or(SHOWN_BYTES).min(context.budget);
    let mut outputs = Vec::new();
    for report in &batch.jobs {
        outputs.push(unread::take(&context.session, report.job.id).await?);
        // Without this, a long list of floods would all be in memory at once.
        let part = part_of(most, &outputs);
        for output in &mut outputs {
            output.stdout.shrink(part);
            output.stderr.shrink(part);
        }
    }
    Ok(budget::fit(&context, most, |room| {
        let part = part_of(room, &outputs);
        let mut item = item(outputs.iter().map(|output| entry(output, part)).collect());
        if let Some(length) = max_output_length.get() {
            item["max_output_length"] = length.into();
        }
        json_result(item)
    }))
}

/// How much of `room` any one stream may take.
fn part_of(room: usize, outputs: &[Unread]) -> usize {
    unread::equal_part(room, outputs.iter().flat_map(|it| [it.stdout.size(), it.stderr.size()]))
}

fn entry(Unread { job, stdout, stderr }: &Unread, room: usize) -> Value {
    let mut stderr = stderr.fit(room, job);
    // The outcome says all about a timeout that the model has set itself.
    if let Some(error) = ending::error(job).filter(|_| job.status != Status::TimedOut) {
        stderr = format!("{}[{error}]\n", lines(stderr));
    }
    json!({"stdout": stdout.fit(room, job), "stderr": stderr, "outcome": outcome(job)})
}

fn outcome(job: &JobInfo) -> Value {
    match job.exit {
        _ if job.status == Status::TimedOut || is_overdue(job) => json!({"type": "timeout"}),
        Some(Exit::Code(code)) => exit(code),
        Some(Exit::Signal(signal)) => exit(128 + i32::from(signal.number())),
        _ => exit(NOT_RUN),
    }
}

fn exit(code: i32) -> Value {
    json!({"type": "exit", "exit_code": code})
}

/// A `shell_call_output` item, to which the host adds the `call_id`.
fn item(entries: Vec<Value>) -> Value {
    json!({"type": "shell_call_output", "output": entries})
}

/// The API has no place for an error, so it is told as the failure of one command.
fn refusal(error: Error) -> ToolResult {
    let stderr = ToolResult::from(error).text;
    let entry = json!({"stdout": "", "stderr": stderr, "outcome": exit(NOT_RUN)});
    ToolResult { is_error: true, ..json_result(item(vec![entry])) }
}
