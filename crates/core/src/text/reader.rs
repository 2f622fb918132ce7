//! Reads a log forward, one cleaned line at a time, in bounded memory.

use std::ops::Range;

use super::line::{LINE_MAX, Line};
use super::source::Log;
use super::token::{self, Edit, Move, Token};
use super::{Pattern, colour, plain};
use crate::colour::ESC;

/// Reads start small, so that a small page stays cheap, and double up to [`BLOCK_MAX`].
const BLOCK_MIN: usize = 8 * 1024;
pub(super) const BLOCK_MAX: usize = 64 * 1024;
/// Fewer plain bytes than this are searched together with the coloured lines that follow them.
const PLAIN_RUN: usize = 4096;
const COLOUR_WINDOW_MAX: usize = 16 * 1024;

/// Why the reader stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Newline,
    Move(Move),
    /// The gap cut the line short. The reader is now past it.
    Gap,
    /// The line is as long as allowed. It goes on in another piece.
    Full,
    /// Everything up to the bound is read, but for an incomplete character or escape sequence.
    Dry,
    /// The source failed.
    Fault,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub line: Line,
    /// Where `line` began.
    pub start: u64,
    /// Whether `line` is a later piece of a long line.
    pub continues: bool,
    /// The offset of `buf[taken]`, the first byte that is not yet cleaned.
    at: u64,
    buf: Vec<u8>,
    taken: usize,
    filled: usize,
    block: usize,
    /// How `line` ended, if it has.
    ended: Option<Stop>,
    /// The bytes from `at` to here are known to be plain lines.
    plain_until: u64,
    /// The lines from `at` to here are known to be wanted.
    wanted_until: u64,
    /// The frames from `at` to here have been looked at, and none can be passed over.
    frames_until: u64,
    /// The next lines without their colours.
    stripped: Vec<u8>,
    /// How far to strip. It follows how far the last search got, so that many matches waste little.
    colour_window: usize,
}

impl Reader {
    pub fn new(at: u64) -> Self {
        Self {
            line: Line::default(),
            start: at,
            continues: false,
            at,
            buf: Vec::new(),
            taken: 0,
            filled: 0,
            block: BLOCK_MIN,
            ended: None,
            plain_until: 0,
            wanted_until: 0,
            frames_until: 0,
            stripped: Vec::new(),
            colour_window: 0,
        }
    }

    /// A reader at `at` whose line holds what came before that.
    pub fn resume(log: &Log, at: u64) -> Self {
        let mut reader = Self::new(log.line_start(at, 0));
        loop {
            match reader.next(log, at) {
                Stop::Dry => return reader,
                Stop::Fault => return Self::new(at),
                _ => {}
            }
        }
    }

    /// How far the log is cleaned.
    pub fn at(&self) -> u64 {
        self.at
    }

    /// How far the log is read.
    pub fn fetched(&self) -> u64 {
        self.at + (self.filled - self.taken) as u64
    }

    /// Leaves the line that has ended, if one has.
    pub fn begin_line(&mut self) {
        if let Some(stop) = self.ended.take() {
            self.line.clear();
            self.start = self.at;
            self.continues = stop == Stop::Full;
        }
    }

    /// Cleans up to the end of a line, or of a piece of it, and no further than `until`.
    pub fn next(&mut self, log: &Log, until: u64) -> Stop {
        self.next_within(log, until, LINE_MAX)
    }

    /// As [`next`](Self::next), with pieces of at most `limit` bytes.
    pub fn next_within(&mut self, log: &Log, until: u64, limit: usize) -> Stop {
        self.begin_line();
        loop {
            let fetched = self.fetched();
            let at_gap = log.gap.contains(&fetched);
            let closed = at_gap || (log.is_final && fetched >= log.end);
            if let Some(stop) = self.clean_buffer(closed, limit) {
                self.ended = Some(stop);
                return stop;
            }
            if fetched >= until {
                return Stop::Dry;
            }
            if at_gap {
                self.at = log.gap.end;
                (self.taken, self.filled) = (0, 0);
                self.ended = Some(Stop::Gap);
                return Stop::Gap;
            }
            if !self.fetch(log, until) {
                return Stop::Fault;
            }
        }
    }

