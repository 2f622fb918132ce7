//! Colours and attributes, and the sequence that selects them.

use std::fmt;

use avt::ansi::SgrOp;
use avt::{Color, Pen, Rgb};

// The position of each bit is the attribute's SGR parameter.
const BOLD: u16 = 1 << 1;
const FAINT: u16 = 1 << 2;
const ITALIC: u16 = 1 << 3;
const UNDERLINE: u16 = 1 << 4;
const BLINK: u16 = 1 << 5;
const INVERSE: u16 = 1 << 7;
const STRIKETHROUGH: u16 = 1 << 9;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Style {
    foreground: Option<Color>,
    background: Option<Color>,
    attributes: u16,
}

impl Style {
    pub fn apply(&mut self, op: SgrOp) {
        match op {
            SgrOp::Reset => *self = Self::default(),
            SgrOp::SetBoldIntensity => self.attributes = self.attributes & !FAINT | BOLD,
            SgrOp::SetFaintIntensity => self.attributes = self.attributes & !BOLD | FAINT,
            SgrOp::SetItalic => self.attributes |= ITALIC,
            SgrOp::SetUnderline => self.attributes |= UNDERLINE,
            SgrOp::SetBlink => self.attributes |= BLINK,
            SgrOp::SetInverse => self.attributes |= INVERSE,
            SgrOp::SetStrikethrough => self.attributes |= STRIKETHROUGH,
            SgrOp::ResetIntensity => self.attributes &= !(BOLD | FAINT),
            SgrOp::ResetItalic => self.attributes &= !ITALIC,
            SgrOp::ResetUnderline => self.attributes &= !UNDERLINE,
            SgrOp::ResetBlink => self.attributes &= !BLINK,
            SgrOp::ResetInverse => self.attributes &= !INVERSE,
            SgrOp::ResetStrikethrough => self.attributes &= !STRIKETHROUGH,
            SgrOp::SetForegroundColor(color) => self.foreground = Some(color),
            SgrOp::ResetForegroundColor => self.foreground = None,
            SgrOp::SetBackgroundColor(color) => self.background = Some(color),
            SgrOp::ResetBackgroundColor => self.background = None,
        }
    }
}

impl From<&Pen> for Style {
    fn from(pen: &Pen) -> Self {
        let attributes = [
            (pen.is_bold(), BOLD),
            (pen.is_faint(), FAINT),
            (pen.is_italic(), ITALIC),
            (pen.is_underline(), UNDERLINE),
            (pen.is_blink(), BLINK),
            (pen.is_inverse(), INVERSE),
            (pen.is_strikethrough(), STRIKETHROUGH),
        ];
        Self {
            foreground: pen.foreground(),
            background: pen.background(),
            attributes: attributes.iter().filter(|(set, _)| *set).map(|(_, bit)| bit).sum(),
        }
    }
}

/// The sequence that selects this style, whichever was in force.
impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\x1b[0")?;
        for parameter in (1..=9).filter(|bit| self.attributes & (1 << bit) != 0) {
            write!(f, ";{parameter}")?;
        }
        for (color, base) in [(self.foreground, 30), (self.background, 40)] {
            match color {
                None => {}
                Some(Color::Indexed(index @ 0..8)) => write!(f, ";{}", base + index)?,
                Some(Color::Indexed(index @ 8..16)) => write!(f, ";{}", base + 52 + index)?,
                Some(Color::Indexed(index)) => write!(f, ";{};5;{index}", base + 8)?,
                Some(Color::RGB(Rgb { r, g, b })) => write!(f, ";{};2;{r};{g};{b}", base + 8)?,
            }
        }
        f.write_str("m")
    }
}
