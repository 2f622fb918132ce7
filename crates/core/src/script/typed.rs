//! What has been typed to a job since the last Enter, which a shell there would run as one line.

use crate::terminal::Modes;
use crate::{Input, Signal};

/// A line that grows past this counts as entered, so that no more has to be remembered.
const MOST_BYTES: usize = 64 << 10;

/// The unfinished line of one job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TypedLine(String);

impl TypedLine {
    /// Whether nothing has been typed since the last Enter.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a send, and gives the lines that it finishes, unless they are blank.
    ///
    /// On a terminal, Backspace, Ctrl+U and Ctrl+C edit the line. Other keys stay in it as control
    /// characters, since only the program knows what it makes of them.
    pub fn add(&mut self, input: &Input, is_terminal: bool) -> Option<String> {
        let mut bytes = input.text.clone();
        bytes.extend(input.keys.iter().flat_map(|key| key.for_terminal(Modes::default())));
        let mut entered = String::new();
        // A shell may drop its line at this signal, so the part so far must stand by itself.
        if input.signal == Some(Signal::Int) {
            self.enter(&mut entered);
        }
        for typed in String::from_utf8_lossy(&bytes).chars() {
            match typed {
                '\n' | '\r' if self.is_continued() => self.0.push('\n'),
                '\n' | '\r' | '\x04' => self.enter(&mut entered),
                '\x7f' | '\x08' if is_terminal => _ = self.0.pop(),
                '\x15' | '\x03' if is_terminal => self.0.clear(),
                other => self.0.push(other),
            }
        }
        if input.eof || self.0.len() > MOST_BYTES {
            self.enter(&mut entered);
        }
        Some(entered.trim().to_owned()).filter(|lines| !lines.is_empty())
    }

    fn is_continued(&self) -> bool {
        self.0.chars().rev().take_while(|typed| *typed == '\\').count() % 2 == 1
    }

    fn enter(&mut self, entered: &mut String) {
        entered.extend(self.0.drain(..).chain(['\n']));
    }
}
