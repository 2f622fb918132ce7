//! Searches an omitted middle for the lines most likely to say why a job failed.

use std::collections::HashMap;
use std::ops::Range;

use super::probe::Found;
use super::reader::{BLOCK_MAX, Reader, Stop};
use super::severity::{CLUE_MAX, Judge, Severity};
use super::source::Log;

/// A middle up to this size is searched whole.
const WHOLE_MAX: u64 = 64 << 20;

/// Of a larger one, this much is searched at each end.
const ENDS: u64 = 4 << 20;

/// Looser signs are slow to look for, so that is done only this near to an end.
const LOOSE_REACH: u64 = 1 << 20;

/// A search of the whole, or of one end, stops after this many errors: a flood of them is slow to
/// weigh and says nothing new.
const ERRORS_WHOLE: usize = 200_000;
const ERRORS_AT_END: usize = 10_000;

/// A search also stops when it has had to clean this many bytes line by line.
const CLEANED_MAX: u64 = 8 << 20;

/// A search that ends early still looks at this much before the end.
const LAST_LOOK: u64 = 64 << 10;

/// How many kinds of line are remembered for each severity: the first half, and the latest.
const KINDS_MAX: usize = 2048;

/// A kind of line that comes more often than this is routine, and is shown with a count.
const ROUTINE: usize = 20;

/// How far around its words a line is compared with others.
const KIND_REACH: usize = 400;

/// A line that looks like an error.
#[derive(Debug)]
pub(super) struct Cause {
    pub raw: Range<u64>,
    pub text: String,
    pub lossy: bool,
    pub is_cut: bool,
    pub severity: Severity,
    /// Whether an earlier line says the same, so that only its details can be news.
    pub is_repeat: bool,
    /// How many more lines of its kind there are, if it stands for them.
    pub others: usize,
    /// Its turn among the lines that have the same words of failure, from 0.
    pub turn: usize,
    /// A hash of those words.
    family: u64,
}

#[derive(Debug, Default)]
pub(super) struct Causes {
    pub lines: Vec<Cause>,
    pub unsearched: u64,
}

/// An upper bound on [`Causes::unsearched`] for a middle of at most `len` bytes.
pub(super) fn most_unsearched(len: u64) -> u64 {
    if len < ERRORS_WHOLE as u64 { 0 } else { len }
}

/// The errors of `middle`, each cut to `line_max` bytes.
pub(super) fn find(
    log: &Log,
    judge: &Judge,
    middle: Range<u64>,
    failed: bool,
    line_max: usize,
) -> Causes {
    let kept = |range: Range<u64>| range.end.saturating_sub(range.start) - log.dropped(&range);
    let far_from_ends = middle.start + LOOSE_REACH..middle.end.saturating_sub(LOOSE_REACH);
    let mut search = Search {
        log,
        judge,
        failed,
        far_from_ends,
        line_max,
        kinds: Default::default(),
        covered: 0,
    };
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
    Causes {
        lines: take_turns(search.kinds.into_iter().flat_map(HashMap::into_values)),
        unsearched,
    }
}

/// Lines that differ only in their numbers.
struct Kind {
    /// The first few.
    lines: Vec<Cause>,
    count: usize,
}

struct Search<'a> {
    log: &'a Log<'a>,
    judge: &'a Judge,
    failed: bool,
    far_from_ends: Range<u64>,
    line_max: usize,
    /// By severity.
    kinds: [HashMap<u64, Kind>; Severity::Diagnosis as usize + 1],
    covered: u64,
}

