//! Which shell runs a script, and how the script gets there.
//!
//! Git Bash and PowerShell each split a command line in a way of their own, which loses quotes or
//! backslashes, and a line holds only 32,767 characters. So a script travels in variables, which
//! the shell removes before it runs their text.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jobwarden_core::Command;
use jobwarden_core::shell::{self, ShellKind};

use super::command::find;
use super::system_dir;
use crate::{Program, Stdio, os_string};

/// The variables are named this, and a number from 1.
const SCRIPT: &str = "JOBWARDEN_SCRIPT_";
/// The variable that holds `run.ps1`.
const RUNNER: &str = "JOBWARDEN_RUNNER";
/// Git's `bin\bash.exe` puts three directories in front of `PATH`, and then starts the real bash.
/// This takes them off again if they also come later, as they do in a `PATH` that was persisted.
const KEEP_PATH: &str =
    r#"case :${PATH#*:*:*:} in *:"${PATH%"${PATH#*:*:*:}"}"*) PATH=${PATH#*:*:*:};; esac; "#;

/// Git Bash if it is installed, else PowerShell 7, else the PowerShell that comes with Windows.
/// It is looked for once, so that what the tools say of it stays true.
pub fn usual_shell() -> Option<PathBuf> {
    static USUAL: OnceLock<PathBuf> = OnceLock::new();
    let look = || {
        let place = |name, below| Some(PathBuf::from(std::env::var_os(name)?).join(below));
        let places = [
            place("ProgramFiles", ""),
            place("LOCALAPPDATA", "Programs"),
            place("USERPROFILE", r"scoop\apps"),
        ];
        let places: Vec<_> = places.into_iter().flatten().filter(|it| it.is_absolute()).collect();
        choose(std::env::var_os("PATH").as_deref(), &places)
    };
    Some(USUAL.get_or_init(look).clone())
}

/// `places` are where programs get installed.
fn choose(path: Option<&OsStr>, places: &[PathBuf]) -> PathBuf {
    let on_path = |name: &str| find(name.as_ref(), path, &system_dir()).ok();
    let installed = |below| places.iter().map(move |place| place.join(below));
    // The `bash` on the path is often the one that starts WSL. `git` is in `cmd` or `mingw64\bin`.
    let git = on_path("git");
    let around_git = git.iter().flat_map(|git| git.ancestors().skip(2).take(2)).map(Path::to_owned);
    let gits = around_git.chain(installed("Git")).chain(installed(r"git\current"));
    let mut bashes = gits.map(|git| git.join(r"bin\bash.exe"));
    bashes
        .find(|bash| bash.is_file())
        .or_else(|| on_path("pwsh.exe"))
        .or_else(|| installed(r"PowerShell\7\pwsh.exe").find(|pwsh| pwsh.is_file()))
        .unwrap_or_else(|| system_dir().join(r"WindowsPowerShell\v1.0\powershell.exe"))
}

/// Turns a script into its shell's full path and arguments. One for `cmd` stays a script, as `cmd`
/// takes its line unquoted, and only the path is filled in.
pub(super) fn resolve(program: &mut Program) -> io::Result<()> {
    let (script, shell) = match (&program.command, &program.shell) {
        (Command::Shell(script), Some(shell)) => (script.clone(), named(shell, program)?),
        (Command::Shell(script), None) => (script.clone(), usual_shell().unwrap_or_default()),
        (Command::Sh(script), _) => (script.clone(), git_bash()?),
        _ => return Ok(()),
    };
    let script = if is_launcher_of_git(&shell) { format!("{KEEP_PATH}{script}") } else { script };
    let arguments = match ShellKind::of(shell.as_os_str()) {
        ShellKind::Bash => vec!["--norc".into(), "-c".into(), for_sh(&script, program)],
        ShellKind::Sh => vec!["-c".into(), for_sh(&script, program)],
        ShellKind::PowerShell => for_powershell(&script, program),
        ShellKind::Other if shell::program_name(shell.as_os_str()) != "cmd" => {
            vec!["-c".into(), script]
        }
        ShellKind::Other if script.trim_end().contains(['\r', '\n']) => {
            let why = "cmd would run only the first line of a script";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        ShellKind::Other => {
            program.shell = Some(shell.into());
            return Ok(());
        }
    };
    let arguments = arguments.into_iter().map(OsString::from);
    program.command = Command::Argv([shell.into()].into_iter().chain(arguments).collect());
    Ok(())
}

fn is_launcher_of_git(shell: &Path) -> bool {
    let real_bash = shell.ancestors().nth(2).map(|git| git.join(r"usr\bin\bash.exe"));
    (shell.ends_with(r"bin\bash.exe") || shell.ends_with(r"bin\sh.exe"))
        && real_bash.is_some_and(|bash| bash.is_file())
}

/// A plain `bash` is Git's if that is installed, since WSL's would get neither variables nor paths.
fn named(shell: &OsStr, program: &Program) -> io::Result<PathBuf> {
    match git_bash() {
        Ok(bash) if shell == "bash" => Ok(bash),
        _ => find(shell, program.search_path.as_deref(), &program.cwd),
    }
}

fn git_bash() -> io::Result<PathBuf> {
    usual_shell().filter(|shell| ShellKind::of(shell.as_os_str()) == ShellKind::Bash).ok_or_else(
        || io::Error::new(io::ErrorKind::NotFound, "a script for sh needs Git for Windows"),
    )
}

/// Puts a script in variables, and gives their names.
fn carry(script: &str, program: &mut Program) -> Vec<String> {
    let mut names = Vec::new();
    for part in shell::parts(script.as_bytes()) {
        let name = format!("{SCRIPT}{}", names.len() + 1);
        program.env.push((name.clone().into(), os_string(part.to_vec())));
        names.push(name);
    }
    names
}

fn for_sh(script: &str, program: &mut Program) -> String {
    let names = carry(script, program);
    let joined: String = names.iter().map(|name| format!("${name}")).collect();
    format!("eval \"unset {}; {joined}\"", names.join(" "))
}

fn for_powershell(script: &str, program: &mut Program) -> Vec<String> {
    carry(script, program);
    program.env.push((RUNNER.into(), include_str!("run.ps1").into()));
    // The usual policy refuses `npm`, which is `npm.ps1` there, and a venv's `Activate.ps1`. With
    // any other input format, Windows PowerShell waits for the end of stdin.
    let flags = "-NoLogo -NoProfile -ExecutionPolicy Bypass -InputFormat None";
    let mut arguments: Vec<String> = flags.split(' ').map(String::from).collect();
    if matches!(program.stdio, Stdio::Pipes { stdin: false, .. }) {
        arguments.push("-NonInteractive".into());
    }
    arguments.extend(["-Command".into(), format!(". ([scriptblock]::Create($env:{RUNNER}))")]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_bash_comes_before_powershell_and_the_bash_of_wsl_is_never_taken() {
        let dir = tempfile::tempdir().unwrap();
        let path =
            std::env::join_paths(["wsl", "ps", r"portable\cmd"].map(|it| dir.path().join(it)));
        let chosen = || choose(path.as_deref().ok(), &[dir.path().join("programs")]);
        let install = |file: &str| {
            let file = dir.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(&file, "").unwrap();
            file
        };
        install(r"wsl\bash.exe");
        install(r"portable\cmd\git.exe");
        assert!(chosen().ends_with("powershell.exe"));
        for better in [
            r"programs\PowerShell\7\pwsh.exe",
            r"ps\pwsh.exe",
            r"programs\Git\bin\bash.exe",
            r"portable\bin\bash.exe",
        ] {
            assert_eq!(install(better), chosen());
        }
    }
}
