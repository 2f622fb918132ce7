//! The one line that best says why a job failed.

use super::Source;
use super::probe::{self, Found};
use super::reader::{Reader, Stop};
use super::severity::{Judge, Severity};
use super::source::Log;

/// How many raw bytes before the end are read.
const REACH: u64 = 64 << 10;

const TELLING_MAX: usize = 200;

/// A line counts as one severity lower for every so many lines that follow it: a job that went on
/// for long after an error did not die of it.
const LINES_PER_SEVERITY: usize = 50;

/// How tools sum up the errors that they have already printed.
const SUMMING_UP: [&str; 5] =
    ["previous error", "could not compile", "to rerun", "exit status", "exit code"];

/// The line of a failed job's log that best says why it failed, cleaned and at most 200 bytes long.
///
/// That is the last of the gravest errors near the end, or else the last line that has a word in
/// it. `None` if the last 64 KiB, which are all that is read, have no such line.
pub fn telling_line(source: &impl Source) -> Option<String> {
    let log = Log::new(source);
    let judge = Judge::shared()?;
    let mut reader = Reader::new(log.end.saturating_sub(REACH).max(log.gap.end));
    let (mut best, mut best_rank, mut best_number) = (None::<String>, 0, 0);
    let (mut number, mut best_words) = (0, String::new());
    loop {
        let stop = reader.next(&log, log.end);
        let text = reader.line.text().trim_end();
        if text.contains(char::is_alphanumeric) {
            number += 1;
            let (severity, words) = judge.weigh(text, true).unzip();
            let words = words.unwrap_or(0..0);
            let rank = number + LINES_PER_SEVERITY * weight(severity, text);
            let follows_best = best_number + 1 == number;
            if let Some(line) = best.as_mut().filter(|line| follows_best && goes_on(line, judge)) {
                *line = probe::shorten(&format!("{line} {}", text.trim_start()), TELLING_MAX);
            } else if rank >= best_rank {
                // Of lines in a row with one label, the first says what, and the others elaborate.
                if !(follows_best && severity.is_some() && best_words == text[words.clone()]) {
                    text[words.clone()].clone_into(&mut best_words);
                    let words = if words.end > TELLING_MAX / 2 { words } else { 0..0 };
                    let found = Found::new(text, words, (reader.continues, stop == Stop::Full));
                    best = Some(found.quote(TELLING_MAX).trim_start().to_owned());
                }
                (best_rank, best_number) = (rank, number);
            }
        }
        if matches!(stop, Stop::Dry | Stop::Fault) {
            return best;
        }
    }
}

/// Whether `line` is a diagnosis whose message is in the next line, as with Rust's `panicked at`.
fn goes_on(line: &str, judge: &Judge) -> bool {
    line.ends_with(':') && matches!(judge.weigh(line, true), Some((Severity::Diagnosis, _)))
}

fn weight(severity: Option<Severity>, line: &str) -> usize {
    let says_little = || line.ends_with("Error") || SUMMING_UP.iter().any(|end| line.contains(end));
    match severity {
        None => 0,
        Some(Severity::Mention | Severity::Place | Severity::Exit) => 1,
        Some(Severity::Diagnosis) if !says_little() => 3,
        Some(_) => 2,
    }
}
