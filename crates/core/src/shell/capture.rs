//! Reads what `save.sh` or `save.ps1` wrote.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::{ShellKind, ShellState, Unexported, assignment, note_changes, quoted};

/// What every shell sets for itself. `TERM` is jobwarden's, and bash makes one up if there is none.
const SHELLS_OWN: &str = "_ BASH BASHOPTS BASHPID COLUMNS COMP_WORDBREAKS DIRSTACK EPOCHREALTIME \
    EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD HOSTNAME HOSTTYPE LINENO LINES MACHTYPE OPTERR OPTIND \
    OSTYPE PIPESTATUS POSIXLY_CORRECT PPID PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM TERM UID";

/// A shell's variables.
#[derive(Default)]
struct Variables {
    exported: BTreeMap<Vec<u8>, Vec<u8>>,
    declared: BTreeMap<Vec<u8>, Unexported>,
}

impl ShellState {
    /// The state of a job that began with `self` and the environment `began_with`, and wrote
    /// `capture`. `None` if that is not whole.
    ///
    /// An exported variable counts only if the job changed it. That leaves out the call's own and
    /// jobwarden's.
    pub fn after(&self, began_with: &[(OsString, OsString)], capture: &[u8]) -> Option<Self> {
        let mut fields = capture.strip_suffix(b"\0end\0")?.split(|byte| *byte == 0);
        let kind = match fields.next()? {
            b"bash" => ShellKind::Bash,
            b"powershell" => ShellKind::PowerShell,
            _ => ShellKind::Sh,
        };
        let cwd = fields.next()?.strip_suffix(b"\n")?.to_vec();
        let umask = u32::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim(), 8).ok()?;
        let (Variables { exported, mut declared }, functions) = match kind {
            ShellKind::Bash => {
                (bash_variables(&mut fields)?, bash_functions(fields.next()?, fields.next()?))
            }
            ShellKind::PowerShell => {
                let (exported, declared) = (pairs(&mut fields)?, declarations(&mut fields)?);
                (Variables { exported, declared }, fields.next()?.to_vec())
            }
            _ => (sh_variables(fields.next()?, fields.next()?)?, Vec::new()),
        };
        let mut env = self.env.clone();
        note_changes(&mut env, began_with, exported, lasts);
        // The call's own variable hid one of these, which is still there.
        for (name, _) in began_with {
            let hidden = self.unexported.get_key_value(name.as_encoded_bytes());
            if let Some((name, line)) = hidden.filter(|(name, _)| !env.contains_key(*name)) {
                declared.entry(name.clone()).or_insert_with(|| line.clone());
            }
        }
        declared.retain(|name, _| lasts(name));
        fields.next().is_none().then_some(Self {
            cwd,
            umask,
            env,
            unexported: declared,
            functions,
            kind,
        })
    }
}

/// Whether a variable can be part of a state. A shell passes on a name that it cannot use, unseen.
fn lasts(name: &[u8]) -> bool {
    let is_identifier = name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        && name.first().is_some_and(|first| !first.is_ascii_digit());
    let is_of_bash = name.starts_with(b"BASH_") && name != b"BASH_ENV";
    let is_ours = [&b"JOBWARDEN_STATE"[..], b"__jobwarden_"].iter().any(|it| name.starts_with(it))
        || name == b"JOBWARDEN_JOB";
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
) -> Option<BTreeMap<Vec<u8>, Unexported>> {
    let mut declared = BTreeMap::new();
    while let name @ [_, ..] = fields.next()? {
        let (line, value) = (fields.next()?.to_vec(), fields.next()?.to_vec());
        declared.insert(name.to_vec(), Unexported { line, value });
    }
    Some(declared)
}

fn bash_variables<'a>(fields: &mut impl Iterator<Item = &'a [u8]>) -> Option<Variables> {
    let mut variables = Variables::default();
    for (name, variable) in declarations(fields)? {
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

/// A function with an extended pattern can be read only while `extglob` is on.
fn bash_functions(set_extglob: &[u8], functions: &[u8]) -> Vec<u8> {
    if functions.is_empty() {
        return Vec::new();
    }
    [b"shopt -s extglob\n", functions, set_extglob].concat()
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
        (name, Unexported { line, value })
    });
    Some(Variables { exported, declared: declared.collect() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn capture_of_sh(value: &[u8]) -> Vec<u8> {
        let line = [b"NEW=", &quoted(value)[..], b"\n"].concat();
        [b"sh\0/dir\n\x000022\n\0export SAME='1'\nexport ", &line[..], b"\0", &line, b"\0end\0"]
            .concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_value_comes_back_and_no_part_of_a_capture_counts(
            value in prop::collection::vec(prop_oneof![1..=255_u8, Just(b'\''), Just(b'\n')], 0..40),
            cut in any::<prop::sample::Index>(),
        ) {
            let began_with = [("SAME".into(), "1".into()), ("GONE".into(), "1".into())];
            let capture = capture_of_sh(&value);
            let state = ShellState::default().after(&began_with, &capture).unwrap();
            prop_assert_eq!((&state.cwd[..], state.umask), (&b"/dir"[..], 0o22));
            prop_assert_eq!(state.env, [(b"GONE".to_vec(), None), (b"NEW".to_vec(), Some(value))].into());
            let part = &capture[..cut.index(capture.len())];
            prop_assert!(ShellState::default().after(&began_with, part).is_none());
        }

        #[test]
        fn any_value_of_powershell_comes_back_and_no_part_of_its_capture_counts(
            value in "[^\0]{0,40}",
            cut in any::<prop::sample::Index>(),
        ) {
            let fields = ["powershell", "C:\\dir\n", "0", "NEW", &value, "", "x", &value, "text", "", "f", "end", ""];
            let capture = fields.join("\0").into_bytes();
            let state = ShellState::default().after(&[], &capture).unwrap();
            prop_assert_eq!(state.declarations(&[]), format!("{value}f").into_bytes());
            prop_assert_eq!(state.env, [(b"NEW".to_vec(), Some(value.into_bytes()))].into());
            prop_assert!(ShellState::default().after(&[], &capture[..cut.index(capture.len())]).is_none());
        }
    }
}
