//! `job_start`.

use std::ffi::OsString;
use std::mem::take;
use std::path::PathBuf;
use std::time::Duration;

use jobwarden_actors::THREAD_LABEL;
use jobwarden_core::terminal::Size;
use jobwarden_core::{Command, Encoding, ErrorKind, JobRef, JobSpec, Reports, Result, Wait};

use super::answer::{Answer, Conditions};
use super::{MAX_BYTES, START_WAIT};
use crate::arguments::{Given, Script, arguments, invalid};
use crate::schema::{Count, Field, UNLISTED};
use crate::{Context, Risk, Tool, ToolResult};

const DESCRIPTION: &str = "Run a shell command and wait for its end, a condition, a prompt \
    or wait_ms. If status is running it goes on in the background: use job_wait, never sleep. Long \
    output keeps its start, end and errors. No & or nohup.";

/// The most that the copies of a batch's other arguments, one for each command, may add up to.
const MAX_SHARED_BYTES: usize = 64 << 20;

/// As [`arguments!`], but a row that ends in `-> field` also sets that field of the [`JobSpec`].
macro_rules! start_arguments {
    ($($name:ident: $type:ty $(=> $description:tt $(-> $field:ident)?)?,)*) => {
        arguments! { struct Arguments { $($name: $type $(=> $description)?,)* } }

        impl Arguments {
            fn move_into(&mut self, spec: &mut JobSpec) {
                $($($(spec.$field = take(&mut self.$name);)?)?)*
            }
        }
    };
}

start_arguments! {
    command: Option<Script> => "Bash script",
    argv: Vec<String> => "Program and arguments, run without a shell",
    commands: Vec<String> => "Several scripts, each run as a job",
    parallel: u32 => "How many commands run at once",
    stack: Option<OsString> => "Procfile, jobwarden.toml or their directory, to start or repair",
    cwd: Option<OsString> => "Working directory" -> cwd,
    env: Vec<(OsString, OsString)> => "Variables, each NAME=value" -> env,
    env_file: Option<OsString> => "File of variables, such as .env" -> env_file,
    persist: bool => "Keep its directory and variables for later jobs" -> persist,
    fresh: bool => "Ignore what persist kept" -> fresh,
    name: Option<String> => "A name to use as its id" -> name,
    replace: bool => "End the job of that name first; with no command, rerun it" -> replace,
    after: Vec<JobRef> => "Jobs that must succeed or be ready first" -> after,
    port: bool => "Give it a free $PORT and wait until it listens" -> port,
    restart: u32 => "Times to rerun on failure" -> restart,
    heavy: bool => "Wait for a turn at the CPU, for a build or tests" -> heavy,
    alert: Option<String> => "Regex; later results tell its matches" -> alert,
    until_ok: Option<Script> => "Wait until this command succeeds",
    stdin: bool => "Keep open for job_send" -> stdin,
    split: bool => "Keep stderr apart" -> split,
    pty: bool => "Use a terminal, for REPLs and prompts",
    cols: Count => "Terminal width",
    rows: Count => "Terminal height",
    encoding: Option<Encoding> => "If not UTF-8: gbk, ..." -> encoding,
    timeout_ms: Option<Duration> => "End the job after this long" -> timeout,
    grace_ms: Option<Duration> => "TERM to KILL",
    max_memory_mb: Count => "End it above this",
    release: bool => "Let what it spawns outlive it" -> release,
    // Only a server that has a sandbox to leave lists it.
    unsandboxed: bool => UNLISTED -> unsandboxed,
    // Models are used to giving one to their client's own shell tool.
    description: Option<String> => UNLISTED,
    wait_ms: Option<Duration> => "Longest wait (default 10000); never ends the job",
    conditions: Conditions,
    max_bytes: Count => MAX_BYTES,
    shared_bytes: SharedBytes,
}

/// The size of the arguments that a batch copies for each of its commands.
struct SharedBytes(usize);

impl crate::arguments::Arguments for SharedBytes {
    const FIELDS: &[Field] = &[];

    fn parse(given: &Given) -> Result<Self> {
        let is_batch = given.values.contains_key("commands");
        let shared = given.values.iter().filter(|(name, _)| is_batch && *name != "commands");
        Ok(Self(shared.map(|(_, value)| value.to_string().len()).sum()))
    }
}

