//! Who starts a job: a client's settings, and the process that it runs in.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use educe::Educe;

use crate::environment::{compare_names, debug_names};
use crate::protocol::fields::{apply, portable, request};
use crate::redact::Redaction;
use crate::{EnvPolicy, ErrorKind, JobSpec, Result, Secret};

/// Environment variables. Of two with the same name, the later counts.
pub type Environment = Vec<(OsString, OsString)>;

/// A client, or the host in its role as one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Starter {
    /// What it asks of all its jobs.
    pub settings: ClientSettings,
    /// Its process.
    pub origin: Arc<Origin>,
}

/// A client's settings. They travel with each start, and apply where the job runs.
#[apply(request)]
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ClientSettings {
    /// Starts that give the same name share their persisted state.
    pub name: String,
    /// Where jobs start until one has persisted its directory.
    pub cwd: Option<OsString>,
    /// Take the environment from the user's login shell.
    pub login: bool,
    /// What runs a script.
    pub shell: Option<OsString>,
    /// A script to run when the job ends while no call is waiting for it.
    pub on_end: Option<String>,
    /// The timeout of a job that names none.
    pub timeout: Option<Duration>,
    /// A pattern. Each job whose command matches is heavy.
    pub heavy_if: Option<String>,
    /// Variables for each job. A job's own wins.
    pub env: Vec<(OsString, OsString)>,
    /// Variables that no job gets, unless its own `env` has them.
    pub env_remove: Vec<OsString>,
    /// Labels for each job. They win over a job's own.
    pub labels: BTreeMap<String, String>,
    /// Which variables jobs inherit.
    pub env_policy: EnvPolicy,
    /// A command that every job runs under.
    pub wrap: Vec<OsString>,
    /// If there are any, jobs can write only there, in the temporary directory and to devices. A
    /// relative one starts from `cwd`.
    pub confine: Vec<OsString>,
    /// How far the secrets among variables are masked.
    pub redaction: Redaction,
    /// Mask these values.
    pub secrets: Vec<Secret>,
    /// The sandbox that its jobs run in. Only a client in the host's own process has one.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub sandbox: Option<SandboxRef>,
}

impl ClientSettings {
    /// Adds to a job what this client gives all of its jobs.
    pub(super) fn complete(&self, spec: &mut JobSpec) {
        spec.timeout = spec.timeout.or(self.timeout);
        spec.labels.extend(self.labels.clone());
        for (name, value) in &self.env {
            let is_own = spec.env.iter().any(|(own, _)| compare_names(own, name).is_eq());
            if !is_own && !spec.removes(name) {
                spec.env.push((name.clone(), value.clone()));
            }
        }
        for name in &self.env_remove {
            if !spec.removes(name) {
                spec.env_remove.push(name.clone());
            }
        }
    }
}

/// Its variables and labels may hold secrets.
impl fmt::Debug for ClientSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientSettings").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A client's sandbox. It never crosses a link, so no other process can claim one.
#[derive(Clone)]
pub struct SandboxRef {
    /// Equal keys mean the same sandbox.
    pub key: Arc<str>,
    /// How the actors start a worker in it.
    pub opener: Arc<dyn Any + Send + Sync>,
}

impl PartialEq for SandboxRef {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for SandboxRef {}

/// The key may be a client's whole configuration.
impl fmt::Debug for SandboxRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sandbox")
    }
}

/// What a job inherits from its starter's process.
#[apply(portable)]
#[derive(Educe, Clone, PartialEq, Eq)]
#[educe(Debug)]
pub struct Origin {
    /// Its directory, or why that cannot be named.
    pub cwd: Result<OsString, String>,
    /// Its environment.
    #[educe(Debug(method = debug_names))]
    pub env: Vec<(OsString, OsString)>,
    /// Its umask, if that is known and may differ from the host's.
    pub umask: Option<u32>,
    /// The user's home, for `~` where the environment has no `HOME`.
    pub home: Option<OsString>,
}

impl Origin {
    /// Adds those of `variables` that it lacks and that `policy` keeps.
    pub fn fill_in(&mut self, variables: &[(OsString, OsString)], policy: crate::EnvPolicy) {
        for (name, value) in variables {
            let is_set = self.env.iter().any(|(own, _)| crate::compare_names(own, name).is_eq());
            if !is_set && policy.keeps(name, value) {
                self.env.push((name.clone(), value.clone()));
            }
        }
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self { cwd: Err("none was given".into()), env: Vec::new(), umask: None, home: None }
    }
}

impl Origin {
    /// A variable's value, unless that is empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        value_of(&self.env, name).filter(|value| !value.is_empty())
    }

    /// Follows paths from its directory, and gives an absolute one. A leading `~` is the user's home.
    pub fn resolve<'a>(&self, steps: impl IntoIterator<Item = &'a OsString>) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        for step in steps.into_iter().map(Path::new) {
            match step.strip_prefix("~") {
                Ok(rest) => path = self.home()?.join(rest),
                Err(_) => path.push(step),
            }
        }
        let base = match &self.cwd {
            _ if path.is_absolute() => Path::new(""),
            Ok(cwd) => Path::new(cwd),
            Err(cause) => {
                return Err(ErrorKind::SpawnFailed.error(format!(
                    "the caller's own directory cannot be used, and may have been deleted: {cause}; \
                     give an absolute cwd"
                )));
            }
        };
        Ok(base.join(path).components().collect())
    }

    fn home(&self) -> Result<&Path> {
        self.variable("HOME").or(self.home.as_deref()).map(Path::new).ok_or_else(|| {
            ErrorKind::SpawnFailed
                .error("~ stands for no directory, as HOME is not set: give an absolute cwd")
        })
    }
}

pub(super) fn value_of<'a>(env: &'a Environment, name: &str) -> Option<&'a OsStr> {
    let is_it = |(other, _): &&(OsString, OsString)| compare_names(other, name.as_ref()).is_eq();
    env.iter().rfind(is_it).map(|(_, value)| value.as_os_str())
}
