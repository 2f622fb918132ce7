//! Reads a job's raw output as it arrives.

use jobwarden_core::protocol::{Lease, Pull};
use jobwarden_core::{Cursor, JobSpec, RawPage, Result};

use super::job::FOLLOW_LIMIT;
use super::session::Leased;
use super::{Job, Session};

const PAGE_BYTES: usize = 256 << 10;

/// A reader with its own place in a job's output. It never moves the read cursor.
#[derive(Debug)]
pub struct Follow {
    job: Job,
    at: Cursor,
    /// 0 for an observer that wants no output.
    page_bytes: usize,
    command_end: Option<Cursor>,
    ended: bool,
    done: bool,
    /// `Some` for an observer that is told of prompts.
    waiting: Option<bool>,
    /// `Some` for an observer that is told of starts, readiness and alerts.
    milestones: Option<u64>,
    piped: Option<Leased>,
}

impl Job {
    /// Follows the output from `from`. This never slows the job, so past the log's cap a slow
    /// follower finds bytes `skipped`.
    pub fn follow(&self, from: Cursor) -> Follow {
        Follow {
            job: self.clone(),
            at: from,
            page_bytes: PAGE_BYTES,
            command_end: None,
            ended: false,
            done: false,
            waiting: None,
            milestones: None,
            piped: None,
        }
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
        Ok(Follow {
            piped: Some(Leased(self.clone(), Lease::Reader(job.id()))),
            ..job.follow(Cursor::START)
        })
    }
}

impl Follow {
    /// The job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    pub(super) fn with_all_news(self, with_output: bool) -> Self {
        let page_bytes = if with_output { PAGE_BYTES } else { 0 };
        Self { waiting: Some(false), milestones: Some(0), page_bytes, ..self }
    }

    /// Waits for the next page. One also comes, perhaps empty, when the command has
    /// [`ended`](RawPage::ended) and when the job is [`done`](RawPage::done); after that, `None`.
    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<RawPage>> {
        while !self.done {
            let (from, until_exit, input_was, piped) =
                (self.at, !self.ended, self.waiting, self.piped.is_some());
            let pull = Pull {
                from,
                stream: None,
                max_bytes: self.page_bytes,
                limit: FOLLOW_LIMIT,
                until_exit,
                command_end: self.command_end,
                input_was,
                milestones: self.milestones,
                piped,
            };
            let page = self.job.pull(pull).await?;
            if page.job.status.has_ended() {
                self.command_end.get_or_insert(Cursor::new(page.job.bytes));
            }
            let waiting = self.waiting.map(|_| page.job.waiting_for_input);
            let milestones = self.milestones.map(|_| page.job.milestones());
            let is_news = std::mem::replace(&mut self.milestones, milestones) != milestones
                || page.next > from
                || page.done
                || (page.ended && until_exit)
                || waiting != input_was;
            (self.at, self.ended, self.done, self.waiting) =
                (page.next, self.ended || page.ended, page.done, waiting);
            if is_news {
                return Ok(Some(page));
            }
        }
        self.piped = None;
        Ok(None)
    }
}
