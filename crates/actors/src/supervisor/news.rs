//! What a session has been told: each job's read cursor, and which ends and prompts were reported.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use jobwarden_core::{Finished, JobId};
use jobwarden_store::Progress;

/// How many ended jobs are remembered here. The index on disk has them all.
const REMEMBERED: usize = 2048;
const RETURNS_REMEMBERED: usize = 64;
const MENTIONS_AT_ONCE: usize = 10;

/// What results have shown of one job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub progress: Progress,
    /// The last prompt that ended a wait.
    pub prompt: Option<(u64, u64)>,
}

/// What a result is about to tell.
#[derive(Debug, Clone)]
pub(crate) struct Delivery {
    pub id: JobId,
    /// What the caller found. It counts for a job that is not remembered here.
    pub found: Seen,
    pub output: Option<Range<u64>>,
    pub shows_end: bool,
    pub prompt: Option<(u64, u64)>,
}

/// What a delivery changed, which is enough to take it back.
#[derive(Debug, Clone)]
pub(crate) struct Delivered {
    id: JobId,
    before: Seen,
    after: Seen,
    own_mention: Option<Finished>,
}

#[derive(Debug, Default)]
pub(crate) struct News {
    seen: HashMap<JobId, Seen>,
    retired: VecDeque<JobId>,
    /// Ended jobs in order of their end: those whose own result has not shown it, and those that no
    /// result has.
    unshown: VecDeque<JobId>,
    unmentioned: VecDeque<Finished>,
    /// Output that was taken back while a later delivery stood. If that is taken back too, both are new.
    returned: VecDeque<(JobId, Range<u64>)>,
    unwritten: HashMap<JobId, Progress>,
    changed: bool,
}

impl News {
    pub fn seen(&self, id: JobId) -> Option<Seen> {
        self.seen.get(&id).copied()
    }

    pub(super) fn unshown(&self) -> impl Iterator<Item = JobId> {
        self.unshown.iter().copied()
    }

    pub(super) fn unmentioned(&self) -> impl Iterator<Item = &Finished> + Clone {
        self.unmentioned.iter()
    }

    pub(super) fn add(&mut self, id: JobId) {
        self.seen.insert(id, Seen::default());
    }

    /// A job that ended before this opening of the session.
    pub(super) fn restore(&mut self, finished: Finished, progress: Progress) {
        self.seen.insert(finished.job, Seen { progress, prompt: None });
        self.retired.push_back(finished.job);
        self.announce(finished);
    }

    pub(super) fn mark_shown(&mut self, id: JobId) {
        self.change(id, |seen| {
            seen.progress.shown = true;
            seen.progress.mentioned = true;
        });
    }

    pub(super) fn announce(&mut self, finished: Finished) {
        let progress = self.seen(finished.job).unwrap_or_default().progress;
        self.unshown.extend((!progress.shown).then_some(finished.job));
        self.unmentioned.extend((!progress.mentioned).then_some(finished));
    }

    pub(super) fn retire(&mut self, id: JobId) {
        self.changed = true;
        self.retired.push_back(id);
        if self.retired.len() > REMEMBERED
            && let Some(oldest) = self.retired.pop_front()
        {
            self.seen.remove(&oldest);
            take(&mut self.unshown, |id| *id == oldest);
            take(&mut self.unmentioned, |finished| finished.job == oldest);
        }
    }

    /// Fails with the read cursor if another result has moved it since the caller looked.
    pub fn deliver(&mut self, delivery: Delivery) -> Result<Delivered, u64> {
        let Delivery { id, found, output, shows_end, prompt } = delivery;
        let before = self.seen(id).unwrap_or(found);
        if output.as_ref().is_some_and(|output| output.start != before.progress.cursor) {
            return Err(before.progress.cursor);
        }
        let mut after = Seen { prompt: prompt.or(before.prompt), ..before };
        after.progress.cursor = output.map_or(before.progress.cursor, |output| output.end);
        let mut own_mention = None;
        if shows_end {
            after.progress.shown = true;
            after.progress.mentioned = true;
            take(&mut self.unshown, |other| *other == id);
            own_mention = take(&mut self.unmentioned, |finished| finished.job == id);
        }
        if self.seen.insert(id, before).is_none() {
            self.retire(id);
        }
        self.change(id, |seen| *seen = after);
        Ok(Delivered { id, before, after, own_mention })
    }

