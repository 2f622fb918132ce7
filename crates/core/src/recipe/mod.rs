//! How a job runs, decided once.
//!
//! [`Recipe::new`] is a pure function of the call, the settings of its client and of the host, the
//! persisted state and the login shell. The policy sees the result as a [`Proposal`], the job's actor
//! runs it, a restart repeats it, and the job's record keeps the part that is not secret.

mod compiled;
mod editors;
mod heavy;
mod invocation;
mod masking;
mod ports;
mod protections;
mod sandbox;
mod starter;
mod stored;
mod variables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use compiled::Compiled;
pub use invocation::Invocation;
pub use masking::SessionSecrets;
pub use ports::Ports;
pub use protections::{Confinement, Protections, Wrapper};
pub use sandbox::SandboxVariables;

pub use starter::{ClientSettings, Environment, Origin, SandboxRef, Starter};
pub use stored::StoredStart;

use crate::os_text::os_string;
use crate::protocol::fields::{apply, portable};
use crate::redact::{Redaction, Secrets};
use crate::shell::{EnvChanges, Profile, ShellKind, ShellState};
use crate::text::Pattern;
use crate::{Command, EnvFile, ErrorKind, JobInfo, JobRef, JobSpec, Result};

/// How much of its command line a job's record keeps.
const COMMAND_KEPT: usize = 4096;
/// The longest directory, which is also the longest path that Linux takes.
const MOST_CWD_BYTES: usize = 4096;

/// A job as it would run, for a policy to approve. If it runs, it is these very scripts, in this
/// very directory.
#[apply(portable)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proposal {
    /// The job. For a restart it is the spec of the earlier run.
    pub spec: JobSpec,
    /// The script of its `until_ok`, as a job of its own.
    pub probe: Option<JobSpec>,
    /// The absolute directory where it starts, after any persisted `cd`, on the machine where it runs.
    pub directory: PathBuf,
    /// Its `env_file`. The job and its probe get these variables, whatever the file has by then.
    pub env_file: Option<EnvFile>,
    /// Whether approving it lets it out of its caller's sandbox.
    pub leaves_sandbox: bool,
    /// Where a relative `cwd` starts. This is kept, since another job may persist a new directory
    /// while the policy decides.
    base: Option<OsString>,
}

impl Proposal {
    /// The job, and then its probe.
    #[doc(hidden)]
    pub fn specs_mut(&mut self) -> impl Iterator<Item = &mut JobSpec> {
        [&mut self.spec].into_iter().chain(&mut self.probe)
    }
}

/// What a job inherits. All jobs of a call share it, and a restart keeps it.
#[derive(Clone, Default)]
pub struct Inheritance {
    /// The client that first started the job.
    pub starter: Starter,
    /// What that client's login shell adds.
    pub login: Option<Arc<Profile>>,
    /// What its earlier jobs had persisted.
    pub state: Option<Arc<ShellState>>,
}

/// All that a recipe is made of, beside the job that was asked for.
pub struct Sources<'a> {
    /// What the job inherits.
    pub inheritance: &'a Arc<Inheritance>,
    /// The host, if the call comes from another process.
    pub host: Option<&'a Starter>,
    /// The recipe that a restart repeats.
    pub earlier: Option<&'a Recipe>,
    /// The client that makes this call.
    pub caller: &'a Starter,
}

/// All that decides how one job runs. It holds the starter's environment, so it stays in memory.
#[derive(Clone)]
pub struct Recipe {
    /// The job, as the policy allowed it.
    pub spec: JobSpec,
    /// The job as it was asked for, if the policy or its port changed it.
    asked: Option<Box<JobSpec>>,
    /// The script of its `until_ok`, as the policy allowed it.
    probe: Option<Box<JobSpec>>,
    /// Where a relative `cwd` starts, if not in the starter's own directory.
    base: Option<OsString>,
    /// The absolute directory where it starts.
    pub directory: PathBuf,
    /// Its `env_file`. Unless a policy has approved the variables, they are yet to be read.
    pub env_file: Option<EnvFile>,
    /// Whether a policy has approved it.
    is_approved: bool,
    /// Its environment, before its own variables.
    pub inheritance: Arc<Inheritance>,
    /// The same, with any persisted state that it does not get. It could still print those secrets.
    known: Arc<Inheritance>,
    /// The TCP ports that it is given. Until they are assigned, a restart has those of its last run.
    pub ports: Ports,
    /// What limits it.
    pub protections: Protections,
    /// Whether it asks to run outside its caller's sandbox.
    leaves_sandbox: bool,
    /// Whether it waits for one of the home's places for heavy jobs.
    pub is_heavy: bool,
    /// The tickets of the heavy jobs that its caller runs in.
    pub heavy_starters: Vec<uuid::Uuid>,
    /// What is masked in all that is kept or shown of it.
    pub secrets: Secrets,
    session_secrets: Arc<SessionSecrets>,
    /// The `until` of its condition.
    pub ready_pattern: Option<Pattern>,
    /// Its `alert`.
    pub alert_pattern: Option<Pattern>,
}

