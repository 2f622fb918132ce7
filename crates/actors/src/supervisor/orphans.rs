//! Ends the jobs of hosts that have died along with their watchdogs.
//!
//! Nothing is signalled on the word of a lock or a record alone. Its host must have been in this
//! very place (see [`HostId`]), and that process must be gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jobwarden_core::{DEFAULT_GRACE, JobId, Result, SessionName};
use jobwarden_process::{Fingerprint, HostId};
use jobwarden_store::{Claim, Record, SessionStore, Store};
use tokio::time::{Instant, sleep};

use crate::disk;
use crate::engine::Engine;

/// How long to wait for a watchdog that is at work. It needs longer only for a longer grace.
pub(crate) const WATCHDOG_PATIENCE: Duration = DEFAULT_GRACE.saturating_add(Duration::from_secs(2));
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Clears up after every dead host that has claimed `session`, or any session.
///
/// A watchdog that still runs is giving its jobs their grace, and a second TERM would cut that
/// short. So it gets `patience` to finish, and otherwise keeps its jobs.
pub(crate) async fn end_orphans(
    engine: &Engine,
    session: Option<&SessionName>,
    patience: Duration,
) -> Result<()> {
    let (store, platform, own) = (engine.store.clone(), engine.platform.clone(), engine.host);
    let session = session.cloned();
    let dead = disk::read(move || {
        let mut systems = HashMap::<_, Vec<Claim>>::new();
        for claim in store.claims()? {
            if own.is_beside(HostId(claim.host)) {
                systems.entry((HostId(claim.host), claim.tag_prefix)).or_default().push(claim);
            } else {
                store.expire_claim(&claim);
            }
        }
        systems.retain(|(host, _), claims| {
            session.as_ref().is_none_or(|name| claims.iter().any(|claim| claim.session == *name))
                && platform.has_died(*host)
        });
        Result::Ok(systems)
    })
    .await??;
    let endings = dead.into_iter().map(|((host, tag_prefix), claims)| async move {
        if outlasts_watchdog(engine, tag_prefix, patience).await? {
            end_system(engine, host, tag_prefix, claims).await?;
        }
        Ok(())
    });
    join_all(endings).await.into_iter().collect()
}

async fn outlasts_watchdog(engine: &Engine, tag_prefix: u64, patience: Duration) -> Result<bool> {
    let deadline = Instant::now() + patience;
    loop {
        let platform = engine.platform.clone();
        if !disk::read(move || platform.has_watchdog(tag_prefix)).await? {
            return Ok(true);
        }
        if Instant::now() >= deadline {
            return Ok(false);
        }
        sleep(LOOK_AGAIN).await;
    }
}

async fn end_system(
    engine: &Engine,
    host: HostId,
    tag_prefix: u64,
    claims: Vec<Claim>,
) -> Result<()> {
    let (platform, claims) = (&engine.platform, Arc::new(claims));
    let (store, claimed) = (engine.store.clone(), claims.clone());
    let jobs = disk::read(move || -> Vec<_> {
        claimed.iter().flat_map(|claim| live_jobs(&store, claim)).collect()
    });
    let jobs = jobs.await?;
    let unrecorded =
        jobs.iter().filter(|(_, job)| job.is_none()).map(|(id, _)| id.number()).collect();
    let endings =
        jobs.iter().filter_map(|(_, job)| *job).map(|job| platform.end_orphans(job, DEFAULT_GRACE));
    let mut are_gone = join_all(endings).await.into_iter().all(|is_gone| is_gone);
    // A job that was just starting has no record. This comes second, or the rest got TERM twice.
    are_gone &= platform.end_all_orphans(host, tag_prefix, unrecorded, DEFAULT_GRACE).await;
    if are_gone {
        let store = engine.store.clone();
        disk::read(move || claims.iter().for_each(|claim| store.remove_claim(claim))).await?;
    }
    Ok(())
}

/// The unfinished jobs of a session, each with its fingerprint if the claim's host has recorded one.
fn live_jobs(store: &Store, claim: &Claim) -> Vec<(JobId, Option<Fingerprint>)> {
    let slots = SessionStore::look_into(store, &claim.session).map(|index| index.live());
    let recorded = |id: JobId| {
        let record = Record::load(&store.files(id)).ok()??;
        fingerprint(&record).filter(|_| host_of(&record) == Some(HostId(claim.host)))
    };
    slots.into_iter().flatten().map(|slot| (slot.id, recorded(slot.id))).collect()
}

/// The host of a job that may still have processes.
pub(super) fn host_of(record: &Record) -> Option<HostId> {
    record.trace.as_ref().map(|trace| HostId(trace.boot))
}

pub(crate) fn fingerprint(record: &Record) -> Option<Fingerprint> {
    let trace = record.trace.as_ref().filter(|trace| trace.tag > 0)?;
    let (containment, pid) = (record.info.containment, record.info.pid?);
    Some(Fingerprint { containment, tag: trace.tag, pid, born: trace.born })
}
