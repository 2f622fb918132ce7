//! New output for a model: a test run, an install or a traceback, less what nobody reads and what
//! the model has been shown. Folding comes before fitting, so that the room goes to what matters.

mod kinds;
mod layout;
mod memory;
mod outline;
mod repeats;
mod tally;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use self::kinds::{Kind, Rules};
use self::layout::{Brevity, Layout};
use self::memory::{Failures, Run};
pub use self::memory::{Memory, Shown};
use self::outline::{Outline, Reason, hash};
use self::tally::Tally;
use super::rows::Rows;
use super::source::Log;
use super::{Source, Text, fresh_after, page, tail};
use crate::script::Structure;
use crate::{Cursor, JobId, JobInfo, Status};

/// Output of up to this many bytes is never folded.
const SMALL: u64 = 400;
/// Output of up to this many is not even looked at, unless its command is known to run tests.
const TINY: u64 = 160;
/// Output of more than this, or of more lines, is only fitted.
const MOST_BYTES: u64 = 4 << 20;
const MOST_LINES: usize = 100_000;
/// Longer output is read whole only if this much at one of its ends is recognised.
const END_BYTES: usize = 16 << 10;
/// With more reports than this, their names are worth more than what fitting would choose of them.
const FEW_REPORTS: usize = 10;

/// What folding needs to know of the job whose output it is.
#[derive(Debug, Clone, Copy)]
pub struct Subject {
    job: JobId,
    command: u64,
    has_exited: bool,
    has_failed: bool,
    /// Its script has a pipeline, so its output may be only a part of what the tests printed.
    is_filtered: bool,
}

impl Subject {
    /// Jobs with an equal `script` and `directory` are runs of the same tests.
    pub fn new(
        job: JobId,
        script: &str,
        directory: &Path,
        status: Status,
        has_failed: bool,
    ) -> Self {
        let is_filtered = script.contains('|')
            && Structure::of(script).is_none_or(|it| it.commands.iter().any(|it| it.reads_pipe));
        let (command, has_exited) = (hash((script, directory)), status == Status::Exited);
        Self { job, command, has_exited, has_failed, is_filtered }
    }

    /// The subject that is this job.
    pub fn of(job: &JobInfo, has_failed: bool) -> Self {
        Self::new(job.id, &job.command, &job.cwd, job.status, has_failed)
    }
}

/// New output, and what comes with it if it was recognised.
#[derive(Debug, Default)]
pub struct Folded {
    /// The output.
    pub text: Text,
    /// Whether a marker stands for some of its lines.
    pub has_folds: bool,
    /// Which failures are new since the last run of the same command, and which are gone.
    pub changes: Option<String>,
    /// What to [remember](Memory::remember) when the result is delivered.
    pub shown: Option<Arc<Shown>>,
}

impl From<Text> for Folded {
    fn from(text: Text) -> Self {
        Self { text, ..Self::default() }
    }
}

/// As [`fresh_after`], but output that is recognised is folded. `may_fold` is asked only about output
/// that is long enough, and refuses for a command that prints what was asked for.
pub fn folded(
    src: &(impl Source + ?Sized),
    from: Cursor,
    max_bytes: usize,
    subject: Subject,
    memory: &Memory,
    may_fold: impl FnOnce() -> bool,
) -> Folded {
    let log = Log::new(&src);
    let plain = || fresh_after(src, from, max_bytes, subject.has_failed);
    let start = from.offset().min(log.end);
    let is_small = log.end - start <= SMALL;
    // A small piece matters only for the failures that it names.
    let is_known = || memory.runs().any(|run| run.command == subject.command);
    // A result with no output matters only if it is the first to tell of the job's exit.
    let has_told_exit = || memory.runs().any(|run| run.job == subject.job && run.has_exited);
    let is_idle = start == log.end && (!subject.has_exited || has_told_exit());
    if is_idle || (log.end - start <= TINY && !is_known()) || !may_fold() {
        return plain().into();
    }
    let mut run = run_so_far(subject, start, memory);
    let Some((rules, mut outline, end)) = read(&log, start, &run) else { return plain().into() };
    (run.signs, run.cursor) = (outline.signs, end);
    outline.lines.iter().for_each(|line| run.tally.add(line.kind, &line.row.text));
    let failing = outline.lines.iter().filter(|line| line.names_failure());
    failing
        .filter_map(|line| rules.topic(&line.row.text))
        .for_each(|name| run.add_failure(name, rules));

    let layout = (!is_small).then(|| {
        let whole = repeats::mark(&mut outline, &memory.index());
        outline.join_folds();
        lay_out(&mut outline, &whole, max_bytes)
    });
    let lines = &outline.lines;
    let layout = layout.filter(|layout| layout.has_folds);
    let has_folds = layout.is_some();
    let (text, mut shown) = match layout {
        None => (plain(), (0..lines.len()).collect()),
        Some(layout) => {
            let lossy = layout.shown.iter().any(|at| lines[*at].row.lossy);
            let has_failed = subject.has_failed || !outline.reports.is_empty();
            let (output, omitted) = if layout.text.len() <= max_bytes {
                (layout.text, None)
            } else {
                let fitted = layout.fit(end, max_bytes, has_failed);
                (fitted.output, fitted.omitted)
            };
            (Text { omitted, ..Text::covering(&log, start..end, output, lossy) }, layout.shown)
        }
    };
    if let Some(omitted) = &text.omitted {
        let start_of = |at: usize| Cursor::new(lines.get(at).map_or(end, |line| line.row.start));
        shown.retain(|at| start_of(at + 1) <= omitted.start || start_of(*at) >= omitted.end);
    }
    // A run of two short lines says all that there is to say.
    let is_brief = start == 0 && is_small && lines.len() <= 2;
    let changes = memory.changes(&run, subject.has_failed).filter(|_| !is_brief);
    Folded { text, has_folds, changes, shown: Some(Arc::new(Shown::new(run, lines, &shown))) }
}

