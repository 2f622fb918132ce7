//! `job_start`.

use jobwarden_actors::THREAD_LABEL;
use jobwarden_core::terminal::Size;
use jobwarden_core::{Command, JobSpec, Result};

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
        .optional("commands", Kind::List, "Or a job for each; awaits all")
        .optional("parallel", Kind::Positive, "Of commands, at a time")
        .optional("cwd", Kind::Script, "Directory")
        .optional("env", Kind::Variables, "Each NAME=value")
        .optional("persist", Kind::Flag, "Keep its cd, variables, venv for later jobs")
        .optional("fresh", Kind::Flag, "Ignore what was kept")
        .optional("name", Kind::Text, "Usable as its id")
        .optional("replace", Kind::Flag, "First end the job so named; with no command, rerun it")
        .optional("after", Kind::List, "Jobs that must exit 0 or be ready first")
        .optional("restart", Kind::Positive, "Times to rerun on failure")
        .optional("alert", Kind::Text, "Regex; later results tell its matches")
        .optional("until_ok", Kind::Script, "Await this command exiting 0")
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
    let given = ["command", "argv", "commands"].into_iter().filter(|it| arguments.has(it)).count();
    let is_batch = arguments.has("commands");
    let default = context.end_wait.filter(|_| is_batch).unwrap_or(START_WAIT);
    let mut wait = answer.wait(&mut arguments, default)?;
    wait.until_ok = arguments.text("until_ok");
    if given > 1 {
        let both = if is_batch {
            "give commands alone, with no command or argv"
        } else {
            "give command or argv, not both"
        };
        return Err(invalid(both));
    }
    let (commands, parallel) = (arguments.list("commands"), arguments.number("parallel"));
    let command = match arguments.text("command") {
        Some(script) => Command::Shell(script),
        None => Command::Argv(arguments.list("argv").into_iter().map(Into::into).collect()),
    };
    let mut spec = spec(command, &mut arguments)?;
    let session = &context.session;
    if given == 0 {
        return Ok(answer.of_start(session.restart(name_to_restart(spec)?, wait).await?));
    }
    spec.labels.extend(context.thread.map(|thread| (THREAD_LABEL.to_owned(), thread)));
    if !is_batch {
        return Ok(answer.of_start(session.run(spec, wait).await?));
    }
    let of_batch = |(script, number)| {
        let mut spec = spec.clone();
        spec.command = Command::Shell(script);
        spec.name = spec.name.map(|name| format!("{name}-{number}"));
        spec
    };
    let specs = commands.into_iter().zip(1_usize..).map(of_batch);
    let parallel = parallel.map(|jobs| jobs.try_into().unwrap_or(u32::MAX));
    Ok(answer.of_several(session.run_all(specs, parallel, wait).await?))
}

/// A start without a command repeats an earlier one, of which it can change nothing.
fn name_to_restart(mut spec: JobSpec) -> Result<String> {
    let Some(name) = spec.name.take().filter(|_| spec.replace) else {
        return Err(invalid(
            "command or argv is required: a bash script, or a program and its arguments. \
             A batch needs at least one of commands, and a rerun needs name and replace",
        ));
    };
    spec.labels.clear();
    if spec != JobSpec::new(spec.command.clone()).replace() {
        return Err(invalid(
            "a rerun takes only name, replace and the wait: to change more, give the command too",
        ));
    }
    Ok(name)
}

fn spec(command: Command, arguments: &mut Arguments) -> Result<JobSpec> {
    let mut spec = JobSpec::new(command);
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
    spec.after = arguments.list("after").into_iter().map(Into::into).collect();
    spec.restart = arguments.number("restart").unwrap_or(0).try_into().unwrap_or(u32::MAX);
    spec.alert = arguments.text("alert");
    spec.release = arguments.flag("release");
    // Models are used to giving one to their client's own shell tool.
    if let Some(description) = arguments.text("description") {
        spec = spec.label("description", description);
    }
    Ok(spec)
}
