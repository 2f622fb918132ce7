//! Tells text from the sequences that only colour it. `grep --color` puts those inside a secret,
//! and cleaning the output would join its parts again.

use std::ops::Range;

use crate::colour::{ESC, Escape, escape};

/// Where the text is in some output.
pub(super) struct Layout {
    /// The runs of text, in order. Colour sequences lie between them, and an unfinished one after.
    pub runs: Vec<Range<usize>>,
}

pub(super) fn has_escape(bytes: &[u8]) -> bool {
    memchr::memchr(ESC, bytes).is_some()
}

impl Layout {
    /// Unless `may_grow`, an unfinished sequence counts as text.
    pub fn of(output: &[u8], may_grow: bool) -> Self {
        let (mut runs, mut from, mut end) = (Vec::new(), 0, output.len());
        for at in memchr::memchr_iter(ESC, output) {
            match escape(&output[at + 1..]) {
                Escape::Colour { length } | Escape::Erase { length } => {
                    runs.push(from..at);
                    from = at + length;
                }
                Escape::Unfinished if may_grow => end = at,
                Escape::Unfinished | Escape::Other => {}
            }
        }
        runs.push(from..end);
        Self { runs }
    }

    pub fn append_text(&self, output: &[u8], text: &mut Vec<u8>) {
        for run in &self.runs {
            text.extend_from_slice(&output[run.clone()]);
        }
    }
}
