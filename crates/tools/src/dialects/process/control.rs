//! The actions that change something: `spawn`, `write`, `send_key` and `kill`.

use std::time::Duration;

use jobwarden_core::terminal::{Key, PipeKey};
use jobwarden_core::{EnvPolicy, ErrorKind, Input, JobSpec, Kill, Result, Signal};
use serde_json::json;

use super::look::Tail;
use super::slug::slug;
use super::{Answer, Arguments, SignalName, needed, state};
use crate::arguments::quoted;
use crate::dialects::budget;
use crate::dialects::id::Alias;
use crate::dialects::start::wait;
use crate::dialects::unread::last_bytes;
use crate::{Context, ToolResult};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_OUTPUT: Duration = Duration::from_millis(200);
/// How long the answer waits to see whether a signal that is only delivered ends the job.
const SIGNAL_EFFECT: Duration = Duration::from_millis(200);
/// How long a job has to take what it is sent.
const SEND_LIMIT: Duration = Duration::from_secs(5);

pub(super) async fn spawn(arguments: Arguments, context: &Context) -> Result<ToolResult> {
    let spec = JobSpec::sh(needed("command", arguments.command)?.0)
        .stdin()
        .split()
        .env_policy(EnvPolicy::Scrub)
        .timeout(arguments.timeout.unwrap_or(TIMEOUT).min(LONGEST_TIMEOUT));
    let id = slug(context.session.run(spec, wait(context, FIRST_OUTPUT)).await?.job.id);
    // This leaves the output unread, for a host that takes it only from `data`.
    let Tail { job, output, .. } = Tail::of(&id, context).await?;
    Ok(budget::fit(context, usize::MAX, |room| {
        let message = format!("started {}: {}", id.text, state(&job));
        let answer = Answer::new(message, json!({"session_id": id.text, "pid": job.pid}));
        answer.with_output(last_bytes(&output, room)).into()
    }))
}

pub(super) async fn write(id: &Alias, given: Arguments, context: &Context) -> Result<Answer> {
    let input = needed("input", given.input)?;
    let len = input.len() as u64;
    let taken = send(id, Input::text(input), context).await?.unwrap_or(len);
    let mut message = format!("wrote {taken} bytes to {}", id.text);
    if taken < len {
        message += &format!(", which did not read the other {}: write those again", len - taken);
    }
    Ok(Answer { success: taken >= len, message, data: json!({"bytes_written": taken}) })
}

pub(super) async fn send_key(id: &Alias, given: Arguments, context: &Context) -> Result<Answer> {
    let name = needed("key", given.key)?;
    let (input, warning) = match name.parse::<Key>() {
        Ok(key) => {
            let is_sequence = matches!(key.for_pipe(), PipeKey::Bytes(b) if b.starts_with(b"\x1b"));
            let warning = "went to a pipe as an escape sequence, which few programs take for a key";
            (Input::default().key(key), is_sequence.then_some(warning))
        }
        Err(_) => (Input::text(name.as_str()), Some("is not a key's name, so it was sent as text")),
    };
    let warnings: Vec<_> = warning.iter().map(|it| format!("{} {it}", quoted(&name))).collect();
    let success = send(id, input, context).await?.is_none();
    let outcome = if success { "was sent" } else { "is not being read: try again later" };
    let message = format!("the key {} for {} {outcome}", quoted(&name), id.text);
    Ok(Answer { success, message, data: json!({"key": name, "warnings": warnings}) })
}

/// Returns once the job has taken the input. Gives how many bytes it took, if that was not all.
async fn send(id: &Alias, input: Input, context: &Context) -> Result<Option<u64>> {
    let wait = wait(context, SEND_LIMIT).until_quiet(Duration::ZERO);
    Ok(context.session.send(id.job, input, wait).await?.sent)
}

pub(super) async fn kill(id: &Alias, given: Arguments, context: &Context) -> Result<Answer> {
    let signal = match given.signal {
        Some(SignalName(name)) => name.parse::<Signal>().map_err(|error| error.about("signal"))?,
        None => Signal::Term,
    };
    let job = context.session.status(id.job).await?;
    if !job.is_alive() {
        let message = format!("{} has ended already: {}", id.text, state(&job));
        return Err(ErrorKind::NotRunning.error(message));
    }
    let report = if matches!(signal, Signal::Term | Signal::Kill) {
        context.session.kill(id.job, Kill::default().signal(signal).max_bytes(0)).await?
    } else {
        let delivery = Input::default().signal(signal);
        context.session.send(id.job, delivery, wait(context, SIGNAL_EFFECT)).await?
    };
    let message = format!("sent {signal} to {}: {}", id.text, state(&report.job));
    Ok(Answer::new(message, json!({"signal": signal.to_string()})))
}
