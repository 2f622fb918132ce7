//! Which of its starter's variables a job inherits, and which look like secrets.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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
    /// All but those that look like secrets, by their name or by a password in a URL.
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
/// These count only as whole words: `PATH` holds `PAT`, and `GIT_AUTHOR_NAME` holds `AUTH`.
const SECRET_WORDS: &[&str] =
    &["KEY", "KEYS", "PAT", "PASS", "AUTH", "AUTHORIZATION", "DSN", "JWT", "TOKENS", "WEBHOOK"];
const SECRET_PARTS: &[&str] =
    &["SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "PRIVATEKEY", "_PWD"];

impl EnvPolicy {
    pub(crate) fn keeps(self, name: &OsStr, value: &OsStr) -> bool {
        match self {
            Self::Inherit => true,
            Self::Scrub => !is_secret(&name.to_string_lossy(), &value.to_string_lossy()),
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

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| SECRET_WORDS.contains(&word) || word.ends_with("TOKEN"))
        || SECRET_PARTS.iter().any(|part| name.contains(part))
        || url_passwords(value).next().is_some()
        || value.contains("PRIVATE KEY-----")
}

/// The password of each URL in `text` that has one.
pub(crate) fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|url| {
        let authority = url.split(['/', ' ']).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    })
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
