//! Reads a job's raw output as it arrives.

use std::time::Duration;

use jobwarden_core::protocol::{Lease, Pull};
use jobwarden_core::{Cursor, JobSpec, RawPage, Result};

use super::session::Leased;
use super::{Job, Session};

const PAGE_BYTES: usize = 256 << 10;
/// How long one request of a follower waits. It then asks again.
const FOLLOW_LIMIT: Duration = Duration::from_secs(3600);

/// A reader with its own place in a job's output. It never moves the read cursor.
#[derive(Debug)]
pub struct Follow {
    job: Job,
    /// Its next request, which says how far it has come and what it knows of the job.
    pull: Pull,
    done: bool,
    piped: Option<Leased>,
}

impl Job {
    /// Follows the output from `from`. This never slows the job, so past the log's cap a slow
    /// follower finds bytes `skipped`.
    pub fn follow(&self, from: Cursor) -> Follow {
        let pull = Pull {
            from,
            max_bytes: PAGE_BYTES,
            limit: FOLLOW_LIMIT,
            until_exit: true,
            ..Pull::default()
        };
        Follow { job: self.clone(), pull, done: false, piped: None }
    }
}

impl Session {
    /// Starts a job whose every byte the caller reads, even past the log's cap: a slow reader slows
    /// the job. Dropping the reader cancels the job and all that is left of it.
    ///
    /// Unless [`Config::redact`](crate::Config::redact) is set, the reader gets the true bytes while
    /// the log has secrets masked. Its pages' cursors and counts are then of the true bytes.
    pub async fn pipe(&self, spec: impl Into<JobSpec>) -> Result<Follow> {
        let job = self.launch(spec.into(), true).await?;
        let mut follow = job.follow(Cursor::START);
        follow.pull.piped = true;
        follow.piped = Some(Leased(self.clone(), Lease::Reader(job.id())));
        Ok(follow)
    }
}

impl Follow {
    /// The job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// For an observer, which is also told of prompts, starts, readiness and alerts.
    pub(super) fn with_all_news(self, with_output: bool) -> Self {
        let max_bytes = if with_output { PAGE_BYTES } else { 0 };
        let pull = Pull { input_was: Some(false), milestones: Some(0), max_bytes, ..self.pull };
        Self { pull, ..self }
    }

    /// Waits for the next page. One also comes, perhaps empty, when the command has
    /// [`ended`](RawPage::ended) and when the job is [`done`](RawPage::done); after that, `None`.
    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<RawPage>> {
        while !self.done {
            let asked = self.pull;
            let page = self.job.pull(asked).await?;
            let command_end = page.job.status.has_ended().then(|| Cursor::new(page.job.bytes));
            self.done = page.done;
            self.pull = Pull {
                from: page.next,
                until_exit: asked.until_exit && !page.ended,
                command_end: asked.command_end.or(command_end),
                input_was: asked.input_was.map(|_| page.job.waiting_for_input),
                milestones: asked.milestones.map(|_| page.job.milestones()),
                ..asked
            };
            let is_news = page.next > asked.from
                || page.done
                || (page.ended && asked.until_exit)
                || self.pull.input_was != asked.input_was
                || self.pull.milestones != asked.milestones;
            if is_news {
                return Ok(Some(page));
            }
        }
        self.piped = None;
        Ok(None)
    }
}
