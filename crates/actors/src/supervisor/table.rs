//! One session's jobs in memory: those that are queued or have an actor, and the few that ended last.
//!
//! A job is entered here before it has a process or a log. So while a session is served, this
//! table alone says what is alive.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use chrono::{TimeDelta, Utc};
use jobwarden_core::schedule::{Ending, Obstacle, Scheduler, Time};
use jobwarden_core::{
    COMMAND_LINE_CLIENT, Error, ErrorKind, Exit, Finished, JobId, JobInfo, JobRef, Result, Status,
};
use jobwarden_process::pool::locked;
use jobwarden_store::Record;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot::Sender;

use super::inboxes::ClientName;
use super::messages::{Location, Lookup, PortHolder, Roster, StackJob};
use super::news::News;
use super::recovery::LISTED;
use crate::job::{Ended, Ender, JobMsg, JobPort, Run, Waiting, label};

/// How many ended jobs stay in memory.
const RECENT: usize = 16;

/// For how many names the last job can still be started again after that.
const NAMES_KEPT: usize = 256;

/// How many holders of heavy places the `detail` of a waiting job names.
const HOLDERS_NAMED: usize = 8;

/// A client that exits takes its sandbox along, which fails the jobs in it a moment before their
/// session closes.
const CLOSING_SANDBOX: TimeDelta = TimeDelta::seconds(5);

/// A job that is queued or has an actor.
pub(super) struct Row {
    pub run: Arc<Run>,

    pub place: Place,
    /// `Some` while a queued job waits for it to be ready.
    pub awaited_by_queue: Option<Waiting>,
    /// Its command's end has not been announced.
    pub is_running: bool,
    /// It counts against the limit on jobs.
    pub is_counted: bool,
    /// It has an actor only to record that it never ran, so it takes no room under that limit.
    is_unrun: bool,
}

pub(super) enum Place {
    Queued(Box<Queued>),
    Actor(JobPort),
}

/// A job that has not started.
pub(super) struct Queued {
    pub info: JobInfo,
    pub starter: Sender<Result<()>>,
    /// Dropping these tells their callers that it has left the queue.
    pub waiters: Vec<Sender<()>>,
}

#[derive(Default)]
pub(super) struct Table {
    pub news: News,
    pub scheduler: Scheduler,
    damaged: Vec<String>,
    rows: BTreeMap<JobId, Row>,
    counted_rows: usize,
    unrun_rows: usize,
    queued_rows: usize,
    recent: VecDeque<Arc<Ended>>,
    /// The newest job of each name, while that job is in memory.
    names: HashMap<String, JobId>,
    /// How named jobs that have left memory were started.
    runs: VecDeque<(JobId, Arc<Run>)>,
    observers: Vec<UnboundedSender<JobId>>,
    /// The jobs of the whole home that hold a heavy place, as of the last look by one that waits.
    place_holders: Vec<String>,
}

impl Table {
    pub fn new(recent: Vec<Record>, news: News, damaged: Vec<String>) -> Self {
        let recent = recent.into_iter().map(|record| Arc::new(Ended::from(record)));
        Self { news, damaged, recent: recent.collect(), ..Self::default() }
    }

    pub fn find(&self, job: &JobRef) -> Lookup {
        let id = match job {
            JobRef::Id(id) => Some(*id),
            JobRef::Name(name) => self.scheduler.holder(name).or(self.names.get(name).copied()),
            _ => None,
        };
        let Some(id) = id else { return Lookup::default() };
        let ended = || self.recent.iter().rfind(|ended| ended.record.info.id == id).cloned();
        let location = self.location(id).or_else(|| ended().map(Location::Ended));
        let (run, seen) = (self.run(id), self.news.seen(id));
        let ambiguity = if let JobRef::Name(name) = job { self.ambiguity(name) } else { None };
        Lookup { job: location.map(|location| (id, location)), seen, run, ambiguity }
    }

    /// The error for a name that live jobs of several stacks have.
    pub fn ambiguity(&self, name: &str) -> Option<Error> {
        let holders = Some(self.scheduler.holders(name)).filter(|holders| holders.len() > 1)?;
        let place = |id: JobId| Some(format!("{id} of {}", self.run(id)?.stack()?.display()));
        let places: Vec<String> = holders.into_iter().rev().filter_map(place).collect();
        Some(ErrorKind::InvalidArgument.error(format!(
            "several stacks have a job {name:?}: {}; give its id",
            places.join(", ")
        )))
    }

