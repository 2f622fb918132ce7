//! Starts and kills.

use std::collections::BTreeSet;
use std::time::Duration;

use jobwarden_core::hint::{Circumstances, Hint};
use jobwarden_core::lifecycle::{Cause, START_PATIENCE};
use jobwarden_core::protocol::{Lease, Reply, Start};
use jobwarden_core::{Error, ErrorKind, JobId, JobRef, Kill, Result, Signal};

use jobwarden_process::pool::locked;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::Local;
use super::deliver::NewOutput;
use super::find::Target;
use super::served::Served;
use super::watch::Watch;
use crate::job::{SnapshotRequest, Stop, Wake};
use crate::supervisor::{Batch, Entered, Entry, SessionMsg, StartRequest};
use crate::undo::{Caller, Undo};

const REASON_CHARS: usize = 1024;
/// Even a start that does not wait gives a slow disk this long to make the job's files.
const LEAST_FILES_PATIENCE: Duration = Duration::from_millis(500);
/// And it gives a job that it replaces this long to end, before it answers that it is queued.
const LEAST_REPLACE_PATIENCE: Duration = Duration::from_millis(250);

impl Local {
    pub(super) async fn start(&self, start: Start, caller: &Caller) -> Result<Served> {
        let files_patience = start.wait.limit.clamp(LEAST_FILES_PATIENCE, START_PATIENCE);
        let mut watch = Watch::of_start(self, start.wait.clone())?;
        let (batch, login) = self.prepare(start, watch.compiled()).await?;
        if batch.runs.len() > 1 {
            return Err(ErrorKind::InvalidArgument.error("several jobs are started as a batch"));
        }
        let Entered { mut jobs, undo } = self.enter(batch, caller).await?;
        let Entry { id, location, run, started } = jobs.pop().ok_or_else(|| self.closed())?;
        let mut target = Target::new(id, location, run.clone());
        watch.restart();
        if !run.may_queue() && target.is_queued() {
            let patience = watch.wait.limit.max(LEAST_REPLACE_PATIENCE);
            timeout(patience, self.await_actor(&mut target)).await.unwrap_or(Ok(()))?;
        }
        // Dropping `started` makes the failure of a later spawn news.
        if let Some(started) = Some(started).filter(|_| !target.is_queued()) {
            // A wait counts from the job's start, but not after the disk has used its time up.
            let started = self.await_start(&mut target, started, files_patience).await;
            if started.map_err(|error| with_hint(error, run.circumstances))? {
                watch.restart();
            }
        }
        let watching = self.watch(target.clone(), &watch);
        let outcome = self.until_alert(&[target], &watch, true, watching).await?;

        // A piped job's notes are about its start alone, even if it was quick enough to end by now.
        let piped_notes = run.piped.then(|| std::mem::take(&mut *locked(&run.replacement_notes)));
        let mut served = self.report_wait(outcome, &watch, None).await?;
        if let Reply::Report(report) = &mut served.reply {
            if let Some(notes) = piped_notes {
                report.notes = notes;
            }
            report.notes.extend(login.and_then(|login| login.take_note()));
            report.notes.extend(run.take_state_notes());
        }
        let lease = run.piped.then_some(Lease::Reader(id));
        if let Some(exact) = &run.exact {
            locked(&self.exact).insert(id, exact.clone());
            let outputs = self.exact.clone();
            served.undo = served.undo.and(Undo::new(move || _ = locked(&outputs).remove(&id)));
        }
        Ok(Served { undo: served.undo.and(undo), lease, ..served })
    }

