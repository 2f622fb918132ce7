//! A home: the directory that holds every session's records and logs.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jobwarden_core::{Error, ErrorKind, JobId, Result, SessionName};

use crate::ledger::{Ledger, Totals};
use crate::marks::MARK_BYTES;
use crate::tail_file::HEADER_BYTES;

/// The version of the files in a home.
const FORMAT: u64 = 1;
/// How much of its newest output a job keeps past the cap.
pub(crate) const TAIL_BYTES: u64 = 4 << 20;
/// How many jobs share a directory.
const BUCKET: u64 = 1000;

/// How much a home may hold.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For the files of one job's log.
    pub max_log_bytes: u64,
    /// For all jobs together.
    pub max_store_bytes: u64,
    /// How long an ended job stays.
    pub keep: Duration,
}

/// How a job's cap is shared out between its files.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    /// For the head and its marks.
    pub head: u64,
    /// For the bytes in the tail.
    pub tail: u64,
    /// How much a job may write between two entries in the ledger.
    pub step: u64,
}

impl Budget {
    fn new(limits: Limits) -> Self {
        let tail = TAIL_BYTES.min(limits.max_log_bytes / 2).min(limits.max_store_bytes / 4).max(1);
        let budget = Self { head: 0, tail, step: (limits.max_store_bytes / 32).min(1 << 20) };
        let tail_file = HEADER_BYTES + tail + budget.tail_marks() as u64 * MARK_BYTES;
        // The record counts against the cap too.
        let record = (limits.max_log_bytes / 16).min(32 << 10);
        Self { head: limits.max_log_bytes.saturating_sub(tail_file + record), ..budget }
    }

    pub fn tail_marks(self) -> usize {
        (self.tail / 16 / MARK_BYTES).max(2) as usize
    }
}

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
        let found = fs::read_to_string(&stamp).unwrap_or_default();
        match found.trim().parse() {
            Ok(FORMAT) => {}
            // Another process may be writing the same stamp at this moment.
            _ if found.is_empty() => JobFiles::open_shared(&stamp)
                .and_then(|mut file| {
                    io::Write::write_all(&mut file, format!("{FORMAT}\n").as_bytes())
                })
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
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// The sessions that have a directory, by name.
    pub fn sessions(&self) -> Vec<SessionName> {
        let entries = fs::read_dir(self.root().join("sessions")).into_iter().flatten().flatten();
        let mut names: Vec<SessionName> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        names.sort();
        names
    }

    /// Where a job's files lie.
    pub fn files(&self, id: JobId) -> JobFiles {
        JobFiles(self.root().join(format!("jobs/{}/{id}", id.number() / BUCKET)))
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

    pub(crate) fn update(&self, change: impl FnOnce(&mut Totals)) -> io::Result<Totals> {
        let highest = || {
            let mut filled = self.buckets().into_iter().rev().map(|bucket| files_in(&bucket));
            filled.find_map(|files| files.last().map(|file| file.0.number())).unwrap_or(0)
        };
        self.ledger().update(highest, change)
    }

    pub(crate) fn totals(&self) -> Totals {
        self.ledger().seen
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The directories of jobs, oldest first.
    pub(crate) fn buckets(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root().join("jobs")).into_iter().flatten().flatten();
        let mut buckets: Vec<(u64, PathBuf)> = entries
            .filter_map(|e| Some((e.file_name().to_str()?.parse().ok()?, e.path())))
            .collect();
        buckets.sort();
        buckets.into_iter().map(|bucket| bucket.1).collect()
    }
}

/// The files in a bucket that belong to a job, by id. Anything else in there is not ours.
pub(crate) fn files_in(bucket: &Path) -> Vec<(JobId, fs::DirEntry)> {
    let owner = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let (number, kind) = name.to_str()?.strip_prefix('j')?.split_once('.')?;
        let id = JobId::new(number.parse().ok()?);
        ["log", "marks", "tail", "record", "draft"].contains(&kind).then_some((id, entry))
    };
    let mut files: Vec<_> =
        fs::read_dir(bucket).into_iter().flatten().flatten().filter_map(owner).collect();
    files.sort_by_key(|file| file.0);
    files
}

pub(crate) fn fault(path: &Path, error: &io::Error) -> Error {
    ErrorKind::Storage.error(format!("{} cannot be used: {error}", path.display()))
}

/// The paths of one job.
#[derive(Debug, Clone)]
pub struct JobFiles(PathBuf);

impl JobFiles {
    /// The raw output from its start.
    pub fn log(&self) -> PathBuf {
        self.0.with_extension("log")
    }

    /// The record.
    pub fn record(&self) -> PathBuf {
        self.0.with_extension("record")
    }

    pub(crate) fn marks(&self) -> PathBuf {
        self.0.with_extension("marks")
    }

    pub(crate) fn tail(&self) -> PathBuf {
        self.0.with_extension("tail")
    }

    pub(crate) fn create(path: &Path) -> io::Result<File> {
        Self::open_with(path, OpenOptions::new().write(true).truncate(true))
    }

    pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
        Self::open_with(path, OpenOptions::new().write(true).truncate(false))
    }

    /// Opens or creates a private file, and its directory if that is new or was deleted.
    pub(crate) fn open_with(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let options = options.read(true).create(true).mode(0o600);
        match (options.open(path), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                Store::make_dir(parent)?;
                options.open(path)
            }
            (opened, _) => opened,
        }
    }
}
