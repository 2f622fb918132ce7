//! Keeps git from opening an editor on pipes, where that would wait for ever.
//!
//! The editors of the user's variables and configuration are for a terminal. One that the call or
//! its script names is meant for this job, and still runs.

use super::starter::{Environment, value_of};
use crate::JobSpec;

/// Has `git rebase -i` use the editor of commit messages, as it does where none is configured for it.
/// `git -c` adds to the end of the variable that holds this, and so wins.
const SEQUENCE_EDITOR: &str = r#"'sequence.editor=sh -c "$(git var GIT_EDITOR) \"\$@\"" editor'"#;

/// Replaces the editors among the variables that a job on pipes has `inherited`.
pub(super) fn replace_inherited(spec: &JobSpec, inherited: &mut Environment) {
    let script = spec.command.line();
    let lower_case = script.to_ascii_lowercase();
    inherited.retain(|(name, _)| name != "GIT_EDITOR" && name != "GIT_SEQUENCE_EDITOR");

    let assigns_editor = |word: &str| word.starts_with("EDITOR=") || word.starts_with("VISUAL=");
    let names = |key: &str| {
        let mut values = spec.env.iter().map(|(_, value)| value);
        lower_case.contains(key) || values.any(|value| value.eq_ignore_ascii_case(key))
    };
    if !names("core.editor") {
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
    if !names("sequence.editor") {
        let mut parameters = std::ffi::OsString::from(SEQUENCE_EDITOR);
        match value_of(inherited, "GIT_CONFIG_PARAMETERS") {
            Some(given) if given.to_string_lossy().contains("sequence.editor") => return,
            Some(given) if !given.is_empty() => parameters.extend([" ".as_ref(), given]),
            _ => {}
        }
        inherited.push(("GIT_CONFIG_PARAMETERS".into(), parameters));
    }
}
