//! Finds a job, in memory or on disk, and follows it when its actor retires or is replaced.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jobwarden_core::lifecycle::START_PATIENCE;
use jobwarden_core::text::LOG_IS_GONE;
use jobwarden_core::{Cursor, Error, ErrorKind, JobId, JobInfo, JobRef, Result, Status};
use jobwarden_store::{Log, LogView, LogWriter, Record, SessionStore, Store};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Local;
use crate::disk;
use crate::job::{Ended, JobMsg, Run, Snapshot, SnapshotRequest, Waiting, Wake};
use crate::supervisor::{ClientMsg, Delivery, Location, Lookup, Seen, SessionMsg};

/// How often to ask again for a job whose actor has died and has no successor yet.
const MOST_TRIES: u32 = 5000;

/// How long a result waits for its job's condition and alert to be judged.
const CATCH_UP: Duration = Duration::from_millis(200);

/// Output reaches the disk a little after it is written, and past the log's cap much later.
const END_MAY_BE_MISSING: &str =
    "the end of its output may be missing, as its host died before it could save all of it";

/// The job that a call is about.
#[derive(Clone)]
pub(super) struct Target {
    pub id: JobId,
    pub location: Location,
    /// What results had shown of it when it was found.
    pub seen: Seen,
    /// How it was started, while that is in memory.
    pub run: Option<Arc<Run>>,
}

impl Target {
    /// A job that has just been entered.
    pub fn new(id: JobId, location: Location, run: Arc<Run>) -> Self {
        Self { id, location, seen: Seen::default(), run: Some(run) }
    }

    pub fn is_queued(&self) -> bool {
        matches!(&self.location, Location::Queued(job) if job.status == Status::Queued)
    }

    /// The job, if it was over when it was found.
    pub fn ended(&self) -> Option<&JobInfo> {
        if let Location::Ended(ended) = &self.location { Some(&ended.record.info) } else { None }
    }

    /// Whether a result has reported to this client that it is ready.
    pub fn is_known_ready(&self, client: &str) -> bool {
        self.run.as_ref().is_some_and(|run| run.readiness.is_reported_to(client))
    }

    /// Whether it has been given input, or is so old that nobody knows.
    pub fn may_have_had_input(&self) -> bool {
        self.run.as_ref().is_none_or(|run| run.has_had_input.load(Ordering::Relaxed))
    }

    /// While this is held, the job's end counts as one that a call is waiting for.
    pub fn awaited(&self) -> Option<Waiting> {
        self.run.as_ref().map(|run| run.waiters.join())
    }
}

/// The answer of a job's actor, or what remains of the job if it has none any more.
pub(super) enum Answer<T> {
    Live(T),
    Ended(Arc<Ended>),
}

impl Local {
    pub(super) async fn find(&self, job: &JobRef) -> Result<Target> {
        let found = self.look_up(job.clone()).await;
        if let Some(ambiguity) = found.ambiguity {
            return Err(ambiguity);
        }
        if let Lookup { job: Some((id, location)), seen, run, .. } = found {
            return Ok(Target { id, location, seen: seen.unwrap_or_default(), run });
        }
        // The disk gives the id, but only the table knows whether the job is alive.
        let stored = self.load(job.clone()).await;
        // A job that has begun since the first look has a record that is unfinished or still empty.
        let may_be_new = stored
            .as_ref()
            .map_or_else(|error| error.kind == ErrorKind::Storage, |stored| stored.was_unfinished);
        if may_be_new {
            let entered = self.port.ask(|reply| SessionMsg::AwaitEntered { reply });
            let _ = tokio::time::timeout(START_PATIENCE, entered).await;
        }
        let job = stored.as_ref().map_or_else(|_| job.clone(), |it| it.record.info.id.into());
        let Lookup { job: in_table, seen, run, .. } = self.look_up(job.clone()).await;
        let seen = seen.or(stored.as_ref().ok().map(|stored| stored.seen)).unwrap_or_default();
        if let Some((id, location)) = in_table {
            return Ok(Target { id, location, seen, run });
        }
        let mut stored = stored?;
        if stored.was_unfinished {
            // It is not alive now, but may have been when its record was read.
            stored = self.load(job).await?;
        }
        let id = stored.record.info.id;
        let ended = Arc::new(Ended::from(stored.record));
        Ok(Target { id, location: Location::Ended(ended), seen, run })
    }

