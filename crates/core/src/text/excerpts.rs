//! Chooses which errors of an omitted middle to show, and which lines around them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::causes::{Cause, EXCERPT_MAX};
use super::probe;
use super::reader::{Reader, Stop};
use super::severity::Severity;
use super::source::Log;

/// This many of the best errors get their context before the others are shown at all.
const LEADING: usize = 3;

/// No more errors than this get context, which takes reads of the log.
const WITH_CONTEXT: usize = 40;

const BEFORE_MAX: usize = 3;
const AFTER_MAX: usize = 12;

/// How many raw bytes are read for the context on one side.
const REACH: u64 = 8192;

#[derive(Debug)]
struct Excerpt {
    end: u64,
    text: String,
    lossy: bool,
}

/// Lines by their offset. Each stretch of adjacent lines is headed by its cursor.
#[derive(Debug, Default)]
pub(super) struct Excerpts {
    lines: BTreeMap<u64, Excerpt>,
    size: usize,
    room: usize,
}

impl Excerpts {
    pub fn choose(log: &Log, middle: &Range<u64>, best: &[Cause], room: usize) -> Self {
        let mut excerpts = Self { room, ..Self::default() };
        let (leading, rest) = best.split_at(best.len().min(LEADING));
        let leading: Vec<_> = leading.iter().filter(|cause| excerpts.add_cause(cause)).collect();
        for cause in leading {
            excerpts.add_context(log, middle, cause);
        }
        let rest: Vec<_> = rest.iter().filter(|cause| excerpts.add_cause(cause)).collect();
        for cause in rest.into_iter().take(WITH_CONTEXT) {
            excerpts.add_context(log, middle, cause);
        }
        excerpts
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn lossy(&self) -> bool {
        self.lines.values().any(|line| line.lossy)
    }

    /// Drops the lines that the start or the end has come to show.
    pub fn keep_within(&mut self, omitted: &Range<u64>) {
        self.lines.retain(|&start, line| line.end > omitted.start && start < omitted.end);
    }

    pub fn write(&self, output: &mut String) {
        let mut end = None;
        for (&start, line) in &self.lines {
            if end != Some(start) {
                output.push_str(&heading(start));
            }
            output.push_str(&line.text);
            output.push('\n');
            end = Some(line.end);
        }
    }

    fn add_cause(&mut self, cause: &Cause) -> bool {
        let mut text = cause.text.clone();
        if cause.others > 0 {
            text.push_str(&format!(" [and {} more like it]", cause.others));
        }
        if self.is_empty() {
            let room = self.room.saturating_sub(heading_len(cause.raw.start) + 1);
            text = probe::shorten(&text, room.max(40));
        }
        self.add(cause.raw.start, Excerpt { end: cause.raw.end, text, lossy: cause.lossy })
    }

    /// Adds what belongs to an error: the indented lines under it, such as a source quote or a
    /// stack, and the indented lines that lead to it, such as a traceback. Whatever they look
    /// like, the line before is added too, since a verdict often follows its cause, and so is the
    /// line after a diagnosis.
    fn add_context(&mut self, log: &Log, middle: &Range<u64>, cause: &Cause) {
        if cause.severity == Severity::Mention || cause.others > 0 {
            return;
        }
        let free = usize::from(cause.severity == Severity::Diagnosis);
        let after = cause.raw.end..middle.end.min(cause.raw.end.saturating_add(REACH));
        self.add_run(read(log, after, AFTER_MAX).into_iter(), free);
        let from = log.line_start(cause.raw.start, BEFORE_MAX).max(middle.start);
        if cause.raw.start - from <= REACH {
            let before = read(log, from..cause.raw.start, usize::MAX);
            self.add_run(before.into_iter().rev().take(BEFORE_MAX), 1);
        }
    }

    fn add_run(&mut self, lines: impl Iterator<Item = (u64, Excerpt)>, free: usize) {
        for (index, (start, line)) in lines.enumerate() {
            let belongs = !line.text.is_empty() && (index < free || is_attached(&line.text));
            if !belongs || !self.add(start, line) {
                break;
            }
        }
    }

    fn add(&mut self, start: u64, line: Excerpt) -> bool {
        if self.lines.contains_key(&start) {
            return true;
        }
        let follows = self.lines.range(..start).next_back().is_some_and(|(_, l)| l.end == start);
        let leads = self.lines.contains_key(&line.end);
        let added = line.text.len() + 1 + if follows { 0 } else { heading_len(start) };
        let size = self.size + added - if leads { heading_len(line.end) } else { 0 };
        if size > self.room {
            return false;
        }
        self.size = size;
        self.lines.insert(start, line);
        true
    }
}

/// Whether a line is indented, is an item of a list, or is part of a quote of source code.
fn is_attached(line: &str) -> bool {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    after_number.starts_with([' ', '\t'])
        || ["> ", "E ", "- ", "..."].iter().any(|mark| line.starts_with(mark))
}

/// The first `most` finished lines of `range`.
fn read(log: &Log, range: Range<u64>, most: usize) -> Vec<(u64, Excerpt)> {
    let mut reader = Reader::new(range.start);
    let mut lines = Vec::new();
    while lines.len() < most && matches!(reader.next(log, range.end), Stop::Newline | Stop::Move(_))
    {
        let text = probe::shorten(reader.line.text(), EXCERPT_MAX / 2);
        lines.push((reader.start, Excerpt { end: reader.at(), text, lossy: reader.line.lossy }));
    }
    lines
}

fn heading(cursor: u64) -> String {
    format!("[cursor={cursor}]\n")
}

fn heading_len(cursor: u64) -> usize {
    "[cursor=]\n".len() + cursor.max(1).ilog10() as usize + 1
}
