//! How jobs get into a session's table: a start reserves its name and its place, the disk gives it
//! an id, and then it is entered, for the scheduler to start.

use std::sync::Arc;

use jobwarden_core::lifecycle::{Cause, START_PATIENCE};
use jobwarden_core::recipe::Recipe;
use jobwarden_core::schedule::MAX_QUEUED;
use jobwarden_core::{Containment, EnvFile, Error, ErrorKind, JobInfo, Result, SessionName};
use jobwarden_process::pool::in_pool;
use jobwarden_store::{Record, SessionStore, Trace};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::messages::{Batch, Entered, Entry, SessionMsg, StartRequest};
use super::session::OpenSession;
use super::table::Queued;
use crate::disk::Work;
use crate::engine::Engine;
use crate::job::{Run, read_user_file};
use crate::undo::Undo;

impl OpenSession {
    /// The first half of a start. `elsewhere` is how many jobs of other sessions count against the limit.
    pub(super) fn begin_start(&mut self, start: Box<StartRequest>, elsewhere: usize) {
        if self.is_closing() {
            return;
        }
        match self.check(&start.batch.runs, elsewhere + self.counted()) {
            Ok(()) => self.enroll(start),
            Err(error) => drop(start.reply.send(Err(error))),
        }
    }

    fn check(&self, runs: &[Arc<Run>], counted: usize) -> Result<()> {
        let (most, queued) =
            (self.engine.config.max_jobs, self.table.queued() + self.reserved.queued);
        for run in runs {
            let (name, replace) = (run.name(), run.recipe.spec.replace);
            if run.may_queue() && queued + runs.len() > MAX_QUEUED {
                return Err(ErrorKind::Limit.error(format!(
                    "nothing was started: {queued} jobs are queued, and the limit is {MAX_QUEUED}; wait for some, or kill some"
                )));
            }
            let replaced =
                name.filter(|_| replace).map_or(0, |name| self.table.counted_named(name));
            if !run.may_queue() && counted.saturating_sub(replaced) >= most {
                return Err(ErrorKind::Limit.error(format!(
                    "{counted} jobs have live processes, and max-jobs is {most}: kill one, or wait for one to end"
                )));
            }
            let Some(name) = name else { continue };
            let holder = match run.stack() {
                Some(stack) => self.table.scheduler.holder_in(Some(stack), name),
                None => {
                    self.table
                        .ambiguity(name)
                        .filter(|_| replace && run.previous.is_none())
                        .map_or(Ok(()), Err)?;
                    self.table.scheduler.holder(name)
                }
            };
            let holder = holder.map(|id| id.to_string());
            let is_reserved = self.reserved.names.iter().any(|other| other == name);
            let holder = holder.or(is_reserved.then(|| "a job that is starting".into()));
            if let Some(holder) = holder.filter(|_| !replace) {
                return Err(ErrorKind::NameInUse.error(format!(
                    "the name {name:?} belongs to {holder}, which is running: use it, choose another name, \
                     or pass replace to restart it"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn enroll(&mut self, mut start: Box<StartRequest>) {
        start.batch.runs.iter().for_each(|run| self.reserved.add(run));
        let (engine, index) = (self.engine.clone(), self.index.clone());
        let (port, session) = (self.port.clone(), self.name.clone());
        tokio::spawn(async move {
            for run in start.batch.runs.iter_mut().filter(|run| run.restarts > 0) {
                read_env_file_again(&engine, run).await;
            }
            let (mut jobs, mut error) = (Vec::new(), None);
            for runs in start.batch.runs.chunks(ENROLLED_AT_ONCE) {
                error = enroll(&engine, &index, &session, runs.to_vec(), &mut jobs).await.err();
                if error.is_some() {
                    break;
                }
            }
            port.send(SessionMsg::Enrolled { start, jobs, error });
        });
    }

    /// The second half: gives each job its row. With an `error`, those that got an id never run.
    pub(super) fn enter(
        &mut self,
        start: StartRequest,
        jobs: Vec<JobInfo>,
        error: Option<Error>,
        elsewhere: usize,
    ) {
        let StartRequest { batch: Batch { runs, order }, caller, reply } = start;
        runs.iter().for_each(|run| self.reserved.remove(run));
        let (ids, mut entries) = (jobs.iter().map(|job| job.id).collect::<Vec<_>>(), Vec::new());
        for (info, run) in jobs.into_iter().zip(&runs) {
            let (id, (starter, started)) = (info.id, oneshot::channel());
            self.table.add(Queued { info, starter, waiters: Vec::new() }, run.clone());
            entries.push((id, started));
        }
        for at in order.into_iter().filter(|at| *at < ids.len()) {
            self.table.scheduler.add(ids[at], runs[at].plan(&ids), self.opened_at.elapsed());
        }
        self.reserved.questions.drain(..).for_each(|question| self.port.send(question));

        if self.is_closing() {
            self.cancel(&ids, Cause::Close);
        }
        if let Some(error) = error {
            self.cancel(&ids, Cause::Fault(error.message.clone()));
            for previous in runs.iter().filter(|it| it.restarts > 0).filter_map(|it| it.previous) {
                self.table.scheduler.give_up_restart(previous);
            }
            return drop(reply.send(Err(error)));
        }
        self.schedule(elsewhere);
        let entries = entries.into_iter().zip(&runs).filter_map(|((id, started), run)| {
            Some(Entry { id, location: self.table.location(id)?, run: run.clone(), started })
        });
        let (port, is_piped) = (self.port.clone(), runs.iter().any(|run| run.piped));
        // A job outlives a starter that was cut off, unless it needs that starter to read it.
        let undo = Undo::new(move || {
            if is_piped || !caller.is_disconnected() {
                port.send(SessionMsg::Cancel(ids));
            }
        });
        let _ = reply.send(Ok(Entered { jobs: entries.collect(), undo }));
    }
}

/// Gives an automatic restart the variables that its file has now. If that cannot be read, as while
/// someone edits it, the job keeps those that it had.
async fn read_env_file_again(engine: &Engine, run: &mut Arc<Run>) {
    let Some(Run { recipe, .. }) = Arc::get_mut(run) else { return };
    let Some(path) = recipe.env_file_to_read_again() else { return };
    match read_user_file(engine, recipe, path).await.and_then(|text| EnvFile::parse(&text)) {
        Ok(file) => *recipe = Arc::new(Recipe::clone(recipe).with_env_file(Some(file))),
        Err(error) => tracing::warn!(%error, "a restart keeps the variables of its last run"),
    }
}

/// So many jobs of a batch share one turn of a pool thread.
const ENROLLED_AT_ONCE: usize = 64;

/// Adds each job to `jobs`, with its id. One that may be queued also gets a record, which says that
/// it never ran if its host dies.
async fn enroll(
    engine: &Arc<Engine>,
    index: &Arc<SessionStore>,
    session: &SessionName,
    runs: Vec<Arc<Run>>,
    jobs: &mut Vec<JobInfo>,
) -> Result<()> {
    let (same_engine, same_index, session) = (engine.clone(), index.clone(), session.clone());
    let enroll_one = move |run: Arc<Run>| {
        let uuid = Uuid::now_v7();
        let id = same_index.enroll(uuid, run.name())?;
        let mut info = JobInfo::new(id, uuid, session.clone(), chrono::Utc::now());
        run.recipe.describe(&mut info);
        info.restarts = run.restarts;
        info.log_path = same_engine.store.files(id).log();
        let is_released = run.recipe.spec.release;
        info.containment =
            if is_released { Containment::Group } else { same_engine.platform.containment() };
        if run.may_queue() {
            let trace = Trace { boot: same_engine.host.0, ..Trace::default() };
            let record = Record { info: info.clone(), trace: Some(trace), screen: None };
            if let Err(error) = record.append(&same_engine.store.files(id)) {
                tracing::warn!(%error, "the record of {id} cannot be written");
            }
        }
        Ok(info)
    };
    let work = move || runs.into_iter().map(enroll_one).collect::<Vec<Result<JobInfo>>>();
    let mut enrolling = Box::pin(engine.disk.run(Work::Enroll, work));
    tokio::select! {
        biased;
        outcomes = &mut enrolling => {
            return outcomes?.into_iter().try_for_each(|job| job.map(|job| jobs.push(job)));
        }
        () = engine.disk.start_stalls() => {}
    }
    // An id that comes after all belongs to no job.
    let index = index.clone();
    tokio::spawn(async move {
        let late = enrolling.await.into_iter().flatten().flatten();
        in_pool(move || late.for_each(|job| index.update(job.id, |slot| slot.live = false)));
    });
    Err(ErrorKind::Storage.error(format!(
        "nothing was started, as the disk of the home {} has not answered in {} s: try again when it does",
        engine.store.root().display(),
        START_PATIENCE.as_secs()
    )))
}
