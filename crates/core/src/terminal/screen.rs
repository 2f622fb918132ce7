//! The screen as plain text, and what stands out on it.

use avt::{Cell, Color};

use super::Size;
use super::grid::Grid;
use crate::protocol::fields::{apply, reply};

const MAX_HIGHLIGHTS: usize = 64;
/// A colour that covers this many rows is the ground of a window, and no longer a selection.
const PANEL_ROWS: usize = 3;

/// What a terminal shows at one moment.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Screen {
    /// The rows, joined by newlines, without trailing spaces or trailing empty rows.
    pub text: String,
    /// The size of the terminal.
    pub size: Size,
    /// The cursor's row and column, from 1, unless it is hidden.
    pub cursor: Option<(u16, u16)>,
    /// The first 64 runs of text that stand out, such as the selected row of a menu.
    pub highlighted: Vec<Highlight>,
    /// Whether a full-screen program is showing.
    pub full_screen: bool,
}

/// A run of text in inverse video, or on a background that sets it off from the rows around it.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Highlight {
    /// Its row, from 1.
    pub row: u16,
    /// Its text, without the spaces around it.
    pub text: String,
}

impl Screen {
    #[doc(hidden)]
    pub fn new(
        text: String,
        size: Size,
        cursor: Option<(u16, u16)>,
        highlighted: Vec<Highlight>,
        full_screen: bool,
    ) -> Self {
        Self { text, size, cursor, highlighted, full_screen }
    }
}

impl Highlight {
    #[doc(hidden)]
    pub fn new(row: u16, text: String) -> Self {
        Self { row, text }
    }
}

pub(super) fn read(grid: &Grid) -> Screen {
    let rows: Vec<_> = grid.terminal.screen().visible_rows().map(|row| row.cells()).collect();
    let mut text = String::new();
    for row in &rows {
        grid.spell(row, &mut text);
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text.truncate(text.trim_end_matches('\n').len());
    Screen {
        text,
        size: grid.size,
        cursor: grid.terminal.cursor().visible.then(|| grid.cursor()),
        highlighted: highlights(grid, &rows),
        full_screen: grid.is_full_screen(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ground {
    Plain,
    Inverse,
    Coloured(Color),
}

fn ground(cell: &Cell) -> Ground {
    match cell.pen().background() {
        _ if cell.pen().is_inverse() => Ground::Inverse,
        Some(colour) => Ground::Coloured(colour),
        None => Ground::Plain,
    }
}

fn highlights(grid: &Grid, rows: &[&[Cell]]) -> Vec<Highlight> {
    let mut found = Vec::new();
    for (row, cells) in rows.iter().enumerate() {
        let mut end = 0;
        for run in cells.chunk_by(|a, b| ground(a) == ground(b)) {
            let mut cols = end..end + run.len();
            end = cols.end;
            let stands_out = match ground(&run[0]) {
                Ground::Plain => false,
                Ground::Inverse => true,
                Ground::Coloured(_) => !cols.any(|col| is_panel(rows, row, col)),
            };
            if stands_out && run.iter().any(|cell| cell.char() != ' ') {
                let mut text = String::new();
                grid.spell(run, &mut text);
                found.push(Highlight::new(row as u16 + 1, text.trim_matches(' ').into()));
                if found.len() == MAX_HIGHLIGHTS {
                    return found;
                }
            }
        }
    }
    found
}

fn is_panel(rows: &[&[Cell]], row: usize, col: usize) -> bool {
    let own = ground(&rows[row][col]);
    let near = &rows[row.saturating_sub(PANEL_ROWS - 1)..rows.len().min(row + PANEL_ROWS)];
    near.windows(PANEL_ROWS).any(|stack| stack.iter().all(|cells| ground(&cells[col]) == own))
}
