//! Follows a job's output, and then that of each later job with its name.

use jobwarden::{Cursor, Follow, Job, JobId, JobInfo, List, RawPage, Result};

pub enum Step {
    Page(Box<RawPage>),
    /// The pages that follow are of this job.
    NextRun(JobId),
}

pub struct Runs {
    follow: Follow,
    name: Option<String>,
    /// The run that `follow` is of has no more output.
    is_over: bool,
}

impl Runs {
    /// Without a name, only this job is followed.
    pub fn new(job: Job, name: Option<String>, from: Cursor) -> Self {
        Self { follow: job.follow(from), name, is_over: false }
    }

    /// `None` when a run is over and no other has taken its name. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Step>> {
        if !self.is_over {
            let page = self.follow.next().await;
            self.is_over = !matches!(page, Ok(Some(_)));
            if let Some(page) = page? {
                return Ok(Some(Step::Page(Box::new(page))));
            }
        }
        let job = self.follow.job();
        let Some(name) = &self.name else { return Ok(None) };
        // A session that has closed has no next run.
        let Some(next) = newest_run(job, name).await.ok().filter(|it| it.id() > job.id()) else {
            return Ok(None);
        };
        self.follow = next.follow(Cursor::START);
        self.is_over = false;
        Ok(Some(Step::NextRun(next.id())))
    }
}

/// The newest job that has this one's name. For a stack's job, that is the newest in the same stack.
async fn newest_run(job: &Job, name: &str) -> Result<Job> {
    let session = job.session();
    // This also waits until a restart that is under way has its id.
    let by_name = session.job(name).await;
    let Some(stack) = job.status().await?.stack else { return by_name };
    let jobs = session.list(List::default()).await?.jobs;
    let is_it =
        |it: &&JobInfo| it.name.as_deref() == Some(name) && it.stack.as_ref() == Some(&stack);
    session.job(jobs.iter().rfind(is_it).map_or(job.id(), |newest| newest.id)).await
}
