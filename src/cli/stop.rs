//! `jobwarden stop`: ends a session.

use clap::Args;
use futures_util::future::join_all;
use jobwarden::{ErrorKind, List, Result, Session};
use serde_json::json;

use super::exit::{Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::{describe, json, output, reach, spinner};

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
        let sessions = if self.all {
            reach::live(settings).await?
        } else {
            match reach::served(settings).await {
                Ok(session) => vec![session],
                Err(error) if error.kind == ErrorKind::NotRunning && !settings.is_far() => {
                    Vec::new()
                }
                Err(error) => return Err(error.into()),
            }
        };
        if sessions.is_empty() {
            output::note(if self.all {
                "no session is live".into()
            } else {
                format!("the session {} is not live", settings.session_name())
            });
        }
        let closes =
            spinner::during("waiting for the jobs to end", join_all(sessions.iter().map(close)))
                .await;
        let (mut stopped, mut code) = (Vec::new(), SUCCESS);
        for (session, closed) in sessions.iter().zip(closes) {
            let name = session.name().as_str();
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
}

/// Gives the number of jobs that were alive.
async fn close(session: &Session) -> Result<usize> {
    let jobs = session.list(List::default()).await?.jobs;
    session.close().await?;
    Ok(jobs.iter().filter(|job| job.is_alive()).count())
}
