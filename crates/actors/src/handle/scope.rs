//! What one handle of a session adds to every job that it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use jobwarden_core::protocol::ClientSettings;
use jobwarden_core::{JobSpec, compare_names};

use super::Session;

#[derive(Clone, Default)]
pub(super) struct Scope {
    cwd: Option<PathBuf>,
    env: BTreeMap<OsString, OsString>,
    labels: BTreeMap<String, String>,
}

impl Scope {
    pub fn apply(&self, spec: &mut JobSpec, client: &mut ClientSettings) {
        if let Some(cwd) = &self.cwd {
            client.cwd = Some(cwd.into());
        }
        for (name, value) in &self.env {
            if !spec.env.iter().any(|(own, _)| compare_names(own, name).is_eq())
                && !spec.removes(name)
            {
                spec.env.push((name.clone(), value.clone()));
            }
        }
        spec.labels.extend(self.labels.clone());
    }
}

impl Session {
    /// This handle, with another [`Config::cwd`](crate::Config::cwd): its jobs start there, until
    /// one has persisted its directory. Clones that were made earlier stay as they are.
    pub fn with_cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        Arc::make_mut(&mut self.scope).cwd = Some(cwd.into());
        self
    }

    /// This handle, with a variable for each job that it starts. A job's own wins.
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.scope).env.insert(name.into(), value.into());
        self
    }

    /// This handle, with a label for each job that it starts. It wins over a job's own.
    pub fn with_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.scope).labels.insert(key.into(), value.into());
        self
    }

    /// The labels that this handle gives its jobs, masked for a span.
    #[doc(hidden)]
    pub fn span_labels(&self) -> BTreeMap<String, String> {
        self.masked(&self.scope.labels, Vec::new())
    }
}
