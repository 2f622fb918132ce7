//! Opens a session, and clears up after a host that died while it served it.

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use jobwarden_core::text::Source;
use jobwarden_core::{
    DEFAULT_GRACE, ErrorKind, Finished, JobInfo, Result, SessionName, Status, Stream,
};
use jobwarden_process::HostId;
use jobwarden_process::pool::blocking;
use jobwarden_store::{Claim, LogView, Record, SessionStore, Slot, Store};
use tokio::time::Instant;

use super::news::News;
use super::orphans::{WATCHDOG_PATIENCE, end_orphans, fingerprint, host_of};

use crate::disk;
use crate::engine::Engine;

/// How many ended jobs a list shows, and so how many are read when a session opens.
pub(crate) const LISTED: usize = 10;
/// How many unreported ends of earlier runs a session still reports.
const UNREPORTED: usize = 100;
/// How long an open waits for retention, which then goes on beside the session.
const SWEEP_PATIENCE: Duration = Duration::from_millis(30);
/// How long an open waits for a server that is just closing the session, or dying.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Opened {
    pub index: Arc<SessionStore>,
    pub(super) recent: Vec<Record>,
    pub(super) news: News,
    pub(super) damaged: Vec<String>,
}

/// Only a session that is opened to be served applies retention.
pub(crate) async fn open_session(
    engine: &Arc<Engine>,
    name: &SessionName,
    to_serve: bool,
) -> Result<Opened> {
    await_no_living_server(engine, name).await?;
    let store = engine.store.clone();
    let claim = Claim::new(engine.host.0, engine.platform.tag_prefix(), name.clone());
    let (index, unfinished, sweep_due) = disk::read(move || {
        let index = Arc::new(SessionStore::open(&store, &claim.session)?);
        if to_serve && let Err(error) = index.claim(&claim) {
            tracing::warn!(%error, "the session {} cannot be claimed", claim.session);
        }
        let unfinished = index.live();
        Result::Ok((index, unfinished, store.is_sweep_due()))
    })
    .await??;
    let unfinished = end_unfinished(engine, name, unfinished).await?;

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
        let mut unshown = index.unshown(UNREPORTED + 1);
        let older = unshown.split_off(UNREPORTED.min(unshown.len()));
        if older.iter().any(|slot| !slot.progress.mentioned && ended(slot).is_some()) {
            news.inboxes.untold.note_earlier_ends();
        }
        for (record, slot) in unshown.iter().rev().filter_map(|slot| Some((ended(slot)?, slot))) {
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
            .chain(index.damage_in_last(LISTED))
            .collect();
        Opened { index, recent: recent.into_iter().map(|pair| pair.0).collect(), news, damaged }
    })
    .await
}

fn load(store: &Store, slot: Slot) -> Option<Record> {
    Record::load(&store.files(slot.id)).inspect_err(|error| tracing::warn!(%error)).ok()?
}

/// Fails while a living process claims the session, whatever has become of its lock and socket.
async fn await_no_living_server(engine: &Arc<Engine>, name: &SessionName) -> Result<()> {
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    loop {
        let (engine, session) = (engine.clone(), name.clone());
        let server = disk::read(move || {
            engine.store.claims().map(|claims| engine.living_claimant(&claims, &session))
        });
        let Some(server) = server.await?? else { return Ok(()) };
        if Instant::now() >= deadline {
            return Err(ErrorKind::NameInUse.error(format!(
                "the session {name} is already being served, by process {}: connect to it, or use another name",
                server.pid()
            )));
        }
        tokio::time::sleep(HANDOVER_PATIENCE / 25).await;
    }
}

/// Ends what it safely can of the jobs that earlier hosts left unfinished, and gives those that
/// nobody will look for again. The rest keep their records as they are, for a later try or for a
/// reader in their own place.
async fn end_unfinished(
    engine: &Arc<Engine>,
    name: &SessionName,
    slots: Vec<Slot>,
) -> Result<Vec<(Slot, Option<Record>)>> {
    if slots.is_empty() {
        return Ok(Vec::new());
    }
    end_orphans(engine, Some(name), WATCHDOG_PATIENCE).await?;
    let (same_engine, name) = (engine.clone(), name.clone());
    let unclaimed = disk::read(move || {
        let Engine { store, platform, .. } = &*same_engine;
        let mut claims = store.claims()?;
        claims.retain(|claim| claim.session == name && claim.tag_prefix != platform.tag_prefix());
        let is_kept = |host: HostId| {
            claims.iter().any(|claim| claim.host == host.0) || same_engine.lives_nearby(host)
        };
        let mut jobs: Vec<_> = slots.into_iter().map(|slot| (slot, load(store, slot))).collect();
        jobs.retain(|(_, record)| !record.as_ref().and_then(host_of).is_some_and(is_kept));
        Result::Ok(jobs)
    })
    .await??;
    // A claim can be deleted, or have failed to be made on a full disk.
    let records = unclaimed.iter().filter_map(|(_, record)| record.as_ref());
    let near =
        records.filter(|record| host_of(record).is_some_and(|host| engine.host.is_beside(host)));
    let endings =
        near.filter_map(fingerprint).map(|job| engine.platform.end_orphans(job, DEFAULT_GRACE));
    futures_util::future::join_all(endings.collect::<Vec<_>>()).await;
    Ok(unclaimed)
}

/// The record of a job that is in no table. If it says that the job runs, its host has died. This blocks.
pub(crate) fn as_lost(store: &Store, mut record: Record) -> Record {
    let info = &mut record.info;
    if record.trace.take().is_some() {
        finish_for_dead_host(store, info);
    }
    // Nobody saw its end, so any time that its record has for that is a guess.
    if info.status == Status::Lost {
        info.ended_at = None;
        info.runtime = Duration::ZERO;
    }
    record
}

/// Adds what the log tells of a job to the last state that its host recorded.
fn finish_for_dead_host(store: &Store, info: &mut JobInfo) {
    info.leftover = 0;
    let mut last_seen_after = info.runtime;
    if let Ok(view) = LogView::open(&store.files(info.id), info) {
        info.bytes = view.end();
        info.stderr_bytes = view.stream_offset(Stream::Stderr, view.end());
        let last_output = view.chunks(view.end().saturating_sub(1), 1).pop();
        let written_after =
            last_output.and_then(|chunk| (chunk.time - info.started_at).to_std().ok());
        last_seen_after = last_seen_after.max(written_after.unwrap_or_default());
    }
    if info.status == Status::Running {
        info.status = Status::Lost;
        info.detail.get_or_insert_with(|| match (info.pid, last_seen_after.as_secs()) {
            (None, _) => "it never ran, as its host died first".into(),
            (Some(_), 0) => "its host died while it ran".into(),
            (Some(_), seconds) => format!("its host died while it ran, after at least {seconds} s"),
        });
    } else if info.ended_at.is_none() {
        // Its host recorded that it was ending the job, so this is right to within the job's grace.
        info.runtime = last_seen_after;
        let runtime = TimeDelta::from_std(last_seen_after).ok();
        info.ended_at = runtime.and_then(|runtime| info.started_at.checked_add_signed(runtime));
    }
}