    /// The jobs for a wait that names none: all whose end has not been shown, or those that may be next.
    ///
    /// Jobs whose records are gone fail it once, so that they do not hold up later waits.
    pub(super) async fn find_unshown(&self, all: bool) -> Result<Vec<Target>> {
        let ids = self.ask_as_client(|reply| ClientMsg::ToEnd { all, reply }).await;
        let (mut targets, mut removed) = (Vec::new(), Vec::new());
        for id in ids.into_iter().flatten() {
            match self.find(&id.into()).await {
                Ok(target) => targets.push(target),
                Err(error) if error.kind == ErrorKind::NotFound => removed.push(id),
                Err(error) => return Err(error),
            }
        }
        let Some(first) = removed.first() else { return Ok(targets) };
        for id in &removed {
            self.pass_over(*id).await;
        }
        Err(ErrorKind::NotFound.error(format!(
            "the records of {} jobs whose end was not shown, from {first} on, were removed to keep \
             the store within its limits, or deleted: wait again for the other jobs",
            removed.len()
        )))
    }

    /// Counts a job's end as shown.
    async fn pass_over(&self, id: JobId) {
        let (client, found) = (self.client.clone(), Seen::default());
        let delivery = Delivery { id, client, found, output: None, shows_end: true, prompt: None };
        let receipt =
            self.port.ask(|reply| SessionMsg::Deliver { delivery, wants_news: false, reply });
        if let Some(Ok(receipt)) = receipt.await {
            receipt.undo.keep();
        }
    }

    pub(super) async fn look_up(&self, job: JobRef) -> Lookup {
        self.port.ask(|reply| SessionMsg::Find { job, reply }).await.unwrap_or_default()
    }

    async fn load(&self, job: JobRef) -> Result<Stored> {
        let session = self.clone();
        disk::read(move || {
            let store = &session.engine.store;
            let record = record_of(store, &session.index, &job)?;
            let record = record.ok_or_else(|| session.missing(&job))?;
            if record.info.session != session.name {
                return Err(session.foreign(&job));
            }
            let slot = session.index.get(record.info.id);
            Ok(Stored {
                seen: Seen {
                    progress: slot.map(|it| it.progress).unwrap_or_default(),
                    ..Seen::default()
                },
                was_unfinished: record.trace.is_some(),
                record: session.interpret(record),
            })
        })
        .await?
    }

    fn missing(&self, job: &JobRef) -> Error {
        if let Some(earlier) = self.earlier_job(job) {
            return ErrorKind::NotFound.error(earlier.out_of_reach());
        }
        let store = &self.engine.store;
        let is_elsewhere = |name| {
            SessionStore::look_into(store, &name).is_some_and(|index| {
                name != self.name
                    && record_of(store, &index, job).is_ok_and(|record| record.is_some())
            })
        };
        if matches!(job, JobRef::Uuid(_)) && store.sessions().into_iter().any(is_elsewhere) {
            return self.foreign(job);
        }
        ErrorKind::NotFound.error(format!(
            "the session {} has no job {:.200}: list its jobs to see their ids and names",
            self.name,
            job.to_string()
        ))
    }

    fn foreign(&self, job: &JobRef) -> Error {
        if let Some(earlier) = self.earlier_job(job) {
            return ErrorKind::WrongSession.error(earlier.out_of_reach());
        }
        ErrorKind::WrongSession.error(format!(
            "the job {job} belongs to another session, not to {}: list this session's jobs to see its own, \
             or run the command `jobwarden logs {job}` for that one's output",
            self.name
        ))
    }

    /// Returns when the job is not queued any more.
    pub(super) async fn await_actor(&self, target: &mut Target) -> Result<()> {
        while let Location::Queued(_) = target.location {
            self.port.ask(|reply| SessionMsg::AwaitActor { job: target.id, reply }).await;
            target.location = self.find(&target.id.into()).await?.location;
        }
        Ok(())
    }

    /// The job as it stands now, if it is still queued.
    pub(super) async fn if_queued(&self, target: &mut Target) -> Result<Option<JobInfo>> {
        if let Location::Queued(_) = target.location {
            target.location = self.find(&target.id.into()).await?.location;
        }
        Ok(if let Location::Queued(job) = &target.location { Some((**job).clone()) } else { None })
    }

    /// Sends a message to the job's actor, and waits for its reply.
    pub(super) async fn call<T>(
        &self,
        target: &mut Target,
        message: impl Fn(oneshot::Sender<T>) -> JobMsg,
    ) -> Result<Answer<T>> {
        for tries in 0..MOST_TRIES {
            self.await_actor(target).await?;
            let actor = match &target.location {
                Location::Queued(_) => continue,
                Location::Live(actor) => actor,
                Location::Ended(ended) => return Ok(Answer::Ended(ended.clone())),
            };
            let (reply, answer) = oneshot::channel();
            let _ = actor.send_message(message(reply));
            if let Ok(answer) = answer.await {
                return Ok(Answer::Live(answer));
            }
            if tries > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            target.location = self.find(&target.id.into()).await?.location;
        }
        Err(ErrorKind::NotRunning.error(format!("the actor of {} does not answer", target.id)))
    }

