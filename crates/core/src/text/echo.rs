//! Tells the echo of a send from the answer to it.
//!
//! Lines are compared without their white space, which editors add to indent and to wrap.

use super::Pattern;
use super::line::Line;
use super::reader::Stop;
use super::token::{Move, SCREEN_MAX};

/// An echo that has not come after this much other text is no longer expected.
const PATIENCE: usize = 256 * 1024;

/// A redrawn line that holds this many characters of what was sent is taken for its echo.
const SCRAP: usize = 12;

/// The longest prompt that is recognised without having been seen.
const PROMPT_MAX: usize = 200;

/// How the prompts of shells, interpreters and debuggers end.
const PROMPT_ENDS: [&str; 11] = [">", "$", "#", "%", "❯", "›", "»", "...", "...:", "]:", "db)"];

#[derive(Debug)]
pub(super) struct Echo {
    /// The unfinished line at the time of the send.
    prompt: String,
    bare_prompt: String,
    /// The cursor is still on the prompt's line.
    at_prompt: bool,
    /// The lines that were sent, each followed by a newline.
    sent: String,
    /// The last of them was sent without one, so the answer may share its line.
    open_ended: bool,
    /// The offset in `sent` of the line whose echo comes next.
    next: usize,
    /// The same for a second echo. Text typed ahead of a prompt is shown by the terminal, and then
    /// again by the line editor that reads it.
    again: Option<usize>,
    patience: usize,
}

impl Echo {
    pub fn new(prompt: &str, echo: &str) -> Self {
        let mut sent = String::new();
        for line in echo.split(['\n', '\r']).map(bare).filter(|line| !line.is_empty()) {
            sent.push_str(&line);
            sent.push('\n');
        }
        Self {
            prompt: prompt.to_owned(),
            bare_prompt: bare(prompt),
            at_prompt: true,
            sent,
            open_ended: !echo.ends_with(['\n', '\r']),
            next: 0,
            again: prompt.is_empty().then_some(0),
            patience: PATIENCE,
        }
    }

    pub fn is_over(&self) -> bool {
        let pending = self.again.unwrap_or(self.next) < self.sent.len();
        !self.at_prompt && (!pending || self.patience == 0)
    }

