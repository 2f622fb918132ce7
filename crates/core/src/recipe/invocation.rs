//! Turns a recipe into the command and the whole environment of a process.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::sandbox::SandboxVariables;
use super::starter::{Environment, value_of};
use super::variables::job_environment;
use super::{Recipe, apply_changes, directory};

use crate::os_text::os_string;
use crate::shell::{
    self, MissingDefinition, Needed, OF_PROCESS, PipedScript, Prepared, Reporting, ShellKind,
};
use crate::{Command, EnvPolicy, JobSpec, Result};

/// What a process is started with.
pub struct Invocation {
    /// Its command. A script first restores the persisted state.
    pub command: Command,
    /// An absolute directory.
    pub cwd: PathBuf,
    /// Its whole environment.
    pub env: Environment,
    /// Its umask, if not the host's.
    pub umask: Option<u32>,
    /// Where its shell is looked for. Neither the call nor an earlier job chooses that.
    pub search_path: Option<std::ffi::OsString>,
}

impl Recipe {
    /// Its script, if that is for bash and ends in a pipeline. `usual` is this system's shell.
    pub fn piped_script(&self, usual: ShellKind) -> Option<PipedScript> {
        let Command::Shell(script) = &self.spec.command else { return None };
        // The usual `sh` is bash wherever the host finds one, and otherwise reports nothing.
        let usual = if usual == ShellKind::Sh { ShellKind::Bash } else { usual };
        (self.shell_kind(&self.spec, usual) == ShellKind::Bash).then(|| PipedScript::of(script))?
    }

    /// The job's command, whose shell reports what `reporting` asks for. `usual` is this
    /// system's shell, and `sandbox` is what its sandbox does to variables.
    pub fn invocation(
        &self,
        usual: ShellKind,
        reporting: Option<Reporting<'_>>,
        sandbox: &SandboxVariables,
    ) -> Invocation {
        self.invocation_of(&self.spec, self.directory.clone(), usual, reporting, sandbox)
    }

    /// The script of its `until_ok`, if it has one.
    pub fn probe_invocation(
        &self,
        usual: ShellKind,
        sandbox: &SandboxVariables,
    ) -> Option<Result<Invocation>> {
        let probe = self.probe.as_deref()?;
        let cwd = directory(&self.inheritance.starter, self.base.as_ref(), probe);
        Some(cwd.map(|cwd| self.invocation_of(probe, cwd, usual, None, sandbox)))
    }

    /// A script of jobwarden's own for `sh`, which gets nothing from the call or the persisted state.
    pub fn own_invocation(&self, script: String, sandbox: &SandboxVariables) -> Invocation {
        let mut env = self.inherited(sandbox);
        let search_path = value_of(&env, "PATH").map(Into::into);
        env.retain(|variable| sandbox.keeps(self.protections.env_policy, variable));
        let (command, cwd) = (Command::Sh(script), self.directory.clone());
        let env = job_environment(&JobSpec::default(), env, Vec::new());
        Invocation { command, cwd, env, umask: None, search_path }
    }

    /// How the job depends on a function or an alias of the profile that it does not get.
    pub fn missing_definition(&self) -> Option<MissingDefinition> {
        let definitions = &self.inheritance.login.as_ref()?.definitions;
        definitions.missed_by(&self.spec.command.line(), self.gets_definitions(&self.spec))
    }

    /// Where there are login shells, a script runs in bash unless a setting names another shell.
    fn gets_definitions(&self, spec: &JobSpec) -> bool {
        let policy = self.protections.env_policy.max(spec.env_policy);
        self.shell_kind(spec, ShellKind::Bash) == ShellKind::Bash && policy != EnvPolicy::Clean
    }

    /// The functions and aliases of the profile that the script, or a persisted function, names.
    fn needed_definitions(&self, script: &str, env: &Environment) -> Option<Needed> {
        let definitions = &self.inheritance.login.as_ref()?.definitions;
        let persisted =
            self.inheritance.state.as_ref().map(|state| state.declarations(ShellKind::Bash, &[]));
        definitions.needed_by(&[script.as_bytes(), &persisted.unwrap_or_default()], env)
    }

    /// The starter's variables, as they are inside the sandbox.
    fn inherited(&self, sandbox: &SandboxVariables) -> Environment {
        let mut inherited = self.inheritance.starter.origin.env.clone();
        if !sandbox.covers_login {
            inherited = self.inheritance.with_login(inherited);
        }
        sandbox.apply(&mut inherited);
        inherited
    }

