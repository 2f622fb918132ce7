//! The caps of a home, and what they leave for each file of a job.

use std::time::Duration;

use crate::marks::MARK_BYTES;
use crate::tail_file::{HEADER_BYTES, TAIL_BYTES};

/// How much a home may hold.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For the files of one job's log.
    pub max_log_bytes: u64,
    /// For all jobs together.
    pub max_store_bytes: u64,
    /// How long an ended job stays.
    pub keep: Duration,
}

/// How a job's cap is shared out between its files.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    /// For the head and its marks.
    pub head: u64,
    /// For the bytes in the tail.
    pub tail: u64,
    /// How much a job may write between two entries in the ledger.
    pub step: u64,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        let tail = TAIL_BYTES.min(limits.max_log_bytes / 2).min(limits.max_store_bytes / 4).max(1);
        let budget = Self { head: 0, tail, step: (limits.max_store_bytes / 32).min(1 << 20) };
        let tail_file = HEADER_BYTES + tail + budget.tail_marks() as u64 * MARK_BYTES;
        // The record counts against the cap too.
        let record = (limits.max_log_bytes / 16).min(32 << 10);
        Self { head: limits.max_log_bytes.saturating_sub(tail_file + record), ..budget }
    }

    /// How many marks the tail keeps.
    pub fn tail_marks(self) -> usize {
        (self.tail / 16 / MARK_BYTES).max(2) as usize
    }
}

/// What a record takes on the disk.
pub(crate) const RECORD_BLOCK: u64 = 4096;
/// So much output is entered in the ledger along with a job's id, which spares most jobs a second entry.
pub(crate) const PREPAID_OUTPUT: u64 = 1024;
