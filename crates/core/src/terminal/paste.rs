//! Text on its way to a terminal.

use super::Modes;

const START: &[u8] = b"\x1b[200~";
const END: &[u8] = b"\x1b[201~";

/// The bytes that send `text` to a terminal: the text as it is, unless it has several lines and the
/// program asked for bracketed paste.
///
/// A final newline then goes after the paste, where it submits it. Any end-of-paste marker in the
/// text is removed, so that no part of the text is taken for keys.
pub fn encode_text(text: &[u8], modes: Modes) -> Vec<u8> {
    let (body, submit): (_, &[u8]) = match text {
        [body @ .., b'\r', b'\n'] | [body @ .., b'\r'] => (body, b"\r"),
        [body @ .., b'\n'] => (body, b"\n"),
        _ => (text, b""),
    };
    if !modes.bracketed_paste || memchr::memchr2(b'\n', b'\r', body).is_none() {
        return text.to_vec();
    }
    let mut paste = Vec::with_capacity(START.len() + text.len() + END.len());
    paste.extend_from_slice(START);
    for part in body.split_inclusive(|&byte| byte == b'~') {
        paste.extend_from_slice(part);
        // Looking at the result also catches a marker that forms when another is removed.
        if paste.ends_with(END) {
            paste.truncate(paste.len() - END.len());
        }
    }
    paste.extend_from_slice(END);
    paste.extend_from_slice(submit);
    paste
}

/// A text for a console of Windows, where only a carriage return ends a line.
pub fn with_carriage_returns(text: &[u8]) -> Vec<u8> {
    let line_feed_of_pair = |at: usize| text[..=at].ends_with(b"\r\n");
    let kept = text.iter().enumerate().filter(|(at, _)| !line_feed_of_pair(*at));
    kept.map(|(_, &byte)| if byte == b'\n' { b'\r' } else { byte }).collect()
}
