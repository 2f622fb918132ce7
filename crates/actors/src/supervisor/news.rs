//! What a session has been told: each job's read cursor, and which ends and prompts were reported.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use jobwarden_core::{Finished, JobId};
use jobwarden_store::Progress;

/// How many ended jobs are remembered here. The index on disk has them all.
const REMEMBERED: usize = 1024;
const MENTIONS_AT_ONCE: usize = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Told {
    pub progress: Progress,
    /// The last prompt that ended a wait.
    pub prompt: Option<(u64, u64)>,
}

/// What a result is about to tell.
#[derive(Debug, Clone)]
pub(crate) struct Delivery {
    pub id: JobId,
    /// What the caller found. It counts for a job that is not remembered here.
    pub found: Told,
    pub output: Option<Range<u64>>,
    pub shows_end: bool,
    pub prompt: Option<(u64, u64)>,
}

/// What a delivery changed, which is enough to take it back.
#[derive(Debug, Clone)]
pub(crate) struct Delivered {
    pub mentions: Vec<Finished>,
    id: JobId,
    before: Told,
    after: Told,
    own_mention: Option<Finished>,
}

#[derive(Debug, Default)]
pub(crate) struct News {
    told: HashMap<JobId, Told>,
    retired: VecDeque<JobId>,
    /// Ended jobs in order of their end: those whose own result has not shown it, and those that no
    /// result has.
    unshown: VecDeque<JobId>,
    unmentioned: VecDeque<Finished>,
    unwritten: HashMap<JobId, Progress>,
    changed: bool,
}

impl News {
    pub fn told(&self, id: JobId) -> Option<Told> {
        self.told.get(&id).copied()
    }

    pub(super) fn first_unshown(&self) -> Option<JobId> {
        self.unshown.front().copied()
    }

    pub(super) fn add(&mut self, id: JobId) {
        self.told.insert(id, Told::default());
    }

    /// A job that ended before this opening of the session.
    pub(super) fn restore(&mut self, finished: Finished, progress: Progress) {
        self.told.insert(finished.job, Told { progress, prompt: None });
        self.retired.push_back(finished.job);
        self.announce(finished);
    }

    pub(super) fn announce(&mut self, finished: Finished) {
        let progress = self.told(finished.job).unwrap_or_default().progress;
        self.unshown.extend((!progress.shown).then_some(finished.job));
        self.unmentioned.extend((!progress.mentioned).then_some(finished));
    }

    pub(super) fn retire(&mut self, id: JobId) {
        self.changed = true;
        self.retired.push_back(id);
        if self.retired.len() > REMEMBERED
            && let Some(oldest) = self.retired.pop_front()
        {
            self.told.remove(&oldest);
            take(&mut self.unshown, |id| *id == oldest);
            take(&mut self.unmentioned, |finished| finished.job == oldest);
        }
    }

    /// Fails with the read cursor if another result has moved it since the caller looked.
    pub fn deliver(&mut self, delivery: Delivery) -> Result<Delivered, u64> {
        let Delivery { id, found, output, shows_end, prompt } = delivery;
        let before = self.told(id).unwrap_or(found);
        if output.as_ref().is_some_and(|output| output.start != before.progress.cursor) {
            return Err(before.progress.cursor);
        }
        let mut after = Told { prompt: prompt.or(before.prompt), ..before };
        after.progress.cursor = output.map_or(before.progress.cursor, |output| output.end);
        let mut own_mention = None;
        if shows_end {
            (after.progress.shown, after.progress.mentioned) = (true, true);
            take(&mut self.unshown, |other| *other == id);
            own_mention = take(&mut self.unmentioned, |finished| finished.job == id);
        }
        if self.told.insert(id, before).is_none() {
            self.retire(id);
        }
        self.change(id, |told| *told = after);
        let mut mentions = Vec::new();
        while mentions.len() < MENTIONS_AT_ONCE
            && let Some(other) = take(&mut self.unmentioned, |f| f.job != id)
        {
            self.change(other.job, |told| told.progress.mentioned = true);
            mentions.push(other);
        }
        Ok(Delivered { mentions, id, before, after, own_mention })
    }

    /// Takes back a delivery whose result reached nobody.
    pub fn undo(&mut self, delivered: Delivered) {
        let Delivered { mentions, id, before, after, own_mention } = delivered;
        if self.told(id) == Some(after) {
            self.change(id, |told| *told = before);
            if after.progress.shown && !before.progress.shown {
                self.unshown.push_front(id);
            }
        }
        for finished in own_mention.into_iter().chain(mentions).rev() {
            if self.told(finished.job).is_some_and(|told| !told.progress.shown) {
                self.change(finished.job, |told| told.progress.mentioned = false);
                self.unmentioned.push_front(finished);
            }
        }
    }

    fn change(&mut self, id: JobId, change: impl FnOnce(&mut Told)) {
        let Some(told) = self.told.get_mut(&id) else { return };
        let before = told.progress;
        change(told);
        if told.progress != before {
            self.unwritten.insert(id, told.progress);
            self.changed = true;
        }
    }

    pub(super) fn has_unwritten(&self) -> bool {
        self.changed
    }

    pub(super) fn take_unwritten(&mut self) -> HashMap<JobId, Progress> {
        self.changed = false;
        std::mem::take(&mut self.unwritten)
    }
}

fn take<T>(queue: &mut VecDeque<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    queue.remove(queue.iter().position(wanted)?)
}
