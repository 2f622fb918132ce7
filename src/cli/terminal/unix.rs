//! A terminal, through termios.

use std::time::Duration;

use jobwarden::Stream;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use crate::cli::exit::{Failure, Outcome};

/// `_POSIX_VDISABLE`: no key has this function.
const DISABLED: u8 = if cfg!(target_os = "linux") { 0 } else { 0xff };
/// No event says that a process has been brought to the foreground.
const BACKGROUND_PAUSE: Duration = Duration::from_millis(200);

/// The columns and rows of the terminal on a stream, if there is one.
pub fn cells(stream: Stream) -> Option<(u16, u16)> {
    let fd = if stream == Stream::Stdout { stdout() } else { stderr() };
    termios::tcgetwinsize(fd).ok().map(|size| (size.ws_col, size.ws_row))
}

/// Blocks for the next bytes of stdin. `None` if it cannot be read.
pub fn read(most: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most);
    loop {
        let _ = rustix::event::poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None);
        // What is typed now is for the shell, and reading it would stop this process.
        if super::is_background() {
            std::thread::sleep(BACKGROUND_PAUSE);
            continue;
        }
        match rustix::io::read(stdin(), rustix::buffer::spare_capacity(&mut bytes)) {
            Ok(_) => return Some(bytes),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return None,
        }
    }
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
