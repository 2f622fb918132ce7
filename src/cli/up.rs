//! `jobwarden up`: the stack of a Procfile or a `jobwarden.toml`.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use clap::Args;
use jobwarden::{
    JobInfo, JobRef, JobSpec, Kill, List, Read, Reason, Report, Reports, Session, Signal, Wait,
};

use super::exit::{self, Failure, Outcome, SUCCESS, TIMED_OUT, UNMET};
use super::job_options::from_here;
use super::settings::Settings;
use super::signals::{ENDINGS, Signals};
use super::table::{self, Cell};
use super::units::parse_duration;
use super::{describe, json, logs, output, reach, spinner};

/// How much of its output is shown when a job does not come up.
const LAST_LINES: usize = 20;
/// How long a job that nothing can be awaited of is watched, in case it fails at once.
const BRIEF_LOOK: Duration = Duration::from_secs(1);
/// How long the last output of a stack that has been ended may wait for a slow reader.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  jobwarden up
  jobwarden up Procfile.dev
  jobwarden up --detach --wait 2m && npm run e2e

Ctrl+C ends the jobs in reverse order. A second one sends KILL.";

/// Bring up the jobs of a Procfile or a jobwarden.toml, and show their merged logs
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Up {
    /// The stack's file, or a directory that has one
    #[arg(default_value = ".")]
    file: PathBuf,
    /// Return when the stack is ready, print each job's port, and leave it running
    #[arg(short, long)]
    detach: bool,
    /// Wait at most this long, then leave the stack running
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "detach")]
    wait: Option<Duration>,
    /// Print the fields of job_start
    #[arg(long, requires = "detach")]
    json: bool,
}

impl Up {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let file = from_here(&self.file, settings);
        if self.detach {
            return self.detached(&reach::launching(settings).await?, &file).await;
        }
        let mut signals = Signals::catch(ENDINGS)?;
        let held = tokio::select! {
            held = reach::hold(settings, "up") => held?,
            signal = signals.next() => return Ok(exit::of_signal(signal)),
        };
        let outcome = in_foreground(&held.session, &file, signals).await;
        held.release().await;
        match outcome {
            Err(Failure::ClosedPipe) => Ok(exit::of_signal(Signal::Pipe)),
            outcome => outcome,
        }
    }

    async fn detached(&self, session: &Session, file: &Path) -> Outcome {
        let (specs, started) = start(session, file).await?;
        let awaited: Vec<bool> = specs.iter().map(|spec| is_awaited(spec, &specs)).collect();
        let limit = self.wait.unwrap_or(Duration::MAX);
        let wait = |limit| Wait::up_to(limit).until_ready().max_bytes(0).peek();
        let mut ids: Vec<_> = started.jobs.iter().map(|report| report.job.id).collect();

        let places: Vec<usize> = (0..ids.len()).filter(|at| awaited[*at]).collect();
        let mut look = BRIEF_LOOK.min(limit);
        if !places.is_empty() {
            let waiting = session.wait_all(places.iter().map(|at| ids[*at]), wait(limit));
            let up = spinner::during("waiting for the stack", waiting).await?;
            // A job that has been restarted meanwhile has the row of its next run.
            places.iter().zip(&up.jobs).for_each(|(at, report)| ids[*at] = report.job.id);
            if !up.jobs.iter().all(|report| code_of(report, true) == SUCCESS) {
                look = Duration::ZERO;
            }
        }
        let mut reports = session.wait_all(ids, json::with_output(wait(look), self.json)).await?;
        reports.notes.extend(started.notes);

        if self.json {
            json::print(jobwarden::tools::fields::reports(&reports))?;
        } else {
            table::print(
                ["JOB", "NAME", "PORT", "STATUS"],
                reports.jobs.iter().map(row).collect(),
            )?;
        }
        let mut first_failure = None;
        for (report, is_awaited) in reports.jobs.iter().zip(awaited) {
            let code = code_of(report, is_awaited);
            if code != SUCCESS {
                first_failure.get_or_insert(code);
                explain(session, report).await?;
            }
        }
        Ok(first_failure.unwrap_or(SUCCESS))
    }
}

