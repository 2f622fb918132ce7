//! Exact pages: nothing folded and nothing left out.

use super::line::LINE_MAX;
use super::reader::{Reader, Stop};
use super::source::Log;
use super::{Source, Text, token};
use crate::Cursor;

/// The cleaned text of a whole buffer.
pub fn clean(raw: &[u8]) -> String {
    page(raw, Cursor::START, usize::MAX).output
}

/// The text that starts at `from`, up to the last line end that fits in `max_bytes`.
///
/// A line that is longer than a page is cut between characters. A page also ends at the gap, and
/// the next one starts by skipping it. Each page moves the cursor while `more` is true: a character
/// that is wider than the whole page comes as `?`.
pub fn page(src: &(impl Source + ?Sized), from: Cursor, max_bytes: usize) -> Text {
    read(&Log::new(&src), from.offset(), max_bytes)
}

pub(super) fn read(log: &Log, from: u64, max_bytes: usize) -> Text {
    let from = from.min(log.end);
    let first = log.kept_from(from);
    let until = if first < log.gap.start { log.gap.start } else { log.end };
    let mut reader = Reader::new(first);
    let mut output = String::new();
    let mut lossy = false;
    let mut last_break = None;
    let (cursor, more) = loop {
        let stop = reader.next(log, until);
        let newline = reader.breaks_line(stop);
        let text = reader.line.text();
        if text.len() + usize::from(newline) > max_bytes - output.len() {
            if let Some((len, cursor, was_lossy)) = last_break {
                output.truncate(len);
                lossy = was_lossy;
                break (cursor, true);
            }
            let cursor = cut_line(log, reader.start, max_bytes, &mut output, &mut lossy);
            break (cursor, cursor > from && cursor < log.end);
        }
        output.push_str(text);
        lossy |= reader.line.lossy;
        if newline {
            output.push('\n');
            last_break = Some((output.len(), reader.at(), lossy));
        }
        match stop {
            Stop::Dry => break (reader.at(), until < log.end),
            Stop::Fault => break (reader.at(), false),
            _ => {}
        }
    };
    Text { more, ..Text::covering(log, from..cursor, output, lossy) }
}

/// Fills the page with the start of the line at `start`, and returns where the rest begins.
fn cut_line(log: &Log, start: u64, max_bytes: usize, output: &mut String, lossy: &mut bool) -> u64 {
    let mut reader = Reader::new(start);
    let stop = reader.next_within(log, log.end, (max_bytes - output.len()).min(LINE_MAX));
    output.push_str(reader.line.text());
    *lossy |= reader.line.lossy;
    let cursor = match stop {
        Stop::Newline if output.len() < max_bytes => {
            output.push('\n');
            reader.at()
        }
        Stop::Newline => reader.at() - 1,
        _ => reader.at(),
    };
    if cursor > start || !output.is_empty() || stop == Stop::Fault {
        return cursor;
    }
    output.push_str(&"?"[..max_bytes.min(1)]);
    *lossy = true;
    start + character_len(log, start)
}

fn character_len(log: &Log, at: u64) -> u64 {
    let mut bytes = [0; 4];
    let mut len = 0;
    while len < 4 && log.source.read(at + len as u64, &mut bytes[len..=len]) == 1 {
        len += 1;
    }
    match token::first(&bytes[..len.min((log.end - at).min(4) as usize)], true) {
        Some((token::Token::Text(text), _)) => text.ceil_char_boundary(1) as u64,
        Some((_, len)) => len as u64,
        None => 1,
    }
}
