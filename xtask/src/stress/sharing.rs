//! Two clients of one session, each of which must be told once of each failure.

use std::path::Path;

use anyhow::{Result, ensure};
use jobwarden::{Config, JobId, Link, Session, Wait};

use super::scenario::to_the_end;
use super::unreachable::SESSION;

const JOBS_PER_CLIENT: usize = 8;

pub async fn check(dir: &Path) -> Result<()> {
    let config = Config::at(dir.join("home"));
    let connect = || Session::connect(SESSION, Link::socket(), &config);
    let (first, second) = tokio::try_join!(connect(), connect())?;
    // A client's news begins with its first call.
    tokio::try_join!(first.run("true", to_the_end()), second.run("true", to_the_end()))?;
    let (of_first, of_second) = tokio::try_join!(start_failures(&first), start_failures(&second))?;
    let jobs = [of_first.jobs, of_second.jobs].concat();
    tokio::try_join!(
        hear_of(&jobs, &first, of_first.told),
        hear_of(&jobs, &second, of_second.told)
    )?;
    Ok(())
}

#[derive(Default)]
struct Started {
    /// The jobs that still ran when their start returned.
    jobs: Vec<JobId>,
    /// The news that came with the starts.
    told: Vec<JobId>,
}

async fn start_failures(session: &Session) -> Result<Started> {
    let mut started = Started::default();
    for _ in 0..JOBS_PER_CLIENT {
        let report = session.run("sleep 0.05; exit 1", Wait::secs(0)).await?;
        started.jobs.extend(report.job.is_alive().then_some(report.job.id));
        started.told.extend(report.finished.iter().map(|end| end.job));
    }
    Ok(started)
}

/// Makes calls about other jobs until a client must have had the news of these.
async fn hear_of(jobs: &[JobId], session: &Session, mut told: Vec<JobId>) -> Result<()> {
    for job in jobs {
        while session.status(*job).await?.is_alive() {
            tokio::task::yield_now().await;
        }
    }
    // One result has room for only so much news.
    for _ in jobs {
        told.extend(session.run("true", to_the_end()).await?.finished.iter().map(|end| end.job));
    }
    for job in jobs {
        let times = told.iter().filter(|told| *told == job).count();
        ensure!(times == 1, "a client was told {times} times of the end of {job}");
    }
    Ok(())
}
