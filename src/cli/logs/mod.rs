//! `jobwarden logs`: a job's output.

mod lines;
mod merged;
mod runs;

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jobwarden::{Cursor, Job, JobInfo, JobRef, RawPage, Read, Result, Stream};
use jobwarden_core::MAX_OUTPUT_BYTES;
use jobwarden_core::text::Pattern;

use tokio::time::Instant;

use super::exit::{Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::{describe, json, lookup, output};
use lines::Lines;
use runs::{Runs, Step};

/// How long a follower waits to be shown a line that has no end yet, such as a prompt or a progress bar.
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const BACKWARD_STEP: u64 = 64 << 10;

const EXAMPLES: &str = "\
Examples:
  jobwarden logs -f --tail 20 web
  jobwarden logs -f db api web
  jobwarden logs --grep '(?i)error' --context 3 build
  jobwarden logs --raw j7 > dump.bin

Reading here never moves the agent's read cursor.";

/// Print a job's output, cleaned of escape sequences and redraws
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Logs {
    /// An id, a name or a uuid. Several are merged by time
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Go on printing until the job has no process left, and follow a name across restarts
    #[arg(short, long)]
    follow: bool,
    /// Start this many lines before the end
    #[arg(short = 'n', long, value_name = "LINES", conflicts_with = "cursor")]
    tail: Option<usize>,
    /// Start at this offset in the raw log
    #[arg(long, value_name = "OFFSET")]
    cursor: Option<u64>,
    /// Only the lines that match this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Also this many lines around each match
    #[arg(short = 'C', long, value_name = "LINES", requires = "grep")]
    #[arg(conflicts_with_all = ["follow", "timestamps"])]
    context: Option<usize>,
    /// Begin each line with the time that it arrived
    #[arg(short, long)]
    timestamps: bool,
    /// Only one stream of a job that was started with --split
    #[arg(long, value_parser = PossibleValuesParser::new(["stdout", "stderr"]).map(stream_named))]
    stream: Option<Stream>,
    /// The bytes as the job wrote them
    #[arg(long, conflicts_with_all = ["grep", "timestamps"])]
    raw: bool,
    /// Print the fields of job_read, a line for each page of 1 MiB
    #[arg(long, conflicts_with_all = ["follow", "timestamps", "raw"])]
    json: bool,
}

impl Logs {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let pattern = self.grep.as_deref().map(Pattern::new).transpose()?;
        let [given] = &self.jobs[..] else { return self.merge(settings, pattern).await };
        let (job, info, from) = self.open(settings, given).await?;
        if self.json || (pattern.is_some() && !self.follow && !self.timestamps) {
            self.print_pages(&job, from, info.bytes).await?;
        } else {
            let lines = Lines::new(pattern, self.timestamps, std::io::stdout().is_terminal());
            let runs = Runs::new(job, info.name.filter(|_| self.follow && is_name(given)), from);
            self.print_stream(runs, from, info.bytes, lines).await?;
        }
        info.log_error.iter().for_each(output::note);
        Ok(SUCCESS)
    }

    async fn merge(&self, settings: &Settings, pattern: Option<Pattern>) -> Outcome {
        if self.json || self.raw || self.cursor.is_some() || self.context.is_some() {
            return Err(Failure::usage(
                "--json, --raw, --cursor and --context take one job at a time",
            ));
        }
        let mut parts = Vec::new();
        for given in &self.jobs {
            let (job, info, from) = self.open(settings, given).await?;
            let lines = Lines::new(pattern.clone(), self.timestamps, false);
            info.log_error.iter().for_each(output::note);
            parts.push(merged::Part::new(job, info.name, from, info.bytes, lines));
        }
        let follow = self.follow.then(|| self.jobs.iter().map(|given| is_name(given)).collect());
        merged::print(&mut parts, self.stream, follow, pattern.as_ref()).await?;
        Ok(SUCCESS)
    }

    /// The job, how it stands, and where to begin.
    async fn open(&self, settings: &Settings, job: &str) -> Outcome<(Job, JobInfo, Cursor)> {
        let job = lookup::job(settings, job).await?;
        // A read knows what the log lacks, which the job's status does not.
        let info = job.read_raw(Cursor::START, 1).await?.job;
        if self.stream.is_some() && !info.split {
            return Err(Failure::usage(format!(
                "{} has one stream: start a job with --split to get two",
                info.id
            )));
        }
        let from = match self.tail {
            Some(lines) => start_of_tail(&job, info.bytes, lines, self.stream).await?,
            None => Cursor::new(self.cursor.unwrap_or(0)),
        };
        Ok((job, info, from))
    }

    /// Has the session do the work, so that a search does not carry the whole log here.
    async fn print_pages(&self, job: &Job, mut from: Cursor, end: u64) -> Outcome<()> {
        loop {
            let mut read = match &self.grep {
                Some(pattern) => Read::grep(pattern, self.context.unwrap_or(0), from),
                None => Read::page(from),
            };
            read.stream = self.stream;
            let report = job.read(read.max_bytes(MAX_OUTPUT_BYTES).peek()).await?;
            if self.json {
                json::print(json::report(&report))?;
            } else {
                note_gap(report.text.skipped, &report.job);
                output::print(output::as_lines(report.output()))?;
            }
            if !report.text.more || report.text.cursor.offset() >= end {
                return Ok(());
            }
            from = report.text.cursor;
        }
    }

    async fn print_stream(
        &self,
        mut runs: Runs,
        from: Cursor,
        end: u64,
        mut lines: Lines,
    ) -> Outcome<()> {
        let (mut at, mut redraw_at) = (from.offset(), None);
        // Without `--follow`, a job that writes faster than this prints must not keep it going.
        while self.follow || at < end {
            let step = match redraw_at {
                Some(time) if Instant::now() >= time => None,
                Some(time) => tokio::time::timeout_at(time, runs.next()).await.ok(),
                None => Some(runs.next().await),
            };
            match step.transpose()? {
                None => {
                    output::print(lines.unfinished())?;
                    redraw_at = None;
                }
                Some(Some(Step::Page(page))) => {
                    at = page.next.offset();
                    self.print_page(*page, &mut lines)?;
                    if self.follow {
                        redraw_at.get_or_insert(Instant::now() + REDRAW_EVERY);
                    }
                }
                Some(Some(Step::NextRun(id))) => {
                    output::print(output::as_lines(&lines.finish()))?;
                    output::note(format!("started again as {id}"));
                }
                Some(None) => break,
            }
        }
        output::print(lines.finish())
    }

    fn print_page(&self, page: RawPage, lines: &mut Lines) -> Outcome<()> {
        if page.skipped > 0 {
            output::print(output::as_lines(&lines.finish()))?;
            note_gap(page.skipped, &page.job);
        }
        let chunks =
            page.chunks.iter().filter(|chunk| self.stream.is_none_or(|only| only == chunk.stream));
        if self.raw {
            output::print(chunks.map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat())
        } else {
            output::print(
                chunks.map(|chunk| lines.push(&chunk.bytes, chunk.time)).collect::<String>(),
            )
        }
    }
}

