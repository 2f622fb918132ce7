//! Calls on several jobs at once, whose one result has a report for each.

use std::collections::HashSet;

use jobwarden_core::protocol::{Reply, Start, check_count};
use jobwarden_core::share::{Claim, ROW_INDENT, share};
use jobwarden_core::{
    JobId, JobRef, Kill, MAX_BATCH, MAX_OUTPUT_BYTES, Outcome, Reason, Report, Reports, Result,
    Wait,
};

use super::Local;
use super::deliver::NewOutput;
use super::find::Target;
use super::served::Served;

use super::wait::nothing_to_wait_for;
use super::watch::Watch;
use crate::job::{SnapshotRequest, Wake};
use crate::supervisor::Entered;
use crate::undo::{Caller, Undo};

/// A job of a batch that has more new output than this claims room for all of it, unfolded.
const MOST_FOLDED_CLAIM: usize = 256 << 10;

impl Local {
    pub(super) async fn start_all(&self, start: Start, caller: &Caller) -> Result<Served> {
        let mut watch = Watch::of_start(self, start.wait.clone())?;
        let is_stack = start.specs().iter().any(|spec| spec.stack.is_some());
        let turn = if is_stack { Some(self.stack_turn.lock().await) } else { None };
        let (mut batch, login) = self.prepare(start, watch.compiled()).await?;
        let kept = self.keep_running(&mut batch).await?;
        let runs = batch.runs.clone();
        let Entered { jobs, undo } = self.enter(batch, caller).await?;
        drop(turn);

        watch.kept = kept.jobs.iter().flatten().map(|job| job.id).collect();
        let mut started = jobs.into_iter().map(|it| Target::new(it.id, it.location, it.run));
        let targets = kept.jobs.into_iter().filter_map(|kept| kept.or_else(|| started.next()));
        let mut served = self.watch_all(targets.collect(), &watch).await?;
        if let (Reply::Reports(reports), Some(login)) = (&mut served.reply, login) {
            reports.notes.extend(login.take_note());
        }
        if let Reply::Reports(reports) = &mut served.reply {
            reports.notes.extend(kept.notes);
            reports.notes.extend(runs.iter().flat_map(|run| run.take_state_notes()));
            reports.notes.dedup();
        }
        Ok(Served { undo: served.undo.and(undo), ..served })
    }

    /// With no job named, waits for all whose end has not been shown.
    pub(super) async fn wait_all(&self, jobs: Vec<JobRef>, wait: Wait) -> Result<Served> {
        let mut watch = Watch::new(self, wait)?;
        let targets = if jobs.is_empty() {
            self.with_unreported_ready(self.find_unshown(true).await?, &watch).await?
        } else {
            self.find_all(&jobs).await?
        };
        if targets.is_empty() {
            return Err(nothing_to_wait_for());
        }
        watch.names_jobs = !jobs.is_empty();
        watch.fit_to(&targets, true);
        self.watch_all(targets, &watch).await
    }

    pub(super) async fn kill_all(&self, jobs: Vec<JobRef>, kill: Kill) -> Result<Served> {
        let targets = self.find_all(&jobs).await?;
        let others = self
            .stop(&jobs, targets.iter().map(|target| target.id).collect(), &kill, false)
            .await?;
        let mut jobs = Vec::new();
        for mut target in targets {
            let snapshot = self.snapshot(&mut target, Wake::DONE.into()).await?;
            jobs.push((target, Report::new(snapshot.info)));
        }
        let mut served = self.report_all(jobs, NewOutput::of_kill(&kill)).await?;
        if let Reply::Reports(reports) = &mut served.reply {
            reports.notes.extend(others);
        }
        Ok(served)
    }

    /// Each job once, in the order given.
    async fn find_all(&self, jobs: &[JobRef]) -> Result<Vec<Target>> {
        check_count(jobs.len())?;
        let (mut targets, mut found) = (Vec::new(), HashSet::new());
        for job in jobs {
            targets.extend(Some(self.find(job).await?).filter(|target| found.insert(target.id)));
        }
        Ok(targets)
    }

    async fn watch_all(&self, targets: Vec<Target>, watch: &Watch) -> Result<Served> {
        let (mut jobs, undo) = self.watch_each(targets, watch).await?;
        for (target, report) in jobs.iter_mut().filter(|(_, report)| report.job.stack.is_some()) {
            self.review_stack_job(target, report, watch.wait.limit).await?;
        }
        let served = self.report_all(jobs, watch.new_output()).await?;
        Ok(Served { undo: served.undo.and(undo), ..served })
    }

