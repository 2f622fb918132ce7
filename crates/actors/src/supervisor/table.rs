//! One session's jobs in memory: those with an actor, and the few that ended last.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use jobwarden_core::lifecycle::Cause;
use jobwarden_core::{ErrorKind, Finished, JobId, JobRef, Result, SessionName, Signal, Status};
use jobwarden_store::{Record, SessionStore};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot::Sender;

use super::Opened;
use super::news::News;
use crate::job::{Ended, JobMsg, JobPort};

/// How many ended jobs stay in memory, and how many of them a list shows.
const RECENT: usize = 16;
pub(crate) const LISTED: usize = 10;

/// Where to ask about a job.
#[derive(Debug, Clone)]
pub(crate) enum Place {
    Live(JobPort),
    Ended(Arc<Ended>),
}

struct Live {
    actor: JobPort,
    name: Option<String>,
    running: bool,
    finished: bool,
}

pub(crate) struct Table {
    pub name: SessionName,
    pub index: Arc<SessionStore>,
    pub news: News,
    /// What was found damaged when the session was opened.
    pub damaged: Vec<String>,
    pub(super) flushing: bool,
    live: BTreeMap<JobId, Live>,
    unfinished: usize,
    recent: VecDeque<Arc<Ended>>,
    /// The newest job of each name, while that job is in memory.
    names: HashMap<String, JobId>,
    launching: Vec<Option<String>>,
    observers: Vec<UnboundedSender<JobId>>,
    /// Who waits for the close. They are answered by the table's end.
    closing: Option<Vec<Sender<()>>>,
    last_write: bool,
}

impl Table {
    pub(super) fn new(name: SessionName, opened: Opened) -> Self {
        let recent = opened.recent.into_iter().map(|record| Arc::new(Ended { record, view: None }));
        let (live, names, launching, observers) = Default::default();
        Self {
            name,
            index: opened.index,
            news: opened.news,
            damaged: opened.damaged,
            flushing: false,
            live,
            unfinished: 0,
            recent: recent.collect(),
            names,
            launching,
            observers,
            closing: None,
            last_write: false,
        }
    }

    pub fn find(&self, job: &JobRef) -> Option<(JobId, Place)> {
        let id = match job {
            JobRef::Id(id) => *id,
            JobRef::Name(name) => *self.names.get(name)?,
            _ => return None,
        };
        let ended = || {
            self.recent.iter().rfind(|ended| ended.record.info.id == id).cloned().map(Place::Ended)
        };
        Some((id, self.live.get(&id).map(|live| Place::Live(live.actor.clone())).or_else(ended)?))
    }

    /// The jobs with an actor and the last that ended, in order of creation.
    pub fn roster(&self) -> Vec<JobId> {
        let ended = self.recent.iter().rev().take(LISTED).map(|ended| ended.record.info.id);
        let mut ids: Vec<JobId> = self.live.keys().copied().chain(ended).collect();
        ids.sort_unstable();
        ids
    }

    /// The first job that ended unseen, or else all that run.
    pub fn unshown(&self) -> Vec<JobId> {
        let running =
            || self.live.iter().filter(|(_, live)| live.running).map(|(id, _)| *id).collect();
        self.news.first_unshown().map_or_else(running, |id| vec![id])
    }

    /// The jobs that have this name and may have processes.
    pub fn named(&self, name: &str) -> Vec<JobId> {
        let named = self.live.iter().filter(|(_, live)| live.name.as_deref() == Some(name));
        named.map(|(id, _)| *id).collect()
    }

    /// Ends a job whose starter or reader has gone.
    pub fn cancel(&self, id: JobId) {
        self.live.get(&id).into_iter().for_each(|live| stop(&live.actor, Cause::Cancel));
    }

    pub fn live_count(&self) -> usize {
        self.unfinished + self.launching.len()
    }

    pub(super) fn reserve(&mut self, name: Option<&str>) -> Result<()> {
        if let Some(name) = name {
            let running = self
                .names
                .get(name)
                .filter(|id| self.live.get(id).is_some_and(|live| live.running));
            if running.is_some()
                || self.launching.iter().any(|other| other.as_deref() == Some(name))
            {
                let holder = running.map_or("a job that is starting".into(), JobId::to_string);
                return Err(ErrorKind::NameInUse.error(format!(
                    "the name {name:?} belongs to {holder}, which is running: use it, choose another name, \
                     or pass replace to restart it"
                )));
            }
        }
        self.launching.push(name.map(str::to_owned));
        Ok(())
    }

