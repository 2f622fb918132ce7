//! Writes the screen out again, for a person who attaches to a running job.

use std::fmt::{self, Display, Formatter};

use avt::Cell;

use super::grid::Grid;
use super::settings::REPORT_MODES;
use super::style::Style;

/// Undoes whatever would bend the painting. A full reset would also wipe the person's scrollback.
const PREPARE: &str = "\x1b[?1049l\x1b[?25l\x1b[?1l\x1b[?6l\x1b[?7h\x1b[4l\x1b[r\x1b(B\x0f";

pub(super) struct Repaint<'a>(pub &'a Grid);

impl Display for Repaint<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(grid) = self;
        f.write_str(PREPARE)?;
        // The primary screen is painted in any case: it comes back when the program quits.
        let last_row = self.rows(f, grid.terminal.primary_screen())?;
        if grid.is_alternate() {
            write!(f, "\x1b[0m\x1b[{}H\x1b[?1049h", last_row + 1)?;
            self.rows(f, grid.terminal.screen())?;
        }
        if grid.painted_in_place {
            // Tells an emulator that reads this that the program is one like `top`.
            f.write_str("\x1b[?1h\x1b[H")?;
        }
        self.cursor(f)?;
        self.modes(f)
    }
}

impl Repaint<'_> {
    /// Returns the last row that is not empty, from 1.
    fn rows(&self, f: &mut Formatter<'_>, screen: avt::Screen<'_>) -> Result<usize, fmt::Error> {
        f.write_str("\x1b[0m\x1b[H\x1b[2J")?;
        let mut last_row = 0;
        for (index, row) in screen.visible_rows().enumerate() {
            if let Some(last) = row.cells().iter().rposition(|cell| *cell != Cell::default()) {
                last_row = index + 1;
                write!(f, "\x1b[{last_row}H")?;
                self.cells(f, &row.cells()[..=last])?;
            }
        }
        Ok(last_row)
    }

    fn cells(&self, f: &mut Formatter<'_>, cells: &[Cell]) -> fmt::Result {
        let mut text = String::new();
        for run in cells.chunk_by(|a, b| a.pen() == b.pen()) {
            text.clear();
            self.0.spell(run, &mut text);
            write!(f, "{}{text}", Style::from(run[0].pen()))?;
        }
        Ok(())
    }

    fn cursor(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(grid) = self;
        let (mut row, col) = grid.cursor();
        let (top, bottom) = grid.settings.region.unwrap_or((1, grid.size.rows()));
        if grid.settings.region.is_some() {
            write!(f, "\x1b[{top};{bottom}r")?;
        }
        // Origin mode cannot address a cursor that was restored to outside the region.
        if grid.settings.drawing.origin && (top..=bottom).contains(&row) {
            f.write_str("\x1b[?6h")?;
            row -= top - 1;
        }
        let before = grid.cells_before_cursor();
        match before.iter().rposition(|cell| cell.width() > 0) {
            // Only writing the last cell leaves a wrap pending.
            Some(last) if before.len() == usize::from(grid.size.cols()) => {
                write!(f, "\x1b[{row};{}H", last + 1)?;
                self.cells(f, &before[last..])
            }
            _ => write!(f, "\x1b[{row};{col}H"),
        }
    }

    fn modes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(grid) = self;
        let settings = &grid.settings;
        let [g0, g1] = settings.line_drawing.map(|lines| if lines { '0' } else { 'B' });
        write!(f, "{}\x1b({g0}\x1b){g1}", settings.drawing.style)?;
        f.write_str(if settings.shifted_out { "\x0e" } else { "" })?;
        f.write_str(if settings.insert { "\x1b[4h" } else { "" })?;
        f.write_str(if settings.application_keypad { "\x1b=" } else { "\x1b>" })?;
        let mut modes = vec![
            (1, grid.modes().application_cursor),
            (7, !settings.drawing.no_wrap),
            (2004, grid.modes().bracketed_paste),
        ];
        modes.extend(REPORT_MODES.into_iter().zip(settings.reports));
        modes.push((25, grid.terminal.cursor().visible));
        // Resetting any one mouse mode turns the mouse off, so resets go first.
        modes.sort_by_key(|&(_, on)| on);
        modes
            .iter()
            .try_for_each(|&(mode, on)| write!(f, "\x1b[?{mode}{}", if on { 'h' } else { 'l' }))
    }
}
