//! `job_start`.

use jobwarden_core::terminal::Size;
use jobwarden_core::{JobSpec, Result};

use super::START_WAIT;
use super::answer::{Answer, with_wait};
use crate::arguments::{Arguments, invalid, quoted};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Run a command and wait for its end, a condition (until, until_port), a \
    prompt for input, or wait_ms. Returns its output and exit code. If status is running, the job goes \
    on in the background: use job_wait, never sleep. Long output keeps its start, end and errors. \
    No & or nohup needed.";

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .optional("command", Kind::Script, "Bash script. Give this or argv")
        .optional("argv", Kind::List, "Program and arguments, run with no shell")
        .optional("cwd", Kind::Script, "Working directory")
        .optional("env", Kind::Variables, "Variables to set, each NAME=value")
        .optional("name", Kind::Text, "A name to use in place of the id")
        .optional("replace", Kind::Flag, "First end the job of that name")
        .optional("stdin", Kind::Flag, "Keep stdin open for job_send")
        .optional("split", Kind::Flag, "Keep stdout and stderr apart, for job_read")
        .optional("pty", Kind::Flag, "Use a terminal: for REPLs, prompts, editors")
        .optional("cols", Kind::Positive, "Terminal width (default 120)")
        .optional("rows", Kind::Positive, "Terminal height (default 40)")
        .optional("timeout_ms", Kind::Number, "End the job after this long; 0 never")
        .optional("grace_ms", Kind::Number, "Time from TERM to KILL (default 2000)")
        .optional("max_memory_mb", Kind::Positive, "End the job if it uses more")
        .optional("release", Kind::Flag, "Let go of what outlives the command, such as a browser");
    let schema = schema.unlisted("description", Kind::Text);
    let wait_ms = "Longest wait (default 10000); 0 returns at once. Never ends the job";
    Tool::new("job_start", DESCRIPTION, Risk::High, with_wait(schema, wait_ms), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(&mut arguments, &context);
    let wait = answer.wait(&mut arguments, START_WAIT)?;
    Ok(answer.of_start(context.session.run(spec(&mut arguments)?, wait).await?))
}

fn spec(arguments: &mut Arguments) -> Result<JobSpec> {
    let mut spec = match (arguments.text("command"), arguments.has("argv")) {
        (Some(script), false) => JobSpec::shell(script),
        (None, true) => JobSpec::argv(arguments.list("argv")),
        (Some(_), true) => return Err(invalid("give command or argv, not both")),
        (None, false) => {
            return Err(invalid(
                "command or argv is required: a bash script, or a program and its arguments",
            ));
        }
    };
    for variable in arguments.list("env") {
        let Some((name, value)) = variable.split_once('=') else {
            return Err(invalid(format!("env has {}: use NAME=value", quoted(&variable))));
        };
        spec = spec.env(name, value);
    }
    // A model that fills in every default sends a size for a pipe job too.
    let size = Size::new(
        arguments.number("cols").unwrap_or(Size::default().cols().into()),
        arguments.number("rows").unwrap_or(Size::default().rows().into()),
    )?;
    spec.pty = arguments.flag("pty").then_some(size);
    spec.cwd = arguments.text("cwd").map(Into::into);
    spec.name = arguments.text("name");
    spec.replace = arguments.flag("replace");
    spec.stdin = arguments.flag("stdin");
    spec.split = arguments.flag("split");
    spec.timeout = arguments.millis("timeout_ms");
    spec.grace = arguments.millis("grace_ms").unwrap_or(spec.grace);
    spec.max_memory = arguments.number("max_memory_mb").map(|mib| mib.saturating_mul(1 << 20));
    spec.release = arguments.flag("release");
    // Models are used to giving one to their client's own shell tool.
    if let Some(description) = arguments.text("description") {
        spec = spec.label("description", description);
    }
    Ok(spec)
}