    fn clean_buffer(&mut self, closed: bool, limit: usize) -> Option<Stop> {
        loop {
            let (token, mut len) = token::first(&self.buf[self.taken..self.filled], closed)?;
            let mut stop = None;
            match token {
                Token::Text(text) => {
                    len = self.line.write(text, limit);
                    stop = (len < text.len()).then_some(Stop::Full);
                }
                Token::StandIn(symbol) => {
                    if self.line.write(symbol.encode_utf8(&mut [0; 4]), limit) == 0 {
                        return Some(Stop::Full);
                    }
                    self.line.lossy = true;
                }
                Token::Mark(mark) => {
                    let escape = mark.escape_unicode().to_string();
                    if !self.line.write_whole(&escape, limit) {
                        return Some(Stop::Full);
                    }
                    self.line.lossy = true;
                }
                Token::Newline => {
                    self.line.edit(Edit::Column(0), limit);
                    stop = Some(Stop::Newline);
                }
                Token::Edit(Edit::Restore) if !self.line.has_saved_cursor() => {
                    stop = Some(Stop::Move(Move::Elsewhere));
                }
                Token::Edit(Edit::Column(0)) => {
                    self.line.edit(Edit::Column(0), limit);
                    len += self.overwritten_frames(len, limit);
                }
                Token::Edit(edit) => self.line.edit(edit, limit),
                Token::Move(to) => stop = Some(Stop::Move(to)),
                Token::Invisible => {}
            }
            self.taken += len;
            self.at += len as u64;
            if stop.is_some() {
                return stop;
            }
        }
    }

    /// How many bytes, from `offset` on, are frames that a later one in the buffer hides.
    fn overwritten_frames(&mut self, offset: usize, limit: usize) -> usize {
        let (at, ahead) = (self.at + offset as u64, &self.buf[self.taken + offset..self.filled]);
        if at <= self.frames_until || !self.line.redrawn {
            return 0;
        }
        let (len, widest) = plain::frames(ahead);
        self.frames_until = at + len as u64;
        if self.line.len() + widest.len() <= limit { widest.start } else { 0 }
    }

    fn fetch(&mut self, log: &Log, until: u64) -> bool {
        let from = self.fetched();
        let until = if from < log.gap.start { until.min(log.gap.start) } else { until };
        self.buf.copy_within(self.taken..self.filled, 0);
        (self.taken, self.filled) = (0, self.filled - self.taken);
        let wanted = (until - from).min(self.block as u64) as usize;
        self.block = (self.block * 2).min(BLOCK_MAX);
        if self.buf.len() < self.filled + wanted {
            self.buf.resize(self.filled + wanted, 0);
        }
        let len = log.source.read(from, &mut self.buf[self.filled..][..wanted]).min(wanted);
        self.filled += len;
        len > 0
    }

    /// Whether the line that `stop` ended is shown with a newline. A cursor that only passes
    /// through a row adds none.
    pub fn breaks_line(&self, stop: Stop) -> bool {
        match stop {
            Stop::Newline => true,
            Stop::Move(_) | Stop::Gap => self.continues || !self.line.text().is_empty(),
            Stop::Full | Stop::Dry | Stop::Fault => false,
        }
    }

    /// The plain whole lines that come next in the buffer. None come in the middle of a line.
    pub fn plain_lines(&mut self) -> &[u8] {
        self.begin_line();
        if self.at != self.start || self.continues {
            return &[];
        }
        let ahead = &self.buf[self.taken..self.filled];
        if self.plain_until <= self.at {
            self.plain_until = self.at + plain::lines(ahead).len() as u64;
        }
        &ahead[..(self.plain_until - self.at) as usize]
    }

