//! A pipe that a job's shell can open by its path. What passes through it never reaches the disk.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::command::c_string;
use crate::pool::on_own_thread;
use crate::unix;

/// Dropping it removes the path.
pub(super) struct PipeName(PathBuf);

impl Drop for PipeName {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        on_own_thread(move || _ = std::fs::remove_file(path));
    }
}

pub(super) fn create(path: &Path) -> io::Result<(AsyncFd<OwnedFd>, PipeName)> {
    // SAFETY: the path is a string that ends with a NUL, and outlives the call.
    if unsafe { libc::mkfifo(c_string(path).as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let name = PipeName(path.into());
    // Being a writer too, this never reads an end before the shell has come.
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok((unix::watch(rustix::fs::open(path, flags, Mode::empty())?, Interest::READABLE)?, name))
}
