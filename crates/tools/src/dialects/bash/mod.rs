//! The `bash` dialect.

mod handle;
mod lines;
mod page;
mod run;

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{JobInfo, JobSpec, Kill, Result, Signal, Status};
use serde_json::{Value, json};

use self::handle::{find, handle, output_id};
use self::page::{Page, page};
use self::run::Run;
use super::roster::roster;
use super::start::{TO_THE_END, start};
use super::{ending, json_result};
use crate::arguments::Arguments;
use crate::schema::{Kind, Schema};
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
    wait for its end and return its output too. If status is still running then, it goes on.";
const STATUS: &str = "Get a command's status, times, exit code and amount of output.";
const OUTPUT: &str = "Read a page of a command's output, each line marked [out] or [err]. Pass \
    next_cursor back as cursor to go on. eof means that there is no more for now.";
const KILL: &str = "End a command and every process that it started. Returns once all are gone.";
const LIST: &str = "List this session's commands.";

pub(super) fn set() -> ToolSet {
    let command = Schema::default()
        .required("cmd", Kind::Script, "Script for sh")
        .optional("block", Kind::Flag, "Wait for its end")
        .optional("block_timeout_ms", Kind::Number, "Longest wait (default 30000; 0 none)")
        .optional("timeout_ms", Kind::Number, "End it after this long (default 1800000; 0 never)")
        .optional("max_output_bytes", Kind::Positive, "Mark output past this (default 10485760)");
    let one = Schema::default().required("handle", Kind::Text, "A handle or an output_id");
    let paged = one.clone().optional("cursor", Kind::Number, "0 (default) or a next_cursor");
    let paged = paged.optional("limit_bytes", Kind::Positive, "Page size (default 32000)");
    let signals = Kind::Choice(&["term", "kill"]);
    let signalled = one.clone().optional("signal", signals, "First signal (default term)");
    let all = Schema::default().optional("all", Kind::Flag, "Add those of the host's earlier runs");
    let run = Arc::new(Run::begin());
    let tools = vec![
        Tool::new("bash.spawn", SPAWN, Risk::High, command, within(&run, spawn)),
        Tool::new("bash.status", STATUS, Risk::Low, one, status),
        Tool::new("bash.output", OUTPUT, Risk::Low, paged, within(&run, output)),
        Tool::new("bash.kill", KILL, Risk::Medium, signalled, kill),
        Tool::new("bash.list", LIST, Risk::Low, all, within(&run, list)),
    ];
    ToolSet::new("bash", INSTRUCTIONS, tools)
}

fn within<F>(
    run: &Arc<Run>,
    tool: fn(Arguments, Context, Arc<Run>) -> F,
) -> impl Fn(Arguments, Context) -> F + use<F> {
    let run = run.clone();
    move |arguments, context| tool(arguments, context, run.clone())
}

async fn spawn(mut arguments: Arguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let max_output = arguments.size("max_output_bytes").unwrap_or(MAX_OUTPUT);
    let spec = JobSpec::sh(arguments.needed("cmd")?)
        .split()
        .timeout(arguments.millis("timeout_ms").unwrap_or(TIMEOUT).min(LONGEST_TIMEOUT))
        .label(MAX_OUTPUT_LABEL, max_output.to_string());
    let blocks = arguments.flag("block");
    let limit = match arguments.millis("block_timeout_ms").unwrap_or(BLOCK_TIMEOUT) {
        _ if !blocks => Duration::ZERO,
        Duration::ZERO => TO_THE_END,
        limit => limit,
    };
    let job = start(&context, run.mark(spec), limit).await?;
    run.started(job.id);
    let mut result = summary(&job);
    extend(&mut result, json!({"pid": job.pid, "log_path": job.log_path.to_string_lossy()}));
    if blocks {
        let limit = PAGE_BYTES.min(context.budget).min(max_output);
        let page = page(&context.session.job(job.id).await?, 0, limit).await?;
        let outcome = json!({
            "status": status_word(&page.job),
            "exit_code": page.job.exit_code(),
            "error": ending::error(&page.job),
            "output": page.text,
            "bytes_total": page.job.bytes,
        });
        extend(&mut result, outcome);
        if page.has_more {
            extend(&mut result, paging(&page));
        }
    }
    Ok(json_result(result))
}

async fn status(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let job = find(&context.session, arguments.needed("handle")?).await?;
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

async fn output(mut arguments: Arguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let id = find(&context.session, arguments.needed("handle")?).await?.id;
    let job = context.session.job(id).await?;
    let limit = arguments.size("limit_bytes").unwrap_or(PAGE_BYTES).min(context.budget);
    let read = page(&job, arguments.number("cursor").unwrap_or(0), limit).await?;
    let mut result = json!({
        "handle": handle(&read.job),
        "status": status_word(&read.job),
        "chunk": read.text,
        "cursor": read.cursor,
        "next_cursor": read.next,
        "continuation": {"type": "ByteCursor", "next_byte": read.next, "has_more": read.has_more},
        "eof": !read.has_more,
        "truncated": read.has_gap || is_truncated(&read.job),
        "live": run.is_live(&read.job),
    });
    // The prefixes alone can make the output longer than a page.
    let is_long = read.has_more || read.job.bytes > limit as u64;
    if is_long || (read.cursor > 0 && page(&job, 0, limit).await?.has_more) {
        extend(&mut result, paging(&read));
    }
    Ok(json_result(result))
}

async fn kill(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let job = find(&context.session, arguments.needed("handle")?).await?;
    let signal = arguments.parsed("signal")?.unwrap_or(Signal::Term);
    let report = context.session.kill(job.id, Kill::default().signal(signal).max_bytes(0)).await?;
    Ok(json_result(summary(&report.job)))
}

async fn list(mut arguments: Arguments, context: Context, run: Arc<Run>) -> Result<ToolResult> {
    let all = arguments.flag("all");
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

fn paging(page: &Page) -> Value {
    json!({
        "output_id": output_id(&page.job),
        "content": page.text,
        "total_bytes": page.job.bytes,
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
