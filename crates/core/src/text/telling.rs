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

/// The line of a failed job's log that best says why it failed, cleaned and at most 200 bytes long.
///
/// That is the last of the gravest errors near the end, or else the last line that has a word in
/// it. `None` if the last 64 KiB, which are all that is read, have no such line.
pub fn telling_line(source: &impl Source) -> Option<String> {
    let log = Log::new(source);
    let judge = Judge::shared()?;
    let from = log.end.saturating_sub(REACH).max(log.gap.end);
    let mut reader = Reader::new(from);
    let mut best: Option<(usize, String)> = None;
    let (mut number, mut announced) = (0, false);
    loop {
        let stop = reader.next(&log, log.end);
        let text = reader.line.text().trim();
        if text.contains(char::is_alphanumeric) {
            number += 1;
            let weighed = judge.weigh(text);
            let rank = number + LINES_PER_SEVERITY * weight(weighed.as_ref().map(|found| found.0));
            if let Some((_, line)) = best.as_mut().filter(|_| announced) {
                *line = probe::shorten(&format!("{line} {text}"), TELLING_MAX);
                announced = false;
            } else if best.as_ref().is_none_or(|(best, _)| rank >= *best) {
                // An error that ends in a colon, as Rust's `panicked at`, goes on in the next line.
                announced =
                    weighed.is_some() && text.ends_with(':') && !text.starts_with("Traceback");
                let words =
                    weighed.map(|found| found.1).filter(|words| words.end > TELLING_MAX / 2);
                let cut = (reader.continues, stop == Stop::Full);
                best =
                    Some((rank, Found::new(text, words.unwrap_or(0..0), cut).quote(TELLING_MAX)));
            }
        }
        if matches!(stop, Stop::Dry | Stop::Fault) {
            return best.map(|(_, line)| line);
        }
    }
}

fn weight(severity: Option<Severity>) -> usize {
    severity.map_or(0, |severity| severity as usize + 1)
}