    /// The part of a finished line that is neither prompt nor echo.
    pub fn answer<'a>(&mut self, line: &'a Line, stop: Stop, pattern: &Pattern) -> Option<&'a str> {
        let answer = self.judge(line, stop, pattern);
        self.patience = self.patience.saturating_sub(answer.map_or(0, |text| text.len() + 1));
        self.at_prompt = false;
        // An editor that goes back up is about to draw those lines again.
        if let Stop::Move(Move::Up { rows, .. }) = stop
            && self.next < self.sent.len()
        {
            let above = self.sent[..self.next].rmatch_indices('\n').nth(rows);
            self.next = above.map_or(0, |(newline, _)| newline + 1);
            self.again = None;
        }
        answer
    }

    /// The same for a line that may yet grow, and so may be part of the echo.
    pub fn answer_so_far<'a>(&self, line: &'a Line, pattern: &Pattern) -> Option<&'a str> {
        let text = self.past_prompt(line)?;
        let shown = bare(text);
        let expected = self.line_at(self.next);
        let mut splits = shown.char_indices().map(|(at, _)| shown.split_at(at)).take(PROMPT_MAX);
        let is_echo = splits
            .any(|(prompt, typed)| expected.starts_with(typed) && self.is_prompt(prompt))
            || self.prompt_before(&shown, expected).is_some()
            || (line.redrawn && holds_scrap(&shown, expected))
            || self.is_second_echo(&shown);
        (!is_echo).then(|| self.past_open_end(text, pattern).unwrap_or(text))
    }

    fn judge<'a>(&mut self, line: &'a Line, stop: Stop, pattern: &Pattern) -> Option<&'a str> {
        let text = self.past_prompt(line)?;
        let shown = bare(text);
        let expected = self.line_at(self.next);
        let after = self.next + expected.len() + 1;
        let prompt = self.prompt_before(&shown, expected);
        let moved = matches!(stop, Stop::Move(_));
        if stop == Stop::Full && expected.starts_with(&shown) {
            self.next += shown.len();
            self.again = None;
        } else if prompt.is_some() || ((line.redrawn || moved) && holds_scrap(&shown, expected)) {
            if prompt != Some("") {
                self.again = None;
            }
            if !moved {
                self.next = after;
            }
        } else if self.is_second_echo(&shown) {
            self.again = self.again.map(|at| at + self.line_at(at).len() + 1);
        } else if let Some(rest) = self.past_open_end(text, pattern) {
            self.next = after;
            return Some(rest);
        } else {
            return Some(text);
        }
        None
    }

    fn line_at(&self, offset: usize) -> &str {
        self.sent[offset..].lines().next().unwrap_or_default()
    }

    /// The line without the answered prompt, unless it holds nothing else.
    fn past_prompt<'a>(&self, line: &'a Line) -> Option<&'a str> {
        let text = line.text();
        if !self.at_prompt {
            return Some(text);
        }
        if text.trim_end() == self.prompt.trim_end() {
            return None;
        }
        Some(text.strip_prefix(&self.prompt).filter(|_| !line.redrawn).unwrap_or(text))
    }

    /// If `shown` is `expected` after a prompt or after nothing, that prompt.
    fn prompt_before<'a>(&self, shown: &'a str, expected: &str) -> Option<&'a str> {
        let before = shown.strip_suffix(expected).filter(|_| !expected.is_empty())?;
        self.is_prompt(before).then_some(before)
    }

    fn is_prompt(&self, text: &str) -> bool {
        let looks_like_one =
            text.len() <= PROMPT_MAX && PROMPT_ENDS.iter().any(|end| text.ends_with(end));
        text.is_empty() || text == self.bare_prompt || looks_like_one
    }

    fn is_second_echo(&self, shown: &str) -> bool {
        let prompt = self
            .again
            .filter(|&at| at < self.next)
            .and_then(|at| self.prompt_before(shown, self.line_at(at)));
        prompt.is_some_and(|prompt| !prompt.is_empty())
    }

    /// What to try of a line that starts with the echo of text sent without a newline.
    fn past_open_end<'a>(&self, text: &'a str, pattern: &Pattern) -> Option<&'a str> {
        let expected = self.line_at(self.next);
        if !self.open_ended || self.next + expected.len() + 1 != self.sent.len() {
            return None;
        }
        let mut rest = text;
        for c in expected.chars() {
            rest = rest.trim_start().strip_prefix(c)?;
        }
        // If no echo came, the answer itself starts that way: `yes` after `y`.
        let echo = &text[..text.len() - rest.len()];
        Some(if pattern.is_match(rest) || pattern.is_match(echo) { rest } else { text })
    }
}

/// `text` without white space, and with control characters as a terminal echoes them.
fn bare(text: &str) -> String {
    let mut bare = String::with_capacity(text.len());
    for c in text.chars().filter(|c| !c.is_whitespace()) {
        if c.is_ascii_control() {
            bare.extend(['^', char::from(c as u8 ^ 0x40)]);
        } else {
            bare.push(c);
        }
    }
    bare
}

/// An editor wraps a long line with carriage returns, which leave only scraps of it in one line.
fn holds_scrap(shown: &str, expected: &str) -> bool {
    let expected = expected.as_bytes();
    let len = expected.len().min(2 * SCREEN_MAX);
    let ends = [&expected[..len], &expected[expected.len() - len..]];
    let mut scraps = shown.as_bytes().windows(SCRAP).take(SCREEN_MAX);
    scraps.any(|scrap| ends.iter().any(|end| memchr::memmem::find(end, scrap).is_some()))
}
