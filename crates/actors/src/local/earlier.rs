//! The jobs that the last session in this one's directory still had when it ended.
//!
//! They are never this session's own. Only a read and a restart reach them, and only while nobody
//! serves their session.

use std::path::PathBuf;
use std::sync::Arc;

use jobwarden_core::recipe::StoredStart;
use jobwarden_core::{ErrorKind, JobId, JobInfo, JobRef, Result, SessionName};
use jobwarden_store::{Claim, NamedJob, Record};

use super::Local;
use super::find::Target;
use crate::disk;
use crate::engine::Engine;
use crate::job::Ended;
use crate::supervisor::{Location, SessionMsg, WATCHDOG_PATIENCE, as_lost, end_orphans};

/// One of those jobs.
#[derive(Debug)]
pub(crate) struct EarlierJob {
    pub info: JobInfo,
    pub start: StoredStart,
}

impl EarlierJob {
    /// How a sentence names it.
    pub fn label(&self) -> String {
        let JobInfo { id, name, session, .. } = &self.info;
        format!("{id} ({}) of the earlier session {session}", name.as_deref().unwrap_or_default())
    }

    /// Why a call that is neither a read nor a restart does not reach it.
    pub(super) fn out_of_reach(&self) -> String {
        format!(
            "this session has no such job, and {} no longer runs: read its log, or start it again \
             with name and replace",
            self.label()
        )
    }
}

impl Local {
    /// Looks for the earlier jobs once, and from then on notes this session's own for the next.
    pub async fn take_over(&self, directory: PathBuf) -> Result<&[EarlierJob]> {
        let look = async || {
            let (engine, name) = (self.engine.clone(), self.name.clone());
            let (jobs, file) = disk::read(move || {
                let directory = directory.canonicalize().unwrap_or(directory);
                let store = &engine.store;
                let claims = store.claims()?;
                let last = store.last_named_jobs(&directory, |it| is_live(&engine, &claims, it));
                let jobs = last.map(|(session, jobs)| with_records(&engine, &session, jobs));
                Result::Ok((jobs.unwrap_or_default(), store.named_jobs_file(&directory, &name)))
            })
            .await??;
            self.port.send(SessionMsg::NoteNamedJobs(Box::new(file)));
            Result::Ok(jobs)
        };
        Ok(self.earlier.get_or_try_init(look).await?)
    }

    /// The earlier job that this could mean, if the session has none of its own.
    pub fn earlier_job(&self, job: &JobRef) -> Option<&EarlierJob> {
        self.earlier.get()?.iter().rfind(|EarlierJob { info, .. }| match job {
            JobRef::Name(name) => info.name.as_ref() == Some(name),
            _ => *job == JobRef::Id(info.id) || *job == JobRef::Uuid(info.uuid),
        })
    }

    /// The earlier job that this does mean. It fails if somebody serves that job's session again.
    pub async fn find_earlier(&self, job: &JobRef) -> Result<Option<&EarlierJob>> {
        let Some(earlier) = self.earlier_job(job) else { return Ok(None) };
        match self.find(job).await {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::WrongSession) => {}
            _ => return Ok(None),
        }
        let (engine, session) = (self.engine.clone(), earlier.info.session.clone());
        let is_served = move || Result::Ok(is_live(&engine, &engine.store.claims()?, &session));
        if disk::read(is_served).await?? {
            return Err(ErrorKind::WrongSession.error(format!(
                "{} is out of reach, as that session is being served again: run the command \
                 `jobwarden logs {}` for its output",
                earlier.label(),
                earlier.info.id
            )));
        }
        Ok(Some(earlier))
    }

    /// As [`find`](Self::find), but it also reaches an earlier job, none of whose output counts as
    /// delivered before this session has read it.
    pub(super) async fn find_to_read(&self, job: &JobRef) -> Result<Target> {
        let Some(earlier) = self.find_earlier(job).await? else { return self.find(job).await };
        let (engine, id) = (self.engine.clone(), earlier.info.id);
        let record = disk::read(move || last_record(&engine, id)).await??.ok_or_else(|| {
            ErrorKind::NotFound.error(format!(
                "the record of {} was removed to keep the store within its limits, or deleted",
                earlier.label()
            ))
        })?;
        let seen = self.look_up(id.into()).await.seen.unwrap_or_default();
        Ok(Target { id, location: Location::Ended(Arc::new(Ended::from(record))), seen, run: None })
    }

    /// Returns when the processes of a host that was killed have given up their ports and files.
    pub async fn await_end_of(&self, job: &EarlierJob) -> Result<()> {
        end_orphans(&self.engine, Some(&job.info.session), WATCHDOG_PATIENCE).await
    }
}

/// This blocks.
fn is_live(engine: &Engine, claims: &[Claim], session: &SessionName) -> bool {
    engine.store.is_held(session) || engine.living_claimant(claims, session).is_some()
}

/// The record of a job whose host is gone. This blocks.
fn last_record(engine: &Engine, id: JobId) -> Result<Option<Record>> {
    Ok(Record::load(&engine.store.files(id))?.map(|record| as_lost(&engine.store, record)))
}

/// Leaves out a job whose record is gone or damaged. This blocks.
fn with_records(engine: &Engine, session: &SessionName, jobs: Vec<NamedJob>) -> Vec<EarlierJob> {
    let with_record = |NamedJob { id, start }| {
        let info = last_record(engine, id).ok()??.info;
        (info.session == *session).then_some(EarlierJob { info, start })
    };
    jobs.into_iter().filter_map(with_record).collect()
}
