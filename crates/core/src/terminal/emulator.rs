//! A terminal without a window: output goes in, and the screen and answers come out.

use std::{fmt, mem};

use avt::Parser;
use avt::ansi::ParserState;

use super::grid::Grid;
use super::sequence::{self, ESC, MAX_SEQUENCE, Sequence};
use super::utf8::Decoder;
use super::{Modes, Screen, Size, flood, query, repaint, screen};

/// The work of one call to `feed`, in cells written: a few milliseconds.
const MAX_WORK: usize = 4_000_000;
/// The bytes of one call, which bounds the work that writes no cells.
const MAX_FEED: usize = 64 * 1024;
const MAX_ANSWERS: usize = 4096;

/// The screen of an `xterm-256color` terminal, without scrollback.
///
/// Its memory depends on its size alone, whatever it is fed.
///
/// ```
/// use jobwarden_core::terminal::{Emulator, Size};
///
/// let mut emulator = Emulator::new(Size::default());
/// let mut output = &b"Name: \x1b[6n"[..];
/// while !output.is_empty() {
///     output = &output[emulator.feed(output)..];
/// }
/// assert_eq!(emulator.screen().text, "Name:");
/// assert_eq!(emulator.take_answers(), b"\x1b[1;7R");
/// ```
pub struct Emulator {
    decoder: Decoder,
    parser: Box<Parser>,
    grid: Grid,
    /// The start of the escape sequence that the parser is in.
    sequence: Vec<u8>,
    answers: Vec<u8>,
}

impl Emulator {
    /// A blank screen.
    pub fn new(size: Size) -> Self {
        Self {
            decoder: Decoder::default(),
            parser: Box::default(),
            grid: Grid::new(size),
            sequence: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// Takes a job's output, cut anywhere, and returns how many bytes it consumed: at least one, if
    /// there are any. It stops after a few milliseconds' worth of work; feed it the rest again.
    pub fn feed(&mut self, bytes: &[u8]) -> usize {
        let bytes = &bytes[..bytes.len().min(MAX_FEED)];
        let (mut done, mut searched) = (0, 0);
        self.grid.work = 0;
        while done < bytes.len() && self.grid.work < MAX_WORK {
            if done >= searched && self.is_scrolling() {
                searched = done + flood::plain_len(&bytes[done..]);
                let unseen = flood::unseen(&bytes[done..searched], self.size().rows());
                flood::pen_changes(unseen).for_each(|change| self.draw(change));
                done += unseen.len();
            }
            let len = sequence::next_piece(&bytes[done..], self.parser.state);
            self.take_piece(&bytes[done..done + len]);
            done += len;
        }
        done
    }

    /// Whether the next newline scrolls the whole screen.
    fn is_scrolling(&self) -> bool {
        self.parser.state == ParserState::Ground
            && self.grid.is_on_bottom_row()
            && self.grid.settings.region.is_none()
    }

    fn take_piece(&mut self, piece: &[u8]) {
        if piece.starts_with(&[ESC]) {
            if self.parser.state == ParserState::OscString {
                self.end_sequence();
            }
            self.sequence.clear();
        } else if self.parser.state == ParserState::Ground {
            return self.draw(piece);
        }
        self.draw(piece);
        // One byte over the limit marks the sequence as too long.
        self.sequence.extend(piece.iter().take(MAX_SEQUENCE + 1 - self.sequence.len()));
        if self.parser.state == ParserState::Ground {
            self.end_sequence();
        }
    }

    fn draw(&mut self, bytes: &[u8]) {
        let text = self.decoder.decode(bytes);
        self.parser.feed(&text).for_each(|function| self.grid.apply(function));
    }

    fn end_sequence(&mut self) {
        let Some(sequence) = Sequence::parse(&self.sequence) else { return };
        self.grid.settings.follow_sequence(sequence);
        if let Some(answer) = query::answer(sequence, &self.grid) {
            self.grid.work += 32 * answer.len();
            if self.answers.len() + answer.len() <= MAX_ANSWERS {
                self.answers.extend_from_slice(answer.as_bytes());
            }
        }
    }

    /// The replies to the queries fed so far, to be written to the job's input: cursor position,
    /// device attributes, status, size, colours and modes. Replies past 4 KiB are dropped whole.
    pub fn take_answers(&mut self) -> Vec<u8> {
        mem::take(&mut self.answers)
    }

    /// Changes the size, rewrapping the lines of the primary screen.
    pub fn resize(&mut self, size: Size) {
        self.grid.resize(size);
    }

    /// The present size.
    pub fn size(&self) -> Size {
        self.grid.size
    }

    /// The input modes that the program has set.
    pub fn modes(&self) -> Modes {
        self.grid.modes()
    }

    /// Whether a full-screen program is showing: one on the alternate screen, or one like `top`
    /// that takes the cursor keys, hides the cursor and paints from the top left.
    pub fn is_full_screen(&self) -> bool {
        self.grid.is_full_screen()
    }

    /// The cursor's row and column, from 0. `None` unless the output is plain lines: in a
    /// full-screen program, with a scrolling region, or in the middle of an escape sequence.
    pub(super) fn cursor_among_lines(&self) -> Option<(usize, usize)> {
        let is_plain = !self.is_full_screen()
            && self.grid.settings.region.is_none()
            && self.parser.state == ParserState::Ground;
        let cursor = self.grid.terminal.cursor();
        is_plain.then_some((cursor.row, cursor.col))
    }

    /// Whether there is a sign of a prompt: the cursor follows text on its row or is hidden, or
    /// the alternate screen is showing.
    pub fn shows_prompt(&self) -> bool {
        self.grid.is_alternate()
            || !self.grid.terminal.cursor().visible
            || self.grid.cells_before_cursor().iter().any(|cell| cell.char() != ' ')
    }

    /// What a person would see, as plain text.
    pub fn screen(&self) -> Screen {
        screen::read(&self.grid)
    }

    /// Output that gives a real terminal of the same size this screen, with its colours, cursor
    /// and modes, so that the job's further output can follow. It holds no queries or strings.
    pub fn repaint(&self) -> Vec<u8> {
        repaint::Repaint(&self.grid).to_string().into_bytes()
    }
}

impl fmt::Debug for Emulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emulator").field("size", &self.size()).finish_non_exhaustive()
    }
}
