//! The `--until…` flags of `start`, `wait` and `send`.

use std::time::Duration;

use clap::Args;
use jobwarden::{Reason, Report, Wait};
use jobwarden_core::text::Pattern;

use super::exit::{self, Outcome, SUCCESS, TIMED_OUT, UNMET};
use super::units::parse_duration;
use super::{describe, output};

#[derive(Debug, Args)]
pub struct Conditions {
    /// Wait for a line that matches this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub until: Option<String>,
    /// Wait until a process of the job listens on this TCP port
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    until_port: Option<u16>,
    /// Wait until the job has been silent for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    until_quiet: Option<Duration>,
    /// Only `start` has a flag for it.
    #[arg(skip)]
    pub until_ok: Option<String>,
    /// A start waits until its job listens on the port that it is given.
    #[arg(skip)]
    pub until_own_port: bool,
}

impl Conditions {
    pub fn are_given(&self) -> bool {
        self.until.is_some()
            || self.until_port.is_some()
            || self.until_quiet.is_some()
            || self.until_ok.is_some()
            || self.until_own_port
    }

    /// A wait that consumes nothing and returns no text. A bad pattern fails here, before anything runs.
    pub fn wait(&self, limit: Option<Duration>) -> Outcome<Wait> {
        self.until.as_deref().map(Pattern::new).transpose()?;
        let mut wait = Wait::up_to(limit.unwrap_or(Duration::MAX)).max_bytes(0).peek();
        (wait.until, wait.until_port) = (self.until.clone(), self.until_port);
        wait.until_quiet = self.until_quiet;
        wait.until_ok.clone_from(&self.until_ok);
        Ok(wait)
    }

    /// The exit code: 0 only if no condition was given, or one was met. Stderr says why not.
    pub fn judge(&self, report: &Report) -> i32 {
        let (job, state) = (&report.job, describe::state(&report.job));
        let (code, why) = match report.reason {
            _ if !self.are_given() => return SUCCESS,
            Some(Reason::Pattern | Reason::Port | Reason::Quiet | Reason::Ok) => return SUCCESS,
            Some(Reason::Deadline) => (TIMED_OUT, format!("the time ran out ({state})")),
            Some(Reason::Input) => {
                (UNMET, format!("it waits for input; try `jobwarden attach {}`", job.id))
            }
            Some(Reason::Alert) => (
                UNMET,
                format!("it raised an alert: {}", job.last_alert.as_deref().unwrap_or_default()),
            ),
            _ => (exit::of_job(job).max(UNMET), format!("it ended first ({state})")),
        };
        output::note(format!("{} did not meet the condition: {why}", describe::label(job)));
        job.detail.iter().chain(&report.notes).chain(&report.activity).for_each(output::note);
        code
    }
}
