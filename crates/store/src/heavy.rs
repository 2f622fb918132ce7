//! Where the sessions of a home show each other their heavy jobs.
//!
//! A session that has such a job has a directory under `heavy`, with a file of its tickets and a
//! lock that says that its host lives. Nobody ever waits for another session's lock.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jobwarden_core::schedule::{IDLE_AFTER, Ticket};
use uuid::Uuid;

use crate::lock::{Held, lock_session, remove_if_abandoned, remove_locked};
use crate::{Store, disk, platform};

/// How often a session shows that its host is not suspended, by touching its tickets.
pub const TOUCH_EVERY: Duration = Duration::from_secs(1);
/// The waiters of a session that has not done so for this long are passed over. Its holders keep
/// their places for as long as an idle job does.
const SUSPENDED_AFTER: Duration = Duration::from_secs(5);
/// Another session has the lock only for the moment in which it looks whether this one lives.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

const TICKETS: &str = "tickets";
const NEW_TICKETS: &str = "tickets.new";
const FILES: [&str; 2] = [TICKETS, NEW_TICKETS];

/// One session's part in the line for places. All its methods block.
#[derive(Debug)]
pub struct HeavyLine {
    all: PathBuf,
    own: PathBuf,
    lock: Option<Held>,
    /// What the session's file holds, and when that was last touched.
    shown: Option<(Vec<Ticket>, SystemTime)>,
    /// When this host last went on after a pause of its own. The whole machine may have slept.
    resumed_at: Option<SystemTime>,
}

impl HeavyLine {
    /// This touches no file.
    pub fn new(store: &Store) -> Self {
        let all = store.root().join("heavy");
        let own = all.join(Uuid::now_v7().to_string());
        Self { all, own, lock: None, shown: None, resumed_at: None }
    }

    /// Shows these tickets to the other sessions. With none, or after a failure, it shows nothing.
    pub fn show(&mut self, tickets: Vec<Ticket>) -> io::Result<()> {
        let outcome = if tickets.is_empty() { Ok(()) } else { self.write(&tickets) };
        if tickets.is_empty() || outcome.is_err() {
            remove_locked(&self.own, &FILES);
            (self.lock, self.shown) = (None, None);
        }
        outcome
    }

    /// The tickets of the other sessions that count. What cannot be read does not.
    pub fn others(&self) -> Vec<Ticket> {
        let entries = disk::list(&self.all).unwrap_or_default();
        let dirs = entries.iter().map(fs::DirEntry::path).filter(|dir| *dir != self.own);
        let living = dirs.filter(|dir| !remove_if_abandoned(dir, &FILES));
        living.flat_map(|dir| self.read(&dir).unwrap_or_default()).collect()
    }

    fn write(&mut self, tickets: &[Ticket]) -> io::Result<()> {
        // Somebody may have deleted the directory.
        if self.lock.as_ref().is_none_or(|lock| platform::is_deleted(&lock.0).unwrap_or(true)) {
            (self.lock, self.shown) = (Some(lock_session(&self.own, LOCK_PATIENCE)?), None);
        }
        let (path, now) = (self.own.join(TICKETS), SystemTime::now());
        let untouched = self.shown.as_ref().map_or(Duration::ZERO, |(_, at)| age(*at));
        if untouched >= SUSPENDED_AFTER {
            self.resumed_at = Some(now);
        }
        if self.shown.as_ref().is_none_or(|(shown, _)| shown != tickets) {
            let new = self.own.join(NEW_TICKETS);
            let mut file = disk::create(&new)?;
            file.write_all(&serde_json::to_vec(tickets)?)?;
            drop(file);
            platform::replace(&new, &path)?;
        } else if untouched >= TOUCH_EVERY {
            File::options().write(true).open(&path)?.set_modified(now)?;
        } else {
            return Ok(());
        }
        self.shown = Some((tickets.to_vec(), now));
        Ok(())
    }

    fn read(&self, dir: &Path) -> io::Result<Vec<Ticket>> {
        let file = File::open(dir.join(TICKETS))?;
        let untouched = age(file.metadata()?.modified()?);
        let mut tickets: Vec<Ticket> = serde_json::from_reader(BufReader::new(file))?;
        if self.resumed_at.is_none_or(|at| age(at) >= SUSPENDED_AFTER) {
            tickets.retain(|ticket| {
                untouched < if ticket.place.is_some() { IDLE_AFTER } else { SUSPENDED_AFTER }
            });
        }
        Ok(tickets)
    }
}

/// A time that lies ahead, since the clock has been set back, is as stale as one that lies behind.
fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_else(|ahead| ahead.duration())
}
