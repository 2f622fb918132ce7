//! `job_read`.

use jobwarden_core::hint::Hint;
use jobwarden_core::{Cursor, Part, Read, Result, Stream};

use super::answer::{Answer, Peeking};
use super::brief::Call;
use super::{JOB, MAX_BYTES, grep};
use crate::arguments::{ForHosts, argument_types, arguments, invalid};
use crate::schema::{Count, Type};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Read a job's new output without waiting, or look back with one of \
    cursor, tail, grep or screen. If more is true, go on from cursor.";

arguments! {
    struct Arguments {
        job: String => JOB,
        cursor: Option<Cursor> => "Offset to read from; 0 is the start",
        tail: Count => "This many last lines",
        screen: bool => "A pty's screen",
        grep: Option<String> => "Search the whole log for this regex",
        context: Count => "Lines around a match",
        stream: Option<Stream> => "Of a split job",
        max_bytes: Count => MAX_BYTES,
        peeking: ForHosts<Peeking>,
    }
}

argument_types! {
    Stream: Type::Choice(&["stdout", "stderr"]),
        |word: String| Ok(if word == "stderr" { Self::Stderr } else { Self::Stdout });
}

pub(super) fn tool() -> Tool {
    Tool::new("job_read", DESCRIPTION, Risk::Low, run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let answer = Answer::new(arguments.max_bytes, &context);
    let mut read = part(&mut arguments)?.max_bytes(answer.max_bytes);
    read.folding = answer.folding;
    (read.stream, read.peek) = (arguments.stream, arguments.peeking.0.peek);
    // The read cursor counts both streams, so it tells a program nothing about one of them.
    if context.strict && read.stream.is_some() && read.part == Part::New {
        read.part = Part::Page(Cursor::START);
    }
    let is_new = read.part == Part::New && read.stream.is_none();
    let call = if is_new { Call::ReadNew } else { Call::LookBack };
    let mut report = context.session.read(arguments.job, read).await?;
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
    let from = arguments.cursor.unwrap_or(Cursor::START);
    let grep = grep(arguments.grep.take(), arguments.context)?;
    match (grep, arguments.tail.size(), arguments.screen) {
        (None, None, false) => Ok(arguments.cursor.map_or_else(Read::new_output, Read::page)),
        (Some((pattern, lines)), None, false) => Ok(Read::grep(pattern, lines, from)),
        (None, Some(lines), false) if from == Cursor::START => Ok(Read::tail(lines)),
        (None, None, true) if from == Cursor::START => Ok(Read::screen()),
        _ => Err(invalid("give only one of cursor, tail, screen and grep; grep may have a cursor")),
    }
}
