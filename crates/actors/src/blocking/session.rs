//! The blocking handle of a session.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use jobwarden_core::{
    Input, JobInfo, JobRef, JobSpec, Kill, List, Listing, RawPage, Read, Report, Reports, Result,
    SessionName, Wait,
};
use tokio_util::sync::CancellationToken;

use super::job::pages;
use super::runtime::Runtime;
use super::{Items, Job};
use crate::{Config, Event, Link, StreamError, Timed};

type ParsedLines<T, E> = Items<Result<Timed<T>, StreamError<E>>>;

/// A [`crate::Session`] whose calls block. It is cheap to clone, and dropping it leaves the jobs
/// running.
#[derive(Debug, Clone)]
pub struct Session {
    inner: crate::Session,
    runtime: Runtime,
}

impl Session {
    pub(super) fn open(
        runtime: &Runtime,
        open: impl Future<Output = Result<crate::Session>> + Send,
    ) -> Result<Self> {
        Ok(Self { inner: runtime.block_on(open)?, runtime: runtime.clone() })
    }

    /// Reaches a session in another process, as [`crate::Session::connect`] does.
    pub fn connect(name: &str, link: Link, config: &Config) -> Result<Self> {
        Self::open(&Runtime::start()?, crate::Session::connect(name, link, config))
    }

    /// Opens a new session that ends with its link, as [`crate::Session::connect_new`] does.
    pub fn connect_new(prefix: &str, link: Link, config: &Config) -> Result<Self> {
        Self::open(&Runtime::start()?, crate::Session::connect_new(prefix, link, config))
    }

    /// Its name.
    pub fn name(&self) -> &SessionName {
        self.inner.name()
    }

    /// The async handle, for a tool's `Context` and for [`block_on`](Self::block_on). It works for as
    /// long as a blocking handle keeps the runtime alive.
    pub fn as_async(&self) -> &crate::Session {
        &self.inner
    }

