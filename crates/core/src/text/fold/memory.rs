//! What recent results have shown one client.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::kinds::Signs;
use super::outline::{Line, hash};
use super::tally::Tally;
use crate::JobId;

/// One bit of a `u32` stands for each result.
const MOST_RESULTS: usize = u32::BITS as usize;
const MOST_LINES: usize = 1000;
const MOST_FAILURES: usize = 200;
const NAME_BYTES: usize = 200;
/// How many new failures a note names, and how many that are gone.
const NAMED: usize = 5;

/// The last 32 results that had recognised output. It takes at most 2 MiB, and is cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// The newest first.
    results: VecDeque<Arc<Shown>>,
}

/// What one result showed.
#[derive(Debug)]
pub struct Shown {
    pub(super) run: Run,
    /// A hash for each line, and for each two lines that followed each other.
    pub(super) hashes: Vec<u64>,
}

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
    pub failures: Option<BTreeSet<String>>,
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

    pub(super) fn index(&self) -> Index {
        let mut results = HashMap::new();
        for (bit, shown) in self.results.iter().enumerate() {
            for hash in &shown.hashes {
                *results.entry(*hash).or_default() |= 1 << bit;
            }
        }
        Index { results, jobs: self.runs().map(|run| run.job).collect() }
    }

    /// How the failures of a run differ from those of the last run of its command.
    pub(super) fn changes(&self, run: &Run, has_failed: bool) -> Option<String> {
        let now = run.verdict()?;
        let earlier = self.runs().filter(|it| it.command == run.command && it.job < run.job);
        let (Run { job, tally, .. }, before) =
            earlier.filter_map(|it| Some((it, it.verdict()?))).next()?;
        if now == before {
            return (!now.is_empty()).then(|| format!("the same tests fail as in {job}"));
        }
        let is_unsure = (has_failed || !now.is_empty()) && run.tally.may_have_run_less_than(tally);
        let absent = if is_unsure { "perhaps not run this time" } else { "gone" };
        let lists = [("new failures", now.difference(before)), (absent, before.difference(now))];
        let lists = lists.into_iter().filter_map(|(label, mut names)| {
            let named: Vec<&str> = names.by_ref().take(NAMED).map(String::as_str).collect();
            let more = match names.count() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            (!named.is_empty()).then(|| format!("{label}: {}{more}", named.join(", ")))
        });
        Some(format!("since {job}, {}", lists.collect::<Vec<_>>().join("; ")))
    }
}

impl Run {
    pub fn add_failure(&mut self, name: &str) {
        if let Some(failures) = &mut self.failures {
            failures.insert(name[..name.floor_char_boundary(NAME_BYTES)].to_owned());
        }
        self.failures.take_if(|failures| failures.len() > MOST_FAILURES);
    }

    /// The failing tests, if all are known. A run that did not compile says nothing about them,
    /// and `tail` may have cut off some names.
    fn verdict(&self) -> Option<&BTreeSet<String>> {
        self.failures.as_ref().filter(|names| {
            self.has_exited && self.tally.is_covered_by(names.len(), self.is_filtered)
        })
    }
}

impl Shown {
    /// `shown` has the places of the lines that the result had, in order.
    pub(super) fn new(run: Run, lines: &[Line], shown: &[usize]) -> Self {
        let shown = &shown[..shown.len().min(MOST_LINES)];
        let neighbours = shown.windows(2).filter(|two| two[0] + 1 == two[1]);
        let pairs = neighbours.map(|two| pair(&lines[two[0]], &lines[two[1]]));
        Self { run, hashes: shown.iter().map(|at| lines[*at].hash).chain(pairs).collect() }
    }
}

fn pair(first: &Line, second: &Line) -> u64 {
    hash((first.hash, second.hash))
}

/// Which results showed a line, as a set of bits.
pub(super) struct Index {
    results: HashMap<u64, u32>,
    jobs: Vec<JobId>,
}

impl Index {
    pub fn has(&self, line: &Line) -> bool {
        self.results.contains_key(&line.hash)
    }

    /// How many of the first lines one result showed in this order, and the job that it was about.
    pub fn repeated<'a>(
        &self,
        mut lines: impl Iterator<Item = &'a Line>,
    ) -> Option<(usize, JobId)> {
        let mut previous = lines.next()?;
        let (mut count, mut results) = (1, *self.results.get(&previous.hash)?);
        for line in lines {
            let still = results & self.results.get(&pair(previous, line)).unwrap_or(&0);
            if still == 0 {
                break;
            }
            (count, results, previous) = (count + 1, still, line);
        }
        Some((count, self.jobs[results.trailing_zeros() as usize]))
    }
}
