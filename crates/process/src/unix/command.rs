//! Turns a spec into what `execve` takes.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jobwarden_core::Command;
use jobwarden_core::recipe::Wrapper;
use jobwarden_core::shell::ShellKind;

use crate::Program;

/// Linux takes at most 128 KiB in one argument.
const ARGUMENT_BYTES: usize = 120 << 10;
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What to pass to `execve`.
pub(super) struct Exec {
    /// What an error calls the program.
    pub name: OsString,
    /// The paths to try for it.
    pub paths: Vec<PathBuf>,
    pub argv: Vec<CString>,
}

impl Exec {
    /// The spec has been checked for NULs.
    pub fn of(program: &Program, bash: Option<&Path>) -> Self {
        let Program { command, env, shell, wrappers, search_path, .. } = program;
        let mut exec = match (command, shell, bash) {
            (Command::Argv(argv), ..) => {
                let path = env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| &**path);
                let (name, argv) = (argv[0].clone(), argv.iter().map(c_string).collect());
                Self { paths: search(&name, path), name, argv }
            }
            (Command::Shell(script), Some(shell), _) => {
                Self::of_script(shell, search(shell, search_path.as_deref()), script)
            }
            (Command::Shell(script), None, Some(bash)) => {
                Self::of_script("bash".as_ref(), vec![bash.into()], script)
            }
            _ => Self::of_script("sh".as_ref(), vec!["/bin/sh".into()], &command.line()),
        };
        // A wrapper would look for a shell, or for the next wrapper, on the job's PATH, which may be
        // anything.
        let mut is_ours = !matches!(command, Command::Argv(_));
        for Wrapper { words, search_path } in wrappers.iter().rev() {
            let found = exec.paths.iter().find(|path| is_program(path)).or(exec.paths.first());
            if let Some(path) = found.filter(|_| is_ours) {
                exec.argv[0] = c_string(path);
            }
            exec = Self {
                name: words[0].clone(),
                paths: search(&words[0], search_path.as_deref()),
                argv: words.iter().map(c_string).chain(exec.argv).collect(),
            };
            is_ours = true;
        }
        exec
    }

    fn of_script(shell: &OsStr, paths: Vec<PathBuf>, script: &str) -> Self {
        let name = &*shell.to_string_lossy();
        let argv = match ShellKind::of(shell) {
            // With sshd's variables around it, even `bash -c` would run `.bashrc` first.
            ShellKind::Bash => shell_argv(&[name, "--norc"], script),
            ShellKind::Sh => shell_argv(&[name], script),
            ShellKind::PowerShell | ShellKind::Other => [name, "-c", script].map(c_string).into(),
        };
        Self { name: shell.into(), paths, argv }
    }
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap_or_default()
}

pub(super) fn assignment((mut name, value): (OsString, OsString)) -> CString {
    name.reserve(value.len() + 2);
    name.push("=");
    name.push(value);
    CString::new(name.into_vec()).unwrap_or_default()
}

/// A script that is too long for one argument goes in several, which the shell joins again.
fn shell_argv(shell: &[&str], script: &str) -> Vec<CString> {
    if script.len() <= ARGUMENT_BYTES {
        return shell.iter().chain(&["-c", "--", script]).map(c_string).collect();
    }
    let (mut parts, mut rest) = (Vec::new(), script);
    while !rest.is_empty() {
        let cut = (0..=ARGUMENT_BYTES.min(rest.len())).rfind(|at| rest.is_char_boundary(*at));
        let (part, after) = rest.split_at(cut.unwrap_or(rest.len()));
        parts.push(part);
        rest = after;
    }
    let joined: String = (1..=parts.len()).map(|number| format!("${{{number}}}")).collect();
    let joiner = format!("eval \"set --; {joined}\"");
    shell.iter().chain(&["-c", &joiner, shell[0]]).chain(&parts).map(c_string).collect()
}

fn search(program: &OsStr, path: Option<&OsStr>) -> Vec<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let dirs = std::env::split_paths(path.unwrap_or(FALLBACK_PATH.as_ref()));
    dirs.map(|dir| dir.join(program)).collect()
}

/// The first bash on this process's `PATH`, or in `/bin`.
pub(super) fn find_bash() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).chain(["/bin".into()]);
    dirs.map(|dir| dir.join("bash")).find(|file| is_program(file))
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
