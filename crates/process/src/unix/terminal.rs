//! Pseudo-terminals.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use jobwarden_core::terminal::Size;
use rustix::process::Pid;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};

use crate::LineMode;

/// The longest line, with its newline, that a terminal in canonical mode delivers whole.
const CANONICAL_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 1024 };

/// This process's group. `None` if its leader is outside this pid namespace.
pub fn own_group() -> Option<Pid> {
    Pid::from_raw(super::group_of(std::process::id())? as i32)
}

/// Whether this process is in a terminal's foreground. `None` if it is not this process's terminal,
/// or the group in front is outside this pid namespace.
pub fn is_in_front(terminal: impl AsFd) -> Option<bool> {
    termios::tcgetpgrp(terminal).ok().map(|front| Some(front) == own_group())
}

/// Opens a terminal: its master, then the job's side.
pub fn open_terminal(size: Size) -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = super::open_pty().map_err(name_missing_terminals)?;
    resize_terminal(&master, size)?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

fn name_missing_terminals(error: io::Error) -> io::Error {
    if !matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) {
        return error;
    }
    io::Error::other(
        "this system has no terminals: give it /dev/ptmx and a devpts at /dev/pts, \
         or run the job on pipes",
    )
}

/// Opens a terminal that only passes on lines which another has echoed already.
pub fn open_silent_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, slave) = open_terminal(Size::default())?;
    let mut modes = termios::tcgetattr(&slave)?;
    modes.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave))
}

pub fn resize_terminal(master: impl AsFd, size: Size) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows(), ws_col: size.cols(), ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(master, size)?)
}

pub fn line_mode(terminal: impl AsFd) -> Option<LineMode> {
    let modes = termios::tcgetattr(terminal).ok()?;
    Some(LineMode {
        canonical: modes.local_modes.contains(LocalModes::ICANON),
        echo: modes.local_modes.contains(LocalModes::ECHO),
        eof: modes.special_codes[SpecialCodeIndex::VEOF],
        eof_is_line: false,
        line_bytes: CANONICAL_LINE_BYTES,
    })
}
