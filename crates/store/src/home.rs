//! A home: the directory that holds every session's records and logs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jobwarden_core::{ErrorKind, JobId, Result, SessionName};

use crate::disk::{self, fault};
use crate::job_files::{JobFiles, highest_id};
use crate::ledger::{Ledger, Totals};
use crate::limits::{Budget, Limits};
use crate::platform;

/// The version of the files in a home.
const FORMAT: u64 = 1;

/// An open home. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Store(Arc<Home>);

#[derive(Debug)]
struct Home {
    root: PathBuf,
    limits: Limits,
    ledger: Mutex<Ledger>,
}

impl Store {
    /// Opens the home at `root`, or makes it. One in a newer format is refused untouched.
    pub fn open(root: &Path, limits: Limits) -> Result<Self> {
        let unusable = |error: io::Error| {
            ErrorKind::Storage.error(format!(
                "the home {} cannot be written: {error}; fix that, or choose another with --home",
                root.display()
            ))
        };
        let root = std::path::absolute(root).map_err(unusable)?;
        let stamp = root.join("format");
        let found = disk::if_present(fs::read(&stamp)).map_err(unusable)?.unwrap_or_default();
        let found = String::from_utf8_lossy(&found);
        match found.trim().parse() {
            Ok(FORMAT) => {}
            // Another process may be writing the same stamp at this moment.
            _ if found.is_empty() => disk::open_shared(&stamp)
                .and_then(|mut file| file.write_all(format!("{FORMAT}\n").as_bytes()))
                .map_err(unusable)?,
            _ => {
                return Err(ErrorKind::Storage.error(format!(
                    "the home {} has store format {:.20?}, and this jobwarden reads format {FORMAT}: \
                     use a newer jobwarden, or another home",
                    root.display(),
                    found.trim(),
                )));
            }
        }
        let ledger = Mutex::new(Ledger::open(root.join("ledger")).map_err(unusable)?);
        let store = Self(Arc::new(Home { root, limits, ledger }));
        store.update(|_| ()).map_err(unusable)?;
        Ok(store)
    }

    /// The home's directory.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The directory of a session under the home at `root`.
    pub fn session_dir(root: &Path, session: &SessionName) -> PathBuf {
        root.join("sessions").join(session.as_str())
    }

    /// Makes a directory and its parents, for the owner alone.
    pub fn make_dir(path: &Path) -> io::Result<()> {
        platform::make_private_dir(path)
    }

    /// The sessions that have a directory, by name.
    pub fn try_sessions(&self) -> Result<Vec<SessionName>> {
        let dir = self.root().join("sessions");
        let entries = disk::list(&dir).map_err(|error| fault(&dir, &error))?;
        let mut names: Vec<SessionName> =
            entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// As [`Self::try_sessions`], but empty on failure, so nothing may be concluded from an absence.
    pub fn sessions(&self) -> Vec<SessionName> {
        self.try_sessions().unwrap_or_default()
    }

    /// Where a job's files lie.
    pub fn files(&self, id: JobId) -> JobFiles {
        JobFiles::new(self.root(), id)
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new(self.0.limits)
    }

    pub(crate) fn next_id(&self) -> Result<JobId> {
        let taken = self.update(|totals| {
            totals.last_id += 1;
            // The ledger is never synced, so a power cut can leave it behind the records.
            while self.files(JobId::new(totals.last_id)).record().exists() {
                totals.last_id += 1;
            }
        });
        taken
            .map(|totals| JobId::new(totals.last_id))
            .map_err(|e| fault(&self.root().join("ledger"), &e))
    }

    /// Changes the totals in the ledger, and returns the new ones.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Totals)) -> io::Result<Totals> {
        self.ledger().update(|| highest_id(self.root()), change)
    }

    /// The totals at this process's last update. This reads no file.
    pub(crate) fn totals(&self) -> Totals {
        self.ledger().seen
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
