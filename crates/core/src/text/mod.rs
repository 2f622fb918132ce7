//! Turns the raw bytes of a log into text that a model can use.
//!
//! A newline ends every escape sequence and every redraw, so a line's cleaned text depends on that
//! line's bytes alone. That is what lets a page, a tail or a search start anywhere in a log.

mod causes;
mod choice;
mod colour;
mod echo;
mod excerpts;
mod fold;
mod fresh;
mod full_screen;
mod grep;
mod inert;
mod line;
mod matcher;
mod overdrawn;
mod page;
mod pattern;
mod plain;
mod probe;
mod reader;
mod row;
mod rows;
mod severity;
mod source;
mod tail;
mod telling;
mod token;

use std::ops::Range;

pub use fold::{Folded, Memory, Shown, Subject, folded};
pub use fresh::{fresh, fresh_after};
pub use grep::grep;
pub use inert::inert;
pub use matcher::Matcher;
pub use page::{clean, page};
pub use pattern::Pattern;
pub use source::{LOG_IS_GONE, LOSS, Source, gap_cause};
pub use tail::tail;
pub use telling::telling_line;

use crate::Cursor;
use crate::protocol::fields::{apply, reply};

/// Cleaned text, and the part of the log that it stands for.
#[apply(reply)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Text {
    /// The text, markers included. It is never longer than was asked for.
    pub output: String,
    /// Where the text begins.
    pub from: Cursor,
    /// Where the next read starts.
    pub cursor: Cursor,
    /// Whether there is output, or for a search another match, past `cursor`.
    pub more: bool,
    /// The middle that was left out to fit.
    pub omitted: Option<Range<Cursor>>,
    /// How many bytes between `from` and `cursor` the log's cap dropped.
    pub skipped: u64,
    /// Whether bytes that are not text were replaced.
    pub lossy: bool,
}

impl Text {
    fn covering(log: &source::Log, range: Range<u64>, output: String, lossy: bool) -> Self {
        Self {
            output,
            from: Cursor::new(range.start),
            cursor: Cursor::new(range.end),
            more: false,
            omitted: None,
            skipped: log.dropped(&range),
            lossy,
        }
    }
}
