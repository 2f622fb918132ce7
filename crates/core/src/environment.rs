//! Which of its starter's variables a job inherits.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::redact::gives_access;
use crate::{Error, ErrorKind};

/// Which of its starter's variables a job inherits, from the most to the fewest.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum EnvPolicy {
    /// All of them.
    #[default]
    Inherit,
    /// All but those that hold a secret, by the rule that masking follows, or say where one is kept.
    Scrub,
    /// Only the basics: the path, the user, the home and temporary directories, locale and zone.
    Clean,
}

const BASICS: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "LANGUAGE", "TZ", "TERM"];
/// Without these, Windows' own libraries and shells fail.
const WINDOWS_BASICS: &str = "APPDATA COMMONPROGRAMFILES COMPUTERNAME COMSPEC HOMEDRIVE HOMEPATH \
    LOCALAPPDATA NUMBER_OF_PROCESSORS OS PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES \
    PROGRAMFILES(X86) PROGRAMW6432 SYSTEMDRIVE SYSTEMROOT TEMP TMP USERDOMAIN USERNAME USERPROFILE WINDIR";

impl EnvPolicy {
    pub(crate) fn keeps(self, name: &OsStr, value: &OsStr) -> bool {
        match self {
            Self::Inherit => true,
            Self::Scrub => !gives_access(&name.to_string_lossy(), &value.to_string_lossy()),
            Self::Clean => {
                let more = if cfg!(windows) { WINDOWS_BASICS } else { "" };
                let mut basics = BASICS.iter().copied().chain(more.split_whitespace());
                basics.any(|basic| compare_names(name, basic.as_ref()).is_eq())
                    || name.to_str().is_some_and(|name| name.starts_with("LC_"))
            }
        }
    }
}

/// Orders the names of variables as this system does. Windows ignores their case.
pub fn compare_names(a: &OsStr, b: &OsStr) -> std::cmp::Ordering {
    if cfg!(windows) { a.to_ascii_uppercase().cmp(&b.to_ascii_uppercase()) } else { a.cmp(b) }
}

/// Each variable with its last value, in the order of their names.
pub(crate) fn last_of_each(mut variables: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
    // The sort is stable, so of equal names the last one given comes first and stays.
    variables.reverse();
    variables.sort_by(|a, b| compare_names(&a.0, &b.0));
    variables.dedup_by(|a, b| compare_names(&a.0, &b.0).is_eq());
    variables
}

impl FromStr for EnvPolicy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "inherit" => Ok(Self::Inherit),
            "scrub" => Ok(Self::Scrub),
            "clean" => Ok(Self::Clean),
            _ => Err(ErrorKind::InvalidArgument.error(format!(
                "{text:?} is not an environment policy: use inherit, scrub or clean"
            ))),
        }
    }
}

impl fmt::Display for EnvPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Inherit => "inherit",
            Self::Scrub => "scrub",
            Self::Clean => "clean",
        })
    }
}

/// Shows only the names of variables, since a value may be a secret.
pub(crate) fn debug_names(env: &[(OsString, OsString)], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.debug_list().entries(env.iter().map(|(name, _)| name)).finish()
}
