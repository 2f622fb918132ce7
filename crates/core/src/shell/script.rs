//! Wraps a job's script, so that it starts from a state and saves the one that it ends with.

use std::ffi::OsString;
use std::path::Path;

use super::{PipedScript, ShellKind, ShellState, quoted};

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

/// What a job's shell reports as it ends.
#[derive(Debug, Clone, Copy)]
pub struct Reporting<'a> {
    /// The named pipe that it writes to.
    pub pipe: &'a Path,
    /// It writes its last state.
    pub saves_state: bool,
    /// It writes the exit codes of the last pipeline of this, its script.
    pub piped: Option<&'a PipedScript>,
}

/// Makes `script`, for bash or `sh`, start from `state`, and report what `reporting` asks
/// for. A variable in `own_env` keeps that value. `whole_env` is all that the shell
/// is started with.
pub fn prepare(
    mut script: String,
    state: Option<&ShellState>,
    own_env: &[(OsString, OsString)],
    whole_env: &[(OsString, OsString)],
    reporting: Option<Reporting<'_>>,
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
    let for_loader = loader_exports(whole_env);
    if !for_loader.is_empty() {
        first.extend(format!("eval \"{}\"\n", carry(&for_loader)).bytes());
    }
    if let Some(state) = state {
        let for_any = state.declarations(ShellKind::Sh, own_env);
        let for_bash =
            [state.exports_again(whole_env), state.declarations(ShellKind::Bash, own_env)];
        for (condition, text) in
            [(r#"[ -z "${BASH_VERSION-}" ] || "#, for_bash.concat()), ("", for_any)]
        {
            if !text.is_empty() {
                first.extend(format!("{condition}eval \"{}\"\n", carry(&text)).bytes());
            }
        }
    }
    if let Some(Reporting { pipe, saves_state, piped }) = reporting {
        let pipe = quoted(pipe.as_os_str().as_encoded_bytes());
        first.extend([b"__jobwarden_pipe=", &pipe[..], b"\n"].concat());
        if saves_state {
            first.extend(include_bytes!("save.sh"));
            // bash 3.2 puts these two traps back when any function returns, so through the stand-in
            // for `trap` a script could not change them.
            if script.contains("trap") && (script.contains("ERR") || script.contains("DEBUG")) {
                first.extend(b"case ${BASH_VERSION-} in 3.*) unset -f trap ;; esac\n");
            }
            if cfg!(windows) {
                first.extend(include_bytes!("save-windows.sh"));
            }
            first.extend(b"{ __jobwarden_snapshot || :; } 2>/dev/null\n");
        }
        if let Some(piped) = piped {
            first.extend(piped.preamble(saves_state).bytes());
        }
        if saves_state {
            // The script is not in a variable, so it runs under a wrapper that drops them all.
            let end = r#"{ eval "${__jobwarden_end-(exit $?)}" && :; } 2>/dev/null"#;
            script = format!("{}; {end}", evaluated(&script));
        }
    }
    if first.is_empty() {
        return Prepared { script, env };
    }
    let names: Vec<&str> = env.iter().map(|(name, _)| name.as_str()).collect();
    first.extend(format!("unset {STATE} {}", names.join(" ")).bytes());
    env.push((STATE.into(), first));
    Prepared { script: format!("eval \"${{{STATE}-}}\"; {script}"), env }
}

/// The code that exports the variables of macOS's dynamic loader again. The loader removes them from
/// each of Apple's own programs, and so from the shell before it can pass them on.
fn loader_exports(env: &[(OsString, OsString)]) -> Vec<u8> {
    let is_of_loader = |name: &[u8]| {
        name.starts_with(b"DYLD_")
            && name.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'_')
    };
    let all = env.iter().map(|(name, value)| (name.as_encoded_bytes(), value.as_encoded_bytes()));
    let removed = all.filter(|(name, _)| is_of_loader(name));
    removed.flat_map(|(name, value)| export(name, Some(value))).collect()
}

/// One line that runs `script`, whose errors keep their own line numbers.
pub(super) fn evaluated(script: &str) -> String {
    let line = script.replace('\\', r"\\").replace('\n', r"\n").replace('\'', r"'\''");
    format!("eval \"$(command printf %b '{line}')\"")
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

/// The line that exports a variable, or with `None` removes it.
pub(super) fn export(name: &[u8], value: Option<&[u8]>) -> Vec<u8> {
    match value {
        Some(value) => [b"export ", name, b"=", &quoted(value), b"\n"].concat(),
        None => [b"unset -v ", name, b"\n"].concat(),
    }
}

impl ShellState {
    /// The code, in one language, that declares its unexported variables and its functions.
    pub(crate) fn declarations(
        &self,
        kind: ShellKind,
        own_env: &[(OsString, OsString)],
    ) -> Vec<u8> {
        let variables =
            self.unexported.iter().filter(|(name, _)| value_in(own_env, name).is_none());
        let mut code: Vec<u8> = Vec::new();
        for (_, variable) in variables.filter(|(_, it)| it.kind == kind) {
            code.extend_from_slice(&variable.line);
        }
        for function in self.functions.values().filter(|it| it.kind == kind) {
            // bash 5.2 prints some here-documents in a form that it cannot read, and a syntax error
            // would lose each later function too.
            if kind == ShellKind::Bash && memchr::memmem::find(&function.line, b"<<").is_some() {
                code.extend([&b"eval "[..], &quoted(&function.line)[..], &b"\n"[..]].concat());
            } else {
                code.extend_from_slice(&function.line);
            }
        }
        if kind != ShellKind::Bash || self.functions.is_empty() {
            return code;
        }
        // A function with an extended pattern can be read only while `extglob` is on.
        let last: &[u8] = if self.extglob { b"" } else { b"shopt -u extglob\n" };
        [b"shopt -s extglob\n", &code[..], last].concat()
    }

    /// bash runs the file `BASH_ENV` first, and what was persisted has to win over that. Git Bash
    /// would not understand the paths of a state, which are spelled for Windows.
    fn exports_again(&self, whole_env: &[(OsString, OsString)]) -> Vec<u8> {
        if cfg!(windows) || value_in(whole_env, b"BASH_ENV").is_none() {
            return Vec::new();
        }
        // The call may have set or removed some.
        let given = self.env.iter().filter(|(name, it)| value_in(whole_env, name) == it.as_deref());
        given.flat_map(|(name, value)| export(name, value.as_deref())).collect()
    }
}

fn value_in<'a>(env: &'a [(OsString, OsString)], name: &[u8]) -> Option<&'a [u8]> {
    let found = env.iter().find(|(other, _)| other.as_encoded_bytes() == name);
    found.map(|(_, value)| value.as_encoded_bytes())
}
