//! Searches an omitted middle for the lines most likely to say why a job failed.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use super::probe::Found;
use super::reader::{Reader, Stop};
use super::severity::{Judge, Severity};
use super::source::Log;

/// A middle up to this size is searched whole.
const WHOLE_MAX: u64 = 64 << 20;

/// Of a larger one, this much is searched at each end.
const ENDS: u64 = 4 << 20;

/// A search of the whole, or of one end, stops after this many errors: a flood of them is slow to
/// weigh and says nothing new.
const ERRORS_WHOLE: usize = 200_000;
const ERRORS_AT_END: usize = 10_000;

/// A search that ends early still looks at this much before the end.
const LAST_LOOK: u64 = 64 << 10;

/// How many kinds of line are remembered for each severity.
const KINDS_MAX: usize = 2048;

/// A kind of line that comes more often than this is routine, and is shown once.
const ROUTINE: usize = 20;

const MENTIONS_MAX: usize = 5;

/// The most that is shown of one line.
pub(super) const EXCERPT_MAX: usize = 400;

/// A line that looks like an error.
#[derive(Debug)]
pub(super) struct Cause {
    pub raw: Range<u64>,
    pub text: String,
    pub lossy: bool,
    pub severity: Severity,
    /// How many more lines of its kind there are, if it stands for them.
    pub others: usize,
}

#[derive(Debug, Default)]
pub(super) struct Causes {
    /// The most telling first.
    pub best: Vec<Cause>,
    pub unsearched: u64,
}

/// An upper bound on [`Causes::unsearched`] for a middle of at most `len` bytes.
pub(super) fn most_unsearched(len: u64) -> u64 {
    if len < ERRORS_WHOLE as u64 { 0 } else { len }
}

pub(super) fn find(log: &Log, middle: Range<u64>) -> Causes {
    let Some(judge) = Judge::shared() else { return Causes::default() };
    let kept = |range: Range<u64>| range.end.saturating_sub(range.start) - log.dropped(&range);
    let mut search = Search { log, judge, kinds: HashMap::new(), known: [0; 3], covered: 0 };
    let whole = kept(middle.clone()) <= WHOLE_MAX;
    let mut at = if whole {
        search.run(middle.clone(), ERRORS_WHOLE)
    } else {
        search.run(middle.start..middle.start + ENDS, ERRORS_AT_END)
    };
    for reach in [ENDS, LAST_LOOK] {
        if at < middle.end {
            let from = log.line_start(middle.end.saturating_sub(reach), 0).max(at);
            at = search.run(from..middle.end, ERRORS_AT_END);
        }
    }
    let unsearched = kept(middle.clone()).saturating_sub(search.covered);
    let unsearched = unsearched.min(most_unsearched(middle.end.saturating_sub(middle.start)));
    Causes { best: rank(search.kinds.into_values().collect()), unsearched }
}

/// Lines that differ only in their numbers.
struct Kind {
    /// The first few that differ at all.
    lines: Vec<Cause>,
    count: usize,
}

struct Search<'a> {
    log: &'a Log<'a>,
    judge: &'static Judge,
    kinds: HashMap<u64, Kind>,
    known: [usize; 3],
    covered: u64,
}

impl Search<'_> {
    /// Searches `range` until it has seen `errors` errors, and returns how far it came.
    fn run(&mut self, range: Range<u64>, mut errors: usize) -> u64 {
        let mut reader = Reader::new(range.start);
        while errors > 0 {
            reader.skip_unmatched(&self.judge.clues, 0);
            let stop = reader.next(self.log, range.end);
            if let Some((severity, words)) = self.judge.weigh(reader.line.text()) {
                errors -= 1;
                self.note(&reader, stop, severity, words);
            }
            if matches!(stop, Stop::Dry | Stop::Fault) {
                break;
            }
        }
        let reached = if errors > 0 { reader.fetched() } else { reader.at() };
        let searched = range.start..reached.min(range.end).max(range.start);
        self.covered += searched.end - searched.start - self.log.dropped(&searched);
        searched.end
    }

    fn note(&mut self, reader: &Reader, stop: Stop, severity: Severity, words: Range<usize>) {
        let text = reader.line.text();
        let key = kind_of(&text.as_bytes()[words.start.saturating_sub(EXCERPT_MAX)..]);
        if !self.kinds.contains_key(&key) {
            let known = &mut self.known[severity as usize];
            if *known == KINDS_MAX {
                return;
            }
            *known += 1;
        }
        let kind = self.kinds.entry(key).or_insert(Kind { lines: Vec::new(), count: 0 });
        kind.count += 1;
        if kind.count > ROUTINE {
            return kind.lines.truncate(1);
        }
        // A line's start says where the error is, so it is kept unless the words are far from it.
        let words = if words.end < EXCERPT_MAX / 2 { 0..0 } else { words };
        let cut = (reader.continues, stop == Stop::Full);
        let text = Found::new(text, words, cut).quote(EXCERPT_MAX);
        if kind.lines.iter().all(|line| line.text != text) {
            let (raw, lossy) = (reader.start..reader.at(), reader.line.lossy);
            kind.lines.push(Cause { raw, text, lossy, severity, others: 0 });
        }
    }
}

/// An FNV-1a hash of the line without its numbers, be they decimal or hexadecimal.
fn kind_of(line: &[u8]) -> u64 {
    let words = line[..line.len().min(2 * EXCERPT_MAX)].split(|byte| !byte.is_ascii_alphanumeric());
    words
        .filter(|word| !word.iter().all(u8::is_ascii_hexdigit))
        .flatten()
        .filter(|byte| !byte.is_ascii_digit())
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
}

/// Rare kinds come before routine ones, and one line of each kind before a second of any. Within a
/// class the earliest leads, since later errors tend to follow from it, but every third is taken
/// from the end, where a job gives up.
fn rank(kinds: Vec<Kind>) -> Vec<Cause> {
    let mut classed = Vec::new();
    for kind in kinds {
        let routine = kind.count > ROUTINE;
        for (index, mut line) in kind.lines.into_iter().enumerate() {
            line.others = if routine { kind.count - 1 } else { 0 };
            let class = match (line.severity, routine, index) {
                (Severity::Diagnosis, false, 0) => 6,
                (Severity::Verdict, false, 0) => 5,
                (Severity::Diagnosis, true, _) => 4,
                (Severity::Diagnosis, false, _) => 3,
                (Severity::Verdict, ..) => 2,
                (Severity::Mention, false, 0) => 1,
                (Severity::Mention, ..) => continue,
            };
            classed.push((Reverse(class), 0, line));
        }
    }
    classed.sort_by_key(|(class, _, line)| (*class, line.raw.start));
    for class in classed.chunk_by_mut(|a, b| a.0 == b.0) {
        let len = class.len();
        for (index, (_, turn, _)) in class.iter_mut().enumerate() {
            *turn = index.min(2 * (len - index) - 1);
        }
    }
    classed.sort_by_key(|(class, turn, _)| (*class, *turn));
    let mentions = classed.iter().filter(|(.., line)| line.severity == Severity::Mention).count();
    classed.truncate(classed.len() - mentions.saturating_sub(MENTIONS_MAX));
    classed.into_iter().map(|(.., line)| line).collect()
}
