//! Which jobs a name stands for. Each stack's file has names of its own, beside those of the jobs that
//! were started by hand.

use std::ffi::OsStr;

use super::{NextRun, Scheduler, Stage};
use crate::JobId;

impl Scheduler {
    /// The jobs that have this name and are not gone, of whichever stack.
    pub fn named(&self, name: &str) -> &[JobId] {
        self.names.get(name).map_or(&[], Vec::as_slice)
    }

    /// The newest job of this stack, or of none, that has this name and has not ended, or is about to
    /// be started again.
    pub fn holder_in(&self, stack: Option<&OsStr>, name: &str) -> Option<JobId> {
        self.holding(name).find(|id| self.stack_of(*id) == stack)
    }

    /// What the name alone may mean: its holder that was started by hand, or else the one in each stack.
    /// The newest is first.
    pub fn holders(&self, name: &str) -> Vec<JobId> {
        if let Some(by_hand) = self.holder_in(None, name) {
            return vec![by_hand];
        }
        let is_newest = |id: &JobId| self.holder_in(self.stack_of(*id), name) == Some(*id);
        self.holding(name).filter(is_newest).collect()
    }

    /// The first of the name's [`holders`](Self::holders).
    pub fn holder(&self, name: &str) -> Option<JobId> {
        self.holders(name).first().copied()
    }

    /// The runs of the one job that the name alone means.
    pub fn runs_named(&self, name: &str) -> Vec<JobId> {
        let stack = self.stack_meant_by(name);
        self.named(name).iter().copied().filter(|id| self.stack_of(*id) == stack).collect()
    }

    /// The stack of the job that the name alone means, if that has one.
    pub(super) fn stack_meant_by(&self, name: &str) -> Option<&OsStr> {
        self.stack_of(self.holder(name).or(self.named(name).last().copied())?)
    }

    fn stack_of(&self, id: JobId) -> Option<&OsStr> {
        self.jobs.get(&id)?.plan.stack.as_deref()
    }

    fn holding(&self, name: &str) -> impl Iterator<Item = JobId> {
        self.named(name).iter().rev().copied().filter(|id| {
            let job = &self.jobs[id];
            !matches!(job.stage, Stage::Ended(_)) || job.next_run == NextRun::Coming
        })
    }
}
