//! Wraps a job's script, so that it starts from a state and saves the one that it ends with.

use std::ffi::OsString;

use super::{ShellKind, ShellState, quoted};

/// The variable whose text the shell evaluates first. Longer texts are in numbered ones after it.
pub(super) const STATE: &str = "JOBWARDEN_STATE";
/// Linux takes at most 128 KiB in one variable, and Windows 32,767 characters.
const VARIABLE_BYTES: usize = if cfg!(windows) { 30_000 } else { 120 << 10 };

/// A script, and the variables that it needs.
pub struct Prepared {
    /// The job's own script begins on its first line, so that errors have the right line numbers.
    pub script: String,
    /// Each name with its value.
    pub env: Vec<(String, Vec<u8>)>,
}

/// Makes `script`, for bash or `sh`, start from `state`, and write its last state to the named pipe
/// `save_to`. A variable in `own_env` keeps that value.
pub fn prepare(
    script: String,
    state: Option<&ShellState>,
    own_env: &[(OsString, OsString)],
    save_to: Option<&[u8]>,
) -> Prepared {
    let (mut env, mut first) = (Vec::new(), Vec::new());
    // Puts a text in variables, and gives the word that joins them again.
    let mut carry = |text: &[u8]| {
        let mut word = String::new();
        for part in parts(text) {
            let name = format!("{STATE}_{}", env.len() + 1);
            word += &format!("${{{name}}}");
            env.push((name, part.to_vec()));
        }
        word
    };
    if let Some(state) = state.filter(|state| state.kind != ShellKind::PowerShell) {
        let text = state.declarations(own_env);
        if !text.is_empty() {
            let only_bash =
                if state.kind == ShellKind::Bash { r#"[ -z "${BASH_VERSION-}" ] || "# } else { "" };
            first.extend(format!("{only_bash}eval \"{}\"\n", carry(&text)).bytes());
        }
    }
    let script = match save_to {
        None if first.is_empty() => return Prepared { script, env },
        None => script,
        Some(pipe) => {
            first.extend(format!("__jobwarden_script={}\n", carry(script.as_bytes())).bytes());
            first.extend([b"__jobwarden_pipe=", &quoted(pipe)[..], b"\n"].concat());
            first.extend(include_bytes!("save.sh"));
            if cfg!(windows) {
                first.extend(include_bytes!("save-windows.sh"));
            }
            r#"eval "$__jobwarden_script"; { __jobwarden_save; } 2>/dev/null"#.into()
        }
    };
    let names: Vec<&str> = env.iter().map(|(name, _)| name.as_str()).collect();
    first.extend(format!("unset {STATE} {}", names.join(" ")).bytes());
    env.push((STATE.into(), first));
    Prepared { script: format!("eval \"${STATE}\"; {script}"), env }
}

/// A text in parts that each fit a variable. No character of UTF-8 is cut.
pub fn parts(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let begins_character = |at: &usize| text.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let cut = (VARIABLE_BYTES - 3..=VARIABLE_BYTES).rfind(begins_character);
        let part;
        (part, text) = text.split_at(cut.unwrap_or(VARIABLE_BYTES).min(text.len()));
        (!part.is_empty()).then_some(part)
    })
}

impl ShellState {
    pub(super) fn declarations(&self, own_env: &[(OsString, OsString)]) -> Vec<u8> {
        let is_own = |name: &[u8]| own_env.iter().any(|(own, _)| own.as_encoded_bytes() == name);
        let variables = self.unexported.iter().filter(|(name, _)| !is_own(name));
        let lines: Vec<&[u8]> = variables.map(|(_, it)| &it.line[..]).collect();
        [&lines.concat()[..], &self.functions].concat()
    }
}
