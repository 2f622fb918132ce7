//! Raw bytes around a place in a log, and the characters that such a place cuts in two.

use std::ops::Range;

use jobwarden_actors::Job;
use jobwarden_core::{Chunk, Cursor, Result, Stream};

/// The most bytes of a character that can lie before a cut.
pub(super) const PARTIAL_BYTES: u64 = char::MAX_LEN_UTF8 as u64 - 1;

/// One stream's bytes in a range of its own offsets. If the log's cap dropped some, those after them.
pub(super) async fn stream_bytes(job: &Job, stream: Stream, range: Range<u64>) -> Result<Vec<u8>> {
    let (mut bytes, mut at) = (Vec::new(), range.start);
    while at < range.end {
        let page = job.read_stream(stream, at, (range.end - at) as usize).await?;
        if page.skipped > 0 {
            bytes.clear();
        }
        let wanted = range.end.saturating_sub(at + page.skipped) as usize;
        bytes.extend(page.bytes().into_iter().take(wanted));
        at = if page.more { page.next.offset() } else { range.end };
    }
    Ok(bytes)
}

/// The byte before `cursor`, or the first that the log still holds after it.
pub(super) async fn byte_before(job: &Job, cursor: u64) -> Result<Option<Chunk>> {
    let Some(at) = cursor.checked_sub(1) else { return Ok(None) };
    Ok(job.read_raw(Cursor::new(at), 1).await?.chunks.pop())
}

pub(super) fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Where an unfinished last character begins. With none, the end.
pub(super) fn whole_len(bytes: &[u8]) -> usize {
    let is_unfinished = |at: &usize| {
        str::from_utf8(&bytes[*at..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    let last = bytes.len().saturating_sub(PARTIAL_BYTES as usize)..bytes.len();
    last.into_iter().find(is_unfinished).unwrap_or(bytes.len())
}
