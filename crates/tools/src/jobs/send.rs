//! `job_send`.

use std::time::Duration;

use jobwarden_core::terminal::Key;
use jobwarden_core::{Input, Result, Signal};

use super::answer::{Answer, Conditions};
use super::{JOB, MAX_BYTES};
use crate::arguments::{Bytes, ForHosts, arguments, invalid};
use crate::schema::Count;
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Type into a pty or stdin job, or signal any job, then wait for its \
    answer. End a line with keys [\"Enter\"].";

const WAIT: Duration = Duration::from_secs(5);

arguments! {
    struct Arguments {
        job: String => JOB,
        text: Option<String> => "Text to type",
        keys: Vec<Key> => "Keys to press after it, such as Enter, Up or Ctrl+C",
        eof: bool => "Then end its input",
        signal: Option<Signal> => "INT, HUP, ...",
        cols: Count => "New width",
        rows: Count => "New height",
        wait_ms: Option<Duration> => "Longest wait (default 5000)",
        conditions: Conditions,
        max_bytes: Count => MAX_BYTES,
        binary: ForHosts<Binary>,
    }

    struct Binary {
        data: Option<Bytes> => "Bytes to send after text",
    }
}

pub(super) fn tool() -> Tool {
    Tool::new("job_send", DESCRIPTION, Risk::High, run)
}

async fn run(arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(arguments.max_bytes, &context);
    let wait = answer.wait(arguments.wait_ms.unwrap_or(WAIT), arguments.conditions)?;
    let mut input = Input::text(arguments.text.unwrap_or_default());
    input.text.extend(arguments.binary.0.data.into_iter().flat_map(|Bytes(data)| data));
    input.keys = arguments.keys;
    input.eof = arguments.eof;
    input.signal = arguments.signal;
    (input.cols, input.rows) = (arguments.cols.get(), arguments.rows.get());
    if input == Input::default() {
        return Err(invalid(
            "there is nothing to send: give text, keys, eof, signal, cols or rows, or use job_wait",
        ));
    }
    Ok(answer.of(context.session.send(arguments.job, input, wait).await?))
}
