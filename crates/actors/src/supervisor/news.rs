//! What a session has been told: each job's read cursor, and which ends and prompts were reported.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use jobwarden_core::{Finished, JobId, MAX_BATCH};
use jobwarden_store::Progress;

use super::inbox::{FAILURES_KEPT, Inbox, Told, is_bad};
use super::inboxes::{ClientName, Inboxes, Taken, aside_of};

/// How many ended jobs are remembered here. The index on disk has them all.
const REMEMBERED: usize = 2048;
/// As many reads as one call on a batch makes, twice over.
const RETURNS_REMEMBERED: usize = 2 * MAX_BATCH;

/// What results have shown of one job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Seen {
    pub progress: Progress,
    /// The last prompt that ended a wait.
    pub prompt: Option<(u64, u64)>,
    /// Its end has been announced, and was a failure.
    pub has_failed: bool,
}

/// What a result is about to tell.
#[derive(Debug, Clone)]
pub(crate) struct Delivery {
    pub id: JobId,
    /// Whose result it is.
    pub client: ClientName,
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
    own_end: Option<Taken>,
}

#[derive(Debug, Default)]
pub(crate) struct News {
    seen: HashMap<JobId, Seen>,
    retired: VecDeque<JobId>,
    /// Failures that no result had shown when it was their turn to be forgotten.
    old_failures: VecDeque<JobId>,
    /// Ended jobs whose own result has not shown that, in order of their end.
    unshown: VecDeque<JobId>,
    pub(super) inboxes: Box<Inboxes>,
    /// Output that was taken back while a later delivery stood. If that is taken back too, both are new.
    returned: VecDeque<(JobId, Range<u64>)>,
    unwritten: HashMap<JobId, Progress>,
    changed: bool,
}

impl News {
    pub fn seen(&self, id: JobId) -> Option<Seen> {
        self.seen.get(&id).copied()
    }

    /// The ended jobs that no result has shown, then those whose end is still news to this client.
    /// A job can come twice.
    pub(super) fn unshown(&mut self, client: &ClientName) -> impl Iterator<Item = JobId> {
        let untold = self.inboxes.of(client).inbox.ends().map(|end| end.job);
        self.unshown.iter().copied().chain(untold)
    }

    pub(super) fn add(&mut self, id: JobId) {
        self.seen.insert(id, Seen::default());
    }

    /// A job that ended before this opening of the session.
    pub(super) fn restore(&mut self, finished: Finished, progress: Progress) {
        self.seen.insert(finished.job, Seen { progress, ..Seen::default() });
        self.retired.push_back(finished.job);
        self.announce(finished);
    }

    /// The coming end of this job is known to the client that has caused it.
    pub(super) fn mark_shown(&mut self, id: JobId, client: &str) {
        self.inboxes.foresee_end(client, id);
        self.inboxes.foresee_end(&aside_of(client), id);
        self.hide(id);
    }

    /// This job's end counts as told, also for a later opening of the session.
    pub(super) fn hide(&mut self, id: JobId) {
        self.change(id, |seen| {
            seen.progress.shown = true;
            seen.progress.mentioned = true;
        });
    }

    pub(super) fn announce(&mut self, finished: Finished) {
        let progress = self.seen(finished.job).unwrap_or_default().progress;
        self.unshown.extend((!progress.shown).then_some(finished.job));
        self.change(finished.job, |seen| seen.has_failed = is_bad(&finished));
        self.inboxes.add_end(finished, progress.mentioned);
    }

    pub(super) fn retire(&mut self, id: JobId) {
        self.changed = true;
        self.retired.push_back(id);
        let mut oldest = overflow(&mut self.retired, REMEMBERED);
        let is_needed =
            |id: &JobId| self.seen(*id).is_some_and(|it| it.has_failed && !it.progress.shown);
        if let Some(failure) = oldest.filter(is_needed) {
            self.old_failures.push_back(failure);
            oldest = overflow(&mut self.old_failures, FAILURES_KEPT);
        }
        if let Some(oldest) = oldest
            && self.seen.remove(&oldest).is_some_and(|seen| !seen.progress.shown)
        {
            take(&mut self.unshown, |id| *id == oldest);
        }
    }

    /// Fails with the read cursor if another result has moved it since the caller looked.
    pub fn deliver(&mut self, delivery: Delivery) -> Result<Delivered, u64> {
        let Delivery { id, client, found, output, shows_end, prompt } = delivery;
        let before = self.seen(id).unwrap_or(found);
        if output.as_ref().is_some_and(|output| output.start != before.progress.cursor) {
            return Err(before.progress.cursor);
        }
        let mut after = Seen { prompt: prompt.or(before.prompt), ..before };
        after.progress.cursor = output.map_or(before.progress.cursor, |output| output.end);
        let mut own_end = None;
        if shows_end {
            after.progress.shown = true;
            after.progress.mentioned = true;
            take(&mut self.unshown, |other| *other == id);
            own_end = Some(self.inboxes.take(&client, |inbox| inbox.take_end(id)));
        }
        if self.seen.insert(id, before).is_none() {
            self.retire(id);
        }
        self.change(id, |seen| *seen = after);
        Ok(Delivered { id, before, after, own_end })
    }

    /// Takes from a client's inbox the news for one result.
    pub(super) fn tell(
        &mut self,
        client: &ClientName,
        take: impl FnOnce(&mut Inbox) -> Told,
    ) -> Taken {
        let taken = self.inboxes.take(client, take);
        for end in taken.first_told.finished() {
            self.change(end.job, |seen| seen.progress.mentioned = true);
        }
        taken
    }

    /// Takes back a delivery whose result reached nobody. Each thing that it changed goes back on
    /// its own, since other results may have changed the rest meanwhile.
    pub fn undo(&mut self, delivered: Delivered) {
        let Delivered { id, before, after, own_end } = delivered;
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
        own_end.into_iter().for_each(|taken| self.put_back(taken));
    }

    /// The result that took this news reached nobody.
    pub(super) fn put_back(&mut self, taken: Taken) {
        for end in taken.first_told.finished() {
            self.change(end.job, |seen| seen.progress.mentioned = seen.progress.shown);
        }
        self.inboxes.put_back(taken);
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

/// Removes the oldest job of a queue that has grown past `most`.
fn overflow(queue: &mut VecDeque<JobId>, most: usize) -> Option<JobId> {
    if queue.len() > most { queue.pop_front() } else { None }
}

fn take<T>(queue: &mut VecDeque<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    queue.remove(queue.iter().position(wanted)?)
}

#[cfg(test)]
mod tests {
    use jobwarden_core::JobInfo;
    use proptest::prelude::*;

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
        let client = "agent".into();
        news.deliver(Delivery { id, client, found, output, shows_end: false, prompt: None })
            .unwrap()
    }

    #[test]
    fn a_read_that_is_cancelled_after_its_jobs_end_was_mentioned_is_new_again() {
        let mut news = two_jobs();
        let cancelled = read(&mut news, JOB, 10);
        let session = "s".parse().unwrap();
        let info = JobInfo::new(JOB, uuid::Uuid::nil(), session, chrono::Utc::now());
        news.announce(Finished::from(&info));
        let taken = news.tell(&"agent".into(), |inbox| inbox.take_all(Some(OTHER)));
        assert_eq!(taken.told.finished().count(), 1);
        news.undo(cancelled);
        let expected = Progress { cursor: 0, shown: false, mentioned: true };
        assert_eq!(news.seen(JOB).unwrap().progress, expected);
    }

    proptest! {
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
