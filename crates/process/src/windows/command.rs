//! Turns a spec into what `CreateProcessW` takes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jobwarden_core::{Command, compare_names};

use super::process::MOST_UNITS;
use super::{arguments, system_dir};
use crate::Program;

/// What can be started, in the order of a usual `PATHEXT`.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];
/// `cmd` takes no longer line.
const MOST_BATCH_UNITS: usize = 8191;

pub(super) struct CommandLine {
    pub program: PathBuf,
    pub line: OsString,
}

impl CommandLine {
    /// The spec has been checked for NULs, and its shell resolved, so a script is one for `cmd`.
    pub fn of(program: &Program) -> io::Result<Self> {
        let Program { command, cwd, env, shell, wrappers, search_path, .. } = program;
        // Each wrapper is looked for on the PATH of whoever asked for it, and not by the one around it.
        let mut wrap: Vec<OsString> = Vec::new();
        for wrapper in wrappers {
            wrap.push(find(&wrapper.words[0], wrapper.search_path.as_deref(), cwd)?.into());
            wrap.extend_from_slice(&wrapper.words[1..]);
        }
        let search_path = search_path.as_deref();
        match command {
            Command::Argv(argv) if wrap.is_empty() => {
                Self::of_argv(argv, variable(env, "PATH"), cwd)
            }
            Command::Argv(argv) => Self::of_argv(&[&wrap[..], argv].concat(), search_path, cwd),
            script => {
                let cmd =
                    [shell.clone().unwrap_or_default(), "/d".into(), "/s".into(), "/c".into()];
                let mut start = Self::of_argv(&[&wrap[..], &cmd].concat(), search_path, cwd)?;
                start.line.push(format!(" \"{}\"", script.line().trim_end()));
                within(MOST_BATCH_UNITS, &start.line).map(|()| start)
            }
        }
    }

    /// For a program that is found as this process's own shell would find it.
    pub fn of_own(argv: &[OsString]) -> io::Result<Self> {
        let cwd = std::env::current_dir().unwrap_or_default();
        Self::of_argv(argv, std::env::var_os("PATH").as_deref(), &cwd)
    }

    fn of_argv(argv: &[OsString], path: Option<&OsStr>, cwd: &Path) -> io::Result<Self> {
        let (name, rest) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let file = find(name, path, cwd)?;
        // Left to itself, Windows would hand a batch file's arguments to `cmd` unescaped.
        let (program, line, most) = if has_extension(&file, &["bat", "cmd"]) {
            let line = arguments::for_batch(file.as_os_str(), rest)?;
            (system_dir().join("cmd.exe"), line, MOST_BATCH_UNITS)
        } else {
            let line = arguments::for_program(file.as_os_str(), rest);
            (file, line, MOST_UNITS - 1)
        };
        within(most, &line)?;
        Ok(Self { program, line })
    }
}

fn within(most: usize, line: &OsStr) -> io::Result<()> {
    if line.encode_wide().count() > most {
        let why = format!("its command line is over the limit of {most} characters");
        return Err(io::Error::new(io::ErrorKind::ArgumentListTooLong, why));
    }
    Ok(())
}

pub(super) fn variable<'a>(env: &'a [(OsString, OsString)], name: &str) -> Option<&'a OsStr> {
    env.iter().rfind(|(other, _)| compare_names(other, name.as_ref()).is_eq()).map(|it| &*it.1)
}

/// The file that a program's name stands for. A bare name is looked for on `path`, and never in the
/// current directory, where a checkout could have put a `git.exe` of its own.
pub(super) fn find(name: &OsStr, path: Option<&OsStr>, cwd: &Path) -> io::Result<PathBuf> {
    let is_bare = !name.as_encoded_bytes().iter().any(|byte| br"/\:".contains(byte));
    let dirs: Vec<PathBuf> = match path {
        _ if !is_bare => vec![PathBuf::new()],
        Some(path) => std::env::split_paths(path).filter(|dir| dir != Path::new("")).collect(),
        None => vec![system_dir()],
    };
    let candidates = dirs.iter().flat_map(|dir| {
        let file = cwd.join(dir).join(name);
        // Beside `npm.cmd` lies `npm`, a script for another shell.
        let whole = (!is_bare || has_extension(&file, &EXTENSIONS)).then(|| file.clone());
        let (first, last) = if file.extension().is_some() { (whole, None) } else { (None, whole) };
        let extended = EXTENSIONS.map(|extension| file.with_added_extension(extension));
        first.into_iter().chain(extended).chain(last)
    });
    // This drops last dots and spaces, as Windows would after the check for a batch file.
    let mut files = candidates.filter_map(|file| std::path::absolute(plain(&file)).ok());
    // The aliases of Store applications, such as `python.exe`, are links that cannot be followed.
    files.find(|file| file.symlink_metadata().is_ok_and(|found| !found.is_dir())).ok_or_else(|| {
        io::Error::new(
            io::ErrorKind::NotFound,
            format!("{:.300} was not found", name.to_string_lossy()),
        )
    })
}

/// A path without the `\\?\` before its drive, which `cmd` and many programs cannot use.
pub(crate) fn plain(path: &Path) -> &Path {
    let rest = path.to_str().and_then(|path| path.strip_prefix(r"\\?\"));
    rest.filter(|rest| rest.get(1..3) == Some(r":\")).map_or(path, Path::new)
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    let name = file.as_os_str().as_encoded_bytes();
    let last = name.rsplit(|byte| *byte == b'.').next().filter(|last| last.len() < name.len());
    last.is_some_and(|last| extensions.iter().any(|it| last.eq_ignore_ascii_case(it.as_bytes())))
}
