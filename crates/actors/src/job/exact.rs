//! The true output of a piped job, for its starter alone. It is in memory only, until it is read.

use std::sync::{Arc, Mutex};
use std::task::Context;

use jobwarden_core::recipe::Recipe;
use jobwarden_core::{JobInfo, Stream};
use jobwarden_process::pool::locked;
use jobwarden_process::recycle;
use jobwarden_store::{Log, LogView};

use super::filter::{Filter, Piece};

/// How much unread output is kept once the job no longer waits for its reader.
const MOST_UNREAD: u64 = 4 << 20;

pub(crate) struct Exact(Mutex<State>);

struct State {
    /// It masks only the values that a host has named.
    filter: Option<Box<Filter>>,
    log: Log,
    /// How far its reader has come.
    read: u64,
}

impl Exact {
    /// `None` if the job's reader gets what its log has.
    pub fn new(recipe: &Recipe) -> Option<Arc<Self>> {
        let filter = Filter::new(&recipe.spec, &recipe.secrets_for_exact_reader()?);
        let log = Log::in_memory(recipe.spec.split, chrono::Utc::now().timestamp_millis());
        Some(Arc::new(Self(Mutex::new(State { filter, log, read: 0 }))))
    }

    pub(super) fn accept(&self, stream: Stream, bytes: Vec<u8>) {
        let state = &mut *locked(&self.0);
        match &mut state.filter {
            Some(filter) => append(&mut state.log, filter.push(stream, bytes)),
            None => append(&mut state.log, [(stream, bytes)]),
        }
    }

    /// Appends what `take` gets out of its filter.
    pub(super) fn append_from(&self, take: fn(&mut Filter) -> Vec<Piece>) {
        let State { filter, log, .. } = &mut *locked(&self.0);
        append(log, filter.as_deref_mut().map(take).unwrap_or_default());
    }

    /// As [`Filter::poll_due`].
    pub(super) fn poll_due(&self, cx: &mut Context<'_>) -> bool {
        locked(&self.0).filter.as_mut().is_some_and(|filter| filter.poll_due(cx))
    }

    pub(super) fn end(&self) -> u64 {
        locked(&self.0).log.end()
    }

    pub(super) fn has_room(&self, reader: Option<u64>) -> bool {
        locked(&self.0).log.has_room(reader)
    }

    /// Frees what has been read. `reader` is `None` once the job no longer waits for it.
    pub(super) fn trim(&self, reader: Option<u64>) {
        let State { log, read, .. } = &mut *locked(&self.0);
        *read = reader.unwrap_or((*read).max(log.end().saturating_sub(MOST_UNREAD)));
        log.trim(Some(*read), recycle);
    }

    /// The output as it is now. The counts of bytes in `job` become those of this output.
    pub fn view(&self, job: &mut JobInfo, is_final: bool) -> LogView {
        let log = &locked(&self.0).log;
        (job.bytes, job.stderr_bytes) = (log.end(), log.stderr_bytes());
        log.view(is_final)
    }
}

fn append(log: &mut Log, pieces: impl IntoIterator<Item = Piece>) {
    for (stream, bytes) in pieces {
        log.append(stream, bytes, chrono::Utc::now().timestamp_millis());
    }
}
