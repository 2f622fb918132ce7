//! Goes on where the last session in a directory stopped.

use std::ffi::OsString;
use std::path::PathBuf;

use jobwarden_core::recipe::{Environment, StoredStart};
use jobwarden_core::{Error, ErrorKind, JobInfo, JobRef, JobSpec, Read, Report, Result, Wait};

use super::Session;
use super::transport::{Transport, unexpected};
use crate::THREAD_LABEL;
use crate::local::{EarlierJob, Local};

impl Session {
    /// The named jobs that the last session in `directory` still had when it ended or died, if that
    /// was within a day. They are the newest ten, oldest first. Only a session that has made this
    /// call counts as one in that directory, and a live one never does.
    ///
    /// From now on [`read`](Self::read) reaches their logs, and [`restart`](Self::restart) starts one
    /// again in this session, unless that has its own job of the name. A later call gives the same jobs.
    ///
    /// # Errors
    ///
    /// `Unsupported` for a session that another process serves.
    pub async fn earlier(&self, directory: impl Into<PathBuf>) -> Result<Vec<JobInfo>> {
        let Transport::Local(local) = self.transport() else {
            return Err(ErrorKind::Unsupported.error(
                "only a session of this process knows of earlier jobs: list this session's own",
            ));
        };
        let jobs = local.take_over(directory.into()).await?;
        Ok(jobs.iter().map(|job| job.info.clone()).collect())
    }

    /// Starts an earlier job as a new one of this session, and so through its policies.
    pub(super) async fn restart_earlier(
        &self,
        local: &Local,
        job: &EarlierJob,
        added_env: Environment,
        wait: Wait,
    ) -> Result<Report> {
        let amend = |spec: &mut JobSpec| {
            spec.env.extend(added_env);
            if !wait.condition().is_empty() {
                spec.ready = wait.condition();
            }
        };
        match job.start.clone() {
            StoredStart::Impossible(why) => Err(refusal(job, &why)),
            StoredStart::Job(mut spec) => {
                amend(&mut spec);
                // The conversation that had started it is over.
                spec.labels.remove(THREAD_LABEL);
                spec.after = self.still_known(local, spec.after).await;
                local.await_end_of(job).await?;
                self.run(*spec, wait).await
            }
            StoredStart::Stack { file, variables, unsandboxed } => {
                let mut specs = self.read_stack(file).await?;
                let at = specs.iter().position(|spec| spec.name == job.info.name);
                let at = at.ok_or_else(|| refusal(job, "its stack's file no longer has it"))?;
                if !gives_all(&specs[at], variables) {
                    return Err(refusal(job, StoredStart::HAD_ENV));
                }
                amend(&mut specs[at]);
                specs.iter_mut().for_each(|spec| spec.unsandboxed |= unsandboxed);
                local.await_end_of(job).await?;
                self.run_with_its_stack(specs, at, wait).await
            }
        }
    }

    /// Leaves out the dependencies that had finished before the earlier session ended.
    async fn still_known(&self, local: &Local, after: Vec<JobRef>) -> Vec<JobRef> {
        let mut known = Vec::new();
        for job in after {
            if local.earlier_job(&job).is_some() || self.status(job.clone()).await.is_ok() {
                known.push(job);
            }
        }
        known
    }

    /// A stack's job needs the ports of the others, so all come up. Only the one at `at` is reported.
    async fn run_with_its_stack(
        &self,
        specs: Vec<JobSpec>,
        at: usize,
        wait: Wait,
    ) -> Result<Report> {
        let read = Read::new_output().max_bytes(wait.max_bytes);
        let read = if wait.peek { read.peek() } else { read };
        let wait = wait.with_condition(Default::default()).max_bytes(0).peek();
        let batch = self.run_all(specs, None, wait).await?;
        let row = batch.jobs.get(at).ok_or_else(unexpected)?;
        let mut report = self.read(row.job.id, read).await?;
        (report.reason, report.matched) = (row.reason, row.matched.clone());
        let state = |Report { job, .. }: &Report| {
            format!(
                "{} ({}) {}",
                job.id,
                job.name.as_deref().unwrap_or_default(),
                job.status.as_str()
            )
        };
        let states: Vec<String> = batch.jobs.iter().map(state).collect();
        report.notes.push(format!("its whole stack was started: {}", states.join(", ")));
        report.notes.extend(row.notes.iter().chain(&batch.notes).cloned());
        Ok(report)
    }
}

/// Whether a job of a stack's file has each of these variables, as often as it is listed.
fn gives_all(spec: &JobSpec, mut variables: Vec<OsString>) -> bool {
    for (name, _) in &spec.env {
        if let Some(at) = variables.iter().position(|other| other == name) {
            variables.swap_remove(at);
        }
    }
    variables.is_empty()
}

fn refusal(job: &EarlierJob, why: &str) -> Error {
    let way_out = job.info.stack.as_ref().map_or_else(
        || "give its command and its other arguments".into(),
        |file| format!("bring up the stack {}", file.display()),
    );
    ErrorKind::NotFound
        .error(format!("{} cannot be started by name alone, as {why}: {way_out}", job.label()))
}
