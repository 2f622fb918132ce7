//! `jobwarden restart`: starts a job again.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use jobwarden::{Reason, Wait};

use super::exit::{self, Outcome, SUCCESS};
use super::job_options::assignment;
use super::settings::Settings;
use super::units::parse_duration;
use super::{describe, json, lookup, output, spinner};

const EXAMPLES: &str = "\
Examples:
  jobwarden restart web
  jobwarden restart --wait 1m web && curl localhost:8000";

/// End a job, start it again as it was started, and print the new id
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Restart {
    /// An id, a name or a uuid
    job: String,
    /// Add a variable to those that it had; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Wait this long for the condition of its first start, or for its end
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Print the fields of job_start
    #[arg(long)]
    json: bool,
}

impl Restart {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let env = self.env.iter().map(|pair| assignment(pair)).collect::<Outcome<_>>()?;
        let job = lookup::job(settings, &self.job).await?;
        let wait = Wait::up_to(self.wait.unwrap_or_default()).max_bytes(0).peek();
        let again =
            job.session().restart_with_env(job.id(), env, json::with_output(wait, self.json));
        let report = spinner::during(&format!("restarting {}", job.id()), again).await?;
        if self.json {
            json::print(json::started(&report))?;
        } else {
            output::print(format!("{}\n", report.job.id))?;
            report.notes.iter().for_each(output::note);
        }
        let code = match report.reason {
            Some(Reason::Deadline) if self.wait.is_some() => exit::TIMED_OUT,
            Some(Reason::Exit) => exit::of_job(&report.job),
            Some(Reason::Alert) => exit::UNMET,
            _ => SUCCESS,
        };
        if code != SUCCESS {
            output::note(format!(
                "{} is {}",
                describe::label(&report.job),
                describe::state(&report.job)
            ));
        }
        Ok(code)
    }
}
