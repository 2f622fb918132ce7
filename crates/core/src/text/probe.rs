//! Tries a pattern on a line that may come in pieces, and quotes what it found.

use std::borrow::Cow;
use std::ops::Range;

use super::Pattern;

/// The most of a matched line that is returned.
pub(super) const QUOTE_MAX: usize = 1000;

/// How much of one piece is tried again with the next: the longest match that is sure to be found
/// in a line past the limit.
const OVERLAP: usize = 4096;

const ELLIPSIS: &str = "…";

/// A matching line, or the part of it around the match.
#[derive(Debug)]
pub(super) struct Found {
    text: String,
    at: Range<usize>,
    cut: (bool, bool),
}

impl Found {
    /// `cut` says whether the line goes on before and after `text`.
    pub fn new(text: &str, at: Range<usize>, cut: (bool, bool)) -> Self {
        let start = text.floor_char_boundary(at.start.saturating_sub(QUOTE_MAX));
        let end = text.ceil_char_boundary(at.start + QUOTE_MAX);
        Self {
            text: text[start..end].to_owned(),
            at: at.start - start..at.end.min(end) - start,
            cut: (cut.0 || start > 0, cut.1 || end < text.len()),
        }
    }

    /// Whether a quote of `max` bytes leaves some of the line out.
    pub fn is_cut_at(&self, max: usize) -> bool {
        self.text.len() > max || self.cut != (false, false)
    }

    /// At most `max` bytes around the match, with an ellipsis where the line was cut.
    pub fn quote(self, max: usize) -> String {
        let Self { text, at, cut } = self;
        if text.len() <= max && cut == (false, false) {
            return text;
        }
        let mark = if max >= 4 * ELLIPSIS.len() { ELLIPSIS } else { "" };
        let room = max - 2 * mark.len();
        let lead = room.saturating_sub(at.len()) / 2;
        let start = at.start.saturating_sub(lead).min(text.len().saturating_sub(room));
        let start = text.ceil_char_boundary(start);
        let end = text.floor_char_boundary(start + room);
        let before = if cut.0 || start > 0 { mark } else { "" };
        let after = if cut.1 || end < text.len() { mark } else { "" };
        [before, &text[start..end], after].concat()
    }
}

/// The start of a line, in at most `max` bytes.
pub(super) fn shorten(line: &str, max: usize) -> String {
    Found::new(line, 0..0, (false, false)).quote(max)
}

#[derive(Debug, Default)]
pub(super) struct Probe {
    /// The end of the line's previous piece.
    overlap: String,
    /// Where in `overlap` the last counted match ended.
    counted: usize,
}

impl Probe {
    /// Tries a piece and moves past it. `goes_on` says that the line has another.
    pub fn take(&mut self, pattern: &Pattern, piece: &str, goes_on: bool) -> Option<Found> {
        let found = self.peek(pattern, piece, goes_on);
        self.overlap.clear();
        if goes_on {
            self.overlap.push_str(&piece[overlap_start(piece)..]);
        }
        found
    }

    pub fn peek(&self, pattern: &Pattern, piece: &str, goes_on: bool) -> Option<Found> {
        let (text, span) = self.joined(piece, goes_on);
        let at = pattern.find(&text, span)?;
        Some(Found::new(&text, at, (!self.overlap.is_empty(), goes_on)))
    }

    /// How many matches a piece adds to its line, up to `most`. Call it before [`Self::take`].
    pub fn count(&mut self, pattern: &Pattern, piece: &str, goes_on: bool, most: usize) -> usize {
        let (text, mut span) = self.joined(piece, goes_on);
        if !self.overlap.is_empty() {
            span.start = span.start.max(self.counted).min(span.end);
        }
        let mut count = 0;
        while count < most
            && let Some(at) = pattern.find(&text, span.clone()).filter(|at| !at.is_empty())
        {
            count += 1;
            span.start = at.end;
        }
        self.counted = span.start.saturating_sub(self.overlap.len() + overlap_start(piece));
        count
    }

    /// The piece after the overlap, and the part of both that is searched.
    fn joined<'a>(&self, piece: &'a str, goes_on: bool) -> (Cow<'a, str>, Range<usize>) {
        let continues = !self.overlap.is_empty();
        let text: Cow<str> =
            if continues { [&self.overlap, piece].concat().into() } else { piece.into() };
        // A character is left out at each cut, so that no anchor takes the cut for the line's end.
        let start = text.ceil_char_boundary(usize::from(continues));
        let end = text.floor_char_boundary(text.len().saturating_sub(usize::from(goes_on)));
        (text, start.min(end)..end)
    }
}

fn overlap_start(piece: &str) -> usize {
    piece.floor_char_boundary(piece.len().saturating_sub(OVERLAP + 8))
}
