//! Keeps a home within its size and age, without touching what a live job has written.
//!
//! A run reads all that it needs before it removes anything, and stops if it cannot.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jobwarden_core::{Error, JobId, Result, SessionName};

use crate::disk::{self, fault};
use crate::home::Store;
use crate::index::{SessionStore, remove_session};
use crate::job_files::{buckets, files_in};
use crate::limits::RECORD_BLOCK;
use crate::lock::{Held, lock_session, lock_within};
use crate::platform;

/// The size cap never takes the records of this many newest jobs, only their logs.
const RECORDS_KEPT: usize = 100;

/// What a run of retention did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Swept {
    /// How many jobs it removed whole.
    pub jobs: u64,
    /// How many bytes it freed.
    pub freed_bytes: u64,
    /// How many bytes the home still holds.
    pub kept_bytes: u64,
}

/// What came of entering bytes in the ledger.
pub(crate) struct Charged {
    /// False if the home is full, and no room could be made.
    pub fits: bool,
    /// What kept retention from its work.
    pub fault: Option<Error>,
}

/// What one job has on disk.
struct Stored {
    id: JobId,
    log_bytes: u64,
    record_bytes: u64,
    changed: SystemTime,
    /// Whether it has more than a log and a record. Few do, and to try for a file is slow.
    has_other_files: bool,
}

/// The jobs whose slots say that they may have processes.
#[derive(Default)]
struct Unfinished {
    /// Those of sessions that are being served.
    live: HashSet<JobId>,
    /// Those of hosts that have neither closed their sessions nor been cleared up after.
    claimed: HashSet<JobId>,
}

impl Store {
    /// Enters bytes in the ledger, and makes room if needed.
    pub(crate) fn charge(&self, bytes: u64) -> Charged {
        let full = |total: u64| total > self.room();
        let fits = Charged { fits: true, fault: None };
        if !self.update(|totals| totals.bytes += bytes).is_ok_and(|totals| full(totals.bytes)) {
            return fits;
        }
        let swept = match self.lock_retention() {
            // Whoever has the lock is making room, or has made it.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return fits,
            Ok(_held) if !self.update(|_| ()).is_ok_and(|totals| full(totals.bytes)) => {
                return fits;
            }
            Ok(_held) => self.sweep_locked(self.limits().keep, bytes),
            Err(error) => Err(fault(&self.root().join("retention"), &error)),
        };
        match swept {
            Ok(swept) if !full(swept.kept_bytes) => fits,
            // Live jobs fill the home, unless it is files that could not be removed.
            Ok(_) => Charged { fits: false, fault: self.check_buckets().err().map(cap_fault) },
            // The fault may pass, so output is given up only at the cap itself.
            Err(error) => Charged {
                fits: self.totals().bytes <= self.limits().max_store_bytes,
                fault: Some(cap_fault(error)),
            },
        }
    }

    /// Whether the home was full at this process's last look. This reads no file.
    pub(crate) fn seems_full(&self) -> bool {
        self.totals().bytes > self.room()
    }

    /// Tries all that a run needs, and removes nothing.
    pub fn check_retention(&self) -> Result<()> {
        self.check_writable()?;
        let check = || {
            self.open_retention().map_err(|error| fault(&self.root().join("retention"), &error))?;
            self.check_buckets()?;
            self.unfinished_jobs().map(drop)
        };
        check().map_err(cap_fault)
    }

    fn check_buckets(&self) -> Result<()> {
        let buckets = buckets(self.root()).map_err(|e| fault(&self.root().join("jobs"), &e))?;
        buckets.iter().try_for_each(|bucket| {
            let usable = platform::check_writable(bucket).and_then(|()| fs::read_dir(bucket));
            disk::if_present(usable).map(drop).map_err(|error| fault(bucket, &error))
        })
    }

    /// Whether the age limit should be applied again.
    pub fn is_sweep_due(&self) -> bool {
        let totals = self.totals();
        let every = (self.limits().keep / 8).min(Duration::from_secs(3600));
        totals.last_id > 0 && u128::from(now_ms().abs_diff(totals.swept_ms)) >= every.as_millis()
    }

    /// Applies the size cap, and removes the jobs that ended more than `keep` ago.
    pub fn sweep(&self, keep: Option<Duration>) -> Result<Swept> {
        self.check_writable()?;
        let lock = self.root().join("retention");
        let _held = self.lock_retention().map_err(|error| fault(&lock, &error))?;
        self.sweep_locked(keep.unwrap_or(self.limits().keep), 0)
    }

    /// The cap, less the tail that a job needs once the home is full.
    fn room(&self) -> u64 {
        self.limits().max_store_bytes.saturating_sub(self.budget().tail + self.budget().step)
    }

    fn lock_retention(&self) -> io::Result<Held> {
        let file = self.open_retention()?;
        lock_within(&file, Duration::from_secs(2)).map(|()| Held(file))
    }

    /// The file holds nothing, so one that root has made, and closed to the owner, is replaced.
    fn open_retention(&self) -> io::Result<File> {
        let path = self.root().join("retention");
        match disk::open_shared(&path) {
            Err(error) if disk::is_read_only(&error) && disk::remove_all(&[&path]) => {
                disk::open_shared(&path)
            }
            opened => opened,
        }
    }

