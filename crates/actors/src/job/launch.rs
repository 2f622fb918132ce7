//! What a job starts from, and how that becomes a program for the platform.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use chrono::Utc;
use jobwarden_core::hint::Circumstances;
use jobwarden_core::protocol::{ClientSettings, Origin};
use jobwarden_core::redact::Secrets;
use jobwarden_core::schedule::{Dependency, Plan};
use jobwarden_core::shell::{self, EnvChanges, Prepared, ShellKind, ShellState};
use jobwarden_core::{
    Command, Containment, Error, ErrorKind, JobId, JobInfo, JobSpec, Reason, Result, SessionName,
    Wait, job_environment,
};
use jobwarden_process::{Program, Stdio, os_string, usual_shell};
use uuid::Uuid;

use super::output::Bookmark;
use crate::alert::AlertSearch;
use crate::clients::{Client, Login};
use crate::engine::Engine;

/// How much of its command line a job's record keeps.
const COMMAND_KEPT: usize = 4096;

/// The longest directory, which is also the longest path that Linux takes.
const MOST_CWD_BYTES: usize = 4096;

type Environment = Vec<(OsString, OsString)>;

/// Counts the calls that wait for one job.
#[derive(Default)]
pub(crate) struct Waiters(Arc<()>);

impl Waiters {
    /// The call counts until this is dropped.
    pub fn join(&self) -> Arc<()> {
        self.0.clone()
    }

    pub fn has_any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// A start that has been checked and allowed.
#[derive(Clone)]
pub(crate) struct Launch {
    pub spec: JobSpec,
    /// The spec before a policy changed it.
    pub asked: Option<Box<JobSpec>>,
    /// Its `until_ok`, as the policy allowed it.
    pub probe: Option<Box<JobSpec>>,
    /// The conditions of its start, any of which makes it ready.
    pub readiness: Wait,
    pub after: Vec<Dependency>,
    /// The earlier run of the same job, and how many runs have failed in a row.
    pub previous: Option<JobId>,
    pub restarts: u32,
    pub alert: Option<Arc<AlertSearch>>,
    pub waiters: Arc<Waiters>,
    /// The client that made this start. One that starts another's job again keeps that one's settings.
    pub caller_name: String,
    /// The starter's surroundings, if they are not this process's.
    pub origin: Option<Arc<Origin>>,
    pub settings: ClientSettings,
    pub client: Arc<Client>,
    /// The client's state as it was at the call.
    pub state: Option<Arc<ShellState>>,
    pub login: Option<Arc<Login>>,
    pub circumstances: Circumstances,
    /// What is masked in all that is kept or shown of the job.
    pub secrets: Secrets,
    /// The place of a waiter that must see the output from its first byte.
    pub bookmark: Option<Weak<Bookmark>>,
    /// The starter reads every byte, and the job waits for it.
    pub piped: bool,
}

/// How a sentence names a job, such as `j3` or `j3 (db)`.
pub(crate) fn label(id: JobId, launch: Option<&Launch>) -> String {
    let name = launch.and_then(|launch| launch.spec.name.as_ref());
    name.map_or_else(|| id.to_string(), |name| format!("{id} ({name})"))
}

impl Launch {
    /// Whether callers may see it `queued`.
    pub fn may_queue(&self) -> bool {
        !self.after.is_empty() || self.spec.queue.is_some() || self.restarts > 0
    }

    pub fn plan(&self) -> Plan {
        Plan {
            name: self.spec.name.clone(),
            replace: self.spec.replace,
            previous: self.previous,
            after: self.after.clone(),
            queue: self.spec.queue.clone(),
            has_condition: self.readiness.has_condition(),
            restarts: self.restarts,
            restarts_left: self.spec.restart.saturating_sub(self.restarts),
            has_room: !self.may_queue(),
        }
    }

    /// The run that follows this one, which has failed as the job `id`.
    pub fn next_run(&self, id: JobId) -> Self {
        let mut next = self.clone();
        next.previous = Some(id);
        next.restarts += 1;
        next.circumstances.restarts = next.restarts < self.spec.restart;
        next.spec.replace = false;
        next.after.clear();
        next.alert = self.alert.as_ref().map(|it| Arc::new(AlertSearch::new(it.pattern.clone())));
        next.waiters = Arc::default();
        next.bookmark = None;
        next.piped = false;
        next
    }

    /// The start of its `until_ok`, in the same surroundings.
    pub fn of_probe(&self) -> Self {
        Self { spec: self.probe.as_deref().unwrap_or(&self.spec).clone(), ..self.clone() }
    }

