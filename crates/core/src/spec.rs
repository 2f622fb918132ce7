//! What to run, and how.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::time::Duration;

use derive_setters::Setters;
use educe::Educe;

use crate::environment::{compare_names, debug_names};
use crate::protocol::fields::{apply, portable, request};
use crate::terminal::Size;
use crate::{Condition, Encoding, EnvPolicy, ErrorKind, JobRef, MAX_BATCH, MAX_SEND_BYTES, Result};

/// The most bytes in a command, or in all the words of an argv.
pub const MAX_COMMAND_BYTES: usize = 1 << 20;
/// How long a job has between the first signal and KILL, unless it says otherwise.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(2);

const MAX_NAME_BYTES: usize = 128;
const MAX_LABEL_BYTES: usize = 16 << 10;

/// The thing that a job runs.
#[apply(portable)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// A script for bash, or for `sh` where there is no bash. On Windows it is for Git Bash, or for
    /// PowerShell where Git is not installed.
    Shell(String),
    /// A script for `sh`.
    Sh(String),
    /// A program and its arguments, with no shell.
    Argv(Vec<OsString>),
}

impl Command {
    /// The command as a person would type it.
    pub fn line(&self) -> String {
        match self {
            Self::Shell(script) | Self::Sh(script) => script.clone(),
            Self::Argv(argv) => argv.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
        }
    }

    fn words(&self) -> Vec<&OsStr> {
        match self {
            Self::Shell(script) | Self::Sh(script) => vec![script.as_ref()],
            Self::Argv(argv) => argv.iter().map(OsString::as_os_str).collect(),
        }
    }
}

fn quote(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let bare = |c: char| c.is_alphanumeric() || "_-./=:,@%+".contains(c);
    if !word.is_empty() && word.chars().all(bare) {
        return word.into_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// A line of a session's jobs, which run in order and only so many at a time. It exists while it has a job.
#[apply(request)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// How many of its jobs run at a time, from now on. `None` leaves that as it is: 1 in a new queue.
    pub parallel: Option<u32>,
}

impl Queue {
    const OF_BATCH: &str = "batch ";

    /// The queue of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parallel: None }
    }

    /// Sets how many of its jobs run at a time.
    pub fn parallel(self, jobs: u32) -> Self {
        Self { parallel: Some(jobs), ..self }
    }

    /// The queue of one batch.
    #[doc(hidden)]
    pub fn of_batch(batch: uuid::Uuid, parallel: Option<u32>) -> Self {
        Self::new(format!("{}{batch}", Self::OF_BATCH)).parallel(parallel.unwrap_or(u32::MAX))
    }

    /// Whether it was made by [`of_batch`](Self::of_batch).
    #[doc(hidden)]
    pub fn is_of_batch(&self) -> bool {
        self.name.strip_prefix(Self::OF_BATCH).is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
    }
}