impl Search<'_> {
    /// Searches `range` until it has seen `errors` errors, and returns how far it came.
    fn run(&mut self, range: Range<u64>, mut errors: usize) -> u64 {
        let mut reader = Reader::new(range.start);
        let (mut sifted, mut cleaned) = (range.start, 0);
        let sift_end = if self.failed { range.end.min(self.far_from_ends.end) } else { range.end };
        let is_large = !self.far_from_ends.is_empty();
        while errors > 0 && cleaned < CLEANED_MAX {
            let at = reader.at();
            let loose = self.failed && !self.far_from_ends.contains(&at);
            if is_large && !loose && (sifted..sift_end).contains(&at) {
                let block = self.block_with_clue(at..sift_end);
                sifted = block.end;
                let start = self.log.line_start(block.start, 0);
                if start > at {
                    reader = Reader::new(start);
                    continue;
                }
            }
            reader.skip_unmatched(self.judge.clues(loose), 0);
            let line_start = reader.at();
            let stop = reader.next(self.log, range.end);
            cleaned += reader.at() - line_start - self.log.dropped(&(line_start..reader.at()));
            if let Some((severity, words)) = self.judge.weigh(reader.line.text(), loose) {
                errors -= 1;
                self.note(&reader, stop, severity, words);
            }
            if matches!(stop, Stop::Dry | Stop::Fault) {
                break;
            }
        }
        let gave_up = errors == 0 || cleaned >= CLEANED_MAX;
        let reached = if gave_up { reader.at() } else { reader.fetched() };
        let searched = range.start..reached.min(range.end).max(range.start);
        self.covered += searched.end - searched.start - self.log.dropped(&searched);
        searched.end
    }

    /// The first block of `range` whose raw bytes hold a clue or cannot be read, or else the empty
    /// one at its end. This cleans nothing, so it is as fast on any kind of output, but it misses a
    /// clue that has an escape sequence inside it.
    fn block_with_clue(&self, range: Range<u64>) -> Range<u64> {
        let (log, mut raw) = (self.log, vec![0; BLOCK_MAX]);
        let mut at = log.kept_from(range.start);
        while at < range.end {
            let until = if at < log.gap.start { range.end.min(log.gap.start) } else { range.end };
            let end = until.min(at + BLOCK_MAX as u64);
            let block = &mut raw[..(end - at) as usize];
            if !log.read_exact(at, block) || self.judge.clues(false).is_in(block) {
                return at..end;
            }
            at = if end == until { log.kept_from(end) } else { end - CLUE_MAX };
        }
        range.end..range.end
    }

    fn note(&mut self, reader: &Reader, stop: Stop, severity: Severity, words: Range<usize>) {
        let text = reader.line.text();
        let kinds = &mut self.kinds[severity as usize];
        if kinds.len() == KINDS_MAX {
            forget_some(kinds);
        }
        let key = kind_of(&text.as_bytes()[words.start.saturating_sub(KIND_REACH)..]);
        let kind = kinds.entry(key).or_insert(Kind { lines: Vec::new(), count: 0 });
        kind.count += 1;
        if kind.count > ROUTINE {
            return;
        }
        let family = match severity {
            Severity::Mention => 0,
            // A header's words hold the test's name, so only the mark that opens it counts.
            Severity::Header => {
                let mut marks =
                    text[words.clone()].chars().filter(|c| !matches!(c, ' ' | '0'..='9'));
                marks.next().map_or(0, u64::from)
            }
            _ => kind_of(&text.as_bytes()[words.clone()]),
        };
        // A line's start says where the error is, so it is kept unless the words are far from it.
        let words = if words.end < self.line_max / 2 { 0..0 } else { words };
        let cut = (reader.continues, stop == Stop::Full);
        let found = Found::new(text, words, cut);
        let is_cut = found.is_cut_at(self.line_max);
        let text = found.quote(self.line_max);
        let is_repeat = kind.lines.iter().any(|line| line.text == text);
        let (raw, lossy) = (reader.start..reader.at(), reader.line.lossy);
        kind.lines.push(Cause {
            raw,
            text,
            lossy,
            is_cut,
            severity,
            is_repeat,
            others: 0,
            turn: 0,
            family,
        });
    }
}

/// Forgets the third quarter of the kinds, by where they first came.
fn forget_some(kinds: &mut HashMap<u64, Kind>) {
    let first = |kind: &Kind| kind.lines.first().map_or(0, |line| line.raw.start);
    let mut starts: Vec<_> = kinds.values().map(first).collect();
    starts.sort_unstable();
    let forgotten = starts[starts.len() / 2]..=starts[starts.len() / 4 * 3];
    kinds.retain(|_, kind| !forgotten.contains(&first(kind)));
}

/// An FNV-1a hash of the line without its numbers, be they decimal or hexadecimal.
pub(super) fn kind_of(line: &[u8]) -> u64 {
    let words = line[..line.len().min(2 * KIND_REACH)].split(u8::is_ascii_punctuation);
    words
        .flat_map(|words| words.split(u8::is_ascii_whitespace))
        .filter(|word| !word.iter().all(u8::is_ascii_hexdigit))
        .flatten()
        .filter(|byte| !byte.is_ascii_digit())
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
}

/// Gives each line its turn in its family. The earliest leads, since later errors tend to follow
/// from it, but every third is taken from the end, where a job gives up.
fn take_turns(kinds: impl Iterator<Item = Kind>) -> Vec<Cause> {
    let mut lines = Vec::new();
    for mut kind in kinds {
        // The cases of one test differ only in their numbers, yet each has a report of its own.
        if kind.count > ROUTINE && kind.lines[0].severity != Severity::Header {
            kind.lines[1..].iter_mut().for_each(|line| line.is_repeat = true);
            kind.lines[0].others = kind.count - 1;
        }
        lines.append(&mut kind.lines);
    }
    lines.sort_by_key(|line| (line.severity, line.family, line.raw.start));
    for family in lines.chunk_by_mut(|a, b| (a.severity, a.family) == (b.severity, b.family)) {
        let len = family.len();
        for (index, line) in family.iter_mut().enumerate() {
            line.turn = index.min(2 * (len - index) - 1);
        }
    }
    lines
}
