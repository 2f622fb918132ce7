//! Tells text from the sequences that only colour it. `grep --color` puts those inside a secret,
//! and cleaning the output would join its parts again.

use std::ops::Range;

use crate::colour::{ESC, Escape, escape};

/// Where the text is in some output.
pub(super) struct Layout {
    /// The runs of text, in order. Colour sequences lie between them, and an unfinished one after.
    pub runs: Vec<Range<usize>>,
}

/// Whether the byte could be part of a colour sequence.
pub(super) fn may_be_colour(byte: u8) -> bool {
    matches!(byte, ESC | b'[' | b'(' | b'B' | b'0'..=b';' | b'm' | b'K')
}

/// Where the first text at or after `at` is, unless `output` ends before it.
#[inline]
pub(super) fn next_text(output: &[u8], mut at: usize) -> Option<usize> {
    while *output.get(at)? == ESC {
        match escape(&output[at + 1..]) {
            Escape::Colour { length } | Escape::Erase { length } => at += length,
            Escape::Unfinished => return None,
            Escape::Other => break,
        }
    }
    Some(at)
}

/// Whether colours stand between any two bytes of text for which `matters` holds.
pub(super) fn has_colour_between(output: &[u8], matters: impl Fn(u8, u8) -> bool) -> bool {
    let mut from = 0;
    while let Some(distance) = memchr::memchr(ESC, &output[from..]) {
        let at = from + distance;
        let Some(next) = next_text(output, at) else { break };
        if at > 0 && next > at && matters(output[at - 1], output[next]) {
            return true;
        }
        from = next + 1;
    }
    false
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
