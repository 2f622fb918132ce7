//! Named keys, and the bytes that xterm sends for them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Modes;
use super::sequence::ESC;
use crate::{Error, ErrorKind, Result};

/// One key press, such as `Enter`, `q`, `Ctrl+C` or `Shift+Tab`.
///
/// Names are read in any letter case. A lone character keeps its case; after `Ctrl+` or `Alt+`, a
/// capital takes `Shift+`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key {
    code: Code,
    modifiers: u8,
}

/// What a key means to a job whose stdin is a pipe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PipeKey {
    /// Bytes to write.
    Bytes(Vec<u8>),
    /// SIGINT to the job.
    Interrupt,
    /// The end of its stdin.
    Eof,
}

// The sum of these, plus one, is xterm's modifier parameter.
const SHIFT: u8 = 1;
const ALT: u8 = 2;
const CTRL: u8 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Code {
    Char(char),
    /// `ESC [` and this letter, or `ESC O` in application cursor mode.
    Cursor(char),
    /// `ESC O` and this letter.
    Function(char),
    /// `ESC [`, this number and `~`.
    Numbered(u8),
}

/// The first name of a key is the one that it is shown by.
const NAMES: &[(&str, Code)] = &[
    ("Enter", Code::Char('\r')),
    ("Tab", Code::Char('\t')),
    ("Escape", Code::Char('\x1b')),
    ("Backspace", Code::Char('\x7f')),
    ("Space", Code::Char(' ')),
    ("Up", Code::Cursor('A')),
    ("Down", Code::Cursor('B')),
    ("Right", Code::Cursor('C')),
    ("Left", Code::Cursor('D')),
    ("Home", Code::Cursor('H')),
    ("End", Code::Cursor('F')),
    ("Insert", Code::Numbered(2)),
    ("Delete", Code::Numbered(3)),
    ("PageUp", Code::Numbered(5)),
    ("PageDown", Code::Numbered(6)),
    ("F1", Code::Function('P')),
    ("F2", Code::Function('Q')),
    ("F3", Code::Function('R')),
    ("F4", Code::Function('S')),
    ("F5", Code::Numbered(15)),
    ("F6", Code::Numbered(17)),
    ("F7", Code::Numbered(18)),
    ("F8", Code::Numbered(19)),
    ("F9", Code::Numbered(20)),
    ("F10", Code::Numbered(21)),
    ("F11", Code::Numbered(23)),
    ("F12", Code::Numbered(24)),
    ("Return", Code::Char('\r')),
    ("Esc", Code::Char('\x1b')),
    ("Del", Code::Numbered(3)),
    ("PgUp", Code::Numbered(5)),
    ("PgDn", Code::Numbered(6)),
    ("ArrowUp", Code::Cursor('A')),
    ("ArrowDown", Code::Cursor('B')),
    ("ArrowRight", Code::Cursor('C')),
    ("ArrowLeft", Code::Cursor('D')),
];

const MODIFIERS: &[(&str, u8)] = &[
    ("Ctrl", CTRL),
    ("Control", CTRL),
    ("C", CTRL),
    ("Alt", ALT),
    ("Meta", ALT),
    ("M", ALT),
    ("Shift", SHIFT),
    ("S", SHIFT),
];

/// Keys whose shifted character differs between keyboards.
const UNSHIFTED: &str = "0123456789`-=[]\\;',./";

const VALID: &str = "a key is Enter, Tab, Escape, Backspace, Delete, Insert, Space, Up, Down, Left, \
    Right, Home, End, PageUp, PageDown, F1 to F12 or one character, with any of Ctrl+, Alt+ and \
    Shift+ before it; send anything longer as text";