    /// The newest run of each job of this stack.
    pub fn stack(&self, file: &OsStr) -> Vec<StackJob> {
        let ended = self.recent.iter().filter_map(|it| Some((it.record.info.id, it.run.as_ref()?)));
        let older = self.runs.iter().map(|(id, run)| (*id, run));
        let all = self.rows.iter().map(|(id, row)| (*id, &row.run)).chain(ended).chain(older);
        let by_id: BTreeMap<JobId, &Arc<Run>> =
            all.filter(|(_, run)| run.stack() == Some(file)).collect();
        let newest: BTreeMap<_, _> =
            by_id.into_iter().map(|(id, run)| (run.name(), (id, run))).collect();
        let job = |(id, run): (JobId, &Arc<Run>)| StackJob {
            id,
            run: run.clone(),
            is_live: self.scheduler.is_live(id),
        };
        newest.into_values().map(job).collect()
    }

    /// Whether a job of this name has failed, and its next run is getting its id.
    pub fn is_restarting(&self, name: &str) -> bool {
        let holders = self.scheduler.holders(name);
        holders.iter().any(|id| self.rows.get(id).is_none_or(|row| !row.is_running))
    }

    pub fn location(&self, id: JobId) -> Option<Location> {
        let row = self.rows.get(&id)?;
        let mut info = match &row.place {
            Place::Actor(actor) => return Some(Location::Live(actor.clone())),
            Place::Queued(queued) => queued.info.clone(),
        };
        info.holds_place = row.run.holds_place.load(Ordering::Relaxed);
        let obstacle = self.scheduler.obstacle(id);
        if !row.is_counted || obstacle == Some(Obstacle::Replaced) {
            info.status = Status::Queued;
            info.detail = obstacle.map(|obstacle| self.describe(obstacle));
        }
        Some(Location::Queued(Box::new(info)))
    }

    fn describe(&self, obstacle: Obstacle<'_>) -> String {
        match obstacle {
            Obstacle::Dependency(other) => format!("waits for {}", self.label(other)),
            Obstacle::Pause => "waits to restart".into(),
            Obstacle::Queue(queue) if queue.is_of_batch() => "waits its turn".into(),
            Obstacle::Queue(queue) => format!("waits its turn in {}", queue.name),
            Obstacle::Place => self.describe_wait_for_place(),
            Obstacle::Replaced => "waits for its last run to end".into(),
            Obstacle::Room => "waits for room under max-jobs".into(),
        }
    }

    fn describe_wait_for_place(&self) -> String {
        let (named, others) =
            self.place_holders.split_at(self.place_holders.len().min(HOLDERS_NAMED));
        match (named.join(", "), others.len()) {
            (named, _) if named.is_empty() => "waits for a heavy place".into(),
            (named, 0) => format!("waits for a heavy place, held by {named}"),
            (named, more) => format!("waits for a heavy place, held by {named} and {more} more"),
        }
    }

    /// The jobs `placed` have got a heavy place, and `holders` is everyone who has one.
    pub fn note_places(&mut self, placed: &[JobId], holders: Vec<String>, now: Time) {
        self.place_holders = holders;
        for id in placed {
            let is_wanted = self.scheduler.placed(*id, now);
            self.set_holds_place(*id, is_wanted);
        }
    }

    pub fn set_holds_place(&self, id: JobId, holds: bool) {
        if let Some(row) = self.rows.get(&id) {
            row.run.holds_place.store(holds, Ordering::Relaxed);
        }
    }

    pub fn label(&self, id: JobId) -> String {
        label(id, self.run(id).as_deref())
    }

    pub fn run(&self, id: JobId) -> Option<Arc<Run>> {
        let recent = || self.recent.iter().rfind(|it| it.record.info.id == id)?.run.clone();
        let kept = || Some(self.runs.iter().rfind(|(other, _)| *other == id)?.1.clone());
        self.rows.get(&id).map(|row| row.run.clone()).or_else(recent).or_else(kept)
    }

    pub fn row(&mut self, id: JobId) -> Option<&mut Row> {
        self.rows.get_mut(&id)
    }

    pub fn ids(&self) -> Vec<JobId> {
        self.rows.keys().copied().collect()
    }

    /// The runs that are alive and that nobody has asked to end, newest first, and then those that
    /// have only just lost their sandbox.
    pub fn wanted_runs(&self) -> impl Iterator<Item = (JobId, &Run)> {
        // Why a sandboxed job has ended is known here only once it has retired.
        let is_alive = |row: &Row| {
            row.is_running || row.is_counted || row.run.recipe.protections.sandbox.is_some()
        };
        let rows = self.rows.iter().rev().filter(move |(_, row)| is_alive(row));
        let cut_off = self.recent.iter().rev().filter_map(|ended| {
            let job = &ended.record.info;
            let is_cut_off = job.sandboxed && job.status == Status::Failed && job.pid.is_some();
            let is_wanted = is_cut_off && Utc::now() - job.ended_at? < CLOSING_SANDBOX;
            Some((job.id, ended.run.as_deref().filter(|_| is_wanted)?))
        });
        let runs = rows.map(|(id, row)| (*id, &*row.run)).chain(cut_off);
        runs.filter(|(_, run)| run.ender.get().is_none())
    }

