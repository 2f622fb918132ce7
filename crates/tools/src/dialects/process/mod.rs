//! The `process` dialect: one tool with an action.

mod control;
mod look;
mod slug;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Error, Exit, JobInfo, Result, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use self::tally::Tally;
use super::{ending, json_result};
use crate::arguments::{Script, argument_types, arguments, invalid};
use crate::schema::Type;
use crate::{Context, Risk, Tool, ToolResult, ToolSet};

const ACTIONS: &[&str] = &["spawn", "read", "write", "send_key", "kill", "list"];

const INSTRUCTIONS: &str = "\
Runs commands in the background with an open stdin. spawn returns a session_id for the other actions. \
A command is ended after 30 s unless spawn is given another timeout, so give 0 for a server.";

const DESCRIPTION: &str = "Run and control background commands. spawn starts command with sh -c and \
    returns a session_id. read returns its new output, or once it has ended the end of all its \
    output. write sends input to its stdin, and send_key one key. kill ends it with every process \
    that it started, or only delivers a signal other than SIGTERM and SIGKILL. list shows them all.";

arguments! {
    struct Arguments {
        action: Action => "What to do",
        command: Option<Script> => "For spawn: a script for sh",
        timeout: Option<Duration> => "For spawn: ms (default 30000, at most 300000; 0 none)",
        session_id: Option<String> => "For read, write, send_key and kill",
        input: Option<String> => "For write: sent as is; no newline is added",
        key: Option<String> => "For send_key: Enter, Tab, Ctrl+C, Ctrl+D, ...",
        signal: Option<SignalName> => "For kill (default SIGTERM)",
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Spawn,
    Read,
    Write,
    SendKey,
    Kill,
    List,
}

/// Only `kill` parses it, so that its error has the `session_id`.
struct SignalName(String);

argument_types! {
    Action: Type::Choice(ACTIONS), |action: Action| Ok(action);
    SignalName: Type::Word, |name: String| Ok(Self(name));
}

/// An argument that this action cannot do without.
fn needed<T>(name: &str, argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| invalid(format!("{name} is required")))
}

pub(super) fn set() -> ToolSet {
    let tally = Arc::new(Tally::default());
    let run = move |arguments, context| act(arguments, context, tally.clone());
    let mut tool = Tool::new("process", DESCRIPTION, Risk::High, run);
    tool.word_error = |error| Answer::from(error).into();
    ToolSet::new("process", INSTRUCTIONS, vec![tool])
}

async fn act(mut arguments: Arguments, context: Context, tally: Arc<Tally>) -> Result<ToolResult> {
    match arguments.action {
        Action::Spawn => return control::spawn(arguments, &context).await,
        Action::List => return look::list(&context, &tally).await.map(Into::into),
        _ => {}
    }
    let text = needed("session_id", arguments.session_id.take())?;
    let with_id = |mut answer: Answer| {
        answer.data["session_id"] = text.as_str().into();
        ToolResult::from(answer)
    };
    let result = async {
        let id = slug::parse(&text)?;
        let result = match arguments.action {
            Action::Read => look::read(&id, &context, &tally).await,
            Action::Write => control::write(&id, arguments, &context).await.map(with_id),
            Action::SendKey => control::send_key(&id, arguments, &context).await.map(with_id),
            _ => control::kill(&id, arguments, &context).await.map(with_id),
        };
        result.map_err(|error| id.reword(error))
    };
    Ok(result.await.unwrap_or_else(|error: Error| with_id(error.into())))
}

struct Answer {
    success: bool,
    message: String,
    data: Value,
}

impl Answer {
    fn new(message: String, data: Value) -> Self {
        Self { success: true, message, data }
    }

    /// Some hosts show the model nothing but the message.
    fn with_output(mut self, output: &str) -> Self {
        if !output.is_empty() {
            self.message += &format!("\n{output}");
        }
        self
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self { success: false, message: error.message, data: json!({}) }
    }
}

impl From<Answer> for ToolResult {
    fn from(Answer { success, message, data }: Answer) -> Self {
        let result = json_result(json!({"success": success, "message": message, "data": data}));
        Self { is_error: !success, ..result }
    }
}

fn status_word(job: &JobInfo) -> &'static str {
    match (job.status, job.exit) {
        (Status::Running | Status::Queued, _) => "running",
        (Status::Exited, Some(Exit::Code(0))) => "completed",
        (Status::Exited, Some(Exit::Code(_))) | (Status::Failed, _) => "failed",
        _ => "killed",
    }
}

/// The status, with what the word alone does not say.
fn state(job: &JobInfo) -> String {
    let code = job.exit_code().map(|code| format!(", exit code {code}")).unwrap_or_default();
    let error = ending::error(job).map(|error| format!("; {error}")).unwrap_or_default();
    format!("{}{code}{error}", status_word(job))
}
