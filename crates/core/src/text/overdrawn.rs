//! Keeps the errors that a live display draws over.
//!
//! A display moves up by as many rows as it drew. If another process has printed under it
//! meanwhile, the next frame lands on that text.

use std::collections::VecDeque;

use super::causes;
use super::probe::{self, QUOTE_MAX};
use super::row::Row;
use super::severity::Judge;
use super::token::SCREEN_MAX;

/// How many rows are kept: the first half of them, and the latest.
const KEPT_MAX: usize = 40;

#[derive(Debug, Default)]
pub(super) struct Overdrawn {
    /// Each with its kind, and no two of one kind.
    kept: Vec<(u64, Row)>,
    /// The rows that the cursor has passed on its present way up, if they are errors or may be the
    /// details of one.
    passed: Vec<Row>,
    has_error: bool,
}

impl Overdrawn {
    /// The cursor has moved up onto `row`.
    pub fn passed(&mut self, row: &Row) {
        // A row that was drawn only once is not the display's own, so a looser sign will do.
        let is_error = Judge::shared().and_then(|j| j.weigh(&row.text, !row.redrawn)).is_some();
        let is_detail = !row.redrawn && row.text.starts_with([' ', '\t']);
        if (is_error || is_detail) && self.passed.len() < SCREEN_MAX {
            self.passed.push(row.clone());
            self.has_error |= is_error;
        }
    }

    /// The cursor moves down again.
    pub fn turned(&mut self) {
        if !std::mem::take(&mut self.has_error) {
            return self.passed.clear();
        }
        // They stay together, in the place of the topmost.
        let start = self.passed.last().map_or(0, |row| row.start);
        for row in self.passed.drain(..).rev() {
            let kind = kind_of(&row);
            if self.kept.iter().all(|(known, _)| *known != kind) {
                if self.kept.len() == KEPT_MAX {
                    self.kept.remove(KEPT_MAX / 2);
                }
                self.kept.push((kind, Row { start, ..row }));
            }
        }
    }

    /// The kept rows past `from` whose like is not among the `shown` ones, each with a note. The
    /// latest comes first.
    pub fn lost(mut self, shown: &VecDeque<Row>, from: u64) -> Vec<Row> {
        self.turned();
        self.kept.retain(|(_, row)| row.start >= from);
        for row in shown {
            if self.kept.is_empty() {
                break;
            }
            let kind = kind_of(row);
            self.kept.retain(|(lost, _)| *lost != kind);
        }
        let noted = |(_, row): (u64, Row)| {
            let text = probe::shorten(&row.text, QUOTE_MAX) + " [drawn over]";
            Row { text, is_marker: true, ..row }
        };
        self.kept.into_iter().rev().map(noted).collect()
    }
}

/// The same for every frame of a row, whatever its numbers, spinner and bar.
fn kind_of(row: &Row) -> u64 {
    causes::kind_of(&row.text.bytes().filter(u8::is_ascii).collect::<Vec<_>>())
}
