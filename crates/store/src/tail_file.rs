//! The newest output of a log that is past its cap: a header, a circle of bytes, then their marks.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::batch::Batch;
use crate::disk::if_present;
use crate::marks::{MARK_BYTES, Mark};
use crate::platform::AtOffset;
use crate::ring::Ring;

/// The most of its newest output that a job keeps past the cap.
pub(crate) const TAIL_BYTES: u64 = 4 << 20;
pub(crate) const HEADER_BYTES: u64 = 48;

#[derive(Debug, Clone, Copy, Default)]
struct Header {
    start: u64,
    end: u64,
    gap_lines: u64,
    marks: u64,
    capacity: u64,
}

impl Header {
    fn encode(self) -> Vec<u8> {
        let words = [self.start, self.end, self.gap_lines, self.marks, self.capacity];
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8; HEADER_BYTES as usize]) -> Option<Self> {
        let [start, end, gap_lines, marks, capacity] =
            std::array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]));
        let header = Self { start, end, gap_lines, marks, capacity };
        let sane = (1..=TAIL_BYTES).contains(&capacity) && end.checked_sub(start)? <= capacity;
        (sane && marks <= capacity && header.encode() == bytes).then_some(header)
    }
}

#[derive(Debug)]
pub(crate) struct TailFile {
    file: File,
    header: Header,
    most_marks: usize,
}

impl TailFile {
    pub fn new(file: File, capacity: u64, most_marks: usize) -> Self {
        let header = Header { capacity, ..Header::default() };
        Self { file, header, most_marks }
    }

    /// How many bytes of output the file holds.
    pub fn held(&self) -> u64 {
        self.header.end - self.header.start
    }

    /// Writes only the bytes that the circle does not hold yet.
    pub fn write(&mut self, batch: &Batch, head_len: u64) -> io::Result<()> {
        let written = self.try_write(batch, head_len);
        if written.is_err() {
            // The file may now lack its marks or its newest bytes, so the next write starts afresh.
            self.header = Header { capacity: self.header.capacity, ..Header::default() };
        }
        written
    }

    fn try_write(&mut self, batch: &Batch, head_len: u64) -> io::Result<()> {
        let Header { capacity, end: old_end, .. } = self.header;
        let end = batch.ring.end();
        let mut start = end.saturating_sub(capacity).max(batch.ring.start()).max(head_len);
        let first = batch.marks.partition_point(|mark| mark.offset <= start).saturating_sub(1);
        let first = first.max(batch.marks.len().saturating_sub(self.most_marks));
        start = batch.marks.get(first).map_or(start, |mark| start.max(mark.offset));
        let gap_lines = batch.gap_lines + batch.ring.count_lines(head_len..start);

        // First give up what is about to be overwritten, so that a crash leaves only true bytes.
        let kept = Header { start, end: old_end.max(start), gap_lines, marks: 0, capacity };
        self.file.write_all_at(&kept.encode(), 0)?;
        let mut at = kept.end;
        for slice in batch.ring.slices(at..end) {
            let (before, after) =
                slice.split_at(slice.len().min((capacity - at % capacity) as usize));
            self.file.write_all_at(before, HEADER_BYTES + at % capacity)?;
            self.file.write_all_at(after, HEADER_BYTES)?;
            at += slice.len() as u64;
        }
        let marks = Mark::encode(batch.marks.range(first..).copied());
        self.file.write_all_at(&marks, HEADER_BYTES + capacity)?;
        let header = Header { end, marks: marks.len() as u64 / MARK_BYTES, ..kept };
        self.file.write_all_at(&header.encode(), 0)?;
        self.header = header;
        Ok(())
    }

    /// Reads a tail back. One that is missing or damaged is no tail.
    pub fn load(path: &Path) -> io::Result<Option<Batch>> {
        Ok(if_present(Self::read(path))?.flatten())
    }

    fn read(path: &Path) -> io::Result<Option<Batch>> {
        let file = File::open(path)?;
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let Some(Header { start, end, gap_lines, marks, capacity }) = Header::decode(&bytes) else {
            return Ok(None);
        };

        let mut data = vec![0; (end - start) as usize];
        let (before, after) =
            data.split_at_mut((end - start).min(capacity - start % capacity) as usize);
        file.read_exact_at(before, HEADER_BYTES + start % capacity)?;
        file.read_exact_at(after, HEADER_BYTES)?;
        let mut encoded = vec![0; (marks * MARK_BYTES) as usize];
        file.read_exact_at(&mut encoded, HEADER_BYTES + capacity)?;

        let mut ring = Ring::at(start);
        ring.push(data);
        let marks: VecDeque<Mark> = Mark::decode(&encoded).collect();
        Ok(Some(Batch { ring, marks: Arc::new(marks), gap_lines }))
    }
}
