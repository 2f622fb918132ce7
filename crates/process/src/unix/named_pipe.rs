//! A pipe that a job's shell can open by its path. What passes through it never reaches the disk.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Context;

use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;

use super::command::c_string;
use super::output::Readers;
use crate::pool::{Lane, on_own_thread};
use crate::{Output, Sink, unix};

/// Dropping it removes the path.
pub(super) struct NamedPipe {
    reader: Readers,
    _path: Removed,
}

struct Removed(PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        on_own_thread(move || _ = std::fs::remove_file(path));
    }
}

impl NamedPipe {
    pub fn create(path: &Path, floods: Lane) -> io::Result<Self> {
        // SAFETY: the path is a string that ends with a NUL, and outlives the call.
        if unsafe { libc::mkfifo(c_string(path).as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let _path = Removed(path.into());
        // Being a writer too, this never reads an end before the shell has come.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let fd = unix::watch(rustix::fs::open(path, flags, Mode::empty())?, Interest::READABLE)?;
        Ok(Self { reader: Readers::new(vec![Arc::new(fd)], false, floods), _path })
    }
}

impl Output for NamedPipe {
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>) {
        self.reader.poll(sink, cx);
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) {
        self.reader.catch_up(sink);
    }

    fn drain(&mut self, sink: &mut dyn Sink) {
        self.reader.drain(sink);
    }
}
