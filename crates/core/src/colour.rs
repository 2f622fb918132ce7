//! Recognises the escape sequences that only colour text, which searching and redaction look through.

pub(crate) const ESC: u8 = 0x1b;
/// More parameters than a colour takes.
const MOST_PARAMETER_BYTES: usize = 64;

/// A sequence. Its `length` includes its ESC.
pub(crate) enum Escape {
    Colour {
        length: usize,
    },
    /// An erase within the line. grep and gcc follow each colour with one.
    Erase {
        length: usize,
    },
    Unfinished,
    Other,
}

#[inline]
pub(crate) fn escape(after_esc: &[u8]) -> Escape {
    match after_esc {
        // The usual two, without a loop.
        [b'[', b'0'..=b'9', b'm', ..] => Escape::Colour { length: 4 },
        [b'[', b'0'..=b'9', b'0'..=b'9', b'm', ..] => Escape::Colour { length: 5 },
        // `tput sgr0` writes this.
        [b'(', b'B', ..] => Escape::Colour { length: 3 },
        [b'[', rest @ ..] => {
            let parameters = rest.iter().take(MOST_PARAMETER_BYTES);
            let count = parameters.take_while(|byte| matches!(byte, b'0'..=b';')).count();
            match rest.get(count) {
                Some(b'm') => Escape::Colour { length: count + 3 },
                Some(b'K') => Escape::Erase { length: count + 3 },
                Some(_) => Escape::Other,
                None => Escape::Unfinished,
            }
        }
        [] | [b'('] => Escape::Unfinished,
        _ => Escape::Other,
    }
}
