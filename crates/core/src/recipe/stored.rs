//! The part of a recipe that may go to the disk, so that a later session can start the job again.

use std::ffi::OsString;

use super::{COMMAND_KEPT, Recipe, directory};
use crate::JobSpec;
use crate::protocol::fields::{apply, portable};

/// How to start a job of an earlier session again. It holds no value of a variable, and no secret.
#[apply(portable)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoredStart {
    /// By asking for this job, which has an absolute directory.
    Job(Box<JobSpec>),
    /// By bringing its stack up.
    Stack {
        /// The stack's file.
        file: OsString,
        /// The names in the job's `env`. The file must still give all of them.
        variables: Vec<OsString>,
        /// It had asked to leave the sandbox.
        unsandboxed: bool,
    },
    /// It cannot be, for the reason in this clause.
    Impossible(String),
}

impl StoredStart {
    /// The reason for a job that was given variables.
    pub const HAD_ENV: &str = "it had an env, which is never stored";
}

impl Recipe {
    /// What is stored of it.
    pub fn stored_start(&self) -> StoredStart {
        let impossible = |why: &str| StoredStart::Impossible(why.into());
        let mut spec = self.spec_for_restart();
        // The client that starts it again adds its own.
        spec.env.retain(|variable| !self.settings().env.contains(variable));
        // A state's directory is stored as the job's own.
        if self.inheritance.state.as_ref().is_some_and(|it| !it.is_only_directory()) {
            return impossible("it started from a persisted state, which is never stored");
        }
        if let Some(file) = spec.stack {
            // Its file cannot remove a variable, so the job would get that back.
            if spec.env_remove.iter().any(|name| !self.settings().env_remove.contains(name)) {
                return impossible(StoredStart::HAD_ENV);
            }
            let variables = spec.env.into_iter().map(|(name, _)| name).collect();
            return StoredStart::Stack { file, variables, unsandboxed: spec.unsandboxed };
        }
        if !spec.env.is_empty() {
            return impossible(StoredStart::HAD_ENV);
        }
        if spec.input.is_some() {
            return impossible("it had an input, which is never stored");
        }
        let command = spec.command.line();
        if command.len() > COMMAND_KEPT {
            return impossible("its command has more than 4 KiB, and was cut where it is stored");
        }
        let texts = [
            ("command", Some(&command)),
            ("until_ok", spec.ready.until_ok.as_ref()),
            ("until", spec.ready.until.as_ref()),
            ("alert", spec.alert.as_ref()),
        ];
        if let Some((what, _)) = texts.iter().find(|it| it.1.is_some_and(|it| self.has_secret(it)))
        {
            return impossible(&format!(
                "its {what} holds a secret, which is masked and never stored"
            ));
        }
        spec.labels.values_mut().for_each(|value| self.secrets.mask(value));
        let asked_for = directory(&self.inheritance.starter, self.base.as_ref(), &spec);
        spec.cwd = Some(asked_for.unwrap_or_else(|_| self.directory.clone()).into());
        // It had nothing persisted. With `persist`, `fresh` would wipe that of the later session.
        spec.fresh = !spec.persist;
        StoredStart::Job(Box::new(spec))
    }

    fn has_secret(&self, text: &str) -> bool {
        let mut masked = text.to_owned();
        self.secrets.mask(&mut masked);
        masked != text
    }
}
