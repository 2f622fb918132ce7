//! A wait for the first of several jobs, or for whichever ends next.

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use jobwarden_core::protocol::Reply;
use jobwarden_core::{Error, ErrorKind, JobId, JobRef, MAX_BATCH, Reason, Result, Wait};

use super::Local;
use super::deliver::NewOutput;
use super::find::Target;
use super::served::Served;
use super::watch::{WaitOutcome, Watch};
use crate::job::{SnapshotRequest, label};
use crate::supervisor::ClientMsg;

/// How many jobs a note names.
const NAMED_IN_NOTE: usize = 10;

impl Local {
    /// Waits for the first of `jobs`. With none named, for any whose end has not been reported.
    pub(super) async fn wait(&self, jobs: Vec<JobRef>, wait: Wait) -> Result<Served> {
        let mut watch = Watch::new(self, wait)?;
        if jobs.len() > MAX_BATCH {
            return Err(ErrorKind::Limit.error(format!("one wait takes at most {MAX_BATCH} jobs")));
        }
        let (is_for_next, mut targets) = (jobs.is_empty(), Vec::new());
        if is_for_next {
            targets = self.find_unshown(false).await?;
        }

        for job in &jobs {
            targets.push(self.find(job).await?);
        }
        // An end that has been shown counts only if there is nothing else to wait for.
        if targets.iter().any(|target| !target.seen.progress.shown) {
            targets.retain(|target| !target.seen.progress.shown);
        }
        watch.fit_to(&targets, false);
        let awaited = is_for_next.then(|| still_running(&targets));
        let alert = async {
            let alert = self.ask_as_client(|reply| ClientMsg::AwaitAlert { reply });
            OptionFuture::from(watch.wait.until_alert.then_some(alert)).await.flatten()
        };
        let first = self.watch_first(targets.clone(), &watch);
        let named = if watch.wait.until_alert { &[] } else { &targets[..] };
        let outcome = tokio::select! {
            biased;
            outcome = self.until_alert(named, &watch, true, first) => outcome?,
            Some(id) = alert => return self.report_alert(id, &watch).await,
        };
        let awaited = awaited.filter(|_| outcome.reason == Reason::Deadline);
        let mut served = self.report_wait(outcome, &watch, None).await?;
        if let Reply::Report(report) = &mut served.reply {
            report.notes.extend(awaited);
        }
        Ok(served)
    }

    /// The alert has the line, so a running job's output stays new.
    async fn report_alert(&self, id: JobId, watch: &Watch) -> Result<Served> {
        let mut target = self.find(&id.into()).await?;
        let snapshot = self.snapshot(&mut target, SnapshotRequest::default()).await?;
        let max_bytes = if snapshot.announced { watch.wait.max_bytes } else { 0 };
        let wanted = NewOutput { folding: watch.wait.folding, ..NewOutput::new(max_bytes, false) };
        self.report_new(target, snapshot, wanted, |it| it.reason = Some(Reason::Alert)).await
    }

    async fn watch_first(&self, targets: Vec<Target>, watch: &Watch) -> Result<WaitOutcome> {
        let numbered = targets.into_iter().enumerate();
        let mut watches: FuturesUnordered<_> = numbered
            .map(|(at, target)| async move { (at, self.watch(target, watch).await) })
            .collect();
        // The first job to meet a condition wins. If all reach the deadline, the first in order does.
        let mut first: Option<(usize, WaitOutcome)> = None;
        while let Some((at, outcome)) = watches.next().await {
            let outcome = outcome?;
            let is_met = outcome.reason != Reason::Deadline;
            if is_met || first.as_ref().is_none_or(|first| at < first.0) {
                first = Some((at, outcome));
            }
            if is_met {
                break;
            }
        }
        first.map(|(_, outcome)| outcome).ok_or_else(nothing_to_wait_for)
    }
}

pub(super) fn nothing_to_wait_for() -> Error {
    ErrorKind::NotRunning
        .error("no job is running, and every end has been shown: there is nothing to wait for")
}

fn still_running(targets: &[Target]) -> String {
    let label = |target: &Target| label(target.id, target.run.as_deref());
    let named: Vec<String> = targets.iter().take(NAMED_IN_NOTE).map(label).collect();
    let more = match targets.len() - named.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!("no job has ended; still running: {}{more}", named.join(", "))
}
