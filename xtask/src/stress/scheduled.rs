//! Jobs that wait their turn: a batch, a chain that must never run, and a restart.

use anyhow::{Context, Result, ensure};
use jobwarden::{JobInfo, JobSpec, Kill, Queue, Status};

use super::scenario::{Stage, to_the_end};

impl Stage<'_> {
    /// Gives the last job, as it ended. The others are counted in `extra_jobs`.
    pub(super) async fn scheduled(&mut self, word: &str) -> Result<(JobInfo, Status)> {
        match self.rng.u8(..8) {
            0 => Ok((self.restarted(word).await?, Status::Exited)),
            1..4 => Ok((self.batch(word).await?, Status::Exited)),
            _ => Ok((self.with_followers(word).await?, Status::Killed)),
        }
    }

    fn echo(&mut self, word: &str, code: i32) -> JobSpec {
        self.spec(self.job_tether, &format!("echo {word}; exit {code}"), &format!("{word}\n"), 0)
    }

    async fn batch(&mut self, word: &str) -> Result<JobInfo> {
        let (count, parallel) = (self.rng.i32(1..6), self.rng.u32(1..3));
        let specs: Vec<_> = (0..count).map(|code| self.echo(word, code)).collect();
        let batch = self.session.run_all(specs, Some(parallel), to_the_end()).await?.jobs;
        for (report, code) in batch.iter().zip(0..) {
            let at = report.job.started_at;
            let running =
                batch.iter().filter(|it| it.job.started_at <= at && it.job.ended_at > Some(at));
            ensure!(running.count() <= parallel as usize, "too many ran at once: {batch:?}");
            ensure!(
                report.job.exit_code() == Some(code) && report.output().trim() == word,
                "{report:?}"
            );
        }
        self.extra_jobs += count as u64 - 1;
        Ok(batch.last().context("no reports")?.job.clone())
    }

    /// The audit of the logs fails if a follower ever runs, also after its host's death.
    async fn with_followers(&mut self, word: &str) -> Result<JobInfo> {
        let first = self.endless(self.job_tether, word).queue(Queue::new(word));
        let first = self.session.start(first).await?;
        let never = self.spec(self.job_tether, "echo it ran", "", 0);
        let next = self.session.start(never.clone().queue(Queue::new(word))).await?;
        let dependent = self.session.start(never.after(next.id())).await?;
        self.extra_jobs += 2;
        let mut killed =
            self.session.kill_all([first.id(), next.id()], Kill::default()).await?.jobs;
        let failed = dependent.wait(to_the_end()).await?.job;
        ensure!(
            failed.status == Status::Failed && failed.pid.or(killed[1].job.pid).is_none(),
            "{failed:?}"
        );
        Ok(killed.swap_remove(0).job)
    }

    async fn restarted(&mut self, word: &str) -> Result<JobInfo> {
        let spec = self.echo(word, 1).name(word).restart(1);
        let first = self.session.start(spec).await?;
        first.wait(to_the_end()).await?;
        let second = self.session.wait(word, to_the_end()).await?.job;
        ensure!(second.id > first.id() && second.restarts == 1, "it was not restarted: {second:?}");
        self.extra_jobs += 1;
        Ok(second)
    }
}
