//! `jobwarden wait`: until jobs end, or meet a condition.

use std::time::Duration;

use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jobwarden::{Cursor, Job, Read, Reason, Report};

use super::conditions::Conditions;
use super::exit::{self, Outcome, SUCCESS, TIMED_OUT};
use super::settings::Settings;
use super::units::parse_duration;
use super::{describe, json, lookup, output, spinner};

const EXAMPLES: &str = "\
Examples:
  jobwarden wait build tests && echo both passed
  jobwarden wait --timeout 30s --until 'Listening on' web

The exit code is that of the first job named that did not succeed, or 124 if the time ran out.";

/// Wait for jobs to end, and exit as they did
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Wait {
    /// An id, a name or a uuid
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Return with the first job, not with the last
    #[arg(long)]
    any: bool,
    /// Return with the last job, which is the default
    #[arg(long, conflicts_with = "any")]
    all: bool,
    /// Give up after this long, and leave the jobs running
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    conditions: Conditions,
    /// Wait for a line that matches, and print every line that does
    #[arg(long, value_name = "REGEX", conflicts_with = "until", allow_hyphen_values = true)]
    grep: Option<String>,
    /// With --grep, lines around each match
    #[arg(short = 'C', long, value_name = "LINES", requires = "grep", default_value_t = 0)]
    context: usize,
    /// Where in the log --until starts looking
    #[arg(long, default_value_t = 0, value_name = "OFFSET")]
    cursor: u64,
    /// Print the fields of job_wait, a line for each job
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub async fn execute(mut self, settings: &Settings) -> Outcome {
        self.conditions.until = self.conditions.until.take().or(self.grep.clone());
        let wait = self.conditions.wait(self.timeout)?.from(Cursor::new(self.cursor));
        let wait = json::with_output(wait.ignore_input(), self.json);
        let mut waits = FuturesUnordered::new();
        for (place, job) in self.jobs.iter().enumerate() {
            let lines =
                self.grep.clone().map(|it| Read::grep(it, self.context, Cursor::new(self.cursor)));
            let (job, wait) = (lookup::job(settings, job).await?, wait.clone());
            waits.push(async move { (place, Self::wait(&job, wait, lines).await) });
        }
        let gather = async {
            let mut reports = Vec::new();
            while let Some((place, report)) = waits.next().await {
                let report = report?;
                if self.any && report.reason != Some(Reason::Deadline) {
                    return Ok(vec![(place, report)]);
                }
                reports.push((place, report));
            }
            Outcome::Ok(reports)
        };
        let what = format!("waiting for {}", jobwarden_core::text::inert(&self.jobs.join(", ")));
        let mut reports = spinner::during(&what, gather).await?;
        reports.sort_by_key(|(place, _)| *place);

        let codes: Vec<i32> = reports.iter().map(|(_, report)| self.judge(report)).collect();
        let printed = reports.iter().try_for_each(|(_, report)| self.print(report));
        // A reader that has gone must not turn a failed job into a success.
        codes.into_iter().find(|code| *code != SUCCESS).map_or(printed.map(|()| SUCCESS), Ok)
    }

    /// With `lines`, the report has those in place of the new output.
    async fn wait(
        job: &Job,
        wait: jobwarden::Wait,
        lines: Option<Read>,
    ) -> jobwarden::Result<Report> {
        let mut report = job.wait(wait).await?;
        if let Some(lines) = lines {
            report.text = job.read(lines.max_bytes(usize::MAX).peek()).await?.text;
        }
        Ok(report)
    }

    fn judge(&self, report: &Report) -> i32 {
        let (job, label) = (&report.job, describe::label(&report.job));
        if self.conditions.are_given() {
            return self.conditions.judge(report);
        }
        if !job.status.has_ended() {
            output::note(format!(
                "the time ran out, and {label} is still {}",
                describe::state(job)
            ));
            report.notes.iter().chain(&report.activity).for_each(output::note);
            return TIMED_OUT;
        }
        if let Some(detail) = &job.detail {
            output::note(format!("{label}: {detail}"));
        }
        exit::of_job(job)
    }

    fn print(&self, report: &Report) -> Outcome<()> {
        match &report.matched {
            _ if self.json => json::print(json::report(report)),
            _ if self.grep.is_some() => output::print(output::as_lines(report.output())),
            Some(line) => output::print(output::as_lines(line)),
            None if self.any && report.reason != Some(Reason::Deadline) => {
                output::print(format!("{}\n", report.job.id))
            }
            None => Ok(()),
        }
    }
}
