//! `job_read`.

use jobwarden_core::hint::Hint;
use jobwarden_core::{Cursor, Part, Read, Result, Stream};

use super::JOB;
use super::answer::{Answer, with_max_bytes};
use super::brief::Call;
use crate::arguments::{Arguments, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Read a job's new output without waiting, or look back with one of \
    cursor, tail, grep or screen. If more is true, go on from cursor.";

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .required("job", Kind::Text, JOB)
        .optional("cursor", Kind::Number, "Offset to read from; 0 is the start")
        .optional("tail", Kind::Positive, "Last N lines")
        .optional("screen", Kind::Flag, "A pty's screen")
        .optional("grep", Kind::Text, "Regex for the whole log")
        .optional("context", Kind::Positive, "Lines around a match")
        .optional("stream", Kind::Choice(&["stdout", "stderr"]), "Of a split job");
    Tool::new("job_read", DESCRIPTION, Risk::Low, with_max_bytes(schema), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let answer = Answer::new(&mut arguments, &context);
    let mut read = part(&mut arguments)?.max_bytes(answer.max_bytes);
    read.stream = arguments
        .text("stream")
        .map(|name| if name == "stderr" { Stream::Stderr } else { Stream::Stdout });
    let is_new = read.part == Part::New && read.stream.is_none();
    let call = if is_new { Call::ReadNew } else { Call::LookBack };
    let mut report = context.session.read(arguments.needed("job")?, read).await?;
    if is_new
        && report.text.from == report.text.cursor
        && report.job.bytes > 0
        && !report.job.is_alive()
    {
        report.notes.push(Hint::AlreadyDelivered.text().into());
    }
    Ok(answer.of_call(report, call))
}

fn part(arguments: &mut Arguments) -> Result<Read> {
    let cursor = arguments.number("cursor").map(Cursor::new);
    let (grep, context) = (arguments.text("grep"), arguments.size("context"));
    if context.is_some() && grep.is_none() {
        return Err(invalid("context goes with grep: give a pattern, or leave context out"));
    }
    let from = cursor.unwrap_or(Cursor::START);
    match (grep, arguments.size("tail"), arguments.flag("screen")) {
        (None, None, false) => Ok(cursor.map_or_else(Read::new_output, Read::page)),
        (Some(pattern), None, false) => Ok(Read::grep(pattern, context.unwrap_or(0), from)),
        (None, Some(lines), false) if from == Cursor::START => Ok(Read::tail(lines)),
        (None, None, true) if from == Cursor::START => Ok(Read::screen()),
        _ => Err(invalid("give only one of cursor, tail, screen and grep; grep may have a cursor")),
    }
}
