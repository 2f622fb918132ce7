//! Keeps git from opening an editor on pipes, where that would wait for ever, and keeps the settings
//! that it takes from variables usable.
//!
//! The editors of the user's variables and configuration are for a terminal. One that the call or
//! its script names is meant for this job, and still runs.

use std::ffi::OsString;

use super::starter::{Environment, value_of};
use crate::JobSpec;

/// Has `git rebase -i` use the editor of commit messages, as it does where none is configured for it.
/// `git -c` adds to the end of the variable that holds this, and so wins.
const SEQUENCE_EDITOR: &str = r#"'sequence.editor=sh -c "$(git var GIT_EDITOR) \"\$@\"" editor'"#;

/// Replaces the editors among the variables that a job on pipes has `inherited`.
pub(super) fn replace_inherited(
    spec: &JobSpec,
    persisted: &Environment,
    inherited: &mut Environment,
) {
    let script = spec.command.line();
    inherited.retain(|(name, _)| name != "GIT_EDITOR" && name != "GIT_SEQUENCE_EDITOR");

    let assigns_editor = |word: &str| word.starts_with("EDITOR=") || word.starts_with("VISUAL=");
    if !sets(&script, "core.editor") && !configures(spec.env.iter().chain(persisted), "core.editor")
    {
        let editor = if script.split([' ', '\t', '\n', ';', '&', '(']).any(assigns_editor) {
            // Only the script knows their values, and the user's own must not stand in for them.
            inherited.retain(|(name, _)| name != "EDITOR" && name != "VISUAL");
            "${VISUAL:-${EDITOR:-true}}".as_ref()
        } else {
            let own = value_of(&spec.env, "VISUAL").or_else(|| value_of(&spec.env, "EDITOR"));
            own.unwrap_or("true".as_ref())
        };
        inherited.push(("GIT_EDITOR".into(), editor.into()));
    }
}

/// The variable that passes over a configured `sequence.editor`, for a job on pipes that inherits
/// these variables. A script that only reads that setting must see the user's, so any mention counts.
pub(super) fn sequence_editor(
    spec: &JobSpec,
    persisted: &Environment,
    inherited: &Environment,
) -> Option<(OsString, OsString)> {
    let (name, key) = ("GIT_CONFIG_PARAMETERS", "sequence.editor");
    let given = [&spec.env, persisted, inherited].into_iter().find_map(|it| value_of(it, name));
    if spec.command.line().to_ascii_lowercase().contains(key)
        || configures(spec.env.iter().chain(persisted), key)
        || given.is_some_and(|given| given.to_string_lossy().contains(key))
        || spec.removes(name.as_ref())
    {
        return None;
    }
    let mut parameters = OsString::from(SEQUENCE_EDITOR);
    if let Some(given) = given.filter(|given| !given.is_empty()) {
        parameters.extend([" ".as_ref(), given]);
    }
    Some((name.into(), parameters))
}

/// git refuses to run if it lacks one of the settings that `GIT_CONFIG_COUNT` counts. So one that a
/// policy has withheld, for the secret in it, is replaced by one that does nothing.
pub(super) fn replace_withheld_settings(inherited: &mut Environment) {
    let count = value_of(inherited, "GIT_CONFIG_COUNT").and_then(|it| it.to_str()?.parse().ok());
    for number in 0..count.unwrap_or(0).min(inherited.len()) {
        let [key, value] = ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
        if value_of(inherited, &key).is_none() || value_of(inherited, &value).is_none() {
            inherited.push((key.into(), "jobwarden.withheld".into()));
            inherited.push((value.into(), "true".into()));
        }
    }
}

/// Whether the script names this setting other than at the end of a `git config` that reads it.
fn sets(script: &str, key: &str) -> bool {
    script.to_ascii_lowercase().split(['\n', ';', '&', '|', ')']).any(|command| {
        let is_read = command.trim_end().strip_suffix(key).is_some_and(|it| it.ends_with(' '));
        command.contains(key) && !is_read
    })
}

/// Whether one of git's variables for settings names this one.
fn configures<'a>(
    mut variables: impl Iterator<Item = &'a (OsString, OsString)>,
    key: &str,
) -> bool {
    variables.any(|(name, value)| {
        name.as_encoded_bytes().starts_with(b"GIT_CONFIG_")
            && value.to_string_lossy().to_ascii_lowercase().contains(key)
    })
}
