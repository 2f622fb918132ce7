//! The actor that owns a system's sessions and their job tables, and spawns an actor for each job.

mod news;
mod recovery;
mod table;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, SAVE_PATIENCE};
use jobwarden_core::{Error, ErrorKind, Finished, JobId, Result, SessionName, Signal};
use jobwarden_store::SessionStore;
pub(crate) use news::{Delivery, Told};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
pub(crate) use recovery::{Opened, as_lost, epoch_of, open_session};
pub(crate) use table::{LISTED, Place, Table};
use tokio::sync::oneshot::Sender;

use crate::engine::Engine;
use crate::job::{Ended, Job, JobMsg, JobPort, Launch, Unlaunched, spawn_actor};
use crate::pool::{blocking, in_pool};

/// How long read cursors gather before they are written. A crash delivers that much output again.
const FLUSH_AFTER: Duration = Duration::from_millis(50);

pub(crate) type SupervisorPort = ActorRef<SupervisorMsg>;
type Started = Box<dyn FnOnce(Result<(JobId, JobPort)>) + Send>;
type Admitted = Sender<Result<(SessionKey, Arc<SessionStore>)>>;

/// One opening of a session. A name can be closed and opened again, and old handles stay closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey(u64);

impl SessionKey {
    /// Of a session whose history is read, and which no supervisor has.
    pub const NONE: Self = Self(0);
}

pub(crate) enum SupervisorMsg {
    Open(SessionName, Admitted),
    Opened(SessionName, Result<Opened>),
    /// A call on a session's table. It is dropped unrun if the session is closed.
    Call(SessionKey, Box<dyn FnOnce(&mut Table) + Send>),
    Start(SessionKey, Box<Launch>, Started),
    Launched(SessionKey, Option<String>, Result<Box<Job>, Unlaunched>, Started),
    /// A job's command has ended.
    Announced(SessionKey, Finished),
    /// A job has no process left. With what remains of it, its actor is gone too.
    Finished(SessionKey, JobId, Option<Arc<Ended>>),
    /// A job's actor died.
    Orphaned(SessionKey, Box<Job>),
    /// Only the record is left of a job whose second actor died too.
    Dropped(SessionKey, Finished),
    Flush(SessionKey),
    Flushed(SessionKey),
    Close(SessionKey, Sender<()>),
    Closed(SessionKey),
    Shutdown(Option<Sender<()>>),
    #[cfg(feature = "faults")]
    Panic,
}

pub(crate) struct Supervisor;

pub(crate) struct State {
    engine: Arc<Engine>,
    sessions: HashMap<SessionKey, Table>,
    /// Callers that wait for a session to open, or to finish closing so that it can.
    opening: HashMap<SessionName, Vec<Admitted>>,
    keys: u64,
    /// Answered by being dropped.
    shutdown: Option<Vec<Sender<()>>>,
}

impl Actor for Supervisor {
    type Msg = SupervisorMsg;
    type Arguments = Arc<Engine>;
    type State = State;

    async fn pre_start(
        &self,
        _: SupervisorPort,
        engine: Arc<Engine>,
    ) -> Result<State, ActorProcessingErr> {
        Ok(State {
            engine,
            sessions: HashMap::new(),
            opening: HashMap::new(),
            keys: 0,
            shutdown: None,
        })
    }

    async fn handle(
        &self,
        myself: SupervisorPort,
        message: SupervisorMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(key) = state.receive(&myself, message) {
            state.tidy(&myself, key);
        }
        if state.shutdown.is_some() && state.sessions.is_empty() && state.opening.is_empty() {
            state.engine.watchdog.dismiss();
            state.shutdown = Some(Vec::new());
            myself.stop(None);
        }
        Ok(())
    }

    /// The default would stop the supervisor whenever a child ends. A crash comes as `Orphaned`.
    async fn handle_supervisor_evt(
        &self,
        _: SupervisorPort,
        event: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!(%error, "a job's actor panicked");
        }
        Ok(())
    }
}

