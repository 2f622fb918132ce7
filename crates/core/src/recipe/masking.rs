//! Finds the secrets of a session's jobs, and keeps them for as long as their sources stay the same.

use std::any::Any;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::{Arc, Mutex};

use super::protections::Protections;
use super::starter::Environment;
use crate::lock::locked;
use crate::redact::{Needle, Redaction, Secrets, SharedSecrets, generated_assignments, needles_of};
use crate::{JobSpec, Secret};

/// How many different sources are remembered. Each client of a session has its own.
const MOST_KNOWN: usize = 8;

/// Something that a job inherits variables from. It never changes, so its address stands for it.
pub(super) type Source = Arc<dyn Any + Send + Sync>;

/// What one session knows of secrets.
#[derive(Default)]
pub struct SessionSecrets {
    shared: Arc<SharedSecrets>,
    /// The newest is first.
    known: Mutex<VecDeque<Known>>,
}

/// Secrets, and all that they were found in.
struct Known {
    sources: Vec<Source>,
    given: Vec<Needle>,
    named: Vec<Secret>,
    secrets: Secrets,
}

impl SessionSecrets {
    /// What these protections mask for this job. The session's other jobs mask the secrets of its
    /// `env` and its `env_file` from now on. `inherited` gives the variables of `sources`.
    pub(super) fn of_job(
        &self,
        protections: &Protections,
        spec: &JobSpec,
        from_file: &[(OsString, OsString)],
        sources: Vec<Source>,
        inherited: impl FnOnce() -> Environment,
    ) -> Secrets {
        let mut given = Vec::new();
        for (name, value) in from_file.iter().chain(&spec.env) {
            let needles = needles_of([(name, value)]);
            self.shared.add(&needles);
            given.extend(needles);
        }
        let named = &protections.secrets;
        if protections.redaction == Redaction::Off {
            return Secrets::of_needles(Vec::new(), named, None, &[]);
        }
        for script in [&spec.command.line()].into_iter().chain(&spec.ready.until_ok) {
            given.extend(needles_of(generated_assignments(script)));
        }
        let mut known = locked(&self.known);
        let is_same = |it: &&Known| {
            it.sources.len() == sources.len()
                && it.sources.iter().zip(&sources).all(|(a, b)| Arc::ptr_eq(a, b))
                && it.given == given
                && it.named == *named
        };
        if let Some(same) = known.iter().find(is_same) {
            return same.secrets.clone();
        }
        let needles = [needles_of(inherited()), given.clone()].concat();
        let earlier: Vec<&Secrets> = known.iter().map(|it| &it.secrets).collect();
        let secrets = Secrets::of_needles(needles, named, Some(self.shared.clone()), &earlier);
        known.push_front(Known { sources, given, named: named.clone(), secrets: secrets.clone() });
        known.truncate(MOST_KNOWN);
        secrets
    }
}
