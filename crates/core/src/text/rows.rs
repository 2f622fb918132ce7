//! The lines at one end of a range, with redraws across lines and runs of equal lines folded.

use std::collections::VecDeque;

use super::full_screen;
use super::line::LINE_MAX;
use super::overdrawn::Overdrawn;
use super::reader::{Reader, Stop};
use super::row::Row;
use super::source::Log;
use super::token::{ESCAPE_MAX, Move, SCREEN_MAX};

/// How far into a range lines are read in the hope that they all fold into the result.
const FOLD_AHEAD: u64 = 32 << 20;

/// The same in rows, a run counting as one: a display that is redrawn is slow to follow.
const FOLD_ROWS: usize = 200_000;

/// The same for a range that is longer than [`FOLD_AHEAD`], where there is little of that hope.
const FLOOD_ROWS: usize = 4 * SCREEN_MAX;

/// How far back from the end lines are read to count a run.
const FOLD_BACK: u64 = 2 << 20;

#[derive(Debug, Default)]
pub(super) struct Rows {
    /// While reading, only the rows above the cursor.
    pub rows: VecDeque<Row>,
    /// Where reading stopped.
    pub end: u64,
    /// Whether the rows reach both ends of the range.
    pub complete: bool,
    /// Whether a full-screen program ended whose start was not read.
    pub left_full_screen: bool,
    size: usize,
    /// How many rows were read, those that were drawn over included.
    read: usize,
    overdrawn: Overdrawn,
    /// No full-screen program that starts before this offset can be left out.
    drawn_until: u64,
    fold: bool,
    /// The rows under the cursor, the nearest last.
    below: Vec<Row>,
    /// Where the cursor's row was first drawn, if the cursor came back to it.
    revisited: Option<u64>,
    /// Whether that row has had text before.
    redrawing: bool,
}

impl Rows {
    /// The folded rows from `from` on, until they are more than `max_bytes`.
    pub fn first(log: &Log, from: u64, max_bytes: usize) -> Self {
        let mut rows = Self { fold: true, ..Self::default() };
        let mut reader = Reader::new(from);
        let mut line_ends = 0_u64;
        let stop = loop {
            let stop = rows.read_row(log, &mut reader);
            // The last frame of a redrawn line is wanted however long it took to draw.
            line_ends += (reader.at() - rows.end.max(from)).min(2 * LINE_MAX as u64);
            rows.end = reader.at();
            let tired = line_ends > FOLD_AHEAD || rows.read > most_rows(log, from, max_bytes);
            let enough = rows.size > max_bytes || tired;
            if enough || matches!(stop, Stop::Dry | Stop::Fault) {
                break stop;
            }
        };
        rows.finish();
        rows.restore_errors(from);
        rows.complete = stop == Stop::Dry && rows.size <= max_bytes;
        rows
    }

    /// Writes runs out again, the shortest first, as far as the rows stay within `max_bytes`.
    pub fn unfold(&mut self, max_bytes: usize) {
        let growth = |row: &Row| row.line_len().saturating_mul(row.count as usize) - row.size();
        let mut runs: Vec<_> = self.rows.iter_mut().filter(|row| row.count > 2).collect();
        runs.sort_by_key(|run| growth(run));
        for run in runs {
            if growth(run) > max_bytes - self.size {
                break;
            }
            self.size += growth(run);
            run.unfolded = true;
        }
    }

    /// The rows between `floor` and the end, or at least the last `lines` lines or `max_bytes` of
    /// them. Reads ever larger windows, since what raw bytes come to is not known before.
    pub fn last(log: &Log, floor: u64, lines: usize, max_bytes: usize, fold: bool) -> Self {
        // A window may open inside an escape sequence, whose rest then counts as text.
        let enough = max_bytes.saturating_add(ESCAPE_MAX);
        let mut window =
            enough.saturating_add(1024).min(lines.saturating_mul(256)).max(1024) as u64;
        loop {
            let from = log.end.saturating_sub(window).max(floor);
            let mut rows = Self::window(log, from, lines, enough, fold);
            if from == floor {
                return rows;
            }
            let whole = rows.rows.iter().skip(1).filter(|row| !row.continues).count();
            let tired =
                fold && (window >= FOLD_BACK || rows.read > most_rows(log, floor, max_bytes));
            if !rows.complete || rows.size > enough || whole >= lines || tired {
                if rows.complete && whole > 0 && rows.size <= enough {
                    rows.drop_first();
                }
                rows.complete = false;
                return rows;
            }
            window = window.saturating_mul(4);
        }
    }

    fn window(log: &Log, from: u64, lines: usize, enough: usize, fold: bool) -> Self {
        let mut rows = Self { fold, complete: true, ..Self::default() };
        let mut reader = Reader::new(from);
        // Rows that a redraw can still reach may yet be erased, so they do not count.
        let spare = if fold { SCREEN_MAX } else { 0 };
        let pieces = enough / LINE_MAX + 2;
        while !matches!(rows.read_row(log, &mut reader), Stop::Dry | Stop::Fault) {
            while let Some(first) = rows.rows.front() {
                let rest = rows.size - first.size();
                let by_size = rest > enough.saturating_add(spare * 200);
                if !by_size && rows.rows.len() <= lines.saturating_add(pieces * 2) {
                    break;
                }
                rows.drop_first();
                rows.complete = false;
            }
        }
        rows.finish();
        let kept = rows.rows.front().filter(|_| !rows.complete).map_or(from, |row| row.start);
        rows.restore_errors(kept);
        rows.end = reader.at();
        rows
    }

