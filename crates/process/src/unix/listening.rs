//! Tells a busy server from a dead one, where a full backlog and a stale socket give one error.
//!
//! That is so on macOS, where both are `ECONNREFUSED`. So a server locks its socket's directory for
//! as long as it listens. The session's own lock would not do: its holder need not listen.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

pub(super) const REFUSES_WHEN_BUSY: bool = cfg!(target_os = "macos");

/// The lock of a server that listens.
#[derive(Debug)]
pub(super) struct Listening(File);

impl Listening {
    /// `None` if the file system has no locks, or a client that looked at this one was suspended.
    pub fn announce(directory: &Path) -> Option<Self> {
        let directory = File::open(directory).ok()?;
        for _ in 0..100 {
            match directory.try_lock() {
                Ok(()) => return Some(Self(directory)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                Err(TryLockError::Error(_)) => break,
            }
        }
        None
    }
}

impl Drop for Listening {
    /// A child between fork and exec would keep a closed file locked.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Turns a refusal by a server that listens in `directory` into `WouldBlock`, as Linux gives.
pub(super) fn explain(error: io::Error, directory: &Path) -> io::Error {
    let is_locked = |directory: File| {
        matches!(Listening(directory).0.try_lock_shared(), Err(TryLockError::WouldBlock))
    };
    match error.kind() {
        io::ErrorKind::ConnectionRefused if File::open(directory).is_ok_and(is_locked) => {
            io::ErrorKind::WouldBlock.into()
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{ConnectionRefused, NotFound, WouldBlock};

    use super::*;

    #[test]
    fn a_refusal_means_busy_only_while_a_server_listens() {
        let directory = tempfile::tempdir().unwrap();
        let meaning = |kind: io::ErrorKind| explain(kind.into(), directory.path()).kind();
        assert_eq!(meaning(ConnectionRefused), ConnectionRefused);
        let listening = Listening::announce(directory.path()).unwrap();
        assert_eq!([meaning(ConnectionRefused), meaning(NotFound)], [WouldBlock, NotFound]);
        drop(listening);
        assert_eq!(meaning(ConnectionRefused), ConnectionRefused);
    }
}