fn stream_named(name: String) -> Stream {
    if name == "stderr" { Stream::Stderr } else { Stream::Stdout }
}

/// Prints the merged output of a stack's jobs, across their restarts, and says how each run ends. Gives
/// the last run of each.
pub async fn follow_stack(jobs: Vec<(Job, JobInfo)>) -> Outcome<Vec<JobInfo>> {
    let part = |(job, info): (Job, JobInfo)| {
        let lines = Lines::new(None, false, false);
        merged::Part::new(job, info.name, Cursor::START, info.bytes, lines).showing_ends()
    };
    let mut parts: Vec<_> = jobs.into_iter().map(part).collect();
    let by_name = vec![true; parts.len()];
    merged::print(&mut parts, None, Some(by_name), None).await?;
    Ok(parts.into_iter().filter_map(|part| part.ended).collect())
}

fn is_name(job: &str) -> bool {
    matches!(JobRef::from(job), JobRef::Name(_))
}

fn note_gap(skipped: u64, job: &jobwarden::JobInfo) {
    if skipped > 0 {
        let cause = jobwarden_core::text::gap_cause(job.log_error.as_deref());
        let cause = cause.replacen(' ', " here ", 1);
        output::note(format!("{} of output were {cause}", describe::size(skipped)));
    }
}

/// Where the last `lines` lines before `end` begin, at a cost that follows their size.
pub async fn start_of_tail(
    job: &Job,
    mut end: u64,
    lines: usize,
    only: Option<Stream>,
) -> Result<Cursor> {
    let (mut wanted, mut is_last_byte) = (lines, true);
    while end > 0 && wanted > 0 {
        let start = end.saturating_sub(BACKWARD_STEP);
        let page = job.read_raw(Cursor::new(start), (end - start) as usize).await?;
        let chunks =
            page.chunks.iter().rev().filter(|chunk| only.is_none_or(|only| only == chunk.stream));
        for chunk in chunks {
            let placed = chunk
                .bytes
                .iter()
                .enumerate()
                .map(|(at, byte)| (chunk.at.offset() + at as u64, byte));
            for (at, byte) in placed.rev().filter(|(at, _)| *at < end) {
                // The newline that ends the log begins no line.
                wanted -= usize::from(!std::mem::take(&mut is_last_byte) && *byte == b'\n');
                if wanted == 0 {
                    return Ok(Cursor::new(at + 1));
                }
            }
        }
        end = start;
        if page.skipped > 0 {
            return start_of_gap(job, start).await;
        }
    }
    Ok(Cursor::new(end))
}

/// Where the dropped bytes around `inside` begin. A read from there is told their true number.
async fn start_of_gap(job: &Job, mut inside: u64) -> Result<Cursor> {
    let mut least = 0;
    while least < inside {
        let middle = least.midpoint(inside);
        if job.read_raw(Cursor::new(middle), 1).await?.skipped > 0 {
            inside = middle;
        } else {
            least = middle + 1;
        }
    }
    Ok(Cursor::new(inside))
}
