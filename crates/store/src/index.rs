//! A session on disk: the lock of its one server, and a slot for each of its jobs in order of id.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::lock::locked;
use jobwarden_core::{Error, ErrorKind, JobId, JobRef, Result, SessionName};
use uuid::Uuid;

use crate::claim::{Claim, OwnClaim};
use crate::disk::{self, fault};
use crate::home::Store;
use crate::job_files::{buckets, files_in};
use crate::keepers::Keepers;
use crate::lock::{Held, lock_session};
use crate::platform::{self, AtOffset};
use crate::record::Record;

const SLOT_BYTES: usize = 40;
const SLOTS_PER_READ: u64 = 1024;

/// What a session has been told about a job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// The read cursor.
    pub cursor: u64,
    /// The job's own result has shown its end.
    pub shown: bool,
    /// Some result has reported its end.
    pub mentioned: bool,
}

/// A job's line in the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    /// The job.
    pub id: JobId,
    /// Whether it may still have processes.
    pub live: bool,
    /// What the session has been told.
    pub progress: Progress,
    uuid: u64,
    name: u64,
}

impl Slot {
    fn new(id: JobId, uuid: Uuid, name: Option<&str>) -> Self {
        let (uuid, name) = (uuid.as_u64_pair().1, name.map_or(0, name_key));
        Self { id, live: true, progress: Progress::default(), uuid, name }
    }

    fn encode(&self) -> [u8; SLOT_BYTES] {
        let Progress { cursor, shown, mentioned } = self.progress;
        let flags = u64::from(self.live) | u64::from(shown) << 1 | u64::from(mentioned) << 2;
        let mut bytes = [0; SLOT_BYTES];
        let words = [self.id.number(), self.uuid, self.name, cursor, flags].map(u64::to_le_bytes);
        bytes.copy_from_slice(words.as_flattened());
        let sum = crc32fast::hash(&bytes[..36]);
        bytes[36..].copy_from_slice(&sum.to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8; SLOT_BYTES]) -> Option<Self> {
        let [id, uuid, name, cursor, flags] =
            std::array::from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i]));
        let progress = Progress { cursor, shown: flags & 2 != 0, mentioned: flags & 4 != 0 };
        let slot = Self { id: JobId::new(id), live: flags & 1 != 0, progress, uuid, name };
        (u64::from(crc32fast::hash(&bytes[..36])) == flags >> 32).then_some(slot)
    }
}

fn name_key(name: &str) -> u64 {
    (name.len() as u64) << 32 | u64::from(crc32fast::hash(name.as_bytes()))
}

/// A session's files.
#[derive(Debug)]
pub struct SessionStore {
    store: Store,
    dir: PathBuf,
    /// Before the lock, so that it is withdrawn first.
    claim: Mutex<Option<OwnClaim>>,
    lock: Mutex<Option<Held>>,
    file: File,
    /// How many slots there are. Every write holds this.
    len: Mutex<u64>,
    /// The position of a last slot that was found cut short. It counts as a damaged one.
    torn: Option<u64>,
    keepers: Arc<Keepers>,
}

impl SessionStore {
    /// Opens or makes a session, as the one process that serves it.
    pub fn open(store: &Store, name: &SessionName) -> Result<Self> {
        store.check_writable()?;
        let dir = Store::session_dir(store.root(), name);
        let was_served = dir.join("lock").exists() || dir.join("index").exists();
        let lock =
            lock_session(&dir, Duration::from_millis(250)).map_err(|error| match error.kind() {
                io::ErrorKind::WouldBlock => being_served(name),
                _ => fault(&dir, &error),
            })?;
        let path = dir.join("index");
        let opened = disk::open_shared(&path)
            .and_then(|file| if was_served { restore(file, store, name) } else { Ok(file) })
            .and_then(|file| compact(file, &path, store.totals().oldest_id))
            .and_then(|file| Self::with_file(store, dir, file, Some(lock)));
        opened.map_err(|error| fault(&path, &error))
    }

    /// Opens a session that nobody serves, if this process must not write to it: the home is
    /// read-only, or the session is another user's, who could not read what this one wrote.
    pub fn open_read_only(store: &Store, name: &SessionName) -> Result<Option<Self>> {
        let dir = Store::session_dir(store.root(), name);
        if !store.is_read_only() && !platform::is_foreign(&dir.join("index")) {
            return Ok(None);
        }
        if store.is_held(name) {
            return Err(being_served(name));
        }
        Self::try_look_into(store, name)
    }