    pub fn port_holders(&self) -> Vec<PortHolder> {
        let holder = |Row { run, place, .. }: &Row| {
            let (recipe, lease) = (run.recipe.clone(), locked(&run.port_lease).clone()?);
            Some(PortHolder { recipe, lease, has_started: matches!(place, Place::Actor(_)) })
        };
        self.rows.values().filter_map(holder).collect()
    }

    /// `entering` is how many jobs wait for their ids.
    pub fn roster(&self, entering: usize) -> Roster {
        let ended = self.recent.iter().rev().map(|ended| &ended.record.info);
        let ended = ended.filter(|job| !job.hidden).take(LISTED).map(|job| job.id);
        let mut jobs: Vec<JobId> = self.rows.keys().copied().chain(ended).collect();
        jobs.sort_unstable();
        let alive = self.counted_rows + self.queued_rows + entering;
        Roster { jobs, alive, damaged: self.damaged.clone() }
    }

    /// The first job whose end has not been shown, or else those that have not ended, or else the
    /// job of the client's first alert.
    pub fn next_to_end(&mut self, client: &ClientName) -> Vec<JobId> {
        if let Some(id) = self.news.unshown(client).next() {
            return vec![id];
        }
        let mut jobs: Vec<JobId> = self.unended().collect();
        if jobs.is_empty() {
            jobs.extend(self.news.inboxes.of(client).inbox.alerts().first().map(|alert| alert.job));
        }
        jobs
    }

    /// All jobs whose end has not been shown. A server that is ready is not expected to end.
    pub fn all_to_end(&mut self, client: &ClientName) -> Vec<JobId> {
        let mut jobs: Vec<JobId> = self.news.unshown(client).collect();
        let unended = self.unended().filter(|id| !self.scheduler.is_ready(*id));
        jobs.extend(unended);
        jobs.sort_unstable();
        jobs.dedup();
        if jobs.is_empty() { self.unended().collect() } else { jobs }
    }

    /// The jobs that are ready or may yet be, and that no result has reported so to this client.
    pub fn to_report_ready(&self, client: &str) -> Vec<JobId> {
        let has_news = |id: JobId| self.scheduler.is_ready(id) || self.scheduler.is_awaited(id);
        let rows = self.rows.iter().filter(|(_, row)| !row.run.readiness.is_reported_to(client));
        rows.map(|(id, _)| *id).filter(|id| has_news(*id)).collect()
    }

    fn unended(&self) -> impl Iterator<Item = JobId> {
        let is_awaited = |row: &Row| row.is_running && !row.run.recipe.spec.hidden;
        self.rows.iter().filter(move |(_, row)| is_awaited(row)).map(|(id, _)| *id)
    }

    /// How many jobs count against the limit: those that are starting or have processes.
    pub fn counted(&self) -> usize {
        self.counted_rows - self.unrun_rows
    }

    /// How many jobs are ending without having run.
    pub fn unrun(&self) -> usize {
        self.unrun_rows
    }

    pub fn counted_named(&self, name: &str) -> usize {
        let is_counted =
            |id: &&JobId| self.rows.get(id).is_some_and(|row| row.is_counted && !row.is_unrun);
        self.scheduler.runs_named(name).iter().filter(is_counted).count()
    }

    pub fn queued(&self) -> usize {
        self.queued_rows
    }

    pub fn send(&self, id: JobId, message: JobMsg) {
        if let Some(Place::Actor(actor)) = self.rows.get(&id).map(|row| &row.place) {
            let _ = actor.send_message(message);
        }
    }

    pub fn add(&mut self, queued: Queued, run: Arc<Run>) {
        let (id, is_counted) = (queued.info.id, !run.may_queue());
        if let Some(name) = &run.recipe.spec.name {
            self.names.insert(name.clone(), id);
        }
        self.news.add(id);
        if run.recipe.spec.hidden {
            self.news.hide(id);
        }
        let place = Place::Queued(Box::new(queued));
        self.rows.insert(
            id,
            Row {
                run,
                place,
                awaited_by_queue: None,
                is_running: true,
                is_unrun: false,
                is_counted,
            },
        );
        self.counted_rows += usize::from(is_counted);
        self.queued_rows += 1;
        self.observers.retain(|observer| observer.send(id).is_ok());
    }

