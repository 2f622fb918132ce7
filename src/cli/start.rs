//! `jobwarden start`: a job in the background.

use std::time::Duration;

use clap::Args;
use jobwarden::{Cursor, Read, Size};

use super::conditions::Conditions;
use super::exit::{Outcome, SUCCESS};
use super::job_options::JobOptions;
use super::settings::Settings;
use super::units::parse_duration;
use super::{json, output, reach, spinner};

/// How much of its output is shown when a job does not get ready.
const LAST_LINES: usize = 20;

const EXAMPLES: &str = "\
Examples:
  jobwarden start --name web --until-port 8000 'python3 -m http.server'
  jobwarden start --name web --replace --until 'ready in' --wait 1m 'npm run dev'
  job=$(jobwarden start --pty -- python3)

With an --until flag, the exit code is 0 only if the condition was met.";

/// Start a command in the background, and print the job's id
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
#[command(
    override_usage = "jobwarden start [OPTIONS] COMMAND\n       jobwarden start [OPTIONS] -- PROGRAM [ARG]..."
)]
pub struct Start {
    #[command(flatten)]
    job: JobOptions,
    /// Keep a stdin open for `send` and `attach`
    #[arg(long)]
    stdin: bool,
    /// Keep stdout and stderr apart
    #[arg(long, conflicts_with = "pty")]
    split: bool,
    #[command(flatten)]
    conditions: Conditions,
    /// Wait at most this long, then leave the job running
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Print the fields of job_start
    #[arg(long)]
    json: bool,
}

impl Start {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut spec = self.job.spec(settings, Size::default())?;
        (spec.stdin, spec.split) = (self.stdin, self.split);
        let waits = self.conditions.are_given() || self.wait.is_some();
        let limit = if waits { self.wait } else { Some(Duration::ZERO) };
        let wait = self.conditions.wait(limit)?.from(Cursor::START);

        let job = reach::launching(settings).await?.start(spec).await?;
        job.notes().iter().for_each(output::note);
        if !self.json {
            // Before the wait, so that whoever interrupts it knows what is left running.
            output::print(format!("{}\n", job.id()))?;
            if !waits {
                return Ok(SUCCESS);
            }
        }
        let wait = job.wait(json::with_output(wait, self.json));
        let report = spinner::during(&format!("waiting for {}", job.id()), wait).await?;
        let code = self.conditions.judge(&report);
        if self.json {
            json::print(json::started(&report))?;
        } else if code != SUCCESS {
            let _ = output::print_to_stderr(output::as_lines(
                job.read(Read::tail(LAST_LINES).peek()).await?.output(),
            ));
        }
        Ok(code)
    }
}
