//! Finds bytes that need no cleaning, in loops that the compiler turns into vector code.

/// The lead byte of the C1 controls, and of some printable characters.
const C1_LEAD: u8 = 0xc2;

#[inline(always)]
fn is_control(byte: u8) -> bool {
    (byte < 0x20) & (byte != b'\t') | (byte == 0x7f)
}

/// How many leading bytes surely hold no control character. They may be invalid UTF-8.
pub(super) fn printable_len(bytes: &[u8]) -> usize {
    let stops = |byte: u8| is_control(byte) | (byte == C1_LEAD);
    let (chunks, _) = bytes.as_chunks::<16>();
    let clear = |chunk: &&[u8; 16]| !chunk.iter().fold(false, |any, &byte| any | stops(byte));
    let done = 16 * chunks.iter().take_while(clear).count();
    done + bytes[done..].iter().take_while(|&&byte| !stops(byte)).count()
}

/// The leading whole lines that are their own cleaned text, but for the CR of a CRLF.
pub(super) fn lines(bytes: &[u8]) -> &[u8] {
    #[inline(always)]
    fn stops(byte: u8, next: u8) -> bool {
        let ends_line = (byte == b'\n') | (byte == b'\r') & (next == b'\n');
        is_control(byte) & !ends_line | (byte == C1_LEAD) & (next < 0xa0)
    }
    let Some(shifted) = bytes.get(1..) else { return &[] };
    let pairs = bytes.as_chunks::<32>().0.iter().zip(shifted.as_chunks::<32>().0);
    let clear = |(chunk, next): &(&[u8; 32], &[u8; 32])| {
        chunk.iter().zip(*next).fold(0, |any, (&a, &b)| any | u8::from(stops(a, b))) == 0
    };
    let mut len = 32 * pairs.take_while(clear).count();
    while len < bytes.len() && !stops(bytes[len], shifted.get(len).copied().unwrap_or(0)) {
        len += 1;
    }
    let whole = |len: usize| memchr::memrchr(b'\n', &bytes[..len]).map_or(0, |at| at + 1);
    let len = whole(len);
    match str::from_utf8(&bytes[..len]) {
        Ok(_) => &bytes[..len],
        Err(error) => &bytes[..whole(error.valid_up_to())],
    }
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
