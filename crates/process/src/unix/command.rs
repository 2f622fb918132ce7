//! Turns a spec into what `execve` takes.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jobwarden_core::Command;

/// Linux takes at most 128 KiB in one argument.
const ARGUMENT_BYTES: usize = 120 << 10;
const FALLBACK_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The paths to try for the program, and its arguments. The spec has been checked for NULs.
pub(super) fn programs_and_argv(
    command: &Command,
    bash: Option<&Path>,
    path: Option<&OsStr>,
) -> (Vec<CString>, Vec<CString>) {
    let shell = |program: &Path, words: &[&str], script: &str| {
        (vec![c_string(program)], shell_argv(words, script))
    };
    match (command, bash) {
        (Command::Argv(argv), _) => (search(&argv[0], path), argv.iter().map(c_string).collect()),
        // With sshd's variables around it, even `bash -c` would run `.bashrc` first.
        (Command::Shell(script), Some(bash)) => shell(bash, &["bash", "--norc"], script),
        _ => shell(Path::new("/bin/sh"), &["sh"], &command.line()),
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

fn search(program: &OsStr, path: Option<&OsStr>) -> Vec<CString> {
    if program.as_bytes().contains(&b'/') {
        return vec![c_string(program)];
    }
    let dirs = std::env::split_paths(path.unwrap_or(FALLBACK_PATH.as_ref()));
    dirs.map(|dir| c_string(dir.join(program))).collect()
}

/// The first bash on this process's `PATH`, or in `/bin`.
pub(super) fn find_bash() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).chain(["/bin".into()]);
    let runs = |file: &PathBuf| {
        file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
    };
    dirs.map(|dir| dir.join("bash")).find(runs)
}
