//! The TCP ports that a home gives to jobs.
//!
//! A lock on `ports/PORT` says that a live job has the port, and goes with its holder's process.
//! `ports/owners` remembers whose each port was last, so that the same job gets it again.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use jobwarden_core::{ErrorKind, Result};

use crate::disk::{self, fault};
use crate::home::Store;
use crate::lock::Held;
use crate::platform::AtOffset;

/// The port whose owner comes first in `ports/owners`.
const FIRST_PORT: u16 = 10_000;
const OWNER_BYTES: usize = 4;
const NOBODY: u32 = 0;

/// A port that no other job of the home gets until this is dropped.
#[derive(Debug)]
pub struct PortLease {
    /// The port.
    pub port: u16,
    _lock: Held,
}

impl Store {
    /// Takes a port of `range` that is not leased and not `is_taken`: one that this directory and
    /// name have had, or else one that nobody has had, or else any. `range` starts at 10,000 or above.
    pub fn lease_port(
        &self,
        directory: &Path,
        name: &str,
        range: Range<u16>,
        is_taken: &dyn Fn(u16) -> bool,
    ) -> Result<PortLease> {
        let dir = self.root().join("ports");
        let owners = Owners::open(&dir.join("owners")).map_err(|error| fault(&dir, &error))?;
        let owner = owner(directory, name);
        let first = range.start + (owner as usize % range.len().max(1)) as u16;
        let all = (first..range.end).chain(range.start..first);
        let own = all.clone().filter(|port| owners.of(*port) == owner);
        let unused = all.clone().filter(|port| owners.of(*port) == NOBODY);
        for port in own.chain(unused).chain(all).filter(|port| !is_taken(*port)) {
            let path = dir.join(port.to_string());
            let file = disk::open_shared(&path).map_err(|error| fault(&path, &error))?;
            match file.try_lock() {
                Ok(()) => {
                    // On a full disk the job still runs, and only its next port may differ.
                    let _ = owners.set(port, owner);
                    return Ok(PortLease { port, _lock: Held(file) });
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(fault(&path, &error)),
            }
        }
        Err(ErrorKind::Limit.error(format!(
            "no TCP port from {} to {} is free: end some servers, or leave port out and choose one",
            range.start,
            range.end - 1
        )))
    }
}

/// The number that stands for a directory and a name. It must stay the same from release to release.
fn owner(directory: &Path, name: &str) -> u32 {
    let directory = directory.canonicalize().unwrap_or_else(|_| directory.into());
    let key = [directory.as_os_str().as_encoded_bytes(), b"\0", name.as_bytes()].concat();
    crc32fast::hash(&key).max(NOBODY + 1)
}

/// The last owner of each port. Only the holder of a port's lock writes its entry.
struct Owners {
    file: File,
    bytes: Vec<u8>,
}

impl Owners {
    fn open(path: &Path) -> io::Result<Self> {
        let (file, mut bytes) = (disk::open_shared(path)?, Vec::new());
        (&file).take(Self::offset(u16::MAX) as u64).read_to_end(&mut bytes)?;
        Ok(Self { file, bytes })
    }

    fn offset(port: u16) -> usize {
        usize::from(port.saturating_sub(FIRST_PORT)) * OWNER_BYTES
    }

    fn of(&self, port: u16) -> u32 {
        let entry = self.bytes.get(Self::offset(port)..).and_then(<[u8]>::first_chunk);
        entry.map_or(NOBODY, |entry| u32::from_le_bytes(*entry))
    }

    fn set(&self, port: u16, owner: u32) -> io::Result<()> {
        self.file.write_all_at(&owner.to_le_bytes(), Self::offset(port) as u64)
    }
}
