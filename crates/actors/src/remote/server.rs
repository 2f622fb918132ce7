//! What all the connections to a served session share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::protocol::{Reply, Request};
use jobwarden_core::{JobId, Result};
use jobwarden_process::link::SocketFile;
use jobwarden_process::pool::locked;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::Session;
use crate::local::{Caller, Local, Served};
use crate::undo::Undo;

pub(super) struct Server {
    pub session: Session,
    pub local: Arc<Local>,
    pub socket: Mutex<Option<SocketFile>>,
    pub activity: watch::Sender<Activity>,
    /// The connection of each client: a token that ends it, and one that says it has ended.
    pub connections: Mutex<HashMap<uuid::Uuid, (CancellationToken, CancellationToken)>>,
    pub stopped: CancellationToken,
    pub closed: CancellationToken,
}

#[derive(Debug, Default)]
pub(super) struct Activity {
    pub clients: usize,
    /// How many clients there have been.
    pub visits: u64,
    pub calls: isize,
    /// No new client is let in.
    pub leaving: bool,
}

impl Server {
    pub fn new(session: Session, local: Arc<Local>) -> Self {
        Self {
            session,
            local,
            socket: Mutex::default(),
            activity: watch::Sender::default(),
            connections: Mutex::default(),
            stopped: CancellationToken::new(),
            closed: CancellationToken::new(),
        }
    }

    /// Counts a client until the result is dropped. `None` if no client is let in any more.
    pub fn enter(&self) -> Option<Undo> {
        let entered = self.activity.send_if_modified(|now| {
            now.visits += 1;
            now.clients += usize::from(!now.leaving);
            !now.leaving
        });
        let activity = self.activity.clone();
        entered.then(|| Undo::new(move || activity.send_modify(|now| now.clients -= 1)))
    }

    pub fn count_calls(&self, change: isize) {
        self.activity.send_modify(|now| now.calls += change);
    }

    /// The close goes on even if this is dropped, since the socket is gone by then.
    pub async fn close(&self) -> Result<Served> {
        self.leave();
        self.local.serve(Request::Close, &Caller::default()).await
    }

    pub fn leave(&self) {
        locked(&self.socket).take();
        self.activity.send_modify(|now| now.leaving = true);
    }

    pub async fn session_end(&self, observing: Served) {
        let Reply::Observing(observer) = observing.reply else { return };
        while let Ok(arrivals) =
            self.local.serve(Request::Arrivals(observer), &Caller::default()).await
            && matches!(&arrivals.reply, Reply::Jobs(jobs) if !jobs.is_empty())
        {}
        drop(observing);
    }

    /// Waits until the jobs are gone and then for `span`, and says whether no other came.
    pub async fn stays_without_jobs(&self, span: Duration) -> bool {
        let (_, jobs) = self.job_counts().await;
        for job in &jobs {
            let _ = self.local.serve(Request::Gone(*job), &Caller::default()).await;
        }
        sleep(span).await;
        let (live, now) = self.job_counts().await;
        live == 0 && now.iter().all(|job| jobs.binary_search(job).is_ok())
    }

    /// How many jobs are alive or starting, and the ids of the live and the recent, in order.
    async fn job_counts(&self) -> (usize, Vec<JobId>) {
        let roster = self.local.port.roster().await.unwrap_or_default();
        (roster.alive, roster.jobs)
    }
}