pub(super) fn tool() -> Tool {
    Tool::new("job_start", DESCRIPTION, Risk::High, run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let mut answer = Answer::new(arguments.max_bytes, &context);
    let is_batch = !arguments.commands.is_empty();
    let has_command = arguments.command.is_some() || !arguments.argv.is_empty();
    if is_batch && has_command {
        return Err(invalid("give commands alone, with no command or argv"));
    }
    if arguments.stack.is_some() && (is_batch || has_command) {
        return Err(invalid("give stack alone, with no command, argv or commands"));
    }
    if !is_batch && arguments.parallel > 0 {
        return Err(invalid("parallel goes with commands: give commands, or leave parallel out"));
    }
    let mut spec = spec(&mut arguments, &mut answer)?;
    let default = context.end_wait.filter(|_| is_batch).unwrap_or(START_WAIT);
    let mut wait = answer.wait(arguments.wait_ms.unwrap_or(default), arguments.conditions)?;
    wait.until_ok = arguments.until_ok.map(|Script(script)| script);
    let session = &context.session;
    if let Some(stack) = arguments.stack {
        return Ok(answer.of_several(run_stack(stack.into(), spec, wait, &context).await?));
    }
    if !is_batch && !has_command {
        let session = match context.thread {
            Some(thread) => session.clone().with_label(THREAD_LABEL, thread),
            None => session.clone(),
        };
        let env = take(&mut spec.env);
        return Ok(
            answer.of_start(session.restart_with_env(name_to_restart(spec)?, env, wait).await?)
        );
    }
    spec.labels.extend(context.thread.map(|thread| (THREAD_LABEL.to_owned(), thread)));
    if !is_batch {
        return Ok(answer.of_start(session.run(spec, wait).await?));
    }
    check_copies(arguments.shared_bytes.0, arguments.commands.len())?;
    // What is wrong with every job of the batch is found before the first copy is made.
    spec.command = Command::Shell(arguments.commands[0].clone());
    spec.validate()?;
    let of_batch = |(script, number)| {
        let mut spec = spec.clone();
        spec.command = Command::Shell(script);
        spec.name = spec.name.map(|name| format!("{name}-{number}"));
        spec
    };
    let specs = arguments.commands.into_iter().zip(1_usize..).map(of_batch);
    let parallel = (arguments.parallel > 0).then_some(arguments.parallel);
    Ok(answer.of_several(session.run_all(specs, parallel, wait).await?))
}

/// `shared` has the call's other arguments, of which a few make sense for every job of a file.
async fn run_stack(
    path: PathBuf,
    mut shared: JobSpec,
    wait: Wait,
    context: &Context,
) -> Result<Reports> {
    let cwd = shared.cwd.take().filter(|_| !path.starts_with("~"));
    let path = PathBuf::from(cwd.unwrap_or_default()).join(path);
    let (env, mut labels) = (take(&mut shared.env), take(&mut shared.labels));
    let unsandboxed = take(&mut shared.unsandboxed);
    if shared != JobSpec::new(shared.command.clone()) || wait.has_condition() {
        return Err(invalid(
            "a stack takes only cwd, env, unsandboxed, wait_ms and max_bytes: give each job its \
             other arguments in a jobwarden.toml",
        ));
    }
    labels.extend(context.thread.clone().map(|thread| (THREAD_LABEL.to_owned(), thread)));
    let mut specs = context.session.read_stack(path).await?;
    let env_bytes: usize = env.iter().map(|(name, value)| name.len() + value.len()).sum();
    check_copies(env_bytes, specs.len())?;
    for spec in &mut specs {
        spec.env.extend(env.iter().cloned());
        spec.labels.extend(labels.clone());
        spec.unsandboxed |= unsandboxed;
    }
    context.session.run_all(specs, None, wait).await
}

fn check_copies(shared: usize, count: usize) -> Result<()> {
    if shared.saturating_mul(count) > MAX_SHARED_BYTES {
        return Err(ErrorKind::Limit.error(format!(
            "each of the {count} commands would get a copy of {shared} bytes of other arguments, and \
             the limit is 64 MiB in all: shorten env or description, or start fewer at a time"
        )));
    }
    Ok(())
}

/// A start without a command repeats an earlier one, to which it can only add variables.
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
            "a rerun takes only name, replace, env and the wait: to change more, give the command too",
        ));
    }
    Ok(name)
}

fn spec(arguments: &mut Arguments, answer: &mut Answer) -> Result<JobSpec> {
    let mut spec = match arguments.command.take() {
        Some(_) if !arguments.argv.is_empty() => {
            return Err(invalid("give command or argv, not both"));
        }
        Some(Script(script)) => JobSpec::shell(script),
        None => JobSpec::argv(arguments.argv.drain(..)),
    };
    arguments.move_into(&mut spec);
    let size = Size::new(
        arguments.cols.get().unwrap_or(Size::default().cols().into()),
        arguments.rows.get().unwrap_or(Size::default().rows().into()),
    )?;
    // A model that fills in every argument sends a size for a pipe job too, so this is no error.
    if !arguments.pty && size != Size::default() {
        answer.notes.push("cols and rows are ignored without pty".into());
    }
    spec.pty = arguments.pty.then_some(size);
    spec.grace = arguments.grace_ms.unwrap_or(spec.grace);
    spec.max_memory = arguments.max_memory_mb.get().map(|mib| mib.saturating_mul(1 << 20));
    if let Some(description) = arguments.description.take() {
        spec = spec.label("description", description);
    }
    Ok(spec)
}
