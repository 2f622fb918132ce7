//! The state that a `persist` job leaves behind, and the scripts that save and restore it.
//!
//! A job gets the directory, the umask and the exported variables from its spawn, so they hold for
//! any program. Only a shell can take the other variables and the functions. They travel in
//! variables that the shell evaluates and unsets, which keeps them out of `ps` and off the disk, and
//! leaves the shell free to `exec` the job's command as it otherwise would.

mod capture;
mod login;
mod script;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub use login::{LOGIN_SCRIPT, login_changes};
pub use script::{Prepared, prepare};

/// The most that a state may hold. The kernel takes about 2 MiB of arguments and variables.
pub const MAX_STATE_BYTES: usize = 1 << 20;

/// Variables to set, or with `None` to remove.
pub type EnvChanges = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What a shell had when it ended, as far as that differs from a new one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ShellState {
    /// Its directory.
    pub cwd: Vec<u8>,
    /// Its umask.
    pub umask: u32,
    /// Its exported variables.
    pub env: EnvChanges,
    /// The line that declares each other variable.
    variables: BTreeMap<Vec<u8>, Vec<u8>>,
    functions: Vec<u8>,
    /// The declarations and functions are in bash's syntax.
    is_bash: bool,
}

/// The languages of shells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShellKind {
    /// bash.
    Bash,
    /// A POSIX `sh`.
    Sh,
    /// Any other, of which only `-c` is assumed.
    Other,
}

impl ShellKind {
    /// Judges by the program's name.
    pub fn of(program: &OsStr) -> Self {
        match Path::new(program).file_name().and_then(OsStr::to_str) {
            Some("bash") => Self::Bash,
            Some("sh" | "dash" | "ash") => Self::Sh,
            _ => Self::Other,
        }
    }
}

/// Adds to `changes` what turns the environment `before` into `after`, for the names that count.
fn note_changes(
    changes: &mut EnvChanges,
    before: &[(OsString, OsString)],
    mut after: BTreeMap<Vec<u8>, Vec<u8>>,
    counts: impl Fn(&[u8]) -> bool,
) {
    after.retain(|name, _| counts(name));
    for (name, old) in before {
        let name = name.as_encoded_bytes();
        let new = after.remove(name);
        if counts(name) && new.as_deref() != Some(old.as_encoded_bytes()) {
            changes.insert(name.to_vec(), new);
        }
    }
    changes.extend(after.into_iter().map(|(name, value)| (name, Some(value))));
}

/// Splits `NAME=value`.
fn assignment(text: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let at = memchr::memchr(b'=', text)?;
    Some((text[..at].to_vec(), text[at + 1..].to_vec()))
}

/// Any bytes as one word of a POSIX shell.
fn quoted(text: &[u8]) -> Vec<u8> {
    let parts: Vec<&[u8]> = text.split(|byte| *byte == b'\'').collect();
    [&b"'"[..], &parts.join(&br"'\''"[..]), b"'"].concat()
}
