//! The person's own terminal: its size and mode, what is typed on it, and what a job may show there.

mod keyboard;
mod relay;

use jobwarden::Size;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

pub use keyboard::{Keyboard, deliver};
pub use relay::Relay;

use super::exit::{Failure, Outcome};

/// The largest side that a job's terminal can have.
const MOST_CELLS: u16 = 500;

/// The size of the terminal on stdout, if there is one.
pub fn size() -> Option<Size> {
    let size = termios::tcgetwinsize(stdout()).ok()?;
    Size::new(size.ws_col.min(MOST_CELLS).into(), size.ws_row.min(MOST_CELLS).into()).ok()
}

/// Whether stdin is a terminal that this process can use without being stopped for it.
pub fn is_foreground() -> bool {
    termios::isatty(stdin()) && !is_background()
}

fn is_background() -> bool {
    termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// A mode of the terminal on stdin. Dropping it brings back the mode before.
pub struct Mode(Termios);

impl Mode {
    /// Every key arrives at once and as it is, and output is shown as it is.
    pub fn raw() -> Outcome<Self> {
        Self::enter(Termios::make_raw)
    }

    fn enter(change: impl FnOnce(&mut Termios)) -> Outcome<Self> {
        let unusable = || Failure::of("the terminal's mode cannot be set");
        let before = termios::tcgetattr(stdin()).map_err(unusable())?;
        let mut mode = before.clone();
        change(&mut mode);
        termios::tcsetattr(stdin(), OptionalActions::Now, &mode).map_err(unusable())?;
        Ok(Self(before))
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}
