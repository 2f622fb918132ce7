//! Which shell runs a script.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::command::find;
use super::system_dir;

/// The program and the arguments that run a script. With `is_sh` it is written for `sh`.
pub(super) fn argv(
    script: &str,
    is_sh: bool,
    shell: Option<&OsStr>,
    search_path: Option<&OsStr>,
) -> io::Result<Vec<OsString>> {
    let shell = match shell.filter(|_| !is_sh) {
        Some(shell) => shell.into(),
        None if is_sh => git_bash(search_path).ok_or_else(|| {
            io::Error::new(io::ErrorKind::NotFound, "a script for sh needs Git for Windows")
        })?,
        None => usual(search_path),
    };
    Ok(vec![shell.into(), "-c".into(), script.into()])
}

pub(super) fn login_shell() -> OsString {
    usual(std::env::var_os("PATH").as_deref()).into()
}

fn usual(search_path: Option<&OsStr>) -> PathBuf {
    git_bash(search_path)
        .unwrap_or_else(|| system_dir().join(r"WindowsPowerShell\v1.0\powershell.exe"))
}

/// It is found through `git`, since the `bash` on the path is often the one that starts WSL.
fn git_bash(search_path: Option<&OsStr>) -> Option<PathBuf> {
    let git = find("git".as_ref(), search_path, Path::new("")).ok()?;
    git.ancestors().skip(2).take(2).map(|dir| dir.join(r"bin\bash.exe")).find(|bash| bash.is_file())
}
