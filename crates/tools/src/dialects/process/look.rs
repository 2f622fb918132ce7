//! The actions that only look: `read` and `list`.

use jobwarden_core::{Cursor, JobInfo, Read, Report, Result};
use serde_json::{Value, json};

use super::slug::slug;
use super::tally::Tally;
use super::{Answer, state, status_word};
use crate::dialects::budget;
use crate::dialects::id::Alias;
use crate::dialects::roster::{MOST_ROWS, roster};
use crate::dialects::unread::{self, Unread, last_bytes, share};
use crate::output::{millis, timestamp};
use crate::{Context, ToolResult};

const MOST_CHARACTERS: usize = 200_000;

pub(super) async fn read(id: &Alias, context: &Context, tally: &Tally) -> Result<ToolResult> {
    // Counted first, so that little is left to wait for once the read cursor has moved.
    let before = context.session.status(id.job).await?;
    tally.characters(&context.session, &before).await?;
    let new = unread::take(&context.session, id.job).await?;
    let tail = if new.job.status.has_ended() { Some(Tail::of(id, context).await?) } else { None };
    let job = tail.as_ref().map_or(&new.job, |tail| &tail.job);
    let characters = tally.characters(&context.session, job).await?;
    Ok(budget::fit(context, usize::MAX, |room| {
        let (output, mut data) = match &tail {
            Some(tail) => ended(tail, room),
            None => running(&new, room),
        };
        data["total_output_chars"] = characters.into();
        data["session_id"] = id.text.as_str().into();
        Answer::new(format!("{}: {}", id.text, state(job)), data).with_output(&output).into()
    }))
}

/// The output for the message, and the data.
fn running(Unread { job, stdout, stderr }: &Unread, room: usize) -> (String, Value) {
    let (out, err) = (stdout.newest.as_str(), stderr.newest.as_str());
    let characters = share(MOST_CHARACTERS, out.chars().count(), err.chars().count());
    let (out, err) = (last_characters(out, characters.0), last_characters(err, characters.1));
    let bytes = share(room, out.len(), err.len());
    let (out, err) = (last_bytes(out, bytes.0), last_bytes(err, bytes.1));
    let data = json!({
        "status": status_word(job),
        "pid": job.pid,
        "stdout": out,
        "stderr": err,
        "truncated": out.len() < stdout.size() || err.len() < stderr.size(),
    });
    let newline = if out.is_empty() || out.ends_with('\n') { "" } else { "\n" };
    let output = if err.is_empty() { out.into() } else { format!("{out}{newline}[stderr]\n{err}") };
    (output, data)
}

fn ended(Tail { job, output: all, is_cut }: &Tail, room: usize) -> (String, Value) {
    let output = last_bytes(all, room);
    let data = json!({
        "status": status_word(job),
        "exit_code": job.exit_code(),
        "exit_signal": job.signal().map(|signal| signal.to_string()),
        "output": output,
        "truncated": *is_cut || output.len() < all.len(),
    });
    (output.into(), data)
}

/// The end of both streams, in order of arrival.
pub(super) struct Tail {
    pub job: JobInfo,
    pub output: String,
    is_cut: bool,
}

impl Tail {
    /// It consumes nothing.
    pub async fn of(id: &Alias, context: &Context) -> Result<Self> {
        let read = Read::tail(usize::MAX).max_bytes(context.budget).peek();
        let Report { job, text, .. } = context.session.read(id.job, read).await?;
        let output = last_characters(&text.output, MOST_CHARACTERS).to_owned();
        let is_cut =
            output.len() < text.output.len() || text.from > Cursor::START || text.skipped > 0;
        Ok(Self { job, output, is_cut })
    }
}

fn last_characters(text: &str, most: usize) -> &str {
    text.char_indices().rev().take(most).last().map_or("", |(at, _)| &text[at..])
}

pub(super) async fn list(context: &Context, tally: &Tally) -> Result<Answer> {
    let roster = roster(&context.session, 0).await?;
    let mut rows = Vec::new();
    for job in &roster.jobs {
        let mut row = json!({
            "session_id": slug(job.id).text,
            "command": job.command,
            "status": status_word(job),
            "started_at": timestamp(job.started_at),
            "runtime_ms": job.known_runtime().map(millis),
            // One log that cannot be read must not hide the other jobs.
            "total_output_chars": tally.characters(&context.session, job).await.unwrap_or(job.bytes),
        });
        if !job.status.has_ended() {
            row["pid"] = job.pid.into();
        } else {
            row["exit_code"] = job.exit_code().into();
            row["ended_at"] = job.ended_at.map(timestamp).into();
        }
        rows.push(row);
    }
    let running = roster.jobs.iter().filter(|job| !job.status.has_ended()).count();
    let mut message = format!("{running} running, {} ended", rows.len() - running);
    if roster.is_cut {
        message += &format!("; ended ones before the last {MOST_ROWS} are left out");
    }
    Ok(Answer::new(message, json!({"sessions": rows})))
}
