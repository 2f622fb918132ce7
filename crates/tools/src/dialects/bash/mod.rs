//! The `bash` dialect.

mod handle;
mod lines;
mod page;
mod run;

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Cursor, JobId, JobInfo, JobSpec, Kill, Result, Signal, Status};
use serde_json::{Value, json};

use self::handle::{find, handle, output_id};
use self::page::{Page, Window};
use self::run::Run;
use super::roster::roster;
use super::start::{TO_THE_END, start};
use super::{budget, ending, json_result};
use crate::arguments::{Script, argument_types, arguments};
use crate::schema::{Count, Type};
use crate::{Context, Risk, Tool, ToolResult, ToolSet};

const BLOCK_TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const MAX_OUTPUT: usize = 10 << 20;
const MAX_OUTPUT_LABEL: &str = "dialect.max_output_bytes";
const PAGE_BYTES: usize = 32_000;

const INSTRUCTIONS: &str = "\
Runs shell commands in the background, each under a handle. Spawn a short command with block to get \
its output and exit code in one call. For a server or a long task spawn without it, and with no & or \
nohup. Read output a page at a time, passing each next_cursor back as cursor.";

const SPAWN: &str = "Start a command with sh -c and no stdin, and return its handle. With block, \
    wait for its end and return its output too, or the end of long output. If status is still running then, it goes on.";
const STATUS: &str = "Get a command's status, times, exit code and amount of output.";
const OUTPUT: &str = "Read a page of a command's output, each line marked [out] or [err]. Pass \
    next_cursor back as cursor to go on. eof means that there is no more for now.";
const KILL: &str = "End a command and every process that it started. Returns once all are gone.";
const LIST: &str = "List this session's commands.";

const HANDLE: &str = "A handle or an output_id";

arguments! {
    struct SpawnArguments {
        cmd: Script => "Script for sh",
        block: bool => "Wait for its end",
        block_timeout_ms: Option<Duration> => "Longest wait (default 30000; 0 none)",
        timeout_ms: Option<Duration> => "End it after this long (default 1800000; 0 never)",
        max_output_bytes: Count => "Mark output past this (default 10485760)",
    }

    struct StatusArguments {
        handle: String => HANDLE,
    }

    struct OutputArguments {
        handle: String => HANDLE,
        cursor: Option<Cursor> => "0 (default) or a next_cursor",
        limit_bytes: Count => "Page size (default 32000)",
    }

    struct KillArguments {
        handle: String => HANDLE,
        signal: Option<FirstSignal> => "First signal (default term)",
    }

    struct ListArguments {
        all: bool => "Add those of the host's earlier runs",
    }
}

struct FirstSignal(Signal);

argument_types! {
    FirstSignal: Type::Choice(&["term", "kill"]), |word: String| word.parse().map(Self);
}

pub(super) fn set() -> ToolSet {
    let run = Arc::new(Run::begin());
    let tools = vec![
        Tool::new("bash.spawn", SPAWN, Risk::High, within(&run, spawn)),
        Tool::new("bash.status", STATUS, Risk::Low, status),
        Tool::new("bash.output", OUTPUT, Risk::Low, within(&run, output)),
        Tool::new("bash.kill", KILL, Risk::Medium, kill),
        Tool::new("bash.list", LIST, Risk::Low, within(&run, list)),
    ];
    ToolSet::new("bash", INSTRUCTIONS, tools)
}

fn within<A, F>(
    run: &Arc<Run>,
    tool: fn(A, Context, Arc<Run>) -> F,
) -> impl Fn(A, Context) -> F + use<A, F> {
    let run = run.clone();
    move |arguments, context| tool(arguments, context, run.clone())
}

async fn spawn(arguments: SpawnArguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let max_output = arguments.max_output_bytes.size().unwrap_or(MAX_OUTPUT);
    let spec = JobSpec::sh(arguments.cmd.0)
        .split()
        .timeout(arguments.timeout_ms.unwrap_or(TIMEOUT).min(LONGEST_TIMEOUT))
        .label(MAX_OUTPUT_LABEL, max_output.to_string());
    let limit = match arguments.block_timeout_ms.unwrap_or(BLOCK_TIMEOUT) {
        _ if !arguments.block => Duration::ZERO,
        Duration::ZERO => TO_THE_END,
        limit => limit,
    };
    let job = start(&context, run.mark(spec), limit).await?;
    run.started(job.id);
    let mut result = summary(&job);
    extend(&mut result, json!({"pid": job.pid, "log_path": job.log_path.to_string_lossy()}));
    if arguments.block {
        return outcome(&context, job.id, result, max_output).await;
    }
    // The answer describes the start, however soon the command ends.
    if job.pid.is_some() {
        result["status"] = Status::Running.as_str().into();
    }
    Ok(json_result(result))
}