impl State {
    /// Returns the session that the message may have changed.
    fn receive(&mut self, myself: &SupervisorPort, message: SupervisorMsg) -> Option<SessionKey> {
        use SupervisorMsg::*;
        let mut on = |key, change: Box<dyn FnOnce(&mut Table) + '_>| {
            self.sessions.get_mut(&key).map(change).map(|()| key)
        };
        match message {
            Call(key, call) => return on(key, call),
            Announced(key, finished) => return on(key, Box::new(|table| table.announce(finished))),
            Finished(key, id, ended) => return on(key, Box::new(|table| table.finish(id, ended))),
            Dropped(key, finished) => return on(key, Box::new(|table| table.forget(finished))),
            Flushed(key) => return on(key, Box::new(|table| table.flushing = false)),
            Close(key, closed) => return on(key, Box::new(|table| table.close(Some(closed)))),
            Launched(key, name, launched, reply) => {
                return on(key, Box::new(|table| adopt(myself, key, table, name, launched, reply)));
            }
            Open(name, reply) => self.open(myself, name, vec![reply]),
            Opened(name, opened) => return self.opened(name, opened),
            Start(key, launch, reply) => self.start(myself, key, launch, reply),
            Orphaned(key, job) => self.salvage(myself, key, job),
            Flush(key) => self.flush(myself, key),
            Closed(key) => {
                let name = self.sessions.remove(&key)?.name.clone();
                let waiting = self.opening.remove(&name)?;
                self.open(myself, name, waiting);
            }
            Shutdown(reply) => {
                self.shutdown.get_or_insert_default().extend(reply);
                for key in self.sessions.keys().copied().collect::<Vec<_>>() {
                    self.sessions.get_mut(&key)?.close(None);
                    self.tidy(myself, key);
                }
            }
            #[cfg(feature = "faults")]
            Panic => panic!("an injected panic in the supervisor"),
        }
        None
    }

    fn open(&mut self, myself: &SupervisorPort, name: SessionName, replies: Vec<Admitted>) {
        let open = self.sessions.iter().find(|(_, table)| table.name == name);
        if let Some((key, table)) = open.filter(|(_, table)| !table.is_closing()) {
            return replies
                .into_iter()
                .for_each(|reply| _ = reply.send(Ok((*key, table.index.clone()))));
        }
        if self.shutdown.is_some() {
            return;
        }
        if open.is_none() && !self.opening.contains_key(&name) {
            let (engine, myself, name) = (self.engine.clone(), myself.clone(), name.clone());
            tokio::spawn(async move {
                let opened = open_session(&engine, &name, true).await;
                let _ = myself.send_message(SupervisorMsg::Opened(name, opened));
            });
        }
        self.opening.entry(name).or_default().extend(replies);
    }

    fn opened(&mut self, name: SessionName, opened: Result<Opened>) -> Option<SessionKey> {
        self.keys += 1;
        let key = SessionKey(self.keys);
        let answer =
            opened.as_ref().map(|opened| (key, opened.index.clone())).map_err(Error::clone);
        self.opening.remove(&name)?.into_iter().for_each(|reply| _ = reply.send(answer.clone()));
        let table = self.sessions.entry(key).or_insert(Table::new(name, opened.ok()?));
        if self.shutdown.is_some() {
            table.close(None);
        }
        Some(key)
    }

    fn start(
        &mut self,
        myself: &SupervisorPort,
        key: SessionKey,
        launch: Box<Launch>,
        reply: Started,
    ) {
        let (live, most) = (
            self.sessions.values().map(Table::live_count).sum::<usize>(),
            self.engine.config.max_jobs,
        );
        let Some(table) = self.sessions.get_mut(&key).filter(|table| !table.is_closing()) else {
            return;
        };
        let name = launch.spec.name.clone();
        let full = || {
            ErrorKind::Limit.error(format!(
            "{live} jobs have live processes, and max-jobs is {most}: kill one, or wait for one to end"
        ))
        };
        if let Err(error) = if live >= most { Err(full()) } else { table.reserve(name.as_deref()) }
        {
            return reply(Err(error));
        }
        let (engine, session, index, myself) =
            (self.engine.clone(), table.name.clone(), table.index.clone(), myself.clone());
        tokio::spawn(async move {
            let launched =
                engine.launches.clone().run(move || launch.run(&engine, session, index)).await;
            let launched = launched.unwrap_or_else(|error| Err(Unlaunched(error, None)));
            let _ = myself.send_message(SupervisorMsg::Launched(key, name, launched, reply));
        });
    }

    /// A new actor ends the job in the usual order, which keeps its log and wakes its waiters.
    fn salvage(&mut self, myself: &SupervisorPort, key: SessionKey, mut job: Box<Job>) {
        job.crashes += 1;
        let id = job.info.id;
        match self.sessions.get_mut(&key).filter(|_| job.crashes <= 3) {
            Some(table) => {
                let Ok(actor) = spawn_actor(job, key, myself) else { return };
                let cause = Cause::Fault("jobwarden's actor for it panicked".into());
                let _ = actor.send_message(JobMsg::Stop(cause, Signal::Term, None));
                table.replace_actor(id, actor);
            }
            None => {
                let myself = myself.clone();
                in_pool(move || {
                    let mut finished = Finished::from(&job.info);
                    finished.status = jobwarden_core::Status::Failed;
                    drop(job);
                    let _ = myself.send_message(SupervisorMsg::Dropped(key, finished));
                });
            }
        }
    }

    fn flush(&mut self, myself: &SupervisorPort, key: SessionKey) {
        let Some(table) = self.sessions.get_mut(&key) else { return };
        let (write, store, myself) =
            (table.take_unwritten(), self.engine.store.clone(), myself.clone());
        in_pool(move || {
            write();
            let _ = myself.send_message(SupervisorMsg::Flushed(key));
            if store.is_sweep_due() {
                let _ = store.sweep(None);
            }
        });
    }

    fn tidy(&mut self, myself: &SupervisorPort, key: SessionKey) {
        let Some(table) = self.sessions.get_mut(&key) else { return };
        if table.begin_last_write() {
            let (write, index, myself) =
                (table.take_unwritten(), table.index.clone(), myself.clone());
            tokio::spawn(async move {
                let last = blocking(move || (write(), index.unlock()));
                let _ = tokio::time::timeout(SAVE_PATIENCE, last).await;
                let _ = myself.send_message(SupervisorMsg::Closed(key));
            });
        } else if table.has_unwritten() && !std::mem::replace(&mut table.flushing, true) {
            myself.send_after(FLUSH_AFTER, move || SupervisorMsg::Flush(key));
        }
    }
}

fn adopt(
    myself: &SupervisorPort,
    key: SessionKey,
    table: &mut Table,
    name: Option<String>,
    launched: Result<Box<Job>, Unlaunched>,
    reply: Started,
) {
    table.unreserve(name.as_deref());
    match launched {
        Ok(job) => {
            let id = job.info.id;
            let Ok(actor) = spawn_actor(job, key, myself) else { return };
            table.add(id, name, actor.clone());
            reply(Ok((id, actor)));
        }
        Err(Unlaunched(error, record)) => {
            record.into_iter().for_each(|record| table.add_failed(*record));
            reply(Err(error));
        }
    }
}
