//! Takes the colours out of many lines at once, so that they can be searched as plain ones are.

use super::token::{self, Edit, Token};
use crate::colour::{ESC, Escape, escape};

/// Fills `text` with the start of `raw`, less its colours and the like, up to the first sequence
/// that may change a line's text. Returns how much of `raw` that is.
pub(super) fn strip(raw: &[u8], text: &mut Vec<u8>) -> usize {
    text.clear();
    let mut from = 0;
    for at in memchr::memchr_iter(ESC, raw) {
        if at > from {
            text.extend_from_slice(&raw[from..at]);
        }
        let len = match escape(&raw[at + 1..]) {
            Escape::Colour { length } => length,
            // Without a parameter it erases what follows, and at a line's end that is nothing.
            Escape::Erase { length: 3 } if text.last() != Some(&b'\r') => 3,
            _ => match token::first(&raw[at..], false) {
                Some((Token::Invisible, len)) => len,
                // A display begins its rows with these, and they do nothing to an empty line.
                Some((
                    Token::Move(_)
                    | Token::Edit(
                        Edit::Column(0) | Edit::EraseLine | Edit::EraseRight | Edit::EraseBelow,
                    ),
                    len,
                )) if matches!(text.last(), None | Some(b'\n')) => len,
                _ => return at,
            },
        };
        from = at + len;
        // The halves of a character stay apart, as they do on a terminal.
        if let Some(0x80..=0xbf) = raw.get(from) {
            return at;
        }
    }
    text.extend_from_slice(&raw[from..]);
    raw.len()
}
