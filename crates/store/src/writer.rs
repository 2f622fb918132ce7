//! Puts a job's output on disk: its start in the head file, and past the cap its newest in the tail.

use std::fs::File;
use std::io;
use std::sync::Arc;

use jobwarden_core::text::LOSS;

use crate::batch::Batch;
use crate::disk;
use crate::home::Store;
use crate::job_files::JobFiles;
use crate::limits::{Budget, PREPAID_OUTPUT};
use crate::marks::{MARK_BYTES, Mark};
use crate::platform::{AtOffset, is_deleted};
use crate::retention::Charged;
use crate::tail_file::TailFile;
use crate::view::Head;

/// What is on disk after a write.
#[derive(Debug, Clone)]
pub struct Written {
    pub(crate) head: Head,
    /// The head file takes no more: it is at its cap, or has failed.
    pub(crate) closed: bool,
    /// The offset up to which output has been written or given up.
    pub(crate) saved: u64,
    pub(crate) error: Option<String>,
}

impl Written {
    /// That of a job that started at `unix_ms`, before its first write.
    pub(crate) fn nothing(unix_ms: i64) -> Self {
        Self { head: Head::empty(Mark::first(unix_ms)), closed: false, saved: 0, error: None }
    }

    /// Why output is not reaching the disk.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }
}

/// A job's open log files. It never fails: a fault closes the head and is reported in [`Written`].
#[derive(Debug)]
pub struct LogWriter {
    store: Store,
    files: JobFiles,
    state: Written,
    /// The offset of the last mark in the marks file.
    marked: Option<u64>,
    tail: Option<TailFile>,
    /// Bytes on disk that the store's ledger does not know of yet.
    uncharged: u64,
    /// Why a write failed, the first time that one did.
    write_fault: Option<String>,
}

impl LogWriter {
    /// The writer of a job that started at `unix_ms`. This touches no disk.
    pub fn new(store: Store, files: JobFiles, unix_ms: i64) -> Self {
        let state = Written::nothing(unix_ms);
        Self { store, files, state, marked: None, tail: None, uncharged: 0, write_fault: None }
    }

    /// Creates the log file, unless that has been tried. The next write reports how it went.
    pub fn open(&mut self) {
        if self.state.head.file.is_some() || self.state.closed {
            return;
        }
        match disk::create(&self.files.log()) {
            Ok(file) => self.state.head.file = Some(Arc::new(file)),
            Err(error) => self.fail(&error),
        }
    }

    pub(crate) fn budget(&self) -> Budget {
        self.store.budget()
    }

    pub(crate) fn written(&self) -> Written {
        self.state.clone()
    }

    /// Writes all of `batch` that is new. With `settle`, the store's ledger is brought up to date.
    pub fn write(&mut self, batch: &Batch, settle: bool) -> Written {
        if batch.ring.end() > self.state.saved {
            self.open();
            if !self.state.closed
                && let Err(error) = self.extend_head(batch)
            {
                self.fail(&error);
            }
            if self.state.closed
                && let Err(error) = self.write_tail(batch)
            {
                self.fail(&error);
            }
            self.state.saved = batch.ring.end();
            self.describe_loss();
        }
        if settle && (self.uncharged > PREPAID_OUTPUT || self.store.seems_full()) {
            self.charge(0);
        }
        self.written()
    }

    fn extend_head(&mut self, batch: &Batch) -> io::Result<()> {
        let Some(file) = self.state.head.file.clone() else { return Ok(()) };
        if is_deleted(&file)? {
            return Err(io::Error::other("it was deleted"));
        }
        let (from, marks_before) = (self.state.head.len, self.state.head.mark_count);
        let mut room = self.budget().head.saturating_sub(from + marks_before * MARK_BYTES);
        let mut to = batch.ring.end();
        let mut marks = Vec::new();
        for mark in batch.marks.iter().filter(|mark| Some(mark.offset) > self.marked) {
            if mark.offset.saturating_sub(from) + MARK_BYTES > room {
                to = mark.offset.max(from);
                break;
            }
            if *mark != self.state.head.first {
                room -= MARK_BYTES;
                marks.push(*mark);
            }
        }
        to = to.min(from + room);
        self.state.closed = to < batch.ring.end();

        self.uncharged += to - from + marks.len() as u64 * MARK_BYTES;
        if self.uncharged >= self.budget().step && !self.charge(0) {
            self.state.closed = true;
            // A full store still gives each job a start, or `log_path` would hold nothing.
            to = to.min(from.max(self.budget().step));
            marks.retain(|mark| mark.offset < to);
        }
        // Marks go first, so that after a crash every byte on disk has its mark.
        self.append_marks(&marks)?;
        for slice in batch.ring.slices(from..to) {
            if let Err(error) = file.write_all_at(slice, self.state.head.len) {
                // What did fit is kept.
                let head = &mut self.state.head;
                head.len = file.metadata()?.len().clamp(head.len, head.len + slice.len() as u64);
                return Err(error);
            }
            self.state.head.len += slice.len() as u64;
        }
        Ok(())
    }

    fn append_marks(&mut self, marks: &[Mark]) -> io::Result<()> {
        let Some(last) = marks.last() else { return Ok(()) };
        let head = &mut self.state.head;
        let file: &File = match &mut head.marks {
            Some(file) => file,
            unopened => unopened.insert(Arc::new(disk::create(&self.files.marks())?)),
        };
        file.write_all_at(&Mark::encode(marks.iter().copied()), head.mark_count * MARK_BYTES)?;
        head.mark_count += marks.len() as u64;
        self.marked = Some(last.offset);
        Ok(())
    }

    fn write_tail(&mut self, batch: &Batch) -> io::Result<()> {
        let budget = self.budget();
        if self.tail.is_none() {
            self.charge(budget.tail);
        }
        let tail = match &mut self.tail {
            Some(tail) => tail,
            unopened => unopened.insert(TailFile::new(
                disk::create(&self.files.tail())?,
                budget.tail,
                budget.tail_marks(),
            )),
        };
        tail.write(batch, self.state.head.len)
    }

    /// Enters all that is uncharged, and `more`, in the ledger. False if the home is full.
    fn charge(&mut self, more: u64) -> bool {
        let Charged { fits, fault } = self.store.charge(std::mem::take(&mut self.uncharged) + more);
        if self.state.error.is_none() {
            self.state.error = fault.map(|fault| fault.message);
        }
        fits
    }

    fn fail(&mut self, error: &io::Error) {
        self.state.closed = true;
        self.write_fault.get_or_insert_with(|| error.to_string());
        self.describe_loss();
    }

    /// The count is of what no file holds, which is more than a reader misses while the newest
    /// output is still in memory.
    fn describe_loss(&mut self) {
        let Some(cause) = &self.write_fault else { return };
        let Written { head, saved, .. } = &self.state;
        let has_head = head.file.as_ref().is_some_and(|file| matches!(is_deleted(file), Ok(false)));
        let on_disk =
            if has_head { head.len } else { 0 } + self.tail.as_ref().map_or(0, TailFile::held);
        self.state.error = Some(format!(
            "{LOSS}: the log {} cannot be written ({cause}). {} of {saved} bytes are not on disk, \
             and the newest of them stay in memory only for a while",
            self.files.log().display(),
            saved.saturating_sub(on_disk),
        ));
    }
}
