//! Finds what a full-screen program drew. A terminal forgets it when the program ends, and as
//! lines it is only scraps, so new output leaves it out.

use std::ops::Range;

use super::reader::{Reader, Stop};
use super::severity::{Judge, Severity};
use super::source::Log;
use super::token::Move;

/// How far the program's end is looked for.
const AHEAD: u64 = 256 << 10;

/// How far its start is looked for.
const BEHIND: u64 = 4 << 20;

/// Where the program ends that has the screen at `from`.
///
/// Fails, with how far it looked, if there is no end nearby. It also fails if the program printed
/// a diagnosis after its last drawing: that is a crash, which must be shown.
pub(super) fn end(log: &Log, from: u64) -> Result<u64, u64> {
    let until = log.end.min(from.saturating_add(AHEAD));
    let mut reader = Reader::new(from);
    let mut drawn = from;
    loop {
        let plain = reader.plain_lines().len();
        reader.skip(plain);
        match reader.next(log, until) {
            Stop::Move(Move::Screen { alternate: false })
                if !has_crash(log, drawn..reader.at()) =>
            {
                return Ok(reader.at());
            }
            Stop::Move(Move::Screen { .. }) | Stop::Gap | Stop::Dry | Stop::Fault => {
                return Err(reader.at());
            }
            Stop::Move(Move::Elsewhere) => drawn = reader.at(),
            _ => {}
        }
    }
}

fn has_crash(log: &Log, range: Range<u64>) -> bool {
    let mut reader = Reader::new(range.start);
    while !matches!(reader.next(log, range.end), Stop::Dry | Stop::Fault) {
        let weighed = Judge::shared().and_then(|judge| judge.weigh(reader.line.text(), false));
        if matches!(weighed, Some((Severity::Diagnosis, _))) {
            return true;
        }
    }
    false
}

/// Where the program ends that took the screen before `from`, if one did.
pub(super) fn rest(log: &Log, from: u64) -> Option<u64> {
    if from == 0 {
        return None;
    }
    // A script may give the screen back without having taken it.
    end(log, from).ok().filter(|_| is_taken(log, from))
}

/// Whether the last change of screen before `at` was to the alternate one.
fn is_taken(log: &Log, at: u64) -> bool {
    let mut reach = 16 << 10;
    loop {
        let mut reader = Reader::new(at.saturating_sub(reach));
        let mut last = None;
        loop {
            match reader.next(log, at) {
                Stop::Move(Move::Screen { alternate }) => last = Some(alternate),
                Stop::Dry | Stop::Fault => break,
                _ => {}
            }
        }
        if last.is_some() || reach >= at.min(BEHIND) {
            return last == Some(true);
        }
        reach *= 4;
    }
}
