//! The functions and aliases of a user's profile, and which of them a script needs.
//!
//! A profile may define hundreds of kilobytes, which bash would take milliseconds to read. So a job
//! gets only what its words name, and what those definitions name in turn. The text travels in
//! variables, as a persisted state does, so it is never in a file that a job could change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use memchr::memmem;

use super::script::evaluated;
use super::{here_documents, parts, quoted};
use crate::EnvPolicy;
use crate::os_text::os_string;

/// The numbered variables that carry definitions to a job.
const CARRIER: &str = "JOBWARDEN_STATE_PROFILE";

/// Goes before a command that needs bash. A script runs in `sh` if the host finds no bash.
const ONLY_BASH: &str = r#"[ -z "${BASH_VERSION-}" ] ||"#;

/// Names, each with the bash that defines it.
type Table = BTreeMap<Vec<u8>, Vec<u8>>;

/// What a login shell has defined. Of a shell other than bash only the names are known.
#[derive(Default)]
pub struct Definitions {
    functions: Table,
    aliases: Table,
    /// The variables that are not exported, which its functions may need.
    variables: Table,
    /// Its functions may have extended patterns, which work only while `extglob` is on.
    has_extglob: bool,
    /// Another shell's functions and aliases, and whether each is also a program.
    foreign: BTreeMap<Vec<u8>, bool>,
}

/// How a script depends on a definition that it does not get.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissingDefinition {
    /// One of its commands will not be found.
    Command,
    /// It asks a program to activate an environment, which only that program's function can do.
    Activation,
}

/// The definitions that one job needs.
pub struct Needed {
    text: Vec<u8>,
    has_aliases: bool,
    has_extglob: bool,
}

impl Definitions {
    /// Reads the last list in a login shell's output. After a mark, each definition has a kind, a name
    /// and a text, which each end with a NUL. An empty kind ends the list.
    pub(super) fn parse(output: &[u8]) -> Self {
        let (mark, mut all) = (b"\0jobwarden-definitions\0", Self::default());
        let Some(at) = memmem::rfind(output, mark) else { return all };
        let mut fields = output[at + mark.len()..].split(|byte| *byte == 0);
        let mut is_old_bash = false;
        while let (Some(kind), Some(name), Some(text)) =
            (fields.next(), fields.next(), fields.next())
        {
            let (name, text) = (name.to_vec(), text.to_vec());
            match kind {
                b"old-bash" => is_old_bash = true,
                b"function" if is_old_bash => {
                    all.functions.insert(name, here_documents::mended(&text));
                }
                b"function" => _ = all.functions.insert(name, text),
                b"alias" => _ = all.aliases.insert(name, text),
                b"variable" if is_for_jobs(&name, &text) => _ = all.variables.insert(name, text),
                b"variable" => {}
                b"extglob" => all.has_extglob = true,
                b"name" | b"wrapper" => _ = all.foreign.insert(name, kind == b"wrapper"),
                _ => break,
            }
        }
        all
    }