impl Recipe {
    /// The recipe of the job `asked`, or of what a policy has `approved` in its place.
    pub fn new(
        mut asked: JobSpec,
        mut approved: Option<Proposal>,
        sources: &Sources<'_>,
        compiled: &mut Compiled,
    ) -> Result<Self> {
        let mut inheritance = sources.inheritance.clone();
        if asked.fresh {
            Arc::make_mut(&mut inheritance).state = None;
        }
        sources.caller.settings.complete(&mut asked);
        let is_approved = approved.is_some();
        let approved_file = approved.as_mut().and_then(|it| it.env_file.take());
        let (spec, asked, probe, base) = match approved {
            Some(Proposal { spec, probe, base, .. }) => {
                let asked = (asked != spec).then(|| Box::new(asked));
                (spec, asked, probe, base)
            }
            None => (asked, None, None, inheritance.base()),
        };
        spec.validate()?;
        let probe = spec.ready.until_ok.as_ref().map(|it| probe.unwrap_or_else(|| spec.beside(it)));
        if let Some(probe) = &probe {
            probe.validate().map_err(|error| error.about("until_ok"))?;
        }

        // A wrapper that is added earlier runs outside those that are added later.
        let mut protections = Protections {
            env_policy: spec.env_policy,
            redaction: Redaction::Off,
            ..Protections::default()
        };
        if let Some(host) = sources.host {
            protections.add(&Protections::of_host(host)?);
        }
        if let Some(earlier) = sources.earlier {
            protections.add(&earlier.protections);
        }
        protections.add(&Protections::of(sources.caller)?);
        // The caller knows its sandbox as it is now, and only it can ask to leave that.
        if let Some(own) = &sources.caller.settings.sandbox {
            let leaves = spec.unsandboxed && is_approved;
            protections.sandbox = (!leaves).then(|| own.clone());
            // A function or a PATH that a sandboxed job has persisted would run unseen by the policy.
            if leaves && let Some(state) = &mut Arc::make_mut(&mut inheritance).state {
                let mut bare = ShellState::default();
                (bare.cwd, bare.umask) = (state.cwd.clone(), state.umask);
                *state = Arc::new(bare);
            }
        }

        let directory = directory(&inheritance.starter, base.as_ref(), &spec)?;
        let env_file = env_file_path(&inheritance.starter, &directory, &spec)?.map(|path| {
            approved_file.filter(|it| it.path == path).unwrap_or_else(|| EnvFile::unread(path))
        });
        let alert = spec.alert.as_deref().map(|source| compiled.pattern(source));
        let recipe = Self {
            directory,
            env_file: None,
            is_approved,
            secrets: Secrets::default(),
            session_secrets: compiled.secrets.clone(),
            ready_pattern: spec
                .ready
                .until
                .as_deref()
                .map(|it| compiled.pattern(it))
                .transpose()?,
            alert_pattern: alert.transpose().map_err(|error| error.about("alert"))?,
            probe: probe.map(Box::new),
            ports: sources.earlier.map(|earlier| earlier.ports.clone()).unwrap_or_default(),
            is_heavy: heavy::is_heavy(&spec, sources, compiled)?,
            heavy_starters: heavy::starters(sources),
            leaves_sandbox: spec.unsandboxed && sources.caller.settings.sandbox.is_some(),
            spec,
            asked,
            base,
            inheritance,
            known: sources.earlier.map_or(sources.inheritance, |it| &it.known).clone(),
            protections,
        };
        Ok(recipe.with_env_file(env_file))
    }