    /// Whether its output can tell that it is ready, which takes no polling.
    pub fn shows_readiness(&self) -> bool {
        self.readiness.until.is_some() || self.readiness.until_quiet.is_some()
    }

    /// Whether a wait that ended for `reason` has met a condition of its start.
    pub fn is_ready_by(&self, wait: &Wait, reason: Reason) -> bool {
        match reason {
            Reason::Pattern => wait.until == self.readiness.until,
            Reason::Port => wait.until_port == self.readiness.until_port,
            Reason::Quiet => wait.until_quiet == self.readiness.until_quiet,
            reason => reason == Reason::Ok,
        }
    }

    /// The job before it has a process.
    pub fn describe(
        &self,
        engine: &Engine,
        session: SessionName,
        id: JobId,
        uuid: Uuid,
    ) -> JobInfo {
        let spec = &self.spec;
        let mut info = JobInfo::new(id, uuid, session, Utc::now());
        info.command = spec.command.line();
        self.secrets.mask(&mut info.command);
        if let Some((cut, _)) = info.command.char_indices().find(|(at, _)| *at >= COMMAND_KEPT) {
            info.command = format!("{}…", &info.command[..cut]);
        }
        info.name.clone_from(&spec.name);
        info.labels.clone_from(&spec.labels);
        for value in info.labels.values_mut() {
            self.secrets.mask(value);
        }
        info.cwd = self.directory().unwrap_or_default();
        info.restarts = self.restarts;
        info.split = spec.split;
        info.pty = spec.pty.is_some();
        info.interactive = spec.stdin || info.pty;
        info.containment =
            if spec.release { Containment::Group } else { engine.platform.containment() };
        info.log_path = engine.store.files(id).log();
        info
    }

    /// Refuses a directory that is too long for a record, wherever its parts came from.
    pub fn check_directory(&self) -> Result<()> {
        let given = self.spec.cwd.as_ref().map_or(0, |cwd| cwd.len());
        let bytes = self.directory().map_or(given, |whole| whole.as_os_str().len());
        if bytes > MOST_CWD_BYTES {
            return Err(ErrorKind::Limit.error(format!(
                "cwd has {bytes} bytes, and the limit is 4 KiB: give the path of a directory"
            )));
        }
        Ok(())
    }

    /// The language of its command, which is `Other` for a program and its arguments.
    pub fn shell_kind(&self) -> ShellKind {
        match (&self.spec.command, &self.settings.shell) {
            (Command::Shell(_), Some(shell)) => ShellKind::of(shell),
            (Command::Shell(_), None) => {
                usual_shell().map_or(ShellKind::Sh, |shell| ShellKind::of(shell.as_os_str()))
            }
            (Command::Sh(_), _) => ShellKind::Sh,
            _ => ShellKind::Other,
        }
    }

    /// The starter's variables, and those of its login shell.
    pub fn inherited(&self) -> Environment {
        let mut inherited = match &self.origin {
            Some(origin) => origin.env.clone(),
            None => std::env::vars_os().collect(),
        };
        if let Some(login) = &self.login {
            apply(&login.changes, &mut inherited);
        }
        inherited
    }

    /// What its settings ask to mask. A variable counts even if the job does not get it.
    pub fn find_secrets(&self) -> Secrets {
        let mut variables = Environment::new();
        if self.settings.redact {
            if let Some(state) = &self.state {
                apply(&state.env, &mut variables);
            }
            variables.extend(self.inherited());
            variables.extend_from_slice(&self.spec.env);
        }
        Secrets::new(variables, &self.settings.secrets)
    }

