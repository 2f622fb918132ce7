//! `jobwarden stop`: ends a session.

use std::time::{Duration, Instant};

use clap::Args;
use futures_util::future::{join, join_all};
use jobwarden::{Error, ErrorKind, JobSystem, List, Result, Session, SessionName};
use serde_json::json;

use super::exit::{Failure, Outcome, SUCCESS};
use super::reach::Live;
use super::settings::Settings;
use super::{describe, json, output, reach, spinner};

/// How long a session that cannot be reached has to end by itself.
const CLOSING: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// End a session's jobs and its server; their logs stay
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  jobwarden stop --session agent\n  jobwarden stop --all")]
pub struct Stop {
    /// Every live session of the home, agents' own included
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Stop {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let live = self.find(settings).await?;
        if live.names().next().is_none() {
            output::note(if self.all {
                "no session is live".into()
            } else {
                format!("the session {} is not live", settings.session_name())
            });
        }
        let closes = join_all(live.reached.iter().map(|session| close(settings, session)));
        let ends =
            join_all(live.unreached.iter().map(|(name, error)| outlast(settings, name, error)));
        let (closes, ends) =
            spinner::during("waiting for the jobs to end", join(closes, ends)).await;
        let (mut stopped, mut code) = (Vec::new(), SUCCESS);
        for (name, closed) in live.names().zip(closes.into_iter().chain(ends)) {
            let name = name.as_str();
            match closed {
                Ok(jobs) if self.json => stopped.push(json!({ "session": name, "jobs": jobs })),
                Ok(jobs) => {
                    output::print(format!("stopped {name} and {}\n", describe::count(jobs, "job")))?
                }
                Err(error) => code = Failure::from(error).report(),
            }
        }
        if self.json {
            json::print(json!({ "stopped": stopped }))?;
        }
        Ok(code)
    }

    async fn find(&self, settings: &Settings) -> Result<Live> {
        if self.all {
            return reach::survey(settings, |_| true).await;
        }
        let name = settings.session_name();
        match reach::served(settings).await {
            Ok(session) => Ok(Live { reached: vec![session], ..Live::default() }),
            Err(error) if error.kind == ErrorKind::NotRunning && !settings.is_far() => {
                let live = reach::survey(settings, |found| found.as_str() == name).await?;
                if live.names().next().is_none() {
                    clear_up(settings, name).await?;
                }
                Ok(live)
            }
            Err(error) => Err(error),
        }
    }
}

/// Gives the number of jobs that were alive.
async fn close(settings: &Settings, session: &Session) -> Result<usize> {
    let mut jobs = session.list(List::default()).await?.jobs;
    jobs.retain(|job| job.is_alive());
    session.close().await?;
    // A far history would take another login.
    if !jobs.is_empty()
        && !settings.is_far()
        && let Ok(history) = reach::existing(settings, session.name().as_str()).await
    {
        for job in &jobs {
            if let Ok(job) = history.status(job.id).await
                && job.is_alive()
            {
                let detail = job.detail.unwrap_or_else(|| "it still has processes".into());
                return Err(ErrorKind::Denied.error(format!("{} has not ended: {detail}", job.id)));
            }
        }
    }
    Ok(jobs.len())
}

/// A session without a socket may be closing already, so it has some time to do that.
async fn outlast(settings: &Settings, name: &SessionName, fault: &Error) -> Result<usize> {
    let began = Instant::now();
    while fault.kind == ErrorKind::NameInUse && !settings.is_far() && began.elapsed() < CLOSING {
        tokio::time::sleep(LOOK_AGAIN).await;
        let live = reach::survey(settings, |found| found == name).await?;
        if let Some(session) = live.reached.first() {
            return close(settings, session).await;
        }
        if live.unreached.is_empty() {
            return clear_up(settings, name.as_str()).await.map(|()| 0);
        }
    }
    Err(fault.clone())
}

/// Opening a session's history ends what a server that died has left in it.
async fn clear_up(settings: &Settings, name: &str) -> Result<()> {
    let system = JobSystem::open(settings.config()).await?;
    if system.session_names().await?.iter().any(|known| known.as_str() == name) {
        match system.history(name).await {
            // Its holder has no live job, or the survey would have found it.
            Err(error) if error.kind == ErrorKind::NameInUse => {}
            opened => drop(opened?),
        }
    }
    Ok(())
}
