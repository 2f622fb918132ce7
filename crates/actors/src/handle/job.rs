//! The handle of one job.

use std::time::Duration;

use jobwarden_core::protocol::{Pull, Reply, Request};
use jobwarden_core::{
    Cursor, Input, JobId, JobInfo, Kill, RawPage, Read, Report, Result, Stream, Wait,
};
use tokio_util::sync::CancellationToken;

use super::Session;
use super::transport::unexpected;

/// One job of a session. It is cheap to clone, and dropping it leaves the job running.
#[derive(Debug, Clone)]
pub struct Job {
    session: Session,
    id: JobId,
}

impl Job {
    pub(super) fn new(session: Session, id: JobId) -> Self {
        Self { session, id }
    }

    /// Its short id.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The session that owns it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// See [`Session::wait`].
    pub async fn wait(&self, wait: Wait) -> Result<Report> {
        self.session.wait(self.id, wait).await
    }

    /// See [`Session::read`].
    pub async fn read(&self, read: Read) -> Result<Report> {
        self.session.read(self.id, read).await
    }

    /// See [`Session::send`].
    pub async fn send(&self, input: Input, wait: Wait) -> Result<Report> {
        self.session.send(self.id, input, wait).await
    }

    /// See [`Session::kill`].
    pub async fn kill(&self, kill: Kill) -> Result<Report> {
        self.session.kill(self.id, kill).await
    }

    /// See [`Session::status`].
    pub async fn status(&self) -> Result<JobInfo> {
        self.session.status(self.id).await
    }

    /// See [`Session::inspect`].
    pub async fn inspect(&self) -> Result<JobInfo> {
        self.session.inspect(self.id).await
    }

    /// Reads up to `max_bytes` raw bytes, at most 1 MiB, without waiting or moving the read cursor.
    pub async fn read_raw(&self, from: Cursor, max_bytes: usize) -> Result<RawPage> {
        self.pull(Pull { from, max_bytes, ..Pull::default() }).await
    }

    /// Like [`Self::read_raw`], for one stream at that stream's own offsets.
    pub async fn read_stream(
        &self,
        stream: Stream,
        offset: u64,
        max_bytes: usize,
    ) -> Result<RawPage> {
        self.pull(Pull {
            from: Cursor::new(offset),
            stream: Some(stream),
            max_bytes,
            ..Pull::default()
        })
        .await
    }

    /// Escape sequences that draw a terminal job's screen on a real terminal, and the cursor from
    /// which its raw output goes on.
    pub async fn repaint(&self) -> Result<(Vec<u8>, Cursor)> {
        match self.session.call(Request::Repaint(self.id)).await? {
            Reply::Repaint(bytes, cursor) => Ok((bytes, cursor)),
            _ => Err(unexpected()),
        }
    }

    /// Ends the job as cancelled, and returns when all its processes are gone. It consumes nothing.
    pub async fn cancel(&self) -> Result<JobInfo> {
        let kill = Kill::default().max_bytes(0).peek();
        Ok(self.session.report(Request::Kill(self.id.into(), kill, true)).await?.job)
    }

    /// Ties the job to `token`: when that is cancelled, so is the job. Call it inside the runtime.
    pub fn cancel_on(&self, token: CancellationToken) {
        let job = self.clone();
        tokio::spawn(async move {
            if token.run_until_cancelled(job.session.info(Request::Gone(job.id))).await.is_none() {
                let _ = job.cancel().await;
            }
        });
    }

    pub(super) async fn pull(&self, pull: Pull) -> Result<RawPage> {
        match self.session.call(Request::Pull(self.id, pull)).await? {
            Reply::Raw(page) => Ok(*page),
            _ => Err(unexpected()),
        }
    }

    /// Makes the job's actor panic.
    #[cfg(feature = "faults")]
    #[doc(hidden)]
    pub fn inject_panic(&self) {
        if let super::Transport::Local(local) = self.session.transport() {
            local.inject_panic(self.id);
        }
    }
}

/// How long one request of a follower waits. It then asks again.
pub(super) const FOLLOW_LIMIT: Duration = Duration::from_secs(3600);
