//! The true output of a piped job, for its starter alone. It is in memory only, until it is read.

use std::sync::{Arc, Mutex};

use jobwarden_core::JobInfo;
use jobwarden_core::recipe::Recipe;
use jobwarden_core::redact::Secrets;
use jobwarden_process::pool::locked;
use jobwarden_process::recycle;
use jobwarden_store::{Log, LogView};

use super::filter::Piece;

/// How much unread output is kept once the job no longer waits for its reader.
const MOST_UNREAD: u64 = 4 << 20;

#[derive(Debug)]
pub(crate) struct Exact {
    /// The values that a host has named, which are masked even here.
    pub secrets: Secrets,
    /// The output, and how far its reader has come.
    state: Mutex<(Log, u64)>,
}

impl Exact {
    /// `None` if the job's reader gets what its log has.
    pub fn new(recipe: &Recipe) -> Option<Arc<Self>> {
        let secrets = recipe.secrets_for_exact_reader()?;
        let log = Log::in_memory(recipe.spec.split, chrono::Utc::now().timestamp_millis());
        Some(Arc::new(Self { secrets, state: Mutex::new((log, 0)) }))
    }

    pub(super) fn append(&self, pieces: Vec<Piece>) {
        let (log, _) = &mut *locked(&self.state);
        for (stream, bytes) in pieces {
            log.append(stream, bytes, chrono::Utc::now().timestamp_millis());
        }
    }

    pub(super) fn end(&self) -> u64 {
        locked(&self.state).0.end()
    }

    pub(super) fn has_room(&self, reader: Option<u64>) -> bool {
        locked(&self.state).0.has_room(reader)
    }

    /// Frees what has been read. `reader` is `None` once the job no longer waits for it.
    pub(super) fn trim(&self, reader: Option<u64>) {
        let (log, read) = &mut *locked(&self.state);
        *read = reader.unwrap_or((*read).max(log.end().saturating_sub(MOST_UNREAD)));
        log.trim(Some(*read), recycle);
    }

    /// The output as it is now. The counts of bytes in `job` become those of this output.
    pub fn view(&self, job: &mut JobInfo, is_final: bool) -> LogView {
        let (log, _) = &*locked(&self.state);
        (job.bytes, job.stderr_bytes) = (log.end(), log.stderr_bytes());
        log.view(is_final)
    }
}