    /// What a bash needs in order to run `scripts`, if anything. A variable in `env` keeps that value.
    pub fn needed_by(&self, scripts: &[&[u8]], env: &[(OsString, OsString)]) -> Option<Needed> {
        let (mut functions, mut aliases) = (Table::new(), Table::new());
        let mut unread = scripts.to_vec();
        while let Some(text) = unread.pop() {
            for word in words(text) {
                // A name may be completed as the script runs, as in "__sdk_$command".
                let is_prefix = word.len() > 2 && matches!(word.last(), Some(b'_' | b'-'));
                let named = (self.functions.range(word.to_vec()..))
                    .take_while(|(name, _)| *name == word || (is_prefix && name.starts_with(word)));
                for (name, text) in named {
                    if !functions.contains_key(name) {
                        functions.insert(name.clone(), text.clone());
                        unread.push(text);
                    }
                }
                if let Some(text) = self.aliases.get(word)
                    && !scripts.iter().any(|script| defines_function(script, word))
                    && aliases.insert(word.to_vec(), text.clone()).is_none()
                {
                    unread.push(text);
                }
            }
        }
        if functions.is_empty() && aliases.is_empty() {
            return None;
        }

        let texts = functions.values().chain(aliases.values());
        let names: BTreeSet<&[u8]> = texts
            .flat_map(|text| text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_'))
            .filter(|name| self.variables.contains_key(*name))
            .filter(|name| env.iter().all(|(own, _)| own.as_encoded_bytes() != *name))
            .collect();
        let mut text = Vec::from(if self.has_extglob { "shopt -s extglob\n" } else { "" });
        text.extend(names.into_iter().flat_map(|name| &self.variables[name]));
        text.extend(functions.into_values().flatten());
        for (name, definition) in &aliases {
            // The job's own PATH may have a program of that name, which the login shell's lacked.
            text.extend(
                [b"type -P -- ", &quoted(name)[..], b" >/dev/null || ", definition].concat(),
            );
        }
        if !aliases.is_empty() {
            text.extend(b"shopt -s expand_aliases\n");
        }
        Some(Needed { text, has_aliases: !aliases.is_empty(), has_extglob: self.has_extglob })
    }

    /// What `script` will miss. `gets_needed` says that it is given what bash has defined.
    pub fn missed_by(&self, script: &str, gets_needed: bool) -> Option<MissingDefinition> {
        let of_command = |command: &str| {
            let is_prelude = |word: &&str| {
                word.contains('=') || ["if", "then", "else", "do", "time", "!", "{"].contains(word)
            };
            let mut words = command.split_whitespace().skip_while(is_prelude);
            let name = words.next()?.as_bytes();
            let is_of_bash = self.functions.contains_key(name) || self.aliases.contains_key(name);
            let is_program = match self.foreign.get(name) {
                Some(is_program) => *is_program,
                None if is_of_bash && !gets_needed => false,
                None => return None,
            };
            match words.next() {
                Some("activate" | "deactivate") => Some(MissingDefinition::Activation),
                _ => (!is_program).then_some(MissingDefinition::Command),
            }
        };
        script.split(['\n', ';', '&', '|', '(', ')', '`']).filter_map(of_command).max()
    }
}

impl Needed {
    /// Makes bash read `script` only once the aliases are defined. It reads a line whole before it
    /// runs any of it, and a line of their own would shift the line numbers in its errors.
    pub fn defer(&self, script: &mut String) {
        if self.has_aliases {
            *script = evaluated(script);
        }
        // Restoring a persisted state may turn it off again.
        if self.has_extglob {
            script.insert_str(0, &format!("{ONLY_BASH} shopt -s extglob; "));
        }
    }

    /// Makes `script` begin with the definitions, which are added to `env`.
    pub fn prepend(self, script: &mut String, env: &mut Vec<(OsString, OsString)>) {
        let (mut joined, mut names) = (String::new(), String::new());
        for (number, part) in (1..).zip(parts(&self.text)) {
            let name = format!("{CARRIER}_{number}");
            joined += &format!("${{{name}-}}");
            names += &format!(" {name}");
            env.push((name.into(), os_string(part.to_vec())));
        }
        script.insert_str(0, &format!(r#"{ONLY_BASH} eval "{joined}"; unset{names}; "#));
    }
}

/// Whether a job may be given this `declare` line. An exported variable is in the environment, where
/// a policy or a sandbox can withhold it. Neither sees the others, so no secret is among them.
fn is_for_jobs(name: &[u8], declaration: &[u8]) -> bool {
    let flags = declaration.split(|byte| *byte == b' ').nth(1).unwrap_or_default();
    let value = declaration.splitn(2, |byte| *byte == b'=').nth(1).unwrap_or_default();
    let value = value.trim_ascii_end();
    let value = value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(value);
    !flags.contains(&b'x')
        && EnvPolicy::Scrub.keeps(&os_string(name.to_vec()), &os_string(value.to_vec()))
}

/// Each word that could be the name of a command, whether it is quoted or not.
fn words(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b";&|()<>{}'\"`$=\\".contains(byte);
    script.split(ends_word).filter(|word| !word.is_empty())
}

/// An alias would replace the name in such a definition.
fn defines_function(script: &[u8], name: &[u8]) -> bool {
    memmem::find_iter(script, name).any(|at| {
        let (before, after) = (&script[..at], &script[at + name.len()..]);
        let begins_word = before.last().is_none_or(|it| !it.is_ascii_alphanumeric() && *it != b'_');
        begins_word
            && (after.trim_ascii_start().starts_with(b"()")
                || before.trim_ascii_end().ends_with(b"function"))
    })
}
