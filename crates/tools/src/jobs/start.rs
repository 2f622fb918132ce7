//! `job_start`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem::take;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use jobwarden_actors::{Session, THREAD_LABEL};
use jobwarden_core::terminal::Size;
use jobwarden_core::{
    Command, Encoding, EnvPolicy, ErrorKind, JobRef, JobSpec, Queue, Reports, Result, Wait,
};

use super::answer::{Answer, Conditions};
use super::{MAX_BYTES, START_WAIT};
use crate::arguments::{
    Arguments as _, Bytes, ForHosts, Given, Script, Variables, WrittenSpec, arguments, invalid,
};
use crate::schema::{Count, Field, UNLISTED, flatten};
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
    env: Variables => "Variables, each NAME=value",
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
    more: ForHosts<More>,
}

arguments! {
    /// The rest of what the library can say about a start.
    struct More {
        specs: Vec<WrittenSpec> => "Several jobs, each with its own arguments",
        input: Option<Bytes> => "Up to 16 MiB for its stdin, which then ends unless stdin is set",
        env_policy: Option<EnvPolicy> => "Which variables it inherits: inherit, scrub or clean",
        queue: Option<String> => "Wait for a place in the session's queue of this name",
        queue_parallel: u32 => "How many jobs of that queue run at once; 1 in a new queue",
        labels: Option<BTreeMap<String, String>> => "Carried by the job's record and events",
    }
}

/// The arguments that are about a call, and not about one of its jobs.
const OF_CALL: [&str; 8] =
    ["commands", "specs", "stack", "parallel", "wait_ms", "max_bytes", "peek", "ignore_input"];
/// The arguments of a job whose exact bytes go to its starter.
#[rustfmt::skip]
const OF_PIPED: [&str; 18] = [
    "command", "argv", "cwd", "env", "env_file", "env_policy", "persist", "fresh", "after", "heavy",
    "queue", "queue_parallel", "labels", "timeout_ms", "grace_ms", "max_memory_mb", "stdin", "split",
];

fn arguments_where(is_wanted: fn(&Field) -> bool) -> Vec<Field> {
    flatten(Arguments::FIELDS).into_iter().filter(is_wanted).collect()
}

/// The arguments of each of a start's `specs`.
pub fn spec_arguments() -> &'static [Field] {
    static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
        arguments_where(|it| !OF_CALL.contains(&it.name) && it.description != UNLISTED)
    });
    &FIELDS
}

/// The arguments of the packages' `run` and `spawn`.
pub fn piped_arguments() -> &'static [Field] {
    static FIELDS: LazyLock<Vec<Field>> =
        LazyLock::new(|| arguments_where(|it| OF_PIPED.contains(&it.name)));
    &FIELDS
}

/// The job of a `run` or a `spawn`.
#[cfg(feature = "mcp")]
pub(crate) fn piped_spec(call: &str, arguments: serde_json::Value) -> Result<JobSpec> {
    whole_spec(&Given::new(call, piped_arguments(), arguments)?).map(JobSpec::hidden)
}

/// A job that has its own command and its own condition.
fn whole_spec(given: &Given) -> Result<JobSpec> {
    let mut arguments = Arguments::parse(given)?;
    let spec = spec(&mut arguments, &mut Vec::new())?;
    let mut ready = arguments.conditions.condition()?;
    ready.until_ok = arguments.until_ok.map(|Script(script)| script);
    Ok(spec.ready_when(ready))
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

async fn run(mut arguments: Arguments, mut context: Context) -> Result<ToolResult> {
    for (key, value) in arguments.more.0.labels.take().unwrap_or_default() {
        context = context.label(key, value);
    }
    let mut answer = Answer::new(arguments.max_bytes, &context);
    let specs = take(&mut arguments.more.0.specs);
    let is_batch = !arguments.commands.is_empty() || !specs.is_empty();
    let has_command = arguments.command.is_some() || !arguments.argv.is_empty();
    if !arguments.commands.is_empty() && has_command {
        return Err(invalid("give commands alone, with no command or argv"));
    }
    if arguments.stack.is_some() && (is_batch || has_command) {
        return Err(invalid("give stack alone, with no command, argv or commands"));
    }
    if !is_batch && arguments.parallel > 0 {
        return Err(invalid("parallel goes with commands: give commands, or leave parallel out"));
    }
    let mut spec = spec(&mut arguments, &mut answer.notes)?;
    let default = context.end_wait.filter(|_| is_batch).unwrap_or(START_WAIT);
    let mut wait = answer.wait(arguments.wait_ms.unwrap_or(default), arguments.conditions)?;
    wait.until_ok = arguments.until_ok.map(|Script(script)| script);
    let session = &context.session;
    if let Some(stack) = arguments.stack {
        return Ok(answer.of_several(run_stack(stack.into(), spec, wait, &context).await?));
    }
    let parallel = (arguments.parallel > 0).then_some(arguments.parallel);
    if !specs.is_empty() {
        if !arguments.commands.is_empty() || spec != JobSpec::argv(None::<OsString>) {
            return Err(invalid(
                "specs goes only with parallel, labels and the wait: give each spec its other arguments",
            ));
        }
        let parse =
            |spec: WrittenSpec| whole_spec(&Given::new("a spec", spec_arguments(), spec.0.into())?);
        let specs = specs.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
        return Ok(answer.of_several(session.run_all(specs, parallel, wait).await?));
    }
    if !is_batch && !has_command {
        let session = match context.thread {
            Some(thread) => session.clone().with_label(THREAD_LABEL, thread),
            None => session.clone(),
        };
        let session = take(&mut spec.env_remove).into_iter().fold(session, Session::without_env);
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
    let removed = take(&mut shared.env_remove);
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
        *spec = removed.iter().fold(take(spec), JobSpec::env_remove);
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

fn spec(arguments: &mut Arguments, notes: &mut Vec<String>) -> Result<JobSpec> {
    let mut spec = match arguments.command.take() {
        Some(_) if !arguments.argv.is_empty() => {
            return Err(invalid("give command or argv, not both"));
        }
        Some(Script(script)) => JobSpec::shell(script),
        None => JobSpec::argv(arguments.argv.drain(..)),
    };
    arguments.move_into(&mut spec);
    Variables { set: spec.env, removed: spec.env_remove } = take(&mut arguments.env);
    let ForHosts(more) = &mut arguments.more;
    if more.queue.is_none() && more.queue_parallel > 0 {
        return Err(invalid("queue_parallel goes with queue: name one, or leave it out"));
    }
    spec.queue = more.queue.take().map(|name| match more.queue_parallel {
        0 => Queue::new(name),
        jobs => Queue::new(name).parallel(jobs),
    });
    spec.input = more.input.take().map(|Bytes(input)| input);
    spec.env_policy = more.env_policy.unwrap_or_default();
    spec.labels = more.labels.take().unwrap_or_default();
    let size = Size::new(
        arguments.cols.get().unwrap_or(Size::default().cols().into()),
        arguments.rows.get().unwrap_or(Size::default().rows().into()),
    )?;
    // A model that fills in every argument sends a size for a pipe job too, so this is no error.
    if !arguments.pty && size != Size::default() {
        notes.push("cols and rows are ignored without pty".into());
    }
    spec.pty = arguments.pty.then_some(size);
    spec.grace = arguments.grace_ms.unwrap_or(spec.grace);
    spec.max_memory = arguments.max_memory_mb.get().map(|mib| mib.saturating_mul(1 << 20));
    if let Some(description) = arguments.description.take() {
        spec = spec.label("description", description);
    }
    Ok(spec)
}
