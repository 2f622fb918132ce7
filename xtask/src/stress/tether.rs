//! Tells whether a job has a process left, without any of the product's ways of looking.
//!
//! A job opens a FIFO for writing, and all its descendants inherit that. A read finds the end of
//! the file only when the last of them is gone.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

pub struct Tether {
    pub path: PathBuf,
    reader: OwnedFd,
}

impl Tether {
    pub fn create(path: PathBuf) -> Result<Self> {
        rustix::fs::mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
        Self::open(path)
    }

    /// Each host has its own, since a dead host's last job may open its tether late.
    pub fn dir(lane: &Path, host_seed: u64) -> PathBuf {
        lane.join(format!("tethers-{host_seed}"))
    }

    /// Opens all that a dead host made in `dir`.
    pub fn open_all(dir: &Path) -> Result<Vec<Self>> {
        let entries = std::fs::read_dir(dir).into_iter().flatten();
        entries.map(|entry| Self::open(entry?.path())).collect()
    }

    fn open(path: PathBuf) -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(Self { reader: rustix::fs::open(&path, flags, Mode::empty())?, path })
    }

    pub fn is_held(&self) -> Result<bool> {
        match rustix::io::read(&self.reader, &mut [0]) {
            Err(Errno::AGAIN) => Ok(true),
            read => Ok(read? > 0),
        }
    }
}