    /// Gives a queued job the actor that `spawn` makes of it. Says whether it was queued.
    pub fn dequeue(
        &mut self,
        id: JobId,
        will_run: bool,
        spawn: impl FnOnce(Queued, Arc<Run>) -> Option<JobPort>,
    ) -> bool {
        let Some(mut row) = self.rows.remove(&id) else { return false };
        let Place::Queued(queued) = row.place else {
            self.rows.insert(id, row);
            return false;
        };
        self.queued_rows -= 1;
        self.counted_rows -= usize::from(row.is_counted);
        // Only a supervisor that is ending gets no actor.
        if let Some(actor) = spawn(*queued, row.run.clone()) {
            row.place = Place::Actor(actor);
            (row.is_counted, row.is_unrun) = (true, !will_run);
            self.unrun_rows += usize::from(row.is_unrun);
            self.counted_rows += 1;
            self.rows.insert(id, row);
        }
        true
    }

    /// Notes who has asked for a job's end, and the new run that takes its place, if there is one.
    pub fn note_ender(&self, id: JobId, client: &str, successor: Option<JobId>) {
        if let Some(Row { run, is_running, is_counted, .. }) = self.rows.get(&id) {
            let ends_leftovers = *is_counted && !is_running;
            // A job that the command line has only started again may still be an agent's.
            let is_own = run.caller == client && run.previous.is_none();
            let is_person = client == COMMAND_LINE_CLIENT && !is_own;
            let new_run = successor.and_then(|id| self.run(id));
            let successors_notes = new_run.map(|run| run.replacement_notes.clone());
            run.ender.get_or_init(|| Ender {
                is_person,
                ends_leftovers,
                successor,
                successors_notes,
            });
        }
    }

    /// The coming end of this job is no news to the client that started it.
    pub fn mark_shown(&mut self, id: JobId) {
        if let Some(row) =
            self.rows.get(&id).filter(|row| row.is_running && !row.run.recipe.spec.hidden)
        {
            self.news.mark_shown(id, &row.run.caller);
        }
    }

    /// With `is_reported`, the caller got the error from `start`, so no notice of the end is queued.
    pub fn announce(&mut self, mut finished: Finished, is_reported: bool) {
        if is_reported {
            self.mark_shown(finished.job);
        }
        let Some(row) = self.rows.get_mut(&finished.job).filter(|row| row.is_running) else {
            return;
        };
        row.is_running = false;
        if finished.status == Status::Killed {
            finished.last = row.run.ender.get().and_then(Ender::news);
        }
        let ending = match (finished.status, finished.exit) {
            (Status::Exited, Some(Exit::Code(0))) => Ending::Succeeded,
            (Status::Exited, _) => Ending::Failed,
            _ => Ending::Other,
        };
        self.scheduler.ended(finished.job, ending);

        if !row.run.recipe.spec.hidden {
            self.news.announce(finished);
        }
    }

    pub fn note_gone(&mut self, id: JobId) {
        if let Some(row) = self.rows.get_mut(&id).filter(|row| row.is_counted) {
            row.is_counted = false;
            locked(&row.run.port_lease).take();
            self.counted_rows -= 1;
            self.unrun_rows -= usize::from(row.is_unrun);
            self.scheduler.gone(id);
        }
    }

    /// Puts what remains of a job in the place of its actor.
    pub fn retire(&mut self, ended: Arc<Ended>) {
        let job = &ended.record.info;
        // Its end was announced while its daemon ran, so the end of that is news of its own.
        let ender = ended.run.as_ref().and_then(|run| run.ender.get());
        if let Some(news) =
            ender.filter(|it| it.ends_leftovers && !job.hidden).and_then(Ender::news)
        {
            let mut finished = Finished::from(job);
            finished.last = Some(news);
            self.news.inboxes.add_end(finished, false);
        }
        self.remove(Finished::from(job));
        // Hidden jobs have places of their own, so that they crowd no other job out.
        let is_hidden = ended.record.info.hidden;
        let is_alike = |other: &Arc<Ended>| other.record.info.hidden == is_hidden;
        self.recent.push_back(ended);
        if self.recent.iter().filter(|it| is_alike(it)).count() > RECENT
            && let Some(oldest) = self.recent.iter().position(is_alike)
            && let Some(oldest) = self.recent.remove(oldest)
            && let Some(name) = &oldest.record.info.name
            && self.names.get(name) == Some(&oldest.record.info.id)
        {
            self.names.remove(name);
            self.runs.retain(|(_, run)| run.recipe.spec.name.as_ref() != Some(name));
            self.runs.extend(oldest.run.clone().map(|it| (oldest.record.info.id, it)));
            if self.runs.len() > NAMES_KEPT {
                self.runs.pop_front();
            }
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
        self.scheduler.ended(id, Ending::Other);
        self.announce(finished, false);
        self.note_gone(id);
        self.scheduler.retired(id);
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
