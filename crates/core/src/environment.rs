//! Which variables a job gets.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, JobSpec};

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

const UTF8_LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };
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

/// Variables for `Debug`, which shows only their names: a value may be a secret.
pub(crate) struct Names<'a>(pub &'a [(OsString, OsString)]);

impl fmt::Debug for Names<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// The whole environment of a job: what it inherits, then jobwarden's defaults, then what earlier
/// jobs have persisted, then its own.
pub(crate) fn job_environment(
    spec: &JobSpec,
    mut variables: Vec<(OsString, OsString)>,
    persisted: Vec<(OsString, OsString)>,
) -> Vec<(OsString, OsString)> {
    let terminal = spec.pty.is_some();
    let by_kind = if terminal { ("TERM", "xterm-256color") } else { ("GIT_TERMINAL_PROMPT", "0") };
    let defaults = [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("PYTHONUNBUFFERED", "1"), by_kind];
    variables.retain(|(name, _)| !(terminal && (name == "LINES" || name == "COLUMNS")));
    variables.extend(defaults.map(|(name, value)| (name.into(), value.into())));
    variables.extend(persisted);
    variables.retain(|(name, _)| !spec.removes(name));
    variables.extend(spec.env.iter().cloned());
    // The sort is stable, so of equal names the last one given comes first and stays.
    variables.reverse();
    variables.sort_by(|a, b| compare_names(&a.0, &b.0));
    variables.dedup_by(|a, b| compare_names(&a.0, &b.0).is_eq());

    let mut set_unless = |name: &str, value: &str, others: &[&str]| {
        let counts = |other: &OsString| other == name || others.iter().any(|it| other == it);
        let is_set = variables.iter().any(|(other, value)| counts(other) && !value.is_empty());
        if !is_set && !spec.removes(name.as_ref()) {
            variables.retain(|(other, _)| other != name);
            variables.push((name.into(), value.into()));
        }
    };
    set_unless("LANG", UTF8_LOCALE, &["LC_ALL", "LC_CTYPE"]);
    if cfg!(windows) {
        // On a pipe, Python would write in the system's legacy code page.
        set_unless("PYTHONIOENCODING", "utf-8", &[]);
    }
    if !terminal {
        // An editor on a pipe would wait for ever.
        set_unless("GIT_EDITOR", "true", &[]);
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(spec: &JobSpec, inherited: (&str, &str), name: &str) -> Option<OsString> {
        let mut inherited = vec![(OsString::from(inherited.0), OsString::from(inherited.1))];
        inherited.retain(|(name, value)| spec.env_policy.keeps(name, value));
        let all = job_environment(spec, inherited, Vec::new());
        assert!(all.iter().filter(|pair| pair.0 == name).count() <= 1);
        all.into_iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    #[test]
    fn scrub_drops_secrets_and_keeps_their_lookalikes() {
        let spec = JobSpec::shell("x").env_policy(EnvPolicy::Scrub);
        for name in
            ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "MYSQL_PWD", "npm_config__authToken"]
        {
            assert_eq!(value(&spec, (name, "x"), name), None, "{name}");
        }
        assert_eq!(value(&spec, ("DB", "postgres://me:pw@db/x"), "DB"), None);
        for name in ["PATH", "PWD", "GIT_AUTHOR_NAME", "KEYMAP", "TOKENIZERS_PARALLELISM"] {
            assert!(value(&spec, (name, "http://a:80/@b"), name).is_some(), "{name}");
        }
    }

    #[test]
    fn the_call_wins_over_the_defaults_and_the_policy() {
        let spec = JobSpec::shell("x").env_policy(EnvPolicy::Clean);
        assert_eq!(value(&spec, ("EDITOR", "vi"), "EDITOR"), None);
        assert_eq!(value(&spec, ("LC_ALL", "C"), "LC_ALL").unwrap(), "C");
        assert_eq!(value(&spec, ("PAGER", "less"), "PAGER").unwrap(), "cat");
        let spec = spec.env("PAGER", "more").env("MY_KEY", "k");
        assert_eq!(value(&spec, ("PAGER", "less"), "PAGER").unwrap(), "more");
        assert_eq!(value(&spec, ("A", "b"), "MY_KEY").unwrap(), "k");
    }
}