/// A job to start. Text converts to a shell command with every default.
///
/// `Debug` shows the names of its variables and the size of its input, and no more of either. The
/// default has an empty command, which a start refuses.
#[apply(request)]
#[derive(Educe, Clone, PartialEq, Eq, Setters)]
#[educe(Debug, Default)]
#[setters(generate = false, strip_option)]
#[non_exhaustive]
pub struct JobSpec {
    /// What runs.
    #[serde_with(skip_apply)]
    #[educe(Default = Command::Shell(String::new()))]
    pub command: Command,
    /// Where it runs. A relative path starts from the persisted directory, or else the starter's. A
    /// leading `~` is the user's home.
    pub cwd: Option<OsString>,
    /// Variables to set, over the inherited ones. No policy removes these.
    #[educe(Debug(method = debug_names))]
    pub env: Vec<(OsString, OsString)>,
    /// A file of `NAME=value` lines, which is read as data when the job is asked for. A relative path
    /// starts from the job's directory. `env` wins over it, and it wins over what is inherited.
    pub env_file: Option<OsString>,
    /// What to inherit. The stricter of this and the system's policy applies.
    #[setters(generate)]
    pub env_policy: EnvPolicy,
    /// A name to address it by. Only one running job of a session has it.
    #[setters(generate, into)]
    pub name: Option<String>,
    /// The absolute path of the stack's file that it comes from. Such a job is known by this and its
    /// name together, so it replaces no job of another file and none that was started by hand.
    pub stack: Option<OsString>,
    /// First end the job of that name.
    #[setters(generate, bool)]
    pub replace: bool,
    /// Keep a stdin open for sends. Otherwise the job reads end-of-file.
    #[setters(generate, bool)]
    pub stdin: bool,
    /// Give stdout and stderr a pipe each, which tells them apart but blurs their order.
    #[setters(generate, bool)]
    pub split: bool,
    /// Run on a terminal of this size.
    #[setters(generate)]
    pub pty: Option<Size>,
    /// When to end the command. `None` takes the system's default, and zero means never.
    #[setters(generate)]
    pub timeout: Option<Duration>,
    /// The time between the first signal and KILL, for every ending.
    #[educe(Default = DEFAULT_GRACE)]
    #[setters(generate)]
    pub grace: Duration,
    /// End the job when its processes together hold more bytes than this.
    #[setters(generate)]
    pub max_memory: Option<u64>,
    /// Let go of what outlives the command.
    #[setters(generate, bool)]
    pub release: bool,
    /// The host's own notes, which the record and every event carry.
    pub labels: BTreeMap<String, String>,
    /// When the command ends by itself, make its directory, variables, functions and umask the
    /// starting point of this client's later jobs. It takes a script for bash or `sh`.
    #[setters(generate, bool)]
    pub persist: bool,
    /// Ignore what earlier jobs persisted. With `persist`, that resets it.
    #[setters(generate, bool)]
    pub fresh: bool,
    /// What the job writes, if not UTF-8. Its output is decoded before it reaches the log.
    #[setters(generate)]
    pub encoding: Option<Encoding>,
    /// Stay queued until each of these has exited with 0 or is ready. If one ends otherwise, fail
    /// without running. A name is followed across restarts, and may be that of a job in the same batch.
    pub after: Vec<JobRef>,
    /// When it counts as ready. Without one, it takes the conditions of its start's wait.
    pub ready: Condition,
    /// Give it a free TCP port in `PORT`, the same one each time for its directory and name. Without
    /// another condition, it is ready when it listens there. The jobs that come `after` it, and those
    /// of its stack, find the port in `NAME_PORT`.
    #[setters(generate, bool)]
    pub port: bool,
    /// Wait for a place in this queue.
    #[setters(generate)]
    pub queue: Option<Queue>,
    /// Stay queued until one of the home's places for heavy jobs is free. All sessions share them, in
    /// order of arrival. The job gives its place up when it ends, is ready, or has used no CPU for 30 s.
    #[setters(generate, bool)]
    pub heavy: bool,
    /// How many times to start it again, as a new job, after it fails by itself. The pause before
    /// each begins at 250 ms and doubles up to 30 s.
    #[setters(generate)]
    pub restart: u32,
    /// A pattern. Each line that matches is told once, in the `alerts` of the session's next result.
    #[setters(generate, into)]
    pub alert: Option<String>,
    /// With `stdin` and no `pty`: the job sees a terminal there, as it would in its starter's place.
    #[doc(hidden)]
    pub stdin_is_terminal: bool,
    /// Up to 16 MiB for its stdin, written as fast as it reads, whether or not a call waits. The end
    /// of the input follows, unless `stdin` keeps it open.
    #[educe(Debug(method = debug_size))]
    #[setters(generate, into)]
    pub input: Option<Vec<u8>>,
    /// Variables that it does not get, be they inherited, persisted or jobwarden's defaults. One that
    /// is also in `env` is set.
    pub env_remove: Vec<OsString>,
    /// Run outside the sandbox of its session's handle. That takes the approval of a policy.
    #[setters(generate, bool)]
    pub unsandboxed: bool,
    /// It is its starter's own business: its end is no client's news, a wait that names no job passes
    /// over it, and no tool lists it. A person's list has it while it is alive, and in the history.
    #[setters(generate, bool)]
    pub hidden: bool,
}

impl JobSpec {
    /// A job that runs `command`, with every default.
    pub fn new(command: Command) -> Self {
        Self { command, ..Self::default() }
    }

    /// A job that runs a script with bash, or with `sh` where there is no bash.
    pub fn shell(script: impl Into<String>) -> Self {
        Self::new(Command::Shell(script.into()))
    }

    /// A job that runs a script with `sh`.
    pub fn sh(script: impl Into<String>) -> Self {
        Self::new(Command::Sh(script.into()))
    }

    /// A job that runs a program with no shell.
    pub fn argv(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::new(Command::Argv(argv.into_iter().map(Into::into).collect()))
    }

    /// Sets the directory.
    pub fn cwd(mut self, cwd: impl AsRef<Path>) -> Self {
        self.cwd = Some(cwd.as_ref().into());
        self
    }

    /// Adds a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Takes variables from a file, such as `.env`.
    pub fn env_file(self, path: impl AsRef<Path>) -> Self {
        Self { env_file: Some(path.as_ref().into()), ..self }
    }