    /// The ends that a result is the first to mention, but for that of its own job.
    pub fn mention(&mut self, own: Option<JobId>) -> Vec<Finished> {
        let mut mentions = Vec::new();
        while mentions.len() < MENTIONS_AT_ONCE
            && let Some(other) = take(&mut self.unmentioned, |it| Some(it.job) != own)
        {
            self.change(other.job, |seen| seen.progress.mentioned = true);
            mentions.push(other);
        }
        mentions
    }

    /// Takes back a delivery whose result reached nobody. Each thing that it changed goes back on
    /// its own, since other results may have changed the rest meanwhile.
    pub fn undo(&mut self, delivered: Delivered) {
        let Delivered { id, before, after, own_mention } = delivered;
        self.return_output(id, before.progress.cursor..after.progress.cursor);
        if self.seen(id).is_some_and(|seen| seen.prompt == after.prompt) {
            self.change(id, |seen| seen.prompt = before.prompt);
        }
        if after.progress.shown && !before.progress.shown && self.seen.contains_key(&id) {
            self.change(id, |seen| {
                seen.progress.shown = false;
                seen.progress.mentioned = before.progress.mentioned;
            });
            self.unshown.push_front(id);
        }
        self.unmention(own_mention.into_iter().collect());
    }

    pub fn unmention(&mut self, mentions: Vec<Finished>) {
        for finished in mentions.into_iter().rev() {
            if self.seen(finished.job).is_some_and(|seen| !seen.progress.shown) {
                self.change(finished.job, |seen| seen.progress.mentioned = false);
                self.unmentioned.push_front(finished);
            }
        }
    }

    /// Moves the read cursor back over all output before it that has been returned.
    fn return_output(&mut self, id: JobId, output: Range<u64>) {
        if output.is_empty() {
            return;
        }
        self.returned.push_front((id, output));
        self.returned.truncate(RETURNS_REMEMBERED);
        while let Some(cursor) = self.seen(id).map(|seen| seen.progress.cursor)
            && let Some((_, output)) =
                take(&mut self.returned, |(job, output)| *job == id && output.end == cursor)
        {
            self.change(id, |seen| seen.progress.cursor = output.start);
        }
    }

    fn change(&mut self, id: JobId, change: impl FnOnce(&mut Seen)) {
        let Some(seen) = self.seen.get_mut(&id) else { return };
        let before = seen.progress;
        change(seen);
        if seen.progress != before {
            self.unwritten.insert(id, seen.progress);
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

#[cfg(test)]
mod tests {
    use jobwarden_core::JobInfo;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const JOB: JobId = JobId::new(1);
    const OTHER: JobId = JobId::new(2);

    fn two_jobs() -> News {
        let mut news = News::default();
        news.add(JOB);
        news.add(OTHER);
        news
    }

    fn read(news: &mut News, id: JobId, bytes: u64) -> Delivered {
        let found = news.seen(id).unwrap();
        let output = Some(found.progress.cursor..found.progress.cursor + bytes);
        news.deliver(Delivery { id, found, output, shows_end: false, prompt: None }).unwrap()
    }

    #[test]
    fn a_read_that_is_cancelled_after_its_jobs_end_was_mentioned_is_new_again() {
        let mut news = two_jobs();
        let cancelled = read(&mut news, JOB, 10);
        let session = "s".parse().unwrap();
        let info = JobInfo::new(JOB, uuid::Uuid::nil(), session, chrono::Utc::now());
        news.announce(Finished::from(&info));
        assert_eq!(news.mention(Some(OTHER)).len(), 1);
        news.undo(cancelled);
        let expected = Progress { cursor: 0, shown: false, mentioned: true };
        assert_eq!(news.seen(JOB).unwrap().progress, expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn in_any_order_of_cancels_the_cursor_ends_after_the_last_read_that_stands(
            reads in prop::collection::vec((0..9_u64, prop::option::weighted(0.8, any::<u8>())), 0..12),
        ) {
            let (mut news, mut cancels, mut expected) = (two_jobs(), Vec::new(), 0);
            for (bytes, cancel_at) in reads {
                let delivered = read(&mut news, JOB, bytes);
                match cancel_at {
                    Some(at) => cancels.push((at, delivered)),
                    None if bytes > 0 => expected = delivered.after.progress.cursor,
                    None => {}
                }
            }
            cancels.sort_by_key(|(at, _)| *at);
            cancels.into_iter().for_each(|(_, delivered)| news.undo(delivered));
            prop_assert_eq!(news.seen(JOB).unwrap().progress.cursor, expected);
        }
    }
}
