//! Chooses which lines of an omitted middle to show.
//!
//! A walk sets out from each error in both directions, and after a failure one goes up from the
//! end. Each line that a walk takes adds to its cost, and the cheapest walk always moves next, until
//! the room is full. Costs are in bytes: an error that costs half the room is shown once the end
//! has grown by that much.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet, VecDeque};
use std::ops::Range;

use super::causes::Cause;
use super::excerpts::{Excerpt, Excerpts};
use super::probe;
use super::reader::{Reader, Stop};
use super::severity::{Judge, Severity};
use super::source::Log;

/// How many lines a walk reads at a time.
const BATCH: usize = 16;

/// The length of a short `[cursor=N]` heading. It saves nothing to leave out so few bytes.
const SMALL_GAP: u64 = 14;

/// Dull lines are passed over if there are this many in a row, with this many bytes.
const DULL_LINES: usize = 3;
const DULL_BYTES: usize = 120;

/// So many lines under an error stay even if they have been said: two failures may well have the
/// same values.
const DETAILS: usize = 3;

/// The same for a failing test or a diagnosis whose turn is among the first.
const REPORT: usize = 30;
const FIRST_TURNS: usize = 3;

/// How many lines above an item of a list its title is looked for.
const TITLE_REACH: usize = 100;

/// What a byte costs the walk from the end. The other rates are to be read against it.
const END_RATE: u64 = 8;

/// Where lines are chosen from, and how many.
pub(super) struct Middle<'a> {
    pub log: &'a Log<'a>,
    pub judge: &'a Judge,
    pub range: Range<u64>,
    pub room: usize,
    /// The most that is shown of one line.
    pub line_max: usize,
    pub failed: bool,
}

impl Middle<'_> {
    /// The lines to show, but for those that lead up to the end: they are the end's to show.
    pub fn choose(&self, causes: &[Cause]) -> Excerpts {
        let mut choice = Choice {
            middle: self,
            excerpts: Excerpts::default(),
            said: HashSet::new(),
            queue: BinaryHeap::new(),
            steps: Vec::new(),
        };
        for cause in causes {
            choice.plan(self.first_cost(cause), Step::Start(cause));
        }
        if self.failed {
            choice.advance(Walk::new(Way::Up, Severity::Exit, 0, self.range.end), 0);
        }
        choice.run();
        choice.excerpts.take_trailing(self.range.end);
        choice.excerpts
    }

    /// What it costs to show an error at all. That grows with the doubt that it is one, with its
    /// turn among its like, and with how much the job printed after it.
    fn first_cost(&self, cause: &Cause) -> u64 {
        let doubt = match cause.severity {
            Severity::Diagnosis | Severity::Header => 0,
            Severity::Verdict | Severity::Exit => 10,
            Severity::Place => 30,
            Severity::Mention => 50,
        };
        let sameness = if cause.others > 0 { 20 } else { 10 * u64::from(cause.is_repeat) };
        let turn = 5 * u64::from((cause.turn + 1).pow(2).ilog2());
        let rooms_to_end = self.range.end.saturating_sub(cause.raw.start) / self.room.max(1) as u64;
        let age = 4 * u64::from((rooms_to_end + 1).ilog2());
        (doubt + sameness + turn + age) * self.room as u64 / 100
    }

    /// No line that costs more is shown, even if there is room.
    fn cost_max(&self) -> u64 {
        self.room as u64 * if self.failed { 2 } else { 1 }
    }

    /// The finished lines of `range`, up to `most`.
    fn read(&self, range: Range<u64>, most: usize) -> Vec<Excerpt> {
        let mut reader = Reader::new(range.start);
        let mut lines = Vec::new();
        while lines.len() < most
            && matches!(reader.next(self.log, range.end), Stop::Newline | Stop::Move(_))
        {
            let text = reader.line.text();
            lines.push(Excerpt {
                raw: reader.start..reader.at(),
                text: probe::shorten(text, self.line_max),
                lossy: reader.line.lossy,
                is_exact: text.len() <= self.line_max,
                is_error: false,
            });
        }
        lines
    }
}

enum Step<'a> {
    /// Show an error, and set out from it.
    Start(&'a Cause),
    /// Show these lines, and walk on.
    Take(Walk, Vec<Excerpt>),
}

