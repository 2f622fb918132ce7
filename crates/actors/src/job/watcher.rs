//! Something that looks at a job again and again for as long as it lives, whether or not a call
//! waits. The job's actor polls it, and a look that takes time runs on a pool thread.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::Alert;
use tokio::time::Instant;

use super::alarm::Alarm;
use super::checks::Checks;
use super::run::Verdict;
use super::snapshot::Snapshot;

/// What is looked for.
pub(super) trait Subject: Send {
    /// Looks at one snapshot. With `is_asked`, a call is about to report the job and wants all
    /// that can be known now.
    fn look(self: Box<Self>, job: Snapshot, is_asked: bool) -> BoxFuture<'static, Look>;
}

/// The outcome of one look.
#[derive(Default)]
pub(super) struct Look {
    pub finding: Option<Finding>,
    /// `None` if there is nothing more to look for.
    pub next: Option<(Box<dyn Subject>, Due)>,
}

pub(super) enum Finding {
    Ready(Verdict),
    Alerts(Vec<Alert>),
}

/// When to look again: at the first of these, and in any case when the job is done.
#[derive(Debug, Default)]
pub(super) struct Due {
    /// At once, since the look did not get to the end of its snapshot.
    pub is_behind: bool,
    pub at: Option<Instant>,
    /// When the output goes past this offset.
    pub past: Option<u64>,
    /// When the command's end is announced.
    pub on_end: bool,
    /// When someone begins to wait for the job to be ready.
    pub on_waiter: bool,
}

/// How far the job has got, which says whether a look is due.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    pub output_end: u64,
    pub is_announced: bool,
    pub is_done: bool,
    pub has_waiter: bool,
    /// How many times calls have asked for a look.
    pub asks: u64,
}

enum State {
    Resting(Box<dyn Subject>, Due),
    /// With the number of asks that this look answers.
    Looking(BoxFuture<'static, Look>, u64),
    Over,
}

pub(super) struct Watcher {
    state: State,
    answered_asks: u64,
    alarm: Alarm,
}

impl Watcher {
    /// Its first look is due at once.
    pub fn new(subject: impl Subject + 'static) -> Self {
        let state = State::Resting(Box::new(subject), Due { is_behind: true, ..Due::default() });
        Self { state, answered_asks: 0, alarm: Alarm::default() }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over)
    }

    /// Whether it has finished a look that began after the ask of this number.
    pub fn has_answered(&self, ask: u64) -> bool {
        self.answered_asks >= ask
    }

    /// Whether to [`begin`](Self::begin) a look. If not, `cx` is woken when its time has come.
    pub fn poll_due(&mut self, job: Progress, cx: &mut Context<'_>) -> bool {
        let State::Resting(_, due) = &self.state else { return false };
        let has_event = due.is_behind
            || job.is_done
            || job.asks > self.answered_asks
            || due.past.is_some_and(|past| job.output_end > past)
            || (due.on_end && job.is_announced)
            || (due.on_waiter && job.has_waiter);
        has_event || self.alarm.poll(due.at, cx)
    }

    pub fn begin(&mut self, job: Snapshot, asks: u64) {
        if let State::Resting(subject, _) = std::mem::replace(&mut self.state, State::Over) {
            self.state = State::Looking(subject.look(job, asks > self.answered_asks), asks);
        }
    }

    /// Ready when the look that is under way has ended.
    pub fn poll_look(&mut self, cx: &mut Context<'_>) -> Poll<Option<Finding>> {
        let State::Looking(look, asks) = &mut self.state else { return Poll::Pending };
        let Look { finding, next } = std::task::ready!(look.poll_unpin(cx));
        if next.as_ref().is_none_or(|(_, due)| !due.is_behind) {
            self.answered_asks = *asks;
        }
        self.state = next.map_or(State::Over, |(subject, due)| State::Resting(subject, due));
        Poll::Ready(finding)
    }
}

/// All that is watched for one job. A job with no condition and no alert has none.
#[derive(Default)]
pub(super) struct Watching {
    pub signs: Option<Watcher>,
    pub alerts: Option<Watcher>,
    pub checks: Checks,
    /// How many times calls have asked for a look.
    pub asks: u64,
}

impl Watching {
    /// Has each watcher look again. Gives the number to pass to [`Self::has_answered`].
    pub fn ask(&mut self) -> u64 {
        self.asks += 1;
        self.asks
    }

    pub fn has_answered(&self, ask: u64) -> bool {
        self.signs.iter().chain(&self.alerts).all(|watcher| watcher.has_answered(ask))
    }
}
