//! Pipes and terminals.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty;

/// The reading end, then the writing end.
///
/// macOS cannot make a pipe close-on-exec from birth. No job inherits one, since a spawn closes
/// all that it was not given, but a program that the host itself starts at that instant could.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = rustix::pipe::pipe()?;
    rustix::io::fcntl_setfd(&reader, FdFlags::CLOEXEC)?;
    rustix::io::fcntl_setfd(&writer, FdFlags::CLOEXEC)?;
    Ok((reader, writer))
}

/// The kernel grows a pipe by itself, to 64 KiB, and takes no request for more.
pub fn resize_pipe(_: impl AsFd, _: usize) {}

pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    // ENXIO is how macOS says that its terminals have run out.
    let master = rustix::fs::open(c"/dev/ptmx", flags, Mode::empty())
        .map_err(|error| if error == Errno::NXIO { Errno::AGAIN } else { error })?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    // The master takes no size or mode until the other side has been opened.
    let slave = rustix::fs::open(&*pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master, slave))
}

/// Writes without raising SIGPIPE, which a host need not ignore.
pub fn write_quietly(fd: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    // The signal would go to the whole process, so this thread's mask could not stop it.
    // SAFETY: this `fcntl` takes an integer.
    if unsafe { libc::fcntl(fd.as_fd().as_raw_fd(), libc::F_SETNOSIGPIPE, 1) } != 0 {
        // Only a socket whose peer has gone refuses.
        return Err(Errno::PIPE.into());
    }
    Ok(rustix::io::retry_on_intr(|| rustix::io::write(&fd, bytes))?)
}

/// No other process can open a pipe again on macOS, so it needs no name.
pub fn pipe_inode(_fd: impl std::os::fd::AsFd) -> Option<u64> {
    None
}

/// For the same reason, a pipe that has lost its reader stays without one.
pub fn drain_unread_output(_pid: u32) {}
