//! Finds lines that scroll off before anybody can look, so that they need not be drawn.

use memchr::{memchr3_iter, memrchr, memrchr_iter};

use super::sequence::ESC;

const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;

/// The length of the leading output that cannot leave the bottom row other than by scrolling, and
/// whose only lasting effect is on the pen.
pub(super) fn plain_len(bytes: &[u8]) -> usize {
    memchr3_iter(ESC, SHIFT_OUT, SHIFT_IN, bytes)
        .find(|&at| styling_len(&bytes[at..]).is_none())
        .unwrap_or(bytes.len())
}

/// The leading part of plain output that leaves no trace on a screen of `rows` whose cursor is on
/// the bottom row. What follows it returns to the first column and then scrolls every row away.
pub(super) fn unseen(plain: &[u8], rows: u16) -> &[u8] {
    let newline = memrchr_iter(b'\n', plain).nth(usize::from(rows) - 1);
    &plain[..newline.and_then(|at| memrchr(b'\r', &plain[..at])).unwrap_or(0)]
}

/// The sequences in plain output that decide the pen after it.
pub(super) fn pen_changes(plain: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_reset = |at: &usize| matches!(plain[at + 2..], [b'm', ..] | [b'0', b'm', ..]);
    let plain = &plain[memrchr_iter(ESC, plain).find(is_reset).unwrap_or(0)..];
    memchr::memchr_iter(ESC, plain)
        .filter_map(|at| Some(&plain[at..at + styling_len(&plain[at..])?]))
        .filter(|sequence| sequence.ends_with(b"m"))
}

/// The length of a leading sequence that sets the pen or erases within the line.
fn styling_len(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"\x1b[")?;
    let end = rest.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b';' | b':'))?;
    matches!(rest[end], b'm' | b'K').then_some(end + 3)
}
