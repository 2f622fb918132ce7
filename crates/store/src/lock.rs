//! File locks that give up, since their holder may be a stopped process.

use std::fs::{File, TryLockError};
use std::io;
use std::time::{Duration, Instant};

/// Takes the lock on `file`, or fails with `WouldBlock` once `patience` has run out.
pub(crate) fn lock_within(file: &File, patience: Duration) -> io::Result<()> {
    let began = Instant::now();
    let mut pause = Duration::from_micros(50);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => {
                return Err(io::Error::new(
                    io::ErrorKind::WouldBlock,
                    "another process holds its lock",
                ));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(10));
    }
}

/// A held lock. It unlocks explicitly, since a child between fork and exec keeps a closed file open.
#[derive(Debug)]
pub(crate) struct Held(pub File);

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
