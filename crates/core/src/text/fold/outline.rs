//! The structure of recognised output: its lines, its reports of failures, and what nobody reads.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::kinds::{INSTALL, Kind, Rules, Signs, TESTS};
use crate::JobId;
use crate::text::row::Row;

/// Why a line need not be shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Passing,
    Progress,
    Library,
    /// A runner's settings, headings and advice.
    Boilerplate,
    /// It names a failing test that the runner's last list names again.
    NamedBelow,
    /// It is blank, and lies between two folds.
    Blank,
    /// A library's warning, or one with the message of an earlier one.
    Warning,
    /// It leads to an error that has kept an earlier test from running too.
    SameError,
    /// A result about this job has shown it.
    Shown(JobId),
    /// It is of a failure for which there is no room.
    NoRoom,
}

pub(super) struct Line {
    pub row: Row,
    pub kind: Kind,
    /// Equal for lines that say the same.
    pub hash: u64,
    /// Equal for lines that say the same between the same neighbours, under the same failure's name.
    pub context: u64,
    pub fold: Option<Reason>,
    /// No fold may take it.
    pub stays: bool,
}

impl Line {
    pub fn is_blank(&self) -> bool {
        self.row.text.trim().is_empty()
    }

    pub fn names_failure(&self) -> bool {
        matches!(self.kind, Kind::Header | Kind::HeaderOfIndented | Kind::Failing)
    }

    pub fn is_heading(&self) -> bool {
        self.names_failure()
            || matches!(self.kind, Kind::Section | Kind::Found | Kind::Summary | Kind::Verdict)
    }
}

