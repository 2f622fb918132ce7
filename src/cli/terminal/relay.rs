//! Shows a job's raw output on the person's terminal, and undoes afterwards what it set there.
//!
//! The session's emulator has already answered the job's questions. If the person's terminal saw
//! them it would answer again, and the job would read that as typing. So questions are held back,
//! and so is whatever could not be undone: titles, palettes, the clipboard, keyboard protocols.

use crate::cli::output;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const ENQ: u8 = 0x05;
const CANCELS: [u8; 2] = [0x18, 0x1a];
/// Longer than any sequence that is passed on, links included.
const LONGEST: usize = 4096;

/// The private modes that a job may set and that are off in a shell: cursor keys, inverse video,
/// keypad, mouse and focus reports, bracketed paste.
const USUALLY_OFF: [u16; 14] =
    [1, 5, 9, 66, 1000, 1001, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004];
const ORIGIN: u16 = 6;
const SCREENS: [u16; 3] = [47, 1047, 1049];
/// Wrapping, the visible cursor, the saved cursor and synchronized output.
const OTHER_MODES: [u16; 4] = [7, 25, 1048, 2026];
/// Replace mode, wrapping, the cursor and its shape, the keypad, character sets and colours.
const PLAIN: &str = "\x1b[4l\x1b[?2026l\x1b[?7h\x1b[?25h\x1b[0 q\x1b>\x1b(B\x1b)B\x0f\x1b[0m";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    Control,
    /// In an operating system command, a device control string or the like.
    String,
    StringEscape,
}

/// A filter for one job's output. Dropping it puts the terminal on stdout back in order.
#[derive(Debug, Default)]
pub struct Relay {
    state: State,
    sequence: Vec<u8>,
    /// The mode that switched to the alternate screen.
    alternate: Option<u16>,
    origin: bool,
    has_passed_sequence: bool,
}

impl Relay {
    /// What of these bytes to show. A sequence that they leave unfinished waits for the next.
    pub fn filter(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut shown = Vec::with_capacity(bytes.len());
        bytes.iter().for_each(|&byte| self.step(byte, &mut shown));
        shown
    }

    fn step(&mut self, byte: u8, shown: &mut Vec<u8>) {
        use State::*;
        self.state = match (self.state, byte) {
            (Text, ENQ) => Text,
            (String, ESC) => StringEscape,
            (String, BEL) | (StringEscape, b'\\') => {
                self.end_string(shown);
                Text
            }
            (StringEscape, _) => {
                self.sequence.clear();
                self.state = Escape;
                return self.step(byte, shown);
            }
            (_, ESC) => {
                self.sequence.clear();
                Escape
            }
            (_, byte) if CANCELS.contains(&byte) => Text,
            (Escape | Control, ENQ) => self.state,
            (Text, _) | (Escape | Control, ..0x20) => {
                shown.push(byte);
                self.state
            }
            (Escape | Control, 0x7f..) => Text,
            (Escape, b'[') if self.sequence.is_empty() => Control,
            (Escape, b']' | b'P' | b'X' | b'^' | b'_') if self.sequence.is_empty() => {
                self.hold(byte);
                String
            }
            (Escape, 0x30..) => {
                self.end_escape(byte, shown);
                Text
            }
            (Control, 0x40..) => {
                self.end_control(byte, shown);
                Text
            }
            (Escape | Control | String, _) => {
                self.hold(byte);
                self.state
            }
        };
    }

    fn hold(&mut self, byte: u8) {
        if self.sequence.len() < LONGEST {
            self.sequence.push(byte);
        }
    }

    fn pass(&mut self, opening: &[u8], closing: &[u8], shown: &mut Vec<u8>) {
        if self.sequence.len() < LONGEST {
            shown.extend([opening, &self.sequence, closing].into_iter().flatten());
            self.has_passed_sequence = true;
        }
    }

    fn end_string(&mut self, shown: &mut Vec<u8>) {
        if self.sequence.starts_with(b"]8;") && !self.sequence.iter().any(u8::is_ascii_control) {
            self.pass(b"\x1b", b"\x1b\\", shown);
        }
    }

    fn end_escape(&mut self, last: u8, shown: &mut Vec<u8>) {
        match (&self.sequence[..], last) {
            ([], b'Z') => return,
            ([], b'c') => (self.alternate, self.origin) = (None, false),
            _ => {}
        }
        self.pass(b"\x1b", &[last], shown);
    }

    fn end_control(&mut self, last: u8, shown: &mut Vec<u8>) {
        let marker = self.sequence.first().copied().filter(|byte| b"<=>?".contains(byte));
        let intermediate = self.sequence.last().copied().filter(|byte| *byte < 0x30);
        let draws = match (marker, intermediate, last) {
            (Some(b'?'), None, b'h' | b'l') => return self.switch(last == b'h', shown),
            (None, None, b'h' | b'l') => self.sequence == b"4",
            // Attributes, status reports, window operations, line parameters and printing.
            (None, None, b'c' | b'n' | b't' | b'x' | b'i') => false,
            (None, None, _) | (Some(b'?'), None, b'J' | b'K') => true,
            // The cursor's shape, and a soft reset.
            (None, Some(b' '), b'q') | (None, Some(b'!'), b'p') => true,
            _ => false,
        };
        if draws {
            self.pass(b"\x1b[", &[last], shown);
        }
    }

