//! Pipes and terminals that are close-on-exec from birth, so that no concurrent spawn inherits one.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use super::marker::as_owner_if_denied;

/// The reading end, then the writing end.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?)
}

/// The kernel refuses a size beyond the user's quota, or below what the pipe holds.
pub fn resize_pipe(fd: impl AsFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(fd, bytes);
}

/// The number by which `/proc` names this pipe.
pub fn pipe_inode(fd: impl AsFd) -> Option<u64> {
    Some(rustix::fs::fstat(fd).ok()?.st_ino)
}

/// The inodes of the pipes that are a process's stdout and stderr.
pub(super) fn output_pipes(pid: u32) -> Vec<u64> {
    output_paths(pid).iter().filter_map(|path| pipe_at(pid, path)).collect()
}

/// The inode of the pipe that is a process's stdin.
pub(super) fn input_pipe(pid: u32) -> Option<u64> {
    pipe_at(pid, &format!("/proc/{pid}/fd/0"))
}

fn output_paths(pid: u32) -> [String; 2] {
    [1, 2].map(|fd| format!("/proc/{pid}/fd/{fd}"))
}

fn pipe_at(pid: u32, path: &str) -> Option<u64> {
    let target = as_owner_if_denied(pid, || fs::read_link(path)).ok()?;
    target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()
}

/// Gives a reader to a process's stdout and stderr if they have lost theirs, so that its handler of
/// TERM does not die of SIGPIPE at its first print. What it prints is thrown away.
pub fn drain_unread_output(pid: u32) {
    let drain = |path: &str| {
        let inode = pipe_at(pid, path)?;
        let open = |access: OFlags| {
            let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let opened = rustix::fs::open(path, flags, Mode::empty()).ok();
            opened.filter(|fd| pipe_inode(fd) == Some(inode))
        };
        let writer = open(OFlags::WRONLY)?;
        let mut polled = [PollFd::new(&writer, PollFlags::OUT)];
        rustix::event::poll(&mut polled, Some(&Timespec::default())).ok()?;
        if !polled[0].revents().contains(PollFlags::ERR) {
            return None;
        }
        let mut reader = File::from(open(OFlags::RDONLY)?);
        rustix::fs::fcntl_setfl(&reader, OFlags::empty()).ok()?;
        let thread = std::thread::Builder::new().name("jobwarden-drain".into());
        thread.spawn(move || io::copy(&mut reader, &mut io::sink())).ok()
    };
    for path in output_paths(pid) {
        drain(&path);
    }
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
