//! Aligned columns, coloured and cut to the width only on a terminal.

use std::io::IsTerminal;

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::exit::Outcome;
use super::{output, terminal};

const GAP: usize = 2;
/// The last column keeps this much, even if the row then wraps.
const LEAST_LAST: usize = 20;

/// Text that is already inert, and how to show it.
pub struct Cell(pub String, pub Style);

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.to_string(), Style::new())
    }
}

pub fn heading(text: &str) -> Cell {
    Cell(text.into(), Style::new().bold())
}

/// Prints rows under their headings. A column with nothing in it is left out.
pub fn print<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> Outcome<()> {
    let used: [bool; N] = std::array::from_fn(|at| rows.iter().any(|row| !row[at].0.is_empty()));
    let shown = |row: [Cell; N]| {
        let cells = row.into_iter().zip(used).filter_map(|(cell, used)| used.then_some(cell));
        cells.map(|cell| if cell.0.is_empty() { "-".into() } else { cell }).collect()
    };
    let rows: Vec<_> = std::iter::once(headings.map(heading)).chain(rows).map(shown).collect();
    output::print(layout(&rows, terminal::size().map(|size| size.cols().into()), has_colour()))
}

/// Prints rows with no headings, and never cuts them.
pub fn print_whole(rows: &[Vec<Cell>]) -> Outcome<()> {
    output::print(layout(rows, None, has_colour()))
}

pub fn has_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && !terminal::is_dumb()
}

fn layout(rows: &[Vec<Cell>], width: Option<usize>, colour: bool) -> String {
    let widest = |at: usize| rows.iter().map(|row| row[at].0.width()).max().unwrap_or(0) + GAP;
    let widths: Vec<usize> = (0..rows.first().map_or(0, |row| row.len() - 1)).map(widest).collect();
    let room = width.map(|width| width.saturating_sub(widths.iter().sum()).max(LEAST_LAST));
    let mut text = String::new();
    for (at, Cell(cell, style)) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        let style = if colour { *style } else { Style::new() };
        text += &match widths.get(at) {
            Some(width) => format!("{style}{cell}{style:#}{}", " ".repeat(width - cell.width())),
            None => format!("{style}{}{style:#}\n", cut(cell, room.unwrap_or(usize::MAX))),
        };
    }
    text
}

/// The start of `text` that fits in `room` cells, with an ellipsis if that is not all.
pub fn cut(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_cells_and_the_last_is_cut() {
        let rows = [vec!["日本".into(), "x".repeat(40).into()], vec!["a".into(), "b".into()]];
        assert_eq!(layout(&rows, Some(30), false), format!("日本  {}…\na     b\n", "x".repeat(23)));
    }
}
