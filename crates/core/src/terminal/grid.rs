//! The cells of the screen: avt's terminal, with the work that it does counted and bounded.

use avt::ansi::{DecMode, Function};
use avt::{Cell, Parser, ScreenKind, Terminal};
use unicode_width::UnicodeWidthChar;

use super::clusters::{self, Clusters};
use super::settings::Settings;
use super::{Modes, Size};

/// The cost of any function or allocation, in cells written.
const OVERHEAD: usize = 32;

pub(super) struct Grid {
    pub terminal: Terminal,
    pub size: Size,
    pub settings: Settings,
    /// A program that reads keys hid the cursor and went to the top left, and nothing has scrolled
    /// since. `top` paints that way; a shell's `clear` leaves the cursor showing.
    pub painted_in_place: bool,
    /// About how many cells were written since the owner last cleared this.
    pub work: usize,
    clusters: Clusters,
}

impl Grid {
    pub fn new(size: Size) -> Self {
        Self {
            terminal: Terminal::new(size.cols().into(), size.rows().into())
                .expect("a Size has no side of zero"),
            size,
            settings: Settings::default(),
            painted_in_place: false,
            work: 0,
            clusters: Clusters::default(),
        }
    }

    pub fn apply(&mut self, function: Function<'_>) {
        self.work += OVERHEAD + self.cost(&function);
        self.settings.follow(&function, self.is_alternate(), self.size.rows());
        match function {
            Function::Print(text) if !text.is_ascii() => return self.print_unicode(&text),
            // Programs repeat within a row, and a count of 65,535 is too much work for one step.
            Function::Rep(count) => {
                return self.terminal.execute(Function::Rep(count.min(self.size.cols())));
            }
            Function::Cup(0 | 1, 0 | 1) => self.painted_in_place |= !self.terminal.cursor().visible,
            Function::Lf if self.is_on_bottom_row() => self.painted_in_place = false,
            Function::Ris => self.clusters = Clusters::default(),
            _ => {}
        }
        self.terminal.execute(function);
        self.painted_in_place &= self.terminal.cursor_key_app_mode();
    }

    fn cost(&self, function: &Function<'_>) -> usize {
        use Function::*;

        let (cols, rows) = self.terminal.size();
        let new_row = cols + OVERHEAD;
        let scroll = new_row + if self.settings.region.is_some() { 4 * rows } else { 0 };
        let print =
            |len| len * if self.settings.insert { new_row } else { 4 } + len * scroll / cols;
        let switches_screen = |mode: &DecMode| {
            matches!(mode, DecMode::AltScreenBuffer | DecMode::SaveCursorAltScreenBuffer)
        };
        match function {
            Print(text) => print(text.len()),
            Rep(count) => 2 * print(cols.min(usize::from(*count))),
            Lf | Nel => scroll,
            Ri => new_row + 4 * rows,
            Su(count) | Sd(count) | Il(count) | Dl(count) => {
                usize::from(*count).clamp(1, rows) * (new_row + rows) + 4 * rows
            }
            El(_) | Ech(_) | Ich(_) | Dch(_) | Ht | Cht(_) | Cbt(_) | Decst8c => cols,
            Ed(_) | Ris | Decaln => 4 * rows * new_row,
            Decset(modes) if modes.as_slice().iter().any(switches_screen) => 2 * rows * new_row,
            _ => 0,
        }
    }

    fn print_unicode(&mut self, text: &str) {
        let mut start = 0;
        for (at, ch) in text.char_indices() {
            let reserved = clusters::is_reserved(ch);
            if reserved || ch.width() == Some(0) || is_layout_control(ch) {
                self.print(&text[start..at]);
                start = at + ch.len_utf8();
                if reserved {
                    self.print("\u{fffd}");
                } else if !is_layout_control(ch) {
                    self.combine(ch);
                }
            }
        }
        self.print(&text[start..]);
    }

    fn print(&mut self, text: &str) {
        self.terminal.execute(Function::Print(text.into()));
    }

