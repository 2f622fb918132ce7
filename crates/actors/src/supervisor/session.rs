//! What the supervisor does for one session: answers its messages, keeps its index up, and closes it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, SAVE_PATIENCE};
use jobwarden_core::{Finished, JobId, JobInfo, JobRef, SessionName, Status};
use jobwarden_process::pool::{blocking, in_pool};
use jobwarden_store::SessionStore;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot::Sender;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::{Inbox, Told};
use super::inboxes::{ClientName, Recipient};
use super::messages::{ClientMsg, Receipt, SessionMsg, SessionPort};
use super::named_jobs::NamedJobs;
use super::news::Delivery;
use super::places::PlaceRequest;
use super::recovery::Opened;
use super::reserved::Reserved;
use super::table::{Place, Table};
use crate::engine::{Engine, sleep_after_answers};
use crate::job::{Job, JobMsg, Notice, Run, Stop, spawn_actor};
use crate::on_end;
use crate::undo::Undo;
use crate::unlisted::Leftovers;

/// How long read cursors gather before they are written. A crash delivers that much output again.
const FLUSH_AFTER: Duration = Duration::from_millis(50);
/// The time in which a call that is just beginning or ending may still report a job's end.
const ON_END_DELAY: Duration = Duration::from_millis(250);
/// A job gets no new actor once more than this many have died with it.
const MOST_CRASHES: u32 = 3;

pub(super) struct OpenSession {
    pub name: SessionName,
    pub index: Arc<SessionStore>,
    pub(super) engine: Arc<Engine>,
    pub(super) port: SessionPort,
    pub(super) table: Table,
    pub(super) reserved: Reserved,
    /// How to end each job that awaits its turn for that.
    pub(super) stops_in_turn: HashMap<JobId, Stop>,
    /// The way to the task that keeps its heavy jobs in line, once it has had one.
    pub(super) places: Option<UnboundedSender<PlaceRequest>>,
    /// Time zero of the scheduler, and the task that ends its next pause.
    pub(super) opened_at: Instant,
    pub(super) timer: Option<(Duration, AbortOnDropHandle<()>)>,

    adopted: Vec<Leftovers>,
    /// `Some` if the next session in its directory is to know of its jobs.
    named_jobs: Option<NamedJobs>,
    is_flushing: bool,
    /// `Some` once it is closing, with those who wait for that. Dropping this answers them.
    closing: Option<Vec<Sender<()>>>,
    has_begun_last_write: bool,
}

impl OpenSession {
    pub fn new(engine: Arc<Engine>, port: SessionPort, name: SessionName, opened: Opened) -> Self {
        Self {
            name,
            index: opened.index,
            engine,
            port,
            table: Table::new(opened.recent, opened.news, opened.damaged),
            reserved: Reserved::default(),
            stops_in_turn: HashMap::new(),
            places: None,
            opened_at: Instant::now(),
            timer: None,

            adopted: Vec::new(),
            named_jobs: None,
            is_flushing: false,
            closing: None,
            has_begun_last_write: false,
        }
    }

    /// How many of its jobs count against the limit: those that are starting or have processes.
    pub fn counted(&self) -> usize {
        self.table.counted() + self.reserved.counted
    }

    pub fn wants_room(&self) -> bool {
        self.table.scheduler.wants_room()
    }