    /// Removes a variable, also one that [`env`](Self::env) has added.
    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        let name = name.into();
        self.env.retain(|(other, _)| compare_names(other, &name).is_ne());
        self.env_remove.push(name);
        self
    }

    /// Whether `env_remove` has this name, as this system compares names.
    #[doc(hidden)]
    pub fn removes(&self, name: &OsStr) -> bool {
        self.env_remove.iter().any(|removed| compare_names(removed, name).is_eq())
    }

    /// Adds a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a job that must have exited with 0, or be ready, before this one starts.
    pub fn after(mut self, job: impl Into<JobRef>) -> Self {
        self.after.push(job.into());
        self
    }

    /// Says when it counts as ready, so that each job of a batch can have its own condition.
    pub fn ready_when(self, ready: Condition) -> Self {
        Self { ready, ..self }
    }

    /// A script that runs in the same directory and environment.
    pub(crate) fn beside(&self, script: &str) -> Self {
        Self {
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            env_remove: self.env_remove.clone(),
            env_policy: self.env_policy,
            labels: self.labels.clone(),
            unsandboxed: self.unsandboxed,
            ..Self::shell(script)
        }
    }

    /// Checks all that can be checked without starting it. Every start does this.
    pub fn validate(&self) -> Result<()> {
        self.validate_command()?;
        self.validate_name()?;
        self.validate_input()?;
        if !self.env_remove.iter().all(|name| is_variable_name(name)) {
            return invalid(
                "env_remove has a name that is empty or holds '=' or a NUL: give the name alone",
            );
        }
        for (name, value) in &self.env {
            if !is_variable_name(name) {
                return invalid(
                    "env has a name that is empty or holds '=' or a NUL: use NAME=value",
                );
            }
            if has_nul(value) {
                return invalid(format!("env gives {name:?} a value with a NUL: remove the NUL"));
            }
        }
        if self.cwd.as_deref().is_some_and(has_nul) {
            return invalid("cwd holds a NUL, which no path can: remove it");
        }
        if self.env_file.as_deref().is_some_and(|path| path.is_empty() || has_nul(path)) {
            return invalid("env_file is empty or holds a NUL: give the path of a file");
        }
        if self.persist && matches!(self.command, Command::Argv(_)) {
            return invalid("persist keeps the state of a shell, and argv has none: use command");
        }
        if self.persist && self.restart > 0 {
            return invalid(
                "persist and restart do not go together: persist first, in a job of its own",
            );
        }
        if self.after.len() > MAX_BATCH {
            return Err(ErrorKind::Limit.error(format!("after takes at most {MAX_BATCH} jobs")));
        }
        if let Some(queue) = &self.queue {
            if !is_name(&queue.name) {
                return invalid(
                    "a queue's name must have 1 to 128 bytes and no control characters",
                );
            }
            if queue.parallel == Some(0) {
                return invalid("parallel is 0, so nothing could run: use 1 or more");
            }
        }
        if self.split && self.pty.is_some() {
            return invalid("split and pty do not go together: a terminal has one stream");
        }
        if let Some(encoding) = self.encoding.filter(|it| it.is_utf16() && self.pty.is_some()) {
            return invalid(format!(
                "{encoding} and pty do not go together, as a terminal adds a byte to each newline: leave out pty"
            ));
        }
        let labels: usize = self.labels.iter().map(|(key, value)| key.len() + value.len()).sum();
        if labels > MAX_LABEL_BYTES {
            return Err(ErrorKind::Limit
                .error(format!("the labels hold {labels} bytes, and the limit is 16 KiB")));
        }
        Ok(())
    }

    fn validate_command(&self) -> Result<()> {
        let words = self.command.words();
        let bytes: usize = words.iter().map(|word| word.len()).sum();
        if bytes > MAX_COMMAND_BYTES {
            return Err(ErrorKind::Limit.error(format!(
                "the command has {bytes} bytes, and the limit is 1 MiB: put it in a file and run that"
            )));
        }
        if words.first().is_none_or(|word| word.is_empty()) {
            return invalid("the command is empty: give a script, or a program and its arguments");
        }
        if words.into_iter().any(has_nul) {
            return invalid(
                r"the command holds a NUL, which no argument can: write it as \0 for printf",
            );
        }
        Ok(())
    }

    fn validate_input(&self) -> Result<()> {
        let Some(input) = &self.input else { return Ok(()) };
        if self.pty.is_some() {
            return invalid(
                "input and pty do not go together, as a terminal edits what it is given: send it instead",
            );
        }
        if input.len() > MAX_SEND_BYTES {
            return Err(ErrorKind::Limit.error(format!(
                "the input has {} bytes, and the limit is 16 MiB: send it in parts, or use a file",
                input.len()
            )));
        }
        Ok(())
    }

    fn validate_name(&self) -> Result<()> {
        let Some(name) = &self.name else {
            return if self.replace {
                invalid("replace needs the name to replace")
            } else {
                Ok(())
            };
        };
        if !is_name(name) {
            return invalid("name must have 1 to 128 bytes and no control characters");
        }
        match JobRef::from(name.as_str()) {
            JobRef::Name(_) => Ok(()),
            _ => invalid(format!("name {name:?} looks like a job's id: choose a word")),
        }
    }
}

fn debug_size(input: &Option<Vec<u8>>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    fmt::Debug::fmt(&input.as_ref().map(|input| format!("{} bytes", input.len())), f)
}

impl From<&str> for JobSpec {
    fn from(script: &str) -> Self {
        Self::shell(script)
    }
}

impl From<String> for JobSpec {
    fn from(script: String) -> Self {
        Self::shell(script)
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

fn is_variable_name(name: &OsStr) -> bool {
    !name.is_empty() && !name.as_encoded_bytes().contains(&b'=') && !has_nul(name)
}

fn has_nul(text: &OsStr) -> bool {
    memchr::memchr(0, text.as_encoded_bytes()).is_some()
}

fn invalid(message: impl Into<String>) -> Result<()> {
    Err(ErrorKind::InvalidArgument.error(message))
}
