//! `jobwarden kill`: ends jobs.

use std::time::Duration;

use clap::Args;
use futures_util::future::join_all;
use jobwarden::{Report, Signal, Status};

use super::exit::{Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::units::parse_duration;
use super::{describe, json, lookup, output, spinner};

const EXAMPLES: &str = "\
Examples:
  jobwarden kill web j7
  jobwarden kill --signal INT --grace 30s --reason 'the port is needed' db";

/// End jobs, and return when all their processes are gone
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Kill {
    /// An id, a name or a uuid
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// The first signal
    #[arg(short, long, default_value = "TERM")]
    signal: Signal,
    /// The time from it to KILL [default: the job's]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// Why, for the record and for the agent
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Print the fields of job_kill, a line for each job
    #[arg(long)]
    json: bool,
}

impl Kill {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut kill = jobwarden::Kill::default().signal(self.signal).peek();
        (kill.grace, kill.reason) = (self.grace, self.reason);
        let kill = if self.json { kill } else { kill.max_bytes(0) };
        let mut jobs = Vec::new();
        for job in &self.jobs {
            jobs.push(lookup::job(settings, job).await);
        }
        // Those that are queued go first, or the end of another would let them start.
        if jobs.len() > 1 {
            for job in jobs.iter().flatten().rev() {
                if job.status().await.is_ok_and(|job| job.status == Status::Queued) {
                    let _ = job.kill(kill.clone()).await;
                }
            }
        }
        let kills = jobs.into_iter().map(async |job| job?.kill(kill.clone()).await);

        // One job that cannot be found does not spare the others.
        let mut code = SUCCESS;
        for killed in spinner::during("waiting for the processes to end", join_all(kills)).await {
            match killed {
                Ok(report) if self.json => json::print(json::report(&report))?,
                Ok(Report { job, .. }) => {
                    output::print(format!(
                        "{} {}\n",
                        describe::label(&job),
                        describe::state(&job)
                    ))?;
                    // The cause of the kill is known here. Anything beside it, such as a daemon's end, is not.
                    let says_more =
                        |detail: &&String| job.status == Status::Exited || detail.contains("; ");
                    job.detail.iter().filter(says_more).for_each(output::note);
                }
                Err(error) => code = Failure::from(error).report(),
            }
        }
        Ok(code)
    }
}
