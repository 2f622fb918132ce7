//! The person's own terminal: its size and mode, what is typed on it, and what a job may show there.

mod keyboard;
mod relay;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io::{IsTerminal, stdin};

use jobwarden::{Size, Stream};

pub use keyboard::Keyboard;
pub use relay::Relay;
pub use system::{Mode, cells};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;
#[cfg(windows)]
pub use windows::heed_escape_sequences;

/// The largest side that a job's terminal can have.
const MOST_CELLS: u16 = 500;

/// The size of the terminal on stdout, if there is one.
pub fn size() -> Option<Size> {
    let (cols, rows) = cells(Stream::Stdout)?;
    Size::new(cols.min(MOST_CELLS).into(), rows.min(MOST_CELLS).into()).ok()
}

/// Whether stdin is a terminal that this process can use without being stopped for it.
pub fn is_foreground() -> bool {
    stdin().is_terminal() && !is_background()
}

pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

fn is_background() -> bool {
    jobwarden::is_in_front(stdin()) == Some(false)
}
