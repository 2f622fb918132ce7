//! Reads one page of a job's output.

use jobwarden_actors::Job;
use jobwarden_core::{Cursor, JobInfo, RawPage, Result, Stream};

use super::lines::{Before, Stretch};
use crate::dialects::raw::{PARTIAL_BYTES, byte_before, stream_bytes};

pub(super) struct Page {
    /// The job as it was when the page was read, so an ended one has nothing more to come.
    pub job: JobInfo,
    pub text: String,
    pub cursor: u64,
    pub next: u64,
    pub has_more: bool,
    /// Whether the log's cap dropped bytes at `cursor`.
    pub has_gap: bool,
}

pub(super) async fn page(job: &Job, cursor: u64, limit: usize) -> Result<Page> {
    // Enough to tell that the text does not fit, and where its last character ends.
    let raw = read(job, cursor, limit + char::MAX_LEN_UTF8).await?;
    let start = raw.chunks.first().map_or(raw.next, |chunk| chunk.at).offset();
    let (cursor, has_gap) = (cursor.min(start), raw.skipped > 0);
    let mut before = Before::default();
    if !raw.chunks.is_empty() {
        let byte = byte_before(job, cursor).await?;
        let open = byte.filter(|byte| byte.at.offset() < cursor && byte.bytes != b"\n");
        before.open = open.map(|byte| byte.stream);
    }
    for stream in [Stream::Stdout, Stream::Stderr] {
        if let Some(chunk) = raw.chunks.iter().find(|chunk| chunk.stream == stream) {
            let last = chunk.stream_offset.saturating_sub(PARTIAL_BYTES)..chunk.stream_offset;
            before.last[stream as usize] = stream_bytes(job, stream, last).await?;
        }
    }
    // What follows a gap does not continue the line before it.
    let newline = if before.open.take_if(|_| has_gap).is_some() { "\n" } else { "" };
    let (text, len) = Stretch::new(&raw.chunks, &before, raw.done).page(limit - newline.len());
    let next = start + len as u64;
    let has_more = raw.more || next < raw.next.offset();
    Ok(Page { job: raw.job, text: newline.to_owned() + &text, cursor, next, has_more, has_gap })
}

/// A raw read may stop early, where the log passes from disk to memory. This stops only at a gap.
async fn read(job: &Job, cursor: u64, most: usize) -> Result<RawPage> {
    let mut page = job.read_raw(Cursor::new(cursor), most).await?;
    loop {
        let have: usize = page.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        if !page.more || have >= most {
            return Ok(page);
        }
        let mut rest = job.read_raw(page.next, most - have).await?;
        if rest.skipped > 0 {
            return Ok(page);
        }
        page.chunks.append(&mut rest.chunks);
        (rest.chunks, rest.skipped) = (page.chunks, page.skipped);
        page = rest;
    }
}
