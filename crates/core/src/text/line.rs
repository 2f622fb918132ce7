//! One line as a terminal would show it. Every character takes one column.

use super::token::{Edit, SCREEN_MAX};

/// The most text that is cleaned as one line. A longer line comes in pieces of this size.
pub(super) const LINE_MAX: usize = 64 * 1024;

#[derive(Debug, Default)]
pub(super) struct Line {
    text: String,
    /// The cursor's byte offset in `text`.
    cursor: usize,
    /// How many columns past the end of `text` the cursor is.
    beyond: usize,
    saved: Option<usize>,
    /// Text was overwritten or erased.
    pub redrawn: bool,
    /// The rows under this one were erased.
    pub erased_below: bool,
    pub lossy: bool,
}

impl Line {
    pub fn clear(&mut self) {
        self.text.clear();
        *self = Self { text: std::mem::take(&mut self.text), ..Self::default() };
    }

    /// Puts the cursor on a row that already holds `text`.
    pub fn revisit(&mut self, text: &str, lossy: bool, column: usize) {
        self.text.push_str(text);
        self.lossy = lossy;
        self.right(column);
    }

    /// What shows, without the blanks that a redraw used as an eraser.
    pub fn text(&self) -> &str {
        if !self.redrawn {
            return &self.text;
        }
        &self.text[..self.text.trim_end_matches(' ').len().max(self.cursor)]
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn column(&self) -> usize {
        let before = &self.text[..self.text.floor_char_boundary(self.cursor.min(4 * SCREEN_MAX))];
        (before.chars().count() + self.beyond).min(SCREEN_MAX)
    }

    pub fn has_saved_cursor(&self) -> bool {
        self.saved.is_some()
    }

    /// Writes as much of `text` as keeps the line within `limit` bytes, and returns how much.
    pub fn write(&mut self, text: &str, limit: usize) -> usize {
        if self.cursor == self.text.len() {
            let room = limit.saturating_sub(self.text.len() + self.beyond);
            let text = &text[..text.floor_char_boundary(room)];
            if !text.is_empty() {
                self.text.extend(std::iter::repeat_n(' ', std::mem::take(&mut self.beyond)));
                self.text.push_str(text);
                self.cursor = self.text.len();
            }
            return text.len();
        }
        if self.overwrite(text, limit) {
            return text.len();
        }
        text.split_inclusive(|_| true).take_while(|c| self.overwrite(c, limit)).map(str::len).sum()
    }

    /// Writes all of `text` if there is surely room for it, and else nothing.
    pub fn write_whole(&mut self, text: &str, limit: usize) -> bool {
        if self.cursor < self.text.len() {
            return self.overwrite(text, limit);
        }
        self.text.len() + self.beyond + text.len() <= limit && self.write(text, limit) > 0
    }

    fn overwrite(&mut self, text: &str, limit: usize) -> bool {
        let columns = if text.is_ascii() { text.len() } else { text.chars().count() };
        let (end, _) = self.ahead(columns);
        if self.text.len() - (end - self.cursor) + text.len() > limit {
            return false;
        }
        if end == self.text.len() {
            self.text.truncate(self.cursor);
            self.text.push_str(text);
        } else {
            self.text.replace_range(self.cursor..end, text);
        }
        self.cursor += text.len();
        self.redrawn = true;
        true
    }

    pub fn edit(&mut self, edit: Edit, limit: usize) {
        let before = self.text.len();
        match edit {
            Edit::Column(column) => self.go_to(column),
            Edit::Left(columns) => self.left(columns),
            Edit::Right(columns) => self.right(columns),
            Edit::Save => self.saved = Some(self.column()),
            Edit::Restore => self.go_to(self.saved.unwrap_or(0)),
            Edit::EraseRight => self.text.truncate(self.cursor),
            Edit::EraseBelow => {
                self.text.truncate(self.cursor);
                self.erased_below = true;
            }
            Edit::EraseLine => {
                let column = self.column();
                self.text.clear();
                self.go_to(column);
            }
            Edit::EraseLeft => {
                let column = self.column();
                self.go_to(0);
                self.blank(column + 1);
                self.go_to(column);
            }
            Edit::Blank(columns) => self.blank(columns),
            Edit::Delete(columns) => {
                self.text.drain(self.cursor..self.ahead(columns).0);
            }
            Edit::Insert(columns) => {
                if self.cursor < before && before + columns <= limit {
                    self.text.insert_str(self.cursor, &" ".repeat(columns));
                }
            }
        }
        self.redrawn |= self.text.len() != before;
    }

    fn blank(&mut self, columns: usize) {
        let (end, missing) = self.ahead(columns);
        self.text.replace_range(self.cursor..end, &" ".repeat(columns - missing));
        self.redrawn = true;
    }

    fn go_to(&mut self, column: usize) {
        (self.cursor, self.beyond) = (0, 0);
        self.right(column);
    }

    fn left(&mut self, columns: usize) {
        let in_text = columns.saturating_sub(self.beyond);
        self.beyond -= columns - in_text;
        let passed = self.text[..self.cursor].chars().rev().take(in_text);
        self.cursor -= passed.map(char::len_utf8).sum::<usize>();
    }

    fn right(&mut self, columns: usize) {
        let (cursor, missing) = self.ahead(columns);
        self.cursor = cursor;
        self.beyond = (self.beyond + missing).min(SCREEN_MAX);
    }

    /// The offset `columns` to the right of the cursor, and how many of them the text lacks.
    fn ahead(&self, columns: usize) -> (usize, usize) {
        let rest = &self.text[self.cursor..];
        let len = columns.min(rest.len());
        if rest.as_bytes()[..len].is_ascii() {
            return (self.cursor + len, columns - len);
        }
        match rest.char_indices().nth(columns) {
            Some((len, _)) => (self.cursor + len, 0),
            None => (self.text.len(), columns - rest.chars().count()),
        }
    }
}
