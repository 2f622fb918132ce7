//! Whether a job counts as ready. Its actor finds that out, and the scheduler says when it must look.

use super::{Effect, Ending, Job, Readiness, Scheduler, Stage, Time};
use crate::JobId;

impl Job {
    pub(super) fn is_ready(&self) -> bool {
        matches!(self.readiness, Readiness::Ready { .. })
    }

    /// Whether it may yet be found ready. A probe outlasts a starter such as `docker run -d`.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Ended(Ending::Succeeded))
            && self.plan.has_condition
            && match self.readiness {
                Readiness::Awaited => !self.is_gone || self.plan.has_probe,
                Readiness::Doubted => !self.is_gone,
                Readiness::Ready { .. } | Readiness::Never => false,
            }
    }

    /// The starter of a daemon exits with 0, which counts only until somebody ends that daemon.
    pub(super) fn has_succeeded(&self) -> bool {
        self.stage == Stage::Ended(Ending::Succeeded)
            && self.readiness != Readiness::Never
            && !(self.plan.has_condition && self.is_stopped)
    }
}

impl Scheduler {
    /// The job's condition has been met, or still is. With `may_lapse`, by a port or a probe.
    pub fn ready(&mut self, id: JobId, may_lapse: bool, now: Time) {
        if self.jobs.get(&id).is_some_and(|job| job.stage == Stage::Running) {
            self.plan_refill(id, now);
            self.leave_place(id);
        }
        self.set_readiness(id, Readiness::Ready { may_lapse });
    }

    /// The port or the probe that made the job ready has failed a check.
    pub fn lapsed(&mut self, id: JobId) {
        self.call_off_refill(id);
        self.set_readiness(id, Readiness::Awaited);
    }

    /// Nothing watches the job any more. This comes after [`gone`](Self::gone).
    pub fn retired(&mut self, id: JobId) {
        if self.jobs.get(&id).is_some_and(Job::is_awaited) {
            self.set_readiness(id, Readiness::Never);
        }
    }

    /// Whether the job is alive and was ready when it was last checked.
    pub fn is_ready(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.is_ready() || job.readiness == Readiness::Doubted)
    }

    /// Whether the job has started, and may yet be found ready.
    pub fn is_awaited(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(Job::is_awaited)
    }

    fn set_readiness(&mut self, id: JobId, readiness: Readiness) {
        self.jobs.entry(id).and_modify(|job| job.readiness = readiness);
        self.tell_dependents(id);
        self.forget_if_over(id);
    }

    /// A watcher outlives its server, so a new dependent does not rely on an old answer.
    pub(super) fn doubt(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get_mut(&id)
            && job.readiness == (Readiness::Ready { may_lapse: true })
            && !job.is_gone
        {
            job.readiness = Readiness::Doubted;
            self.effects.push(Effect::Check(id));
        }
    }

    /// A job is polled only while another waits for it to be ready, or it holds a place until then.
    pub(super) fn update_polling(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let is_wanted =
            job.is_awaited() && (!job.dependents.is_empty() || self.holders.contains_key(&id));
        if std::mem::replace(&mut job.is_polled, is_wanted) != is_wanted {
            self.effects.push(Effect::Poll { job: id, is_wanted });
        }
    }
}
