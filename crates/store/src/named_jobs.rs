//! The named jobs that a session has, for the next session in its directory.
//!
//! The name of each file says whose it is and for which directory, so one listing finds the last
//! session there, however many the home has. The time of its last change stands for that session's end.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use jobwarden_core::recipe::StoredStart;
use jobwarden_core::{JobId, SessionName};
use serde::{Deserialize, Serialize};

use crate::home::Store;
use crate::{disk, file_name, platform};

/// For how long after a session's end its file counts.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// A job in such a file. Its record has the rest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedJob {
    /// The job.
    pub id: JobId,
    /// How to start it again.
    pub start: StoredStart,
}

#[derive(Debug, Serialize, Deserialize)]
struct Content {
    /// Two directories may have the same checksum.
    directory: String,
    jobs: Vec<NamedJob>,
}

/// The file of a session that this process serves.
#[derive(Debug)]
pub struct NamedJobsFile {
    path: PathBuf,
    content: Mutex<Content>,
    /// Held during a write, which a change does not have to wait for.
    writing: Mutex<()>,
}

impl NamedJobsFile {
    /// Changes what the next [`save`](Self::save) writes. This touches no file.
    pub fn set(&self, jobs: Vec<NamedJob>) {
        self.content.lock().unwrap_or_else(PoisonError::into_inner).jobs = jobs;
    }

    /// Writes the file, which also says that the session has lived until now.
    pub fn save(&self) -> io::Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let text =
            serde_json::to_vec(&*self.content.lock().unwrap_or_else(PoisonError::into_inner))?;
        // No session's name has a `~`.
        let mut draft = self.path.clone().into_os_string();
        draft.push("~");
        disk::create(draft.as_ref())?.write_all(&text)?;
        platform::replace(draft.as_ref(), &self.path)
    }
}

impl Store {
    /// The file for this session in this absolute directory. It is not yet written.
    pub fn named_jobs_file(&self, directory: &Path, session: &SessionName) -> NamedJobsFile {
        let name = format!("{}{}", prefix(directory), file_name::of(session));
        let content = Content { directory: directory.to_string_lossy().into(), jobs: Vec::new() };
        let path = self.root().join("named").join(name);
        NamedJobsFile { path, content: Mutex::new(content), writing: Mutex::default() }
    }

    /// The session that was the last to end in this directory, if that was within a day, and the jobs
    /// that it still had. The files of those that ended before it are removed.
    pub fn last_named_jobs(
        &self,
        directory: &Path,
        is_live: impl Fn(&SessionName) -> bool,
    ) -> Option<(SessionName, Vec<NamedJob>)> {
        let prefix = prefix(directory);
        let of_ended_session = |entry: fs::DirEntry| {
            let session = file_name::parse(entry.file_name().to_str()?.strip_prefix(&prefix)?)?;
            let path = Some(entry.path()).filter(|_| !is_live(&session))?;
            let content: Content = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            let is_here = content.directory == directory.to_string_lossy();
            is_here.then_some((changed(&path)?, path, session, content.jobs))
        };
        let entries = disk::list(&self.root().join("named")).ok()?;
        let mut ended: Vec<_> = entries.into_iter().filter_map(of_ended_session).collect();
        ended.sort_by_key(|(changed, ..)| *changed);
        let (changed, _, session, jobs) = ended.pop()?;
        for (_, path, ..) in ended {
            let _ = fs::remove_file(path);
        }
        (!is_older(changed, KEPT_FOR)).then_some((session, jobs))
    }

    /// Removes the files that have not changed for a day, or for `keep` if that is shorter. A live
    /// session writes its own again.
    pub(crate) fn expire_named_jobs(&self, keep: Duration) {
        for entry in disk::list(&self.root().join("named")).unwrap_or_default() {
            if changed(&entry.path()).is_some_and(|time| is_older(time, keep.min(KEPT_FOR))) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn prefix(directory: &Path) -> String {
    format!("{:08x}-", crc32fast::hash(directory.as_os_str().as_encoded_bytes()))
}

fn changed(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn is_older(time: SystemTime, age: Duration) -> bool {
    time.elapsed().is_ok_and(|elapsed| elapsed >= age)
}
