//! Splits raw bytes into text, line edits and cursor moves.

use super::{inert, plain};

/// The longest escape sequence. The body of a longer one shows as text, so a stray introducer
/// cannot hold output back for long.
pub(super) const ESCAPE_MAX: usize = 4096;

/// No terminal of a job has more rows or columns.
pub(super) const SCREEN_MAX: usize = 500;

/// Text is taken in runs of this size, so that invalid bytes do not make each run look far ahead.
const RUN_MAX: usize = 512;

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Text(&'a str),
    /// The visible form of something that is not text.
    StandIn(char),
    /// A mark that would reorder or break the text around it. It is shown as an escape.
    Mark(char),
    Newline,
    Edit(Edit),
    Move(Move),
    /// A colour, a title, a mode.
    Invisible,
}

/// A change within the cursor's line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Edit {
    Column(usize),
    Left(usize),
    Right(usize),
    EraseRight,
    EraseLeft,
    EraseLine,
    EraseBelow,
    Blank(usize),
    Delete(usize),
    Insert(usize),
    Save,
    Restore,
}

/// The cursor leaves its line. With `home` it also goes to the first column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    Up {
        rows: usize,
        home: bool,
    },
    Down {
        rows: usize,
        home: bool,
    },
    Elsewhere,
    /// To the alternate screen, which full-screen programs draw on, or back from it.
    Screen {
        alternate: bool,
    },
}

/// The first token of `bytes` and its length, or `None` if it is not all there yet. `closed` says
/// that nothing can follow these bytes.
pub(super) fn first(bytes: &[u8], closed: bool) -> Option<(Token<'_>, usize)> {
    let token = match *bytes.first()? {
        b'\n' => Token::Newline,
        b'\r' => Token::Edit(Edit::Column(0)),
        0x08 => Token::Edit(Edit::Left(1)),
        ESC => return escape(bytes).or(closed.then_some((Token::Invisible, bytes.len()))),
        byte if byte.is_ascii_control() && byte != b'\t' => Token::StandIn(inert::picture(byte)),
        _ => return text(bytes, closed),
    };
    Some((token, 1))
}

fn text(bytes: &[u8], closed: bool) -> Option<(Token<'_>, usize)> {
    let replaced = |len| Some((Token::StandIn(char::REPLACEMENT_CHARACTER), len));
    match bytes {
        [0xc2, 0x80..=0x9f, ..] => return replaced(2),
        // Most bytes of binary output are told from text here, without a look at what follows.
        [0x80..=0xc1 | 0xf5..=0xff, ..] | [0xc2..=0xf4, 0..=0x7f | 0xc0..=0xff, ..] => {
            return replaced(1);
        }
        _ => {}
    }
    let rest = &bytes[1..bytes.len().min(RUN_MAX)];
    let run = &bytes[..1 + plain::printable_len(rest)];
    match str::from_utf8(run) {
        Ok(text) => Some(up_to_mark(text)),
        Err(error) if error.valid_up_to() > 0 => {
            str::from_utf8(&run[..error.valid_up_to()]).ok().map(up_to_mark)
        }
        Err(error) => match error.error_len() {
            Some(len) => replaced(len),
            None if closed || run.len() < bytes.len() => replaced(run.len()),
            None => None,
        },
    }
}

fn up_to_mark(text: &str) -> (Token<'_>, usize) {
    match inert::first_mark(text) {
        Some((0, mark)) => (Token::Mark(mark), mark.len_utf8()),
        Some((len, _)) => (Token::Text(&text[..len]), len),
        None => (Token::Text(text), text.len()),
    }
}

fn escape(bytes: &[u8]) -> Option<(Token<'static>, usize)> {
    let seen = &bytes[..bytes.len().min(ESCAPE_MAX)];
    let token = match *seen.get(1)? {
        b'[' => control_sequence(seen),
        b']' | b'P' | b'X' | b'^' | b'_' => control_string(seen),
        0x20..=0x2f => seen[2..].iter().position(|byte| !matches!(byte, 0x20..=0x2f)).map(|n| {
            let has_final = matches!(seen[2 + n], 0x30..=0x7e);
            (Token::Invisible, 2 + n + usize::from(has_final))
        }),
        b'7' => Some((Token::Edit(Edit::Save), 2)),
        b'8' => Some((Token::Edit(Edit::Restore), 2)),
        b'M' => Some((Token::Move(Move::Up { rows: 1, home: false }), 2)),
        b'D' => Some((Token::Move(Move::Down { rows: 1, home: false }), 2)),
        b'E' => Some((Token::Move(Move::Down { rows: 1, home: true }), 2)),
        b'c' => Some((Token::Move(Move::Elsewhere), 2)),
        0x30..=0x7e => Some((Token::Invisible, 2)),
        _ => Some((Token::Invisible, 1)),
    };
    token.or((seen.len() == ESCAPE_MAX).then_some((Token::Invisible, 2)))
}

/// A title, a link or an image. Its `ESC \` terminator is left to be a token of its own.
fn control_string(bytes: &[u8]) -> Option<(Token<'static>, usize)> {
    let end = 2 + memchr::memchr3(BEL, ESC, b'\n', &bytes[2..])?;
    Some((Token::Invisible, end + usize::from(bytes[end] == BEL)))
}

fn control_sequence(bytes: &[u8]) -> Option<(Token<'static>, usize)> {
    let end = 2 + bytes[2..].iter().position(|byte| !matches!(byte, 0x20..=0x3f))?;
    Some(match bytes[end] {
        b'm' => (Token::Invisible, end + 1),
        action @ 0x40..=0x7e => (command(&bytes[2..end], action), end + 1),
        _ => (Token::Invisible, end),
    })
}

fn command(parameters: &[u8], action: u8) -> Token<'static> {
    if let (b"?1049" | b"?1047" | b"?47", b'h' | b'l') = (parameters, action) {
        return Token::Move(Move::Screen { alternate: action == b'h' });
    }
    if !parameters.iter().all(|byte| matches!(byte, b'0'..=b'9' | b';')) {
        return Token::Invisible;
    }
    let number = parameters
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .fold(0, |number, digit| (number * 10 + usize::from(digit - b'0')).min(SCREEN_MAX));
    let count = number.max(1);
    Token::Edit(match (action, number) {
        (b'A' | b'F', _) => return Token::Move(Move::Up { rows: count, home: action == b'F' }),
        (b'B' | b'E', _) => return Token::Move(Move::Down { rows: count, home: action == b'E' }),
        (b'H' | b'f' | b'd', _) | (b'J', 2) => return Token::Move(Move::Elsewhere),
        (b'C', _) => Edit::Right(count),
        (b'D', _) => Edit::Left(count),
        (b'G' | b'`', _) => Edit::Column(count - 1),
        (b'J', 0) => Edit::EraseBelow,
        (b'K', 0) => Edit::EraseRight,
        (b'J' | b'K', 1) => Edit::EraseLeft,
        (b'K', 2) => Edit::EraseLine,
        (b'X', _) => Edit::Blank(count),
        (b'P', _) => Edit::Delete(count),
        (b'@', _) => Edit::Insert(count),
        (b's', 0) => Edit::Save,
        (b'u', 0) => Edit::Restore,
        _ => return Token::Invisible,
    })
}
