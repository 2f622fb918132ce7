//! Which runs a name or an id stands for, and the order in which several jobs are ended.

use std::collections::{BTreeSet, HashSet};

use super::{Effect, NextRun, Scheduler, Stage};
use crate::{JobId, JobRef};

impl Scheduler {
    /// The runs that are not over and that have this name, or are this run or a restart of it.
    pub fn runs_of(&self, job: &JobRef) -> Vec<JobId> {
        match job {
            JobRef::Name(name) => self.named(name).to_vec(),
            JobRef::Id(id) => {
                let own = self.jobs.contains_key(id).then_some(*id);
                own.into_iter().chain(self.newest_restart(*id)).collect()
            }
            JobRef::Uuid(_) => Vec::new(),
        }
    }

    /// These jobs and their restarts are being ended. One that has not started never will, and none
    /// is started again.
    ///
    /// Gives the runs to end. Each that [awaits its turn](Self::awaits_turn) is to be left running
    /// until its [`Effect::Stop`], which comes when those of them that came after it are gone.
    pub fn stop(&mut self, jobs: &[JobId]) -> BTreeSet<JobId> {
        let mut runs: BTreeSet<JobId> = jobs.iter().copied().collect();
        for restart in jobs.iter().filter_map(|id| self.newest_restart(*id)).collect::<Vec<_>>() {
            if !self.jobs[&restart].stage.is_waiting() {
                runs.insert(restart);
            } else if !runs.contains(&restart) {
                self.withdraw(restart, Effect::Cancel(restart));
            }
        }
        for id in &runs {
            self.hold(*id);
            self.turns.remove(id);
        }
        for id in runs.iter().filter(|id| self.has_processes(**id)).collect::<Vec<_>>() {
            let needed: Vec<JobId> =
                self.jobs[id].needs.iter().flat_map(|job| self.runs_of(job)).collect();
            for other in needed {
                if other != *id && runs.contains(&other) && self.has_processes(other) {
                    self.turns.entry(other).or_default().insert(*id);
                }
            }
        }
        if let Some(id) = self.first_of_circle() {
            self.turns.remove(&id);
        }
        runs
    }

    /// Whether the job is to be ended only when others are gone.
    pub fn awaits_turn(&self, id: JobId) -> bool {
        self.turns.contains_key(&id)
    }

    /// Ends the jobs whose turn has come, now that this one is gone.
    pub(super) fn pass_turn(&mut self, gone: JobId) {
        self.turns.retain(|id, first| {
            first.remove(&gone);
            let is_due = first.is_empty() || *id == gone;
            self.effects.extend(is_due.then_some(Effect::Stop(*id)));
            !is_due
        });
        if let Some(id) = self.first_of_circle() {
            self.turns.remove(&id);
            self.effects.push(Effect::Stop(id));
        }
    }

    /// Replacements can make two names each come after the other. If all that are left wait for
    /// each other, the newest goes first.
    fn first_of_circle(&self) -> Option<JobId> {
        let is_stuck = self.turns.values().flatten().all(|first| self.turns.contains_key(first));
        self.turns.values().flatten().take_while(|_| is_stuck).max().copied()
    }

    fn has_processes(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| job.has_started && !job.is_gone)
    }

    /// Notes what a job comes after, once all of that is met. A step that has ended, such as a
    /// migration, passes on what it came after itself.
    pub(super) fn note_needs(&mut self, id: JobId) {
        let mut needs = HashSet::new();
        for other in self.jobs[&id].after.keys() {
            let name = self.jobs.get(other).and_then(|job| job.plan.name.clone());
            needs.insert(name.map_or(JobRef::Id(*other), JobRef::Name));
            needs.extend(self.needs_of(*other));
        }
        needs.retain(|job| !self.runs_of(job).is_empty());
        self.jobs.entry(id).and_modify(|job| job.needs.extend(needs));
    }

    pub(super) fn needs_of(&self, id: JobId) -> HashSet<JobRef> {
        let past = || self.past.jobs.get(&id).map(|job| &job.needs);
        self.jobs.get(&id).map(|job| &job.needs).or_else(past).cloned().unwrap_or_default()
    }

    pub(super) fn hold(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.is_stopped = true;
        if job.next_run == NextRun::Coming {
            job.next_run = NextRun::Unwanted;
        }
        if job.stage.is_waiting() {
            self.leave(id, Stage::Withdrawn);
        }
        self.tell_dependents(id);
    }

    pub(super) fn withdraw(&mut self, id: JobId, effect: Effect) {
        self.effects.push(effect);
        self.hold(id);
    }
}