    /// `pending` bytes are in the ledger and about to reach the disk.
    fn sweep_locked(&self, keep: Duration, pending: u64) -> Result<Swept> {
        let unusable = |name: &str, error: io::Error| fault(&self.root().join(name), &error);
        let before = self
            .update(|totals| totals.swept_ms = now_ms())
            .map_err(|error| unusable("ledger", error))?;
        // A job has its slot before its files, so listing the files first misses no live job.
        let buckets = buckets(self.root()).map_err(|error| unusable("jobs", error))?;
        let jobs = stored_jobs(&buckets).map_err(|error| unusable("jobs", error))?;
        let Unfinished { live, claimed } = self.unfinished_jobs()?;
        let total = pending + jobs.iter().map(|job| job.log_bytes + job.record_bytes).sum::<u64>();
        let mut swept = Swept { kept_bytes: total, ..Swept::default() };
        let (mut ended, spared): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| !live.contains(&job.id));
        ended.sort_by_key(|job| (job.changed, job.id));

        // Going a tenth below the cap keeps the next run far off.
        let target = if total > self.room() { self.room() / 10 * 9 } else { u64::MAX };
        let mut record_bytes: u64 = ended.iter().map(|job| job.record_bytes).sum();
        let mut oldest = spared.iter().map(|job| job.id).chain(live).map(JobId::number).min();
        let mut removed = HashSet::new();
        for (position, job) in ended.iter().enumerate() {
            let files = self.files(job.id);
            // Its record may be all that can lead to its processes.
            let is_needed = claimed.contains(&job.id);
            let expired = !is_needed && job.changed.elapsed().is_ok_and(|age| age >= keep);
            let crowded = swept.kept_bytes > target;
            let surplus = record_bytes > self.room() / 4 && ended.len() - position > RECORDS_KEPT;
            let log_is_gone = (expired || crowded)
                && disk::remove_all(&[files.log()])
                && (!job.has_other_files || disk::remove_all(&[files.marks(), files.tail()]));
            if log_is_gone {
                swept.kept_bytes -= job.log_bytes;
            }
            if log_is_gone
                && (expired || (surplus && !is_needed))
                && (!job.has_other_files || disk::remove_all(&[files.draft()]))
                && disk::remove_all(&[files.record()])
            {
                swept.kept_bytes -= job.record_bytes;
                record_bytes -= job.record_bytes;
                removed.insert(job.id);
            } else {
                oldest = Some(oldest.unwrap_or(u64::MAX).min(job.id.number()));
            }
        }
        swept.jobs = removed.len() as u64;
        swept.freed_bytes = total - swept.kept_bytes;
        // The newest bucket stays, as a start may be about to use it.
        for bucket in buckets.iter().rev().skip(1) {
            let _ = fs::remove_dir(bucket);
        }
        let _ = self.update(|totals| {
            totals.bytes = swept.kept_bytes + totals.bytes.saturating_sub(before.bytes);
            totals.oldest_id = oldest.unwrap_or(before.last_id + 1);
        });
        self.expire_named_jobs(keep);
        if swept.jobs > 0 {
            self.remove_empty_sessions(&removed);
        }
        Ok(swept)
    }

    fn unfinished_jobs(&self) -> Result<Unfinished> {
        let claimed_sessions: HashSet<SessionName> =
            self.claims()?.into_iter().map(|claim| claim.session).collect();
        let mut jobs = Unfinished::default();
        for name in self.try_sessions()? {
            let Some(session) = SessionStore::try_look_into(self, &name)? else { continue };
            let ids: Vec<JobId> = session.try_live()?.iter().map(|slot| slot.id).collect();
            // A lock that cannot be tried may be held, so its jobs are spared too.
            if !ids.is_empty() && lock_session(session.dir(), Duration::ZERO).is_err() {
                jobs.live.extend(&ids);
            }
            if claimed_sessions.contains(&name) {
                jobs.claimed.extend(&ids);
            }
        }
        Ok(jobs)
    }

    /// Removes the sessions that are known to have no job and no server. Any in doubt stays.
    fn remove_empty_sessions(&self, removed: &HashSet<JobId>) {
        for name in self.sessions() {
            let is_empty = || self.has_jobs(&name, removed).is_ok_and(|has_jobs| !has_jobs);
            let dir = Self::session_dir(self.root(), &name);
            if is_empty()
                && let Ok(held) = lock_session(&dir, Duration::ZERO)
                && is_empty()
            {
                remove_session(&dir, held);
            }
        }
    }

    fn has_jobs(&self, name: &SessionName, removed: &HashSet<JobId>) -> Result<bool> {
        let Some(session) = SessionStore::try_look_into(self, name)? else { return Ok(false) };
        let is_stored = |id: JobId| !removed.contains(&id) && session.has_record(id);
        Ok(session.try_last(usize::MAX)?.iter().any(|slot| is_stored(slot.id)))
    }
}

fn stored_jobs(buckets: &[PathBuf]) -> io::Result<Vec<Stored>> {
    let mut jobs: Vec<Stored> = Vec::new();
    // An entry keeps its directory open, so each bucket is finished before the next.
    for bucket in buckets {
        for (id, entry) in files_in(bucket)? {
            let Some(metadata) = disk::if_present(platform::metadata(&entry))? else { continue };
            let mut job = jobs.pop_if(|job| job.id == id).unwrap_or(Stored {
                id,
                log_bytes: 0,
                record_bytes: 0,
                changed: UNIX_EPOCH,
                has_other_files: false,
            });
            job.changed = job.changed.max(metadata.modified()?);
            let name = entry.file_name();
            let is_record = name.as_encoded_bytes().ends_with(b"record");
            job.has_other_files |= !is_record && !name.as_encoded_bytes().ends_with(b"log");
            if is_record {
                job.record_bytes += metadata.len().next_multiple_of(RECORD_BLOCK);
            } else {
                job.log_bytes += metadata.len();
            }
            jobs.push(job);
        }
    }
    Ok(jobs)
}

fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

fn cap_fault(cause: Error) -> Error {
    cause.kind.error(format!("the store's cap cannot be applied: {cause}"))
}