    /// Opens a session that someone else may be serving, to look jobs up.
    pub fn look_into(store: &Store, name: &SessionName) -> Option<Self> {
        Self::try_look_into(store, name).ok()?
    }

    /// As [`Self::look_into`], but `None` only if the session has no index.
    pub fn try_look_into(store: &Store, name: &SessionName) -> Result<Option<Self>> {
        let dir = Store::session_dir(store.root(), name);
        let path = dir.join("index");
        let opened = File::open(&path).and_then(|file| Self::with_file(store, dir, file, None));
        disk::if_present(opened).map_err(|error| fault(&path, &error))
    }

    fn with_file(store: &Store, dir: PathBuf, file: File, lock: Option<Held>) -> io::Result<Self> {
        let (bytes, slot_bytes) = (file.metadata()?.len(), SLOT_BYTES as u64);
        let len = Mutex::new(bytes.div_ceil(slot_bytes));
        let torn = (bytes % slot_bytes > 0).then_some(bytes / slot_bytes);
        let keepers = Arc::new(lock.as_ref().map(|_| Keepers::read(&dir)).unwrap_or_default());
        Ok(Self {
            store: store.clone(),
            keepers,
            dir,
            claim: Mutex::default(),
            lock: Mutex::new(lock),
            file,
            len,
            torn,
        })
    }

    /// Its clients that have persisted a state.
    pub fn keepers(&self) -> &Arc<Keepers> {
        &self.keepers
    }

    /// The session's directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Says who serves the session, until it is unlocked.
    pub fn claim(&self, claim: &Claim) -> io::Result<()> {
        let made = OwnClaim::make(&self.store, claim)?;
        *locked(&self.claim) = Some(made);
        Ok(())
    }

    /// Lets another process serve the session. From then on this one only reads.
    pub fn unlock(&self) {
        let len = locked(&self.len);
        locked(&self.claim).take();
        if let Some(held) = locked(&self.lock).take().filter(|_| *len == 0) {
            remove_session(&self.dir, held);
        }
    }

    /// Gives a new job its id and its slot. A full disk costs the slot, not the job.
    pub fn enroll(&self, uuid: Uuid, name: Option<&str>) -> Result<JobId> {
        let mut len = locked(&self.len);
        let id = self.store.next_id()?;
        if self.write(*len, &Slot::new(id, uuid, name)) {
            *len += 1;
        }
        Ok(id)
    }

    /// Changes a job's slot, if it has one.
    pub fn update(&self, id: JobId, change: impl FnOnce(&mut Slot)) {
        let len = locked(&self.len);
        if let Some((position, mut slot)) = self.locate(id, *len).filter(|found| found.1.id == id) {
            change(&mut slot);
            self.write(position, &slot);
        }
    }

    /// A job's slot.
    pub fn get(&self, id: JobId) -> Option<Slot> {
        self.after(JobId::new(id.number().checked_sub(1)?), 1).pop().filter(|slot| slot.id == id)
    }

    /// The first `count` slots past `id`.
    pub fn after(&self, id: JobId, count: usize) -> Vec<Slot> {
        let len = locked(&self.len);
        let found = self.locate(JobId::new(id.number().saturating_add(1)), *len);
        let positions = found.map_or(*len, |found| found.0)..*len;
        positions.filter_map(|position| self.slot_at(position)).take(count).collect()
    }

    /// The first `count` jobs past `id` that still have a record.
    pub fn with_records(&self, id: JobId, count: usize) -> Vec<JobId> {
        let mut after = id.max(JobId::new(self.store.totals().oldest_id.saturating_sub(1)));
        let mut found = Vec::new();
        while found.len() < count {
            let slots = self.after(after, count - found.len());
            let Some(last) = slots.last() else { break };
            after = last.id;
            found.extend(slots.iter().map(|slot| slot.id).filter(|id| self.has_record(*id)));
        }
        found
    }

    /// A sentence about the damaged slots that lie past the job `after` and, with `before`, before
    /// that one. A list of those jobs lacks a row for each.
    pub fn damage(&self, after: JobId, before: Option<JobId>) -> Option<String> {
        let first = after.number().saturating_add(1).max(self.store.totals().oldest_id);
        let len = locked(&self.len);
        let found = self.locate(JobId::new(first), *len);
        let start = found.map_or(*len, |found| found.0);
        let end = before.and_then(|id| self.locate(id, *len)).map_or(*len, |found| found.0);
        let is_damaged = |position: &u64| self.slot_at(*position).is_none();
        let mut count = (start..end).filter(is_damaged).count();
        if found.is_none_or(|found| found.1.id.number() > first) {
            count += (0..start).rev().take_while(is_damaged).count();
        }
        (count > 0).then(|| {
            format!(
                "the index {} is damaged, so this list may lack {count} of its jobs: \
                 ask for them by their ids",
                self.dir.join("index").display()
            )
        })
    }

