//! Rewrites the absolute cursor moves of a Windows console as relative ones.
//!
//! A pseudoconsole skips blank lines and blanks by naming the row and column to go to. A log can be
//! read from any offset, where the cursor's row is not known, so its reader could only take each
//! such move for one line break. Here the row is known, since all output passes from its start.

use std::cmp::Ordering;

use super::sequence::ESC;
use super::{Emulator, Size};

/// The length of a move with three digits for its row and for its column.
const LONGEST_MOVE: usize = b"\x1b[123;123H".len();

/// Follows one console's output. What it gives draws the same screen as what it takes.
#[derive(Debug)]
pub struct RelativeMoves {
    emulator: Emulator,
    /// The end of the output so far, if that may be the start of a move.
    held: Vec<u8>,
}

impl RelativeMoves {
    /// For a blank console of this size.
    pub fn new(size: Size) -> Self {
        Self { emulator: Emulator::new(size), held: Vec::new() }
    }

    /// Notes the console's new size.
    pub fn resize(&mut self, size: Size) {
        self.emulator.resize(size);
    }

    /// Takes the next output, cut anywhere, and gives it rewritten. An unfinished move is held back.
    pub fn rewrite(&mut self, bytes: &[u8]) -> Vec<u8> {
        let input = [&std::mem::take(&mut self.held), bytes].concat();
        let (mut output, mut rest) = (Vec::with_capacity(input.len()), &input[..]);
        while !rest.is_empty() {
            let (piece, relative) = match Start::of(rest) {
                Start::Unfinished => break,
                Start::Move { length, row, col } => (&rest[..length], self.way_to(row, col)),
                Start::Other => {
                    let length = memchr::memchr(ESC, &rest[1..]).map_or(rest.len(), |at| at + 1);
                    (&rest[..length], None)
                }
            };
            output.extend_from_slice(relative.as_ref().map_or(piece, String::as_bytes));
            let mut unfed = piece;
            while !unfed.is_empty() {
                unfed = &unfed[self.emulator.feed(unfed)..];
            }
            rest = &rest[piece.len()..];
        }
        self.held = rest.to_vec();
        output
    }

    /// The relative moves to a row and a column, which count from 0. `None` to keep the move as it is.
    fn way_to(&self, row: usize, col: usize) -> Option<String> {
        let (from_row, from_col) = self.emulator.cursor_among_lines()?;
        let size = self.emulator.size();
        let (rows, cols) = (usize::from(size.rows()), usize::from(size.cols()));
        // A move to the top left corner is how a full-screen program is recognised.
        if (row, col) == (0, 0) || row >= rows || col >= cols {
            return None;
        }
        let right = |count: usize| if count > 0 { format!("\x1b[{count}C") } else { String::new() };
        Some(match row.cmp(&from_row) {
            Ordering::Greater => "\r\n".repeat(row - from_row) + &right(col),
            Ordering::Less => format!("\x1b[{}F{}", from_row - row, right(col)),
            // After a full row, terminals differ on where the cursor is.
            Ordering::Equal if from_col + 1 >= cols => return None,
            Ordering::Equal if col < from_col => format!("\x1b[{}D", from_col - col),
            Ordering::Equal => right(col - from_col),
        })
    }
}

/// What some output starts with.
enum Start {
    Move { length: usize, row: usize, col: usize },
    Unfinished,
    Other,
}

impl Start {
    fn of(bytes: &[u8]) -> Self {
        let body = match bytes {
            [ESC] => return Self::Unfinished,
            [ESC, b'[', ..] => &bytes[2..bytes.len().min(LONGEST_MOVE)],
            _ => return Self::Other,
        };
        match body.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b';')) {
            None if bytes.len() < LONGEST_MOVE => Self::Unfinished,
            Some(end) if body[end] == b'H' => {
                let digit = |number: usize, digit: &u8| number * 10 + usize::from(digit - b'0');
                let mut numbers = body[..end]
                    .split(|byte| *byte == b';')
                    .map(|digits| digits.iter().fold(0, digit).saturating_sub(1));
                let (row, col) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
                Self::Move { length: end + 3, row, col }
            }
            _ => Self::Other,
        }
    }
}
