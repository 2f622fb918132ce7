//! Reads a part of a job's output, and makes pages of it.

use jobwarden_actors::Job;
use jobwarden_core::take::PARTIAL_BYTES;
use jobwarden_core::{Cursor, JobInfo, RawPage, Result, Stream};

use super::lines::{Before, PREFIX_BYTES, Stretch};
use crate::dialects::unread::last_bytes;

pub(super) struct Page {
    pub text: String,
    pub next: u64,
    pub has_more: bool,
}

/// Enough raw output for a page of a given size, and so for any smaller one.
pub(super) struct Window {
    raw: RawPage,
    before: Before,
    /// The most bytes of the job's that a page may have. Prefixes do not count.
    most_raw: usize,
    pub cursor: u64,
}

impl Window {
    pub async fn at(job: &Job, cursor: u64, most_raw: usize) -> Result<Self> {
        // Enough to tell that the text does not fit, and where its last character ends.
        let raw = read(job, cursor, most_raw + char::MAX_LEN_UTF8).await?;
        let cursor = cursor.min(start_of(&raw));
        let mut before = Before::default();
        if !raw.chunks.is_empty() {
            let byte = job.byte_before(cursor).await?;
            let open = byte.filter(|byte| byte.at.offset() < cursor && byte.bytes != b"\n");
            before.open = open.map(|byte| byte.stream);
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            if let Some(chunk) = raw.chunks.iter().find(|chunk| chunk.stream == stream) {
                let last = chunk.stream_offset.saturating_sub(PARTIAL_BYTES)..chunk.stream_offset;
                before.last[stream as usize] = job.stream_bytes(stream, last).await?;
            }
        }
        Ok(Self { raw, before, most_raw, cursor })
    }

    /// The last bytes before `end`. If the log's cap dropped some, those after them.
    pub async fn ending_at(job: &Job, end: u64, most_raw: usize) -> Result<Self> {
        let mut window = Self::at(job, end.saturating_sub(most_raw as u64), most_raw).await?;
        while window.raw.more && window.raw.next.offset() < end {
            window = Self::at(job, window.raw.next.offset(), most_raw).await?;
        }
        Ok(window)
    }

    /// The job as it was when this was read, so an ended one has nothing more to come.
    pub fn job(&self) -> &JobInfo {
        &self.raw.job
    }

    /// Whether the log's cap dropped bytes at `cursor`.
    pub fn has_gap(&self) -> bool {
        self.raw.skipped > 0
    }

    /// Its first `limit` bytes of text.
    pub fn page(&self, limit: usize) -> Page {
        let (raw, mut before) = (&self.raw, self.before.clone());
        // What follows a gap does not continue the line before it.
        let newline = if before.open.take_if(|_| self.has_gap()).is_some() { "\n" } else { "" };
        let stretch = Stretch::new(&raw.chunks, &before, raw.done);
        let (text, len) = stretch.page(limit - newline.len(), self.most_raw);
        let next = start_of(raw) + len as u64;
        let has_more = raw.more || next < raw.next.offset();
        Page { text: newline.to_owned() + &text, next, has_more }
    }

    /// Its last whole lines that fit in `limit`, or else the end of its last line, under a prefix.
    pub fn last_lines(&self, limit: usize) -> String {
        let before = Before { open: None, ..self.before.clone() };
        let stretch = Stretch::new(&self.raw.chunks, &before, self.raw.done);
        let (text, _) = stretch.page(usize::MAX, usize::MAX);
        let mut lines = text.split_inclusive('\n');
        let Some(last) = lines.next_back() else { return text };
        if let Some((prefix, rest)) = last.split_at_checked(PREFIX_BYTES)
            && last.len() > limit
        {
            return format!("{prefix}{}", last_bytes(rest, limit.saturating_sub(PREFIX_BYTES)));
        }
        let begins_inside_line = self.before.open.is_some() || self.has_gap();
        if begins_inside_line {
            lines.next();
        }
        let mut len = last.len();
        for line in lines.rev() {
            if len + line.len() > limit {
                break;
            }
            len += line.len();
        }
        text[text.len() - len..].to_owned()
    }
}

fn start_of(raw: &RawPage) -> u64 {
    raw.chunks.first().map_or(raw.next, |chunk| chunk.at).offset()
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
