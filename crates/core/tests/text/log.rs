//! A log in memory that can grow, have a gap, read short and fail.

use std::cell::Cell;
use std::ops::Range;

use jobwarden_core::Cursor;
use jobwarden_core::text::{Pattern, Source, Text};

pub const START: Cursor = Cursor::START;

pub struct Log {
    pub bytes: Vec<u8>,
    pub is_final: bool,
    pub gap: Range<u64>,
    pub unreadable: Range<u64>,
    pub longest_read: usize,
    pub bytes_read: Cell<u64>,
}

impl Log {
    pub fn running(bytes: impl AsRef<[u8]>) -> Self {
        Self {
            bytes: bytes.as_ref().to_vec(),
            is_final: false,
            gap: 0..0,
            unreadable: 0..0,
            longest_read: usize::MAX,
            bytes_read: Cell::new(0),
        }
    }

    pub fn ended(bytes: impl AsRef<[u8]>) -> Self {
        Self { is_final: true, ..Self::running(bytes) }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(bytes.as_ref());
    }

    pub fn cursor(&self) -> Cursor {
        Cursor::new(self.end())
    }
}

impl Source for Log {
    fn end(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn is_final(&self) -> bool {
        self.is_final
    }

    fn gap(&self) -> Range<u64> {
        self.gap.clone()
    }

    fn gap_lines(&self) -> u64 {
        let gap = &self.bytes[self.gap.start as usize..self.gap.end as usize];
        gap.iter().filter(|&&byte| byte == b'\n').count() as u64
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        let holes = [&self.gap, &self.unreadable].into_iter().filter(|hole| !hole.is_empty());
        let end = holes.filter(|hole| at < hole.end).fold(self.end(), |end, h| end.min(h.start));
        let most = buf.len().min(self.longest_read);
        let len = self.bytes[..end as usize].read(at, &mut buf[..most]);
        self.bytes_read.set(self.bytes_read.get() + len as u64);
        len
    }
}

pub fn pattern(source: &str) -> Pattern {
    Pattern::new(source).unwrap()
}

pub fn never() -> bool {
    false
}

/// `line 0` to `line N-1`, each with its newline.
pub fn numbered(range: Range<usize>) -> String {
    range.map(|n| format!("line {n}\n")).collect()
}

/// Every page that `read` gives, from the start until there is no more.
pub fn pages(mut read: impl FnMut(Cursor) -> Text) -> Vec<Text> {
    let mut pages = vec![read(START)];
    while let Some(last) = pages.last().filter(|last| last.more) {
        assert!(last.cursor > last.from, "no progress at {}", last.from);
        pages.push(read(last.cursor));
    }
    pages
}

pub fn joined(pages: &[Text]) -> String {
    pages.iter().map(|page| page.output.as_str()).collect()
}
