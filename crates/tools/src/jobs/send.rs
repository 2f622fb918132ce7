//! `job_send`.

use std::time::Duration;

use jobwarden_core::{Input, Result};

use super::JOB;
use super::answer::{Answer, with_wait};
use crate::arguments::{Arguments, about, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Type into a pty or stdin job, or signal any job, then wait for its \
    answer. End a line with keys [\"Enter\"].";

pub(super) fn tool() -> Tool {
    let keys = "After text: Enter, Tab, Up, Ctrl+C, ...";
    let schema = Schema::default()
        .required("job", Kind::Text, JOB)
        .optional("text", Kind::Text, "Sent as is")
        .optional("keys", Kind::List, keys)
        .optional("eof", Kind::Flag, "Then end its input")
        .optional("signal", Kind::Word, "INT, HUP, ...")
        .optional("cols", Kind::Positive, "New width")
        .optional("rows", Kind::Positive, "New height");
    let schema = with_wait(schema, "Longest wait (default 5000)");
    Tool::new("job_send", DESCRIPTION, Risk::High, schema, run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(&mut arguments, &context);
    let wait = answer.wait(&mut arguments, Duration::from_secs(5))?;
    let input = input(&mut arguments)?;
    Ok(answer.of(context.session.send(arguments.needed("job")?, input, wait).await?))
}

fn input(arguments: &mut Arguments) -> Result<Input> {
    let mut input = Input::text(arguments.text("text").unwrap_or_default());
    for key in arguments.list("keys") {
        input.keys.push(key.parse().map_err(|error| about("keys", error))?);
    }
    input.eof = arguments.flag("eof");
    input.signal = arguments.parsed("signal")?;
    (input.cols, input.rows) = (arguments.number("cols"), arguments.number("rows"));
    if input == Input::default() {
        return Err(invalid(
            "there is nothing to send: give text, keys, eof, signal, cols or rows, or use job_wait",
        ));
    }
    Ok(input)
}
