//! What the supervisor does for one session: enters its jobs, keeps its index up, and closes it.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, SAVE_PATIENCE, START_PATIENCE};
use jobwarden_core::{ErrorKind, Finished, JobId, JobInfo, Result, SessionName, Status};
use jobwarden_process::Tree;
use jobwarden_process::pool::{blocking, in_pool};
use jobwarden_store::SessionStore;
use tokio::sync::oneshot::{self, Sender};
use uuid::Uuid;

use super::messages::{Entered, Receipt, SessionMsg, SessionPort, StartRequest, SupervisorMsg};
use super::recovery::Opened;
use super::table::Table;
use crate::disk::Work;
use crate::engine::Engine;
use crate::job::{Job, JobMsg, Launch, Notice, spawn_actor};
use crate::on_end;
use crate::undo::Undo;

/// How long read cursors gather before they are written. A crash delivers that much output again.
const FLUSH_AFTER: Duration = Duration::from_millis(50);
/// The time in which a call that is just beginning or ending may still report a job's end.
const ON_END_DELAY: Duration = Duration::from_millis(250);
/// A job gets no new actor once more than this many have died with it.
const MOST_CRASHES: u32 = 3;

pub(super) struct OpenSession {
    pub name: SessionName,
    pub index: Arc<SessionStore>,
    engine: Arc<Engine>,
    port: SessionPort,
    table: Table,
    adopted: Vec<Box<dyn Tree>>,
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
            adopted: Vec::new(),
            is_flushing: false,
            closing: None,
            has_begun_last_write: false,
        }
    }

    pub fn alive(&self) -> usize {
        self.table.alive()
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    /// `alive_in_system` is how many jobs count against the limit, in all sessions.
    pub fn receive(&mut self, message: SessionMsg, alive_in_system: usize) {
        let table = &mut self.table;
        match message {
            SessionMsg::Start(start) => self.enroll(start, alive_in_system),
            SessionMsg::Enrolled { start, id } => self.enter(*start, id),
            SessionMsg::Cancel(id) => table.stop(id, Cause::Cancel),
            SessionMsg::Find { job, reply } => _ = reply.send(table.find(&job)),
            SessionMsg::Named { name, reply } => _ = reply.send(table.named(&name)),
            SessionMsg::Unshown { reply } => _ = reply.send(table.unshown()),
            SessionMsg::Roster { reply } => _ = reply.send(table.roster()),
            SessionMsg::Observe { reply } => _ = reply.send(table.observe()),
            SessionMsg::Deliver { delivery, reply } => {
                let _ = reply.send(table.news.deliver(delivery).map(|delivered| {
                    let (port, finished) = (self.port.clone(), delivered.mentions.clone());
                    let undo = move || port.send(SessionMsg::Undeliver(Box::new(delivered)));
                    Receipt { finished, undo: Undo::new(undo) }
                }));
            }
            SessionMsg::Undeliver(delivered) => table.news.undo(*delivered),
            SessionMsg::Job(Notice::Ended { finished, is_reported }) => {
                table.announce(finished, is_reported);
            }
            SessionMsg::Job(Notice::Unawaited(job, launch)) => self.run_on_end(job, launch),
            SessionMsg::Job(Notice::Gone(id)) => table.note_gone(id),
            SessionMsg::Job(Notice::Retired(ended)) => table.retire(ended),
            SessionMsg::Job(Notice::Crashed(job)) => self.salvage(job),
            SessionMsg::Abandoned(finished) => table.forget(finished),
            SessionMsg::Adopt(tree) => self.adopted.push(tree),
            SessionMsg::Flush => self.flush(),
            SessionMsg::Flushed => self.is_flushing = false,
            SessionMsg::Close { reply } => self.close(Some(reply)),
            SessionMsg::Closed => {}
            #[cfg(feature = "faults")]
            SessionMsg::Panic(id) => table.send(id, JobMsg::Panic),
        }
        self.schedule_writes();
    }

    pub fn close(&mut self, reply: Option<Sender<()>>) {
        if !self.is_closing() {
            self.table.stop_all(Cause::Close);
            self.adopted.clear();
        }
        self.closing.get_or_insert_default().extend(reply);
        self.schedule_writes();
    }

    /// The first half of a start: reserves its name and its place, and asks the disk for an id.
    fn enroll(&mut self, start: Box<StartRequest>, alive: usize) {
        if self.is_closing() {
            return;
        }
        let (name, most) = (start.launch.spec.name.clone(), self.engine.config.max_jobs);
        let reserved = if alive < most {
            self.table.reserve(name.as_deref())
        } else {
            Err(ErrorKind::Limit.error(format!(
                "{alive} jobs have live processes, and max-jobs is {most}: kill one, or wait for one to end"
            )))
        };
        if let Err(error) = reserved {
            let _ = start.reply.send(Err(error));
            return;
        }
        let (engine, index, port) = (self.engine.clone(), self.index.clone(), self.port.clone());
        tokio::spawn(async move {
            let id = new_id(&engine, index, name).await;
            port.send(SessionMsg::Enrolled { start, id });
        });
    }

    /// The second half: gives the job its row and its actor, which starts its process.
    fn enter(&mut self, start: StartRequest, id: Result<(JobId, Uuid)>) {
        let StartRequest { launch, caller, reply } = start;
        let (name, is_piped) = (launch.spec.name.clone(), launch.piped);
        self.table.unreserve(name.as_deref());
        let (id, uuid) = match id {
            Ok(enrolled) => enrolled,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let info = launch.describe(&self.engine, self.name.clone(), id, uuid);
        let ((starter, started), port) = (oneshot::channel(), self.port.clone());
        let notify = Arc::new(move |notice| port.send(SessionMsg::Job(notice)));
        let job =
            Job::new(&self.engine, self.index.clone(), info, Arc::new(launch), starter, notify);
        let Ok(actor) = spawn_actor(Box::new(job), self.port.supervisor.get_cell()) else { return };
        self.table.add(id, name, actor.clone());
        if self.is_closing() {
            self.table.stop(id, Cause::Close);
        }
        let port = self.port.clone();
        // A job outlives a starter that was cut off, unless it needs that starter to read it.
        let undo = Undo::new(move || {
            if is_piped || !caller.is_disconnected() {
                port.send(SessionMsg::Cancel(id));
            }
        });
        let _ = reply.send(Ok(Entered { id, actor, started, undo }));
    }

    fn run_on_end(&self, job: Box<JobInfo>, launch: Arc<Launch>) {
        let (engine, port) = (self.engine.clone(), self.port.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ON_END_DELAY).await;
            let found = port.ask(|reply| SessionMsg::Find { job: job.id.into(), reply }).await;
            if found.is_some_and(|found| !found.seen.unwrap_or_default().progress.mentioned) {
                on_end::run(&engine, launch, &job).await;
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
        let _ = actor.send_message(JobMsg::stop(cause));
        self.table.replace_actor(id, actor);
    }

    fn schedule_writes(&mut self) {
        if self.is_closing() && self.alive() == 0 && !self.has_begun_last_write {
            self.has_begun_last_write = true;
            let (write, port) = (self.last_write(), self.port.clone());
            tokio::spawn(async move {
                let _ = tokio::time::timeout(SAVE_PATIENCE, blocking(write)).await;
                port.send(SessionMsg::Closed);
            });
        } else if self.table.news.has_unwritten() && !self.is_flushing {
            self.is_flushing = true;
            let key = self.port.key;
            let flush = move || SupervisorMsg::Session(key, SessionMsg::Flush);
            self.port.supervisor.send_after(FLUSH_AFTER, flush);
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
        move || {
            write();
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

async fn new_id(
    engine: &Engine,
    index: Arc<SessionStore>,
    name: Option<String>,
) -> Result<(JobId, Uuid)> {
    let (uuid, same_index) = (Uuid::now_v7(), index.clone());
    let enroll = move || same_index.enroll(uuid, name.as_deref());
    let mut enrolling = Box::pin(engine.disk.run(Work::Enroll, enroll));
    tokio::select! {
        biased;
        id = &mut enrolling => return Ok((id??, uuid)),
        () = engine.disk.start_stalls() => {}
    }
    // An id that comes after all belongs to no job.
    tokio::spawn(async move {
        if let Ok(Ok(id)) = enrolling.await {
            in_pool(move || index.update(id, |slot| slot.live = false));
        }
    });
    Err(ErrorKind::Storage.error(format!(
        "nothing was started, as the disk of the home {} has not answered in {} s: try again when it does",
        engine.store.root().display(),
        START_PATIENCE.as_secs()
    )))
}