    /// The same recipe with these variables from its `env_file`, and with their secrets masked.
    pub fn with_env_file(self, env_file: Option<EnvFile>) -> Self {
        let Self { protections, spec, known, .. } = &self;
        let mut from_file = env_file.as_ref().map(|it| it.variables.clone()).unwrap_or_default();
        if let Some(file) = env_file.as_ref().filter(|file| file.has_references()) {
            let inherited = self.referable(spec, &self.directory, &SandboxVariables::default());
            from_file.extend(file.variables_for(spec, &self.ports.variables(), &inherited));
        }
        let inherited = || known.known_variables();
        let secrets =
            self.session_secrets.of_job(protections, spec, &from_file, known.sources(), inherited);
        Self { env_file, secrets, ..self }
    }

    /// The file that an automatic restart reads again. No policy is asked about such a restart, so a
    /// job that one has approved keeps the variables that it saw.
    pub fn env_file_to_read_again(&self) -> Option<&Path> {
        self.env_file.as_ref().filter(|_| !self.is_approved).map(|file| &*file.path)
    }

    /// What is masked for the starter of a piped job, if that is less than the log has masked.
    pub fn secrets_for_exact_reader(&self) -> Option<Secrets> {
        let named = || Secrets::of_needles(Vec::new(), &self.protections.secrets, None, &[]);
        (self.protections.redaction == Redaction::Usual).then(named)
    }

    /// What a policy is shown.
    pub fn proposal(&self) -> Proposal {
        Proposal {
            spec: self.spec.clone(),
            probe: self.probe.as_deref().cloned(),
            directory: self.directory.clone(),
            env_file: self.env_file.clone(),
            leaves_sandbox: self.leaves_sandbox,
            base: self.base.clone(),
        }
    }

    /// The job to ask for in order to start this one again. It is as it was before the policy changed
    /// it, since the policy sees it again.
    pub fn spec_for_restart(&self) -> JobSpec {
        let mut spec = self.asked.as_deref().unwrap_or(&self.spec).clone();
        spec.replace = spec.name.is_some();
        // A dependency given by id has already finished, so a restart does not wait for it again.
        spec.after.retain(|job| matches!(job, JobRef::Name(_)));
        spec.queue.take_if(|queue| queue.is_of_batch());
        spec
    }

    /// Whether a job of this recipe runs just as one of the other would. What they inherit does not
    /// count, nor does what differs from call to call.
    pub fn runs_as(&self, other: &Self) -> bool {
        let lasting = |spec: &JobSpec| {
            let mut spec = spec.clone();
            spec.labels.clear();
            spec.queue.take_if(|queue| queue.is_of_batch());
            spec
        };
        lasting(&self.spec) == lasting(&other.spec)
            && self.directory == other.directory
            && self.env_file == other.env_file
            && self.ports == other.ports
    }

    /// The settings of the client that first started it.
    pub fn settings(&self) -> &ClientSettings {
        &self.inheritance.starter.settings
    }

    /// Whether it starts in a directory that an earlier job persisted.
    pub fn is_in_persisted_directory(&self) -> bool {
        self.inheritance.persisted_directory().is_some() && self.spec.cwd.is_none()
    }

    /// Refuses `persist` in a shell whose state cannot be saved. `usual` is this system's shell.
    pub fn check_shell(&self, usual: ShellKind) -> Result<()> {
        if self.spec.persist && self.shell_kind(&self.spec, usual) == ShellKind::Other {
            return Err(ErrorKind::Unsupported.error(format!(
                "persist works in {}, and commands are set to run in {:?}: give cwd and env instead",
                if cfg!(windows) { "bash and PowerShell" } else { "bash and sh" },
                self.settings().shell.clone().unwrap_or_default()
            )));
        }
        Ok(())
    }

    /// Refuses a job that asks to leave its sandbox, and may not.
    pub fn check_sandbox(&self) -> Result<()> {
        if self.spec.unsandboxed && self.protections.sandbox.is_some() {
            return Err(ErrorKind::Denied.error(
                "nothing ran: unsandboxed takes a call by the sandbox's own client, and a policy \
                 that approves it. Have that client start the job, or start its command without \
                 unsandboxed to run it in the sandbox",
            ));
        }
        Ok(())
    }

