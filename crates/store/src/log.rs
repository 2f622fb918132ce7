//! A live job's log, as its actor holds it. Nothing here touches the disk.

use std::collections::VecDeque;
use std::sync::Arc;

use jobwarden_core::Stream;
use jobwarden_core::text::gap_cause;

use crate::batch::Batch;
use crate::limits::Budget;
use crate::marks::{MARK_BYTES, Mark};
use crate::ring::Ring;
use crate::view::LogView;
use crate::writer::{LogWriter, Written};

/// How much of the output that is already on disk stays in memory.
const RING_BYTES: u64 = 64 << 10;
/// How far the job may run ahead of the disk, or of a reader that it waits for.
const BACKLOG_BYTES: u64 = 1 << 20;
/// A run of one stream gets a new time this often.
const MARK_EVERY_MS: i64 = 100;

/// The ring buffer, and the account of what has reached the disk.
#[derive(Debug)]
pub struct Log {
    ring: Ring,
    /// The marks of the ring. The first lies at or before its start.
    marks: Arc<VecDeque<Mark>>,
    /// Once that is closed, the ring is the log's tail.
    disk: Written,
    budget: Budget,
    split: bool,
    gap_lines: u64,
}

impl Log {
    /// The empty log that `writer` will write.
    pub fn new(writer: &LogWriter, split: bool) -> Self {
        Self::empty(writer.written(), writer.budget(), split)
    }

    /// A log with no files, which keeps little more than its reader still needs.
    pub fn in_memory(split: bool, unix_ms: i64) -> Self {
        let disk = Written { closed: true, ..Written::nothing(unix_ms) };
        Self::empty(disk, Budget { head: 0, tail: RING_BYTES, step: 0 }, split)
    }

    fn empty(disk: Written, budget: Budget, split: bool) -> Self {
        let marks = Arc::new(VecDeque::from([disk.head.first]));
        Self { ring: Ring::default(), marks, disk, budget, split, gap_lines: 0 }
    }

    /// How many bytes the job has written.
    pub fn end(&self) -> u64 {
        self.ring.end()
    }

    /// How many of them went to stderr.
    pub fn stderr_bytes(&self) -> u64 {
        self.marks.back().map_or(0, |mark| mark.own(Stream::Stderr, self.end()))
    }

    /// How many bytes the writer has not been through yet.
    pub fn unsaved(&self) -> u64 {
        self.end() - self.disk.saved
    }

    /// Whether only the newest output is kept from here on.
    pub fn is_capped(&self) -> bool {
        self.disk.closed
    }

    /// Why output is not reaching the disk.
    pub fn error(&self) -> Option<&str> {
        self.disk.error.as_deref()
    }

    /// Adds output.
    pub fn append(&mut self, stream: Stream, bytes: Vec<u8>, unix_ms: i64) {
        let same =
            |last: &Mark| last.stream == stream && (unix_ms - last.unix_ms).abs() < MARK_EVERY_MS;
        if !self.marks.back().is_some_and(same) {
            let mark =
                Mark { offset: self.end(), stderr_before: self.stderr_bytes(), unix_ms, stream };
            Arc::make_mut(&mut self.marks).push_back(mark);
        }
        self.ring.push(bytes);
    }

    /// Whether the job may write more, given a reader that still needs all from `held`.
    pub fn has_room(&self, held: Option<u64>) -> bool {
        let needed = self.needed_from(held);
        let marks = self.marks.len() - self.marks.partition_point(|mark| mark.offset < needed);
        self.end() - needed + marks as u64 * MARK_BYTES < BACKLOG_BYTES
    }

    fn needed_from(&self, held: Option<u64>) -> u64 {
        let unwritten = if self.disk.closed { self.end() } else { self.disk.head.len };
        held.map_or(unwritten, |held| unwritten.min(held)).clamp(self.ring.start(), self.end())
    }

    /// Frees what neither the disk nor a reader at `held` needs. Big buffers go to `spare`.
    pub fn trim(&mut self, held: Option<u64>, spare: impl FnMut(Vec<u8>)) {
        let keep = if self.disk.closed { self.budget.tail } else { RING_BYTES };
        let mut start = self.end().saturating_sub(keep);
        let excess = self.marks.len().saturating_sub(self.budget.tail_marks());
        if excess > 0 && self.split {
            start = start.max(self.marks[excess].offset);
        } else if excess > 0 && self.disk.closed {
            // With one stream a mark is only a time, which is worth less than the bytes.
            Arc::make_mut(&mut self.marks).drain(1..=excess);
        }
        let start = start.min(self.needed_from(held));
        if start <= self.ring.start() {
            return;
        }
        self.gap_lines += self.ring.count_lines(self.disk.head.len..start);
        self.ring.forget(start, spare);
        let stale = self.marks.partition_point(|mark| mark.offset <= start).saturating_sub(1);
        if stale > 0 {
            Arc::make_mut(&mut self.marks).drain(..stale);
        }
    }

    /// What the writer needs to catch up.
    pub fn batch(&self) -> Batch {
        // A buffer that the writer holds cannot be reused.
        let mut ring = self.ring.clone();
        ring.forget(self.disk.head.len, drop);
        Batch { ring, marks: self.marks.clone(), gap_lines: self.gap_lines }
    }

    /// Takes note of what the writer did, which may be only to open the log or to fail.
    pub fn confirm(&mut self, written: Written) {
        if written.saved >= self.disk.saved {
            self.disk = written;
        }
    }

    /// The log as it is now. Later output does not change the view.
    pub fn view(&self, is_final: bool) -> LogView {
        LogView {
            head: self.disk.head.clone(),
            newest: self.ring.clone(),
            newest_marks: self.marks.clone(),
            gap_lines: self.gap_lines,
            gap_cause: gap_cause(self.error()),
            is_final,
        }
    }
}