    /// The inherited and persisted variables to which the job's file can refer. It cannot reach one
    /// that the call, a policy or the sandbox keeps from the job.
    pub(super) fn referable(
        &self,
        spec: &JobSpec,
        cwd: &Path,
        sandbox: &SandboxVariables,
    ) -> Environment {
        let policy = self.protections.env_policy.max(spec.env_policy);
        let mut variables = self.inherited(sandbox);
        variables.retain(|variable| sandbox.keeps(policy, variable));
        if let Some(state) = &self.inheritance.state {
            apply_changes(&state.env, &mut variables);
        }
        variables
            .retain(|(name, _)| !spec.removes(name) && !OF_PROCESS.iter().any(|own| name == own));
        variables.push(("PWD".into(), cwd.into()));
        variables
    }

    /// What its starter should know about the variables that it gets from its file.
    pub fn env_file_note(&self) -> Option<String> {
        let file = self.env_file.as_ref()?;
        let inherited = self.referable(&self.spec, &self.directory, &SandboxVariables::default());
        file.note_for(&self.spec, &self.ports.variables(), &inherited)
    }

    /// The job or its probe, with the variables of its file in `env`. Its ports win over those.
    fn with_own_variables<'a>(
        &self,
        spec: &'a JobSpec,
        cwd: &Path,
        sandbox: &SandboxVariables,
    ) -> Cow<'a, JobSpec> {
        let mut spec = Cow::Borrowed(spec);
        if let Some(file) = &self.env_file {
            let inherited = self.referable(&spec, cwd, sandbox);
            let from_file = file.variables_for(&spec, &self.ports.variables(), &inherited);
            spec.to_mut().env.extend(from_file);
        }
        spec
    }

    fn invocation_of(
        &self,
        spec: &JobSpec,
        cwd: PathBuf,
        usual: ShellKind,
        reporting: Option<Reporting<'_>>,
        sandbox: &SandboxVariables,
    ) -> Invocation {
        let spec = &*self.with_own_variables(spec, &cwd, sandbox);
        let state = self.inheritance.state.as_deref();
        let mut inherited = self.inherited(sandbox);
        let search_path = value_of(&inherited, "PATH").map(Into::into);
        if spec.cwd.is_some() || self.base.is_some() {
            inherited.push(("PWD".into(), cwd.clone().into()));
        }
        let policy = self.protections.env_policy.max(spec.env_policy);
        inherited.retain(|variable @ (name, _)| {
            let is_persisted = state.is_some_and(|it| it.env.contains_key(name.as_encoded_bytes()));
            sandbox.keeps(policy, variable) && !is_persisted
        });
        let ports = self.ports.variables();
        let persisted = [self.inheritance.persisted_variables(), ports.clone()].concat();
        let mut env = job_environment(spec, inherited, persisted);

        let (mut command, kind) = (spec.command.clone(), self.shell_kind(spec, usual));
        if let Command::Shell(script) | Command::Sh(script) = &mut command
            && kind != ShellKind::Other
        {
            let gets_definitions = self.gets_definitions(spec);
            let needed = gets_definitions.then(|| self.needed_definitions(script, &env)).flatten();
            // The hang-up at the shell's exit would reach `nohup` before that has ignored it.
            let has_nohup = || script.split_whitespace().any(|word| word == "nohup");
            if cfg!(unix) && spec.pty.is_some() && has_nohup() {
                script.insert_str(0, "trap '' HUP; ");
            }
            if reporting.is_some_and(|it| it.piped.is_some()) {
                script.push_str(PipedScript::LAST_LINE);
            }
            if let Some(needed) = &needed {
                needed.defer(script);
            }
            let prepare = match kind {
                ShellKind::PowerShell => shell::prepare_powershell,
                _ => shell::prepare,
            };
            let Prepared { script: prepared, env: carried } = prepare(
                std::mem::take(script),
                state,
                &[&ports[..], &spec.env].concat(),
                &env,
                reporting,
            );
            *script = prepared;
            env.extend(carried.into_iter().map(|(name, value)| (name.into(), os_string(value))));
            if let Some(needed) = needed {
                needed.prepend(script, &mut env);
            }
        }
        let umask = state.map(|state| state.umask).or(self.inheritance.starter.origin.umask);
        Invocation { command, cwd, env, umask, search_path }
    }
}
