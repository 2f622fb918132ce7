//! Searches a log for lines, in constant memory.

use std::collections::VecDeque;

use super::probe::{self, Found, Probe, QUOTE_MAX};
use super::reader::{BLOCK_MAX, Reader, Stop};
use super::source::Log;
use super::{Pattern, Source, Text, plain};
use crate::Cursor;

/// The most lines of context on each side of a match.
const CONTEXT_MAX: usize = 1000;

/// The matches in one line are counted up to here.
const MATCHES_MAX: usize = 100;

const SEPARATOR: &str = "--\n";

/// The lines past `from` that match, each as `LINE: text`, with `context` lines around them as
/// `LINE- text`. Lines are numbered from the start of the log.
///
/// `more` says that another match lies past `cursor`. `stop` is asked after each block; if it ends
/// the search, `more` is true and `cursor` is where to go on.
pub fn grep(
    src: &(impl Source + ?Sized),
    pattern: &Pattern,
    context: usize,
    from: Cursor,
    max_bytes: usize,
    stop: &dyn Fn() -> bool,
) -> Text {
    let report = Report { context: context.min(CONTEXT_MAX), max_bytes, ..Report::default() };
    search(&Log::new(&src), pattern, from.offset(), report, stop)
}

fn search(
    log: &Log,
    pattern: &Pattern,
    from: u64,
    mut report: Report,
    stop: &dyn Fn() -> bool,
) -> Text {
    let from = from.min(log.end);
    let first = log.kept_from(from);
    let (cursor, more) = match (first < log.end).then(|| line_number(log, first, stop)) {
        Some(Ok(number)) => scan(log, pattern, first, number, &mut report, stop),
        Some(Err(stopped)) => (from, stopped),
        None => (log.end, false),
    };
    let range = from..cursor.max(from);
    Text { more, ..Text::covering(log, range, report.output, report.lossy) }
}

/// The number of the line that holds `at`. The error says whether `stop`, and not a fault, is why
/// there is none.
fn line_number(log: &Log, at: u64, stop: &dyn Fn() -> bool) -> Result<u64, bool> {
    let mut block = vec![0; at.min(BLOCK_MAX as u64) as usize];
    let (mut number, mut counted) = (1, 0);
    while counted < at {
        if log.gap.contains(&counted) {
            number += log.source.gap_lines();
            counted = log.gap.end;
            continue;
        }
        let until = if counted < log.gap.start { at.min(log.gap.start) } else { at };
        let wanted = (until - counted).min(block.len() as u64) as usize;
        let len = log.source.read(counted, &mut block[..wanted]).min(wanted);
        number += plain::count_lines(&block[..len]);
        counted += len as u64;
        if len == 0 || (counted < at && stop()) {
            return Err(len > 0);
        }
    }
    Ok(number)
}

/// Fills the report. Returns the cursor, and whether there is more to find past it.
fn scan(
    log: &Log,
    pattern: &Pattern,
    from: u64,
    mut number: u64,
    report: &mut Report,
    stop: &dyn Fn() -> bool,
) -> (u64, bool) {
    let mut reader = Reader::resume(log, from);
    let mut probe = Probe::default();
    let mut until = log.end.min(from.saturating_add(BLOCK_MAX as u64));
    let (mut start, mut found, mut opening, mut lossy) = (from, None, None, false);
    let mut matches = 0;
    loop {
        if report.owed == 0 {
            let skipped = reader.skip_unmatched(pattern, report.context);
            if !skipped.is_empty() {
                number += plain::count_lines(skipped);
                report.before.clear();
                start = reader.at();
            }
        }
        let end = reader.next(log, until);
        if end == Stop::Dry && reader.fetched() < log.end {
            if stop() {
                return (start, true);
            }
            until = log.end.min(reader.fetched().saturating_add(BLOCK_MAX as u64));
            continue;
        }
        let is_last = matches!(end, Stop::Dry | Stop::Fault);
        let text = reader.line.text();
        let is_line = reader.breaks_line(end) || reader.continues || !text.is_empty();
        if is_line && reader.at() > from {
            if reader.continues || text.len() > QUOTE_MAX.min(report.max_bytes / 2) {
                matches += probe.count(pattern, text, end == Stop::Full, MATCHES_MAX - matches);
            }
            let matched = probe.take(pattern, text, end == Stop::Full);
            found = found.or(matched);
            lossy |= reader.line.lossy;
            if report.context > 0 && !reader.continues {
                opening = Some(probe::shorten(text, QUOTE_MAX));
            }
            if end == Stop::Full {
                continue;
            }
            let text = opening.take().unwrap_or_default();
            let (lossy, matches) = (std::mem::take(&mut lossy), std::mem::take(&mut matches));
            let line = Numbered { number, start, text, lossy, matches };
            if let Err(cursor) = report.add(line, found.take()) {
                return (cursor, true);
            }
        }
        start = reader.at();
        match end {
            Stop::Newline => number += 1,
            Stop::Gap => {
                number += log.source.gap_lines();
                report.before.clear();
                report.owed = 0;
            }
            _ if is_last => return (start, false),
            _ => {}
        }
    }
}

