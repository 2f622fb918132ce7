//! Judges the jobs that another job comes after.

use super::{Dependency, Effect, Ending, NextRun, Scheduler, Stage};
use crate::JobId;

enum Verdict {
    Met,
    NotYet,
    Never,
}

impl Scheduler {
    pub(super) fn successor(&self, id: JobId) -> Option<JobId> {
        self.jobs.get(&id).map_or_else(|| self.past.jobs.get(&id)?.1, |job| job.successor)
    }

    pub(super) fn add_dependency(&mut self, id: JobId, dependency: Dependency) {
        let Dependency { job: other, by_name, has_succeeded } = dependency;
        if !self.jobs.contains_key(&other) && !self.past.jobs.contains_key(&other) {
            self.past.add(other, has_succeeded, None);
        }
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

    fn judge(&mut self, id: JobId, first_run: JobId, by_name: bool) {
        let mut other = first_run;
        while by_name && let Some(next) = self.successor(other) {
            other = next;
        }
        let verdict = self.verdict(other, by_name);
        if other != first_run {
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
            let succeeded = self.past.jobs.get(&id).is_some_and(|(succeeded, _)| *succeeded);
            return if succeeded { Verdict::Met } else { Verdict::Never };
        };
        let is_awaited = job.plan.has_condition && !job.is_ready && !job.is_gone;
        match job.stage {
            Stage::Ended(Ending::Succeeded) if is_awaited => Verdict::NotYet,
            Stage::Ended(Ending::Succeeded) => Verdict::Met,
            Stage::Ended(_) if by_name && job.next_run == NextRun::Coming => Verdict::NotYet,
            Stage::Ended(_) => Verdict::Never,
            Stage::Running if job.is_ready && job.successor.is_none() => Verdict::Met,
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

    /// A job is polled only while another waits for it to be ready.
    pub(super) fn update_polling(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let is_wanted = matches!(job.stage, Stage::Running | Stage::Ended(Ending::Succeeded))
            && job.plan.has_condition
            && !(job.is_ready || job.is_gone || job.dependents.is_empty());
        if std::mem::replace(&mut job.is_polled, is_wanted) != is_wanted {
            self.effects.push(Effect::Poll { job: id, is_wanted });
        }
    }
}
