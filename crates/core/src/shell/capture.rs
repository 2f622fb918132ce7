//! Reads what `save.sh` or `save.ps1` wrote.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::{Changes, Definition, ShellKind, ShellState, assignment, here_documents, quoted};

/// What every shell sets for itself. `TERM` is jobwarden's, and bash makes one up if there is none.
const SHELLS_OWN: &str = "_ BASH BASHOPTS BASHPID COLUMNS COMP_WORDBREAKS DIRSTACK EPOCHREALTIME \
    EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD HOSTNAME HOSTTYPE LINENO LINES MACHTYPE OPTERR OPTIND \
    OSTYPE PIPESTATUS POSIXLY_CORRECT PPID PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM TERM UID";

/// A shell's variables.
#[derive(Default)]
struct Variables {
    exported: BTreeMap<Vec<u8>, Vec<u8>>,
    declared: BTreeMap<Vec<u8>, Definition>,
}

impl Changes {
    /// Those of a job that wrote `capture`. `None` if that is not whole.
    ///
    /// bash and `sh` write a snapshot before the script too, so nothing counts that the call, a
    /// wrapper or `BASH_ENV` has set. PowerShell's is made of what the job was started with.
    pub fn read(
        capture: &[u8],
        state: Option<&ShellState>,
        env: &[(OsString, OsString)],
        cwd: &[u8],
    ) -> Option<Self> {
        let mut fields = capture.strip_suffix(b"\0")?.split(|byte| *byte == 0);
        let before = if capture.starts_with(b"powershell\0") {
            powershell_at_start(state, env, cwd)
        } else {
            snapshot(&mut fields, env)?
        };
        let after = snapshot(&mut fields, env)?;
        fields.next().is_none().then_some(Self { before, after })
    }
}

fn snapshot<'a>(
    fields: &mut impl Iterator<Item = &'a [u8]>,
    env: &[(OsString, OsString)],
) -> Option<ShellState> {
    let kind = match fields.next()? {
        b"bash" => ShellKind::Bash,
        b"powershell" => ShellKind::PowerShell,
        _ => ShellKind::Sh,
    };
    let cwd = fields.next()?.strip_suffix(b"\n")?.to_vec();
    let umask = u32::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim(), 8).ok()?;
    let mut state = ShellState { cwd, umask, ..ShellState::default() };
    let Variables { exported, declared } = match kind {
        ShellKind::Bash => bash_variables(fields)?,
        ShellKind::PowerShell => {
            Variables { exported: pairs(fields)?, declared: declarations(fields, kind)? }
        }
        _ => sh_variables(fields.next()?, fields.next()?)?,
    };
    if kind != ShellKind::Sh {
        state.functions = declarations(fields, kind)?;
    }
    let version = declared.get(&b"BASH_VERSION"[..]);
    if kind == ShellKind::Bash && version.is_none_or(|it| it.value.starts_with(b"3.")) {
        state.functions.values_mut().for_each(|it| it.line = here_documents::mended(&it.line));
    }
    state.extglob = kind == ShellKind::Bash && fields.next()?.starts_with(b"shopt -s");
    state.env = environment(exported, env);
    state.unexported = declared.into_iter().filter(|(name, _)| lasts(name)).collect();
    (fields.next()? == b"end").then_some(state)
}

fn powershell_at_start(
    state: Option<&ShellState>,
    env: &[(OsString, OsString)],
    cwd: &[u8],
) -> ShellState {
    let bytes = |text: &OsString| text.as_encoded_bytes().to_vec();
    let mut start = state.cloned().unwrap_or_default();
    start.unexported.retain(|_, it| it.kind == ShellKind::PowerShell);
    start.functions.retain(|_, it| it.kind == ShellKind::PowerShell);
    let env = environment(env.iter().map(|(name, value)| (bytes(name), bytes(value))), env);
    ShellState { cwd: cwd.into(), env, extglob: false, ..start }
}

/// The exported variables that last. Windows ignores the case of a name and Git Bash changes it, so
/// there a name is spelled as in the environment that the job `began_with`.
fn environment(
    exported: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>,
    began_with: &[(OsString, OsString)],
) -> super::EnvChanges {
    let key = |name: Vec<u8>| {
        if !cfg!(windows) {
            return name;
        }
        let mut first = began_with.iter().map(|(first, _)| first.as_encoded_bytes());
        first.find(|first| first.eq_ignore_ascii_case(&name)).map_or(name, <[u8]>::to_vec)
    };
    let lasting = exported.into_iter().filter(|(name, _)| lasts(name));
    lasting.map(|(name, value)| (key(name), Some(value))).collect()
}

/// Whether a variable can be part of a state. A shell passes on a name that it cannot use, unseen.
fn lasts(name: &[u8]) -> bool {
    let is_identifier = name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        && name.first().is_some_and(|first| !first.is_ascii_digit());
    let is_of_bash = name.starts_with(b"BASH_") && name != b"BASH_ENV";
    let is_ours = [&b"JOBWARDEN_STATE"[..], b"__jobwarden_"].iter().any(|it| name.starts_with(it))
        || name == b"JOBWARDEN_JOB"
        || name == b"JOBWARDEN_HEAVY_TICKETS";
    // PowerShell sets these for itself, and each edition differently.
    let is_of_powershell = cfg!(windows)
        && [&b"PSModulePath"[..], b"PSExecutionPolicyPreference"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name));
    is_identifier
        && !(is_of_bash || is_of_powershell || is_ours)
        && !SHELLS_OWN.split(' ').any(|own| own.as_bytes() == name)
}

