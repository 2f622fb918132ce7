//! `jobwarden start`: a job in the background.

use std::time::Duration;

use clap::Args;
use jobwarden::{Cursor, JobSpec, Read, Report, Size, Wait};

use super::conditions::Conditions;
use super::exit::{self, Outcome, SUCCESS};
use super::job_options::JobOptions;
use super::settings::Settings;
use super::units::parse_duration;
use super::{describe, json, output, reach, spinner};

/// How much of its output is shown when a job does not get ready.
const LAST_LINES: usize = 20;

const EXAMPLES: &str = "\
Examples:
  jobwarden start --name web --until-port 8000 'python3 -m http.server'
  jobwarden start --name web --replace --until 'ready in' --wait 1m 'npm run dev'
  jobwarden start --name api --after db --restart 5 --until-ok 'curl -fs localhost:8000' ./api
  jobwarden wait $(jobwarden start --commands --parallel 2 'make a' 'make b' 'make c')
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
    /// Wait until this command, run beside the job, exits with 0
    #[arg(long, value_name = "COMMAND")]
    until_ok: Option<String>,
    /// Start it again after it fails by itself, up to this many times
    #[arg(long, value_name = "N", default_value_t = 0)]
    restart: u32,
    /// Start a job for each COMMAND, and print all their ids
    #[arg(long, conflicts_with = "argv")]
    commands: bool,
    /// Wait at most this long, then leave the job running
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Print the fields of job_start
    #[arg(long)]
    json: bool,
}

impl Start {
    pub async fn execute(mut self, settings: &Settings) -> Outcome {
        self.conditions.until_ok = self.until_ok.take();
        self.conditions.until_own_port = self.job.port && self.wait.is_some();
        let waits = self.conditions.are_given() || self.wait.is_some();
        let limit = if waits { self.wait } else { Some(Duration::ZERO) };
        let mut wait = self.conditions.wait(limit)?.from(Cursor::START);
        // So that an alert counts even if it comes between the start and the wait.
        wait.until_ready = self.conditions.are_given();
        if self.commands {
            return self.start_batch(settings, wait).await;
        }
        let spec = self.fill_in(self.job.spec(settings, Size::default())?);
        let session = reach::launching(settings).await?;
        // The start takes the conditions, which then say when the job is ready.
        let started = session
            .run(
                spec,
                Wait::secs(0).max_bytes(0).with_condition(wait.condition()).peek().ignore_input(),
            )
            .await?;
        let job = session.job(started.job.id).await?;
        started.notes.iter().for_each(output::note);
        if !self.json {
            // Before the wait, so that whoever interrupts it knows what is left running.
            output::print(format!("{}\n", job.id()))?;
            started.job.port.iter().for_each(|port| output::note(format!("its port is {port}")));
            if !waits {
                return Ok(SUCCESS);
            }
        }
        let wait = job.wait(json::with_output(wait, self.json));
        let mut report = spinner::during(&format!("waiting for {}", job.id()), wait).await?;
        report.notes.retain(|note| !started.notes.contains(note));
        let code = self.judge(&report);
        report.notes.extend(started.notes);
        if self.json {
            json::print(json::started(&report))?;
        } else if code != SUCCESS {
            let _ = output::print_to_stderr(output::as_lines(
                job.read(Read::tail(LAST_LINES).peek()).await?.output(),
            ));
        }
        Ok(code)
    }

    /// With `--wait` and no condition, a job that has ended in that time gives the exit code.
    fn judge(&self, report: &Report) -> i32 {
        let job = &report.job;
        let has_failed = self.wait.is_some() && job.status.has_ended() && !job.success();
        if self.conditions.are_given() || !has_failed {
            return self.conditions.judge(report);
        }
        output::note(format!("{} has ended: {}", describe::label(job), describe::state(job)));
        exit::of_job(job)
    }

    fn fill_in(&self, mut spec: JobSpec) -> JobSpec {
        spec.stdin = self.stdin;
        spec.split = self.split;
        spec.restart(self.restart)
    }

    async fn start_batch(&self, settings: &Settings, wait: Wait) -> Outcome {
        let specs = self.job.batch(settings)?.into_iter().map(|spec| self.fill_in(spec));
        let session = reach::launching(settings).await?;
        let started = session
            .run_all(
                specs,
                self.job.parallel,
                Wait::secs(0).max_bytes(0).with_condition(wait.condition()).peek(),
            )
            .await?;
        started.notes.iter().for_each(output::note);
        let ids: Vec<_> = started.jobs.iter().map(|report| report.job.id).collect();
        if !self.json {
            output::print(ids.iter().map(|id| format!("{id}\n")).collect::<String>())?;
        }
        let wait = session.wait_all(ids, json::with_output(wait, self.json));
        let mut reports = spinner::during("waiting for the batch", wait).await?;
        reports.notes.extend(started.notes);
        if self.json {
            json::print(jobwarden::tools::fields::reports(&reports))?;
        }
        let codes = reports.jobs.iter().map(|report| self.judge(report));
        Ok(codes.max().unwrap_or(SUCCESS))
    }
}
