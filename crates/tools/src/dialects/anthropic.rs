//! The set `anthropic`: the `bash` tool that Anthropic's models are trained on.
//!
//! Each call is a job with `persist`, so the state lasts without a shell that could hang.

use std::sync::Arc;

use jobwarden_core::{ErrorKind, JobInfo, JobSpec, Kill, List, MAX_BATCH, Report, Result, Status};
use serde_json::json;

use super::start::{TO_THE_END, end_overdue, wait};
use super::unread::{self, SHOWN_BYTES, Unread, lines};
use super::{budget, ending};
use crate::arguments::{Script, arguments, invalid};
use crate::{Api, Context, Risk, Tool, ToolResult, ToolSet};

/// Tells the jobs of one set from those of the host and of the session's other clients.
const SHELL_LABEL: &str = "dialect.shell";
const RESTARTED: &str = "tool has been restarted.";

const INSTRUCTIONS: &str = "\
Run commands with bash. The directory, variables and functions last from call to call; aliases and \
shell options do not. Commands have no input. Start a server with & and its output sent to a file.";

const BASH: &str = "Run a bash command, and return its output. The directory, variables and \
    functions last from call to call.";

arguments! {
    struct Arguments {
        command: Option<Script> => "Bash script",
        restart: bool => "Forget the state, and end what earlier commands left running",
    }
}

pub(super) fn set() -> ToolSet {
    let shell: Arc<str> = uuid::Uuid::now_v7().to_string().into();
    let run = move |arguments, context| bash(arguments, context, shell.clone());
    let mut tool = Tool::new("bash", BASH, Risk::High, run);
    tool.built_in = Some((Api::Anthropic, json!({"type": "bash_20250124", "name": "bash"})));
    tool.word_error = |error| block(ToolResult::from(error).text, true);
    ToolSet::new("anthropic", INSTRUCTIONS, vec![tool])
}

async fn bash(arguments: Arguments, context: Context, shell: Arc<str>) -> Result<ToolResult> {
    if arguments.restart {
        restart(&context, &shell).await?;
    }
    match arguments.command {
        Some(Script(script)) => run(script, &context, &shell).await,
        None if arguments.restart => Ok(block(RESTARTED.into(), false)),
        None => Err(invalid("command is required, unless restart is true")),
    }
}

async fn run(script: String, context: &Context, shell: &str) -> Result<ToolResult> {
    let spec = JobSpec::shell(script).persist().label(SHELL_LABEL, shell);
    let Report { job, notes, .. } = context.session.run(spec, wait(context, TO_THE_END)).await?;
    end_overdue(context, [&job]).await?;
    let Unread { job, stdout, .. } = unread::take(&context.session, job.id).await?;
    let remarks = remarks(&job, &notes);
    Ok(budget::fit(context, SHOWN_BYTES, |room| {
        let output = stdout.fit(room, &job);
        let content = if remarks.is_empty() { output } else { lines(output) + &remarks };
        block(content, job.status != Status::Exited)
    }))
}

/// The lines after the output, each in brackets. A plain success has none.
fn remarks(job: &JobInfo, notes: &[String]) -> String {
    // Any other note advises arguments of `job_start`, which this tool does not have.
    let detail = job.detail.iter().filter(|_| job.status == Status::Exited);
    let on_state = notes.iter().chain(detail).filter(|note| note.contains("persist")).cloned();
    let code = job.exit_code().filter(|code| *code != 0 && job.status == Status::Exited);
    let code = code.map(|code| format!("exit code {code}"));
    let remarks = on_state.chain(ending::error(job)).chain(code);
    remarks.map(|remark| format!("[{remark}]")).collect::<Vec<_>>().join("\n")
}

async fn restart(context: &Context, shell: &str) -> Result<()> {
    let session = &context.session;
    let reset = JobSpec::shell("true").persist().fresh();
    let job = session.run(reset, wait(context, TO_THE_END)).await?.job;
    end_overdue(context, [&job]).await?;
    if !job.success() {
        return Err(ErrorKind::SpawnFailed.error(format!(
            "the state was not reset, as a new shell could not run `true`: see {}",
            job.log_path.display()
        )));
    }
    let is_ours = |job: &&JobInfo| job.labels.get(SHELL_LABEL).is_some_and(|it| it == shell);
    let jobs = session.list(List::default()).await?.jobs;
    let alive: Vec<_> = jobs.iter().filter(is_ours).filter(|job| job.is_alive()).collect();
    for jobs in alive.chunks(MAX_BATCH) {
        session.kill_all(jobs.iter().map(|job| job.id), Kill::default().max_bytes(0)).await?;
    }
    Ok(())
}

/// A `tool_result` block, to which the host adds the `tool_use_id`.
fn block(content: String, is_error: bool) -> ToolResult {
    let structured = json!({"type": "tool_result", "content": content, "is_error": is_error});
    ToolResult { structured, text: content, is_error }
}