    /// Passes over `len` bytes of [`plain_lines`](Self::plain_lines), and returns them.
    pub fn skip(&mut self, len: usize) -> &[u8] {
        if len > 0 {
            self.taken += len;
            self.at += len as u64;
            self.start = self.at;
        }
        &self.buf[self.taken - len..self.taken]
    }

    /// Passes over lines that `pattern` cannot match, but for the last `keep` of them, and returns
    /// them raw.
    pub fn skip_unmatched(&mut self, pattern: &Pattern, keep: usize) -> &[u8] {
        self.skip_before(|lines| pattern.first_line(lines), keep)
    }

    /// Passes over lines that do not match, and over those that a newer match follows.
    pub fn skip_to_newest_match(&mut self, pattern: &Pattern) {
        self.skip_before(|lines| pattern.last_line(lines), 0);
    }

    /// Passes over the lines that `find` leaves before its own, among those that come next and
    /// need no cleaning but that of their colours and of invalid UTF-8.
    fn skip_before(&mut self, find: impl Fn(&[u8]) -> Option<Range<usize>>, keep: usize) -> &[u8] {
        if self.at < self.wanted_until {
            return &[];
        }
        let plain = self.plain_lines().len();
        if self.at != self.start || self.continues {
            return &[];
        }
        let ahead = &self.buf[self.taken..self.filled];
        let rest = &ahead[plain..];
        let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
        let needs_stripping = plain < PLAIN_RUN
            && rest.iter().position(is_control).is_some_and(|at| match rest[at..] {
                [ESC, ..] => true,
                [b'\n', ..] | [b'\r', b'\n', ..] => str::from_utf8(&rest[..at]).is_err(),
                _ => false,
            });
        let unmatched = if needs_stripping {
            let wanted = self.colour_window.min(ahead.len());
            let line_end = memchr::memchr(b'\n', &ahead[wanted..]).map(|at| wanted + at + 1);
            let len = colour::strip(&ahead[..line_end.unwrap_or(ahead.len())], &mut self.stripped);
            // The check is many times as fast as the replacing, which most output does not need.
            let text = simdutf8::basic::from_utf8(&self.stripped)
                .map_or_else(|_| String::from_utf8_lossy(&self.stripped), Into::into);
            let lines = plain::lines(text.as_bytes());
            let unmatched = find(lines).map_or(lines.len(), |line| line.start);
            // Stripping keeps every newline, so they lead back to the raw offset.
            let later_lines = plain::count_lines(&text.as_bytes()[unmatched..]) as usize;
            let unmatched = without_last_lines(&ahead[..len], later_lines);
            self.colour_window = (2 * unmatched).min(COLOUR_WINDOW_MAX);
            unmatched
        } else if plain > 0 {
            find(&ahead[..plain]).map_or(plain, |line| line.start)
        } else {
            return &[];
        };
        self.wanted_until = self.at + unmatched as u64 + 1;
        let len = without_last_lines(&ahead[..unmatched], keep);
        self.skip(len)
    }

    /// Passes over the copies of the line just ended that follow it in the buffer. Returns how
    /// many there were and where the last began.
    pub fn skip_repeats(&mut self) -> (u64, u64) {
        let period = self.at - self.start;
        if self.continues || period > self.taken as u64 {
            return (0, self.start);
        }
        let len = period as usize;
        let copies = plain::repeats(&self.buf[self.taken - len..self.filled], len);
        self.taken += copies * len;
        self.at += copies as u64 * period;
        (copies as u64, self.at - period)
    }
}

/// The length of the whole lines in `bytes`, less the last `count` of them.
fn without_last_lines(bytes: &[u8], count: usize) -> usize {
    memchr::memrchr_iter(b'\n', bytes).nth(count).map_or(0, |newline| newline + 1)
}