/// What the job's earlier results have told, now that its output goes on at `start`.
fn run_so_far(subject: Subject, start: u64, memory: &Memory) -> Run {
    let Subject { job, command, has_exited, is_filtered, .. } = subject;
    let Some(run) = memory.runs().find(|run| run.job == job) else {
        let failures = (start <= TINY).then(Failures::new);
        return Run {
            job,
            command,
            signs: 0,
            cursor: start,
            failures,
            tally: Tally::default(),
            has_exited,
            is_filtered,
        };
    };
    // The result that told of the job's exit has compared it already.
    let failures = run.failures.clone().filter(|_| run.cursor == start && !run.has_exited);
    Run { failures, has_exited, ..run.clone() }
}

/// The outline of the output past `start` and where it ends, if it is recognised.
fn read(log: &Log, start: u64, run: &Run) -> Option<(&'static Rules, Outline, u64)> {
    let len = log.end - start;
    if len > MOST_BYTES || log.dropped(&(start..log.end)) > 0 {
        return None;
    }
    let rules = Rules::shared()?;
    let has_sign = |text: Text| text.output.lines().any(|line| rules.judge(line).1 != 0);
    if run.signs == 0
        && len > 4 * END_BYTES as u64
        && !has_sign(page::read(log, start, END_BYTES))
        && !has_sign(tail(log.source, usize::MAX, END_BYTES))
    {
        return None;
    }
    let rows = Rows::first(log, start, MOST_BYTES as usize);
    if !rows.complete || rows.left_full_screen || rows.rows.len() > MOST_LINES {
        return None;
    }
    Some((rules, Outline::of(rows.rows.into_iter(), rules, run.signs)?, rows.end))
}

/// The fullest layout that fits. If none does, one that has the order of the log, for fitting.
fn lay_out(outline: &mut Outline, whole: &[Range<usize>], max_bytes: usize) -> Layout {
    let is_whole =
        |report: &Range<usize>| whole.binary_search_by_key(&report.start, |it| it.start).is_ok();
    // Among reports that follow each other, the new ones go first. The last line has to stay last.
    let last = outline.lines.len().saturating_sub(1);
    let mut order: Vec<_> = (0..outline.lines.len()).collect();
    let is_test = |it: &Range<usize>| outline.lines[it.start].kind != Kind::Crash && it.end <= last;
    for group in outline.reports.chunk_by(|a, b| a.end == b.start && is_test(a) && is_test(b)) {
        let mut sorted = group.to_vec();
        sorted.sort_by_key(|report| !is_whole(report));
        let places = &mut order[group[0].start..];
        places.iter_mut().zip(sorted.into_iter().flatten()).for_each(|(place, at)| *place = at);
    }
    let full = Layout::of(outline, &order, &[], Brevity::Name);
    if full.text.len() <= max_bytes {
        return full;
    }

    // A traceback has no name to shrink to, and what follows it may be any part of a log.
    let mut reports = outline.reports.clone();
    reports.retain(|report| outline.lines[report.start].kind != Kind::Crash);
    reports.sort_by_key(|report| !is_whole(report));
    let counts: Vec<_> = (1..reports.len()).collect();
    for brevity in [Brevity::NameAndError, Brevity::Name] {
        let keeping = |count: usize| Layout::of(outline, &order, &reports[count..], brevity);
        let fitting = counts.partition_point(|count| keeping(*count).text.len() <= max_bytes);
        if let Some(layout) = (fitting > 0).then(|| keeping(fitting))
            && layout.text.len() <= max_bytes
        {
            return layout;
        }
    }
    order.sort_unstable();
    restore_frames(outline, is_whole);
    let short = if reports.len() > FEW_REPORTS { &reports[1..] } else { &[] };
    Layout::of(outline, &order, short, Brevity::Name)
}

/// Fitting keeps only a few errors, and has room for their stacks. Old failures stay folded.
fn restore_frames(outline: &mut Outline, is_whole: impl Fn(&Range<usize>) -> bool) {
    let mut old = outline.reports.iter().filter(|report| !is_whole(report)).peekable();
    for (at, line) in outline.lines.iter_mut().enumerate() {
        while old.next_if(|report| report.end <= at).is_some() {}
        if !old.peek().is_some_and(|report| report.contains(&at)) {
            line.fold.take_if(|reason| *reason == Reason::Library);
        }
    }
}
