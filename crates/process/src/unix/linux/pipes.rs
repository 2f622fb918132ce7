//! Pipes and terminals that are close-on-exec from birth, so that no concurrent spawn inherits one.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

/// The reading end, then the writing end.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?)
}

/// The kernel refuses a size beyond the user's quota, or below what the pipe holds.
pub fn resize_pipe(fd: impl AsFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(fd, bytes);
}

pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags).or_else(|_| {
        let path = pty::ptsname(&master, Vec::new())?;
        rustix::fs::open(&*path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
    })?;
    Ok((master, slave))
}

/// Writes without raising SIGPIPE, which a host need not ignore.
pub fn write_quietly(fd: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: the sets and the timeout are initialised locals. The mask is this thread's own, and
    // is restored before returning.
    unsafe {
        let (mut pipe, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigaddset(&mut pipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut old);
        let written = rustix::io::retry_on_intr(|| rustix::io::write(&fd, bytes));
        // A reader that leaves in mid-write raises the signal too, with a short count.
        if written != Ok(bytes.len()) {
            libc::sigtimedwait(&pipe, std::ptr::null_mut(), &std::mem::zeroed());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        Ok(written?)
    }
}