    /// Fills in the part of a job's record that comes from its recipe. None of it is secret.
    pub fn describe(&self, info: &mut JobInfo) {
        let spec = &self.spec;
        info.command = spec.command.line();
        self.secrets.mask(&mut info.command);
        if info.command.len() > COMMAND_KEPT {
            info.command.truncate(info.command.ceil_char_boundary(COMMAND_KEPT));
            info.command.push('…');
        }
        info.name.clone_from(&spec.name);
        info.stack = spec.stack.clone().map(Into::into);
        info.labels.clone_from(&spec.labels);
        info.labels.values_mut().for_each(|value| self.secrets.mask(value));
        info.cwd.clone_from(&self.directory);
        info.sandboxed = self.protections.sandbox.is_some();
        info.port = self.ports.own;
        info.hidden = spec.hidden;
        info.split = spec.split;
        info.pty = spec.pty.is_some();
        info.interactive = spec.stdin || info.pty;
    }

    /// The language of a command, which is `Other` for a program and its arguments.
    fn shell_kind(&self, spec: &JobSpec, usual: ShellKind) -> ShellKind {
        match (&spec.command, &self.settings().shell) {
            (Command::Shell(_), Some(shell)) => ShellKind::of(shell),
            (Command::Shell(_), None) => usual,
            (Command::Sh(_), _) => ShellKind::Sh,
            (Command::Argv(_), _) => ShellKind::Other,
        }
    }
}

/// It holds the starter's environment, which is not for logs.
impl std::fmt::Debug for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recipe").field("spec", &self.spec).finish_non_exhaustive()
    }
}

impl Inheritance {
    /// The starter's variables, and what its login shell adds.
    pub fn variables(&self) -> Environment {
        self.with_login(self.starter.origin.env.clone())
    }

    /// These variables, and what the starter's login shell adds.
    pub fn with_login(&self, mut variables: Environment) -> Environment {
        if let Some(login) = &self.login {
            login.fill_in(&mut variables);
        }
        variables
    }

    /// The variables that earlier jobs have exported and persisted.
    fn persisted_variables(&self) -> Environment {
        let mut variables = Environment::new();
        if let Some(state) = &self.state {
            apply_changes(&state.env, &mut variables);
        }
        variables
    }

    /// The directory that earlier jobs have persisted, unless it is gone.
    pub fn persisted_directory(&self) -> Option<&[u8]> {
        self.state.as_ref().map(|state| &state.cwd[..]).filter(|cwd| !cwd.is_empty())
    }

    /// All that [`known_variables`](Self::known_variables) reads.
    fn sources(&self) -> Vec<masking::Source> {
        let mut sources: Vec<masking::Source> = vec![self.starter.origin.clone()];
        sources.extend(self.login.clone().map(|login| login as masking::Source));
        sources.extend(self.state.clone().map(|state| state as masking::Source));
        sources
    }

    /// Every variable that the job could come across. A secret counts even if the job does not get it.
    fn known_variables(&self) -> Environment {
        let mut variables = self.starter.origin.env.clone();
        variables.extend(self.with_login(Environment::new()));
        variables.extend(self.state.iter().flat_map(|state| state.variables()));
        variables
    }

    /// The persisted directory, or else the one that the client's settings name.
    fn base(&self) -> Option<OsString> {
        let persisted = self.persisted_directory().map(|cwd| os_string(cwd.into()));
        persisted.or_else(|| self.starter.settings.cwd.clone())
    }
}

fn directory(starter: &Starter, base: Option<&OsString>, spec: &JobSpec) -> Result<PathBuf> {
    let directory = starter.origin.resolve(base.into_iter().chain(&spec.cwd))?;
    match directory.as_os_str().len() {
        ..=MOST_CWD_BYTES => Ok(directory),
        bytes => Err(ErrorKind::Limit.error(format!(
            "cwd has {bytes} bytes, and the limit is 4 KiB: give the path of a directory"
        ))),
    }
}

fn env_file_path(starter: &Starter, directory: &Path, spec: &JobSpec) -> Result<Option<PathBuf>> {
    let resolve = |file| starter.origin.resolve([&directory.into(), file]);
    spec.env_file.as_ref().map(resolve).transpose()
}

fn apply_changes(changes: &EnvChanges, env: &mut Environment) {
    env.retain(|(name, _)| !changes.contains_key(name.as_encoded_bytes()));
    for (name, value) in changes {
        if let Some(value) = value {
            env.push((os_string(name.clone()), os_string(value.clone())));
        }
    }
}
