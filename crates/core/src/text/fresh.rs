//! New output: all of a range, folded, and fitted by leaving out its middle.

use std::ops::Range;

use super::excerpts::Excerpts;
use super::rows::Rows;
use super::source::Log;
use super::tail::Part;
use super::{Source, Text, causes, page};
use crate::Cursor;

/// Below this size a result has a short marker and no errors from the middle.
const ROOMY: usize = 400;

const ERRORS_FOLLOW: &str = "[lines in them that look like errors:]\n";
const ERRORS_END: &str = "[end of the omitted part]\n";

/// Everything from `from` to the end of the log, with redraws and runs of equal lines folded.
///
/// What is longer than `max_bytes` comes as its start, a marker with the lines of the middle that
/// look like errors, and its end.
pub fn fresh(src: &(impl Source + ?Sized), from: Cursor, max_bytes: usize) -> Text {
    read(&Log::new(&src), from.offset(), max_bytes)
}

fn read(log: &Log, from: u64, max_bytes: usize) -> Text {
    let from = from.min(log.end);
    let first = Rows::first(log, from, max_bytes);
    if !first.complete {
        return fit(log, from, &first, max_bytes);
    }
    let mut all = Part::default();
    first.rows.iter().for_each(|row| all.add(row));
    Text::covering(log, from..first.end, all.text, all.lossy)
}

/// The start is sure of a fifth of the room and the end of three tenths. They share what the errors
/// leave of the other half.
fn fit(log: &Log, from: u64, first: &Rows, max_bytes: usize) -> Text {
    // No number in a marker is larger than the log's end, and the start may need a newline.
    let longest = |unsearched| {
        let dropped = log.dropped(&(from..log.end));
        marker(log.end, log.end, dropped, unsearched, max_bytes).len() + 1
    };
    let room = max_bytes.saturating_sub(longest(causes::most_unsearched(log.end - from)));
    let least_start = beginning(log, first, room / 5).edge;
    let floor = least_start.max(log.gap.end);
    let last = Rows::last(log, floor, usize::MAX, room, true);
    let ending = |floor, room| Part::ending(log, &last, floor, usize::MAX, room, room / 2 + 1);

    let (mut excerpts, mut unsearched) = (Excerpts::default(), 0);
    let frame = ERRORS_FOLLOW.len() + ERRORS_END.len();
    if max_bytes >= ROOMY {
        let middle = least_start..ending(floor, room / 10 * 3).edge;
        let causes = causes::find(log, middle.clone());
        excerpts = Excerpts::choose(log, &middle, &causes.best, (room / 2).saturating_sub(frame));
        unsearched = causes.unsearched;
    }
    let room = room - if excerpts.is_empty() { 0 } else { excerpts.size() + frame };
    let start = beginning(log, first, room / 5 * 2);
    let end = ending(start.edge, room - start.text.len());
    let omitted = start.edge..end.edge.max(start.edge);
    excerpts.keep_within(&omitted);

    let mut output = start.text;
    if !omitted.is_empty() {
        let note = marker_of(log, &omitted, unsearched, max_bytes);
        if !note.is_empty() && !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        output.push_str(&note);
    }
    if !excerpts.is_empty() {
        output.push_str(ERRORS_FOLLOW);
        excerpts.write(&mut output);
        output.push_str(ERRORS_END);
    }
    output.push_str(&end.text);
    let lossy = start.lossy || end.lossy || excerpts.lossy();
    let cursor = last.end.max(omitted.end);
    Text {
        omitted: (!omitted.is_empty())
            .then(|| Cursor::new(omitted.start)..Cursor::new(omitted.end)),
        ..Text::covering(log, from..cursor, output, lossy)
    }
}

/// The first rows that fit. If they fill less than half the room, the start of the next follows.
fn beginning(log: &Log, first: &Rows, room: usize) -> Part {
    let mut part = Part { edge: first.end, ..Part::default() };
    for row in &first.rows {
        let left = room - part.text.len();
        if row.size() <= left {
            part.add(row);
            continue;
        }
        part.edge = row.start;
        if left > room / 2 && left >= char::MAX_LEN_UTF8 && !row.is_gap {
            let cut = page::read(log, row.start, left);
            part.text.push_str(&cut.output);
            part.lossy |= cut.lossy;
            part.edge = cut.cursor.offset();
        }
        break;
    }
    part
}

fn marker_of(log: &Log, omitted: &Range<u64>, unsearched: u64, max_bytes: usize) -> String {
    let len = omitted.end - omitted.start;
    let longest = marker(log.end, log.end, 0, 0, max_bytes);
    if longest.is_empty() {
        return longest;
    }
    marker(omitted.start, len, log.dropped(omitted), unsearched, max_bytes)
}

fn marker(cursor: u64, len: u64, dropped: u64, unsearched: u64, max_bytes: usize) -> String {
    if max_bytes < ROOMY {
        let short = format!("[omitted: job_read cursor={cursor}]\n");
        return if short.len() < max_bytes { short } else { String::new() };
    }
    let mut marker = format!("[{len} bytes omitted: job_read with cursor={cursor}, or grep");
    if dropped > 0 {
        marker.push_str(&format!("; {dropped} of them were dropped by the log's cap"));
    }
    if unsearched > 0 {
        marker.push_str(&format!("; {unsearched} were not searched for errors"));
    }
    marker + "]\n"
}
