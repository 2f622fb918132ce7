//! Tries a job's probe until it passes, and checks again the port or the probe that made it ready.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use jobwarden_core::Reason;
use jobwarden_process::Tree;
use tokio::sync::oneshot::Sender;
use tokio::time::{Sleep, sleep};

use super::probe::{self, Tried};
use super::run::{Run, Waiting};
use crate::engine::Engine;

const PAUSE: Duration = Duration::from_millis(250);
/// A try that hangs is given up after this. The next gets twice as long, since it may only be slow.
const FIRST_TIME_LIMIT: Duration = Duration::from_secs(10);
const MOST_DOUBLINGS: u32 = 6;
/// How long a job is polled with nobody waiting: after a restart, since being ready refills the
/// count, and after its last process, since a daemon may be starting its service.
const UNASKED_POLLING: Duration = Duration::from_secs(60);

/// The job, as far as it bears on its checks.
pub(super) struct Checked<'a> {
    pub engine: &'a Arc<Engine>,
    pub run: &'a Arc<Run>,
    pub tree: Option<&'a dyn Tree>,
    /// Whether its command has exited with 0, once that has ended.
    pub has_succeeded: Option<bool>,
    pub is_done: bool,
}

#[derive(Default)]
pub(super) struct Checks {
    /// What is tried: `Ok` or `Port`. Until a port has made the job ready, its signs watch that.
    sign: Option<Reason>,
    attempt: Option<BoxFuture<'static, Tried>>,
    pause: Option<Pin<Box<Sleep>>>,
    /// Those who wait for the next try, and for the one that is under way.
    asking: Vec<Sender<()>>,
    answered: Vec<Sender<()>>,
    /// The job waits for its own readiness until this timer.
    unasked: Option<(Waiting, Pin<Box<Sleep>>)>,
    doublings: u32,
    has_outlasted_processes: bool,
    is_closed: bool,
}

impl Checks {
    pub fn new(run: &Run) -> Self {
        let sign = run.recipe.spec.ready.until_ok.as_ref().map(|_| Reason::Ok);
        let mut checks = Self { sign, ..Self::default() };
        if run.used_restarts > 0 {
            checks.poll_unasked(run);
        }
        checks
    }

    pub fn is_open(&self) -> bool {
        self.sign.is_some()
    }

    /// `reply` is dropped after a try that begins later than this.
    pub fn ask(&mut self, reply: Sender<()>) {
        self.asking.push(reply);
    }

    /// Nothing is tried any more.
    pub fn close(&mut self) {
        *self = Self { is_closed: true, ..Self::default() };
    }

    /// Ready after each try, with the sign if it has shown.
    pub fn poll(&mut self, job: &Checked<'_>, cx: &mut Context<'_>) -> Poll<Option<Reason>> {
        let verdict = job.run.readiness.verdict().map(|verdict| verdict.reason);
        if verdict.is_some() && verdict != self.sign {
            self.sign = verdict.filter(|reason| matches!(reason, Reason::Port | Reason::Ok));
            self.attempt = None;
            self.asking.append(&mut self.answered);
        }
        if job.is_done && !std::mem::replace(&mut self.has_outlasted_processes, true) {
            self.poll_unasked(job.run);
        }
        self.unasked.take_if(|(_, timer)| verdict.is_some() || timer.poll_unpin(cx).is_ready());
        // A queued job does not prolong this, or it would wait for ever.
        let may_outlast = self.sign == Some(Reason::Ok)
            && verdict.is_none()
            && (self.unasked.is_some() || job.run.waiters.has_any());
        if self.is_closed || job.has_succeeded == Some(false) || (job.is_done && !may_outlast) {
            self.close();
        }
        let Some(sign) = self.sign else {
            (self.attempt, self.asking, self.answered) = Default::default();
            return Poll::Pending;
        };

        self.pause.take_if(|pause| pause.poll_unpin(cx).is_ready());
        let is_awaited = verdict.is_none() && (job.is_done || job.run.readiness.waiters.has_any());
        let is_due = !self.asking.is_empty() || (is_awaited && self.pause.is_none());
        if self.attempt.is_none() && is_due {
            self.answered = std::mem::take(&mut self.asking);
            self.attempt = Some(self.begin(job, sign, verdict.is_some()));
        }
        let Some(attempt) = &mut self.attempt else { return Poll::Pending };
        let tried = std::task::ready!(attempt.poll_unpin(cx));
        self.attempt = None;
        self.answered.clear();
        self.doublings = MOST_DOUBLINGS.min(self.doublings + u32::from(tried == Tried::TimedOut));
        self.pause = (tried != Tried::Passed).then(|| Box::pin(sleep(PAUSE)));
        Poll::Ready((tried == Tried::Passed).then_some(sign))
    }

    fn poll_unasked(&mut self, run: &Run) {
        self.unasked = Some((run.readiness.waiters.join(), Box::pin(sleep(UNASKED_POLLING))));
    }

    fn begin(&self, job: &Checked<'_>, sign: Reason, is_ready: bool) -> BoxFuture<'static, Tried> {
        let (engine, run) = (job.engine.clone(), job.run.clone());
        let processes = job.tree.map(|tree| tree.inspector());
        let ports = async move {
            OptionFuture::from(processes.as_ref().map(|it| it.ports())).await.flatten()
        };
        if sign == Reason::Port {
            let port = run.recipe.spec.ready.until_port.unwrap_or_default();
            // A scan that fails changes nothing.
            let listens = ports.map(move |ports| ports.map_or(is_ready, |it| it.contains(&port)));
            return listens.map(|it| if it { Tried::Passed } else { Tried::Failed }).boxed();
        }
        let limit = FIRST_TIME_LIMIT * (1 << self.doublings);
        let is_trusted = is_ready || job.has_succeeded == Some(true);
        let attempt = async move {
            let is_suspect = !is_trusted && run.readiness.passed_before.load(Ordering::Relaxed);
            let could_answer = !is_suspect || ports.await.is_some_and(|ports| !ports.is_empty());
            probe::try_once(&engine, &run, limit, could_answer).await
        };
        attempt.boxed()
    }
}
