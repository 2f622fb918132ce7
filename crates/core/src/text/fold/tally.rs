//! What the summaries of a test run say of its size.

use super::kinds::Kind;

/// In a report's header, signs that the tests of a whole file or class did not run.
const NOT_LOADED: [&str; 5] = [
    "_ ERROR collecting ",
    "._FailedTest",
    "ERROR: setUpClass ",
    "ERROR: setUpModule ",
    "● Test suite failed to run",
];

/// The sum of a job's summaries.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    /// One for each summary, since Go's have no counts, and one for each test that they count.
    size: u64,
    failed: u64,
    /// Whether any of them counts its tests.
    has_counts: bool,
    /// Some tests were left out, which the counts need not show.
    is_cut_short: bool,
    /// How many of Rust's test programs have begun and given no summary.
    unfinished: u64,
}

impl Tally {
    pub fn add(&mut self, kind: Kind, line: &str) {
        match kind {
            Kind::Summary => self.add_summary(line),
            // unittest counts its failures on a line of their own.
            Kind::Verdict => {
                let parts = line.strip_prefix("FAILED (").unwrap_or_default().split([',', ')']);
                for (label, count) in parts.filter_map(|part| part.trim().split_once('=')) {
                    if matches!(label, "failures" | "errors") {
                        self.failed += number(count);
                    }
                }
            }
            Kind::Section if line.starts_with("running ") => self.unfinished += 1,
            // pytest says between exclamation marks why it has stopped, and a panic ends Go's tests.
            Kind::Section => self.is_cut_short |= line.starts_with("!!!"),
            Kind::Crash => self.is_cut_short |= line.starts_with("panic: "),
            Kind::Header | Kind::HeaderOfIndented => {
                self.is_cut_short |= NOT_LOADED.iter().any(|it| line.contains(it));
            }
            _ => {}
        }
    }

    fn add_summary(&mut self, line: &str) {
        self.size += 1;
        self.unfinished = self.unfinished.saturating_sub(1);
        let words = || line.split_whitespace().map(|word| word.trim_end_matches([',', ';']));
        for (count, label) in words().map(number).zip(words().skip(1)) {
            match label {
                "passed" | "test" | "tests" => self.size += count,
                "failed" | "error" | "errors" => {
                    self.size += count;
                    self.failed += count;
                }
                _ => continue,
            }
            self.has_counts |= count > 0;
        }
    }

    /// Whether tests have run, and this many names can be those of all that failed. Of output that
    /// `is_filtered`, only a count can show that no name was cut off.
    pub fn is_covered_by(&self, names: usize, is_filtered: bool) -> bool {
        self.size > 0
            && self.unfinished == 0
            && self.failed <= names as u64
            && (self.has_counts || !is_filtered)
    }

    /// Whether a test of the `earlier` run may have been left out, as by `-x` or a file that does not load.
    pub fn may_have_run_less_than(&self, earlier: &Self) -> bool {
        self.is_cut_short || self.size < earlier.size
    }
}

/// 0 for any other word, and for a number that is too large to be a count of tests.
fn number(word: &str) -> u64 {
    word.parse::<u32>().map_or(0, u64::from)
}
