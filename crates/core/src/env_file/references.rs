//! Fills in the values of a `.env` file that refer to other variables.

use std::collections::HashMap;
use std::ffi::OsString;

use crate::UserFile;

/// Stands in a written value for a `$` that is quoted or escaped. No file has this character.
pub(super) const LITERAL_DOLLAR: char = '\0';

/// The variables of the lines so far.
pub(super) struct Scope {
    /// The job's own, which win over the file's.
    given: HashMap<String, String>,
    /// What the job inherits, until a line of the file replaces it.
    defined: HashMap<String, String>,
    /// How many more bytes references may add. A few lines could otherwise fill the memory.
    room: usize,
    /// The variables with a reference that has stayed as it was written.
    pub unfilled: Vec<String>,
}

/// `$NAME`, `${NAME}`, `${NAME-default}` or `${NAME:-default}`.
struct Reference<'a> {
    name: &'a str,
    has_braces: bool,
    default: Option<&'a str>,
    /// The default also stands in for an empty value.
    replaces_empty: bool,
    rest: &'a str,
}

impl Scope {
    pub fn new(given: &[(OsString, OsString)], inherited: &[(OsString, OsString)]) -> Self {
        let entry = |(name, value): &(OsString, OsString)| {
            (key(&name.to_string_lossy()), value.to_string_lossy().into_owned())
        };
        Self {
            given: given.iter().map(entry).collect(),
            defined: inherited.iter().map(entry).collect(),
            room: UserFile::MAX_BYTES,
            unfilled: Vec::new(),
        }
    }

    /// Takes the next line and gives its value, or nothing if references add too much.
    pub fn define(&mut self, name: &str, written: &str) -> Option<String> {
        let (mut value, mut rest, mut is_unfilled) = (String::new(), written, false);
        while let Some((before, after)) = rest.split_once('$') {
            value.push_str(before);
            let reference = Reference::at_start_of(after);
            if let Some(reference) = &reference
                && let Some(found) = self.value_of(reference)
            {
                value.push_str(found);
                self.room = self.room.checked_sub(found.len())?;
                rest = reference.rest;
            } else {
                // Without braces, an unknown name is taken for part of a password.
                is_unfilled |= reference.is_some_and(|it| it.has_braces);
                value.push('$');
                rest = after;
            }
        }
        let value = (value + rest).replace(LITERAL_DOLLAR, "$");
        if is_unfilled && !self.given.contains_key(&key(name)) {
            self.unfilled.push(name.into());
        }
        self.defined.insert(key(name), value.clone());
        Some(value)
    }

    fn value_of<'a>(&'a self, reference: &Reference<'a>) -> Option<&'a str> {
        let name = key(reference.name);
        let found = self.given.get(&name).or_else(|| self.defined.get(&name)).map(String::as_str);
        found.filter(|it| !(reference.replaces_empty && it.is_empty())).or(reference.default)
    }
}

impl<'a> Reference<'a> {
    /// Reads what follows a `$`.
    fn at_start_of(text: &'a str) -> Option<Self> {
        let inside = text.strip_prefix('{');
        let from_name = inside.unwrap_or(text);
        let end = from_name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = from_name.split_at(end.unwrap_or(from_name.len()));
        if name.is_empty() {
            return None;
        }
        let bare = Self { name, has_braces: false, default: None, replaces_empty: false, rest };
        if inside.is_none() {
            return Some(bare);
        }
        // A default that holds a reference is not understood, and stays as it was written.
        let (modifier, rest) = rest.split_at(rest.find(['}', '$'])?);
        let rest = rest.strip_prefix('}')?;
        let default = modifier.strip_prefix(":-").or_else(|| modifier.strip_prefix('-'));
        let replaces_empty = modifier.starts_with(':');
        (modifier.is_empty() || default.is_some()).then_some(Self {
            has_braces: true,
            default,
            replaces_empty,
            rest,
            ..bare
        })
    }
}

/// Windows ignores the case of a variable's name.
fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}
