//! New output: all of a range, folded, and fitted by leaving out its middle.

use std::ops::Range;

use super::choice::Middle;
use super::excerpts::Excerpts;
use super::probe::QUOTE_MAX;
use super::rows::Rows;
use super::severity::Judge;
use super::source::Log;
use super::tail::Part;
use super::{Source, Text, causes, full_screen, page, plain};
use crate::Cursor;

/// Below this size a result has a short marker and no errors from the middle.
const ROOMY: usize = 400;

/// Up to this many bytes are first tried as plain lines.
const FEW: usize = 1024;

const ERRORS_FOLLOW: &str = "[lines in them that look like errors:]\n";
const ERRORS_END: &str = "[end of the chosen lines]\n";
const FRAME: usize = ERRORS_FOLLOW.len() + ERRORS_END.len();

/// Stands for [`ERRORS_FOLLOW`] where no line is an error.
const OTHERS_FOLLOW: &str = "[lines in them that may matter:]\n";

/// A line of the middle is cut to a share of the room, but to no less than this.
const LINE_LEAST: usize = 160;

/// Everything from `from` to the end of the log, with redraws in their last state.
///
/// If that is longer than `max_bytes`, runs of equal lines are folded. What is still too long comes
/// as its start, a marker with the lines of the middle that are surely errors, and its end.
pub fn fresh(src: &(impl Source + ?Sized), from: Cursor, max_bytes: usize) -> Text {
    fresh_after(src, from, max_bytes, false)
}

/// As [`fresh`], for a caller that knows whether the job has `failed`.
///
/// If it has, the room goes to what may say why: looser signs of an error count too, and the start
/// gets little.
pub fn fresh_after(
    src: &(impl Source + ?Sized),
    from: Cursor,
    max_bytes: usize,
    failed: bool,
) -> Text {
    read(&Log::new(&src), from.offset(), max_bytes, failed)
}

pub(super) fn read(log: &Log, from: u64, max_bytes: usize, failed: bool) -> Text {
    let from = from.min(log.end);
    if let Some(output) = few_plain_lines(log, from, max_bytes) {
        return Text::covering(log, from..log.end, output, false);
    }
    let mut first = Rows::first(log, from, max_bytes);
    let mut shown_from = from;
    if (first.left_full_screen || !first.complete)
        && let Some(end) = full_screen::rest(log, from)
    {
        (shown_from, first) = (end, Rows::first(log, end, max_bytes));
    }
    if !first.complete {
        let text = fit(log, shown_from, &first, max_bytes, failed);
        return Text { from: Cursor::new(from), ..text };
    }
    first.unfold(max_bytes);
    let mut all = Part::default();
    first.rows.iter().for_each(|row| all.add(row));
    Text::covering(log, from..first.end, all.text, all.lossy)
}

/// The most common new output, which needs neither cleaning nor folding.
fn few_plain_lines(log: &Log, from: u64, max_bytes: usize) -> Option<String> {
    if log.end - from > max_bytes.min(FEW) as u64 || from < log.gap.end {
        return None;
    }
    let mut raw = vec![0; (log.end - from) as usize];
    if !log.read_exact(from, &mut raw) || plain::lines(&raw).len() < raw.len() {
        return None;
    }
    raw.retain(|&byte| byte != b'\r');
    String::from_utf8(raw).ok()
}

/// The start and the end are each sure of a share of the room. The errors take what they need of
/// the rest, and the two ends what is then left.
fn fit(log: &Log, from: u64, first: &Rows, max_bytes: usize, failed: bool) -> Text {
    // No number in a marker is larger than the log's end, and the start may need a newline.
    let longest = |unsearched| {
        let dropped = log.dropped(&(from..log.end));
        marker(log, log.end, log.end, dropped, unsearched, max_bytes).len() + 1
    };
    let room = max_bytes.saturating_sub(longest(causes::most_unsearched(log.end - from)));
    let (start_share, end_share) =
        if failed { (room / 20, room / 10) } else { (room / 5, room / 10 * 3) };
    let least_start = beginning(log, first, start_share);
    let floor = least_start.edge.max(log.gap.end);
    let last = Rows::last(log, floor, usize::MAX, room, true);
    let ending = |floor, room| Part::ending(log, &last, floor, usize::MAX, room, room / 2 + 1);

    let (mut excerpts, mut unsearched) = (Excerpts::default(), 0);
    if let Some(judge) = Judge::shared().filter(|_| max_bytes >= ROOMY) {
        let least_end = Part::ending(log, &last, floor, usize::MAX, end_share, 1);
        let middle = least_start.edge..least_end.edge.max(least_start.edge);
        let line_max = (room / 6).clamp(LINE_LEAST, QUOTE_MAX);
        let causes = causes::find(log, judge, from..middle.end, failed, line_max);
        let room = room.saturating_sub(least_start.text.len() + least_end.text.len() + FRAME);
        // Without a failure, the errors are not what the output is read for.
        let room = if failed { room } else { room.min(max_bytes / 2) };
        excerpts =
            Middle { log, judge, range: middle, room, line_max, failed }.choose(&causes.lines);
        unsearched = causes.unsearched;
    }
    let joins_start = excerpts.take_leading(least_start.edge);
    let left =
        |excerpts: &Excerpts| room - if excerpts.is_empty() { 0 } else { excerpts.size() + FRAME };
    let mut start_room = least_start.text.len() + joins_start;
    if !failed {
        start_room = start_room.max(left(&excerpts) / 5 * 2);
    }
    let start = if start_room > least_start.text.len() {
        beginning(log, first, start_room)
    } else {
        least_start
    };
    // The end takes over the excerpts that it reaches, and with them their room.
    let (end, omitted) = loop {
        let size = excerpts.size();
        let end = ending(start.edge, left(&excerpts).saturating_sub(start.text.len()));
        let omitted = start.edge..end.edge.max(start.edge);
        excerpts.keep_within(&omitted);
        if excerpts.size() == size {
            break (end, omitted);
        }
    };

    let mut output = start.text;
    if !omitted.is_empty() {
        let note = marker_of(log, &omitted, unsearched, max_bytes);
        if !note.is_empty() && !output.is_empty() && !output.ends_with('\n') {
            output.push('\n');
        }
        output.push_str(&note);
    }
    if !excerpts.is_empty() {
        output.push_str(if excerpts.has_error() { ERRORS_FOLLOW } else { OTHERS_FOLLOW });
        excerpts.write(&mut output, log.cursor);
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
        if left > room / 2 && left >= char::MAX_LEN_UTF8 && !row.is_marker {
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
    let (start, end) = ((log.cursor)(omitted.start), (log.cursor)(omitted.end));
    let longest = marker(log, log.end, log.end, 0, 0, max_bytes);
    if longest.is_empty() {
        return longest;
    }
    marker(log, start, end.saturating_sub(start), log.dropped(omitted), unsearched, max_bytes)
}

fn marker(
    log: &Log,
    cursor: u64,
    len: u64,
    dropped: u64,
    unsearched: u64,
    max_bytes: usize,
) -> String {
    if max_bytes < ROOMY {
        let short = format!("[omitted: job_read cursor={cursor}]\n");
        return if short.len() < max_bytes { short } else { String::new() };
    }
    let mut marker = format!("[{len} bytes omitted: job_read with cursor={cursor}, or grep");
    if dropped > 0 {
        marker.push_str(&format!("; {dropped} of them were {}", log.source.gap_cause()));
    }
    if unsearched > 0 {
        marker.push_str(&format!("; {unsearched} were not searched for errors"));
    }
    marker + "]\n"
}
