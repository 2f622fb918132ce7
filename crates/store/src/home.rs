//! A home: the directory that holds every session's records and logs.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jobwarden_core::lock::locked;
use jobwarden_core::{Error, ErrorKind, JobId, Result, SessionName};

use crate::disk::{self, fault};
use crate::job_files::{JobFiles, highest_id};
use crate::ledger::{Ledger, Totals};
use crate::limits::{Budget, Limits, PREPAID_OUTPUT, RECORD_BLOCK};
use crate::{file_name, platform};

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
    is_read_only: bool,
}

impl Store {
    /// Opens the home at `root`, or makes it. One in a newer format is refused untouched, and one
    /// that cannot be written opens [read-only](Self::is_read_only).
    pub fn open(root: &Path, limits: Limits) -> Result<Self> {
        let root = std::path::absolute(root).map_err(|error| unwritable(root, &error))?;
        let is_home = check_format(&root)?;
        let mut ledger = Ledger::new(root.join("ledger"));
        let is_read_only = match ledger.update(|| highest_id(&root), |_| ()) {
            Ok(_) => false,
            Err(error) if is_home && disk::is_read_only(&error) => true,
            Err(error) => return Err(unwritable(&root, &error)),
        };
        Ok(Self(Arc::new(Home { root, limits, ledger: Mutex::new(ledger), is_read_only })))
    }

    /// Whether the home could not be written when it was opened. Its jobs can still be read.
    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only
    }

    /// Fails, with the cause, if the home is read-only.
    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.is_read_only() {
            self.update(|_| ()).map_err(|error| unwritable(self.root(), &error))?;
        }
        Ok(())
    }

    /// The home's directory.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The directory of a session under the home at `root`.
    pub fn session_dir(root: &Path, session: &SessionName) -> PathBuf {
        root.join("sessions").join(file_name::of(session))
    }

    /// Makes a directory and its parents, for the owner alone.
    pub fn make_dir(path: &Path) -> io::Result<()> {
        platform::make_private_dir(path)
    }

    /// Opens or makes a file, and its directory, for the owner alone. It keeps what it holds.
    pub fn open_private(path: &Path) -> io::Result<fs::File> {
        disk::open_shared(path)
    }

    /// The sessions that have a directory, by name.
    pub fn try_sessions(&self) -> Result<Vec<SessionName>> {
        let dir = self.root().join("sessions");
        let entries = disk::list(&dir).map_err(|error| fault(&dir, &error))?;
        let mut names: Vec<SessionName> = entries
            .iter()
            .filter_map(|entry| file_name::parse(entry.file_name().to_str()?))
            .collect();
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
            totals.bytes += RECORD_BLOCK + PREPAID_OUTPUT;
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
        locked(&self.0.ledger).update(|| highest_id(self.root()), change)
    }

    /// The totals at this process's last update. This reads no file.
    pub(crate) fn totals(&self) -> Totals {
        locked(&self.0.ledger).seen
    }
}

/// Checks the home's stamp, and writes one that is missing or zeroed. Says whether there was one.
fn check_format(root: &Path) -> Result<bool> {
    let stamp = root.join("format");
    let found = disk::if_present(fs::read(&stamp)).map_err(|error| unwritable(root, &error))?;
    let was_there = found.is_some();
    let found = String::from_utf8_lossy(found.as_deref().unwrap_or_default());
    // Zeros are what a power cut leaves of a file whose size was written and whose bytes were not.
    let found = found.trim_matches(|c: char| c == '\0' || c.is_whitespace());
    let refusal = match found.parse::<u64>() {
        Ok(FORMAT) => return Ok(true),
        _ if found.is_empty() => {
            // Another process may be writing the same stamp at this moment.
            let text = format!("{FORMAT}\n");
            let written = disk::open_shared(&stamp).and_then(|mut file| {
                file.write_all(text.as_bytes())?;
                file.set_len(text.len() as u64)
            });
            return match written {
                Err(error) if !was_there => Err(unwritable(root, &error)),
                _ => Ok(was_there),
            };
        }
        Ok(version) if version > FORMAT => format!(
            "the home {} has store format {found:?}, and this jobwarden reads format {FORMAT}: \
             use a newer jobwarden, or another home",
            root.display(),
        ),
        _ => format!(
            "{} is damaged, or not jobwarden's: it begins with {:?}, which is no store format. \
             If this is a home of jobwarden, delete that file, which loses no job",
            stamp.display(),
            found.chars().take(20).collect::<String>(),
        ),
    };
    Err(ErrorKind::Storage.error(refusal))
}

fn unwritable(root: &Path, error: &io::Error) -> Error {
    ErrorKind::Storage.error(format!(
        "the home {} cannot be written: {error}; fix that, or choose another home: a small temporary directory will do",
        root.display()
    )).caused_by(error).because(jobwarden_core::Cause::HomeUnwritable)
}
