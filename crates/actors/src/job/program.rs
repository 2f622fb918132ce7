//! What the platform is asked to start for a recipe.

use jobwarden_core::Result;
use jobwarden_core::recipe::{Invocation, Recipe, SandboxVariables};
use jobwarden_core::shell::{Reporting, ShellKind};
use jobwarden_process::{Program, Stdio, usual_shell};

use super::run::Run;

/// The language of a script where no setting names a shell.
pub(crate) fn usual_shell_kind() -> ShellKind {
    usual_shell().map_or(ShellKind::Sh, |shell| ShellKind::of(shell.as_os_str()))
}

/// The job's command, whose shell reports what `reporting` asks for.
pub(super) fn of_job(
    run: &Run,
    reporting: Option<Reporting<'_>>,
    sandbox: &SandboxVariables,
) -> Program {
    let spec = &run.recipe.spec;
    let pipes = if spec.stdin && spec.stdin_is_terminal {
        Stdio::TerminalInput { split: spec.split }
    } else {
        Stdio::Pipes { stdin: spec.stdin || spec.input.is_some(), split: spec.split }
    };
    Program {
        stdio: spec.pty.map_or(pipes, Stdio::Terminal),
        release: spec.release,
        grace: spec.grace,
        state_pipe: reporting.map(|it| it.pipe.into()),
        needs_state_pipe: spec.persist,
        ..of_run(run, run.recipe.invocation(usual_shell_kind(), reporting, sandbox))
    }
}

/// The script of the job's `until_ok`, if it has one.
pub(super) fn of_probe(run: &Run, sandbox: &SandboxVariables) -> Option<Result<Program>> {
    Some(run.recipe.probe_invocation(usual_shell_kind(), sandbox)?.map(|probe| of_run(run, probe)))
}

/// A script of jobwarden's own, which has the job's protections.
pub(super) fn of_own_script(
    recipe: &Recipe,
    script: String,
    sandbox: &SandboxVariables,
) -> Program {
    let stdio = Stdio::Pipes { stdin: false, split: true };
    Program { stdio, ..protected(recipe, recipe.own_invocation(script, sandbox)) }
}

fn of_run(run: &Run, mut invocation: Invocation) -> Program {
    run.recipe.add_heavy_tickets(run.ticket, &mut invocation.env);
    protected(&run.recipe, invocation)
}

fn protected(recipe: &Recipe, invocation: Invocation) -> Program {
    let Invocation { command, cwd, env, umask, search_path } = invocation;
    Program {
        umask,
        search_path,
        shell: recipe.settings().shell.clone(),
        wrappers: recipe.protections.wrappers.clone(),
        confinements: recipe.protections.confinements.clone(),
        ..Program::new(command, cwd, env)
    }
}
