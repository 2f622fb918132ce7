//! Finds a job, in memory or on disk, and follows it when its actor retires or is replaced.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Cursor, Error, ErrorKind, JobId, JobInfo, JobRef, Result};
use jobwarden_store::{LogView, Record, SessionStore, Store};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Local;
use crate::job::{Ended, JobMsg, Look, Snapshot};
use crate::pool::blocking;
use crate::supervisor::{Place, Told, as_lost};

/// How often to ask again for a job whose actor has died and has no successor yet.
const MOST_TRIES: u32 = 5000;

#[derive(Debug, Clone)]
pub(super) struct Target {
    pub id: JobId,
    pub place: Place,
    pub told: Told,
}

impl Local {
    pub(super) async fn find(self: &Arc<Self>, job: &JobRef) -> Result<Target> {
        let wanted = job.clone();
        let resident = self.ask(move |table| {
            table.find(&wanted).map(|(id, place)| (id, place, table.news.told(id)))
        });
        if let Some((id, place, told)) = resident.await.flatten() {
            return Ok(Target { id, place, told: told.unwrap_or_default() });
        }
        let (session, wanted) = (self.clone(), job.clone());
        let mut target = blocking(move || session.load(&wanted)).await??;
        let id = target.id;
        if let Some((resident, told)) =
            self.ask(move |table| (table.find(&id.into()), table.news.told(id))).await
        {
            target.place = resident.map_or(target.place, |(_, place)| place);
            target.told = told.unwrap_or(target.told);
        }
        Ok(target)
    }

    /// Blocks.
    pub(super) fn load(&self, job: &JobRef) -> Result<Target> {
        let store = &self.engine.store;
        let Some(record) = record_of(store, &self.index, job)? else {
            return Err(self.missing(job));
        };
        let (id, owner) = (record.info.id, &record.info.session);
        if *owner != self.name {
            return Err(self.foreign(job));
        }
        let progress = self.index.get(id).map(|slot| slot.progress).unwrap_or_default();
        let ended = Ended { record: as_lost(store, record), view: None };
        Ok(Target {
            id,
            place: Place::Ended(Arc::new(ended)),
            told: Told { progress, prompt: None },
        })
    }

    fn missing(&self, job: &JobRef) -> Error {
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
        ErrorKind::WrongSession.error(format!(
            "the job {job} belongs to another session, not to {}: list this session's jobs to see its own",
            self.name
        ))
    }

    /// Calls the job's actor. If the job has none any more, gives what remains of it.
    pub(super) async fn call<T>(
        self: &Arc<Self>,
        target: &mut Target,
        message: impl Fn(oneshot::Sender<T>) -> Vec<JobMsg>,
    ) -> Result<Result<T, Arc<Ended>>> {
        for tries in 0..MOST_TRIES {
            let actor = match &target.place {
                Place::Live(actor) => actor,
                Place::Ended(ended) => return Ok(Err(ended.clone())),
            };
            let (reply, answer) = oneshot::channel();
            message(reply).into_iter().for_each(|message| _ = actor.send_message(message));
            if let Ok(answer) = answer.await {
                return Ok(Ok(answer));
            }
            if tries > 0 {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            target.place = self.find(&target.id.into()).await?.place;
        }
        Err(ErrorKind::NotRunning.error(format!("the actor of {} does not answer", target.id)))
    }

    pub(super) async fn look(
        self: &Arc<Self>,
        target: &mut Target,
        look: Look,
    ) -> Result<Snapshot> {
        let answer = self.call(target, |reply| vec![JobMsg::Look(look.clone(), reply)]).await?;
        self.snapshot(target, answer, look.screen).await
    }

    pub(super) async fn snapshot(
        &self,
        target: &Target,
        answer: Result<Snapshot, Arc<Ended>>,
        screen: bool,
    ) -> Result<Snapshot> {
        let mut snapshot = match answer {
            Ok(snapshot) => snapshot,
            Err(ended) => {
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
                Snapshot {
                    info,
                    view,
                    screen,
                    announced: true,
                    done: true,
                    last_output: Instant::now(),
                    query: None,
                    probe: None,
                }
            }
        };
        snapshot.info.read_cursor = Cursor::new(target.told.progress.cursor);
        Ok(snapshot)
    }

    async fn open_log(&self, info: &mut JobInfo) -> Result<LogView> {
        let (files, job) = (self.engine.store.files(info.id), info.clone());
        let (view, exists) =
            blocking(move || (LogView::open(&files, &job), files.log().exists())).await?;
        if !exists && info.bytes > 0 {
            info.log_error.get_or_insert_with(|| {
                "its log is gone: it was removed to keep the store within its limits, or deleted".into()
            });
        }
        view.map_err(|error| {
            let kind = if crate::os::is_exhaustion(&error) {
                ErrorKind::Limit
            } else {
                ErrorKind::Storage
            };
            kind.error(format!("the log {} cannot be opened: {error}", info.log_path.display()))
        })
    }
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
