//! The handle of one job.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::protocol::{Pull, Reply, Request};
use jobwarden_core::{
    Cursor, ErrorKind, Input, JobId, JobInfo, Kill, RawPage, Read, Report, Result, Status, Stream,
    Wait,
};
use tokio_util::sync::CancellationToken;

use super::Session;
use super::transport::unexpected;

/// One job of a session. Its calls are the [`Session`]'s, whose rules for order, cancelling and
/// errors hold here too.
///
/// It is cheap to clone, and dropping it leaves the job running. It stays usable after the job has
/// ended, for as long as the home keeps the job's record.
///
/// ```
/// # use jobwarden_actors::{Config, JobSystem};
/// # use jobwarden_core::{Input, JobSpec, Kill, Status, Wait};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
/// # let home = tempfile::tempdir().unwrap();
/// # let system = JobSystem::open(Config::at(home.path())).await?;
/// # let session = system.session("agent").await?;
/// let job = session.start(JobSpec::shell("cat").stdin()).await?;
/// let answer = job.send(Input::text("hello\n"), Wait::secs(60).until("hello")).await?;
/// assert_eq!(answer.output(), "hello\n");
/// assert_eq!(job.kill(Kill::default()).await?.job.status, Status::Killed);
/// # system.shutdown().await; Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Job {
    session: Session,
    id: JobId,
    notes: Arc<[String]>,
}

impl Job {
    pub(super) fn new(session: Session, id: JobId) -> Self {
        Self { session, id, notes: Arc::default() }
    }

    pub(super) fn with_notes(self, notes: Vec<String>) -> Self {
        Self { notes: notes.into(), ..self }
    }

    /// What the start that gave this handle had to say, such as that the login shell failed.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Its short id.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The session that owns it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Waits for a condition or the command's end, then returns the new output. Running out of time
    /// is no error, and leaves the job running.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` for a pattern that does not compile.
    pub async fn wait(&self, wait: Wait) -> Result<Report> {
        self.session.wait(self.id, wait).await
    }

    /// Reads cleaned text, without waiting.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` for a bad pattern, or a stream or a screen that the job does not have.
    pub async fn read(&self, read: Read) -> Result<Report> {
        self.session.read(self.id, read).await
    }

    /// Sends input, then waits for the answer. What the job has not taken in time is dropped.
    ///
    /// # Errors
    ///
    /// `NoStdin` without an open stdin or a terminal, and `NotRunning` once the job has ended.
    pub async fn send(&self, input: Input, wait: Wait) -> Result<Report> {
        self.session.send(self.id, input, wait).await
    }

    /// Sends input, and returns when the job has taken all of it, however long that takes. It awaits no
    /// answer, and consumes nothing.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send), and `NoStdin` if the job closes its stdin before it has it all.
    pub async fn feed(&self, input: Input) -> Result<()> {
        input.validate()?;
        self.session.call(Request::Send { job: self.id.into(), input, wait: None }).await.map(drop)
    }

    /// Returns when the job is not queued any more, and so can be sent to. It consumes nothing.
    pub async fn await_start(&self) -> Result<JobInfo> {
        // Any job that runs meets this condition at once.
        let running = until_end().until_quiet(Duration::ZERO);
        self.await_status(running, |status| status != Status::Queued).await
    }

    /// Returns when the command has ended, however long that takes. It consumes nothing.
    pub async fn await_end(&self) -> Result<JobInfo> {
        self.await_status(until_end(), Status::has_ended).await
    }

    async fn await_status(&self, wait: Wait, is_awaited: fn(Status) -> bool) -> Result<JobInfo> {
        loop {
            let job = self.wait(wait.clone()).await?.job;
            if is_awaited(job.status) {
                return Ok(job);
            }
        }
    }

    /// Ends the job, and returns when all its processes are gone. A job that is over stays as it is.
    /// Once the request has reached the job, dropping the future does not stop the ending.
    pub async fn kill(&self, kill: Kill) -> Result<Report> {
        self.session.kill(self.id, kill).await
    }

    /// Describes the job. It consumes nothing.
    pub async fn status(&self) -> Result<JobInfo> {
        self.session.status(self.id).await
    }

    /// Describes the job with its [`usage`](JobInfo::usage), which costs a scan of the process table.
    pub async fn inspect(&self) -> Result<JobInfo> {
        self.session.inspect(self.id).await
    }

    /// Reads up to `max_bytes` raw bytes, at most 1 MiB, without waiting or moving the read cursor.
    pub async fn read_raw(&self, from: Cursor, max_bytes: usize) -> Result<RawPage> {
        self.pull(Pull { from, max_bytes: max_bytes.max(1), ..Pull::default() }).await
    }

    /// Like [`Self::read_raw`], for one stream at that stream's own offsets. Past the stream's end
    /// the page is empty, and its `next` is `offset`.
    pub async fn read_stream(
        &self,
        stream: Stream,
        offset: u64,
        max_bytes: usize,
    ) -> Result<RawPage> {
        self.pull(Pull {
            from: Cursor::new(offset),
            stream: Some(stream),
            max_bytes: max_bytes.max(1),
            ..Pull::default()
        })
        .await
    }

    /// Escape sequences that draw a terminal job's screen on a real terminal, and the cursor from
    /// which its raw output goes on.
    pub async fn repaint(&self) -> Result<(Vec<u8>, Cursor)> {
        match self.session.call(Request::Repaint(self.id)).await? {
            Reply::Repaint { sequences: bytes, cursor } => Ok((bytes, cursor)),
            _ => Err(unexpected()),
        }
    }

    /// Ends the job as cancelled, and returns when all its processes are gone. It consumes nothing.
    pub async fn cancel(&self) -> Result<JobInfo> {
        let kill = Kill::default().max_bytes(0).peek();
        Ok(self
            .session
            .report(Request::Kill { job: self.id.into(), kill, is_cancel: true })
            .await?
            .job)
    }

    /// Ties the job to `token`: when that is cancelled, so is the job. The tie outlasts a link that
    /// breaks and comes back.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn cancel_on(&self, token: CancellationToken) {
        let job = self.clone();
        tokio::spawn(async move {
            let gone = job.despite_broken_links(|| job.session.info(Request::Gone(job.id)));
            if token.run_until_cancelled(gone).await.is_none() {
                job.despite_broken_links(|| job.cancel()).await;
            }
        });
    }

    /// Repeats a call until the session has answered it, or is out of reach for good.
    async fn despite_broken_links<F: Future<Output = Result<JobInfo>>>(
        &self,
        call: impl Fn() -> F,
    ) {
        while let Err(error) = call().await
            && matches!(error.kind, ErrorKind::NotRunning | ErrorKind::Limit)
            && self.session.transport().may_come_back()
        {
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    pub(super) async fn pull(&self, pull: Pull) -> Result<RawPage> {
        match self.session.call(Request::Pull { job: self.id, pull }).await? {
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

/// A wait without a limit, which consumes nothing.
fn until_end() -> Wait {
    Wait::up_to(Duration::MAX).max_bytes(0).peek().ignore_input()
}

const RECONNECT_PAUSE: Duration = Duration::from_secs(2);
