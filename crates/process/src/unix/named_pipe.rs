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
pub(super) struct PipeName {
    path: PathBuf,
    /// The writing end, where the reader cannot be its own.
    writer: Option<OwnedFd>,
}

impl Drop for PipeName {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.path);
        on_own_thread(move || _ = std::fs::remove_file(path));
    }
}

pub(super) fn create(path: &Path) -> io::Result<(AsyncFd<OwnedFd>, PipeName)> {
    // SAFETY: the path is a string that ends with a NUL, and outlives the call.
    if unsafe { libc::mkfifo(c_string(path).as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let mut name = PipeName { path: path.into(), writer: None };
    let open =
        |access| rustix::fs::open(path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    // With a writer of our own, the reader never meets an end before the shell has come. macOS says
    // that the pipe is empty to a descriptor that can also write, so there they are two.
    let reader = if cfg!(target_os = "macos") {
        let reader = open(OFlags::RDONLY)?;
        name.writer = Some(open(OFlags::WRONLY)?);
        reader
    } else {
        open(OFlags::RDWR)?
    };
    Ok((unix::watch(reader, Interest::READABLE)?, name))
}