    fn switch(&mut self, on: bool, shown: &mut Vec<u8>) {
        let numbers = String::from_utf8_lossy(&self.sequence[1..]).into_owned();
        for mode in numbers.split(';').filter_map(|number| number.parse().ok()) {
            if SCREENS.contains(&mode) {
                self.alternate = on.then_some(mode);
            } else if mode == ORIGIN {
                self.origin = on;
            } else if !USUALLY_OFF.contains(&mode) && !OTHER_MODES.contains(&mode) {
                continue;
            }
            shown.extend(format!("\x1b[?{mode}{}", if on { 'h' } else { 'l' }).bytes());
            self.has_passed_sequence = true;
        }
    }

    /// What takes the terminal back to the state that a shell expects, with the cursor in place.
    fn undo(&mut self) -> String {
        if !std::mem::take(&mut self.has_passed_sequence) {
            return String::new();
        }
        // Leaving a screen that was not entered would move the cursor.
        let screen = self.alternate.map(|mode| format!("\x1b[?{mode}l")).unwrap_or_default();
        // So do resetting the origin and the scroll region.
        let region = if self.origin { "\x1b[?6l\x1b[r\x1b[999H" } else { "\x1b7\x1b[r\x1b8" };
        let modes: String = USUALLY_OFF.iter().map(|mode| format!("\x1b[?{mode}l")).collect();
        format!("\x1b]8;;\x1b\\{screen}{region}{modes}{PLAIN}")
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = output::print(self.undo());
    }
}

#[cfg(test)]
mod tests {
    use jobwarden::Size;
    use jobwarden_core::terminal::Emulator;
    use proptest::prelude::*;

    use super::*;

    const PIECES: &[&str] = &[
        "text",
        "é",
        "\r\n",
        "\x1b",
        "\x1b[",
        "\x1b]",
        "\x1bP",
        "\x1b\\",
        "\x07",
        "\x18",
        "?",
        ">",
        "6",
        "n",
        "c",
        "Z",
        ";",
        "11;?",
        "$p",
        "\x1b[6n",
        "\x1b[c",
        "\x1b[18t",
        "\x1b[31m",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b[?1;2004h",
        "\x1b[?1002h",
        "\x1b[?25l",
        "\x1b[2;5r",
        "\x1b(0",
        "\x1b=",
        "\x1b[4h",
        "\x1b[?6h",
        "\x1b[?7l",
        "\x1b7",
        "\x1b8",
    ];

    fn output() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(PIECES), 0..30)
            .prop_map(|all| all.concat().into())
    }

    /// The output as shown when it arrives in parts of `step` bytes, and what undoes it.
    fn relayed(output: &[u8], step: usize) -> (Vec<u8>, String) {
        let mut relay = Relay::default();
        (output.chunks(step).flat_map(|part| relay.filter(part)).collect(), relay.undo())
    }

    fn terminal_after(mut bytes: &[u8]) -> Emulator {
        let mut terminal = Emulator::new(Size::default());
        while !bytes.is_empty() {
            bytes = &bytes[terminal.feed(bytes)..];
        }
        terminal
    }

    #[test]
    fn drawing_and_links_pass_unchanged() {
        let drawing = "\x1b[1;38;5;9mé\x1b[2J\x1b[3;4H\x1b(0q\x1b]8;;file:///a\x1b\\a\r\n\x1b[?25l";
        assert_eq!(relayed(drawing.as_bytes(), 1).0, drawing.as_bytes());
    }

    #[test]
    fn titles_the_clipboard_and_keyboard_protocols_are_held_back() {
        let output = b"a\x1b]0;title\x07\x1b]52;c;eA==\x1b\\\x1b[>1u\x1b[>4;2m\x1b[?2048hb";
        assert_eq!(relayed(output, 3), (b"ab".to_vec(), String::new()));
    }

    proptest! {
        #[test]
        fn no_question_gets_through_however_the_output_is_cut(output in output(), step in 1..9_usize) {
            let (shown, _) = relayed(&output, step);
            prop_assert_eq!(&shown, &relayed(&output, usize::MAX).0);
            prop_assert_eq!(terminal_after(&shown).take_answers(), b"");
        }

        #[test]
        fn every_mode_is_undone(output in output()) {
            let (shown, undo) = relayed(&output, 5);
            let after = terminal_after(&[&shown, undo.as_bytes(), b"\x1b[H\x1b[2J"].concat());
            let text = |terminal: Emulator| String::from_utf8(terminal.repaint()).unwrap();
            prop_assert_eq!(text(after), text(terminal_after(b"")));
        }
    }
}
