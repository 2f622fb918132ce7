//! One stream of a split job's log, at that stream's own offsets.

use std::ops::Range;

use jobwarden_core::text::Source;
use jobwarden_core::{Chunk, Stream};

use crate::view::LogView;

/// The least of the log to look at in one go, since the other stream's bytes lie in between.
const BLOCK: usize = 16 << 10;

/// A [`Source`] of only stdout or only stderr.
#[derive(Debug, Clone)]
pub struct StreamView<'a> {
    log: &'a LogView,
    stream: Stream,
    end: u64,
    gap: Range<u64>,
}

impl<'a> StreamView<'a> {
    /// That stream of `log`.
    pub fn new(log: &'a LogView, stream: Stream) -> Self {
        let own = |at| log.stream_offset(stream, at);
        Self { log, stream, end: own(log.end()), gap: own(log.gap().start)..own(log.gap().end) }
    }

    /// The stream's raw output from its offset `from`, which is outside the gap.
    pub fn chunks(&self, from: u64, max_bytes: usize) -> Vec<Chunk> {
        let mut chunks =
            self.log.chunks(self.log.cursor_of(self.stream, from), max_bytes.max(BLOCK));
        let mut room = max_bytes;
        chunks.retain_mut(|chunk| {
            chunk.bytes.truncate(if chunk.stream == self.stream { room } else { 0 });
            room -= chunk.bytes.len();
            !chunk.bytes.is_empty()
        });
        chunks
    }
}

impl Source for StreamView<'_> {
    fn end(&self) -> u64 {
        self.end
    }

    fn is_final(&self) -> bool {
        self.log.is_final()
    }

    fn gap(&self) -> Range<u64> {
        self.gap.clone()
    }

    /// Dropped lines are counted for the log as a whole, not by stream.
    fn gap_lines(&self) -> u64 {
        0
    }

    fn gap_cause(&self) -> &'static str {
        self.log.gap_cause()
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        if self.gap.contains(&at) {
            return 0;
        }
        self.chunks(at, buf.len()).iter().fold(0, |done, chunk| {
            buf[done..done + chunk.bytes.len()].copy_from_slice(&chunk.bytes);
            done + chunk.bytes.len()
        })
    }
}