    /// The program, which writes its last state to the named pipe `save_to`.
    pub fn into_program(self, save_to: Option<&Path>) -> Result<Program> {
        let (cwd, kind) = (self.directory()?, self.shell_kind());
        let writable = self.writable(save_to)?;
        let mut inherited = self.inherited();
        // Neither the call nor an earlier job gets to choose what a wrapper's name means.
        let search_path = value_of(&inherited, "PATH").map(OsStr::to_owned);
        let Self { mut spec, settings, state, origin, .. } = self;
        if spec.cwd.is_some() || settings.cwd.is_some() || state.is_some() {
            inherited.push(("PWD".into(), cwd.clone().into()));
        }
        let own_env = spec.env.clone();
        if let Some(state) = &state {
            // What a job has set counts as the call's own variables do, only less.
            inherited.retain(|(name, _)| !state.env.contains_key(name.as_encoded_bytes()));
            let mut persisted = Environment::new();
            apply(&state.env, &mut persisted);
            persisted.retain(|(name, _)| !spec.removes(name));
            spec.env = persisted;
            spec.env.extend_from_slice(&own_env);
        }
        let mut program =
            Program::new(spec.command.clone(), cwd, job_environment(&spec, inherited));

        if let Command::Shell(script) | Command::Sh(script) = &mut program.command
            && kind != ShellKind::Other
        {
            // The hang-up at the shell's exit would reach `nohup` before that has ignored it.
            if cfg!(unix)
                && spec.pty.is_some()
                && script.split_whitespace().any(|word| word == "nohup")
            {
                script.insert_str(0, "trap '' HUP; ");
            }
            let save_to = save_to.map(|pipe| pipe.as_os_str().as_encoded_bytes());
            let prepare = if kind == ShellKind::PowerShell {
                shell::prepare_powershell
            } else {
                shell::prepare
            };
            let Prepared { script: prepared, env } =
                prepare(std::mem::take(script), state.as_deref(), &own_env, save_to);
            *script = prepared;
            program
                .env
                .extend(env.into_iter().map(|(name, value)| (name.into(), os_string(value))));
        }
        let pipes = if spec.stdin && spec.stdin_is_terminal {
            Stdio::TerminalInput { split: spec.split }
        } else {
            Stdio::Pipes { stdin: spec.stdin || spec.input.is_some(), split: spec.split }
        };
        program.stdio = spec.pty.map_or(pipes, Stdio::Terminal);
        program.umask = state.map(|state| state.umask).or(origin.and_then(|origin| origin.umask));
        program.release = spec.release;
        program.grace = spec.grace;
        program.shell = settings.shell;
        program.wrap = settings.wrap;
        program.search_path = search_path;
        program.writable = writable;
        Ok(program)
    }

    /// Where the job starts: its own `cwd`, from the persisted directory or else the client's.
    fn directory(&self) -> Result<PathBuf> {
        let persisted = self.state.as_ref().map(|state| os_string(state.cwd.clone()));
        let base = persisted.or_else(|| self.settings.cwd.clone());
        self.resolve(base.iter().chain(&self.spec.cwd))
    }

    /// What a confined job may write to, beside the devices.
    fn writable(&self, save_to: Option<&Path>) -> Result<Option<Vec<PathBuf>>> {
        if self.settings.confine.is_empty() {
            return Ok(None);
        }
        let named = self.settings.confine.iter().map(|dir| self.resolve([dir]));
        let temporary = self.variable("TMPDIR").map(PathBuf::from).filter(|dir| dir.is_dir());
        let others =
            [temporary.unwrap_or_else(|| "/tmp".into())].into_iter().chain(save_to.map(Into::into));
        named.chain(others.map(Ok)).collect::<Result<_>>().map(Some)
    }

    /// Follows paths from the starter's directory. A leading `~` is the user's home.
    fn resolve<'a>(&self, steps: impl IntoIterator<Item = &'a OsString>) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        for step in steps.into_iter().map(Path::new) {
            match step.strip_prefix("~") {
                Ok(rest) => path = self.home().ok_or_else(no_home)?.join(rest),
                Err(_) => path.push(step),
            }
        }
        let base = match &self.origin {
            _ if path.is_absolute() => Ok(PathBuf::new()),
            Some(origin) => origin.cwd.clone().map(PathBuf::from),
            None => std::env::current_dir().map_err(|error| error.to_string()),
        };
        base.map(|base| base.join(path).components().collect()).map_err(|cause| {
            ErrorKind::SpawnFailed.error(format!(
                "the caller's own directory cannot be used, and may have been deleted: {cause}; give an absolute cwd"
            ))
        })
    }

    fn home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
    }

    /// A variable of the starter's that is not empty.
    fn variable(&self, name: &str) -> Option<OsString> {
        let value = match &self.origin {
            Some(origin) => value_of(&origin.env, name).map(OsStr::to_owned),
            None => std::env::var_os(name),
        };
        value.filter(|value| !value.is_empty())
    }
}

fn no_home() -> Error {
    ErrorKind::SpawnFailed
        .error("~ stands for no directory, as HOME is not set: give an absolute cwd")
}

fn value_of<'a>(env: &'a Environment, name: &str) -> Option<&'a OsStr> {
    env.iter()
        .rfind(|(other, _)| jobwarden_core::compare_names(other, name.as_ref()).is_eq())
        .map(|(_, value)| value.as_os_str())
}

fn apply(changes: &EnvChanges, env: &mut Environment) {
    env.retain(|(name, _)| !changes.contains_key(name.as_encoded_bytes()));
    for (name, value) in changes {
        if let Some(value) = value {
            env.push((os_string(name.clone()), os_string(value.clone())));
        }
    }
}

/// It holds the starter's environment, which is not for logs.
impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Launch")
    }
}