    /// How much room a job's new output would take, if it came whole.
    async fn claim(
        &self,
        target: &mut Target,
        report: &Report,
        wanted: &NewOutput,
    ) -> Result<Claim> {
        let mut bytes = report.job.unread_bytes().try_into().unwrap_or(usize::MAX);
        // Output that is longer than the room may still fold to a small part of it.
        let folds =
            wanted.folding.reader.is_some() && wanted.grep.is_none() && wanted.max_bytes > 0;
        let measured = wanted.max_bytes.max(if folds { MOST_FOLDED_CLAIM } else { 0 });
        if (1..=measured.min(MAX_OUTPUT_BYTES)).contains(&bytes) {
            let view = self.snapshot(target, SnapshotRequest::default()).await?.view;
            let whole = NewOutput { max_bytes: MAX_OUTPUT_BYTES, grep: None, ..wanted.clone() };
            let new = self.new_text(target, &view, report, &whole).await?;
            let cost = wanted.cost(&new.text);
            bytes = if new.has_folds { cost } else { bytes.max(cost) };
        }
        Ok(Claim { bytes, has_failed: has_gone_wrong(report) })
    }

    /// Adds each job's share of new output to its report.
    async fn report_all(
        &self,
        mut jobs: Vec<(Target, Report)>,
        wanted: NewOutput,
    ) -> Result<Served> {
        let (mut reports, mut undo) = (Reports::default(), Undo::default());
        reports.reason = common_reason(&jobs);
        if jobs.len() > MAX_BATCH {
            reports.more = true;
            reports.notes.push(format!(
                "{} more jobs were waited for and have no row: wait for all again to get them",
                jobs.len() - MAX_BATCH
            ));
            jobs.sort_by_key(|(_, report)| {
                (!has_gone_wrong(report), report.job.status.has_ended())
            });
            jobs.truncate(MAX_BATCH);
            jobs.sort_by_key(|(target, _)| target.id);
        }
        let wanted = wanted.widened_for(jobs.iter().map(|(_, report)| &report.job));
        let wanted = NewOutput { indent: ROW_INDENT.len(), ..wanted };
        let mut claims = Vec::new();
        for (target, report) in &mut jobs {
            claims.push(self.claim(target, report, &wanted).await?);
        }
        let shares = share(wanted.max_bytes.min(MAX_OUTPUT_BYTES), &claims);
        let ids: HashSet<JobId> = jobs.iter().map(|(target, _)| target.id).collect();
        for (((mut target, mut report), max_bytes), claim) in
            jobs.into_iter().zip(shares).zip(claims)
        {
            let own = NewOutput { max_bytes, wants_news: false, ..wanted.clone() };
            let view = if claim.bytes > 0 {
                let mut snapshot = self.snapshot(&mut target, SnapshotRequest::default()).await?;
                self.catch_up(&mut target, &mut snapshot, None).await;
                Some(snapshot.view)
            } else {
                None
            };
            undo =
                undo.and(self.add_new_output(&mut target, &mut report, view.as_ref(), &own).await?);
            reports.jobs.push(report);
        }
        if !wanted.peek {
            let mut news = self.take_news(true).await;
            // One that has ended since it was looked at is for the next call to show.
            news.finished.retain(|finished| !ids.contains(&finished.job));
            (reports.finished, reports.alerts) = (news.finished, news.alerts);
            reports.notes.extend(news.notes);
            undo = undo.and(news.undo);
        }
        Ok(Served { undo, ..Reply::Reports(Box::new(reports)).into() })
    }
}

fn has_gone_wrong(report: &Report) -> bool {
    report.job.outcome().is_some_and(|outcome| outcome != Outcome::Ok)
}

/// Why a wait on all these jobs returned. A job whose wait was not met decides.
fn common_reason(jobs: &[(Target, Report)]) -> Option<Reason> {
    let reasons = || jobs.iter().filter_map(|(_, report)| report.reason);
    [Reason::Alert, Reason::Deadline, Reason::Input]
        .into_iter()
        .find(|unmet| reasons().any(|reason| reason == *unmet))
        .or(reasons().find(|reason| *reason != Reason::Exit))
        .or(reasons().next())
}
