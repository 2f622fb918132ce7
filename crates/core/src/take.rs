//! The answer to a raw read that moves the read cursor.
//!
//! New output can be as large as the log, so the answer has only both ends of each stream.

use std::ops::Range;

use crate::protocol::fields::{apply, reply};
use crate::{JobInfo, MAX_OUTPUT_BYTES};

/// The most bytes in [`NewBytes::first`].
pub const FIRST_BYTES: u64 = 64_000;
/// The most bytes of a character that can lie before a cut.
pub const PARTIAL_BYTES: u64 = char::MAX_LEN_UTF8 as u64 - 1;

/// A job's output from where its read cursor was, to where that is now.
#[apply(reply)]
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Taken {
    /// The job, when it was read.
    pub job: JobInfo,
    /// Both streams, if the job does not keep them apart.
    pub stdout: NewBytes,
    /// Empty unless the job is split.
    pub stderr: NewBytes,
}

impl Taken {
    /// The answer of these parts.
    pub fn new(job: JobInfo, [stdout, stderr]: [NewBytes; 2]) -> Self {
        Self { job, stdout, stderr }
    }
}

/// What was new on one stream.
#[apply(reply)]
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NewBytes {
    /// Where it lies, in the stream's own offsets.
    pub range: Range<u64>,
    /// The bytes of [`first_range`](Self::first_range), unless the log's cap has dropped them.
    pub first: Vec<u8>,
    /// The bytes of [`last_range`](Self::last_range). If the cap has dropped some, those after them.
    pub last: Vec<u8>,
}

impl NewBytes {
    /// A range whose bytes have yet to be read: first `last`, and then `first`.
    pub fn of(range: Range<u64>) -> Self {
        Self { range, ..Self::default() }
    }

    /// The newest MiB, after enough older bytes to complete its first character.
    pub fn last_range(&self) -> Range<u64> {
        if self.range.is_empty() {
            return 0..0;
        }
        (self.range.end - self.newest_len()).saturating_sub(PARTIAL_BYTES)..self.range.end
    }

    /// How many bytes of `last` are only there to complete a character. `None` if it follows a gap.
    pub fn lead(&self) -> Option<usize> {
        self.last.len().checked_sub(self.newest_len() as usize)
    }

    /// The beginning, if `last` does not reach back that far.
    pub fn first_range(&self) -> Option<Range<u64>> {
        let Range { start, end } = self.range;
        let is_whole = self.lead().is_some() && self.newest_len() == end.saturating_sub(start);
        (!is_whole).then(|| start..end.min(start.saturating_add(FIRST_BYTES)))
    }

    fn newest_len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start).min(MAX_OUTPUT_BYTES as u64)
    }
}
