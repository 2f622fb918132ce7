//! What recent results have shown one client.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::kinds::{Rules, Signs};
use super::outline::{Line, hash};
use super::tally::Tally;
use crate::JobId;

const MOST_RESULTS: usize = 32;
const MOST_LINES: usize = 1000;
/// A line is looked for in this many places, so that output which repeats itself stays cheap.
const MOST_PLACES: usize = 64;
const MOST_FAILURES: usize = 200;
const NAME_BYTES: usize = 200;
/// How many new failures a note names, and how many that are gone.
const NAMED: usize = 5;

/// The last 32 results that had recognised output. It takes about 2 MiB at most, and is cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// The newest first.
    results: VecDeque<Arc<Shown>>,
}

/// What one result showed.
#[derive(Debug)]
pub struct Shown {
    pub(super) run: Run,
    /// The hash and the context of each line, in order.
    lines: Vec<(u64, u64)>,
}

/// The names of failing tests, each with a hash of what stays the same in it from run to run.
pub(super) type Failures = BTreeMap<String, u64>;

/// What is known of a job from all its output so far.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub job: JobId,
    /// A hash of its command and directory.
    pub command: u64,
    pub signs: Signs,
    /// How far its output has been read.
    pub cursor: u64,
    /// `None` if some output was passed over, or there are too many.
    pub failures: Option<Failures>,
    pub tally: Tally,
    pub has_exited: bool,
    pub is_filtered: bool,
}

impl Memory {
    /// Adds a result that is on its way to the client.
    pub fn remember(&mut self, shown: Arc<Shown>) {
        self.results.truncate(MOST_RESULTS - 1);
        self.results.push_front(shown);
    }

    /// Takes back a result that never arrived.
    pub fn forget(&mut self, shown: &Arc<Shown>) {
        self.results.retain(|other| !Arc::ptr_eq(other, shown));
    }

    /// The newest first.
    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.results.iter().map(|shown| &shown.run)
    }

    pub(super) fn index(&self) -> Index<'_> {
        let mut index = Index::default();
        for shown in &self.results {
            for (at, (hash, context)) in shown.lines.iter().enumerate() {
                index.hashes.insert(*hash);
                index.places.entry(*context).or_default().push((shown, at));
            }
        }
        index
    }

    /// How the failures of a run differ from those of the last run of its command.
    pub(super) fn changes(&self, run: &Run, has_failed: bool) -> Option<String> {
        let now = run.verdict()?;
        let earlier = self.runs().filter(|it| it.command == run.command && it.job < run.job);
        let (Run { job, tally, .. }, before) =
            earlier.filter_map(|it| Some((it, it.verdict()?))).next()?;
        let (new, old) = (only_in(now, before), only_in(before, now));
        if new.is_empty() && old.is_empty() {
            return (!now.is_empty()).then(|| format!("the same tests fail as in {job}"));
        }
        let is_unsure = (has_failed || !now.is_empty()) && run.tally.may_have_run_less_than(tally);
        let absent = if is_unsure { "perhaps not run this time" } else { "gone" };
        let lists = [("new failures", new), (absent, old)];
        let lists = lists.into_iter().filter_map(|(label, names)| {
            let (named, rest) = names.split_at(names.len().min(NAMED));
            let more = match rest.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            (!named.is_empty()).then(|| format!("{label}: {}{more}", named.join(", ")))
        });
        Some(format!("since {job}, {}", lists.collect::<Vec<_>>().join("; ")))
    }
}

/// The names of `these` that `those` lack. Each of `those` answers for one of `these`, and for its
/// namesake if it has one.
fn only_in<'a>(these: &'a Failures, those: &Failures) -> Vec<&'a str> {
    let others = those.iter().filter(|(name, _)| !these.contains_key(*name));
    let mut others: Vec<_> = others.map(|(_, test)| *test).collect();
    let mut take = |test| others.iter().position(|it| *it == test).map(|at| others.swap_remove(at));
    let lacking =
        these.iter().filter(|(name, test)| !those.contains_key(*name) && take(**test).is_none());
    lacking.map(|(name, _)| name.as_str()).collect()
}

impl Run {
    pub fn add_failure(&mut self, name: &str, rules: &Rules) {
        if let Some(failures) = &mut self.failures {
            // A Rust doctest is named after its line, which any edit above it moves.
            let test = hash(rules.essence(name.rsplit_once(" (line ").map_or(name, |it| it.0)));
            failures.insert(name[..name.floor_char_boundary(NAME_BYTES)].to_owned(), test);
        }
        self.failures.take_if(|failures| failures.len() > MOST_FAILURES);
    }

    /// The failing tests, if all are known. A run that did not compile says nothing about them,
    /// and `tail` may have cut off some names.
    fn verdict(&self) -> Option<&Failures> {
        self.failures.as_ref().filter(|names| {
            self.has_exited && self.tally.is_covered_by(names.len(), self.is_filtered)
        })
    }
}

impl Shown {
    /// `shown` has the places of the lines that the result had, in order.
    pub(super) fn new(run: Run, lines: &[Line], shown: &[usize]) -> Self {
        let shown = shown.iter().take(MOST_LINES).map(|at| &lines[*at]);
        Self { run, lines: shown.map(|line| (line.hash, line.context)).collect() }
    }
}

/// Which results showed a line, and where.
#[derive(Default)]
pub(super) struct Index<'a> {
    hashes: HashSet<u64>,
    /// By the line's context, the newest first.
    places: HashMap<u64, Vec<(&'a Shown, usize)>>,
}

impl Index<'_> {
    pub fn has(&self, line: &Line) -> bool {
        self.hashes.contains(&line.hash)
    }

    /// How many of the first lines one result showed in one piece and between the same neighbours,
    /// and the job that it was about.
    pub fn repeated<'a>(
        &self,
        lines: impl Iterator<Item = &'a Line> + Clone,
    ) -> Option<(usize, JobId)> {
        let places = self.places.get(&lines.clone().next()?.context)?;
        let pieces = places.iter().take(MOST_PLACES).map(|(shown, at)| {
            let pairs = shown.lines[*at..].iter().zip(lines.clone());
            (
                pairs.take_while(|((_, context), line)| *context == line.context).count(),
                shown.run.job,
            )
        });
        pieces.max()
    }
}
