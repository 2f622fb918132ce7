//! Where a job's files lie. Jobs share directories, called buckets, by their ids.

use std::fs::DirEntry;
use std::io;
use std::path::{MAIN_SEPARATOR as SEPARATOR, Path, PathBuf};

use jobwarden_core::JobId;

use crate::disk;

const JOBS_PER_BUCKET: u64 = 1000;

/// The paths of one job.
#[derive(Debug, Clone)]
pub struct JobFiles(PathBuf);

impl JobFiles {
    pub(crate) fn new(home: &Path, id: JobId) -> Self {
        let bucket = id.number() / JOBS_PER_BUCKET;
        Self(home.join(format!("jobs{SEPARATOR}{bucket}{SEPARATOR}{id}")))
    }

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

    /// A record that is being written, to replace the old one whole.
    pub(crate) fn draft(&self) -> PathBuf {
        self.0.with_extension("draft")
    }
}

/// The buckets of a home, oldest first.
pub(crate) fn buckets(home: &Path) -> io::Result<Vec<PathBuf>> {
    let mut buckets: Vec<(u64, PathBuf)> = disk::list(&home.join("jobs"))?
        .into_iter()
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    buckets.sort();
    Ok(buckets.into_iter().map(|(_, path)| path).collect())
}

/// The files in a bucket that belong to a job, by id. Anything else in there is not ours.
pub(crate) fn files_in(bucket: &Path) -> io::Result<Vec<(JobId, DirEntry)>> {
    let with_id = |entry: DirEntry| {
        let name = entry.file_name();
        let (number, kind) = name.to_str()?.strip_prefix('j')?.split_once('.')?;
        let id = JobId::new(number.parse().ok()?);
        ["log", "marks", "tail", "record", "draft"].contains(&kind).then_some((id, entry))
    };
    let mut files: Vec<_> = disk::list(bucket)?.into_iter().filter_map(with_id).collect();
    files.sort_by_key(|(id, _)| *id);
    Ok(files)
}

/// The highest id that has a file in a home, or zero.
pub(crate) fn highest_id(home: &Path) -> io::Result<u64> {
    for bucket in buckets(home)?.iter().rev() {
        if let Some((id, _)) = files_in(bucket)?.last() {
            return Ok(id.number());
        }
    }
    Ok(0)
}
