//! Judges the jobs that another job comes after.

use super::past::PastJob;
use super::{Dependency, Effect, NextRun, Scheduler, Stage};
use crate::JobId;

enum Verdict {
    Met,
    NotYet,
    Never,
}

impl Scheduler {
    /// The job that has taken this one's place, as its restart or its replacement.
    pub fn successor(&self, id: JobId) -> Option<JobId> {
        self.jobs.get(&id).map_or_else(|| self.past.jobs.get(&id)?.successor, |job| job.successor)
    }

    pub(super) fn add_dependency(&mut self, id: JobId, dependency: Dependency) {
        let Dependency { job: other, by_name, has_succeeded } = dependency;
        if !self.jobs.contains_key(&other) && !self.past.jobs.contains_key(&other) {
            self.past.add(other, PastJob { has_succeeded, ..PastJob::default() });
        }
        self.doubt(self.run_that_counts(other, by_name));
        self.judge(id, other, by_name);
    }

    /// Judges this job anew for all that wait for it.
    pub(super) fn tell_dependents(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else { return };
        for dependent in job.dependents.clone() {
            if let Some(by_name) = self.jobs.get(&dependent).and_then(|it| it.after.get(&id)) {
                self.judge(dependent, id, *by_name);
            }
        }
        self.update_polling(id);
    }

    fn run_that_counts(&self, mut id: JobId, by_name: bool) -> JobId {
        while by_name && let Some(next) = self.successor(id) {
            id = next;
        }
        id
    }

    fn judge(&mut self, id: JobId, first_run: JobId, by_name: bool) {
        let other = self.run_that_counts(first_run, by_name);
        let verdict = self.verdict(other, by_name);
        // A job that is also given by id must still be met itself.
        let is_by_id = self.jobs.get(&id).and_then(|job| job.after.get(&first_run)) == Some(&false);
        if other != first_run && !is_by_id {
            self.unlink(id, first_run);
        }
        let Some(job) = self.jobs.get_mut(&id).filter(|it| it.stage == Stage::Dependencies) else {
            return;
        };
        match verdict {
            Verdict::Met => _ = job.unmet.remove(&other),
            Verdict::NotYet => _ = job.unmet.insert(other),
            Verdict::Never => {
                return self.withdraw(id, Effect::Fail { job: id, dependency: other });
            }
        }
        // One that is ready stays linked, since it may yet fail before the others are met.
        *job.after.entry(other).or_insert(by_name) &= by_name;
        self.jobs.entry(other).and_modify(|other| _ = other.dependents.insert(id));
        self.changed.insert(id);
        self.update_polling(other);
    }

    fn verdict(&self, id: JobId, by_name: bool) -> Verdict {
        let Some(job) = self.jobs.get(&id) else {
            let succeeded = self.past.jobs.get(&id).is_some_and(|job| job.has_succeeded);
            return if succeeded { Verdict::Met } else { Verdict::Never };
        };
        match job.stage {
            _ if job.is_awaited() => Verdict::NotYet,
            _ if job.has_succeeded() => Verdict::Met,
            Stage::Ended(_) if by_name && job.next_run == NextRun::Coming => Verdict::NotYet,
            Stage::Ended(_) => Verdict::Never,
            Stage::Running if job.is_ready() && !job.is_stopped => Verdict::Met,
            _ => Verdict::NotYet,
        }
    }

    fn unlink(&mut self, id: JobId, other: JobId) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.after.remove(&other);
            job.unmet.remove(&other);
        }
        self.jobs.entry(other).and_modify(|other| _ = other.dependents.remove(&id));
        self.update_polling(other);
    }

    pub(super) fn drop_dependencies(&mut self, id: JobId) {
        let after = self.jobs.get_mut(&id).map(|job| std::mem::take(&mut job.after));
        after.into_iter().flatten().for_each(|(other, _)| self.unlink(id, other));
    }
}
