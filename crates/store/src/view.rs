//! A log at one moment: its start on disk, perhaps a gap, and its newest bytes in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use chrono::DateTime;
use jobwarden_core::text::{Source, gap_cause};
use jobwarden_core::{Chunk, JobInfo, Stream};

use crate::job_files::JobFiles;
use crate::marks::{MARK_BYTES, Mark, Marks};
use crate::platform::AtOffset;
use crate::ring::Ring;
use crate::tail_file::TailFile;

/// The most runs in one page of chunks.
const MOST_CHUNKS: u64 = 4096;

/// The start of a log, on disk.
#[derive(Debug, Clone)]
pub(crate) struct Head {
    pub file: Option<Arc<File>>,
    pub len: u64,
    pub first: Mark,
    pub marks: Option<Arc<File>>,
    pub mark_count: u64,
}

impl Head {
    pub fn empty(first: Mark) -> Self {
        Self { file: None, len: 0, first, marks: None, mark_count: 0 }
    }
}

/// A log that no longer changes. It is cheap to clone, and reading it never involves the job.
#[derive(Debug, Clone)]
pub struct LogView {
    pub(crate) head: Head,
    pub(crate) newest: Ring,
    pub(crate) newest_marks: Arc<VecDeque<Mark>>,
    pub(crate) gap_lines: u64,
    pub(crate) gap_cause: &'static str,
    pub(crate) is_final: bool,
}

impl LogView {
    /// Opens the log of an ended job. What its files no longer hold is the gap.
    pub fn open(files: &JobFiles, job: &JobInfo) -> io::Result<Self> {
        let open = |path| match File::open(path) {
            Ok(file) => Ok((file.metadata()?.len(), Some(Arc::new(file)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((0, None)),
            Err(error) => Err(error),
        };
        let first = Mark::first(job.started_at.timestamp_millis());
        let ((len, file), (marks_len, marks)) = (open(files.log())?, open(files.marks())?);
        let head = Head { file, len, first, marks, mark_count: marks_len / MARK_BYTES };

        let tail =
            TailFile::load(&files.tail())?.filter(|tail| tail.ring.end() >= job.bytes.max(len));
        let (newest, mut newest_marks, gap_lines) = match tail {
            Some(tail) => (tail.ring, tail.marks, tail.gap_lines),
            None => (Ring::at(job.bytes.max(len)), Arc::default(), 0),
        };
        if newest_marks.is_empty() {
            let offset = newest.start();
            let (_, last) = head.marks().last_where(|mark| mark.offset <= offset);
            let stderr_before = last.own(Stream::Stderr, len.min(offset)).max(job.stderr_bytes);
            newest_marks = Arc::new([Mark { offset, stderr_before, ..last }].into());
        }
        let gap_cause = gap_cause(job.log_error.as_deref());
        Ok(Self { head, newest, newest_marks, gap_lines, gap_cause, is_final: true })
    }

    /// The first offset that can be read without the disk.
    pub fn in_memory_from(&self) -> u64 {
        self.newest.start()
    }

    /// The same view without open files, if it needs none.
    pub fn detached(&self) -> Option<Self> {
        (self.newest.start() == 0)
            .then(|| Self { head: Head::empty(self.head.first), ..self.clone() })
    }

    /// The raw output from `from`, which is outside the gap, up to `max_bytes` or the gap.
    pub fn chunks(&self, from: u64, max_bytes: usize) -> Vec<Chunk> {
        let mut chunks = self.chunks_of_one_place(from, max_bytes);
        let read: usize = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        if read > 0 && from + read as u64 == self.newest.start() {
            chunks.extend(self.chunks_of_one_place(self.newest.start(), max_bytes - read));
        }
        chunks
    }

    /// From the disk or from memory, whichever holds `from`.
    fn chunks_of_one_place(&self, from: u64, max_bytes: usize) -> Vec<Chunk> {
        let marks = self.marks_at(from);
        let stop = if from < self.newest.start() { self.on_disk() } else { self.end() };
        let stop = stop.min(from.saturating_add(max_bytes as u64));
        let (position, _) = marks.last_where(|mark| mark.offset <= from);
        let mut runs = marks.range(position, MOST_CHUNKS + 1);
        let unread = if runs.len() as u64 > MOST_CHUNKS { runs.pop() } else { None };
        let stop = unread.map_or(stop, |mark| stop.min(mark.offset));

        let mut bytes = vec![0; stop.saturating_sub(from) as usize];
        let mut filled = 0;
        while let count @ 1.. = self.read(from + filled as u64, &mut bytes[filled..]) {
            filled += count;
        }
        bytes.truncate(filled);
        let mut chunks = Vec::new();
        for mark in runs.iter().rev() {
            let at = mark.offset.max(from);
            if at - from < bytes.len() as u64 {
                let cut = (at - from) as usize;
                let run = if cut == 0 { std::mem::take(&mut bytes) } else { bytes.split_off(cut) };
                let time = DateTime::from_timestamp_millis(mark.unix_ms).unwrap_or_default();
                chunks.push(Chunk::new(at, mark.own(mark.stream, at), mark.stream, time, run));
            }
        }
        chunks.reverse();
        chunks
    }

    /// How many bytes of `stream` lie before the cursor `at`. Inside the gap, before its start.
    pub fn stream_offset(&self, stream: Stream, at: u64) -> u64 {
        let at = if self.gap().contains(&at) { self.gap().start } else { at.min(self.end()) };
        self.marks_at(at).last_where(|mark| mark.offset <= at).1.own(stream, at)
    }

    /// The cursor of the byte at offset `own` of `stream`. Inside the gap, the gap's start.
    pub fn cursor_of(&self, stream: Stream, own: u64) -> u64 {
        if own >= self.stream_offset(stream, self.end()) {
            return self.end();
        }
        let boundary = self.newest.start();
        let (marks, most) = if own >= self.stream_offset(stream, boundary) {
            (self.marks_at(boundary), self.end())
        } else {
            (self.head.marks(), self.on_disk())
        };
        let (_, mark) = marks.last_where(|mark| mark.own(stream, mark.offset) <= own);
        if mark.stream != stream {
            return most;
        }
        mark.offset.saturating_add(own.saturating_sub(mark.own(stream, mark.offset))).min(most)
    }

    fn marks_at(&self, offset: u64) -> Marks {
        if offset >= self.newest.start() {
            Marks::Memory(self.newest_marks.clone())
        } else {
            self.head.marks()
        }
    }

    fn on_disk(&self) -> u64 {
        self.head.len.min(self.newest.start())
    }
}

impl Head {
    fn marks(&self) -> Marks {
        Marks::Disk(self.first, self.marks.clone(), self.mark_count)
    }
}

impl Source for LogView {
    fn end(&self) -> u64 {
        self.newest.end()
    }

    fn is_final(&self) -> bool {
        self.is_final
    }

    fn gap(&self) -> Range<u64> {
        self.on_disk()..self.newest.start()
    }

    fn gap_lines(&self) -> u64 {
        self.gap_lines
    }

    fn gap_cause(&self) -> &'static str {
        self.gap_cause
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        if at >= self.newest.start() {
            return self.newest.read(at, buf);
        }
        let count = self.on_disk().saturating_sub(at).min(buf.len() as u64) as usize;
        let file = self.head.file.as_ref().filter(|_| count > 0);
        file.and_then(|file| file.read_at(&mut buf[..count], at).ok()).unwrap_or(0)
    }
}
