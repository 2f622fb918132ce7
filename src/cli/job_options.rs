//! The flags that describe a job, for `run` and `start`.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use jobwarden::{Encoding, JobSpec, Queue, Size};

use super::exit::{Failure, Outcome};
use super::settings::Settings;
use super::units::{parse_duration, parse_size};

#[derive(Debug, Args)]
pub struct JobOptions {
    /// One string for the shell
    #[arg(value_name = "COMMAND", required_unless_present = "argv", conflicts_with = "argv")]
    script: Vec<String>,
    /// A program and its arguments, run with no shell
    #[arg(last = true, value_name = "PROGRAM")]
    argv: Vec<OsString>,
    /// A name to address the job by
    #[arg(long)]
    name: Option<String>,
    /// First end the job of that name
    #[arg(long, requires = "name")]
    replace: bool,
    /// The directory to run in
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Set a variable; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Take variables from this file of NAME=VALUE lines, relative to the job's directory
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// Start the session's later commands from the directory and variables that this one ends with
    #[arg(long, conflicts_with = "argv")]
    pub persist: bool,
    /// Ignore what earlier commands persisted
    #[arg(long)]
    fresh: bool,
    /// Start only once this job has exited with 0 or is ready; may be repeated
    #[arg(long, value_name = "JOB")]
    after: Vec<String>,
    /// Give it a free TCP port in $PORT; it is ready when it listens there
    #[arg(long)]
    pub port: bool,
    /// Wait for a place in this queue of the session
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// How many jobs of the queue, or of --commands, run at a time [default: 1, or all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub parallel: Option<u32>,
    /// Wait for one of the home's --max-heavy places, which all sessions share
    #[arg(long)]
    heavy: bool,
    /// Tell the agent of each line that matches this regular expression
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    alert: Option<String>,
    /// Run on a terminal
    #[arg(long)]
    pub pty: bool,
    /// The terminal's width
    #[arg(long, requires = "pty", value_name = "N")]
    cols: Option<u64>,
    /// The terminal's height
    #[arg(long, requires = "pty", value_name = "N")]
    rows: Option<u64>,
    /// What the job writes, if not UTF-8, such as gbk, shift_jis or utf-16le
    #[arg(long, value_name = "LABEL")]
    encoding: Option<Encoding>,
    /// End the job after this long, such as 90s or 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The time between the first signal and KILL [default: 2s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    grace: Option<Duration>,
    /// End the job when its processes hold more than this, such as 512MiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// Let go of what outlives the command, such as a browser
    #[arg(long)]
    release: bool,
}

impl JobOptions {
    pub fn has_fixed_size(&self) -> bool {
        self.cols.or(self.rows).is_some()
    }

    /// `size` is the terminal's, where the flags give none.
    pub fn spec(&self, settings: &Settings, size: Size) -> Outcome<JobSpec> {
        let spec = match &self.script[..] {
            [] => JobSpec::argv(&self.argv),
            [script] => JobSpec::shell(script),
            words => {
                let words = words.join(" ");
                return Err(Failure::usage(format!(
                    "COMMAND is one string: quote it ('{words:.200}'), or put -- before it to run it with no shell"
                )));
            }
        };
        self.fill_in(spec, settings, size, false)
    }

    /// A job for each COMMAND.
    pub fn batch(&self, settings: &Settings) -> Outcome<Vec<JobSpec>> {
        let of_batch = |(script, number): (&String, usize)| {
            let mut spec = self.fill_in(JobSpec::shell(script), settings, Size::default(), true)?;
            spec.name = spec.name.map(|name| format!("{name}-{number}"));
            Ok(spec)
        };
        self.script.iter().zip(1..).map(of_batch).collect()
    }

    fn fill_in(
        &self,
        mut spec: JobSpec,
        settings: &Settings,
        size: Size,
        is_batch: bool,
    ) -> Outcome<JobSpec> {
        (spec.name, spec.replace, spec.release) = (self.name.clone(), self.replace, self.release);
        spec.persist = self.persist;
        spec.encoding = self.encoding;
        spec.fresh = self.fresh;
        spec.port = self.port;
        spec.heavy = self.heavy;
        spec.after = self.after.iter().map(|job| job.as_str().into()).collect();
        spec.alert.clone_from(&self.alert);
        spec.queue = self.queue.as_ref().map(Queue::new);
        match &mut spec.queue {
            Some(queue) => queue.parallel = self.parallel,
            None if self.parallel.is_some() && !is_batch => {
                return Err(Failure::usage("--parallel needs --queue or --commands"));
            }
            None => {}
        }
        spec.cwd = self.cwd.as_deref().map(|cwd| from_here(cwd, settings).into());
        spec.env = self.env.iter().map(|pair| assignment(pair)).collect::<Outcome<_>>()?;
        spec.env_file = self.env_file.clone().map(Into::into);
        // Zero is "never", whatever default the session's server was started with.
        spec.timeout = Some(self.timeout.or(settings.default_timeout).unwrap_or_default());
        spec.grace = self.grace.unwrap_or(spec.grace);
        spec.max_memory = self.max_memory.filter(|bytes| *bytes > 0);
        if self.pty {
            let cols = self.cols.unwrap_or(size.cols().into());
            spec.pty = Some(Size::new(cols, self.rows.unwrap_or(size.rows().into()))?);
        }
        spec.validate()?;
        Ok(spec)
    }
}

/// A person's path starts from their own directory, whatever has been persisted. On another machine
/// they have none.
pub fn from_here(path: &Path, settings: &Settings) -> PathBuf {
    let is_here = !settings.is_far() && !path.starts_with("~");
    is_here.then(|| std::path::absolute(path).ok()).flatten().unwrap_or_else(|| path.into())
}

pub fn assignment(pair: &OsStr) -> Outcome<(OsString, OsString)> {
    let parts = pair.as_encoded_bytes().splitn(2, |byte| *byte == b'=');
    let mut parts = parts.map(|part| jobwarden_core::os_text::os_string(part.to_vec()));
    match (parts.next(), parts.next()) {
        (Some(name), Some(value)) => Ok((name, value)),
        _ => Err(Failure::usage(format!("--env {pair:?} has no value: write NAME=value"))),
    }
}
