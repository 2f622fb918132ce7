//! Turns a stretch of both streams into lines that say which one they came from.
//!
//! A cursor is only an offset, so a page depends on nothing but the log. The line that a page leaves
//! open is always that of its last byte. A line that the other stream interrupts is put together
//! again within a page, and broken in two only where a page must end inside it.

use jobwarden_core::take::PARTIAL_BYTES;
use jobwarden_core::{Chunk, Stream};

use crate::raw::{continues_character, whole_len};

const PREFIXES: [&str; 2] = ["[out] ", "[err] "];
pub(super) const PREFIX_BYTES: usize = PREFIXES[0].len();

/// What came before a page.
#[derive(Debug, Clone, Default)]
pub(super) struct Before {
    /// The stream whose line the last page left open.
    pub open: Option<Stream>,
    /// The last few bytes of stdout and of stderr.
    pub last: [Vec<u8>; 2],
}

/// The bytes of one stream, up to a newline or to where the other cuts in.
#[derive(Clone, Copy)]
struct Piece<'a> {
    stream: usize,
    bytes: &'a [u8],
}

impl Piece<'_> {
    fn ends_line(&self) -> bool {
        self.bytes.ends_with(b"\n")
    }
}

pub(super) struct Stretch<'a> {
    pieces: Vec<Piece<'a>>,
    len: usize,
    before: &'a Before,
    /// Nothing can follow it.
    is_last: bool,
}

impl<'a> Stretch<'a> {
    pub fn new(chunks: &'a [Chunk], before: &'a Before, is_last: bool) -> Self {
        let pieces = chunks.iter().flat_map(|chunk| {
            let lines = chunk.bytes.split_inclusive(|byte| *byte == b'\n');
            lines.map(|bytes| Piece { stream: chunk.stream as usize, bytes })
        });
        let len = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        Self { pieces: pieces.collect(), len, before, is_last }
    }

    /// The text that fits in `limit`, and how many bytes it stands for, which is at most
    /// `most_raw`. However small either is, it has one character.
    pub fn page(&self, limit: usize, most_raw: usize) -> (String, usize) {
        let all = self.text(self.len);
        if all.len() <= limit && self.len <= most_raw {
            return (all, self.len);
        }
        let (mut fits, mut too_long) = (0, self.len.min(most_raw.saturating_add(1)));
        while fits + 1 < too_long {
            let middle = fits.midpoint(too_long);
            *if self.text(middle).len() <= limit { &mut fits } else { &mut too_long } = middle;
        }
        let cuts = [self.between_lines(fits), self.between_characters(fits)];
        let mut pages = cuts.into_iter().flatten().map(|len| (self.text(len), len));
        pages.find(|(text, _)| text.len() <= limit).unwrap_or_else(|| {
            let len = 1 + (1..=PARTIAL_BYTES as usize).take_while(|at| self.splits(*at)).count();
            (self.text(len), len.min(self.len))
        })
    }

    /// The last place up to `most` where neither stream is inside a line, or else where one ends.
    fn between_lines(&self, most: usize) -> Option<usize> {
        let mut inside =
            [0, 1].map(|stream| self.before.open.is_some_and(|s| s as usize == stream));
        let (mut at, mut both, mut one) = (0, None, None);
        for piece in self.first(most) {
            at += piece.bytes.len();
            inside[piece.stream] = !piece.ends_line();
            one = piece.ends_line().then_some(at).or(one);
            both = (inside == [false; 2]).then_some(at).or(both);
        }
        both.or(one)
    }

    fn between_characters(&self, most: usize) -> Option<usize> {
        let near = most.saturating_sub(PARTIAL_BYTES as usize)..=most;
        Some(near.rev().find(|at| !self.splits(*at)).unwrap_or(most)).filter(|at| *at > 0)
    }

    /// Where the streams change over, a cut splits nothing that was not split already.
    fn splits(&self, at: usize) -> bool {
        let [before, after] = [at, at + 1].map(|len| self.first(len).last());
        at < self.len
            && before.zip(after).is_some_and(|(before, after)| {
                before.stream == after.stream
                    && after.bytes.last().is_some_and(|byte| continues_character(*byte))
            })
    }

    fn first(&self, len: usize) -> impl Iterator<Item = Piece<'a>> {
        self.pieces.iter().scan(len, |left, piece| {
            let bytes = &piece.bytes[..piece.bytes.len().min(*left)];
            *left -= bytes.len();
            (!bytes.is_empty()).then_some(Piece { bytes, ..*piece })
        })
    }

    /// The text of the first `len` bytes.
    fn text(&self, len: usize) -> String {
        let mut pieces: Vec<Piece> = self.first(len).collect();
        let Some(&last) = pieces.last() else { return String::new() };
        let (mut writer, is_last) = (Writer::new(self.before), self.is_last && len == self.len);
        if let Some(open) = self.before.open.map(|stream| stream as usize) {
            let end = pieces.iter().position(|piece| piece.stream == open && piece.ends_line());
            let leading = pieces.iter().take_while(|piece| piece.stream == open).count();
            let upto = end.map_or(leading, |end| end + 1);
            for piece in pieces.extract_if(..upto, |piece| piece.stream == open) {
                writer.add(piece);
            }
            writer.write(open, "", is_last && pieces.is_empty());
            if end.is_none() && !pieces.is_empty() {
                writer.break_line(open);
            }
        }
        for piece in pieces {
            writer.add(piece);
            if piece.ends_line() {
                writer.write(piece.stream, PREFIXES[piece.stream], is_last);
            }
        }
        let other = 1 - last.stream;
        if writer.lines[other].is_begun {
            writer.write(other, PREFIXES[other], is_last);
            writer.break_line(other);
        }
        if writer.lines[last.stream].is_begun {
            writer.write(last.stream, PREFIXES[last.stream], is_last);
        }
        writer.text
    }
}

struct Writer {
    text: String,
    lines: [Line; 2],
}

/// What is not yet written of a stream's line.
struct Line {
    bytes: Vec<u8>,
    /// Whether this page has added to `bytes`, which may also hold the start of a character.
    is_begun: bool,
    /// Whether its start has been written, and ended with a newline of ours.
    is_broken: bool,
}

impl Writer {
    fn new(before: &Before) -> Self {
        let lines = [Stream::Stdout, Stream::Stderr].map(|stream| {
            let last = &before.last[stream as usize];
            let is_inside = last.last().is_some_and(|byte| *byte != b'\n');
            let is_broken = is_inside && before.open != Some(stream);
            Line { bytes: last[whole_len(last)..].to_vec(), is_begun: false, is_broken }
        });
        Self { text: String::new(), lines }
    }

    fn add(&mut self, piece: Piece) {
        let line = &mut self.lines[piece.stream];
        line.bytes.extend(piece.bytes);
        line.is_begun = true;
    }

    /// An unfinished character waits for its end, unless none can come.
    fn write(&mut self, stream: usize, prefix: &str, is_last: bool) {
        let line = &mut self.lines[stream];
        let len = if is_last { line.bytes.len() } else { whole_len(&line.bytes) };
        if !(line.is_broken && line.bytes == b"\n") {
            self.text.push_str(prefix);
            self.text.push_str(&String::from_utf8_lossy(&line.bytes[..len]));
        }
        line.bytes.drain(..len);
        (line.is_begun, line.is_broken) = (false, false);
    }

    fn break_line(&mut self, stream: usize) {
        self.text.push('\n');
        self.lines[stream].is_broken = true;
    }
}
