//! The host's end of a job's stdin or terminal.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use jobwarden_core::terminal::Size;
use tokio::io::unix::AsyncFd;

use crate::unix::{self, Member};
use crate::{Blocked, Input, LineMode};

pub(super) struct Writer {
    /// The pipe, or the terminal's master.
    fd: Arc<AsyncFd<OwnedFd>>,
    /// The job's side of a terminal. It tells the mode and whether input is unread, and while it is
    /// open the master never reads an end, even if the job closes its stdio and opens `/dev/tty`.
    terminal: Option<Arc<OwnedFd>>,
}

impl Writer {
    pub fn new(fd: Arc<AsyncFd<OwnedFd>>, terminal: Option<Arc<OwnedFd>>) -> Self {
        Self { fd, terminal }
    }

    pub fn downgrade(&self) -> WeakInput {
        let terminal = self.terminal.as_ref().map(Arc::downgrade);
        WeakInput { fd: Arc::downgrade(&self.fd), terminal }
    }
}

impl Input for Writer {
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        // The write comes first, since the runtime may not have heard yet that there is room.
        let mut readiness = None;
        loop {
            match unix::write_quietly(&*self.fd, bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
            if let Some(mut stale) = readiness.take() {
                tokio::io::unix::AsyncFdReadyGuard::clear_ready(&mut stale);
            }
            readiness = Some(ready!(self.fd.poll_write_ready(cx))?);
        }
    }

    fn line_mode(&self) -> Option<LineMode> {
        self.terminal.as_ref().and_then(unix::line_mode)
    }

    fn resize(&mut self, size: Size) -> io::Result<()> {
        unix::resize_terminal(&*self.fd, size)
    }
}

/// For those who only look at an input, and must not keep it from closing.
#[derive(Debug, Clone)]
pub(super) struct WeakInput {
    fd: Weak<AsyncFd<OwnedFd>>,
    terminal: Option<Weak<OwnedFd>>,
}

impl WeakInput {
    pub fn line_mode(&self) -> Option<LineMode> {
        unix::line_mode(self.terminal.as_ref()?.upgrade()?)
    }

    /// Whether these processes wait for it. This blocks.
    pub fn blocked(&self, members: &[Member]) -> Blocked {
        let Some(pipe) = self.fd.upgrade() else { return Blocked::No };
        let terminal = self.terminal.as_ref().and_then(Weak::upgrade);
        // Unread input comes first: with none, a reader that sleeps has dealt with all that was sent.
        let (input, is_unread) = match &terminal {
            Some(terminal) => (terminal.as_fd(), unix::is_readable(terminal.as_fd())),
            None => (pipe.as_fd(), unix::bytes_waiting(&*pipe) > 0),
        };
        if is_unread { Blocked::No } else { unix::blocked_on(members, input) }
    }
}
