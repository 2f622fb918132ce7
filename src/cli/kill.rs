//! `jobwarden kill`: ends jobs.

use std::collections::HashMap;
use std::time::Duration;

use clap::Args;
use futures_util::future::join_all;
use jobwarden::{JobRef, Report, Session, Signal, Status};
use jobwarden_core::MAX_BATCH;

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
        (kill.grace, kill.reason) = (self.grace, self.reason.clone());
        let kill = if self.json { kill } else { kill.max_bytes(0) };
        // One job that cannot be found does not spare the others.
        let mut code = SUCCESS;
        // A session ends its jobs together, since it knows their order.
        let (mut sessions, mut places) = (Vec::<(Session, Vec<JobRef>)>::new(), HashMap::new());
        for given in &self.jobs {
            match lookup::job(settings, given).await {
                Ok(job) => {
                    let place = *places.entry(job.session().name().clone()).or_insert_with(|| {
                        sessions.push((job.session().clone(), Vec::new()));
                        sessions.len() - 1
                    });
                    sessions[place].1.push(given.as_str().into());
                }
                Err(error) => code = Failure::from(error).report(),
            }
        }
        let kills = sessions.iter().flat_map(|(session, jobs)| {
            jobs.chunks(MAX_BATCH).map(|jobs| end(session, jobs, kill.clone()))
        });
        for killed in spinner::during("waiting for the processes to end", join_all(kills)).await {
            match killed {
                Ok(reports) => reports.iter().try_for_each(|report| self.print(report))?,
                Err(error) => code = Failure::from(error).report(),
            }
        }
        Ok(code)
    }

    fn print(&self, report: &Report) -> Outcome<()> {
        if self.json {
            return json::print(json::report(report));
        }
        let job = &report.job;
        output::print(format!("{} {}\n", describe::label(job), describe::state(job)))?;
        // The cause of the kill is known here. Anything beside it, such as a daemon's end, is not.
        let says_more = |detail: &&String| job.status == Status::Exited || detail.contains("; ");
        job.detail.iter().filter(says_more).chain(&report.notes).for_each(output::note);
        Ok(())
    }
}

async fn end(
    session: &Session,
    jobs: &[JobRef],
    kill: jobwarden::Kill,
) -> jobwarden::Result<Vec<Report>> {
    if let [job] = jobs {
        return Ok(vec![session.kill(job.clone(), kill).await?]);
    }
    Ok(session.kill_all(jobs.to_vec(), kill).await?.jobs)
}