    /// As [`Self::damage`], for a list of the newest `count` jobs.
    pub fn damage_in_last(&self, count: usize) -> Option<String> {
        let oldest = self.last(count).get(count.checked_sub(1)?).map(|slot| slot.id);
        self.damage(oldest.unwrap_or(JobId::new(0)), None)
    }

    /// Those of the newest `count` jobs that still have a record, oldest first.
    pub fn last_with_records(&self, count: usize) -> Result<Vec<JobId>> {
        let ids = self.try_last(count)?.into_iter().rev().map(|slot| slot.id);
        Ok(ids.filter(|id| self.has_record(*id)).collect())
    }

    pub(crate) fn has_record(&self, id: JobId) -> bool {
        disk::may_exist(&self.store.files(id).record())
    }

    /// The newest slots that may be `job`. Only their records can tell for sure.
    pub fn matching(&self, job: &JobRef) -> Vec<Slot> {
        let (at, key) = match job {
            JobRef::Uuid(uuid) => (8, uuid.as_u64_pair().1),
            JobRef::Name(name) => (16, name_key(name)),
            JobRef::Id(id) => return self.get(*id).into_iter().collect(),
            _ => return Vec::new(),
        };
        self.newest(8, |raw| raw[at..at + 8] == key.to_le_bytes()).unwrap_or_default()
    }

    /// The newest `count` jobs, newest first.
    pub fn try_last(&self, count: usize) -> Result<Vec<Slot>> {
        self.newest(count, |_| true)
    }

    /// As [`Self::try_last`], but empty on failure.
    pub fn last(&self, count: usize) -> Vec<Slot> {
        self.try_last(count).unwrap_or_default()
    }

    /// All jobs that may still have processes, newest first.
    pub fn try_live(&self) -> Result<Vec<Slot>> {
        self.newest(usize::MAX, |raw| raw[32] & 1 != 0)
    }

    /// As [`Self::try_live`], but empty on failure.
    pub fn live(&self) -> Vec<Slot> {
        self.try_live().unwrap_or_default()
    }

    /// The newest `count` jobs whose own result has not shown their end, newest first.
    /// It is empty on failure.
    pub fn unshown(&self, count: usize) -> Vec<Slot> {
        self.newest(count, |raw| raw[32] & 2 == 0).unwrap_or_default()
    }

    /// `wanted` sees raw bytes, which spares a long history the checksums.
    fn newest(
        &self,
        count: usize,
        wanted: impl Fn(&[u8; SLOT_BYTES]) -> bool,
    ) -> Result<Vec<Slot>> {
        let len = *locked(&self.len);
        let mut end = self.torn.filter(|torn| torn + 1 == len).unwrap_or(len);
        let mut found = Vec::new();
        while end > 0 && found.len() < count {
            let start = end.saturating_sub(SLOTS_PER_READ);
            let mut bytes = vec![0; (end - start) as usize * SLOT_BYTES];
            let guard = locked(&self.len);
            let read = self.file.read_exact_at(&mut bytes, start * SLOT_BYTES as u64);
            drop(guard);
            read.map_err(|error| fault(&self.dir.join("index"), &error))?;
            let raw = bytes.as_chunks().0.iter().rev().filter(|raw| wanted(raw));
            found.extend(raw.filter_map(Slot::decode).take(count - found.len()));
            end = start;
        }
        Ok(found)
    }

    /// The first sound slot whose id is at least `id`.
    fn locate(&self, id: JobId, len: u64) -> Option<(u64, Slot)> {
        let (mut low, mut high, mut found) = (0, len, None);
        // Most calls are about the newest job.
        let mut middle = len.saturating_sub(1);
        while low < high {
            match (middle..high).find_map(|at| Some((at, self.slot_at(at)?))) {
                Some((at, slot)) if slot.id < id => low = at + 1,
                Some((at, slot)) if slot.id == id => return Some((at, slot)),
                next => (high, found) = (middle, next.or(found)),
            }
            middle = low.midpoint(high);
        }
        found
    }

