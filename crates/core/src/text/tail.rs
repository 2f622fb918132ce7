//! The end of a log.

use super::reader::Reader;
use super::row::Row;
use super::rows::Rows;
use super::source::Log;
use super::{Source, Text};

/// The last `lines` lines, or as many of them as fit in `max_bytes`. If the last alone is too long,
/// its end.
///
/// A tail does not reach across the gap. If it would, it starts with the gap and says `skipped`.
pub fn tail(src: &(impl Source + ?Sized), lines: usize, max_bytes: usize) -> Text {
    read(&Log::new(&src), lines, max_bytes)
}

fn read(log: &Log, lines: usize, max_bytes: usize) -> Text {
    let rows = Rows::last(log, log.gap.end, lines, max_bytes, false);
    let part = Part::ending(log, &rows, 0, lines, max_bytes, 1);
    let shows_all = rows.complete && rows.rows.front().is_none_or(|row| row.start == part.edge);
    let wants_more = rows.rows.iter().filter(|row| !row.continues).count() < lines;
    let from = if shows_all && wants_more { log.gap.start } else { part.edge };
    Text::covering(log, from..rows.end, part.text, part.lossy)
}

/// The text at one end of a range.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub text: String,
    /// The offset at which it meets the rest of the range.
    pub edge: u64,
    pub lossy: bool,
}

impl Part {
    pub fn add(&mut self, row: &Row) {
        row.write(&mut self.text);
        self.lossy |= row.lossy;
    }

    /// The last `lines` lines of `rows` that start at `floor` or later and fit in `max_bytes`. If
    /// whole lines come to less than `least` bytes, the end of the line before them fills the rest.
    pub fn ending(
        log: &Log,
        rows: &Rows,
        floor: u64,
        lines: usize,
        max_bytes: usize,
        least: usize,
    ) -> Self {
        let all = &rows.rows;
        let (mut first, mut size, mut taken) = (all.len(), 0, 0);
        let mut whole = (first, 0);
        let mut too_long = None;
        for row in all.iter().rev().take_while(|row| row.start >= floor) {
            if taken == lines {
                break;
            }
            if row.size() > max_bytes - size {
                too_long = Some(row);
                break;
            }
            first -= 1;
            size += row.size();
            if !row.continues {
                taken += 1;
                whole = (first, size);
            }
        }
        if whole.1 >= least {
            (first, too_long) = (whole.0, None);
        }
        let edge = all.get(first).map_or(rows.end, |row| row.start);
        let mut part = Self { edge, ..Self::default() };
        if let Some(row) = too_long {
            part.start_with_end_of(log, row, max_bytes - size);
        }
        all.range(first..).for_each(|row| part.add(row));
        part
    }

    fn start_with_end_of(&mut self, log: &Log, row: &Row, room: usize) {
        let Some(room) = room.checked_sub(usize::from(row.newline)) else { return };
        let cut = row.text.ceil_char_boundary(row.text.len().saturating_sub(room));
        let mut reader = Reader::new(row.last);
        reader.next_within(log, self.edge, cut);
        self.edge = if cut == 0 { row.last } else { reader.at().min(self.edge) };
        self.add(&Row { text: row.text[cut..].to_owned(), count: 1, ..*row });
    }
}
