//! A regular expression that is tried on lines, yet can search many of them at once.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use crate::{ErrorKind, Result};

const SOURCE_MAX: usize = 4096;
const COMPILED_MAX: usize = 4 << 20;

/// A regular expression, in the syntax of the `regex` crate, that is tried on one cleaned line at a
/// time. `^` and `$` are the line's ends, and nothing matches a newline.
#[derive(Clone)]
pub struct Pattern {
    source: Arc<str>,
    regex: Arc<Regex>,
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
        let regex = RegexBuilder::new(source).size_limit(COMPILED_MAX).build().map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => ErrorKind::Limit.error(format!("the pattern {source:?} compiles to more than {} MiB: use smaller repetition counts", COMPILED_MAX >> 20)),
            _ => ErrorKind::InvalidArgument.error(format!("the pattern is not valid: {error}")),
        })?;
        Ok(Self { source: source.into(), regex: Arc::new(regex) })
    }

    /// The expression as it was given.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether it matches anywhere in a line, which comes without its newline.
    pub fn is_match(&self, cleaned_line: &str) -> bool {
        self.regex.is_match(cleaned_line)
    }

    /// The first match inside `span`. Anchors and word boundaries see the text around the span.
    pub(super) fn find(&self, text: &str, span: Range<usize>) -> Option<Range<usize>> {
        let found = self.regex.find_at(text, span.start)?;
        (found.start() <= span.end && (found.end() <= span.end || span.end == text.len()))
            .then(|| found.range())
    }

    /// The first line that matches in a block of plain whole lines, with its line ending.
    pub(super) fn first_line(&self, lines: &[u8]) -> Option<Range<usize>> {
        let mut start = 0;
        for line in str::from_utf8(lines).ok()?.split_inclusive('\n') {
            if self.is_match(line.trim_end_matches(['\r', '\n'])) {
                return Some(start..start + line.len());
            }
            start += line.len();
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
