//! The size of a terminal.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const MAX_SIDE: u64 = 500;

/// The columns and rows of a terminal, each from 1 to 500. The default is 120 by 40.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Size {
    cols: u16,
    rows: u16,
}

#[derive(Deserialize)]
struct Unchecked {
    cols: u16,
    rows: u16,
}

impl Size {
    /// Fails with [`ErrorKind::InvalidArgument`] for 0, and with [`ErrorKind::Limit`] past 500.
    pub fn new(cols: u64, rows: u64) -> Result<Self> {
        Ok(Self { cols: side("cols", cols)?, rows: side("rows", rows)? })
    }

    /// The width, in cells.
    pub fn cols(self) -> u16 {
        self.cols
    }

    /// The height, in cells.
    pub fn rows(self) -> u16 {
        self.rows
    }
}

fn side(name: &str, value: u64) -> Result<u16> {
    let kind = match value {
        0 => ErrorKind::InvalidArgument,
        1..=MAX_SIDE => return Ok(value as u16),
        _ => ErrorKind::Limit,
    };
    Err(kind.error(format!("a terminal cannot have {value} {name}; give 1 to {MAX_SIDE}")))
}

impl Default for Size {
    fn default() -> Self {
        Self { cols: 120, rows: 40 }
    }
}

impl TryFrom<Unchecked> for Size {
    type Error = Error;

    fn try_from(size: Unchecked) -> Result<Self> {
        Self::new(size.cols.into(), size.rows.into())
    }
}
