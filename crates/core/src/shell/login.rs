//! Reads the environment that a user's login shell sets up.

use std::collections::BTreeMap;
use std::ffi::OsString;

use memchr::memmem;

use super::{EnvChanges, assignment, note_changes};

/// Prints the environment between two marks, in the syntax that all usual shells share. A profile
/// may print anything around them.
pub const LOGIN_SCRIPT: &str =
    "echo jobwarden-env-begins; /usr/bin/env -0; echo jobwarden-env-ends";

/// What the profile changed, from the output of [`LOGIN_SCRIPT`]. `None` if that did not run whole.
pub fn login_changes(began_with: &[(OsString, OsString)], output: &[u8]) -> Option<EnvChanges> {
    let (begins, ends) = (b"jobwarden-env-begins\n", b"\0jobwarden-env-ends\n");
    let rest = &output[memmem::find(output, begins)? + begins.len()..];
    let variables = rest[..memmem::rfind(rest, ends)?].split(|byte| *byte == 0);
    let mut after: BTreeMap<_, _> = variables.filter_map(assignment).collect();
    let old_path = began_with.iter().find(|(name, _)| name == "PATH");
    if let (Some((_, old)), Some(new)) = (old_path, after.get_mut(&b"PATH"[..])) {
        *new = merged_path(old.as_encoded_bytes(), new);
    }
    let counts =
        |name: &[u8]| !matches!(name, b"_" | b"PWD" | b"OLDPWD" | b"SHLVL" | b"JOBWARDEN_JOB");
    let mut changes = EnvChanges::new();
    note_changes(&mut changes, began_with, after, counts);
    Some(changes)
}

/// Some systems' profiles begin `PATH` anew. What they drop is put back: in front if it was in
/// front, as an active venv is, and else at the end.
fn merged_path(old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(|path| path.split(|byte| *byte == b':').collect::<Vec<_>>());
    let is_dropped = |dir: &&[u8]| !dir.is_empty() && !new.contains(dir);
    let in_front = old.iter().copied().take_while(is_dropped).count();
    let behind: Vec<&[u8]> = old[in_front..].iter().copied().filter(is_dropped).collect();
    [&old[..in_front], &new, &behind].concat().join(&b':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_that_begins_path_anew_loses_no_directory() {
        let merged = merged_path(b"/venv/bin:/usr/bin:/opt/bin", b"/home/me/bin:/usr/bin");
        assert_eq!(merged, b"/venv/bin:/home/me/bin:/usr/bin:/opt/bin");
    }
}
