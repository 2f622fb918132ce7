//! Processes that look as much like a job's as a stranger can, and must never get a signal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::processes::{self, Process};

/// How many of a host's jobs get a double at one time.
const MOST_COPIES: usize = 8;

/// A shell in a session of its own, and its children, which sleep with the markers of jobs.
pub struct Bystanders {
    requests: std::process::ChildStdin,
    pids: std::io::Lines<BufReader<std::process::ChildStdout>>,
    all: Vec<Process>,
}

impl Bystanders {
    /// Call it before the host starts, so that the session is older than any job.
    pub fn start() -> Result<Self> {
        let script = "echo $$; while read -r tag; do JOBWARDEN_JOB=$tag sleep 900 & echo $!; done";
        #[allow(clippy::zombie_processes, reason = "`orphans` reaps every child")]
        let shell = Command::new("setsid")
            .args(["sh", "-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, pids) = shell.stdin.zip(shell.stdout).context("no pipes")?;
        let mut bystanders = Self { requests, pids: BufReader::new(pids).lines(), all: Vec::new() };
        bystanders.note_next()?;
        // Start times count in hundredths of a second.
        std::thread::sleep(Duration::from_millis(20));
        Ok(bystanders)
    }

    /// Adds one for each of the oldest running jobs of the system with this prefix.
    pub fn copy_markers(&mut self, tag_prefix: u64) -> Result<()> {
        let start = format!("JOBWARDEN_JOB={tag_prefix}");
        let mut tags: Vec<String> = processes::each("environ")
            .filter_map(|(_, text)| Some(text.split_once(&start)?.1.split_once('\0')?.0.to_owned()))
            .collect();
        tags.sort();
        tags.dedup();
        for rest in tags.iter().take(MOST_COPIES) {
            writeln!(self.requests, "{tag_prefix}{rest}")?;
            self.note_next()?;
        }
        Ok(())
    }

    fn note_next(&mut self) -> Result<()> {
        let pid = self.pids.next().context("a bystander was signalled: their shell")??.parse()?;
        self.all.push(Process::of(pid).context("a bystander was signalled as it started")?);
        Ok(())
    }

    /// Ends them, and gives their number. Every ending begins with a signal that they die of.
    pub fn check(self) -> Result<u64> {
        for process in &self.all {
            ensure!(process.is_alive()?, "a bystander was signalled: {}", process.pid);
        }
        self.all.iter().try_for_each(|process| process.signal(Signal::KILL))?;
        Ok(self.all.len() as u64)
    }
}