    fn slot_at(&self, position: u64) -> Option<Slot> {
        let mut bytes = [0; SLOT_BYTES];
        self.file.read_exact_at(&mut bytes, position * SLOT_BYTES as u64).ok()?;
        Slot::decode(&bytes)
    }

    fn write(&self, position: u64, slot: &Slot) -> bool {
        locked(&self.lock).is_some()
            && self.file.write_all_at(&slot.encode(), position * SLOT_BYTES as u64).is_ok()
    }
}

fn being_served(name: &SessionName) -> Error {
    ErrorKind::NameInUse.error(format!(
        "the session {name} is already being served: connect to it, or use another name"
    ))
}

impl Store {
    /// For a session that a record names: if its directory is gone, makes one whose index the next
    /// open rebuilds.
    pub fn revive_session(&self, name: &SessionName) {
        let dir = Self::session_dir(self.root(), name);
        if !disk::may_exist(&dir) && !platform::is_foreign(self.root()) {
            let _ = disk::open_shared(&dir.join("index"));
        }
    }

    /// Whether some process holds the session's lock. This writes nothing.
    pub fn is_held(&self, name: &SessionName) -> bool {
        let lock = Self::session_dir(self.root(), name).join("lock");
        File::open(lock).is_ok_and(|file| {
            matches!(Held(file).0.try_lock_shared(), Err(fs::TryLockError::WouldBlock))
        })
    }
}

/// Removes a session's directory. The file of its lock goes last.
pub(crate) fn remove_session(dir: &Path, lock: Held) {
    let Ok(entries) = disk::list(dir) else { return };
    for entry in entries {
        if entry.file_name() != "lock" {
            let _ = fs::remove_file(entry.path());
        }
    }
    let _ = fs::remove_file(dir.join("lock"));
    // Some file systems keep a deleted file in its directory until it is closed.
    drop(lock);
    let _ = fs::remove_dir(dir);
}

/// Rebuilds an index that has no sound slot from the records of the home. What the session had been
/// told is lost: all output is new again, and no end is reported a second time.
fn restore(file: File, store: &Store, name: &SessionName) -> io::Result<File> {
    let (mut raw, mut at) = ([0; SLOT_BYTES], 0);
    while disk::if_present(file.read_exact_at(&mut raw, at))?.is_some() {
        if Slot::decode(&raw).is_some() {
            return Ok(file);
        }
        at += SLOT_BYTES as u64;
    }
    let mut slots = Vec::new();
    // A session must open even where the jobs cannot be listed.
    for bucket in buckets(store.root()).unwrap_or_default() {
        let mut ids: Vec<_> = files_in(&bucket).into_iter().flatten().map(|(id, _)| id).collect();
        ids.dedup();
        let records = ids.into_iter().filter_map(|id| Record::load(&store.files(id)).ok()?);
        for Record { info, trace, .. } in records.filter(|record| record.info.session == *name) {
            let live = trace.is_some();
            let progress = Progress { cursor: 0, shown: !live, mentioned: !live };
            let slot = Slot::new(info.id, info.uuid, info.name.as_deref());
            slots.push(Slot { live, progress, ..slot }.encode());
        }
    }
    // On a full disk this is tried again at the next open.
    let written = file.write_all_at(slots.as_flattened(), 0);
    let _ = file.set_len(written.map_or(0, |()| slots.as_flattened().len() as u64));
    Ok(file)
}

/// Drops the slots of jobs that retention has removed, once they are half of the file.
fn compact(file: File, path: &Path, oldest_id: u64) -> io::Result<File> {
    let mut middle = [0; SLOT_BYTES];
    let at = file.metadata()?.len() / SLOT_BYTES as u64 / 2 * SLOT_BYTES as u64;
    let is_stale =
        |raw: &[u8; SLOT_BYTES]| Slot::decode(raw).is_some_and(|s| s.id.number() < oldest_id);
    if file.read_exact_at(&mut middle, at).is_err() || !is_stale(&middle) {
        return Ok(file);
    }
    let kept: Vec<_> =
        fs::read(path)?.as_chunks().0.iter().filter(|raw| !is_stale(raw)).copied().collect();
    let draft = path.with_extension("draft");
    let rewritten = disk::create(&draft).and_then(|new| {
        new.write_all_at(kept.as_flattened(), 0)?;
        fs::rename(&draft, path).map(|()| new)
    });
    Ok(rewritten.unwrap_or(file))
}
