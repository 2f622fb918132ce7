//! The variables of a `.env` file.
//!
//! The crate dotenvy does not read these files as people write them: it refuses a value with
//! unquoted spaces, drops what follows the `$` of a password, and looks references up in the
//! environment of its own process. Its errors also quote the line, which may hold a secret.

mod references;

use std::ffi::OsString;
use std::path::PathBuf;

use educe::Educe;

use self::references::{LITERAL_DOLLAR, Scope};
use crate::environment::{compare_names, debug_names, last_of_each};
use crate::protocol::fields::{apply, portable};
use crate::{JobSpec, Result, UserFile};

const BLANKS: [char; 2] = [' ', '\t'];

const TOO_LARGE: &str = "the variables that the file refers to add more than 1 MiB to its values: \
    put a value in single quotes to keep its '$'";

/// How many variables a note names.
const MOST_NAMED: usize = 5;

/// A job's [`env_file`](crate::JobSpec::env_file). `Debug` shows only the names of its variables.
#[apply(portable)]
#[derive(Educe, Clone, PartialEq, Eq)]
#[educe(Debug)]
pub struct EnvFile {
    /// Its absolute path, on the machine where the job runs.
    pub path: PathBuf,
    /// Its variables, in the order of their names. Each has the last value that the file gives it.
    /// Where a value refers to a variable from outside the file, the job gets that filled in.
    #[educe(Debug(method = debug_names))]
    pub variables: Vec<(OsString, OsString)>,
    /// Its lines as they were written, in their order, if any of them may refer to a variable.
    #[educe(Debug(ignore))]
    written: Vec<(OsString, OsString)>,
    is_read: bool,
}

impl EnvFile {
    pub(crate) fn unread(path: PathBuf) -> Self {
        Self { path, variables: Vec::new(), written: Vec::new(), is_read: false }
    }

    /// Whether `variables` has been filled in.
    #[doc(hidden)]
    pub fn is_read(&self) -> bool {
        self.is_read
    }

    /// Reads `NAME=value` lines. Nothing is run, and an error quotes no part of the text.
    pub fn parse(file: &UserFile) -> Result<Self> {
        let mut variables: Vec<(OsString, OsString)> = Vec::new();
        let (mut written, mut has_references) = (Vec::new(), false);
        let mut scope = Scope::new(&[], &[]);
        let mut rest = file.text.as_str();
        loop {
            // Files that were joined with `cat` have byte order marks in the middle.
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            if rest.is_empty() {
                break;
            }
            if rest.starts_with('#') {
                rest = split_line(rest).1;
                continue;
            }
            let start = file.text.len() - rest.len();
            let refuse = |why| file.error_at(file.line_of(start), why);
            let (name, after_name) = name(rest).map_err(refuse)?;
            let (value, after_value) = value(after_name).map_err(refuse)?;
            let filled = scope.define(name, &value).ok_or_else(|| refuse(TOO_LARGE))?;
            has_references |= value.contains('$');
            variables.push((name.into(), filled.into()));
            written.push((name.into(), value.into()));
            rest = after_value;
        }
        if !has_references {
            written = Vec::new();
        }
        Ok(Self {
            path: file.path.clone(),
            variables: last_of_each(variables),
            written,
            is_read: true,
        })
    }

    /// How many bytes its names and values have.
    #[doc(hidden)]
    pub fn bytes(&self) -> usize {
        let all = self.variables.iter().chain(&self.written);
        all.map(|(name, value)| name.len() + value.len()).sum()
    }

    /// Whether a job's other variables could change its values.
    pub(crate) fn has_references(&self) -> bool {
        !self.written.is_empty()
    }

    /// The variables that a job with these `ports` and `inherited` variables gets from the file: those
    /// that it neither sets nor removes itself.
    pub(crate) fn variables_for(
        &self,
        spec: &JobSpec,
        ports: &[(OsString, OsString)],
        inherited: &[(OsString, OsString)],
    ) -> Vec<(OsString, OsString)> {
        let given = [ports, &spec.env].concat();
        let filled = self.fill_in(&mut Scope::new(&given, inherited));
        let mut variables = filled.unwrap_or_else(|| self.variables.clone());
        let is_given =
            |name: &OsString| given.iter().any(|(own, _)| compare_names(own, name).is_eq());
        variables.retain(|(name, _)| !is_given(name) && !spec.removes(name));
        variables
    }

