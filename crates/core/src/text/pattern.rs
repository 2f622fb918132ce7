//! A regular expression that is tried on lines, yet can search many of them at once.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look,
};

use crate::{ErrorKind, Result};

const SOURCE_MAX: usize = 4096;
const COMPILED_MAX: usize = 4 << 20;
/// At worst a search follows every position of a pattern at each byte.
const MOST_CHEAP_POSITIONS: u64 = 128;

/// A regular expression, in the syntax of the `regex` crate, that is tried on one cleaned line at a
/// time. `^` and `$` are the line's ends, and nothing matches a newline.
#[derive(Clone)]
pub struct Pattern {
    source: Arc<str>,
    regex: Arc<Regex>,
    is_costly: bool,
}

fn requires(hir: &Hir, is_it: &dyn Fn(&str) -> bool) -> bool {
    match hir.kind() {
        HirKind::Literal(literal) => is_it(&String::from_utf8_lossy(&literal.0)),
        HirKind::Capture(group) => requires(&group.sub, is_it),
        HirKind::Repetition(repeated) => repeated.min > 0 && requires(&repeated.sub, is_it),
        HirKind::Concat(parts) => parts.iter().any(|part| requires(part, is_it)),
        HirKind::Alternation(choices) => choices.iter().all(|choice| requires(choice, is_it)),
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => false,
    }
}

impl Pattern {
    /// Compiles `source`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Limit`] if it is longer than 4 KiB or compiles to more than 4 MiB, and
    /// [`ErrorKind::InvalidArgument`] if it is not a regular expression.
    pub fn new(source: &str) -> Result<Self> {
        if source.len() > SOURCE_MAX {
            return Err(ErrorKind::Limit.error(format!(
                "the pattern is {} bytes long and the limit is {SOURCE_MAX}: match a shorter part \
                 of the line",
                source.len()
            )));
        }
        let hir = regex_syntax::parse(source).map_err(|error| {
            let cause = match &error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                other => other.to_string(),
            };
            ErrorKind::InvalidArgument.error(format!(
                "the pattern {source:?} is not a valid regular expression: {cause}; put a \
                 backslash before any of ()[]{{}}.*+?|^$\\ that is meant as text"
            ))
        })?;
        let is_costly = positions(&hir) > MOST_CHEAP_POSITIONS;
        let regex = Regex::builder()
            .configure(Regex::config().nfa_size_limit(Some(COMPILED_MAX)))
            .build_from_hir(&within_line(hir))
            .map_err(|_| {
                ErrorKind::Limit.error(format!(
                    "the pattern {source:?} compiles to more than {} MiB: use smaller repetition \
                     counts, or ASCII classes such as [a-z0-9] in place of \\w",
                    COMPILED_MAX >> 20
                ))
            })?;
        Ok(Self { source: source.into(), regex: Arc::new(regex), is_costly })
    }

    /// The expression as it was given.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether each of its matches has some literal text for which `is_it` holds.
    #[doc(hidden)]
    pub fn requires(&self, is_it: &dyn Fn(&str) -> bool) -> bool {
        regex_syntax::parse(&self.source).is_ok_and(|hir| requires(&hir, is_it))
    }

    /// About how much memory it holds.
    pub(crate) fn memory_bytes(&self) -> usize {
        self.regex.memory_usage()
    }

    /// Whether one block of a log could take it long enough to hold up a caller.
    #[doc(hidden)]
    pub fn is_costly(&self) -> bool {
        self.is_costly
    }

    /// Whether it matches anywhere in a line, which comes without its newline.
    pub fn is_match(&self, cleaned_line: &str) -> bool {
        self.regex.is_match(cleaned_line)
    }

    /// Whether it matches anywhere in bytes that need not be text.
    pub(super) fn is_in(&self, raw: &[u8]) -> bool {
        self.regex.is_match(raw)
    }

    /// The first match inside `span`. Anchors and word boundaries see the text around the span.
    pub(super) fn find(&self, text: &str, span: Range<usize>) -> Option<Range<usize>> {
        self.regex.search(&Input::new(text).span(span)).map(|found| found.range())
    }

    /// The first line that matches in a block of plain whole lines, with its line ending.
    pub(super) fn first_line(&self, lines: &[u8]) -> Option<Range<usize>> {
        let mut from = 0;
        while from < lines.len() {
            let input = Input::new(lines).span(from..lines.len() - 1).earliest(true);
            let at = self.regex.search_half(&input)?.offset();
            let start = memchr::memrchr(b'\n', &lines[..at]).map_or(0, |newline| newline + 1);
            from = at + memchr::memchr(b'\n', &lines[at..])? + 1;
            // An empty match between a CR and its LF is in no line.
            if !lines[..at].ends_with(b"\r") {
                return Some(start..from);
            }
        }
        None
    }

    /// The last line that matches in such a block. Bisects, since every line of a flood may match.
    pub(super) fn last_line(&self, lines: &[u8]) -> Option<Range<usize>> {
        let mut last = self.first_line(lines)?;
        let mut end = lines.len();
        while last.end < end {
            let half = &lines[last.end..last.end.midpoint(end)];
            let middle = last.end + memchr::memrchr(b'\n', half).map_or(0, |newline| newline + 1);
            match self.first_line(&lines[middle..end]) {
                Some(line) => last = middle + line.start..middle + line.end,
                None => end = middle,
            }
        }
        Some(last)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pattern").field(&self.source).finish()
    }
}

/// How many characters and classes it has, with its repetitions written out.
fn positions(hir: &Hir) -> u64 {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 0,
        HirKind::Literal(text) => text.0.len() as u64,
        HirKind::Class(_) => 1,
        HirKind::Repetition(it) => {
            positions(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1).into())
        }
        HirKind::Capture(group) => positions(&group.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, u64::saturating_add)
        }
    }
}

/// The expression that finds in a block of lines what `hir` finds in each: it consumes no line
/// ending, and its anchors hold at every line. The parser's nesting limit bounds the recursion.
fn within_line(hir: Hir) -> Hir {
    let each = |parts: Vec<Hir>| parts.into_iter().map(within_line).collect();
    match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(text) if memchr::memchr2(b'\n', b'\r', &text.0).is_some() => Hir::fail(),
        HirKind::Literal(text) => Hir::literal(text.0),
        HirKind::Class(Class::Unicode(mut class)) => {
            class
                .difference(&ClassUnicode::new(['\n', '\r'].map(|c| ClassUnicodeRange::new(c, c))));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Class(Class::Bytes(mut class)) => {
            class.difference(&ClassBytes::new([b'\n', b'\r'].map(|b| ClassBytesRange::new(b, b))));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Look(Look::Start | Look::StartLF) => Hir::look(Look::StartCRLF),
        HirKind::Look(Look::End | Look::EndLF) => Hir::look(Look::EndCRLF),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Repetition(mut repetition) => {
            *repetition.sub = within_line(*repetition.sub);
            Hir::repetition(repetition)
        }
        HirKind::Capture(group) => within_line(*group.sub),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
    }
}
