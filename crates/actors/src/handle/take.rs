//! Raw reads for the dialects.

use std::ops::Range;

use jobwarden_core::protocol::{Reply, Request};
use jobwarden_core::take::Taken;
use jobwarden_core::{Chunk, Cursor, JobId, Result, Stream};

use super::transport::unexpected;
use super::{Job, Session};

impl Session {
    /// Reads a job's new raw output, and moves its read cursor past that.
    #[doc(hidden)]
    pub async fn take_raw(&self, id: JobId) -> Result<Taken> {
        match self.call(Request::Take(id)).await? {
            Reply::Taken(taken) => Ok(*taken),
            _ => Err(unexpected()),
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
}
