//! What a sandbox does to a job's environment variables.

use std::ffi::OsString;

use super::starter::{Environment, value_of};
use crate::EnvPolicy;
use crate::shell::OF_PROCESS;

/// How the environment inside a sandbox differs from the host's.
#[derive(Default)]
pub struct SandboxVariables {
    withheld: Vec<OsString>,
    set: Environment,
    /// The sandbox was given the variables of the login shell, so `set` has those that it lets in.
    pub(super) covers_login: bool,
}

impl SandboxVariables {
    /// Compares the host's environment with the worker's.
    pub fn new(outside: &Environment, mut inside: Environment, covers_login: bool) -> Self {
        let names = outside.iter().map(|(name, _)| name.clone());
        let mut withheld: Vec<OsString> =
            names.filter(|name| inside.iter().all(|(other, _)| other != name)).collect();
        withheld.retain(|name| !OF_PROCESS.iter().any(|own| name == own));
        inside.retain(|(name, value)| {
            !OF_PROCESS.iter().any(|own| name == own)
                && value_of(outside, &name.to_string_lossy()) != Some(value)
        });
        Self { withheld, set: inside, covers_login }
    }

    pub(super) fn apply(&self, variables: &mut Environment) {
        variables.retain(|(name, _)| !self.withheld.contains(name));
        variables.extend(self.set.iter().cloned());
    }

    /// Whether a job keeps this variable under `policy`. Without its sandbox's proxy it would have
    /// no network, so that stays under any.
    pub(super) fn keeps(&self, policy: EnvPolicy, variable: &(OsString, OsString)) -> bool {
        let (name, value) = variable;
        let is_proxy = || name.to_string_lossy().to_ascii_lowercase().ends_with("_proxy");
        policy.keeps(name, value) || (is_proxy() && self.set.contains(variable))
    }
}
