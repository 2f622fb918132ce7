//! `job_read`.

use jobwarden_core::{Cursor, Read, Result, Stream};

use super::JOB;
use super::answer::{Answer, with_max_bytes};
use crate::arguments::{Arguments, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Read a job's output without waiting, also after its end. By default, what \
    is new. To look back, give one of cursor, tail, grep or screen. While more is true, pass the \
    returned cursor for the next page.";

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .required("job", Kind::Text, JOB)
        .optional("cursor", Kind::Number, "Read a page, or grep, from this offset; 0 is the start")
        .optional("tail", Kind::Positive, "Read this many last lines")
        .optional("screen", Kind::Flag, "Show a pty job's screen")
        .optional("grep", Kind::Text, "Regex: matching lines of the whole log, numbered")
        .optional("context", Kind::Positive, "Lines to show around each match")
        .optional("stream", Kind::Choice(&["stdout", "stderr"]), "One stream of a split job");
    Tool::new("job_read", DESCRIPTION, Risk::Low, with_max_bytes(schema), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let answer = Answer::new(&mut arguments, &context);
    let mut read = part(&mut arguments)?.max_bytes(answer.max_bytes);
    read.stream = arguments
        .text("stream")
        .map(|name| if name == "stderr" { Stream::Stderr } else { Stream::Stdout });
    Ok(answer.of(context.session.read(arguments.needed("job")?, read).await?))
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
