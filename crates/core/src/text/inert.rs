//! Text that cannot act on a terminal.

use super::token;

/// `text` as one line that is safe to print on a person's terminal.
///
/// ASCII control characters, newline and tab among them, become their Unicode symbols (`␊`). C1
/// controls, line separators and the marks that reorder text become escapes (`\u{202e}`).
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\0'..='\x1f' | '\x7f' => shown.push(token::picture(c as u8)),
            '\u{80}'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}
