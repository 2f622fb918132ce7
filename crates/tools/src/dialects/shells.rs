//! The `shells` dialect.

use std::time::Duration;

use jobwarden_core::{JobSpec, Kill, Result};
use serde_json::json;

use super::id::Alias;
use super::start::{TO_THE_END, start};
use super::unread::{self, SHOWN_BYTES, Unread};
use super::{budget, ending, json_result};
use crate::arguments::{Script, arguments, invalid};
use crate::{Context, Risk, Tool, ToolResult, ToolSet};

const PREFIX: &str = "bash_";
const ID: &str = "The bash_id that bash returned";

const INSTRUCTIONS: &str = "\
Run commands with bash. For a server or a long task set run_in_background, with no & or nohup, then \
get its new output with bash_output and end it with kill_bash. Background commands go on between \
turns, and end with the session.";

const BASH: &str = "Run a bash command, and return its output and exit code. With run_in_background, \
    return a bash_id at once. A command that outlasts the longest call also returns one, and goes on.";
const OUTPUT: &str =
    "Get what a background command has written since the last call, and its status.";
const KILL: &str = "End a background command and every process that it started.";

arguments! {
    struct BashArguments {
        command: Script => "Bash script",
        run_in_background: bool => "Return a bash_id at once",
        timeout: Option<Duration> => "End the command after this many milliseconds",
    }

    struct OutputArguments {
        bash_id: String => ID,
    }

    struct KillArguments {
        bash_id: Option<String> => ID,
        shell_id: Option<String> => "Another name for bash_id",
    }
}

pub(super) fn set() -> ToolSet {
    let tools = vec![
        Tool::new("bash", BASH, Risk::High, bash),
        Tool::new("bash_output", OUTPUT, Risk::Low, output),
        Tool::new("kill_bash", KILL, Risk::Medium, kill),
    ];
    ToolSet::new("shells", INSTRUCTIONS, tools)
}

async fn bash(arguments: BashArguments, context: Context) -> Result<ToolResult> {
    let mut spec = JobSpec::shell(arguments.command.0);
    spec.timeout = arguments.timeout;
    let in_background = arguments.run_in_background;
    let job =
        start(&context, spec, if in_background { Duration::ZERO } else { TO_THE_END }).await?;
    let id = Alias::numbered(PREFIX, job.id);
    if in_background {
        return Ok(json_result(json!({"bash_id": id.text})));
    }
    new_output(&id, &context, true).await
}

async fn output(arguments: OutputArguments, context: Context) -> Result<ToolResult> {
    let id = Alias::parse(PREFIX, &arguments.bash_id)?;
    new_output(&id, &context, false).await
}

/// The result of a start also has the id of a job that goes on.
async fn new_output(id: &Alias, context: &Context, is_start: bool) -> Result<ToolResult> {
    let Unread { job, stdout, stderr } =
        unread::take(&context.session, id.job).await.map_err(|error| id.reword(error))?;
    Ok(budget::fit(context, SHOWN_BYTES, |room| {
        // Only a job that other tools started keeps its stderr apart.
        let (out, err) = unread::share(room, stdout.size(), stderr.size());
        let mut result = json!({
            "output": stdout.fit(out, &job) + &stderr.fit(err, &job),
            "status": if !job.status.has_ended() { "running" } else { "exited" },
            "exit_code": job.exit_code(),
            "error": ending::error(&job),
        });
        if is_start && job.is_alive() {
            result["bash_id"] = id.text.as_str().into();
        }
        json_result(result)
    }))
}

async fn kill(arguments: KillArguments, context: Context) -> Result<ToolResult> {
    let id = match (arguments.bash_id, arguments.shell_id) {
        (Some(one), Some(other)) if one != other => {
            return Err(invalid("bash_id and shell_id name different jobs: give one of them"));
        }
        (one, other) => one.or(other).ok_or_else(|| invalid("bash_id or shell_id is required"))?,
    };
    let id = Alias::parse(PREFIX, &id)?;
    let reword = |error| id.reword(error);
    let before = context.session.status(id.job).await.map_err(reword)?;
    context.session.kill(id.job, Kill::default().max_bytes(0)).await.map_err(reword)?;
    Ok(json_result(json!({"was_running": !before.status.has_ended()})))
}