    pub(super) fn unreserve(&mut self, name: Option<&str>) {
        if let Some(at) = self.launching.iter().position(|other| other.as_deref() == name) {
            self.launching.swap_remove(at);
        }
    }

    pub(super) fn add(&mut self, id: JobId, name: Option<String>, actor: JobPort) {
        if self.is_closing() {
            stop(&actor, Cause::Close);
        }
        self.arrive(id, name.clone());
        self.live.insert(id, Live { actor, name, running: true, finished: false });
        self.unfinished += 1;
    }

    /// The error of its start has told its end already.
    pub(super) fn add_failed(&mut self, record: Record) {
        debug_assert_eq!(record.info.status, Status::Failed);
        self.arrive(record.info.id, record.info.name.clone());
        self.news.retire(record.info.id);
        self.remember(Arc::new(Ended { record, view: None }));
    }

    fn arrive(&mut self, id: JobId, name: Option<String>) {
        self.names.extend(name.map(|name| (name, id)));
        self.news.add(id);
        self.observers.retain(|observer| observer.send(id).is_ok());
    }

    pub(super) fn replace_actor(&mut self, id: JobId, actor: JobPort) {
        self.live.entry(id).and_modify(|live| live.actor = actor);
    }

    pub(super) fn announce(&mut self, finished: Finished) {
        if self.live.get_mut(&finished.job).is_some_and(|live| std::mem::take(&mut live.running)) {
            self.news.announce(finished);
        }
    }

    pub(super) fn finish(&mut self, id: JobId, ended: Option<Arc<Ended>>) {
        if self.live.get_mut(&id).is_some_and(|live| !std::mem::replace(&mut live.finished, true)) {
            self.unfinished -= 1;
        }
        if let Some(ended) = ended {
            self.live.remove(&id);
            self.news.retire(id);
            self.remember(ended);
        }
    }

    pub(super) fn forget(&mut self, finished: Finished) {
        let id = finished.job;
        self.announce(finished);
        self.finish(id, None);
        self.news.retire(id);
        self.live.remove(&id);
        self.names.retain(|_, newest| *newest != id);
    }

    fn remember(&mut self, ended: Arc<Ended>) {
        self.recent.push_back(ended);
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
            && let Some(name) = &oldest.record.info.name
            && self.names.get(name) == Some(&oldest.record.info.id)
        {
            self.names.remove(name);
        }
    }

    /// The jobs that are alive, then each new one. The ids outlast the table, so that an observer
    /// who is behind when the session closes still comes to every job.
    pub fn observe(&mut self) -> UnboundedReceiver<JobId> {
        let (observer, arrivals) = unbounded_channel();
        self.live.keys().for_each(|id| _ = observer.send(*id));
        self.observers.retain(|observer| !observer.is_closed());
        self.observers.push(observer);
        arrivals
    }

    pub(super) fn close(&mut self, closed: Option<Sender<()>>) {
        if !self.is_closing() {
            self.live.values().for_each(|live| stop(&live.actor, Cause::Close));
        }
        self.closing.get_or_insert_default().extend(closed);
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    /// True once, when a closing session has no process left.
    pub(super) fn begin_last_write(&mut self) -> bool {
        self.is_closing()
            && self.live_count() == 0
            && !std::mem::replace(&mut self.last_write, true)
    }

    pub(super) fn has_unwritten(&self) -> bool {
        self.news.has_unwritten()
    }

    /// The work, which blocks, of writing down what has been delivered.
    pub(super) fn take_unwritten(&mut self) -> impl FnOnce() + Send + use<> {
        let (index, unwritten) = (self.index.clone(), self.news.take_unwritten());
        move || {
            unwritten
                .into_iter()
                .for_each(|(id, progress)| index.update(id, |slot| slot.progress = progress))
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if !self.last_write {
            self.take_unwritten()();
            self.index.unlock();
        }
    }
}

fn stop(actor: &JobPort, cause: Cause) {
    let _ = actor.send_message(JobMsg::Stop(cause, Signal::Term, None));
    let _ = actor.send_message(JobMsg::Unpipe);
}
