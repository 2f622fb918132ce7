//! The blocking handle of a job.

use futures_util::stream;
use jobwarden_core::{
    Cursor, Input, JobId, JobInfo, Kill, RawPage, Read, Report, Result, Stream, Wait,
};
use tokio_util::sync::CancellationToken;

use super::Items;
use super::runtime::Runtime;
use crate::Follow;

/// A [`crate::Job`] whose calls block. It is cheap to clone, and dropping it leaves the job running.
#[derive(Debug, Clone)]
pub struct Job {
    inner: crate::Job,
    runtime: Runtime,
}

impl Job {
    pub(super) fn new(inner: crate::Job, runtime: &Runtime) -> Self {
        Self { inner, runtime: runtime.clone() }
    }

    /// Its short id.
    pub fn id(&self) -> JobId {
        self.inner.id()
    }

    /// What the start that gave this handle had to say.
    pub fn notes(&self) -> &[String] {
        self.inner.notes()
    }

    /// Ties the job to `token`: when that is cancelled, so is the job.
    pub fn cancel_on(&self, token: CancellationToken) {
        let _entered = self.runtime.enter();
        self.inner.cancel_on(token);
    }

    /// [Follows](crate::Job::follow) the raw output from `from`. An error is the last item.
    pub fn follow(&self, from: Cursor) -> Items<Result<RawPage>> {
        pages(self.inner.follow(from), &self.runtime)
    }

    blocking_calls! { "Job":
        /// Waits for a condition or the command's end, then returns the new output.
        fn wait(wait: Wait) -> Result<Report>;
        /// Reads cleaned text, without waiting.
        fn read(read: Read) -> Result<Report>;
        /// Sends input, then waits for the answer.
        fn send(input: Input, wait: Wait) -> Result<Report>;
        /// Sends input, and returns when the job has taken all of it.
        fn feed(input: Input) -> Result<()>;
        /// Returns when the job is not queued any more.
        fn await_start() -> Result<JobInfo>;
        /// Returns when the command has ended.
        fn await_end() -> Result<JobInfo>;
        /// Ends the job, and returns when all its processes are gone.
        fn kill(kill: Kill) -> Result<Report>;
        /// Ends the job as cancelled.
        fn cancel() -> Result<JobInfo>;
        /// Describes the job.
        fn status() -> Result<JobInfo>;
        /// Describes the job with its usage.
        fn inspect() -> Result<JobInfo>;
        /// Reads raw bytes.
        fn read_raw(from: Cursor, max_bytes: usize) -> Result<RawPage>;
        /// Reads one stream's raw bytes, at its own offsets.
        fn read_stream(stream: Stream, offset: u64, max_bytes: usize) -> Result<RawPage>;
        /// Escape sequences that draw a terminal job's screen.
        fn repaint() -> Result<(Vec<u8>, Cursor)>;
    }
}

pub(super) fn pages(follow: Follow, runtime: &Runtime) -> Items<Result<RawPage>> {
    let pages = stream::try_unfold(follow, |mut follow| async move {
        let page = follow.next().await?;
        Result::Ok(page.map(|page| (page, follow)))
    });
    Items::new(pages, runtime)
}
