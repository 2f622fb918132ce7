//! The newest bytes of a log, in pieces that readers and the writer share without copying.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// Pieces smaller than this are joined, so that a trickle of single bytes costs no piece each.
const JOIN_BELOW: usize = 4096;

#[derive(Debug, Clone, Default)]
pub(crate) struct Ring {
    /// Each piece with the offset of its first byte. The first may begin before `start`.
    pieces: VecDeque<(u64, Arc<Vec<u8>>)>,
    start: u64,
    end: u64,
}

impl Ring {
    pub fn at(offset: u64) -> Self {
        Self { pieces: VecDeque::new(), start: offset, end: offset }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn push(&mut self, bytes: Vec<u8>) {
        let at = self.end;
        self.end += bytes.len() as u64;
        match self.pieces.back_mut() {
            Some((_, last)) if last.len() + bytes.len() <= JOIN_BELOW => {
                Arc::make_mut(last).extend_from_slice(&bytes);
            }
            _ => self.pieces.push_back((at, Arc::new(bytes))),
        }
    }

    /// Forgets all before `offset`, and hands each buffer that nobody else holds to `spare`.
    pub fn forget(&mut self, offset: u64, mut spare: impl FnMut(Vec<u8>)) {
        self.start = offset.clamp(self.start, self.end);
        while self.pieces.front().is_some_and(|(at, piece)| at + piece.len() as u64 <= self.start) {
            if let Some(buffer) = self.pieces.pop_front().and_then(|(_, p)| Arc::into_inner(p)) {
                spare(buffer);
            }
        }
    }

    /// The part of `range` that the ring holds, in order.
    pub fn slices(&self, range: Range<u64>) -> impl Iterator<Item = &[u8]> {
        let from = range.start.max(self.start);
        let to = range.end.max(from);
        let first = self.pieces.partition_point(|(at, piece)| at + piece.len() as u64 <= from);
        self.pieces.range(first..).take_while(move |(at, _)| *at < to).map(move |(at, piece)| {
            &piece[from.saturating_sub(*at) as usize..(to - at).min(piece.len() as u64) as usize]
        })
    }

    pub fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        self.slices(at..at.saturating_add(buf.len() as u64)).fold(0, |done, slice| {
            buf[done..done + slice.len()].copy_from_slice(slice);
            done + slice.len()
        })
    }

    pub fn count_lines(&self, range: Range<u64>) -> u64 {
        self.slices(range).map(|slice| memchr::memchr_iter(b'\n', slice).count() as u64).sum()
    }
}
