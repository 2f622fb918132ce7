//! File locks that give up, since their holder may be a stopped process.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::disk;
use crate::platform::is_deleted;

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

/// Takes a session's lock. Its holder may delete the file, which makes that lock worthless.
pub(crate) fn lock_session(dir: &Path, patience: Duration) -> io::Result<Held> {
    let mut last = io::Error::other("its lock keeps being deleted");
    for _ in 0..8 {
        match disk::open_shared(&dir.join("lock")) {
            Ok(file) => {
                lock_within(&file, patience)?;
                if !is_deleted(&file)? {
                    return Ok(Held(file));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => last = error,
            Err(error) => return Err(error),
        }
    }
    Err(last)
}

/// Whether nobody holds the lock that [`lock_session`] takes in `dir`. If so, its holder has died, and
/// the directory is removed with these `files` in it.
pub(crate) fn remove_if_abandoned(dir: &Path, files: &[&str]) -> bool {
    let Ok(lock) = File::open(dir.join("lock")) else {
        let _ = std::fs::remove_dir(dir);
        return true;
    };
    // A shared lock, so that two who look at once do not take each other for the holder.
    if matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return false;
    }
    let lock = Held(lock);
    if matches!(is_deleted(&lock.0), Ok(false)) {
        remove_locked(dir, files);
    }
    true
}

/// Removes a directory whose lock the caller holds, with these `files` in it, as far as it can.
pub(crate) fn remove_locked(dir: &Path, files: &[&str]) {
    for name in files.iter().chain(&["lock"]) {
        let _ = std::fs::remove_file(dir.join(name));
    }
    let _ = std::fs::remove_dir(dir);
}

/// A held lock. It unlocks explicitly, since a child between fork and exec keeps a closed file open.
#[derive(Debug)]
pub(crate) struct Held(pub File);

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
