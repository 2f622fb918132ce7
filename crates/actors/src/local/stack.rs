//! What is particular to a batch whose jobs come from a stack's file: those that already run as it
//! says are left alone.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jobwarden_core::protocol::Reply;
use jobwarden_core::schedule::Dependency;
use jobwarden_core::stack::implied_env_file;
use jobwarden_core::{ErrorKind, JobId, JobRef, Reason, Report, Result, Status};

use super::Local;
use super::find::Target;
use crate::disk;
use crate::job::{Run, SnapshotRequest, label};
use crate::supervisor::{Batch, SessionMsg, StackJob};

/// The jobs of a batch that need not be started.
pub(super) struct Kept {
    /// For each job that was asked for, the one that already runs so, if there is one.
    pub jobs: Vec<Option<Target>>,
    pub notes: Vec<String>,
}

impl Local {
    /// Takes out of the batch each job that already runs as it says.
    pub(super) async fn keep_running(&self, batch: &mut Batch) -> Result<Kept> {
        let files: BTreeSet<&OsStr> = batch.runs.iter().filter_map(|run| run.stack()).collect();
        let mut known = Vec::new();
        for file in files {
            known.extend(self.jobs_of_stack(file).await.into_iter().filter(|job| job.is_live));
        }
        let same = async |run: &Arc<Run>| match known.iter().find(|job| job.run.runs_as(run)) {
            Some(job) => self.if_up(job.id).await,
            None => Ok(None),
        };
        let jobs = try_join_all(batch.runs.iter().map(same)).await?;

        let mut notes = Vec::new();
        let kept = jobs.iter().flatten().map(|job| label(job.id, job.run.as_deref()));
        notes.extend(listed("left alone, as they already run as the file says", kept));
        let is_dropped = |job: &&StackJob| !batch.runs.iter().any(|run| job.run.is_same_job(run));
        let dropped = known.iter().filter(is_dropped).map(|job| label(job.id, Some(&job.run)));
        notes.extend(listed("no longer in the file, and running until they are killed", dropped));

        take_out(batch, &jobs);
        Ok(Kept { jobs, notes })
    }

    /// The job, unless it has failed or has no process left. Its port or its probe is checked again.
    async fn if_up(&self, id: JobId) -> Result<Option<Target>> {
        let job = self.checked_status(id.into(), false).await?;
        if job.status.has_ended() && !(job.success() && job.is_alive()) {
            return Ok(None);
        }
        self.find(&id.into()).await.map(Some)
    }

    /// As [`find`](Self::find), for a job of this stack: a name means the stack's own job first, and
    /// never another stack's.
    pub(super) async fn find_from(&self, stack: Option<&OsStr>, job: &JobRef) -> Result<Target> {
        let (Some(stack), JobRef::Name(name)) = (stack, job) else { return self.find(job).await };
        let jobs = self.jobs_of_stack(stack).await;
        if let Some(own) = jobs.iter().find(|job| job.run.name() == Some(name)) {
            return self.find(&own.id.into()).await;
        }
        let found = self.find(job).await?;
        let stored = || found.ended()?.stack.as_deref().map(AsRef::as_ref);
        if found.run.as_ref().map_or_else(stored, |run| run.stack()).is_some_and(|it| it != stack) {
            return Err(ErrorKind::NotFound.error(format!(
                "the job {job} of {} is no longer in memory: bring that stack up again",
                stack.display()
            )));
        }
        Ok(found)
    }

    async fn jobs_of_stack(&self, file: &OsStr) -> Vec<StackJob> {
        self.port
            .ask(|reply| SessionMsg::Stack { file: file.into(), reply })
            .await
            .unwrap_or_default()
    }

    /// Brings the report of a stack's job up to date, since one that was found ready may have failed
    /// while the others were awaited.
    pub(super) async fn review_stack_job(
        &self,
        target: &mut Target,
        report: &mut Report,
        waited: Duration,
    ) -> Result<()> {
        if report.job.status != Status::Running {
            return Ok(());
        }
        let now = self.snapshot(target, SnapshotRequest::default()).await?.info;
        if now.status.has_ended() {
            (report.job, report.reason, report.matched) = (now, Some(Reason::Exit), None);
        } else if report.reason == Some(Reason::Deadline)
            && !waited.is_zero()
            && target.run.as_ref().is_some_and(|run| run.recipe.spec.ready.is_empty())
        {
            report.notes.push(
                "it has no condition, so its end is awaited: if it is meant to go on, give it one \
                 in the file, such as until_quiet_ms = 0"
                    .into(),
            );
        }
        Ok(())
    }
}

/// Succeeds if the stack's implied file of variables exists. It is not opened, so no policy is asked,
/// and a rule against reading such a file does not hold up a stack that has none.
pub(super) async fn find_env_file(stack: PathBuf) -> Result<Reply> {
    // A directory of that name is often a virtual environment of Python.
    let exists = |path: PathBuf| path.metadata().is_ok_and(|found| !found.is_dir());
    if disk::read(move || implied_env_file(&stack).is_some_and(exists)).await? {
        return Ok(Reply::Done);
    }
    Err(ErrorKind::NotFound.error("the stack has no file of variables beside it"))
}

fn listed(what: &str, jobs: impl Iterator<Item = String>) -> Option<String> {
    let jobs: Vec<String> = jobs.collect();
    (!jobs.is_empty()).then(|| format!("{what}: {}", jobs.join(", ")))
}

/// Leaves in the batch the jobs that are not kept. What came after one that is kept now comes after
/// the job that runs in its place.
fn take_out(batch: &mut Batch, kept: &[Option<Target>]) {
    if kept.iter().all(Option::is_none) {
        return;
    }
    let new_place = |at: usize| kept[..at].iter().filter(|job| job.is_none()).count();
    let mut is_kept = kept.iter().map(Option::is_some);
    batch.runs.retain(|_| is_kept.next() == Some(false));
    batch.order.retain(|at| kept[*at].is_none());
    batch.order.iter_mut().for_each(|at| *at = new_place(*at));
    for run in &mut batch.runs {
        let run = Arc::get_mut(run).expect("a run is not shared before it is entered");
        for at in std::mem::take(&mut run.after_siblings) {
            match &kept[at] {
                Some(job) => {
                    run.after.push(Dependency { job: job.id, by_name: true, has_succeeded: false })
                }
                None => run.after_siblings.push(new_place(at)),
            }
        }
    }
}
