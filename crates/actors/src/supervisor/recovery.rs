//! Opens a session, and clears up after a host that died while it served it.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::text::Source;
use jobwarden_core::{DEFAULT_GRACE, Finished, Result, SessionName, Status, Stream};
use jobwarden_process::Fingerprint;
use jobwarden_process::pool::blocking;
use jobwarden_store::{LogView, Record, SessionStore, Slot, Store};

use super::news::News;
use super::table::LISTED;
use crate::disk;
use crate::engine::Engine;

/// How many unreported ends of earlier runs a session still reports.
const UNREPORTED: usize = 100;
/// How long an open waits for retention, which then goes on beside the session.
const SWEEP_PATIENCE: Duration = Duration::from_millis(30);

pub(crate) struct Opened {
    pub index: Arc<SessionStore>,
    pub(super) recent: Vec<Record>,
    pub(super) news: News,
    pub(super) damaged: Vec<String>,
}

/// Only a session that is opened to be served applies retention.
pub(crate) async fn open_session(
    engine: &Engine,
    name: &SessionName,
    to_serve: bool,
) -> Result<Opened> {
    let (store, name) = (engine.store.clone(), name.clone());
    let (index, unfinished, sweep_due) = disk::read(move || {
        let index = Arc::new(SessionStore::open(&store, &name)?);
        let unfinished: Vec<_> =
            index.live().into_iter().map(|slot| (slot, load(&store, slot))).collect();
        Result::Ok((index, unfinished, store.is_sweep_due()))
    })
    .await??;

    // Their watchdog has usually ended them long ago, but it can be killed too.
    let orphans =
        unfinished.iter().filter_map(|(_, record)| fingerprint(record.as_ref()?, engine.scope));
    let endings = orphans.map(|job| engine.platform.end_orphans(job, DEFAULT_GRACE));
    futures_util::future::join_all(endings).await;

    if to_serve && sweep_due {
        let store = engine.store.clone();
        let _ = tokio::time::timeout(SWEEP_PATIENCE, blocking(move || store.sweep(None))).await;
    }
    let store = engine.store.clone();
    disk::read(move || {
        for (slot, record) in unfinished {
            let files = store.files(slot.id);
            if record
                .filter(|_| files.record().exists())
                .is_none_or(|record| as_lost(&store, record).replace(&files).is_ok())
            {
                index.update(slot.id, |slot| slot.live = false);
            }
        }
        let ended = |slot: &Slot| load(&store, *slot).map(|record| as_lost(&store, record));
        let mut news = News::default();
        for (record, slot) in
            index.unshown(UNREPORTED).iter().rev().filter_map(|slot| Some((ended(slot)?, slot)))
        {
            news.restore(Finished::from(&record.info), slot.progress);
        }
        let last = index.last(LISTED);
        let recent: Vec<_> =
            last.iter().rev().filter_map(|slot| Some((ended(slot)?, slot))).collect();
        for (record, slot) in &recent {
            if news.seen(slot.id).is_none() {
                news.restore(Finished::from(&record.info), slot.progress);
            }
        }
        let damaged = last
            .iter()
            .filter_map(|slot| Some(Record::load(&store.files(slot.id)).err()?.message))
            .collect();
        Opened { index, recent: recent.into_iter().map(|pair| pair.0).collect(), news, damaged }
    })
    .await
}

fn load(store: &Store, slot: Slot) -> Option<Record> {
    Record::load(&store.files(slot.id)).inspect_err(|error| tracing::warn!(%error)).ok()?
}

/// How to find a dead host's job, if it ran in this very scope.
fn fingerprint(record: &Record, scope: u128) -> Option<Fingerprint> {
    let trace =
        record.trace.as_ref().filter(|trace| scope != 0 && trace.boot == scope && trace.tag > 0)?;
    let (containment, pid) = (record.info.containment, record.info.pid?);
    Some(Fingerprint { containment, tag: trace.tag, pid, born: trace.born })
}

/// The record of a job that is in no table. If it says that the job runs, its host has died. This blocks.
pub(crate) fn as_lost(store: &Store, mut record: Record) -> Record {
    if record.trace.take().is_none() {
        return record;
    }
    let info = &mut record.info;
    let files = store.files(info.id);
    info.leftover = 0;
    if let Ok(view) = LogView::open(&files, info) {
        info.bytes = view.end();
        info.stderr_bytes = view.stream_offset(Stream::Stderr, view.end());
    }
    if info.status == Status::Running {
        let last_write = files.log().metadata().and_then(|log| log.modified()).ok();
        let ended_at = last_write.map_or(info.started_at, |time| info.started_at.max(time.into()));
        info.status = Status::Lost;
        info.ended_at = Some(ended_at);
        info.runtime = (ended_at - info.started_at).to_std().unwrap_or_default();
        info.detail.get_or_insert_with(|| "its host died while it ran".into());
    }
    record
}