fn is_default(name: &[u8], value: &[u8]) -> bool {
    matches!((name, value), (b"IFS", b" \t\n") | (b"PS4", b"+ ") | (b"PS2", b"> "))
}

/// Names with their values, up to an empty name.
fn pairs<'a>(fields: &mut impl Iterator<Item = &'a [u8]>) -> Option<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut pairs = BTreeMap::new();
    while let name @ [_, ..] = fields.next()? {
        pairs.insert(name.to_vec(), fields.next()?.to_vec());
    }
    Some(pairs)
}

/// Names with their declarations and values, up to an empty name.
fn declarations<'a>(
    fields: &mut impl Iterator<Item = &'a [u8]>,
    kind: ShellKind,
) -> Option<BTreeMap<Vec<u8>, Definition>> {
    let mut declared = BTreeMap::new();
    while let name @ [_, ..] = fields.next()? {
        let (line, value) = (fields.next()?.to_vec(), fields.next()?.to_vec());
        declared.insert(name.to_vec(), Definition { line, value, kind });
    }
    Some(declared)
}

fn bash_variables<'a>(fields: &mut impl Iterator<Item = &'a [u8]>) -> Option<Variables> {
    let mut variables = Variables::default();
    for (name, variable) in declarations(fields, ShellKind::Bash)? {
        // As in `declare -x NAME="value"`. An array or a reference is never really exported.
        let flags = variable.line.split(|byte| *byte == b' ').nth(1).unwrap_or_default();
        if flags.contains(&b'x') && !flags.iter().any(|flag| b"aAn".contains(flag)) {
            variables.exported.insert(name, variable.value);
        } else if !is_default(&name, &variable.value) {
            variables.declared.insert(name, variable);
        }
    }
    Some(variables)
}

/// `exports` and `all` are what `export -p` and `set` print.
fn sh_variables(exports: &[u8], all: &[u8]) -> Option<Variables> {
    let assignments = |text| {
        let words = shlex::bytes::split(text)?;
        Some(words.iter().filter_map(|word| assignment(word)).collect::<BTreeMap<_, _>>())
    };
    let exported = assignments(exports)?;
    let mut declared = assignments(all)?;
    declared.retain(|name, value| !exported.contains_key(name) && !is_default(name, value));
    let declared = declared.into_iter().map(|(name, value)| {
        let line = [&name, &b"="[..], &quoted(&value), b"\n"].concat();
        (name, Definition { line, value, kind: ShellKind::Sh })
    });
    Some(Variables { exported, declared: declared.collect() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn capture_of_sh(value: &[u8]) -> Vec<u8> {
        let line = [b"NEW=", &quoted(value)[..], b"\n"].concat();
        [
            &b"sh\0/\n\x000022\n\0export SAME='1'\nexport GONE='1'\n\0\0end\0"[..],
            b"sh\0/dir\n\x000022\n\0export SAME='1'\nexport ",
            &line[..],
            b"\0",
            &line,
            b"\0end\0",
        ]
        .concat()
    }

    fn state_after(capture: &[u8]) -> Option<ShellState> {
        let mut state = None;
        Changes::read(capture, None, &[], b"")?.apply(&mut state, false);
        state
    }

    proptest! {
        #[test]
        fn any_value_comes_back_and_no_part_of_a_capture_counts(
            value in prop::collection::vec(prop_oneof![1..=255_u8, Just(b'\''), Just(b'\n')], 0..40),
            cut in any::<prop::sample::Index>(),
        ) {
            let capture = capture_of_sh(&value);
            let state = state_after(&capture).unwrap();
            prop_assert_eq!((&state.cwd[..], state.umask), (&b"/dir"[..], 0o22));
            prop_assert_eq!(state.env, [(b"GONE".to_vec(), None), (b"NEW".to_vec(), Some(value))].into());
            let part = &capture[..cut.index(capture.len())];
            prop_assert!(state_after(part).is_none());
        }

        #[test]
        fn any_value_of_powershell_comes_back_and_no_part_of_its_capture_counts(
            value in "[^\0]{0,40}",
            cut in any::<prop::sample::Index>(),
        ) {
            let fields = ["powershell", "C:\\dir\n", "0", "NEW", &value, "", "x", &value, "text", "", "f", "f", "", "", "end", ""];
            let capture = fields.join("\0").into_bytes();
            let state = state_after(&capture).unwrap();
            prop_assert_eq!(state.declarations(ShellKind::PowerShell, &[]), format!("{value}f").into_bytes());
            prop_assert_eq!(state.env, [(b"NEW".to_vec(), Some(value.into_bytes()))].into());
            prop_assert!(state_after(&capture[..cut.index(capture.len())]).is_none());
        }
    }
}
