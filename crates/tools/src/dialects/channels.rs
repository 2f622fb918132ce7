//! The `channels` dialect, whose results are text.

use std::ffi::OsString;
use std::time::Duration;

use jobwarden_core::text::inert;
use jobwarden_core::{Exit, JobInfo, JobSpec, Kill, Result, Signal, Status};
use serde_json::json;

use super::id::Alias;
use super::roster::{MOST_ROWS, roster};
use super::start::{TO_THE_END, start};
use super::unread::{self, SHOWN_BYTES, Unread, lines};
use super::{budget, ending};
use crate::arguments::{Script, arguments};
use crate::results::shortened;
use crate::{Context, Risk, Tool, ToolResult, ToolSet};

const PREFIX: &str = "bash-";
const DESCRIPTION_LABEL: &str = "description";
const FOREGROUND_LABEL: &str = "dialect.foreground";
const DESCRIPTION_BYTES: usize = 1000;
/// How much of a command or a description a line of the list shows.
const LISTED_BYTES: usize = 200;

const INSTRUCTIONS: &str = "\
Run commands with bash. For a server or a long task set run_in_background, with no & or nohup. \
job_output gives a job's new output, and its status on the last line. job_kill ends a job, and \
job_list shows them all.";

const BASH: &str = "Run a bash command, and return its output and a status line. With \
    run_in_background, return a job id at once. A command that outlasts the longest call also \
    returns one, and goes on.";
const OUTPUT: &str = "Get what a job has written since the last call, then its status line.";
const KILL: &str = "End a job and every process that it started, and return its status line.";
const LIST: &str = "List the background jobs, one on a line.";

const ID: &str = "A job's id, such as bash-1";

arguments! {
    struct BashArguments {
        command: Script => "Bash script",
        description: Option<String> => "What it does, in a few words",
        workdir: Option<OsString> => "Working directory",
        run_in_background: bool => "Return a job id at once",
    }

    struct OutputArguments {
        job_id: String => ID,
    }

    struct KillArguments {
        job_id: String => ID,
        reason: Option<String> => "Why, for the status line",
    }

    struct ListArguments {}
}

pub(super) fn set() -> ToolSet {
    let tools = vec![
        Tool::new("bash", BASH, Risk::High, bash),
        Tool::new("job_output", OUTPUT, Risk::Low, output),
        Tool::new("job_kill", KILL, Risk::Medium, kill),
        Tool::new("job_list", LIST, Risk::Low, list),
    ];
    ToolSet::new("channels", INSTRUCTIONS, tools)
}

async fn bash(arguments: BashArguments, context: Context) -> Result<ToolResult> {
    let mut spec = JobSpec::shell(arguments.command.0).split();
    spec.cwd = arguments.workdir;
    if let Some(description) = arguments.description {
        spec = spec.label(DESCRIPTION_LABEL, shortened(&description, DESCRIPTION_BYTES));
    }
    if arguments.run_in_background {
        let id = Alias::numbered(PREFIX, start(&context, spec, Duration::ZERO).await?.id);
        return Ok(text_result(format!("started background job {}", id.text)));
    }
    let job = start(&context, spec.label(FOREGROUND_LABEL, "true"), TO_THE_END).await?;
    new_output(&Alias::numbered(PREFIX, job.id), &context, true).await
}

async fn output(arguments: OutputArguments, context: Context) -> Result<ToolResult> {
    let id = Alias::parse(PREFIX, &arguments.job_id)?;
    new_output(&id, &context, false).await
}

async fn kill(arguments: KillArguments, context: Context) -> Result<ToolResult> {
    let id = Alias::parse(PREFIX, &arguments.job_id)?;
    let mut kill = Kill::default().max_bytes(0);
    kill.reason = arguments.reason;
    let report = context.session.kill(id.job, kill).await.map_err(|error| id.reword(error))?;
    Ok(text_result(status_line(&report.job)))
}

async fn list(_: ListArguments, context: Context) -> Result<ToolResult> {
    let roster = roster(&context.session, 0).await?;
    let is_job = |job: &&JobInfo| {
        !job.labels.contains_key(FOREGROUND_LABEL) || job.is_alive() || job.unread_bytes() > 0
    };
    let mut lines: Vec<String> = roster.jobs.iter().filter(is_job).map(list_line).collect();
    if roster.is_cut {
        lines.push(format!("(ended jobs before the last {MOST_ROWS} commands are left out)"));
    }
    Ok(text_result(if lines.is_empty() { "(no background jobs)".into() } else { lines.join("\n") }))
}

/// The result of a start also has the id of a job that goes on.
async fn new_output(id: &Alias, context: &Context, is_start: bool) -> Result<ToolResult> {
    let new = unread::take(&context.session, id.job).await.map_err(|error| id.reword(error))?;
    let mut last_lines = status_line(&new.job);
    if is_start && !new.job.status.has_ended() {
        last_lines.insert_str(0, &format!("[still running as background job {}]\n", id.text));
    }
    Ok(budget::fit(context, SHOWN_BYTES, |room| text_result(streams(&new, room) + &last_lines)))
}

/// Whole lines, so that the status line stands alone.
fn streams(Unread { job, stdout, stderr }: &Unread, room: usize) -> String {
    let (out, err) = unread::share(room, stdout.size(), stderr.size());
    let mut stderr = lines(stderr.fit(err, job));
    if let Some(cause) = job.detail.as_ref().filter(|_| job.status == Status::Failed) {
        stderr += &format!("subprocess failed before reporting an outcome: {}\n", inert(cause));
    }
    if let Some(cause) = &job.log_error {
        stderr += &format!("{}\n", inert(cause));
    }
    let heading = if stderr.is_empty() { "" } else { "[stderr]\n" };
    lines(stdout.fit(out, job)) + heading + &stderr
}

fn status_line(job: &JobInfo) -> String {
    let label = if job.kill_reason.is_some() { "signal: " } else { "" };
    let how = match (job.status, job.exit) {
        (Status::Running | Status::Queued, _) => return "[status: running]".into(),
        (Status::Exited, Some(Exit::Code(code))) => {
            return format!("[status: completed, exit code: {code}]");
        }
        (_, Some(Exit::Signal(signal))) => format!("{label}{signal}"),
        // It caught the signal with which an ending begins.
        (_, Some(_)) => format!("{label}{}", Signal::Term),
        (_, None) => "killed before exit".into(),
    };
    let why = match job.status {
        Status::Exited | Status::Failed => None,
        _ => job.kill_reason.as_deref().or(ending::cause(job)),
    };
    let why = why.map(|why| format!("; {}", inert(why))).unwrap_or_default();
    format!("[status: killed, {how}{why}]")
}

fn list_line(job: &JobInfo) -> String {
    let shown = |text| inert(&shortened(text, LISTED_BYTES)).to_string();
    let description = job.labels.get(DESCRIPTION_LABEL).map(|text| format!(" ({})", shown(text)));
    let id = Alias::numbered(PREFIX, job.id).text;
    format!("{id} {} {}{}", status_line(job), shown(&job.command), description.unwrap_or_default())
}

/// Some clients show a model only the structured form.
fn text_result(text: String) -> ToolResult {
    ToolResult { structured: json!({"text": text}), text, is_error: false }
}