    /// Runs a future to its end on this session's runtime.
    pub fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        self.runtime.block_on(future)
    }

    /// This handle, with a [directory](crate::Session::with_cwd) for the jobs that it starts.
    pub fn with_cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { inner: self.inner.with_cwd(cwd), ..self }
    }

    /// This handle, with a [variable](crate::Session::with_env) for the jobs that it starts.
    pub fn with_env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Self { inner: self.inner.with_env(name, value), ..self }
    }

    /// This handle, [without a variable](crate::Session::without_env) in the jobs that it starts.
    pub fn without_env(self, name: impl Into<OsString>) -> Self {
        Self { inner: self.inner.without_env(name), ..self }
    }

    /// This handle, for [a host's own calls](crate::Session::aside) beside a model's.
    pub fn aside(self) -> Self {
        Self { inner: self.inner.aside(), ..self }
    }

    /// This handle, with a [label](crate::Session::with_label) for the jobs that it starts.
    pub fn with_label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { inner: self.inner.with_label(key, value), ..self }
    }

    /// Starts a job, and returns when it has its process or is queued.
    pub fn start(&self, spec: impl Into<JobSpec> + Send) -> Result<Job> {
        Ok(Job::new(self.block_on(self.inner.start(spec))?, &self.runtime))
    }

    /// The handle of a job that was started earlier.
    pub fn job(&self, job: impl Into<JobRef> + Send) -> Result<Job> {
        Ok(Job::new(self.block_on(self.inner.job(job))?, &self.runtime))
    }

    /// [Observes](crate::Session::subscribe) the jobs that are alive now, and all later ones.
    pub fn subscribe(&self) -> Result<Items<Result<Event>>> {
        Ok(Items::new(self.block_on(self.inner.subscribe())?, &self.runtime))
    }

    /// Starts a job whose [every byte](crate::Session::pipe) the caller reads. Dropping the pages
    /// cancels the job.
    pub fn pipe(&self, spec: impl Into<JobSpec> + Send) -> Result<(Job, Items<Result<RawPage>>)> {
        let follow = self.block_on(self.inner.pipe(spec))?;
        Ok((Job::new(follow.job().clone(), &self.runtime), pages(follow, &self.runtime)))
    }

    /// Starts a program and [parses each line](crate::Session::lines) of its stdout. Dropping the
    /// lines, or cancelling `token`, ends the job.
    pub fn lines<T, E, I>(
        &self,
        spec: impl Into<JobSpec> + Send,
        token: CancellationToken,
        parse: impl FnMut(&str) -> Result<I, E> + Send + 'static,
    ) -> Result<(Job, ParsedLines<T, E>)>
    where
        I: IntoIterator<Item = T>,
        T: Send + 'static,
        E: Send + 'static,
    {
        let lines = self.block_on(self.inner.lines(spec, token, parse))?;
        Ok((Job::new(lines.job().clone(), &self.runtime), Items::new(lines, &self.runtime)))
    }

    /// Lets other processes [reach the session](crate::Session::listen), until the result is dropped.
    pub fn listen(&self) -> Result<Listener> {
        Ok(Listener { inner: self.block_on(self.inner.listen())?, runtime: self.runtime.clone() })
    }

    /// Starts a job for each spec, `parallel` at a time, and waits for
    /// [all of them](crate::Session::run_all).
    pub fn run_all(
        &self,
        specs: impl IntoIterator<Item = impl Into<JobSpec>>,
        parallel: Option<u32>,
        wait: Wait,
    ) -> Result<Reports> {
        // One more than a batch takes is enough to have it refused.
        let specs = specs.into_iter().take(jobwarden_core::MAX_BATCH + 1);
        let specs: Vec<JobSpec> = specs.map(Into::into).collect();
        self.block_on(self.inner.run_all(specs, parallel, wait))
    }

    blocking_calls! { "Session":
        /// Starts a job and waits.
        fn run(spec: impl Into<JobSpec> + Send, wait: Wait) -> Result<Report>;
        /// Brings up the stack of a file, and waits until each job is ready or has ended.
        fn run_stack(path: impl AsRef<Path> + Send, wait: Wait) -> Result<Reports>;
        /// The jobs of a stack's file.
        fn read_stack(path: impl AsRef<Path> + Send) -> Result<Vec<JobSpec>>;
        /// Waits for a job, then returns its new output.
        fn wait(job: impl Into<JobRef> + Send, wait: Wait) -> Result<Report>;
        /// Waits for the first of these jobs to meet a condition.
        fn wait_any(jobs: impl IntoIterator<Item = impl Into<JobRef>> + Send, wait: Wait) -> Result<Report>;
        /// Waits for the next end that no result has shown, or for an alert.
        fn wait_next(wait: Wait) -> Result<Report>;
        /// Waits until each of these jobs has ended or met a condition.
        fn wait_all(jobs: impl IntoIterator<Item = impl Into<JobRef>> + Send, wait: Wait) -> Result<Reports>;
        /// Reads cleaned text, without waiting.
        fn read(job: impl Into<JobRef> + Send, read: Read) -> Result<Report>;
        /// Sends input, then waits for the answer.
        fn send(job: impl Into<JobRef> + Send, input: Input, wait: Wait) -> Result<Report>;
        /// Ends a job, and returns when all its processes are gone.
        fn kill(job: impl Into<JobRef> + Send, kill: Kill) -> Result<Report>;
        /// Ends these jobs together.
        fn kill_all(jobs: impl IntoIterator<Item = impl Into<JobRef>> + Send, kill: Kill) -> Result<Reports>;
        /// Waits for ends or alerts that no result has told.
        fn await_news() -> Result<Reports>;
        /// Starts a job again as a new job.
        fn restart(job: impl Into<JobRef> + Send, wait: Wait) -> Result<Report>;
        /// The named jobs that the last session in a directory still had.
        fn earlier(directory: impl Into<PathBuf> + Send) -> Result<Vec<JobInfo>>;
        /// Describes a job.
        fn status(job: impl Into<JobRef> + Send) -> Result<JobInfo>;
        /// Describes a job with its usage.
        fn inspect(job: impl Into<JobRef> + Send) -> Result<JobInfo>;
        /// Lists jobs.
        fn list(list: List) -> Result<Listing>;
        /// Ends the session's jobs, and returns when they are gone.
        fn close() -> Result<()>;
    }
}

/// A [`crate::Listener`] whose calls block.
#[derive(Debug)]
pub struct Listener {
    inner: crate::Listener,
    runtime: Runtime,
}

impl Listener {
    blocking_calls! { "Listener":
        /// Waits until the session has been closed.
        fn closed() -> ();
        /// Closes the session, and stops listening.
        fn close() -> ();
    }
}
