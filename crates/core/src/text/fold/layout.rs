//! Writes the lines that stay, and a marker for each run of those that do not.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::ops::Range;

use super::kinds::Kind;
use super::outline::{Line, Outline, Reason};
use crate::Cursor;
use crate::text::source::Log;
use crate::text::{Source, Text, fresh};

/// A fold has to save this much more than its marker costs.
const LEAST_SAVING: usize = 20;

/// A folded copy of a part of a log.
#[derive(Default)]
pub(super) struct Layout {
    pub text: String,
    /// The lines that are written out.
    pub shown: Vec<usize>,
    pub has_folds: bool,
    /// Where each line or marker begins, in `text` and in the log.
    starts: Vec<(usize, u64)>,
}

/// How the reports for which there is no room are shortened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Brevity {
    NameAndError,
    Name,
}

impl Layout {
    /// The lines in this `order`, with the `short` reports cut down.
    pub fn of(
        outline: &Outline,
        order: &[usize],
        short: &[Range<usize>],
        brevity: Brevity,
    ) -> Self {
        let lines = &outline.lines;
        let mut folds: Vec<_> = lines.iter().map(|line| line.fold).collect();
        let drops_headers = brevity == Brevity::Name && outline.lists_failures();
        for report in short {
            let error = report.clone().find(|at| lines[*at].kind == Kind::Error);
            for at in report.clone() {
                let is_name = lines[at].names_failure();
                let is_kept = (is_name && !(drops_headers && lines[at].kind == Kind::Header))
                    || (brevity == Brevity::NameAndError && Some(at) == error);
                folds[at] = (!is_kept).then_some(Reason::NoRoom);
            }
        }
        let fold = |at: usize| folds[at].filter(|_| !lines[at].stays);

        let mut layout = Self::default();
        let is_one_run =
            |a: &usize, b: &usize| a + 1 == *b && fold(*a).is_some() == fold(*b).is_some();
        for run in order.chunk_by(is_one_run) {
            let reasons = run.iter().filter_map(|at| Some((fold(*at)?, lines[*at].row.count)));
            let size: usize = run.iter().map(|at| lines[*at].row.size()).sum();
            let start = lines[run[0]].row.start;
            match layout.marker(reasons, start).filter(|it| it.len() + LEAST_SAVING <= size) {
                Some(marker) => {
                    layout.starts.push((layout.text.len(), start));
                    layout.text.push_str(&marker);
                    layout.has_folds = true;
                }
                None => run.iter().for_each(|at| layout.write(*at, &lines[*at])),
            }
        }
        layout
    }

    fn write(&mut self, at: usize, line: &Line) {
        self.starts.push((self.text.len(), line.row.start));
        self.shown.push(at);
        line.row.write(&mut self.text);
    }

    /// Such as `[6 lines as in j3, 40 of passing tests: job_read with cursor=0]`.
    fn marker(&self, lines: impl Iterator<Item = (Reason, u64)>, cursor: u64) -> Option<String> {
        let mut counts: Vec<(Reason, u64)> = Vec::new();
        let mut jobs = BTreeSet::new();
        for (reason, count) in lines.filter(|(reason, _)| *reason != Reason::Blank) {
            if let Reason::Shown(job) = reason {
                jobs.insert(job);
            }
            match counts.iter_mut().find(|it| discriminant(&it.0) == discriminant(&reason)) {
                Some((_, total)) => *total += count,
                None => counts.push((reason, count)),
            }
        }
        let unit = if counts.first()?.1 == 1 { " line" } else { " lines" };
        let jobs = jobs.iter().map(ToString::to_string).collect::<Vec<_>>().join("+");
        let parts = counts.iter().enumerate().map(|(at, (reason, count))| {
            let unit = if at == 0 { unit } else { "" };
            match reason {
                Reason::Passing => format!("{count}{unit} of passing tests"),
                Reason::Progress => format!("{count}{unit} of install progress"),
                Reason::Library => format!("{count}{unit} of library frames"),
                Reason::Boilerplate | Reason::Blank => format!("{count}{unit} of boilerplate"),
                Reason::NamedBelow => format!("{count}{unit} of failures named below"),
                Reason::Warning => format!("{count}{unit} of library or repeated warnings"),
                Reason::SameError => format!("{count}{unit} for the same error as above"),
                Reason::Shown(_) => format!("{count}{unit} as in {jobs}"),
                Reason::NoRoom => format!("{count}{unit} of failures that did not fit"),
            }
        });
        let how = if self.has_folds { "" } else { "job_read with " };
        Some(format!("[{}: {how}cursor={cursor}]\n", parts.collect::<Vec<_>>().join(", ")))
    }

    /// Leaves out the middle, as for any output. The lines must be in the order of the log, of which
    /// they cover the part up to `end`.
    pub fn fit(&self, end: u64, max_bytes: usize, failed: bool) -> Text {
        let copy = FoldedLog { text: self.text.as_bytes(), base: end };
        let cursor = |at: u64| {
            let at = at.saturating_sub(end) as usize;
            let next = self.starts.partition_point(|(start, _)| *start <= at);
            match next.checked_sub(1).map(|this| self.starts[this]) {
                Some((start, raw)) if at < self.text.len() => {
                    let limit = self.starts.get(next).map_or(end, |(_, raw)| *raw);
                    (raw + (at - start) as u64).min(limit.max(raw))
                }
                _ => end,
            }
        };
        let log = Log { cursor: &cursor, ..Log::new(&copy) };
        let text = fresh::read(&log, end, max_bytes, failed);
        let in_log = |at: Cursor| Cursor::new(cursor(at.offset()));
        Text { omitted: text.omitted.clone().map(|it| in_log(it.start)..in_log(it.end)), ..text }
    }
}

/// The folded text as a log. Its offsets begin past those of the real log, so that the room which is
/// set aside for an offset in a marker also holds the cursor that is written in its place.
struct FoldedLog<'a> {
    text: &'a [u8],
    base: u64,
}

impl Source for FoldedLog<'_> {
    fn end(&self) -> u64 {
        self.base + self.text.end()
    }

    fn is_final(&self) -> bool {
        true
    }

    fn gap(&self) -> Range<u64> {
        0..self.base
    }

    fn gap_lines(&self) -> u64 {
        0
    }

    fn read(&self, at: u64, buf: &mut [u8]) -> usize {
        at.checked_sub(self.base).map_or(0, |at| self.text.read(at, buf))
    }
}
