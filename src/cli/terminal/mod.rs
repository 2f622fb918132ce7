//! The person's own terminal: its size and mode, what is typed on it, and what a job may show there.

mod keyboard;
mod relay;

use jobwarden::Size;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

pub use keyboard::{Keyboard, deliver};
pub use relay::Relay;

use super::exit::{Failure, Outcome};

/// The largest side that a job's terminal can have.
const MOST_CELLS: u16 = 500;
/// `_POSIX_VDISABLE`: no key has this function.
const DISABLED: u8 = if cfg!(target_os = "linux") { 0 } else { 0xff };

/// The size of the terminal on stdout, if there is one.
pub fn size() -> Option<Size> {
    let size = termios::tcgetwinsize(stdout()).ok()?;
    Size::new(size.ws_col.min(MOST_CELLS).into(), size.ws_row.min(MOST_CELLS).into()).ok()
}

/// Whether stdin is a terminal that this process can use without being stopped for it.
pub fn is_foreground() -> bool {
    termios::isatty(stdin()) && !is_background()
}

pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

fn is_background() -> bool {
    jobwarden::is_in_front(stdin()) == Some(false)
}

/// A mode of the terminal on stdin. Dropping it brings back the mode before.
pub struct Mode(Termios);

impl Mode {
    /// Every key arrives at once and as it is, and output is shown as it is.
    pub fn raw() -> Outcome<Self> {
        Self::enter(Termios::make_raw)
    }

    /// The terminal edits a line, as it would for a program on a pipe, but `key` arrives at once.
    pub fn lines(key: u8, echo: bool) -> Outcome<Self> {
        Self::enter(|mode| {
            mode.local_modes |= LocalModes::ICANON | LocalModes::ISIG;
            mode.local_modes.set(LocalModes::ECHO, echo);
            mode.local_modes -= LocalModes::IEXTEN;
            mode.input_modes -= InputModes::IXON;
            mode.special_codes[SpecialCodeIndex::VEOL] = key;
            mode.special_codes[SpecialCodeIndex::VQUIT] = DISABLED;
            mode.special_codes[SpecialCodeIndex::VSUSP] = DISABLED;
        })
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
