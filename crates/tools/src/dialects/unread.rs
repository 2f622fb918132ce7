//! A job's new output, stream by stream. The job's read cursor says what is new, so that outlasts
//! a restart, and two reads at once never get the same bytes.

use std::ops::Range;

use jobwarden_actors::{Job, Session};
use jobwarden_core::text::clean;
use jobwarden_core::{JobId, JobInfo, MAX_OUTPUT_BYTES, Read, Result, Stream};

use super::raw::{PARTIAL_BYTES, byte_before, continues_character, stream_bytes, whole_len};

/// The most output in a result of a dialect that names no limit, where the host's budget is larger.
pub(super) const SHOWN_BYTES: usize = 64_000;
/// How much of each end of a stream's new output is looked at.
const END_BYTES: u64 = MAX_OUTPUT_BYTES as u64;
/// Below this size the session does not search the text that it leaves out.
const CLAIM_BYTES: usize = 256;

pub(super) struct Unread {
    pub job: JobInfo,
    /// Both streams, if the job does not keep them apart.
    pub stdout: Excerpt,
    pub stderr: Excerpt,
}

/// Cleaned text.
#[derive(Default)]
pub(super) struct Excerpt {
    /// The beginning, if `newest` does not reach back that far.
    oldest: Option<String>,
    pub newest: String,
}

/// Takes the new output.
pub(super) async fn take(session: &Session, id: JobId) -> Result<Unread> {
    let job = session.job(id).await?;
    // Reading before the cursor moves lets a cancelled call lose nothing, unless more comes meanwhile.
    // A cleaned read moves it, since a server of wire version 1 has no raw read that does.
    let seen = job.status().await?;
    let expected = seen.read_cursor.offset()..seen.bytes;
    let mut streams = read(&job, &seen, expected.clone()).await?;
    let report = job.read(Read::new_output().max_bytes(CLAIM_BYTES)).await?;
    let taken = report.text.from.offset()..report.text.cursor.offset();
    if taken != expected {
        streams = read(&job, &report.job, taken).await?;
    }
    Ok(Unread { job: report.job, stdout: streams.0, stderr: streams.1 })
}

async fn read(job: &Job, info: &JobInfo, range: Range<u64>) -> Result<(Excerpt, Excerpt)> {
    if range.is_empty() {
        return Ok(Default::default());
    }
    let stderr =
        stderr_before(job, info, range.start).await?..stderr_before(job, info, range.end).await?;
    let stdout = range.start - stderr.start..range.end - stderr.end;
    let is_last = !info.is_alive() && range.end >= info.bytes;
    Ok((
        excerpt(job, Stream::Stdout, stdout, is_last).await?,
        excerpt(job, Stream::Stderr, stderr, is_last).await?,
    ))
}

/// How many of the bytes before `cursor` went to stderr. Among dropped bytes, the fewest possible.
async fn stderr_before(job: &Job, info: &JobInfo, cursor: u64) -> Result<u64> {
    if !info.split || cursor >= info.bytes {
        return Ok(info.stderr_bytes.min(cursor));
    }
    let Some(byte) = byte_before(job, cursor).await? else { return Ok(0) };
    let (past, own) = (byte.at.offset() + 1, byte.stream_offset + 1);
    let stderr = if byte.stream == Stream::Stderr { own } else { past.saturating_sub(own) };
    Ok(stderr.saturating_sub(past.saturating_sub(cursor)).min(cursor))
}

/// A character belongs to the read that has its last byte.
async fn excerpt(job: &Job, stream: Stream, range: Range<u64>, is_last: bool) -> Result<Excerpt> {
    if range.is_empty() {
        return Ok(Excerpt::default());
    }
    let from = range.start.max(range.end.saturating_sub(END_BYTES));
    let bytes = stream_bytes(job, stream, from.saturating_sub(PARTIAL_BYTES)..range.end).await?;
    let before = bytes.len().checked_sub((range.end - from) as usize);
    let start = match before {
        Some(before) => whole_len(&bytes[..before]),
        None => bytes.iter().take_while(|byte| continues_character(**byte)).count(),
    };
    let end = if is_last { bytes.len() } else { whole_len(&bytes).max(start) };
    let mut excerpt = Excerpt { oldest: None, newest: clean(&bytes[start..end]) };
    if from > range.start || before.is_none() {
        let page = job.read_stream(stream, range.start, SHOWN_BYTES).await?;
        let mut bytes = if page.skipped == 0 { page.bytes() } else { Vec::new() };
        bytes.truncate((range.end - range.start) as usize);
        excerpt.oldest = Some(clean(&bytes[..whole_len(&bytes)]));
    }
    Ok(excerpt)
}

impl Excerpt {
    pub fn is_whole(&self) -> bool {
        self.oldest.is_none()
    }

    pub fn size(&self) -> usize {
        if self.is_whole() { self.newest.len() } else { usize::MAX }
    }

    /// All of it, or in `room` bytes its start, its end, and between them where to find the rest.
    pub fn fit(self, room: usize, job: &JobInfo) -> String {
        if self.size() <= room {
            return self.newest;
        }
        let marker = format!("\n[output omitted: see {}]\n", job.log_path.display());
        let marker = if marker.len() <= room / 2 { &marker } else { "\n[…]\n" };
        let Some(room) = room.checked_sub(marker.len()) else {
            return last_bytes(&self.newest, room).to_owned();
        };
        let oldest = self.oldest.as_ref().unwrap_or(&self.newest);
        let start = &oldest[..oldest.floor_char_boundary(room / 3)];
        let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
        let end = last_bytes(&self.newest, room - start.len());
        let lines = end.split_once('\n').map(|(_, lines)| lines);
        let end = lines.filter(|lines| lines.len() > end.len() / 2).unwrap_or(end);
        format!("{start}{marker}{end}")
    }
}

pub(super) fn last_bytes(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

/// Divides `room` between two sizes, so that a flood on one stream does not hide the other.
pub(super) fn share(room: usize, first: usize, second: usize) -> (usize, usize) {
    let first = first.min(room - second.min(room / 2));
    (first, room - first)
}