/// The result of a spawn that has blocked. Long output is shown by its end, where the verdict is.
async fn outcome(
    context: &Context,
    id: JobId,
    started: Value,
    max_output: usize,
) -> Result<ToolResult> {
    let job = context.session.job(id).await?;
    let most_raw = PAGE_BYTES.min(context.budget).min(max_output);
    let first = Window::at(&job, 0, most_raw).await?;
    let info = first.job();
    let last = if first.page(usize::MAX).has_more {
        Some(Window::ending_at(&job, info.bytes, most_raw).await?)
    } else {
        None
    };
    Ok(budget::fit(context, PAGE_BYTES, |limit| {
        let (mut result, page) = (started.clone(), first.page(limit));
        let outcome = json!({
            "status": status_word(info),
            "exit_code": info.exit_code(),
            "error": ending::error(info),
            "output": page.text,
            "bytes_total": info.bytes,
        });
        extend(&mut result, outcome);
        if page.has_more {
            result["output"] = last.as_ref().unwrap_or(&first).last_lines(limit).into();
            extend(&mut result, paging(info, &page));
        }
        json_result(result)
    }))
}

async fn status(arguments: StatusArguments, context: Context) -> Result<ToolResult> {
    let job = find(&context.session, arguments.handle).await?;
    Ok(json_result(json!({
        "handle": handle(&job),
        "status": status_word(&job),
        "started_at": job.started_at.timestamp_millis(),
        "ended_at": job.ended_at.map(|time| time.timestamp_millis()),
        "exit_code": job.exit_code(),
        "error": ending::error(&job),
        "bytes_total": job.bytes,
        "output_truncated": is_truncated(&job),
        "log_path": job.log_path.to_string_lossy(),
    })))
}

async fn output(arguments: OutputArguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let id = find(&context.session, arguments.handle).await?.id;
    let job = context.session.job(id).await?;
    let limit = arguments.limit_bytes.size().unwrap_or(PAGE_BYTES).min(context.budget);
    let window = Window::at(&job, arguments.cursor.map_or(0, Cursor::offset), limit).await?;
    let fitted = |window: &Window, follows_a_page| {
        budget::fit(&context, limit, |limit| page_result(window, limit, follows_a_page, &run))
    };
    // Prefixes and the budget can make more than one page of fewer than `limit` bytes.
    let follows_a_page = window.cursor > 0
        && (window.job().bytes > limit as u64 || {
            let first = Window::at(&job, 0, limit).await?;
            fitted(&first, false).structured["eof"] == false
        });
    Ok(fitted(&window, follows_a_page))
}

fn page_result(window: &Window, limit: usize, follows_a_page: bool, run: &Run) -> ToolResult {
    let (job, page) = (window.job(), window.page(limit));
    let mut result = json!({
        "handle": handle(job),
        "status": status_word(job),
        "chunk": page.text,
        "cursor": window.cursor,
        "next_cursor": page.next,
        "continuation": {"type": "ByteCursor", "next_byte": page.next, "has_more": page.has_more},
        "eof": !page.has_more,
        "truncated": window.has_gap() || is_truncated(job),
        "live": run.is_live(job),
    });
    if page.has_more || follows_a_page || job.bytes > limit as u64 {
        extend(&mut result, paging(job, &page));
    }
    json_result(result)
}

async fn kill(arguments: KillArguments, context: Context) -> Result<ToolResult> {
    let job = find(&context.session, arguments.handle).await?;
    let signal = arguments.signal.map_or(Signal::Term, |FirstSignal(signal)| signal);
    let report = context.session.kill(job.id, Kill::default().signal(signal).max_bytes(0)).await?;
    Ok(json_result(summary(&report.job)))
}

async fn list(arguments: ListArguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let all = arguments.all;
    let roster = roster(&context.session, if all { 0 } else { run.floor() }).await?;
    let rows = roster.jobs.iter().filter(|job| all || run.is_live(job)).map(|job| {
        json!({
            "handle": handle(job),
            "status": status_word(job),
            "started_at": job.started_at.timestamp_millis(),
            "exit_code": job.exit_code(),
            "bytes_total": job.bytes,
            "live": run.is_live(job),
        })
    });
    let rows: Value = rows.collect();
    Ok(json_result(if context.over_mcp { json!({"jobs": rows}) } else { rows }))
}

fn summary(job: &JobInfo) -> Value {
    json!({"handle": handle(job), "status": status_word(job)})
}

fn paging(job: &JobInfo, page: &Page) -> Value {
    json!({
        "output_id": output_id(job),
        "content": page.text,
        "total_bytes": job.bytes,
        "next": {"mode": "bytes", "offset": page.next, "has_more": page.has_more},
    })
}

fn extend(result: &mut Value, more: Value) {
    if let (Value::Object(result), Value::Object(more)) = (result, more) {
        result.extend(more);
    }
}

fn status_word(job: &JobInfo) -> &'static str {
    if job.status == Status::Lost { Status::Killed } else { job.status }.as_str()
}

fn is_truncated(job: &JobInfo) -> bool {
    let most = job.labels.get(MAX_OUTPUT_LABEL).and_then(|most| most.parse().ok());
    job.bytes > most.unwrap_or(MAX_OUTPUT as u64)
}
