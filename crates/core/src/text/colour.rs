//! Takes the colours out of many lines at once, so that they can be searched as plain ones are.

pub(super) const ESC: u8 = 0x1b;
/// More parameters than a colour takes.
const MOST_PARAMETER_BYTES: usize = 64;

/// Fills `text` with the start of `raw`, less its colours, up to the first sequence that may do
/// more than colour. Returns how much of `raw` that is.
pub(super) fn strip(raw: &[u8], text: &mut Vec<u8>) -> usize {
    text.clear();
    let mut from = 0;
    for at in memchr::memchr_iter(ESC, raw) {
        if at > from {
            text.extend_from_slice(&raw[from..at]);
        }
        let len = match raw[at + 1..] {
            [b'[', b'0'..=b'9', b'm', ..] => 4,
            [b'[', b'0'..=b'9', b'0'..=b'9', b'm', ..] => 5,
            // `tput sgr0` writes this.
            [b'(', b'B', ..] => 3,
            // grep and gcc follow each colour with an erase, which at a line's end erases nothing.
            [b'[', b'K', ..] if text.last() != Some(&b'\r') => 3,
            [b'[', ref rest @ ..] => {
                let parameters = rest.iter().take(MOST_PARAMETER_BYTES);
                let count = parameters.take_while(|byte| matches!(byte, b'0'..=b';')).count();
                if rest.get(count) != Some(&b'm') {
                    return at;
                }
                count + 3
            }
            _ => return at,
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