impl Key {
    /// The bytes that xterm sends for this key in these modes.
    pub fn for_terminal(&self, modes: Modes) -> Vec<u8> {
        let parameter = self.modifiers + 1;
        match (self.code, self.modifiers) {
            (Code::Char(ch), _) => return self.character(ch),
            (Code::Cursor(letter), 0) if !modes.application_cursor => format!("\x1b[{letter}"),
            (Code::Cursor(letter) | Code::Function(letter), 0) => format!("\x1bO{letter}"),
            (Code::Cursor(letter) | Code::Function(letter), _) => {
                format!("\x1b[1;{parameter}{letter}")
            }
            (Code::Numbered(number), 0) => format!("\x1b[{number}~"),
            (Code::Numbered(number), _) => format!("\x1b[{number};{parameter}~"),
        }
        .into_bytes()
    }

    /// What the key does on a pipe: `Enter` is a newline, `Ctrl+C` interrupts, `Ctrl+D` ends the
    /// input, and any other sends what it would on a terminal.
    pub fn for_pipe(&self) -> PipeKey {
        let bytes = self.for_terminal(Modes::default());
        match bytes[..] {
            [0x03] => PipeKey::Interrupt,
            [0x04] => PipeKey::Eof,
            [b'\r'] if self.code == Code::Char('\r') => PipeKey::Bytes(vec![b'\n']),
            _ => PipeKey::Bytes(bytes),
        }
    }

    fn character(&self, ch: char) -> Vec<u8> {
        let mut bytes = if self.has(ALT) { vec![ESC] } else { Vec::new() };
        match control_code(ch) {
            _ if ch == '\t' && self.has(SHIFT) => bytes.extend(b"\x1b[Z"),
            Some(code) if self.has(CTRL) => bytes.push(code),
            _ if self.has(SHIFT) => bytes.extend(ch.to_uppercase().to_string().bytes()),
            _ => bytes.extend(ch.to_string().bytes()),
        }
        bytes
    }

    fn has(&self, modifier: u8) -> bool {
        self.modifiers & modifier != 0
    }
}

/// The byte that a character sends with Ctrl held.
fn control_code(ch: char) -> Option<u8> {
    Some(match ch {
        'a'..='z' | '@'..='_' | '\0'..='\x1f' => ch as u8 & 0x1f,
        ' ' | '2' => 0,
        '3'..='7' => ch as u8 - b'3' + ESC,
        '/' | '-' => 0x1f,
        '?' | '8' => 0x7f,
        '\x7f' => 0x08,
        _ => return None,
    })
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, value)| value)
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            let shown: String = name.chars().take(40).collect();
            Err(ErrorKind::InvalidArgument.error(format!("cannot send the key {shown:?}: {cause}")))
        };
        let (mut rest, mut modifiers) = (name, 0);
        while let Some((prefix, after)) = rest.split_once(['+', '-'])
            && let Some(modifier) = look_up(MODIFIERS, prefix)
            && modifiers & modifier == 0
        {
            (rest, modifiers) = (after, modifiers | modifier);
        }
        let code = match (look_up(NAMES, rest), rest.parse::<char>()) {
            (Some(code), _) => code,
            (_, Ok(ch)) if modifiers == 0 => Code::Char(ch),
            (_, Ok(ch)) => Code::Char(ch.to_ascii_lowercase()),
            _ => return refuse(VALID),
        };
        match code {
            Code::Char(ch) if modifiers & CTRL != 0 && control_code(ch).is_none() => refuse(
                "a terminal has no code for it; Ctrl+ goes with a letter, a named key or one of \
                 @ [ \\ ] ^ _ / ?",
            ),
            Code::Char(ch) if modifiers & (CTRL | SHIFT) == SHIFT && UNSHIFTED.contains(ch) => {
                refuse("what it types depends on the keyboard; give that character itself")
            }
            _ => Ok(Self { code, modifiers }),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (modifier, prefix) in [(CTRL, "Ctrl+"), (ALT, "Alt+"), (SHIFT, "Shift+")] {
            if self.has(modifier) {
                f.write_str(prefix)?;
            }
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (None, Code::Char(ch)) if self.has(CTRL) => write!(f, "{}", ch.to_ascii_uppercase()),
            (None, Code::Char(ch)) => write!(f, "{ch}"),
            (named, _) => f.write_str(named.map_or("", |(name, _)| name)),
        }
    }
}

impl TryFrom<String> for Key {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}
