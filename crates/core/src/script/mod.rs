//! The scripts that a call would run, and the one reader of their structure.

mod content;
mod program;
mod structure;
mod typed;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use content::Content;
pub(crate) use program::Program;
pub use structure::{Pipeline, SimpleCommand, Structure};
pub use typed::TypedLine;

use crate::redact::Secrets;
use crate::{Command, EnvFile, JobSpec, Proposal};

/// Something that would run, for a client's rules to judge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script {
    /// A script, or a program and its arguments.
    pub command: Command,
    /// The absolute directory where it starts.
    pub directory: PathBuf,
    /// The variables that the call gives it. The secrets of its `env_file` are masked.
    pub env: Vec<(OsString, OsString)>,
    /// It would run outside the client's sandbox.
    pub unsandboxed: bool,
}

/// Every script that these jobs would run, each once. This is what every guard judges.
pub fn scripts(jobs: &[Proposal]) -> Vec<Script> {
    let mut scripts = Vec::new();
    for job in jobs {
        for spec in [&job.spec].into_iter().chain(&job.probe) {
            let from_file = job.env_file.iter().flat_map(|file| masked_variables(file, spec));
            let script = Script {
                command: spec.command.clone(),
                directory: job.directory.clone(),
                env: from_file.chain(spec.env.iter().cloned()).collect(),
                unsandboxed: job.spec.unsandboxed,
            };
            if !scripts.contains(&script) {
                scripts.push(script);
            }
        }
    }
    scripts
}

/// A client shows what it judges, keeps it in its history, and may quote it to its model.
fn masked_variables(file: &EnvFile, spec: &JobSpec) -> Vec<(OsString, OsString)> {
    let variables = file.variables_for(spec, &[], &[]);
    let secrets = Secrets::new(file.variables.iter().chain(&variables).cloned(), &[]);
    let mask = |(name, value): (OsString, OsString)| {
        // A short secret is masked only beside its name.
        let mut pair = format!("{}={}", name.display(), value.display());
        secrets.mask(&mut pair);
        (name, pair.split_once('=').map_or(&*pair, |(_, value)| value).into())
    };
    variables.into_iter().map(mask).collect()
}

impl Script {
    /// What a shell in the directory `from` would have to be given to do the same.
    pub fn line(&self, from: Option<&Path>) -> String {
        let step = |program: &str, word: OsString| Command::Argv(vec![program.into(), word]).line();
        let mut steps = Vec::new();
        if from != Some(&self.directory) {
            steps.push(step("cd", self.directory.clone().into()));
        }
        for (name, value) in &self.env {
            steps.push(step("export", [name.as_os_str(), value].join("=".as_ref())));
        }
        steps.push(self.command.line());
        steps.join(" && ")
    }
}

/// The separate commands of a script, for rules that match one command at a time.
///
/// A script that cannot be parsed counts as one unknown command. Whatever could be a command within
/// it is listed as well, so that a rule which forbids that still applies.
pub fn separate_commands(script: &str) -> Vec<String> {
    if let Some(structure) = Structure::of(script) {
        return structure.commands.into_iter().map(|command| command.text).collect();
    }
    let is_keyword =
        |word: &&str| "! if then elif else while until do time".split(' ').any(|it| it == *word);
    let pieces = script
        .split(|c| ";&|(){}`\n".contains(c))
        .map(|piece| piece.split_whitespace().skip_while(is_keyword).collect::<Vec<_>>().join(" "));
    [script.to_owned()].into_iter().chain(pieces.filter(|piece| !piece.is_empty())).collect()
}