    fn is_empty(&self) -> bool {
        self.counted() + self.table.unrun() + self.table.queued() + self.reserved.queued == 0
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    /// `elsewhere` is how many jobs of other sessions count against the limit.
    pub fn receive(&mut self, message: SessionMsg, elsewhere: usize) {
        let bears_on_named_jobs = message.bears_on_named_jobs();
        let (table, bears_on_schedule) = (&mut self.table, message.bears_on_schedule());
        match message {
            SessionMsg::Start(start) => self.begin_start(start, elsewhere),
            SessionMsg::Enrolled { start, jobs, error } => {
                self.enter(*start, jobs, error, elsewhere)
            }
            SessionMsg::Stop { client, mut jobs, names, stop, reply } => {
                jobs.extend(names.iter().flat_map(|name| table.scheduler.runs_named(name)));
                if matches!(stop.cause, Cause::Kill(_)) {
                    let restarts: Vec<JobId> =
                        jobs.iter().flat_map(|id| table.scheduler.runs_of(&(*id).into())).collect();
                    let runs: BTreeSet<&JobId> = jobs.iter().chain(&restarts).collect();
                    runs.into_iter().for_each(|id| table.note_ender(*id, &client, None));
                }
                let _ = reply.send(self.stop(&jobs, &stop));
            }
            SessionMsg::NextRun { job, .. } if table.scheduler.is_restarting(job) => {
                self.reserved.questions.push(message)
            }
            SessionMsg::NextRun { job, reply } => _ = reply.send(table.scheduler.successor(job)),
            SessionMsg::Client(client, message) => self.answer_client(&client, message),
            SessionMsg::Cancel(jobs) => self.cancel(&jobs, Cause::Cancel),
            SessionMsg::PauseOver => self.timer = None,
            SessionMsg::AwaitEntered { reply } => self.reserved.await_entered(reply),
            SessionMsg::AwaitPlaces { reply } => self.tell_places(PlaceRequest::Settle(reply)),
            SessionMsg::Places { placed, holders } => {
                table.note_places(&placed, holders, self.opened_at.elapsed())
            }
            SessionMsg::AwaitActor { job, reply } => {
                if let Some(Place::Queued(queued)) = table.row(job).map(|row| &mut row.place) {
                    queued.waiters.retain(|waiter| !waiter.is_closed());
                    queued.waiters.push(reply);
                }
            }

            SessionMsg::Find { job: JobRef::Name(ref name), .. } if table.is_restarting(name) => {
                self.reserved.questions.push(message);
            }
            SessionMsg::Find { job, reply } => _ = reply.send(table.find(&job)),
            SessionMsg::Stack { file, reply } => _ = reply.send(table.stack(&file)),
            SessionMsg::Roster { reply } => {
                let _ = reply.send(table.roster(self.reserved.counted + self.reserved.queued));
            }
            SessionMsg::PortHolders { reply } => _ = reply.send(table.port_holders()),
            SessionMsg::Observe { reply } => _ = reply.send(table.observe()),
            SessionMsg::Deliver { delivery, wants_news, reply } => {
                let _ = reply.send(self.deliver(delivery, wants_news));
            }
            SessionMsg::ReturnNews(taken) => table.news.put_back(*taken),
            SessionMsg::Undeliver(delivered) => table.news.undo(*delivered),
            SessionMsg::Job(Notice::Ended { finished, is_reported }) => {
                table.announce(finished, is_reported);
            }
            SessionMsg::Job(Notice::Unawaited(job, run)) => self.run_on_end(job, run),
            SessionMsg::Job(Notice::Ready { job, may_lapse }) => {
                table.scheduler.ready(job, may_lapse, self.opened_at.elapsed())
            }
            SessionMsg::Job(Notice::Lapsed(id)) => table.scheduler.lapsed(id),
            SessionMsg::Job(Notice::Alerts(rows)) => {
                rows.into_iter().for_each(|row| table.news.inboxes.add_alert(row))
            }
            SessionMsg::Job(Notice::Measured(id, cpu)) => {
                table.scheduler.measured(id, cpu, self.opened_at.elapsed())
            }
            SessionMsg::Job(Notice::Gone(id)) => table.note_gone(id),
            SessionMsg::Job(Notice::Retired(ended)) => table.retire(ended),
            SessionMsg::Job(Notice::Crashed(job)) => self.salvage(job),
            SessionMsg::Abandoned(finished) => table.forget(finished),
            SessionMsg::NoteNamedJobs(file) => self.named_jobs = Some(NamedJobs::new(*file)),
            SessionMsg::Adopt(leftovers) => self.adopted.push(leftovers),
            SessionMsg::Flush => self.flush(),
            SessionMsg::Flushed => self.is_flushing = false,
            SessionMsg::Close { reply } => self.close(Some(reply)),
            SessionMsg::Closed => {}
            #[cfg(feature = "faults")]
            SessionMsg::Panic(id) => table.send(id, JobMsg::Panic),
        }
        if bears_on_schedule {
            self.schedule(elsewhere);
        }
        if bears_on_named_jobs {
            self.note_named_jobs();
        }
        self.table.news.inboxes.wake();
        self.schedule_writes();
    }

    fn answer_client(&mut self, client: &ClientName, message: ClientMsg) {
        // Whatever it asks, a client gets its news from now on.
        let Recipient { inbox, wakeups, .. } = self.table.news.inboxes.of(client);
        match message {
            ClientMsg::Arrive => {}
            ClientMsg::Dismiss(job) => {
                inbox.take_end(job);
                if self.table.row(job).is_some_and(|row| row.is_running) {
                    self.table.news.inboxes.foresee_end(client, job);
                }
            }
            ClientMsg::ToReportReady { reply } => {
                _ = reply.send(self.table.to_report_ready(client))
            }
            ClientMsg::ToEnd { all: true, reply } => _ = reply.send(self.table.all_to_end(client)),
            ClientMsg::ToEnd { reply, .. } => _ = reply.send(self.table.next_to_end(client)),
            ClientMsg::AwaitAlert { reply } => wakeups.wait_for_alert(reply),
            ClientMsg::HasAlert { job, reply } => {
                let _ = reply.send(inbox.alerts().iter().any(|alert| alert.job == job));
            }
            ClientMsg::TakeNews { with_ends: true, reply } => {
                let _ = reply.send(self.news(client, |inbox| inbox.take_all(None)));
            }
            ClientMsg::TakeNews { reply, .. } => {
                _ = reply.send(self.news(client, Inbox::take_alerts))
            }
            ClientMsg::AwaitNews { reply } => wakeups.wait(reply),
        }
    }

    pub fn close(&mut self, reply: Option<Sender<()>>) {
        self.note_named_jobs();
        if !self.is_closing() {
            self.cancel(&self.table.ids(), Cause::Close);
            self.adopted.clear();
        }
        self.closing.get_or_insert_default().extend(reply);
        self.schedule_writes();
    }

    /// The jobs that a close ends stay in the file.
    fn note_named_jobs(&mut self) {
        if let (Some(named_jobs), None) = (&mut self.named_jobs, &self.closing) {
            named_jobs.update(&self.table);
        }
    }

    fn deliver(&mut self, delivery: Delivery, wants_news: bool) -> Result<Receipt, u64> {
        let (id, client, port) = (delivery.id, delivery.client.clone(), self.port.clone());
        let is_early = delivery.shows_end && self.table.row(id).is_some_and(|row| row.is_running);
        let delivered = Box::new(self.table.news.deliver(delivery)?);
        if is_early {
            self.table.news.inboxes.foresee_end(&client, id);
        }
        let undo = Undo::new(move || port.send(SessionMsg::Undeliver(delivered)));
        if !wants_news {
            return Ok(Receipt { undo, ..Receipt::default() });
        }
        let news = self.news(&client, |inbox| inbox.take_all(Some(id)));
        Ok(Receipt { undo: news.undo.and(undo), ..news })
    }

    /// Takes news from a client's inbox. It is new again unless its result reaches that client.
    fn news(&mut self, client: &ClientName, take: impl FnOnce(&mut Inbox) -> Told) -> Receipt {
        let (taken, port) = (self.table.news.tell(client, take), self.port.clone());
        if taken.told.is_empty() {
            return Receipt::default();
        }
        Receipt {
            finished: taken.told.finished().cloned().collect(),
            alerts: taken.told.alerts.clone(),
            notes: taken.told.notes(),
            undo: Undo::new(move || port.send(SessionMsg::ReturnNews(Box::new(taken)))),
        }
    }

    fn run_on_end(&self, job: Box<JobInfo>, run: Arc<Run>) {
        let (engine, port) = (self.engine.clone(), self.port.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ON_END_DELAY).await;
            let found = port.ask(|reply| SessionMsg::Find { job: job.id.into(), reply }).await;
            if found.is_some_and(|found| !found.seen.unwrap_or_default().progress.mentioned) {
                on_end::run(&engine, run, &job).await;
            }
        });
    }

    /// A new actor ends the job in the usual order, which keeps its log and wakes its waiters.
    fn salvage(&mut self, mut job: Box<Job>) {
        job.crashes += 1;
        let id = job.info.id;
        if job.crashes > MOST_CRASHES {
            let (port, mut finished) = (self.port.clone(), Finished::from(&job.info));
            finished.status = Status::Failed;
            return in_pool(move || {
                drop(job);
                port.send(SessionMsg::Abandoned(finished));
            });
        }
        let Ok(actor) = spawn_actor(job, self.port.supervisor.get_cell()) else { return };
        let cause = Cause::Fault("jobwarden's actor for it panicked".into());
        let _ = actor.send_message(JobMsg::Stop(cause.into()));
        if let Some(row) = self.table.row(id) {
            row.place = Place::Actor(actor);
        }
    }

    fn schedule_writes(&mut self) {
        if self.is_closing() && self.is_empty() && !self.has_begun_last_write {
            self.has_begun_last_write = true;
            let (write, port) = (self.last_write(), self.port.clone());
            tokio::spawn(async move {
                let _ = tokio::time::timeout(SAVE_PATIENCE, blocking(write)).await;
                port.send(SessionMsg::Closed);
            });
        } else if self.table.news.has_unwritten() && !self.is_flushing {
            self.is_flushing = true;
            let port = self.port.clone();
            tokio::spawn(async move {
                sleep_after_answers(FLUSH_AFTER).await;
                port.send(SessionMsg::Flush);
            });
        }
    }

    fn flush(&mut self) {
        let (write, port) = (self.write_progress(), self.port.clone());
        let store = self.engine.store.clone();
        in_pool(move || {
            write();
            port.send(SessionMsg::Flushed);
            if store.is_sweep_due() {
                let _ = store.sweep(None);
            }
        });
    }

    /// The work, which blocks, of writing down what has been delivered.
    fn write_progress(&mut self) -> impl FnOnce() + Send + use<> {
        let (index, unwritten) = (self.index.clone(), self.table.news.take_unwritten());
        move || {
            for (id, progress) in unwritten {
                index.update(id, |slot| slot.progress = progress);
            }
        }
    }

    /// The same, after which another process may serve the session.
    fn last_write(&mut self) -> impl FnOnce() + Send + use<> {
        let (write, index) = (self.write_progress(), self.index.clone());
        let write_named_jobs = self.named_jobs.as_ref().map(NamedJobs::write);
        move || {
            write();
            write_named_jobs.into_iter().for_each(|write| write());
            index.unlock();
        }
    }
}

/// The supervisor has panicked, or its runtime is ending.
impl Drop for OpenSession {
    fn drop(&mut self) {
        if !self.has_begun_last_write {
            let write = self.last_write();
            self.engine.disk.write_without_runtime(true, write);
        }
    }
}
