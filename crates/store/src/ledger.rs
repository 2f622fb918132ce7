//! The few numbers that all processes of a home share.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::disk;
use crate::lock::lock_within;
use crate::platform::{AtOffset, is_deleted};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    /// The last id handed out.
    pub last_id: u64,
    /// The bytes of all logs and records, roughly.
    pub bytes: u64,
    /// No job below this id has a record any more.
    pub oldest_id: u64,
    /// When retention last ran, in Unix milliseconds.
    pub swept_ms: u64,
}

impl Totals {
    fn encode(self) -> Vec<u8> {
        let words = [self.last_id, self.bytes, self.oldest_id, self.swept_ms];
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` if the file is new or damaged.
    fn read(file: &File) -> io::Result<Option<Self>> {
        let mut bytes = [0; 36];
        if disk::if_present(file.read_exact_at(&mut bytes, 0))?.is_none() {
            return Ok(None);
        }
        let [last_id, total, oldest_id, swept_ms] =
            std::array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]));
        let totals = Self { last_id, bytes: total, oldest_id, swept_ms };
        Ok((totals.encode() == bytes).then_some(totals))
    }
}

#[derive(Debug)]
pub(crate) struct Ledger {
    path: PathBuf,
    /// Opened by the first update that can.
    file: Option<File>,
    /// What this process saw last. It keeps ids rising if the file is lost.
    pub seen: Totals,
}

impl Ledger {
    pub fn new(path: PathBuf) -> Self {
        Self { file: None, path, seen: Totals::default() }
    }

    /// Changes the totals under the file's lock. `highest_id` rebuilds a ledger that is damaged.
    pub fn update(
        &mut self,
        highest_id: impl FnOnce() -> io::Result<u64>,
        change: impl FnOnce(&mut Totals),
    ) -> io::Result<Totals> {
        let file = match self.file.take() {
            Some(file) if !is_deleted(&file)? => file,
            _ => disk::open_shared(&self.path)?,
        };
        let updated = lock_within(&file, Duration::from_secs(5))
            .and_then(|()| self.update_locked(&file, highest_id, change));
        // A file that cannot be unlocked is closed, which frees its lock too.
        self.file = file.unlock().is_ok().then_some(file);
        updated
    }

    fn update_locked(
        &mut self,
        file: &File,
        highest_id: impl FnOnce() -> io::Result<u64>,
        change: impl FnOnce(&mut Totals),
    ) -> io::Result<Totals> {
        let stored = Totals::read(file)?;
        let mut totals = match stored {
            Some(totals) => totals,
            None => Totals { last_id: highest_id()?, ..Totals::default() },
        };
        totals.last_id = totals.last_id.max(self.seen.last_id);
        change(&mut totals);
        let written =
            if Some(totals) == stored { Ok(()) } else { file.write_all_at(&totals.encode(), 0) };
        self.seen = totals;
        written.map(|()| totals)
    }
}
