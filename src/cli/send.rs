//! `jobwarden send`: input for a job, and its answer.

use std::ffi::OsString;
use std::io::Read as _;
use std::time::Duration;

use clap::{ArgGroup, Args};
use jobwarden::{Cursor, ErrorKind, Input, Key, Read, Signal};
use jobwarden_core::{MAX_OUTPUT_BYTES, MAX_SEND_BYTES};

use super::conditions::Conditions;
use super::exit::{Failure, Outcome};
use super::settings::Settings;
use super::units::parse_duration;
use super::{json, lookup, output, spinner};

const USUAL_WAIT: Duration = Duration::from_secs(5);
/// The silence that ends an answer, when nothing else is waited for.
const USUAL_QUIET: Duration = Duration::from_millis(500);

const EXAMPLES: &str = "\
Examples:
  jobwarden send repl '6 * 7' --key Enter
  jobwarden send repl --key Ctrl+C
  jobwarden send db --stdin --eof < dump.sql
  jobwarden send web --signal HUP --until reloaded

TEXT goes as it is, with no newline added.";

/// Send text, keys or a signal to a job, and print its answer
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, override_usage = "jobwarden send [OPTIONS] JOB [TEXT]")]
#[command(group = ArgGroup::new("input").required(true).multiple(true))]
pub struct Send {
    /// An id, a name or a uuid
    job: String,
    /// The text to send
    #[arg(group = "input")]
    text: Option<OsString>,
    /// Take the text from stdin, which keeps it out of the process table
    #[arg(long, group = "input", conflicts_with = "text")]
    stdin: bool,
    /// A key to press after the text, such as Enter, Up or Ctrl+C; may be repeated
    #[arg(short, long = "key", value_name = "KEY", group = "input")]
    keys: Vec<Key>,
    /// End the job's input
    #[arg(long, group = "input")]
    eof: bool,
    /// Deliver a signal, such as HUP or STOP
    #[arg(short, long, group = "input")]
    signal: Option<Signal>,
    /// A new width for the terminal
    #[arg(long, value_name = "N", group = "input")]
    cols: Option<u64>,
    /// A new height for the terminal
    #[arg(long, value_name = "N", group = "input")]
    rows: Option<u64>,
    #[command(flatten)]
    conditions: Conditions,
    /// Wait at most this long [default: 5s, or no limit with an --until flag]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Print the fields of job_send
    #[arg(long)]
    json: bool,
}

impl Send {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let wait = match self.wait {
            None if !self.conditions.are_given() => {
                self.conditions.wait(Some(USUAL_WAIT))?.until_quiet(USUAL_QUIET)
            }
            limit => self.conditions.wait(limit)?,
        };
        let (job, input) = (lookup::job(settings, &self.job).await?, self.input()?);
        let before = job.status().await?;
        let mut report =
            spinner::during(&format!("waiting for {}", job.id()), job.send(input, wait)).await?;

        // The answer starts at the send, wherever the agent's read cursor is.
        if before.pty {
            report.screen =
                job.read(Read::screen().peek()).await?.screen.filter(|screen| screen.full_screen);
        }
        if report.screen.is_none() {
            let answer = Read::page(Cursor::new(before.bytes)).max_bytes(MAX_OUTPUT_BYTES);
            report.text = job.read(answer.peek()).await?.text;
        }
        let code = self.conditions.judge(&report);
        if self.json {
            json::print(json::report(&report))?;
        } else {
            let answer = report.screen.as_ref().map_or(report.output(), |screen| &screen.text);
            output::print(output::as_lines(answer))?;
            if report.text.more && report.screen.is_none() {
                output::note(format!(
                    "there is more: jobwarden logs {} --cursor {}",
                    job.id(),
                    report.text.cursor
                ));
            }
        }
        match report.sent {
            None => Ok(code),
            Some(sent) => Err(ErrorKind::Limit
                .error(format!("{} took only {sent} bytes in time, and the rest was dropped: give a longer --wait", job.id()))
                .into()),
        }
    }

    fn input(&self) -> Outcome<Input> {
        let mut input = Input::text(self.text.clone().unwrap_or_default().into_encoded_bytes());
        if self.stdin {
            // One byte past the limit is enough to be refused.
            let mut stdin = std::io::stdin().take(MAX_SEND_BYTES as u64 + 1);
            stdin.read_to_end(&mut input.text).map_err(Failure::of("stdin cannot be read"))?;
        }
        (input.keys, input.eof, input.signal) = (self.keys.clone(), self.eof, self.signal);
        (input.cols, input.rows) = (self.cols, self.rows);
        Ok(input)
    }
}
