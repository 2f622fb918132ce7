//! Ends a wait for a condition early when one of its jobs raises an alert.

use std::sync::OnceLock;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jobwarden_core::{JobId, Reason};
use tokio_util::sync::CancellationToken;

use super::Local;
use super::find::Target;
use crate::job::{SnapshotRequest, Wake};
use crate::supervisor::ClientMsg;

/// A condition that is met, or an end that comes, this soon after an alert is the better answer.
const ALERT_PATIENCE: Duration = Duration::from_millis(250);

/// Which of a job's alerts end a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Counting {
    All,
    /// Those that come during the wait, or that no result has told.
    Untold,
    /// Those that come during the wait. A wait that only peeks would meet the others again and again.
    New,
}

/// Tells the waits on all jobs of one call that an alert has ended them.
#[derive(Default)]
pub(super) struct Interruption {
    job: OnceLock<JobId>,
    token: CancellationToken,
}

impl Interruption {
    /// Waits for the alert, and gives the reason with which the wait on this job ends.
    pub async fn reason_for(&self, job: JobId) -> Reason {
        self.token.cancelled().await;
        if self.job.get() == Some(&job) { Reason::Alert } else { Reason::Deadline }
    }
}

impl Local {
    /// Runs `waits`, and interrupts them at the first alert of one of `targets`.
    pub(super) async fn interrupting<T>(
        &self,
        targets: Vec<Target>,
        counting: Counting,
        interruption: &Interruption,
        waits: impl Future<Output = T>,
    ) -> T {
        let mut alerts: FuturesUnordered<_> =
            targets.into_iter().map(|target| self.await_alert(target, counting)).collect();
        let interrupt = async {
            while let Some(alerted) = alerts.next().await {
                let Some(job) = alerted else { continue };
                tokio::time::sleep(ALERT_PATIENCE).await;
                let _ = interruption.job.set(job);
                interruption.token.cancel();
                break;
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = waits => outcome,
            never = interrupt => never,
        }
    }

    /// `None` if the job is done first.
    async fn await_alert(&self, mut target: Target, counting: Counting) -> Option<JobId> {
        let id = target.id;
        let mut job = self.snapshot(&mut target, SnapshotRequest::default()).await.ok()?;
        let has_untold = || self.ask_as_client(|reply| ClientMsg::HasAlert { job: id, reply });
        let counts_earlier = counting == Counting::All
            || (counting == Counting::Untold && has_untold().await == Some(true));
        let earlier = if counts_earlier { 0 } else { job.info.alerts };
        while job.info.alerts <= earlier && !job.done {
            let past_milestones = Some(job.info.milestones());
            let request = SnapshotRequest { past_milestones, ..Wake::DONE.into() };
            drop(job);
            job = self.snapshot(&mut target, request).await.ok()?;
        }
        (!job.done).then_some(id)
    }
}
