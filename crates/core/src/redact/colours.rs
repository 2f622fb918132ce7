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
    let Some(first) = memchr::memchr(ESC, output) else { return false };
    // An escape before this belongs to colours that have been looked past.
    let mut judged = 0;
    let mut matters_at = |at: usize| {
        if at < judged {
            return false;
        }
        judged = next_text(output, at).unwrap_or(usize::MAX);
        at > 0 && judged > at && output.get(judged).is_some_and(|it| matters(output[at - 1], *it))
    };
    // Escapes come so thickly that a call to find each would cost more than all the rest.
    let (blocks, rest) = output[first..].as_chunks();
    for (number, block) in blocks.iter().enumerate() {
        let mut escapes = escapes_in(block);
        while escapes != 0 {
            if matters_at(first + number * block.len() + escapes.trailing_zeros() as usize) {
                return true;
            }
            escapes &= escapes - 1;
        }
    }
    memchr::memchr_iter(ESC, rest).any(|at| matters_at(output.len() - rest.len() + at))
}

/// A bit for each byte that is an ESC.
#[inline]
fn escapes_in(block: &[u8; 64]) -> u64 {
    /// Multiplying by this moves the lowest bit of each byte into the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; 64];
    for (flag, byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(*byte == ESC);
    }
    let eights =
        flags.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it).wrapping_mul(GATHER) >> 56);
    eights.rfold(0, |bits, eight| bits << 8 | eight)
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