    /// Adds a mark to the character that ends at the cursor.
    fn combine(&mut self, mark: char) {
        self.work += 8 * OVERHEAD;
        let before = self.cells_before_cursor();
        let Some(col) = before.iter().rposition(|cell| cell.width() > 0) else { return };
        let base = before[col];
        if col + usize::from(base.width()) != before.len() {
            return;
        }
        let Some(stand_in) = self.clusters.join(base.char(), mark, base.width() == 2) else {
            return;
        };
        // Insert mode would keep the bare character beside its stand-in.
        let (pause, resume) = if self.settings.insert { ("\x1b[4l", "\x1b[4h") } else { ("", "") };
        let overwrite = format!("{pause}\x1b[{}G{stand_in}{resume}", col + 1);
        self.terminal.execute(Parser::new().feed(&overwrite));
    }

    pub fn resize(&mut self, size: Size) {
        if size == self.size {
            return;
        }
        // Rewrapping needs memory for the screen times the factor by which it narrows: a gigabyte
        // from 500 columns to 1, unless it goes by halves.
        let (cols, rows) = (usize::from(size.cols()), usize::from(size.rows()));
        let (mut step, old_rows) = self.terminal.size();
        while step / 2 > cols {
            step /= 2;
            self.rewrap(step, rows.max(old_rows));
        }
        self.rewrap(cols, rows);
        self.size = size;
        self.settings.region = None;
    }

    fn rewrap(&mut self, cols: usize, rows: usize) {
        let old_cols = self.terminal.size().0;
        // avt would keep the empty rows at the bottom and push text off the top.
        if cols < old_cols && !self.is_alternate() {
            let filled = self.terminal.screen().visible_rows().enumerate();
            let filled =
                filled.filter(|(_, row)| row.cells().iter().any(|c| *c != Cell::default()));
            let last = filled.map(|(index, _)| index).fold(self.terminal.cursor().row, usize::max);
            self.terminal.resize(old_cols, last + 1);
        }
        self.terminal.resize(cols, rows);
    }

    pub fn modes(&self) -> Modes {
        Modes {
            application_cursor: self.terminal.cursor_key_app_mode(),
            bracketed_paste: self.terminal.bracketed_paste_mode(),
        }
    }

    pub fn is_alternate(&self) -> bool {
        self.terminal.active_screen_kind() == ScreenKind::Alternate
    }

    pub fn is_full_screen(&self) -> bool {
        self.is_alternate() || (self.painted_in_place && !self.terminal.cursor().visible)
    }

    pub fn is_on_bottom_row(&self) -> bool {
        self.terminal.cursor().row + 1 == usize::from(self.size.rows())
    }

    /// The cursor's row and column, from 1.
    pub fn cursor(&self) -> (u16, u16) {
        let cursor = self.terminal.cursor();
        // avt puts the cursor past the last column while a wrap is pending.
        (cursor.row as u16 + 1, (cursor.col as u16 + 1).min(self.size.cols()))
    }

    /// The cursor as the program addresses it: in origin mode, from the top of the region.
    pub fn addressed_cursor(&self) -> (u16, u16) {
        let (row, col) = self.cursor();
        match self.settings.region {
            Some((top, _)) if self.settings.drawing.origin => (row.saturating_sub(top) + 1, col),
            _ => (row, col),
        }
    }

    pub fn cells_before_cursor(&self) -> &[Cell] {
        let cursor = self.terminal.cursor();
        let row = self.terminal.screen().row(cursor.row);
        row.and_then(|row| row.cells().get(..cursor.col)).unwrap_or_default()
    }

    /// Appends the text of cells, with each wide character once.
    pub fn spell(&self, cells: &[Cell], text: &mut String) {
        for cell in cells.iter().filter(|cell| cell.width() > 0) {
            self.clusters.spell(cell.char(), text);
        }
    }
}

/// Separators and direction overrides, which would make a row read differently from its cells.
fn is_layout_control(ch: char) -> bool {
    matches!(ch, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
