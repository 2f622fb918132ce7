//! Cuts output at the edges of escape sequences, and reads those that avt's parser passes over.

use avt::ansi::ParserState;

pub(super) const ESC: u8 = 0x1b;
/// Short enough that no piece is much work, whatever it holds.
const MAX_PIECE: usize = 256;
/// Longer than any query or list of modes.
pub(super) const MAX_SEQUENCE: usize = 128;

/// The length of the next piece: at least a byte, with `ESC` only at its start, and ending no later
/// than the sequence that it belongs to.
pub(super) fn next_piece(bytes: &[u8], state: ParserState) -> usize {
    use ParserState::*;

    let bytes = &bytes[..bytes.len().min(MAX_PIECE)];
    let through = |from: usize, is_last: fn(u8) -> bool| {
        let found = bytes[from..].iter().position(|&byte| byte == ESC || is_last(byte));
        found.map_or(bytes.len(), |at| from + at + usize::from(bytes[from + at] != ESC))
    };
    let ends_parameters = |byte| !(0x20..0x40).contains(&byte);
    match (bytes, state) {
        ([ESC, b'[', ..], _) => through(2, ends_parameters),
        ([ESC, ..], _) | (_, Escape | EscapeIntermediate) => 1,
        (_, Ground) => memchr::memchr(ESC, bytes).unwrap_or(bytes.len()),
        (_, CsiEntry | CsiParam | CsiIntermediate | CsiIgnore) => through(0, ends_parameters),
        _ => through(0, |byte| byte < 0x20),
    }
}

#[derive(Clone, Copy)]
pub(super) enum Sequence<'a> {
    /// What follows `ESC`.
    Escape(&'a str),
    /// `ESC [ ? 25 $p` has the marker `?`, the numbers `25` and the command `$p`.
    Control { marker: &'a str, numbers: &'a str, command: &'a str },
    /// An operating system command, and the terminator that its answer repeats.
    System { body: &'a str, terminator: &'static str },
}

impl<'a> Sequence<'a> {
    /// Reads a whole sequence. A string that `ESC \` ends comes without those two bytes.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        // Colour changes are nearly all of the sequences in real output.
        if bytes.len() > MAX_SEQUENCE || bytes.ends_with(b"m") {
            return None;
        }
        let text = str::from_utf8(bytes).ok()?.strip_prefix('\x1b')?;
        Some(if let Some(text) = text.strip_prefix('[') {
            let (marker, text) = text.split_at(usize::from(text.starts_with(['?', '>', '=', '<'])));
            let (numbers, command) = text.split_at(text.find(|ch| !matches!(ch, '0'..='9' | ';'))?);
            Self::Control { marker, numbers, command }
        } else if let Some(body) = text.strip_prefix(']') {
            match body.strip_suffix('\x07') {
                Some(body) => Self::System { body, terminator: "\x07" },
                None => Self::System { body, terminator: "\x1b\\" },
            }
        } else {
            Self::Escape(text)
        })
    }
}
