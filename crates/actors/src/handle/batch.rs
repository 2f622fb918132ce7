//! A session's calls on several jobs at once, and starting a job again.

use std::ffi::OsString;

use jobwarden_core::hint::cut_wait_note;
use jobwarden_core::protocol::{Jobs, Reply, Request, Start};
use jobwarden_core::{ErrorKind, JobRef, JobSpec, Kill, Queue, Report, Reports, Result, Wait};

use super::Session;
use super::transport::{Transport, unexpected};

impl Session {
    /// Starts a job for each spec, in order and `parallel` at a time, and waits for all of them. Their
    /// outputs share the wait's `max_bytes`, and failures get the room first.
    ///
    /// A job may name others of the batch in its [`after`](JobSpec::after), and have its own
    /// [condition](JobSpec::ready_when). So a whole stack of services can come up in one call. A
    /// job with a [`stack`](JobSpec::stack) is left alone if it already runs just so.
    ///
    /// A batch that outlasts the wait goes on, and [`wait_all`](Self::wait_all) collects it. Dropping
    /// the future cancels all its jobs. A job that cannot be spawned is a `failed` report.
    ///
    /// ```
    /// # use jobwarden_actors::{Config, JobSystem};
    /// # use jobwarden_core::Wait;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
    /// # let home = tempfile::tempdir().unwrap();
    /// # let system = JobSystem::open(Config::at(home.path())).await?;
    /// # let session = system.session("agent").await?;
    /// let shards = (1..=4).map(|shard| format!("test {shard} != 3"));
    /// let batch = session.run_all(shards, Some(2), Wait::secs(600)).await?;
    /// let codes: Vec<_> = batch.jobs.iter().map(|report| report.job.exit_code()).collect();
    /// assert_eq!(codes, [Some(0), Some(0), Some(1), Some(0)]);
    /// # system.shutdown().await; Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`start`](Self::start) for any one spec, `InvalidArgument` for an empty batch, and
    /// `Limit` for one of more than 1,024. Then nothing ran.
    pub async fn run_all(
        &self,
        specs: impl IntoIterator<Item = impl Into<JobSpec>>,
        parallel: Option<u32>,
        mut wait: Wait,
    ) -> Result<Reports> {
        let queue = Queue::of_batch(uuid::Uuid::now_v7(), parallel);
        let cut = self.cut(&mut wait);
        let mut jobs = Vec::new();
        for mut spec in specs.into_iter().map(Into::into).take(jobwarden_core::MAX_BATCH + 1) {
            if spec.persist {
                return Err(ErrorKind::InvalidArgument.error(
                    "persist keeps the state of one command, not of a batch: run it alone first",
                ));
            }
            spec.queue.get_or_insert_with(|| queue.clone());
            jobs.push(spec);
        }
        let start = Start::new(Jobs::New(jobs), wait, self.client_settings());
        self.reports(Request::StartAll(Box::new(start)), cut).await
    }

    /// Waits until each of these jobs has ended or met a condition. With none, it waits for all whose
    /// end has not been shown, except that a job which is [ready](jobwarden_core::JobInfo::ready) is
    /// not expected to end.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait), and `NotRunning` if there is nothing to wait for.
    pub async fn wait_all(
        &self,
        jobs: impl IntoIterator<Item = impl Into<JobRef>>,
        mut wait: Wait,
    ) -> Result<Reports> {
        let cut = self.cut(&mut wait);
        let jobs = jobs.into_iter().map(Into::into).collect();
        self.reports(Request::WaitAll { jobs, wait }, cut).await
    }

    /// Ends these jobs, each once those that came [`after`](JobSpec::after) it are gone, and returns
    /// when all their processes are. One that is queued ends without running.
    ///
    /// # Errors
    ///
    /// If one of them is unknown, none is ended.
    pub async fn kill_all(
        &self,
        jobs: impl IntoIterator<Item = impl Into<JobRef>>,
        kill: Kill,
    ) -> Result<Reports> {
        let jobs = jobs.into_iter().map(Into::into).collect();
        self.reports(Request::KillAll { jobs, kill }, None).await
    }

    /// Waits until there are ends or alerts that no result has told, so that a host can wake an idle
    /// model. It returns each end once, and one alert of a job until a result has told that. The next
    /// result still has them all.
    pub async fn await_news(&self) -> Result<Reports> {
        self.reports(Request::AwaitNews, None).await
    }

    /// Starts a job again as a new job, with the directory and the environment that it had, once its
    /// processes are gone. It passes the policy again. A `wait` without a condition takes those of
    /// the first start. It also starts one of the [`earlier`](Self::earlier) jobs.
    ///
    /// # Errors
    ///
    /// Those of [`run`](Self::run), and `NotFound` if the spec is no longer in memory. It is kept for
    /// live jobs, the last 16 that ended, and the last job of 256 names.
    pub async fn restart(&self, job: impl Into<JobRef>, wait: Wait) -> Result<Report> {
        self.restart_with_env(job, Vec::new(), wait).await
    }

    /// As [`restart`](Self::restart), with these variables over those that the job had. The policy
    /// sees them in the job's `env`, and later restarts keep them.
    pub async fn restart_with_env(
        &self,
        job: impl Into<JobRef>,
        added_env: Vec<(OsString, OsString)>,
        wait: Wait,
    ) -> Result<Report> {
        let job = job.into();
        if let Transport::Local(local) = self.transport()
            && let Some(earlier) = local.find_earlier(&job).await?
        {
            return Box::pin(self.restart_earlier(local, earlier, added_env, wait)).await;
        }
        let jobs = Jobs::Again(job);
        let start = |wait| Start { added_env, ..Start::new(jobs, wait, self.client_settings()) };
        self.waiting(wait, |wait| Request::Start(Box::new(start(wait)))).await
    }

    async fn reports(&self, request: Request, cut: Option<std::time::Duration>) -> Result<Reports> {
        let Reply::Reports(mut reports) = self.call(request).await? else {
            return Err(unexpected());
        };
        reports.cut_to = cut;
        reports.notes.extend(cut.map(|cut| cut_wait_note(cut, reports.reason)));
        Ok(*reports)
    }
}
