//! The state that a `persist` job leaves behind, and the scripts that save and restore it.
//!
//! A job gets the directory, the umask and the exported variables from its spawn, so they hold for
//! any program. Only a shell can take the other variables and the functions. They travel in
//! variables that the shell evaluates and unsets, which keeps them out of `ps` and off the disk, and
//! leaves the shell free to `exec` the job's command as it otherwise would.

mod capture;
mod changes;
mod definitions;
mod here_documents;
mod login;
mod pipeline;
mod powershell;
mod script;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::os_text::os_string;

pub use changes::Changes;

pub use definitions::{Definitions, MissingDefinition, Needed};
pub use login::{NO_TERMINAL, OF_PROCESS, Profile, login_commands};
pub use pipeline::{PipeFailure, PipedScript};
pub use powershell::prepare as prepare_powershell;
pub use script::{Prepared, Reporting, parts, prepare};

/// The most that a state may hold. Linux takes about 2 MiB of arguments and variables, and macOS 1.
pub const MAX_STATE_BYTES: usize = if cfg!(target_os = "macos") { 1 << 19 } else { 1 << 20 };

/// The most that a job's shell may write: two snapshots, each of which has every value twice, with
/// room for what will not be kept.
pub const MAX_CAPTURE_BYTES: usize = 16 << 20;

/// Variables to set, or with `None` to remove.
pub type EnvChanges = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What a client's `persist` jobs have changed, or all that one shell has.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub struct ShellState {
    /// Its directory, which is empty for a job that must start elsewhere.
    pub cwd: Vec<u8>,
    /// Its umask.
    pub umask: u32,
    has_changed_umask: bool,
    /// Its exported variables.
    pub env: EnvChanges,
    /// Its other variables.
    unexported: BTreeMap<Vec<u8>, Definition>,
    functions: BTreeMap<Vec<u8>, Definition>,
    /// Whether bash has `extglob` on, on which its functions may depend.
    extglob: bool,
}

/// A variable or a function that only a shell can take.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
struct Definition {
    /// The code that declares it.
    line: Vec<u8>,
    /// A variable's text, which of an array is the first element, or a function's flags.
    value: Vec<u8>,
    /// The language of the code.
    kind: ShellKind,
}

impl ShellState {
    /// Whether no job has changed the umask, a variable or a function.
    pub(crate) fn is_only_directory(&self) -> bool {
        let Self { env, unexported, functions, .. } = self;
        // `cd` sets these itself.
        let is_of_cd = |name: &Vec<u8>| matches!(&name[..], b"PWD" | b"OLDPWD");
        let mut variables = env.keys().chain(unexported.keys());
        !self.has_changed_umask && functions.is_empty() && variables.all(is_of_cd)
    }

    /// The name and the value of every variable, exported or not.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let exported = self.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let unexported = self.unexported.iter().map(|(name, it)| (name, &it.value));
        let all = exported.chain(unexported);
        all.map(|(name, value)| (os_string(name.clone()), os_string(value.clone())))
    }
}

/// The languages of shells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ShellKind {
    /// bash.
    Bash,
    /// A POSIX `sh`.
    #[default]
    Sh,
    /// Either edition of PowerShell, on Windows.
    PowerShell,
    /// Any other, of which only `-c` is assumed.
    Other,
}

impl ShellKind {
    /// Judges by the program's name.
    pub fn of(program: &OsStr) -> Self {
        match &*program_name(program) {
            "bash" => Self::Bash,
            "sh" | "dash" | "ash" => Self::Sh,
            "pwsh" | "powershell" if cfg!(windows) => Self::PowerShell,
            _ => Self::Other,
        }
    }
}

/// A program's name without its directory, and on Windows in lower case and without `.exe`.
pub fn program_name(program: &OsStr) -> String {
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
    if cfg!(windows) { name.to_lowercase().trim_end_matches(".exe").into() } else { name.into() }
}

/// What a model knows a shell as. The two editions of PowerShell differ in their syntax.
pub fn title(program: &OsStr) -> String {
    let name = program_name(program);
    match &*name {
        "bash" if cfg!(windows) && Path::new(program).is_absolute() => "Git Bash".into(),
        "bash" => "Bash".into(),
        "pwsh" => "PowerShell".into(),
        "powershell" => "Windows PowerShell 5.1".into(),
        _ => name,
    }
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
