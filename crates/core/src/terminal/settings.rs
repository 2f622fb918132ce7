//! What a program has set on its terminal, where avt ignores it or keeps it private.

use avt::Charset;
use avt::ansi::{AnsiMode, DecMode, Function};

use super::sequence::Sequence;
use super::style::Style;

/// The modes that change what a key or a paste sends.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Modes {
    /// Arrows, `Home` and `End` begin with `ESC O`.
    pub application_cursor: bool,
    /// The program wants pasted text marked as such.
    pub bracketed_paste: bool,
}

/// Mouse and focus reports, which only an attached person's terminal can produce.
pub(super) const REPORT_MODES: [u16; 7] = [1000, 1002, 1003, 1004, 1005, 1015, 1006];

/// The part that is saved and restored with the cursor.
#[derive(Clone, Copy, Default)]
pub(super) struct Drawing {
    pub style: Style,
    pub origin: bool,
    pub no_wrap: bool,
}

#[derive(Default)]
pub(super) struct Settings {
    pub drawing: Drawing,
    /// One for each of the primary and the alternate screen.
    saved: [Drawing; 2],
    /// The first and last row that scroll, from 1, unless all do.
    pub region: Option<(u16, u16)>,
    pub insert: bool,
    /// Whether G0 and G1 hold the line-drawing set.
    pub line_drawing: [bool; 2],
    pub shifted_out: bool,
    pub application_keypad: bool,
    /// In the order of [`REPORT_MODES`].
    pub reports: [bool; REPORT_MODES.len()],
}

impl Settings {
    /// Follows a function that avt is about to execute.
    pub fn follow(&mut self, function: &Function<'_>, alternate: bool, rows: u16) {
        let screen = usize::from(alternate);
        match function {
            Function::Sgr(ops) => {
                ops.as_slice().iter().for_each(|&op| self.drawing.style.apply(op))
            }
            Function::Decsc | Function::Scosc => self.saved[screen] = self.drawing,
            Function::Decrc | Function::Scorc => self.drawing = self.saved[screen],
            Function::Decset(modes) => self.switch(modes.as_slice(), true, screen),
            Function::Decrst(modes) => self.switch(modes.as_slice(), false, screen),
            Function::Sm(modes) => self.insert |= modes.as_slice().contains(&AnsiMode::Insert),
            Function::Rm(modes) => self.insert &= !modes.as_slice().contains(&AnsiMode::Insert),
            Function::Gzd4(set) => self.line_drawing[0] = *set == Charset::Drawing,
            Function::G1d4(set) => self.line_drawing[1] = *set == Charset::Drawing,
            Function::So => self.shifted_out = true,
            Function::Si => self.shifted_out = false,
            &Function::Decstbm(top, bottom) => {
                let (top, bottom) = (top.max(1), if bottom == 0 { rows } else { bottom });
                if top < bottom && bottom <= rows {
                    self.region = Some((top, bottom)).filter(|&region| region != (1, rows));
                }
            }
            Function::Decstr => {
                self.saved[screen] = Drawing::default();
                *self = Self { saved: self.saved, reports: self.reports, ..Self::default() };
            }
            Function::Ris => *self = Self::default(),
            _ => {}
        }
    }

    fn switch(&mut self, modes: &[DecMode], on: bool, mut screen: usize) {
        for mode in modes {
            match (mode, on) {
                (DecMode::Origin, _) => self.drawing.origin = on,
                (DecMode::AutoWrap, _) => self.drawing.no_wrap = !on,
                (DecMode::AltScreenBuffer, _) => screen = usize::from(on),
                (DecMode::SaveCursor, true) => self.saved[screen] = self.drawing,
                (DecMode::SaveCursor, false) => self.drawing = self.saved[screen],
                (DecMode::SaveCursorAltScreenBuffer, true) => {
                    self.saved[screen] = self.drawing;
                    screen = 1;
                }
                (DecMode::SaveCursorAltScreenBuffer, false) => {
                    screen = 0;
                    self.drawing = self.saved[screen];
                }
                _ => {}
            }
        }
    }

    /// Follows the sequences for which avt has no function.
    pub fn follow_sequence(&mut self, sequence: Sequence<'_>) {
        match sequence {
            Sequence::Escape("=") => self.application_keypad = true,
            Sequence::Escape(">") => self.application_keypad = false,
            Sequence::Control { marker: "?", numbers, command: command @ ("h" | "l") } => {
                for mode in numbers.split(';').filter_map(|number| number.parse::<u16>().ok()) {
                    if let Some(index) = REPORT_MODES.iter().position(|&known| known == mode) {
                        self.reports[index] = command == "h";
                    }
                }
            }
            _ => {}
        }
    }
}
