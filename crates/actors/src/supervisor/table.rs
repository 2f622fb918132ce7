//! One session's jobs in memory: those with an actor, and the few that ended last.
//!
//! A job is entered here before it has a process or a file. So while a session is served, this
//! table alone says what is alive.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use jobwarden_core::lifecycle::Cause;
use jobwarden_core::{ErrorKind, Finished, JobId, JobRef, Result};
use jobwarden_store::Record;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::messages::{Location, Lookup, Roster};
use super::news::News;
use crate::job::{Ended, JobMsg, JobPort};

/// How many ended jobs stay in memory, and how many of them a list shows.
const RECENT: usize = 16;
pub(crate) const LISTED: usize = 10;

/// A job that has an actor.
struct Row {
    actor: JobPort,
    name: Option<String>,
    /// Its command's end has not been announced.
    is_running: bool,
    /// It may have processes.
    is_alive: bool,
}

#[derive(Default)]
pub(super) struct Table {
    pub news: News,
    damaged: Vec<String>,
    rows: BTreeMap<JobId, Row>,
    alive_rows: usize,
    recent: VecDeque<Arc<Ended>>,
    /// The newest job of each name, while that job is in memory.
    names: HashMap<String, JobId>,
    /// The starts that wait for an id, each with its name.
    reserved: Vec<Option<String>>,
    observers: Vec<UnboundedSender<JobId>>,
}

impl Table {
    pub fn new(recent: Vec<Record>, news: News, damaged: Vec<String>) -> Self {
        let recent = recent.into_iter().map(|record| Arc::new(Ended::from(record)));
        Self { news, damaged, recent: recent.collect(), ..Self::default() }
    }

    pub fn find(&self, job: &JobRef) -> Lookup {
        let id = match job {
            JobRef::Id(id) => Some(*id),
            JobRef::Name(name) => self.names.get(name).copied(),
            _ => None,
        };
        let Some(id) = id else { return Lookup::default() };
        let ended = || self.recent.iter().rfind(|ended| ended.record.info.id == id).cloned();
        let live = self.rows.get(&id).map(|row| Location::Live(row.actor.clone()));
        let location = live.or_else(|| ended().map(Location::Ended));
        Lookup { job: location.map(|location| (id, location)), seen: self.news.seen(id) }
    }

    pub fn roster(&self) -> Roster {
        let ended = self.recent.iter().rev().take(LISTED).map(|ended| ended.record.info.id);
        let mut jobs: Vec<JobId> = self.rows.keys().copied().chain(ended).collect();
        jobs.sort_unstable();
        Roster { jobs, alive: self.alive(), damaged: self.damaged.clone() }
    }

    /// The first job whose end has not been shown, or else all that run.
    pub fn unshown(&self) -> Vec<JobId> {
        match self.news.first_unshown() {
            Some(id) => vec![id],
            None => self.ids_where(|row| row.is_running),
        }
    }

    pub fn named(&self, name: &str) -> Vec<JobId> {
        self.ids_where(|row| row.name.as_deref() == Some(name))
    }

    fn ids_where(&self, holds: impl Fn(&Row) -> bool) -> Vec<JobId> {
        self.rows.iter().filter(|(_, row)| holds(row)).map(|(id, _)| *id).collect()
    }

    /// How many jobs are starting or have processes.
    pub fn alive(&self) -> usize {
        self.alive_rows + self.reserved.len()
    }

    pub fn send(&self, id: JobId, message: JobMsg) {
        if let Some(row) = self.rows.get(&id) {
            let _ = row.actor.send_message(message);
        }
    }

    pub fn stop(&self, id: JobId, cause: Cause) {
        self.send(id, JobMsg::stop(cause));
        self.send(id, JobMsg::ReaderGone);
    }

    pub fn stop_all(&self, cause: Cause) {
        self.rows.keys().for_each(|id| self.stop(*id, cause.clone()));
    }

    /// Holds a place, and a name if there is one, for a start that has no id yet.
    pub fn reserve(&mut self, name: Option<&str>) -> Result<()> {
        if let Some(name) = name {
            let is_running = |id: &&JobId| self.rows.get(id).is_some_and(|row| row.is_running);
            let running = self.names.get(name).filter(is_running);
            if running.is_some() || self.reserved.iter().any(|other| other.as_deref() == Some(name))
            {
                let holder = running.map_or("a job that is starting".into(), JobId::to_string);
                return Err(ErrorKind::NameInUse.error(format!(
                    "the name {name:?} belongs to {holder}, which is running: use it, choose another name, \
                     or pass replace to restart it"
                )));
            }
        }
        self.reserved.push(name.map(str::to_owned));
        Ok(())
    }

    pub fn unreserve(&mut self, name: Option<&str>) {
        if let Some(at) = self.reserved.iter().position(|other| other.as_deref() == name) {
            self.reserved.swap_remove(at);
        }
    }

    pub fn add(&mut self, id: JobId, name: Option<String>, actor: JobPort) {
        if let Some(name) = &name {
            self.names.insert(name.clone(), id);
        }
        self.rows.insert(id, Row { actor, name, is_running: true, is_alive: true });
        self.alive_rows += 1;
        self.news.add(id);
        self.observers.retain(|observer| observer.send(id).is_ok());
    }

    pub fn replace_actor(&mut self, id: JobId, actor: JobPort) {
        self.rows.entry(id).and_modify(|row| row.actor = actor);
    }

    /// With `is_reported`, the caller got the error from `start`, so no notice of the end is queued.
    pub fn announce(&mut self, finished: Finished, is_reported: bool) {
        let Some(row) = self.rows.get_mut(&finished.job).filter(|row| row.is_running) else {
            return;
        };
        row.is_running = false;
        if is_reported {
            self.news.mark_shown(finished.job);
        }
        self.news.announce(finished);
    }

    pub fn note_gone(&mut self, id: JobId) {
        if let Some(row) = self.rows.get_mut(&id).filter(|row| row.is_alive) {
            row.is_alive = false;
            self.alive_rows -= 1;
        }
    }

    /// Puts what remains of a job in the place of its actor.
    pub fn retire(&mut self, ended: Arc<Ended>) {
        self.remove(Finished::from(&ended.record.info));
        self.recent.push_back(ended);
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
            && let Some(name) = &oldest.record.info.name
            && self.names.get(name) == Some(&oldest.record.info.id)
        {
            self.names.remove(name);
        }
    }

    /// Leaves a job to its record on disk.
    pub fn forget(&mut self, finished: Finished) {
        self.names.retain(|_, newest| *newest != finished.job);
        self.remove(finished);
    }

    /// An actor that panicked may have left out some of its notices.
    fn remove(&mut self, finished: Finished) {
        let id = finished.job;
        self.announce(finished, false);
        self.note_gone(id);
        self.rows.remove(&id);
        self.news.retire(id);
    }

    /// The ids outlast the table, so an observer who is behind when the session closes still comes
    /// to every job.
    pub fn observe(&mut self) -> UnboundedReceiver<JobId> {
        let (observer, arrivals) = unbounded_channel();
        self.rows.keys().for_each(|id| _ = observer.send(*id));
        self.observers.retain(|observer| !observer.is_closed());
        self.observers.push(observer);
        arrivals
    }
}