    fn read_row(&mut self, log: &Log, reader: &mut Reader) -> Stop {
        self.read += 1;
        let stop = reader.next(log, log.end);
        let line = &reader.line;
        let revisited = self.revisited.take();
        if line.erased_below {
            self.below.clear();
        }
        let start = revisited.unwrap_or(reader.start);
        let mut row = Row {
            text: line.text().to_owned(),
            start,
            last: start,
            count: 1,
            newline: reader.breaks_line(stop) || self.below.iter().any(|row| !row.text.is_empty()),
            continues: reader.continues,
            lossy: line.lossy,
            redrawn: std::mem::take(&mut self.redrawing),
            unfolded: false,
            is_marker: false,
        };
        let column = line.column();
        let kept = |home| if home { 0 } else { column };
        match stop {
            _ if !self.fold => self.push(row),
            Stop::Newline => {
                if revisited.is_none() {
                    let (copies, last) = reader.skip_repeats();
                    (row.count, row.last) = (1 + copies, last);
                }
                self.down(row, 1, 0, reader);
            }
            Stop::Move(Move::Screen { alternate }) => {
                self.push(row);
                self.finish();
                self.left_full_screen |= !alternate;
                if alternate {
                    self.skip_full_screen(log, reader);
                }
            }
            Stop::Move(Move::Down { rows, home }) => self.down(row, rows, kept(home), reader),
            Stop::Move(Move::Up { rows, home }) => self.up(row, rows, kept(home), reader),
            _ => {
                self.push(row);
                self.finish();
            }
        }
        if stop == Stop::Gap {
            let start = start.max(log.gap.start);
            let text = format!("[{} bytes {}]", log.gap.end - start, log.source.gap_cause());
            self.push(Row::marker(text, start));
        }
        stop
    }

    /// Puts a marker in the place of what a full-screen program drew, if that program has ended.
    fn skip_full_screen(&mut self, log: &Log, reader: &mut Reader) {
        let start = reader.at();
        if start >= self.drawn_until {
            match full_screen::end(log, start) {
                Ok(end) => {
                    let text = format!("[a full-screen program ran: job_read with cursor={start}]");
                    self.push(Row::marker(text, start));
                    *reader = Reader::new(end);
                }
                Err(searched) => self.drawn_until = searched,
            }
        }
    }

    /// Puts back the errors past `from` that a redraw has wiped out.
    fn restore_errors(&mut self, from: u64) {
        for error in std::mem::take(&mut self.overdrawn).lost(&self.rows, from) {
            let index = self.rows.partition_point(|row| row.start < error.start);
            let index = index - usize::from(index > 0 && !self.rows[index - 1].newline);
            self.size += error.size();
            self.rows.insert(index, error);
        }
    }

    fn up(&mut self, mut row: Row, rows: usize, column: usize, reader: &mut Reader) {
        for _ in 0..rows {
            if self.below.len() >= SCREEN_MAX {
                break;
            }
            let Some(above) = self.pop() else { break };
            self.overdrawn.passed(&above);
            self.below.push(std::mem::replace(&mut row, above));
        }
        self.revisit(&row, column, reader);
    }

    fn down(&mut self, mut row: Row, rows: usize, column: usize, reader: &mut Reader) {
        self.overdrawn.turned();
        for _ in 0..rows {
            let Some(below) = self.below.pop() else { return self.push(row) };
            self.push(Row { newline: true, ..std::mem::replace(&mut row, below) });
        }
        self.revisit(&row, column, reader);
    }

    fn revisit(&mut self, row: &Row, column: usize, reader: &mut Reader) {
        reader.begin_line();
        reader.line.revisit(&row.text, row.lossy, column);
        self.revisited = Some(row.start);
        self.redrawing = row.redrawn || !row.text.is_empty();
    }

    /// Moves the cursor under the last row that shows anything.
    fn finish(&mut self) {
        let blank = self.below.iter().take_while(|row| row.text.is_empty()).count();
        for row in std::mem::take(&mut self.below).into_iter().skip(blank).rev() {
            self.push(Row { newline: true, ..row });
        }
    }

    fn push(&mut self, row: Row) {
        if row.line_len() == 0 {
            return;
        }
        if let Some(run) = self.rows.back_mut()
            && self.fold
            && run.is_whole_line()
            && row.is_whole_line()
            && run.text == row.text
        {
            self.size -= run.size();
            run.count += row.count;
            run.last = row.last;
            self.size += run.size();
        } else {
            self.size += row.size();
            self.rows.push_back(row);
        }
    }

    /// Takes back the line above the cursor.
    fn pop(&mut self) -> Option<Row> {
        let mut run = self.rows.pop_back_if(|row| row.is_whole_line())?;
        self.size -= run.size();
        if run.count == 1 {
            return Some(run);
        }
        let line = Row { start: run.last, count: 1, ..run.clone() };
        run.count -= 1;
        run.last -= (run.last - run.start) / run.count;
        self.push(run);
        Some(line)
    }

    fn drop_first(&mut self) {
        self.size -= self.rows.pop_front().map_or(0, |row| row.size());
    }
}

/// How many rows are worth reading at one end of all that follows `from`.
fn most_rows(log: &Log, from: u64, max_bytes: usize) -> usize {
    let kept = log.end.saturating_sub(from) - log.dropped(&(from..log.end));
    max_bytes.saturating_add(if kept > FOLD_AHEAD { FLOOD_ROWS } else { FOLD_ROWS })
}