struct Choice<'a> {
    middle: &'a Middle<'a>,
    excerpts: Excerpts,
    /// The text of the shown lines.
    said: HashSet<String>,
    /// The cost of each planned step, and its index in `steps`.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    steps: Vec<Option<Step<'a>>>,
}

impl<'a> Choice<'a> {
    fn plan(&mut self, cost: u64, step: Step<'a>) {
        if cost <= self.middle.cost_max() {
            self.queue.push(Reverse((cost, self.steps.len())));
            self.steps.push(Some(step));
        }
    }

    fn run(&mut self) {
        while self.middle.room - self.excerpts.size() > 2 * SMALL_GAP as usize
            && let Some(Reverse((cost, index))) = self.queue.pop()
        {
            match self.steps[index].take() {
                Some(Step::Start(cause)) => self.start(cause, cost),
                Some(Step::Take(walk, lines)) => self.take(walk, lines, cost),
                None => {}
            }
        }
        let gaps = self.excerpts.gaps().into_iter().filter(|gap| gap.end - gap.start <= SMALL_GAP);
        for line in gaps.flat_map(|gap| self.middle.read(gap, usize::MAX)) {
            self.show(line);
        }
    }

    fn start(&mut self, cause: &Cause, cost: u64) {
        let walk = |way, edge| Walk::new(way, cause.severity, indent(&cause.text), edge);
        let mut down = walk(Way::Down, cause.raw.end);
        if cause.severity >= Severity::Header && cause.turn < FIRST_TURNS {
            down.details = REPORT;
        }
        if cause.is_repeat {
            down.read_ahead(self.middle);
            if !down.ahead.front().is_some_and(|next| down.is_attached(&next.text)) {
                return;
            }
        }
        let mut text = cause.text.clone();
        if cause.others > 0 {
            text.push_str(&format!(" [and {} more like it]", cause.others));
        }
        let is_exact = cause.others == 0 && !cause.is_cut;
        let (raw, lossy) = (cause.raw.clone(), cause.lossy);
        if self.show(Excerpt { raw, text, lossy, is_exact, is_error: true }) {
            if cause.severity == Severity::Verdict && down.indent > 0 {
                self.show_title(cause.raw.start);
            }
            self.advance(down, cost);
            self.advance(walk(Way::Up, cause.raw.start), cost);
        }
    }

    /// Shows the title of the indented list that holds `at`, as a linter's name of a file.
    fn show_title(&mut self, at: u64) {
        let from = self.middle.log.line_start(at, TITLE_REACH).max(self.middle.range.start);
        let above = self.middle.read(from..at, usize::MAX).into_iter().rev();
        if let Some(title) =
            above.take_while(|line| !is_blank(&line.text)).find(|line| indent(&line.text) == 0)
        {
            self.show(title);
        }
    }

    fn take(&mut self, walk: Walk, lines: Vec<Excerpt>, cost: u64) {
        if lines.into_iter().all(|line| self.show(line)) {
            self.advance(walk, cost);
        }
    }

    /// Returns whether the line is shown now, as it is anyway if it lies in the start.
    fn show(&mut self, line: Excerpt) -> bool {
        if line.raw.end <= self.middle.range.start {
            return true;
        }
        let text = line.text.clone();
        let shown = self.excerpts.add(line, self.middle.room);
        if shown {
            self.said.insert(text);
        }
        shown
    }

    /// Plans the walk's next line, together with the blank ones before it.
    fn advance(&mut self, mut walk: Walk, mut cost: u64) {
        let judge = self.middle.judge;
        let mut lines = Vec::new();
        while cost <= self.middle.cost_max() {
            walk.read_ahead(self.middle);
            let dull = self.dull_lines(&walk);
            if dull > 0 && walk.way == Way::Up && walk.origin != Severity::Exit {
                return;
            } else if dull > 0 {
                let size: usize = walk.ahead.drain(..dull).map(|line| line.text.len() + 1).sum();
                let rate = if walk.origin == Severity::Exit { 1 } else { END_RATE / 2 };
                cost += (size as u64 * rate).div_ceil(END_RATE);
                lines.clear();
                continue;
            }
            let Some(line) = walk.ahead.pop_front() else { return };
            if walk.ends_at(&line, judge) {
                return;
            }
            let rate = walk.pass(&line.text, self.middle);
            cost += ((line.text.len() as u64 + 1) * rate).div_ceil(END_RATE);
            let is_blank = is_blank(&line.text);
            lines.push(line);
            if !is_blank {
                return self.plan(cost, Step::Take(walk, lines));
            }
        }
    }