/// Starts what is not running yet, and gives the file's jobs with a report for each.
async fn start(session: &Session, file: &Path) -> Outcome<(Vec<JobSpec>, Reports)> {
    let specs = session.read_stack(file).await?;
    let started = session.run_all(specs.clone(), None, Wait::secs(0).max_bytes(0).peek()).await?;
    started.notes.iter().for_each(output::note);
    Ok((specs, started))
}

/// A job that has no condition, and that no other comes after, may be meant to go on for ever.
fn is_awaited(spec: &JobSpec, stack: &[JobSpec]) -> bool {
    let name = JobRef::Name(spec.name.clone().unwrap_or_default());
    spec.port || !spec.ready.is_empty() || stack.iter().any(|other| other.after.contains(&name))
}

fn code_of(Report { job, reason, .. }: &Report, is_awaited: bool) -> i32 {
    match reason {
        _ if job.status.has_ended() && !job.success() => exit::of_job(job),
        _ if !is_awaited || job.ready => SUCCESS,
        Some(Reason::Deadline) => TIMED_OUT,
        _ if job.success() => SUCCESS,
        _ => UNMET,
    }
}

fn row(Report { job, .. }: &Report) -> [Cell; 4] {
    let port = job.port.map(|port| port.to_string()).unwrap_or_default();
    let state = Cell(describe::state(job), describe::style(job));
    [job.id.into(), describe::name(job).into(), port.into(), state]
}

async fn explain(session: &Session, Report { job, notes, .. }: &Report) -> Outcome<()> {
    output::note(format!("{} has not come up: {}", describe::label(job), describe::state(job)));
    let detail = job.detail.iter().filter(|_| job.status.has_ended());
    detail.chain(&job.last_alert).chain(notes).for_each(output::note);
    let tail = session.read(job.id, Read::tail(LAST_LINES).peek()).await?;
    output::print_to_stderr(output::as_lines(tail.output()))
}

/// Shows the stack's logs until all its jobs have ended, or a signal has ended them.
async fn in_foreground(session: &Session, file: &Path, mut signals: Signals) -> Outcome {
    let (_, started) = tokio::select! {
        started = start(session, file) => started?,
        signal = signals.next() => return Ok(exit::of_signal(signal)),
    };
    let mut followed = Vec::new();
    for Report { job, .. } in started.jobs {
        if let Some(port) = job.port {
            output::note(format!("{} has the port {port}", describe::label(&job)));
        }
        followed.push((session.job(job.id).await?, job));
    }
    let stack = followed.first().and_then(|(_, job)| job.stack.clone());
    let mut showing = pin!(logs::follow_stack(followed));
    let signal = tokio::select! {
        shown = &mut showing => {
            if shown.is_err() {
                end(session, stack.as_deref(), Signal::Term).await?;
            }
            let failure = shown?.into_iter().find(|job| !job.success());
            return Ok(failure.map_or(SUCCESS, |job| exit::of_job(&job)));
        }
        signal = signals.next() => signal,
    };

    output::note("ending the stack; press Ctrl+C again to send KILL");
    let mut ending = pin!(async {
        tokio::select! {
            ended = end(session, stack.as_deref(), Signal::Term) => ended,
            _ = signals.next() => end(session, stack.as_deref(), Signal::Kill).await,
        }
    });
    tokio::select! {
        biased;
        ended = &mut ending => {
            ended?;
            let _ = tokio::time::timeout(LAST_OUTPUT, showing).await;
        }
        _ = &mut showing => ending.await?,
    }
    Ok(exit::of_signal(signal))
}

/// Ends the stack's jobs together, so that each goes after those that came after it.
async fn end(session: &Session, stack: Option<&Path>, signal: Signal) -> Outcome<()> {
    let is_up = |job: &&JobInfo| job.stack.as_deref() == stack && job.is_alive();
    let listing = session.list(List::default()).await?;
    let ids: Vec<_> = listing.jobs.iter().filter(is_up).map(|job| job.id).collect();
    if !ids.is_empty() {
        let kill = Kill::default().signal(signal).reason("jobwarden up was ended");
        session.kill_all(ids, kill.max_bytes(0).peek()).await?;
    }
    Ok(())
}