    /// Has the supervisor enter the jobs: all of them, or none.
    pub(super) async fn enter(&self, batch: Batch, caller: &Caller) -> Result<Entered> {
        let request = |reply| Box::new(StartRequest { batch, caller: caller.clone(), reply });
        let entered = self.port.ask(|reply| SessionMsg::Start(request(reply))).await;
        let mut entered = entered.ok_or_else(|| self.closed())??;
        // A heavy job that finds a place free is not reported as queued.
        if entered.jobs.iter().any(|job| job.run.recipe.is_heavy) {
            self.port.ask(|reply| SessionMsg::AwaitPlaces { reply }).await;
            for job in entered.jobs.iter_mut().filter(|job| job.run.recipe.is_heavy) {
                job.location = self.find(&job.id.into()).await?.location;
            }
        }
        Ok(entered)
    }

    /// Waits until the job has its process and its files, and fails if its spawn does. Gives false
    /// if the disk stalls the spawn for [`START_PATIENCE`], or the files for `files_patience`.
    async fn await_start(
        &self,
        target: &mut Target,
        started: oneshot::Receiver<Result<()>>,
        files_patience: Duration,
    ) -> Result<bool> {
        self.await_actor(target).await?;
        let files_stall = async {
            sleep(files_patience).await;
            let snapshot = self.snapshot(target, SnapshotRequest::default()).await;
            if snapshot.is_ok_and(|job| job.info.pid.is_none()) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            started = started => started.unwrap_or(Ok(())).map(|()| true),
            () = files_stall => Ok(false),
            () = self.engine.disk.start_stalls() => Ok(false),
        }
    }

    pub(super) async fn kill(&self, job: JobRef, kill: Kill, is_cancel: bool) -> Result<Served> {
        let mut target = self.find(&job).await?;
        let others = self.stop(&[job], vec![target.id], &kill, is_cancel).await?;
        let snapshot = self.snapshot(&mut target, Wake::DONE.into()).await?;
        let wanted = NewOutput::of_kill(&kill);
        self.report_new(target, snapshot, wanted, |report| report.notes.extend(others)).await
    }

    /// Has `jobs` ended, which are what `given` was found to mean. Every other run that `given` stands
    /// for is gone when this returns, and it gives a note that names those.
    pub(super) async fn stop(
        &self,
        given: &[JobRef],
        jobs: Vec<JobId>,
        kill: &Kill,
        is_cancel: bool,
    ) -> Result<Option<String>> {
        let Kill { signal, grace, .. } = *kill;
        if signal == Signal::Other(0) {
            return Err(
                ErrorKind::InvalidArgument.error("0 is not a signal: use TERM, INT or KILL")
            );
        }
        self.engine.platform.check_signal(signal)?;
        let reason = kill.reason.as_ref().map(|reason| reason.chars().take(REASON_CHARS).collect());
        let cause = if is_cancel { Cause::Cancel } else { Cause::Kill(reason) };
        let stop = Stop { cause, signal, grace };
        let client = self.client.clone();
        let name =
            |job: &JobRef| if let JobRef::Name(name) = job { Some(name.clone()) } else { None };
        let (names, found) =
            (given.iter().filter_map(name).collect(), BTreeSet::from_iter(jobs.clone()));
        let runs =
            self.port.ask(|reply| SessionMsg::Stop { client, jobs, names, stop, reply }).await;
        let mut others = Vec::new();
        for id in runs.unwrap_or_default().difference(&found) {
            self.snapshot(&mut self.find(&(*id).into()).await?, Wake::DONE.into()).await?;
            others.push(id.to_string());
        }
        Ok((!others.is_empty())
            .then(|| format!("other runs of the same job were ended too: {}", others.join(", "))))
    }
}

/// A program is not found on a `PATH` that has `$PATH` in it.
fn with_hint(mut error: Error, circumstances: Circumstances) -> Error {
    if error.kind == ErrorKind::SpawnFailed && circumstances.has_literal_variable {
        error.message = format!("{}; {}", error.message, Hint::LiteralEnv.text());
    } else if error.kind == ErrorKind::SpawnFailed && circumstances.missing_definition.is_some() {
        error.message = format!("{}; {}", error.message, Hint::Definition.text());
    }
    error
}