struct Numbered {
    number: u64,
    start: u64,
    text: String,
    lossy: bool,
    /// How many matches it has, if it is long enough to be cut.
    matches: usize,
}

impl Numbered {
    fn size(&self) -> usize {
        self.number.max(1).ilog10() as usize + 4 + self.text.len()
    }
}

/// The part of a line around its first match. If that may hide other matches, it says so.
fn quote(found: Found, matches: usize, max: usize) -> String {
    if matches < 2 || !found.is_cut_at(max) {
        return found.quote(max);
    }
    let or_more = if matches == MATCHES_MAX { " or more" } else { "" };
    let note = format!(" [the first of {matches}{or_more} matches in this line]");
    if max < 2 * note.len() { found.quote(max) } else { found.quote(max - note.len()) + &note }
}

/// The page being written.
#[derive(Default)]
struct Report {
    context: usize,
    max_bytes: usize,
    output: String,
    lossy: bool,
    /// The newest lines that are not shown.
    before: VecDeque<Numbered>,
    /// How many more lines follow the last match as its context.
    owed: usize,
    last_shown: Option<u64>,
    /// The length of `output` before the last match and its context, and their start in the log.
    group: (usize, u64),
    full: bool,
}

impl Report {
    /// Takes the next line. Fails with the cursor of the next page once a match does not fit.
    fn add(&mut self, line: Numbered, found: Option<Found>) -> Result<(), u64> {
        if let Some(found) = found {
            return self.add_match(line, found);
        }
        if self.owed > 0 && line.size() <= self.room() {
            self.owed -= 1;
            self.show(&line, '-');
            return Ok(());
        }
        if self.owed > 0 {
            let (len, cursor) = self.group;
            if len > 0 {
                self.output.truncate(len);
                return Err(cursor);
            }
            (self.owed, self.full) = (0, true);
        }
        self.before.push_back(line);
        if self.before.len() > self.context {
            self.before.pop_front();
        }
        Ok(())
    }

    fn add_match(&mut self, mut line: Numbered, found: Found) -> Result<(), u64> {
        let first = self.before.front().unwrap_or(&line);
        let (cursor, number) = (first.start, first.number);
        let apart = self.context > 0 && self.last_shown.is_some_and(|last| last + 1 < number);
        let separator = if apart { SEPARATOR } else { "" };
        let mut context: usize = self.before.iter().map(Numbered::size).sum();
        line.text.clear();
        if self.last_shown.is_some() {
            line.text = quote(found, line.matches, QUOTE_MAX);
            if self.full || separator.len() + context + line.size() > self.room() {
                return Err(cursor);
            }
        } else {
            // The first match is always shown, so that paging moves on.
            line.text =
                quote(found, line.matches, self.room().saturating_sub(line.size()).min(QUOTE_MAX));
            while context + line.size() > self.room()
                && let Some(dropped) = self.before.pop_front()
            {
                context -= dropped.size();
            }
        }
        self.group = (self.output.len(), cursor);
        self.output.push_str(separator);
        while let Some(earlier) = self.before.pop_front() {
            self.show(&earlier, '-');
        }
        self.show(&line, ':');
        self.output.truncate(self.output.floor_char_boundary(self.max_bytes));
        self.owed = self.context;
        Ok(())
    }

    fn room(&self) -> usize {
        self.max_bytes - self.output.len()
    }

    fn show(&mut self, line: &Numbered, mark: char) {
        self.output.push_str(&format!("{}{mark} {}\n", line.number, line.text));
        self.lossy |= line.lossy;
        self.last_shown = Some(line.number);
    }
}
