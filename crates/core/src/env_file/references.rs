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

/// `$NAME`, `${NAME}`, or the start of `${NAME-default}` or `${NAME:-default}`.
struct Reference<'a> {
    name: &'a str,
    form: Form,
    rest: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Braced,
    /// A default follows, for a variable that is not set.
    UnlessUnset,
    /// A default follows, for one that is not set or is empty.
    UnlessEmpty,
}

/// A reference whose default is being read.
struct Open<'a> {
    /// What replaces the default, if the variable has it.
    found: Option<&'a str>,
    /// Where the default begins in the value.
    start: usize,
    /// Whether a reference before it has stayed as it was written.
    was_unfilled: bool,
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
        let mut room = self.room;
        let (value, is_unfilled) = self.fill_in(written, &mut room)?;
        self.room = room;
        let value = value.replace(LITERAL_DOLLAR, "$");
        if is_unfilled && !self.given.contains_key(&key(name)) {
            self.unfilled.push(name.into());
        }
        self.defined.insert(key(name), value.clone());
        Some(value)
    }

    /// The value, and whether a reference in it has stayed as it was written.
    fn fill_in(&self, written: &str, room: &mut usize) -> Option<(String, bool)> {
        let (mut value, mut rest, mut is_unfilled) = (String::new(), written, false);
        let mut open = Vec::<Open>::new();
        while let Some(at) = rest.find(|c| c == '$' || c == '}' && !open.is_empty()) {
            value.push_str(&rest[..at]);
            let (sign, after) = rest[at..].split_at(1);
            rest = after;
            let mut found = None;
            if let Some(default) = open.pop_if(|_| sign == "}") {
                found = default.found;
                if found.is_some() {
                    value.truncate(default.start);
                    is_unfilled = default.was_unfilled;
                }
            } else {
                match Reference::at_start_of(after).map(|it| (self.value_of(&it), it)) {
                    Some((found, it))
                        if matches!(it.form, Form::UnlessUnset | Form::UnlessEmpty) =>
                    {
                        open.push(Open { found, start: value.len(), was_unfilled: is_unfilled });
                        rest = it.rest;
                    }
                    Some((own @ Some(_), it)) => (found, rest) = (own, it.rest),
                    // Its closing brace must not end a default that it stands in.
                    Some((None, it)) if it.form == Form::Braced => {
                        value.extend(["${", it.name, "}"]);
                        (is_unfilled, rest) = (true, it.rest);
                    }
                    // Without braces, an unknown name is taken for part of a password.
                    _ => value.push('$'),
                }
            }
            *room = room.checked_sub(found.map_or(0, str::len))?;
            value.extend(found);
        }
        Some(if open.is_empty() { (value + rest, is_unfilled) } else { (written.into(), true) })
    }

    fn value_of(&self, reference: &Reference) -> Option<&str> {
        let name = key(reference.name);
        let found = self.given.get(&name).or_else(|| self.defined.get(&name)).map(String::as_str);
        found.filter(|it| !(reference.form == Form::UnlessEmpty && it.is_empty()))
    }
}

impl<'a> Reference<'a> {
    /// Reads what follows a `$`.
    fn at_start_of(text: &'a str) -> Option<Self> {
        let inside = text.strip_prefix('{');
        let from_name = inside.unwrap_or(text);
        let end = from_name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = from_name.split_at(end.unwrap_or(from_name.len()));
        let forms = match inside {
            _ if name.is_empty() => &[][..],
            None => &[("", Form::Bare)],
            Some(_) => &[("}", Form::Braced), ("-", Form::UnlessUnset), (":-", Form::UnlessEmpty)],
        };
        forms
            .iter()
            .find_map(|&(sign, form)| Some(Self { name, form, rest: rest.strip_prefix(sign)? }))
    }
}

/// Windows ignores the case of a variable's name.
fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}
