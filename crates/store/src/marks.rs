//! Marks say on which stream, and when, each run of a log's bytes arrived.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;

use jobwarden_core::Stream;

use crate::platform::AtOffset;

pub(crate) const MARK_BYTES: u64 = 24;

/// The start of a run, which lasts until the next mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub offset: u64,
    pub stderr_before: u64,
    pub unix_ms: i64,
    pub stream: Stream,
}

impl Mark {
    /// The mark that every log begins with. It is never written, so a short job has no marks file.
    pub fn first(unix_ms: i64) -> Self {
        Self { offset: 0, stderr_before: 0, unix_ms, stream: Stream::Stdout }
    }

    /// How many bytes of `stream` lie before `offset`, which is inside this run.
    pub fn own(&self, stream: Stream, offset: u64) -> u64 {
        let run =
            if self.stream == Stream::Stderr { offset.saturating_sub(self.offset) } else { 0 };
        let stderr = self.stderr_before.saturating_add(run).min(offset);
        if stream == Stream::Stderr { stderr } else { offset - stderr }
    }

    pub fn encode(marks: impl Iterator<Item = Self>) -> Vec<u8> {
        let words = |mark: Self| {
            let stamp = (mark.unix_ms << 1) as u64 | u64::from(mark.stream == Stream::Stderr);
            [mark.offset, mark.stderr_before, stamp]
        };
        marks.flat_map(words).flat_map(u64::to_le_bytes).collect()
    }

    pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<8>().0.as_chunks::<3>().0.iter().map(|words| {
            let [offset, stderr_before, stamp] = words.map(u64::from_le_bytes);
            let stream = if stamp & 1 == 1 { Stream::Stderr } else { Stream::Stdout };
            Self { offset, stderr_before, unix_ms: stamp as i64 >> 1, stream }
        })
    }
}

/// A sorted list of marks that is never empty.
#[derive(Debug, Clone)]
pub(crate) enum Marks {
    Memory(Arc<VecDeque<Mark>>),
    /// The unwritten first mark, then this many in a file.
    Disk(Mark, Option<Arc<File>>, u64),
}

impl Marks {
    /// Up to `count` marks from position `from`.
    pub fn range(&self, from: u64, count: u64) -> Vec<Mark> {
        match self {
            Self::Memory(marks) => {
                marks.iter().skip(from as usize).take(count as usize).copied().collect()
            }
            Self::Disk(first, file, stored) => {
                let mut marks = if from == 0 { vec![*first] } else { Vec::new() };
                let from = from.saturating_sub(1);
                let count = (count - marks.len() as u64).min(stored.saturating_sub(from));
                let mut bytes = vec![0; (count * MARK_BYTES) as usize];
                if file
                    .as_ref()
                    .is_some_and(|f| f.read_exact_at(&mut bytes, from * MARK_BYTES).is_ok())
                {
                    marks.extend(Mark::decode(&bytes));
                }
                marks
            }
        }
    }

    /// The last mark for which `holds` is true, or else the first, with its position.
    pub fn last_where(&self, holds: impl Fn(&Mark) -> bool) -> (u64, Mark) {
        let (first, mut past) = match self {
            Self::Memory(marks) => {
                let position = marks.partition_point(holds).saturating_sub(1);
                return (position as u64, marks.get(position).copied().unwrap_or(Mark::first(0)));
            }
            Self::Disk(first, _, stored) => (*first, stored + 1),
        };
        let mut found = (0, first);
        while past - found.0 > 1 {
            let middle = found.0.midpoint(past);
            match self.range(middle, 1).first().filter(|mark| holds(mark)) {
                Some(mark) => found = (middle, *mark),
                None => past = middle,
            }
        }
        found
    }
}
