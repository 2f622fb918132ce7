//! The characters that a cut in raw bytes splits in two.

use jobwarden_core::take::PARTIAL_BYTES;

pub(crate) fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Where an unfinished last character begins. With none, the end.
pub(crate) fn whole_len(bytes: &[u8]) -> usize {
    let is_unfinished = |at: &usize| {
        str::from_utf8(&bytes[*at..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    let last = bytes.len().saturating_sub(PARTIAL_BYTES as usize)..bytes.len();
    last.into_iter().find(is_unfinished).unwrap_or(bytes.len())
}
