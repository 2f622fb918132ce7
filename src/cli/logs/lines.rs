//! Cleans raw output line by line as it arrives.

use chrono::{DateTime, Local, SecondsFormat, Utc};
use jobwarden_core::text::{Pattern, clean};

/// A line that grows past this is printed in parts.
const LONGEST: usize = 1 << 20;

pub struct Lines {
    pattern: Option<Pattern>,
    timestamps: bool,
    /// Whether text that has been printed can be taken back.
    on_terminal: bool,
    /// The line that has no end yet, and when it began.
    pending: Vec<u8>,
    began: DateTime<Utc>,
    /// What has been printed of it.
    shown: String,
    /// Whether its first parts have been printed and forgotten.
    is_continued: bool,
}

impl Lines {
    pub fn new(pattern: Option<Pattern>, timestamps: bool, on_terminal: bool) -> Self {
        let (pending, began, shown) = Default::default();
        Self { pattern, timestamps, on_terminal, pending, began, shown, is_continued: false }
    }

    /// The text to print for these bytes.
    pub fn push(&mut self, mut bytes: &[u8], time: DateTime<Utc>) -> String {
        let mut text = String::new();
        while !bytes.is_empty() {
            let is_newline = |byte: &u8| *byte == b'\n';
            let one_by_one = self.timestamps || self.pattern.is_some() || !self.shown.is_empty();
            let end = if one_by_one {
                bytes.iter().position(is_newline)
            } else {
                bytes.iter().rposition(is_newline)
            };
            let (part, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            if self.pending.is_empty() {
                self.began = time;
            }
            self.pending.extend(part);
            if end.is_some() {
                text += &self.finish();
            } else if self.pending.len() > LONGEST {
                text += &self.overflow();
            }
            bytes = rest;
        }
        text
    }

    /// The unfinished line as it stands.
    pub fn pending_text(&self) -> String {
        // The last character may not be whole yet.
        self.stamped(clean(&self.pending).trim_end_matches('\u{fffd}'))
    }

    /// The text that shows the unfinished line as it stands.
    pub fn unfinished(&mut self) -> String {
        // A pipe gets a line that is being redrawn in its last state only.
        let is_redrawn = !self.on_terminal && self.pending.contains(&b'\r');
        if self.pattern.is_some() || is_redrawn {
            return String::new();
        }
        let line = self.pending_text();
        let text = self.replacing_shown(&line);
        self.shown = line;
        text
    }

    /// The text that completes the line, as no more of it will come.
    pub fn finish(&mut self) -> String {
        let mut line = clean(&std::mem::take(&mut self.pending));
        if let Some(pattern) = &self.pattern {
            let bare = line.strip_suffix('\n').unwrap_or(&line);
            line = if !line.is_empty() && pattern.is_match(bare) {
                format!("{bare}\n")
            } else {
                String::new()
            };
        }
        let text = self.replacing_shown(&self.stamped(&line));
        (self.shown, self.is_continued) = (String::new(), false);
        text
    }

    fn overflow(&mut self) -> String {
        let starts_character = |at: &usize| self.pending[*at] & 0xc0 != 0x80;
        let length = self.pending.len();
        let rest =
            self.pending.split_off((length - 4..length).rfind(starts_character).unwrap_or(length));
        let text = self.finish();
        (self.pending, self.is_continued) = (rest, self.pattern.is_none());
        text
    }

    fn stamped(&self, line: &str) -> String {
        if !self.timestamps || self.is_continued || line.is_empty() {
            return line.into();
        }
        format!(
            "{} {line}",
            self.began.with_timezone(&Local).to_rfc3339_opts(SecondsFormat::Millis, true)
        )
    }

    fn replacing_shown(&self, line: &str) -> String {
        match line.strip_prefix(&self.shown) {
            Some(rest) => rest.into(),
            None if self.on_terminal => format!("\r\x1b[K{line}"),
            None => format!("\n{line}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_prompt_is_shown_once_and_its_answer_follows_it() {
        let mut lines = Lines::new(None, false, false);
        assert_eq!(lines.push(b"one\nname: ", Utc::now()), "one\n");
        assert_eq!([lines.unfinished(), lines.unfinished()], ["name: ", ""]);
        assert_eq!(lines.push(b"ada\nbye\n", Utc::now()), "ada\nbye\n");
    }

    #[test]
    fn an_endless_line_is_printed_whole_in_bounded_memory() {
        let (mut lines, line) = (Lines::new(None, false, false), "é".repeat(2 * LONGEST));
        let mut text = String::new();
        for part in line.as_bytes().chunks(65_537) {
            text += &lines.push(part, Utc::now());
            assert!(lines.pending.len() <= LONGEST);
        }
        assert!(text + &lines.finish() == line);
    }

    proptest! {
        #[test]
        fn the_text_does_not_depend_on_how_the_output_is_cut(raw in "([aé\n\r\x08]|\x1b\\[31m|\x1b\\[K){0,40}", step in 1..9_usize) {
            let mut lines = Lines::new(None, false, false);
            let text: String = raw.as_bytes().chunks(step).map(|part| lines.push(part, Utc::now())).collect();
            prop_assert_eq!(text + &lines.finish(), clean(raw.as_bytes()));
        }
    }
}
