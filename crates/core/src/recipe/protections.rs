//! What limits a job. Protections only add up: nobody's can take another's away.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::starter::{SandboxRef, Starter};
use crate::protocol::fields::{apply, portable};
use crate::redact::Redaction;
use crate::{EnvPolicy, Result, Secret};

/// All that the host and the clients of a job have asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Protections {
    /// The strictest policy on inherited variables.
    pub env_policy: EnvPolicy,
    /// The commands that it runs under, the outermost first.
    pub wrappers: Vec<Wrapper>,
    /// It can write only where each of these allows it.
    pub confinements: Vec<Confinement>,
    /// How far the secrets among its variables are masked.
    pub redaction: Redaction,
    /// Values that are masked in any case.
    pub secrets: Vec<Secret>,
    /// The sandbox that it runs in, with its wrappers and confinements inside.
    pub sandbox: Option<SandboxRef>,
}

/// A command that is given a job's program and arguments to run.
#[apply(portable)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wrapper {
    /// Its program and its own arguments. There is at least the program.
    pub words: Vec<OsString>,
    /// The `PATH` of whoever asked for it, so that nobody else chooses what its name means.
    pub search_path: Option<OsString>,
}

/// Where one client, or the host, lets a job write.
#[apply(portable)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Confinement {
    /// Absolute directories.
    pub directories: Vec<PathBuf>,
    /// Its `TMPDIR`. If that is no directory, the system's own counts.
    pub temporary: Option<PathBuf>,
}

impl Protections {
    /// What this starter asks for, with its paths and names taken as it means them.
    pub fn of(Starter { settings, origin }: &Starter) -> Result<Self> {
        let resolve = |path| origin.resolve(settings.cwd.iter().chain([path]));
        let mut own = Self {
            env_policy: settings.env_policy,
            redaction: settings.redaction,
            secrets: settings.secrets.clone(),
            sandbox: settings.sandbox.clone(),
            ..Self::default()
        };
        if let Some(program) = settings.wrap.first() {
            let mut words = settings.wrap.clone();
            // Left as it is, `./sandbox` would be looked for in whatever directory a call names.
            if Path::new(program).components().count() > 1 {
                words[0] = resolve(program)?.into();
            }
            let search_path = origin.variable("PATH").map(Into::into);
            own.wrappers.push(Wrapper { words, search_path });
        }
        if !settings.confine.is_empty() {
            own.confinements.push(Confinement {
                directories: settings.confine.iter().map(resolve).collect::<Result<_>>()?,
                temporary: origin.variable("TMPDIR").map(Into::into),
            });
        }
        Ok(own)
    }

    /// What a host asks of its clients' jobs. Masking that it has only by default is left to them.
    pub fn of_host(host: &Starter) -> Result<Self> {
        let mut own = Self::of(host)?;
        if own.redaction == Redaction::Usual {
            own.redaction = Redaction::Off;
        }
        Ok(own)
    }

    /// Adds another's protections. Its wrappers run inside these. Sandboxes do not nest, so its
    /// sandbox counts only if there is none yet.
    pub fn add(&mut self, other: &Self) {
        self.env_policy = self.env_policy.max(other.env_policy);
        self.redaction = self.redaction.max(other.redaction);
        self.sandbox = self.sandbox.take().or_else(|| other.sandbox.clone());
        add_new(&mut self.secrets, &other.secrets, PartialEq::eq);
        add_new(&mut self.confinements, &other.confinements, PartialEq::eq);
        // Some sandboxes cannot run inside themselves.
        add_new(&mut self.wrappers, &other.wrappers, |a, b| a.words == b.words);
    }
}

fn add_new<T: Clone>(all: &mut Vec<T>, more: &[T], is_same: impl Fn(&T, &T) -> bool) {
    for item in more {
        if !all.iter().any(|other| is_same(other, item)) {
            all.push(item.clone());
        }
    }
}
