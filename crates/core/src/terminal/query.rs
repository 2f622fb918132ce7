//! Answers the questions that programs put to a terminal.
//!
//! An answer becomes the job's input, so none repeats text that the output chose, and the title and
//! the clipboard are never reported.

use super::grid::Grid;
use super::sequence::Sequence;
use super::settings::REPORT_MODES;

/// A VT220 with colour.
const ATTRIBUTES: &str = "\x1b[?62;22c";
/// The pixels of a cell, for programs that wait to hear a size.
const CELL_WIDTH: u16 = 8;
const CELL_HEIGHT: u16 = 16;
const FOREGROUND: u8 = 7;
const BACKGROUND: u8 = 0;

pub(super) fn answer(sequence: Sequence<'_>, grid: &Grid) -> Option<String> {
    match sequence {
        Sequence::Escape("Z") => Some(ATTRIBUTES.into()),
        Sequence::Escape(_) => None,
        Sequence::Control { marker, numbers, command } => {
            let number = if numbers.is_empty() { 0 } else { numbers.parse().ok()? };
            control(marker, number, command, grid)
        }
        Sequence::System { body, terminator } => colours(body, terminator),
    }
}

fn control(marker: &str, number: u16, command: &str, grid: &Grid) -> Option<String> {
    let (cols, rows) = (grid.size.cols(), grid.size.rows());
    Some(match (marker, number, command) {
        ("", 0, "c") => ATTRIBUTES.into(),
        // A low version keeps vim from trying the extensions of a recent xterm.
        (">", 0, "c") => "\x1b[>1;10;0c".into(),
        ("=", 0, "c") => "\x1bP!|00000000\x1b\\".into(),
        (">", 0, "q") => concat!("\x1bP>|jobwarden(", env!("CARGO_PKG_VERSION"), ")\x1b\\").into(),
        ("", 5, "n") => "\x1b[0n".into(),
        ("" | "?", 6, "n") => {
            let (row, col) = grid.addressed_cursor();
            format!("\x1b[{marker}{row};{col}R")
        }
        ("", 14, "t") => format!("\x1b[4;{};{}t", rows * CELL_HEIGHT, cols * CELL_WIDTH),
        ("", 16, "t") => format!("\x1b[6;{CELL_HEIGHT};{CELL_WIDTH}t"),
        ("", 18 | 19, "t") => format!("\x1b[{};{rows};{cols}t", number - 10),
        ("" | "?", _, "$p") => {
            let state = mode(marker, number, grid).map_or(0, |set| if set { 1 } else { 2 });
            format!("\x1b[{marker}{number};{state}$y")
        }
        _ => return None,
    })
}

fn mode(marker: &str, number: u16, grid: &Grid) -> Option<bool> {
    let settings = &grid.settings;
    Some(match (marker, number) {
        ("", 4) => settings.insert,
        ("", _) => return None,
        (_, 1) => grid.modes().application_cursor,
        (_, 6) => settings.drawing.origin,
        (_, 7) => !settings.drawing.no_wrap,
        (_, 25) => grid.terminal.cursor().visible,
        (_, 47 | 1047 | 1049) => grid.is_alternate(),
        (_, 2004) => grid.modes().bracketed_paste,
        _ => settings.reports[REPORT_MODES.iter().position(|&known| known == number)?],
    })
}

fn colours(body: &str, terminator: &str) -> Option<String> {
    let mut fields = body.split(';');
    let first: u8 = fields.next()?.parse().ok()?;
    let mut answers = String::new();
    let mut report = |name: String, index: u8| {
        let [r, g, b] = palette(index).map(|level| u16::from(level) * 0x101);
        answers += &format!("\x1b]{name};rgb:{r:04x}/{g:04x}/{b:04x}{terminator}");
    };
    match first {
        4 => {
            while let (Some(index), Some(value)) = (fields.next(), fields.next()) {
                if let (Ok(index), "?") = (index.parse(), value) {
                    report(format!("4;{index}"), index);
                }
            }
        }
        // Text, background and cursor: each further field is about the next one.
        10..=12 => {
            for (slot, _) in (first..=12).zip(fields).filter(|&(_, value)| value == "?") {
                report(slot.to_string(), if slot == 11 { BACKGROUND } else { FOREGROUND });
            }
        }
        _ => return None,
    }
    Some(answers)
}

/// The default colours of xterm.
fn palette(index: u8) -> [u8; 3] {
    let primaries = |level: u8| [1, 2, 4].map(|bit| if index & bit == 0 { 0 } else { level });
    match index {
        4 => [0, 0, 238],
        7 => [229; 3],
        8 => [127; 3],
        12 => [92, 92, 255],
        0..8 => primaries(205),
        9..16 => primaries(255),
        16..232 => [36, 6, 1].map(|place| match (index - 16) / place % 6 {
            0 => 0,
            step => 55 + 40 * step,
        }),
        232.. => [8 + 10 * (index - 232); 3],
    }
}
