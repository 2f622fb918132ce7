//! A wait until each of several jobs has ended or met a condition.

use std::collections::HashSet;

use jobwarden_core::{JobId, Reason, Report, Result, Status};

use super::Local;
use super::find::Target;
use super::wait_report::{activity, note_reported_ready};
use super::watch::{WaitOutcome, Watch};
use crate::supervisor::{ClientMsg, SessionMsg};
use crate::undo::Undo;

/// How many of the jobs that reach the deadline are asked what they are doing.
const MOST_EXPLAINED: usize = 8;

impl Local {
    /// Adds the jobs whose readiness is news, if the wait is for that.
    pub(super) async fn with_unreported_ready(
        &self,
        mut targets: Vec<Target>,
        watch: &Watch,
    ) -> Result<Vec<Target>> {
        if watch.wait.until_ready {
            let known: HashSet<JobId> = targets.iter().map(|target| target.id).collect();
            let ready = self.ask_as_client(|reply| ClientMsg::ToReportReady { reply }).await;
            for id in ready.into_iter().flatten().filter(|id| !known.contains(id)) {
                targets.push(self.find(&id.into()).await?);
            }
            targets.sort_by_key(|target| target.id);
        }
        Ok(targets)
    }

    /// Gives each job's report without its output. One job at a time is enough, as they share a
    /// deadline. That also keeps few logs open.
    pub(super) async fn watch_each(
        &self,
        targets: Vec<Target>,
        watch: &Watch,
    ) -> Result<(Vec<(Target, Report)>, Undo)> {
        // While one job is watched, no other's end is taken for unawaited, and each is polled.
        let mut waiting: Vec<_> = targets.iter().filter_map(Target::awaited).collect();
        let polled = targets.iter().filter(|target| watch.awaits_verdict(target));
        waiting.extend(polled.filter_map(|it| Some(it.run.as_ref()?.readiness.waiters.join())));
        let ids: HashSet<JobId> = targets.iter().map(|target| target.id).collect();
        let each = async {
            let (mut jobs, mut undo) = (Vec::new(), Undo::default());
            let mut explained = 0;
            for target in targets.iter().cloned() {
                let outcome = self.watch_across_restarts(target, watch, &ids).await?;
                let (target, snapshot, mut report) = self.describe_wait(outcome, watch).await?;
                if explained < MOST_EXPLAINED && report.reason == Some(Reason::Deadline) {
                    report.activity = activity(&target, &snapshot, &report, watch).await;
                    explained += 1;
                }
                undo = undo.and(note_reported_ready(&target, &report, watch));
                jobs.push((target, report));
            }
            Ok((jobs, undo))
        };
        self.until_alert(&targets, watch, false, each).await
    }

    /// A job that fails while its readiness is awaited is followed to its next run, unless that is
    /// among the call's `jobs` itself. The failure stays news. One that the call names is followed
    /// even if it failed before the call, so that the answer does not depend on how fast it did.
    async fn watch_across_restarts(
        &self,
        mut target: Target,
        watch: &Watch,
        jobs: &HashSet<JobId>,
    ) -> Result<WaitOutcome> {
        let restarts = target.run.as_ref().is_some_and(|run| run.recipe.spec.restart > 0);
        let follows = watch.awaits_verdict(&target)
            && (target.ended().is_none() || watch.names_jobs && restarts);
        loop {
            let outcome = self.watch(target, watch).await?;
            let (job, info) = (outcome.target.id, &outcome.snapshot.info);
            if !follows || info.status != Status::Exited || info.success() {
                return Ok(outcome);
            }
            let next = self.port.ask(|reply| SessionMsg::NextRun { job, reply }).await.flatten();
            let Some(next) = next.filter(|next| !jobs.contains(next)) else { return Ok(outcome) };
            target = self.find(&next.into()).await?;
        }
    }
}