    /// A note, if such a job gets a reference as it was written. It quotes no part of a value.
    pub(crate) fn note_for(
        &self,
        spec: &JobSpec,
        ports: &[(OsString, OsString)],
        inherited: &[(OsString, OsString)],
    ) -> Option<String> {
        let mut scope = Scope::new(&[ports, &spec.env].concat(), inherited);
        self.fill_in(&mut scope)?;
        let names = scope.unfilled.iter().take(MOST_NAMED).map(|name| format!("{name:.60}"));
        let names = names.collect::<Vec<_>>().join(", ");
        (!names.is_empty()).then(|| {
            format!(
                "env_file: a ${{NAME}} in the value of {names} stays as written: set that variable \
                 in env or on an earlier line, or give it a default, as in ${{NAME:-text}}"
            )
        })
    }

    fn fill_in(&self, scope: &mut Scope) -> Option<Vec<(OsString, OsString)>> {
        if !self.has_references() {
            return None;
        }
        let fill = |(name, value): &(OsString, OsString)| {
            Some((name.clone(), scope.define(name.to_str()?, value.to_str()?)?.into()))
        };
        self.written.iter().map(fill).collect::<Option<_>>().map(last_of_each)
    }
}

/// What was read and the text after it, or why nothing could be.
type Parsed<'a, T> = Result<(T, &'a str), &'static str>;

/// Reads up to and including the `=`.
fn name(text: &str) -> Parsed<'_, &str> {
    let Some((written, _)) = split_line(text).0.split_once('=') else {
        return Err("it has no '=': write NAME=value, put a value of several lines in quotes, \
                    and begin a comment with #");
    };
    let name = match written.trim_end().split_once(BLANKS) {
        Some(("export", name)) => name.trim_start(),
        _ => written.trim_end(),
    };
    let is_in_name = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    if name.is_empty() || !name.chars().all(is_in_name) {
        return Err("what is before its '=' is not a name of letters, digits, '_', '.' and '-': \
                    write NAME=value, as the file is read as data and no command in it is run");
    }
    Ok((name, &text[written.len() + 1..]))
}

/// Reads up to the end of the value's last line.
fn value(text: &str) -> Parsed<'_, String> {
    let trimmed = text.trim_start_matches(BLANKS);
    let Some(quote) = trimmed.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (line, rest) = split_line(text);
        let is_comment = |at: &usize| line[..*at].ends_with(BLANKS);
        let end = line.match_indices('#').map(|(at, _)| at).find(is_comment);
        return Ok((line[..end.unwrap_or(line.len())].trim().to_owned(), rest));
    };
    let (value, after_quote) = quoted(&trimmed[1..], quote)?;
    let (line, rest) = split_line(after_quote);
    match line.trim_start().chars().next() {
        None | Some('#') => Ok((value, rest)),
        Some(_) => {
            Err("its value goes on after the closing quote: close the quote at the value's \
                        end, and put a value that holds one kind of quote in the other kind")
        }
    }
}

/// Reads up to and including the closing `quote`.
fn quoted(text: &str, quote: char) -> Parsed<'_, String> {
    let mut value = String::new();
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Ok((value, &text[at + 1..]));
        }
        // Any other backslash stays, as in a pattern or a path.
        let may_escape = character == '\\' && quote == '"';
        let escaped = characters.next_if(|(_, next)| may_escape && "n\"\\$".contains(*next));
        value.push(match escaped {
            Some((_, 'n')) => '\n',
            Some((_, '$')) => LITERAL_DOLLAR,
            Some((_, escaped)) => escaped,
            None if character == '$' && quote == '\'' => LITERAL_DOLLAR,
            None => character,
        });
    }
    Err("the quote that opens its value is never closed: close it")
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
