//! Text that cannot act on a terminal.

/// `text` as one line that is safe to print on a person's terminal.
///
/// ASCII control characters, newline and tab among them, become their Unicode symbols (`␊`). C1
/// controls, line separators and the marks that reorder text become escapes (`\u{202e}`).
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\0'..='\x1f' | '\x7f' => shown.push(picture(c as u8)),
            _ if c.is_control() || is_mark(c) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

/// Whether `c` reorders text or separates lines.
fn is_mark(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The first such character of `text`, and its offset.
pub(super) fn first_mark(text: &str) -> Option<(usize, char)> {
    if text.is_ascii() {
        return None;
    }
    // Each of them begins with one of these bytes.
    memchr::memchr2_iter(0xd8, 0xe2, text.as_bytes())
        .find_map(|at| text[at..].chars().next().filter(|&c| is_mark(c)).map(|c| (at, c)))
}

/// The symbol that Unicode has for an ASCII control character.
pub(super) fn picture(control: u8) -> char {
    char::from_u32(0x2400 + u32::from(control.min(0x21))).unwrap_or(char::REPLACEMENT_CHARACTER)
}
