//! What a job's automatic restarts hand on from run to run, and when their count is refilled.

use std::time::Duration;

use super::{Effect, History, NextRun, Scheduler, Time};
use crate::JobId;

/// A run that has been ready for this long gets back all the restarts that the job has used.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const REFILLS_AN_HOUR: usize = 10;
const HOUR: Duration = Duration::from_secs(3600);

impl Scheduler {
    /// Makes `id` the next run of a job that has failed.
    pub(super) fn follow_failure(&mut self, previous: JobId, id: JobId) {
        if self.jobs.get(&previous).is_some_and(|job| job.next_run == NextRun::Coming) {
            let mut history = self.histories.remove(&previous).unwrap_or_default();
            history.runs.push(previous);
            self.histories.insert(id, history);
            self.replace(previous, id);
        } else {
            self.withdraw(id, Effect::Cancel(id));
        }
        self.give_up_restart(previous);
    }

    /// No next run of this job will be added.
    pub fn give_up_restart(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.next_run = NextRun::None;
        }
        self.tell_dependents(id);
        self.forget_if_over(id);
    }

    /// Whether the job has failed, and its next run has yet to be added.
    pub fn is_restarting(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.next_run == NextRun::Coming)
    }

    /// The newest of the restarts that have followed this run.
    pub(super) fn newest_restart(&self, id: JobId) -> Option<JobId> {
        let follows = |history: &History| history.runs.binary_search(&id).is_ok();
        self.histories.iter().find(|(_, history)| follows(history)).map(|(newest, _)| *newest)
    }

    /// The run has become ready.
    pub(super) fn plan_refill(&mut self, id: JobId, now: Time) {
        let has_used_some = self.jobs.get(&id).is_some_and(|job| job.plan.restarts > 0);
        let Some(history) = self.histories.get_mut(&id).filter(|_| has_used_some) else { return };
        let oldest = history.refills.front().filter(|_| history.refills.len() == REFILLS_AN_HOUR);
        let allowed_at = oldest.map_or(now, |oldest| *oldest + HOUR);
        history.refill_at.get_or_insert(allowed_at.max(now + HEALTHY_AFTER));
    }

    /// The run is not ready any more.
    pub(super) fn call_off_refill(&mut self, id: JobId) {
        self.histories.entry(id).and_modify(|history| history.refill_at = None);
    }

    pub(super) fn refill(&mut self, now: Time) {
        for (id, history) in &mut self.histories {
            if history.refill_at.take_if(|at| *at <= now).is_some()
                && let Some(job) = self.jobs.get_mut(id)
            {
                job.plan.restarts_left += std::mem::take(&mut job.plan.restarts);
                if history.refills.len() == REFILLS_AN_HOUR {
                    history.refills.pop_front();
                }
                history.refills.push_back(now);
            }
        }
    }
}
