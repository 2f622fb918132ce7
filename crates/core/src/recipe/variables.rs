//! Puts the environment variables of a job together.

use std::ffi::OsString;

use super::editors;
use crate::JobSpec;
use crate::environment::last_of_each;
use crate::shell::NO_TERMINAL;

const UTF8_LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };

/// The whole environment of a job: what it inherits, then jobwarden's defaults, then what earlier
/// jobs have persisted, then its own.
pub(super) fn job_environment(
    spec: &JobSpec,
    mut variables: Vec<(OsString, OsString)>,
    persisted: Vec<(OsString, OsString)>,
) -> Vec<(OsString, OsString)> {
    let terminal = spec.pty.is_some();
    let by_kind = if terminal { ("TERM", "xterm-256color") } else { ("GIT_TERMINAL_PROMPT", "0") };
    let defaults = [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("PYTHONUNBUFFERED", "1"), by_kind];
    variables.retain(|(name, _)| !(terminal && (name == "LINES" || name == "COLUMNS")));
    variables.extend(defaults.map(|(name, value)| (name.into(), value.into())));
    editors::replace_withheld_settings(&mut variables);
    let mut sequence_editor = None;
    if terminal {
        // gpg must ask on the job's own terminal, and not on its starter's.
        for (_, value) in variables.iter_mut().filter(|(name, _)| name == "GPG_TTY") {
            *value = NO_TERMINAL.into();
        }
    } else {
        variables.retain(|(_, value)| value != NO_TERMINAL);
        editors::replace_inherited(spec, &persisted, &mut variables);
        sequence_editor = editors::sequence_editor(spec, &persisted, &variables);
    }
    variables.extend(persisted);
    variables.retain(|(name, _)| !spec.removes(name));
    variables.extend(spec.env.iter().cloned().chain(sequence_editor));
    let mut variables = last_of_each(variables);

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
    variables
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EnvPolicy;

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
        assert_eq!(value(&spec, ("SSH_AUTH_SOCK", "/tmp/agent"), "SSH_AUTH_SOCK"), None);
        assert_eq!(value(&spec, ("MAX_TOKENS", "4096"), "MAX_TOKENS").unwrap(), "4096");
        for name in
            ["PATH", "AUTH_URL", "PWD", "GIT_AUTHOR_NAME", "KEYMAP", "TOKENIZERS_PARALLELISM"]
        {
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
