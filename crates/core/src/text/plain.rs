//! Finds bytes that need no cleaning, in loops that the compiler turns into vector code.

use std::ops::Range;

use simdutf8::compat::from_utf8;

use super::inert;

/// The lead byte of the C1 controls, and of some printable characters.
const C1_LEAD: u8 = 0xc2;

/// How far ahead plain lines are looked for at first.
const NEAR: usize = 512;

#[inline(always)]
fn is_control(byte: u8) -> bool {
    (byte < 0x20) & (byte != b'\t') | (byte == 0x7f)
}

/// How many leading bytes surely hold no control character. They may be invalid UTF-8.
///
/// Runs between escape sequences are short, so this looks at a word at a time. Only the lowest mark
/// of each test is exact, and only that one is used.
pub(super) fn printable_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, byte: u8| word.wrapping_sub(ONES * u64::from(byte)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut len = 0;
    while let Some(&chunk) = bytes[len..].first_chunk() {
        let word = u64::from_le_bytes(chunk);
        let marks = (below(word, 0x20) | equal(word, 0x7f) | equal(word, C1_LEAD)) & (ONES << 7);
        len += marks.trailing_zeros() as usize / 8;
        if marks != 0 {
            if bytes[len] != b'\t' {
                return len;
            }
            len += 1;
        }
    }
    len + bytes[len..].iter().take_while(|&&byte| !is_control(byte) && byte != C1_LEAD).count()
}

/// Looks at the leading ASCII frames of a progress line, each ended by a carriage return. Returns
/// their length, and where the last of the widest is: it overwrites all that come before it.
pub(super) fn frames(bytes: &[u8]) -> (usize, Range<usize>) {
    let fits = |byte: u8| (b' '..=b'~').contains(&byte) | (byte == b'\r');
    let clear = |chunk: &&[u8; 32]| chunk.iter().fold(0, |any, &b| any | u8::from(!fits(b))) == 0;
    let len = 32 * bytes.as_chunks().0.iter().take_while(clear).count();
    let (mut start, mut widest) = (0, 0..0);
    for end in memchr::memchr_iter(b'\r', &bytes[..len]) {
        if end - start >= widest.len() {
            widest = start..end;
        }
        start = end + 1;
    }
    (start, widest)
}

/// The leading whole lines that are their own cleaned text, but for the CR of a CRLF.
pub(super) fn lines(bytes: &[u8]) -> &[u8] {
    // Where line after line needs cleaning, a whole block must not be looked at for each.
    let near = &bytes[..bytes.len().min(NEAR)];
    let lines = leading_lines(near);
    let ends_near = memchr::memchr(b'\n', &near[lines.len()..]).is_some();
    if ends_near { lines } else { leading_lines(bytes) }
}

fn leading_lines(bytes: &[u8]) -> &[u8] {
    let whole = |len: usize| memchr::memrchr(b'\n', &bytes[..len]).map_or(0, |at| at + 1);
    let ascii = plain_ascii_len(bytes);
    let rest = &bytes[ascii..];
    let rest = &rest[..whole(ascii + control_free_len(rest)).saturating_sub(ascii)];
    if rest.is_ascii() {
        return &bytes[..whole(ascii + rest.len())];
    }
    let valid = from_utf8(rest)
        .or_else(|error| from_utf8(&rest[..error.valid_up_to()]))
        .unwrap_or_default();
    &bytes[..whole(ascii + inert::first_mark(valid).map_or(valid.len(), |(at, _)| at))]
}

/// How many leading bytes are surely printable ASCII, tabs and newlines, as most output is.
fn plain_ascii_len(bytes: &[u8]) -> usize {
    let fits = |byte: u8| (b' '..=b'~').contains(&byte) | (b'\t'..=b'\n').contains(&byte);
    let clear = |chunk: &&[u8; 64]| chunk.iter().fold(0, |any, &b| any | u8::from(!fits(b))) == 0;
    64 * bytes.as_chunks().0.iter().take_while(clear).count()
}

/// How many leading bytes hold no control character but tabs and line endings.
fn control_free_len(bytes: &[u8]) -> usize {
    #[inline(always)]
    fn stops(byte: u8, next: u8) -> bool {
        let ends_line = (byte == b'\n') | (byte == b'\r') & (next == b'\n');
        is_control(byte) & !ends_line | (byte == C1_LEAD) & (next < 0xa0)
    }
    let Some(shifted) = bytes.get(1..) else { return 0 };
    let pairs = bytes.as_chunks::<32>().0.iter().zip(shifted.as_chunks::<32>().0);
    let clear = |(chunk, next): &(&[u8; 32], &[u8; 32])| {
        chunk.iter().zip(*next).fold(0, |any, (&a, &b)| any | u8::from(stops(a, b))) == 0
    };
    let mut len = 32 * pairs.take_while(clear).count();
    while len < bytes.len() && !stops(bytes[len], shifted.get(len).copied().unwrap_or(0)) {
        len += 1;
    }
    len
}

/// How many more times the first `period` bytes come, back to back.
pub(super) fn repeats(bytes: &[u8], period: usize) -> usize {
    let later = &bytes[period..];
    let (mut same, mut step) = (0, period);
    while step >= period {
        if later.get(same..same + step).is_some_and(|part| part == &bytes[same..same + step]) {
            same += step;
            step *= 2;
        } else {
            step = step / period / 4 * period + if step > period { period } else { 0 };
        }
    }
    same / period
}

pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
