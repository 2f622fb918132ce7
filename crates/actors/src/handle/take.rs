//! Raw reads for the dialects. The chief one moves the read cursor, which a server of wire version 1
//! can do only in a cleaned read.

use std::ops::Range;

use jobwarden_core::protocol::{Reply, Request};
use jobwarden_core::take::{NewBytes, Taken};
use jobwarden_core::{Chunk, Cursor, ErrorKind, JobId, JobInfo, Read, Result, Stream};

use super::transport::unexpected;
use super::{Job, Session};

/// Below this size a server does not search the text that it leaves out.
const UNSEARCHED_BYTES: usize = 256;

impl Session {
    /// Reads a job's new raw output, and moves its read cursor past that.
    #[doc(hidden)]
    pub async fn take_raw(&self, id: JobId) -> Result<Taken> {
        match self.call(Request::Take(id)).await {
            Ok(Reply::Taken(taken)) => Ok(*taken),
            Ok(_) => Err(unexpected()),
            Err(error) if error.kind == ErrorKind::Unsupported => {
                Job::new(self.clone(), id).take_from_version_1().await
            }
            Err(error) => Err(error),
        }
    }
}

impl Job {
    /// One stream's bytes in a range of its own offsets. If the log's cap dropped some, those after
    /// them.
    #[doc(hidden)]
    pub async fn stream_bytes(&self, stream: Stream, range: Range<u64>) -> Result<Vec<u8>> {
        let (mut bytes, mut at) = (Vec::new(), range.start);
        while at < range.end {
            let page = self.read_stream(stream, at, (range.end - at) as usize).await?;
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
    #[doc(hidden)]
    pub async fn byte_before(&self, cursor: u64) -> Result<Option<Chunk>> {
        let Some(at) = cursor.checked_sub(1) else { return Ok(None) };
        Ok(self.read_raw(Cursor::new(at), 1).await?.chunks.pop())
    }

    /// Reading before the cursor moves lets a cancelled call lose nothing, unless more comes meanwhile.
    async fn take_from_version_1(&self) -> Result<Taken> {
        let seen = self.status().await?;
        let expected = seen.read_cursor.offset()..seen.bytes;
        let mut streams = self.streams_in(&seen, expected.clone()).await?;
        let report = self.read(Read::new_output().max_bytes(UNSEARCHED_BYTES)).await?;
        let taken = report.text.from.offset()..report.text.cursor.offset();
        if taken != expected {
            streams = self.streams_in(&report.job, taken).await?;
        }
        Ok(Taken::new(report.job, streams))
    }

    async fn streams_in(&self, info: &JobInfo, range: Range<u64>) -> Result<[NewBytes; 2]> {
        if range.is_empty() {
            return Ok(Default::default());
        }
        let stderr = self.stderr_before(info, range.start).await?
            ..self.stderr_before(info, range.end).await?;
        let stdout = range.start - stderr.start..range.end - stderr.end;
        let stdout = self.new_bytes(Stream::Stdout, stdout).await?;
        Ok([stdout, self.new_bytes(Stream::Stderr, stderr).await?])
    }

    /// How many of the bytes before `cursor` went to stderr. Among dropped bytes, the fewest possible.
    async fn stderr_before(&self, info: &JobInfo, cursor: u64) -> Result<u64> {
        if !info.split || cursor >= info.bytes {
            return Ok(info.stderr_bytes.min(cursor));
        }
        let Some(byte) = self.byte_before(cursor).await? else { return Ok(0) };
        let (past, own) = (byte.at.offset() + 1, byte.stream_offset + 1);
        let stderr = if byte.stream == Stream::Stderr { own } else { past.saturating_sub(own) };
        Ok(stderr.saturating_sub(past.saturating_sub(cursor)).min(cursor))
    }

    async fn new_bytes(&self, stream: Stream, range: Range<u64>) -> Result<NewBytes> {
        let mut new = NewBytes::of(range);
        new.last = self.stream_bytes(stream, new.last_range()).await?;
        if let Some(Range { start, end }) = new.first_range() {
            let page = self.read_stream(stream, start, (end - start) as usize).await?;
            if page.skipped == 0 {
                new.first = page.bytes();
            }
        }
        Ok(new)
    }
}
