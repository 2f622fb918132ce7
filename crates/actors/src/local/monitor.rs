//! What is watched for a job beyond any one call: its alert, and whether it is ready.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jobwarden_core::text::Source;
use jobwarden_core::{Cursor, JobId, Result};
use tokio::time::{Instant, sleep};

use super::Local;
use super::find::Target;
use super::on_log::Searching;
use super::wait::Watch;
use crate::job::{Bookmark, Snapshot, SnapshotRequest, Wake};
use crate::supervisor::{Duty, Monitor, ROWS_PER_JOB, SessionMsg};

/// Output gathers for this long between two searches, so that a flood costs few messages.
const ALERT_PAUSE: Duration = Duration::from_millis(20);
/// How long a result waits for the search of its own job's output.
const CATCH_UP: Duration = Duration::from_millis(200);

impl Local {
    pub(super) fn monitor(self: &Arc<Self>) -> Monitor {
        let session = self.clone();
        Arc::new(move |id, duty| session.clone().do_duty(id, duty).map(drop).boxed())
    }

    /// Returns when the duty is done, or the job is over.
    async fn do_duty(self: Arc<Self>, id: JobId, duty: Duty) -> Result<()> {
        let mut target = self.find(&id.into()).await?;
        let Some(launch) = target.launch.clone() else { return Ok(()) };
        if duty == Duty::Alerts {
            return self.watch_alerts(target).await;
        }
        self.snapshot(&mut target, Wake::Spawned.into()).await?;
        let mut wait = launch.readiness.clone().from(Cursor::START).peek().ignore_input();
        wait.limit = Duration::MAX;
        if duty == Duty::WatchReadiness {
            wait.until_port = None;
            wait.until_ok = None;
        }
        self.watch(target, &Watch::new(&self.engine, wait)?.unseen()).await.map(drop)
    }

    async fn watch_alerts(self: &Arc<Self>, mut target: Target) -> Result<()> {
        let (bookmark, mut wake) = (Arc::<Bookmark>::default(), Wake::Now);
        loop {
            let request = SnapshotRequest { bookmark: Some(bookmark.clone()), ..wake.into() };
            let snapshot = self.snapshot(&mut target, request).await?;
            self.search_alerts(&target, &snapshot, None).await?;
            if snapshot.done {
                return Ok(());
            }
            let end = snapshot.view.end();
            drop(snapshot);
            bookmark.set(end);
            wake = Wake::On { past: Some(end), end: false };
            sleep(ALERT_PAUSE).await;
        }
    }

    /// Lets the alerts for the output that a result shows be in that result.
    pub(super) async fn catch_up_alerts(&self, target: &Target, snapshot: &Snapshot) -> Result<()> {
        self.search_alerts(target, snapshot, Some(Instant::now() + CATCH_UP)).await
    }

    async fn search_alerts(
        &self,
        target: &Target,
        snapshot: &Snapshot,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let Some(search) = target.launch.as_ref().and_then(|it| it.alert.as_ref()) else {
            return Ok(());
        };
        loop {
            let (same, job, port) = (search.clone(), snapshot.info.clone(), self.port.clone());
            let (pattern, from) = (&search.pattern, search.position());
            Searching { pattern, lane: None, from, limit: deadline }
                .run(&snapshot.view, move |view, _| {
                    same.advance(&job, view, ROWS_PER_JOB, |rows| {
                        port.send(SessionMsg::Alerts(rows))
                    });
                })
                .await?;
            let is_late = deadline.is_some_and(|deadline| Instant::now() > deadline);
            if is_late || search.position() >= snapshot.view.end() {
                return Ok(());
            }
        }
    }
}