    /// How many of the walk's next lines to pass over, as progress or as said before.
    fn dull_lines(&self, walk: &Walk) -> usize {
        if walk.way == Way::Down && walk.details > 0 {
            return 0;
        }
        let is_progress = |line: &Excerpt| self.middle.judge.is_progress(&line.text);
        let is_dull = |line: &&Excerpt| {
            !self.excerpts.contains(line.raw.start)
                && (is_blank(&line.text) || self.said.contains(&line.text) || is_progress(line))
        };
        let mut dull: Vec<_> = walk.ahead.iter().take_while(is_dull).collect();
        if walk.way == Way::Up {
            let details = dull.iter().rev().take(DETAILS).take_while(|line| !is_progress(line));
            dull.truncate(dull.len() - details.count());
        }
        let size: usize = dull.iter().map(|line| line.text.len()).sum();
        if dull.len() >= DULL_LINES && size >= DULL_BYTES { dull.len() } else { 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Way {
    Down,
    Up,
}

struct Walk {
    way: Way,
    /// What it set out from. The end of a failed job counts as an [`Severity::Exit`].
    origin: Severity,
    /// How far that line is indented.
    indent: usize,
    /// How many more lines it takes as they come, dull or not.
    details: usize,
    /// Where the lines that it has not read begin, or going up, end.
    edge: u64,
    /// The lines that it has read and not yet taken, the nearest first.
    ahead: VecDeque<Excerpt>,
}

impl Walk {
    fn new(way: Way, origin: Severity, indent: usize, edge: u64) -> Self {
        Self { way, origin, indent, details: DETAILS, edge, ahead: VecDeque::new() }
    }

    fn read_ahead(&mut self, middle: &Middle) {
        let Range { start, end } = middle.range;
        if self.ahead.len() >= BATCH / 2 {
            return;
        }
        if self.way == Way::Down {
            let lines = middle.read(self.edge..end, BATCH);
            self.edge = lines.last().map_or(end, |line| line.raw.end);
            self.ahead.extend(lines);
        } else if self.edge > start {
            let from = middle.log.line_start(self.edge, BATCH).max(start);
            self.ahead.extend(middle.read(from..self.edge, usize::MAX).into_iter().rev());
            self.edge = from;
        }
    }

    /// Whether a line belongs to the one that the walk set out from, by its look: it is indented
    /// further, is an item of a list, or is part of a diff or of a quote of source code.
    fn is_attached(&self, line: &str) -> bool {
        indent(line) > self.indent
            || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |")
            || ["> ", "E ", "- ", "+ ", "..."].iter().any(|mark| line.starts_with(mark))
    }

    /// An error's block is over where two lines in a row go well or only warn.
    fn ends_at(&self, line: &Excerpt, judge: &Judge) -> bool {
        let is_other = |Excerpt { text, .. }: &Excerpt| {
            judge.is_warning(text) || !self.is_attached(text) && judge.is_progress(text)
        };
        self.origin != Severity::Exit && is_other(line) && self.ahead.front().is_some_and(is_other)
    }

    /// Moves over a line, and returns what each of its bytes costs.
    fn pass(&mut self, line: &str, middle: &Middle) -> u64 {
        if is_blank(line) {
            return END_RATE;
        }
        let is_error = middle.judge.weigh(line, true).is_some_and(|(is, _)| is >= Severity::Header);
        self.details = self.details.saturating_sub(1).max(if is_error { DETAILS } else { 0 });
        let attached = self.is_attached(line);
        match (self.way, self.origin) {
            (Way::Up, Severity::Exit) => END_RATE,
            (Way::Down, Severity::Mention) if attached => 16,
            (_, Severity::Mention | Severity::Exit) | (Way::Up, Severity::Header) => 64,
            (Way::Down, _) if attached => 1,
            // A test's report need not be indented.
            (Way::Down, Severity::Header) if middle.failed => 3,
            (Way::Down, _) => 24,
            // A traceback leads up to its error.
            (Way::Up, _) if attached => 12,
            (Way::Up, _) => 48,
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}