    pub(super) async fn snapshot(
        &self,
        target: &mut Target,
        request: SnapshotRequest,
    ) -> Result<Snapshot> {
        if matches!(request.wake, Wake::Now)
            && let Some(job) = self.if_queued(target).await?
        {
            let store = &self.engine.store;
            let unwritten = LogWriter::new(store.clone(), store.files(job.id), 0);
            let view = Log::new(&unwritten, job.split).view(false);
            return Ok(Snapshot::without_process(job, view));
        }
        let message = |reply| JobMsg::Snapshot { request: request.clone(), reply };
        let answer = self.call(target, message).await?;
        self.snapshot_of(target, answer, request.screen).await
    }

    /// The snapshot that `request` waits for, or at `limit` the job as it is then.
    pub(super) async fn snapshot_by(
        &self,
        target: &mut Target,
        request: SnapshotRequest,
        limit: Instant,
    ) -> Result<Snapshot> {
        match timeout_at(limit, self.snapshot(target, request.clone())).await {
            Ok(snapshot) => snapshot,
            Err(_) => self.snapshot(target, SnapshotRequest { wake: Wake::Now, ..request }).await,
        }
    }

    /// Lets a result that shows this snapshot have the readiness and the alerts that go with it. That
    /// takes a moment at most, or until `limit` if that is later.
    pub(super) async fn catch_up(
        &self,
        target: &mut Target,
        snapshot: &mut Snapshot,
        limit: Option<Instant>,
    ) {
        if !std::mem::take(&mut snapshot.is_watched) {
            return;
        }
        let soon = Instant::now() + CATCH_UP;
        let judged = self.snapshot(target, Wake::Judged.into());
        if let Ok(Ok(Snapshot { info, .. })) =
            timeout_at(limit.unwrap_or(soon).max(soon), judged).await
        {
            snapshot.info.ready = info.ready;
            snapshot.info.alerts = info.alerts;
            snapshot.info.last_alert = info.last_alert;
        }
    }

    /// Makes a snapshot of an ended job from its record and its log.
    pub(super) async fn snapshot_of(
        &self,
        target: &Target,
        answer: Answer<Snapshot>,
        screen: bool,
    ) -> Result<Snapshot> {
        let mut snapshot = match answer {
            Answer::Live(snapshot) => snapshot,
            Answer::Ended(ended) => {
                let mut info = ended.record.info.clone();
                let view = match &ended.view {
                    Some(view) => view.clone(),
                    None => self.open_log(&mut info).await?,
                };
                let screen = ended
                    .record
                    .screen
                    .as_ref()
                    .filter(|shown| screen || shown.full_screen)
                    .cloned();
                let stored = Snapshot::without_process(info, view);
                // Under another release's server, leftovers may go on writing after the command's end.
                let has_processes = self.other_server.is_some() && ended.record.trace.is_some();
                Snapshot { screen, done: stored.done && !has_processes, ..stored }
            }
        };
        snapshot.info.read_cursor = Cursor::new(target.seen.progress.cursor);
        Ok(snapshot)
    }

    async fn open_log(&self, info: &mut JobInfo) -> Result<LogView> {
        let (files, mut job) = (self.engine.store.files(info.id), info.clone());
        let (view, log_error) = disk::read(move || {
            let loss = match job.status {
                _ if job.bytes == 0 => None,
                _ if !files.log().exists() => Some(LOG_IS_GONE),
                Status::Lost => Some(END_MAY_BE_MISSING),
                _ => None,
            };
            job.log_error = job.log_error.take().or(loss.map(str::to_owned));
            (LogView::open(&files, &job), job.log_error)
        })
        .await?;
        info.log_error = log_error;
        view.map_err(|error| {
            let kind = if jobwarden_process::is_exhaustion(&error) {
                ErrorKind::Limit
            } else {
                ErrorKind::Storage
            };
            kind.error(format!("the log {} cannot be opened: {error}", info.log_path.display()))
        })
    }
}

/// A job as the disk has it.
struct Stored {
    record: Record,
    seen: Seen,
    /// The record said that it had processes, and so may have changed since.
    was_unfinished: bool,
}

fn record_of(store: &Store, index: &SessionStore, job: &JobRef) -> Result<Option<Record>> {
    if let JobRef::Id(id) = job {
        return Record::load(&store.files(*id));
    }
    let is_it = |record: &Record| match job {
        JobRef::Name(name) => record.info.name.as_ref() == Some(name),
        _ => *job == JobRef::Uuid(record.info.uuid),
    };
    let mut records = index
        .matching(job)
        .into_iter()
        .filter_map(|slot| Record::load(&store.files(slot.id)).transpose());
    records.find(|record| record.as_ref().map_or(true, is_it)).transpose()
}