pub(super) struct Outline {
    pub lines: Vec<Line>,
    /// The lines of each failure's report, in order.
    pub reports: Vec<Range<usize>>,
    /// What the job's output has been recognised as.
    pub signs: Signs,
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Outline {
    /// `signs` are those of the job's earlier output. `None` if the output is not recognised.
    pub fn of(rows: impl Iterator<Item = Row>, rules: &Rules, mut signs: Signs) -> Option<Self> {
        let mut lines = Vec::new();
        for row in rows {
            let (kind, own) = rules.judge(&row.text);
            signs |= own;
            // A marker, a piece of a long line, or a line that is still being written.
            let stays = !row.is_whole_line() || matches!(kind, Kind::Summary | Kind::Verdict);
            lines.push(Line { row, kind, hash: 0, context: 0, fold: None, stays });
        }
        if signs == 0 {
            return None;
        }
        for line in &mut lines {
            line.hash = hash((rules.essence(&line.row.text), line.row.count));
        }
        let mut outline = Self { lines, reports: Vec::new(), signs };
        outline.find_reports();
        outline.mark_routine();
        outline.mark_named_below(rules);
        outline.mark_library_frames(rules);
        outline.mark_warnings(rules);
        outline.mark_same_errors();
        outline.keep_errors_and_end();
        outline.find_contexts();
        Some(outline)
    }

    fn find_reports(&mut self) {
        // The kind of the line that opened the report, while one is open.
        let mut open = None;
        let mut started = None;
        for (at, line) in self.lines.iter().enumerate() {
            let text = &line.row.text;
            let is_indented =
                text.chars().next().is_none_or(|c| c.is_whitespace() || c.is_numeric());
            let goes_on = match (open, line.kind) {
                (_, Kind::Summary | Kind::Verdict | Kind::Section | Kind::HeaderOfIndented) => {
                    false
                }
                // Tests that failed alike share one report.
                (Some(Kind::Header), Kind::Header) => self.lines[at - 1].kind == Kind::Header,
                (None, _) | (_, Kind::Header) => false,
                (Some(Kind::HeaderOfIndented), _) => is_indented,
                (Some(Kind::Crash), Kind::Passing | Kind::Started | Kind::Progress) => false,
                (Some(_), _) => true,
            };
            if let Some(report) = self.reports.last_mut().filter(|_| goes_on) {
                report.end = at + 1;
                continue;
            }
            open = Some(line.kind)
                .filter(|kind| matches!(kind, Kind::Header | Kind::HeaderOfIndented | Kind::Crash));
            if open.is_some() {
                // A test may print before its verdict, and a header may have a rule above it.
                let is_rule = |above: &usize| {
                    self.lines[*above].row.text.starts_with("==========")
                        && self.lines[*above].kind == Kind::Other
                };
                let start = started.or(at.checked_sub(1).filter(is_rule)).unwrap_or(at);
                if let Some(earlier) = self.reports.last_mut() {
                    earlier.end = earlier.end.min(start);
                }
                self.reports.push(start..at + 1);
            }
            started = match line.kind {
                Kind::Started => Some(at),
                Kind::Other | Kind::Error => started,
                _ => None,
            };
        }
    }

    /// Passing tests, boilerplate and progress. What only looks like them, in a failure's report, is left alone.
    fn mark_routine(&mut self) {
        let mut reports = self.reports.iter().rev().peekable();
        let (mut next_passes, mut has_verdict) = (false, false);
        for (at, line) in self.lines.iter_mut().enumerate().rev() {
            reports.next_if(|report| report.start > at);
            let is_subtest = line.row.text.trim_start().starts_with("--- PASS");
            let in_report = reports.peek().is_some_and(|report| report.contains(&at));
            has_verdict |= matches!(line.kind, Kind::Summary | Kind::Verdict);
            line.fold = match line.kind {
                Kind::Advice if self.signs & TESTS != 0 => Some(Reason::Boilerplate),
                _ if in_report && !is_subtest => None,
                Kind::Passing if self.signs & TESTS != 0 => Some(Reason::Passing),
                Kind::Setting if self.signs & TESTS != 0 => Some(Reason::Boilerplate),
                Kind::Found if has_verdict && self.signs & TESTS != 0 => Some(Reason::Boilerplate),
                Kind::Started if next_passes => Some(Reason::Passing),
                Kind::Progress if self.signs & INSTALL != 0 => Some(Reason::Progress),
                _ => None,
            };
            next_passes = line.fold == Some(Reason::Passing);
        }
    }

    /// pytest names a failing test when it has run, and again in a list before the summary.
    fn mark_named_below(&mut self, rules: &Rules) {
        let mut listed = HashSet::new();
        for line in self.lines.iter_mut().rev().filter(|line| line.kind == Kind::Failing) {
            let Some(name) = rules.topic(&line.row.text).map(hash) else { continue };
            if ["FAILED ", "ERROR "].iter().any(|it| line.row.text.starts_with(it)) {
                listed.insert(name);
            } else if listed.contains(&name) {
                line.fold = Some(Reason::NamedBelow);
            }
        }
    }

    /// The frame in which the error arose stays, wherever its code lies.
    fn mark_library_frames(&mut self, rules: &Rules) {
        let mut divider = None;
        for at in 0..self.lines.len() {
            let lines = &self.lines;
            let kind_at = |at: usize| lines.get(at).map(|line| line.kind);
            let indent = |line: &Line| line.row.text.len() - line.row.text.trim_start().len();
            let frame = match lines[at].kind {
                Kind::FrameAbove => {
                    let is_source = |line: &&Line| {
                        line.kind == Kind::Other && indent(line) > indent(&lines[at])
                    };
                    let end = at + 1 + lines[at + 1..].iter().take_while(is_source).count();
                    let is_last =
                        !matches!(kind_at(end), Some(Kind::FrameAbove | Kind::FrameDivider));
                    if is_last { continue } else { at..end }
                }
                Kind::Frame if at > 0 && kind_at(at - 1) == Some(Kind::Frame) => at..at + 1,
                Kind::PlaceOfFunction if at > 0 && kind_at(at - 1) == Some(Kind::Other) => {
                    at - 1..at + 1
                }
                Kind::PlaceOfSource => {
                    let Some(start) = divider.take() else { continue };
                    let is_above =
                        |line: &&Line| line.kind == Kind::Other && !line.row.text.starts_with('>');
                    start..start + lines[start..at].iter().take_while(is_above).count()
                }
                Kind::FrameDivider | Kind::Header => {
                    divider = (lines[at].kind == Kind::FrameDivider).then_some(at + 1);
                    continue;
                }
                _ => continue,
            };
            if rules.is_library(&lines[at].row.text) {
                self.lines[frame].iter_mut().for_each(|line| line.fold = Some(Reason::Library));
            }
        }
    }

    /// A runner lists each warning as a paragraph: the tests that met it, its place and its source.
    fn mark_warnings(&mut self, rules: &Rules) {
        let heading =
            |line: &Line| line.kind == Kind::Section && line.row.text.contains(" warnings summary");
        let start = self.lines.iter().position(heading).map_or(0, |at| at + 1);
        let rest = &mut self.lines[start..];
        let is_listed =
            |line: &&Line| matches!(line.kind, Kind::Other | Kind::Warning | Kind::PlaceOfSource);
        let count = rest.iter().take_while(is_listed).count();
        // Where `tail` has cut off the heading, the list is known by its last line.
        if start == 0 && !rest.get(count).is_some_and(|it| it.row.text.starts_with("-- Docs: ")) {
            return;
        }
        let mut messages = HashSet::new();
        for paragraph in rest[..count].split_inclusive_mut(|line| line.row.text.is_empty()) {
            let Some(at) = paragraph.iter().position(|it| it.kind == Kind::Warning) else {
                continue;
            };
            let warning = &paragraph[at].row.text;
            let is_first = messages.insert(hash(rules.topic(warning)));
            let place = warning.split(": ").next().unwrap_or_default();
            // Of the tests that met a warning which stays, the first is enough.
            let stays = is_first && !rules.is_library(place);
            let needless = if stays { at.min(1)..at } else { 0..paragraph.len() };
            paragraph[needless].iter_mut().for_each(|line| line.fold = Some(Reason::Warning));
        }
    }

    /// One missing module or broken fixture stops many tests before they run. Only the first such
    /// report keeps its traceback, and the others their header and error. An error is the same if all
    /// is equal from the frame in which it arose, which takes in its place and what the test printed.
    fn mark_same_errors(&mut self) {
        let mut errors = HashSet::new();
        for report in &self.reports {
            let lines = &mut self.lines[report.clone()];
            let Some(error) = lines.iter().position(|it| it.kind == Kind::Error) else { continue };
            let frame = lines[..error].iter().rposition(|it| it.kind == Kind::FrameAbove);
            // A fixture that does not exist has no place, and the test's own stands under the error.
            let is_missing = lines[error].row.text.starts_with("E       fixture '");
            let end = if is_missing { error + 1 } else { lines.len() };
            let cause = lines[frame.unwrap_or(error)..end].iter().filter(|it| !it.is_blank());
            let cause: Vec<_> = cause.map(|it| it.hash).collect();
            if lines[0].row.text.contains("_ ERROR ") && !errors.insert(cause) {
                let traceback = lines[1..].iter_mut().filter(|line| line.kind != Kind::Error);
                traceback.for_each(|line| line.fold = Some(Reason::SameError));
            }
        }
    }

    /// The first error stays, in the output and in its reports. The last line says how far the job got.
    fn keep_errors_and_end(&mut self) {
        let is_error = |line: &&mut Line| line.kind == Kind::Error;
        let lines = &mut self.lines;
        lines.iter_mut().filter(is_error).take(1).for_each(|line| line.stays = true);
        // pytest marks the lines of an error, and the first few may be too short to say anything.
        let marked = lines.iter_mut().filter(is_error).filter(|it| it.row.text.starts_with("E "));
        marked
            .filter(|it| it.row.text[1..].trim().len() > 8)
            .take(1)
            .for_each(|it| it.stays = true);
        lines.last_mut().into_iter().for_each(|line| line.stays = true);
    }

    /// A line's neighbours are the nearest lines that are neither blank nor folded. A heading or a
    /// failure's name begins a new part, so it is no neighbour of what is above it.
    fn find_contexts(&mut self) {
        let mut begins_part: Vec<_> = self.lines.iter().map(Line::is_heading).collect();
        for report in self.reports.iter().filter(|it| self.lines[it.start].kind != Kind::Crash) {
            begins_part[report.start] = true;
        }
        let is_neighbour = |line: &Line| line.fold.is_none() && !line.is_blank();
        let (mut above, mut name) = (None, None);
        for (line, begins_part) in self.lines.iter_mut().zip(&begins_part) {
            if *begins_part {
                let is_name = line.names_failure() || line.kind == Kind::Started;
                (above, name) = (None, is_name.then_some(line.hash));
            }
            line.context = hash((name, above, line.hash));
            if is_neighbour(line) {
                above = Some(line.hash);
            }
        }
        let mut below = None;
        for (line, begins_part) in self.lines.iter_mut().zip(&begins_part).rev() {
            line.context = hash((line.context, below));
            if is_neighbour(line) {
                below = Some(line.hash);
            }
            below = below.filter(|_| !begins_part);
        }
    }

    /// Blank lines and pytest's fixed headings are not worth a marker of their own. Those between two
    /// folds make one of them, and a heading also joins a fold beside it.
    pub fn join_folds(&mut self) {
        const HEADINGS: [&str; 5] = [
            "test session starts",
            "FAILURES",
            "ERRORS",
            "warnings summary",
            "short test summary info",
        ];
        let is_filler = |line: &&Line| {
            let is_heading = line.kind == Kind::Section
                && HEADINGS.contains(&line.row.text.trim_matches(['=', ' ']));
            line.fold.is_none() && !line.stays && (is_heading || line.is_blank())
        };
        let mut start = 0;
        while start < self.lines.len() {
            let end = start + self.lines[start..].iter().take_while(is_filler).count();
            let is_folded =
                |at: usize| self.lines.get(at).is_some_and(|it| it.fold.is_some() && !it.stays);
            let (above, below) = (start > 0 && is_folded(start - 1), is_folded(end));
            let filler = &mut self.lines[start..end];
            if (above && below) || ((above || below) && !filler.iter().all(Line::is_blank)) {
                for line in filler {
                    let reason = if line.is_blank() { Reason::Blank } else { Reason::Boilerplate };
                    line.fold = Some(reason);
                }
            }
            start = end + 1;
        }
    }

    /// Whether the output lists its failing tests apart from their reports.
    pub fn lists_failures(&self) -> bool {
        let count = |kind| self.lines.iter().filter(|line| line.kind == kind).count();
        let listed = self.lines.iter().filter(|it| it.kind == Kind::Failing).map(|it| &it.row.text);
        let is_entry =
            |text: &&String| ["FAILED ", "ERROR ", "test "].iter().any(|it| text.starts_with(it));
        listed.filter(is_entry).count() >= count(Kind::Header) + count(Kind::HeaderOfIndented)
    }
}
