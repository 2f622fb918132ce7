//! `job_start`.

use jobwarden_actors::THREAD_LABEL;
use jobwarden_core::terminal::Size;
use jobwarden_core::{JobSpec, Result};

use super::START_WAIT;
use super::answer::{Answer, with_wait};
use crate::arguments::{Arguments, invalid, quoted};
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Run a shell command and wait for its end, an until* condition, a prompt \
    or wait_ms. If status is running it goes on in the background: use job_wait, never sleep. Long \
    output keeps its start, end and errors. No & or nohup.";

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .optional("command", Kind::Script, "Bash script")
        .optional("argv", Kind::List, "Or this, with no shell")
        .optional("cwd", Kind::Script, "Directory")
        .optional("env", Kind::Variables, "Each NAME=value")
        .optional("persist", Kind::Flag, "Keep its cd, variables, venv for later jobs")
        .optional("fresh", Kind::Flag, "Ignore what was kept")
        .optional("name", Kind::Text, "Usable as its id")
        .optional("replace", Kind::Flag, "First end the job so named")
        .optional("stdin", Kind::Flag, "Keep open for job_send")
        .optional("split", Kind::Flag, "Keep stderr apart")
        .optional("pty", Kind::Flag, "Terminal, for REPLs and prompts")
        .optional("cols", Kind::Positive, "Pty width")
        .optional("rows", Kind::Positive, "Pty height")
        .optional("encoding", Kind::Word, "If not UTF-8: gbk, ...")
        .optional("timeout_ms", Kind::Number, "End the job after this")
        .optional("grace_ms", Kind::Number, "TERM to KILL")
        .optional("max_memory_mb", Kind::Positive, "End it above this")
        .optional("release", Kind::Flag, "Let what it spawns outlive it");
    let schema = schema.unlisted("description", Kind::Text);
    let wait_ms = "Longest wait (default 10000); never ends the job";
    Tool::new("job_start", DESCRIPTION, Risk::High, with_wait(schema, wait_ms), run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(&mut arguments, &context);
    let wait = answer.wait(&mut arguments, START_WAIT)?;
    let mut spec = spec(&mut arguments)?;
    spec.labels.extend(context.thread.map(|thread| (THREAD_LABEL.to_owned(), thread)));
    Ok(answer.of_start(context.session.run(spec, wait).await?))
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
    spec.persist = arguments.flag("persist");
    spec.fresh = arguments.flag("fresh");
    spec.encoding = arguments.parsed("encoding")?;
    spec.release = arguments.flag("release");
    // Models are used to giving one to their client's own shell tool.
    if let Some(description) = arguments.text("description") {
        spec = spec.label("description", description);
    }
    Ok(spec)
}
