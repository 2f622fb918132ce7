//! What calls return.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::protocol::fields::{apply, reply};
use crate::terminal::Screen;
use crate::text::Text;
use crate::{Cursor, Exit, JobId, JobInfo, Status};

/// The answer to a wait, a read, a send or a kill.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The job, when the call returned.
    pub job: JobInfo,
    /// Why a wait returned.
    pub reason: Option<Reason>,
    /// The line that `until` matched.
    pub matched: Option<String>,
    /// The cleaned output, and where it lies in the log.
    pub text: Text,
    /// The screen: when asked for, and in place of new output while a full-screen program shows.
    pub screen: Option<Screen>,
    /// How many bytes of a send the job took, if that was not all.
    pub sent: Option<u64>,
    /// What else the caller should know about this call, as sentences.
    pub notes: Vec<String>,
    /// What a silent job was doing at the wait's deadline, as a sentence, where the system tells.
    pub activity: Option<String>,
    /// Up to ten other jobs whose end is news to this client. Empty for a call that only peeks.
    pub finished: Vec<Finished>,
    /// Up to ten alerts that are news to this client. Empty for a call that only peeks.
    pub alerts: Vec<Alert>,
    /// Where the job does listen, if the port that was waited for is not among them.
    pub ports: Vec<u16>,
    /// Who holds a port that the job needed, as a sentence. A note says so too.
    pub port_holder: Option<String>,
    /// The longest wait that the host allows, if the call asked for more. A note says so too.
    pub cut_to: Option<Duration>,
}

/// The answer to a call on several jobs.
#[apply(reply)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reports {
    /// One for each job, in the order given.
    pub jobs: Vec<Report>,
    /// The wait was for more than 1,024 jobs. `jobs` has those that went wrong or go on before any
    /// other, and the next wait for all gives the rest.
    pub more: bool,
    /// Why a wait returned. It is `Deadline` if that is the reason for any job.
    pub reason: Option<Reason>,
    /// What else the caller should know about this call, as sentences.
    pub notes: Vec<String>,
    /// Up to ten other jobs whose end is news to this client.
    pub finished: Vec<Finished>,
    /// Up to ten alerts that are news to this client.
    pub alerts: Vec<Alert>,
    /// The longest wait that the host allows, if the call asked for more. A note says so too.
    pub cut_to: Option<Duration>,
}

/// A line that matched a job's [`alert`](crate::JobSpec::alert).
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alert {
    /// Which job.
    pub job: JobId,
    /// Its name.
    pub name: Option<String>,
    /// The cleaned line, cut at 300 bytes.
    pub line: String,
    /// How many matches this stands for: equal lines, and those that got no row of their own.
    pub count: u64,
}

impl Alert {
    /// One match.
    #[doc(hidden)]
    pub fn new(job: &JobInfo, line: String) -> Self {
        Self { job: job.id, name: job.name.clone(), line, count: 1 }
    }
}

impl Report {
    /// A report with no output.
    #[doc(hidden)]
    pub fn new(job: JobInfo) -> Self {
        Self {
            job,
            reason: None,
            matched: None,
            text: Text::default(),
            screen: None,
            sent: None,
            notes: Vec::new(),
            activity: None,
            finished: Vec::new(),
            alerts: Vec::new(),
            ports: Vec::new(),
            port_holder: None,
            cut_to: None,
        }
    }

    /// The cleaned output.
    pub fn output(&self) -> &str {
        &self.text.output
    }

    /// Whether the command has exited by itself, with code 0.
    pub fn success(&self) -> bool {
        self.job.success()
    }
}

impl Reports {
    /// Whether every command has exited by itself, with code 0.
    pub fn success(&self) -> bool {
        self.jobs.iter().all(Report::success)
    }
}

/// Why a wait returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// The command ended.
    Exit,
    /// A line matched.
    Pattern,
    /// The job listens on the port.
    Port,
    /// No output came for the given time.
    Quiet,
    /// The job is blocked on input.
    Input,
    /// The time ran out.
    Deadline,
    /// The `until_ok` command exited with 0.
    Ok,
    /// A line matched a job's alert.
    Alert,
}

impl Reason {
    /// The name that tool results use, such as `pattern`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exit => "exit",
            Self::Pattern => "pattern",
            Self::Port => "port",
            Self::Quiet => "quiet",
            Self::Input => "input",
            Self::Deadline => "deadline",
            Self::Ok => "ok",
            Self::Alert => "alert",
        }
    }
}

/// Another job that ended meanwhile.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// Which job.
    pub job: JobId,
    /// How it ended.
    pub status: Status,
    /// How its process ended.
    pub exit: Option<Exit>,
    /// Its [`pipe_codes`](JobInfo::pipe_codes).
    pub pipe_codes: Vec<i32>,
    /// Its name.
    pub name: Option<String>,
    /// For a failure, its most telling line, of at most 200 bytes, and then the holder of a port
    /// that it found taken. For a job that a person has killed or restarted from the command line, a
    /// sentence that says so.
    pub last: Option<String>,
}

impl Finished {
    /// Whether it exited otherwise than with 0, could not run, or timed out.
    pub fn is_failure(&self) -> bool {
        match self.status {
            Status::Exited => self.exit != Some(Exit::Code(0)),
            status => matches!(status, Status::Failed | Status::TimedOut),
        }
    }
}

impl From<&JobInfo> for Finished {
    fn from(job: &JobInfo) -> Self {
        Self {
            job: job.id,
            status: job.status,
            exit: job.exit,
            pipe_codes: job.pipe_codes.clone(),
            name: job.name.clone(),
            last: None,
        }
    }
}

/// Some of a session's jobs.
#[apply(reply)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The jobs, in order of creation.
    pub jobs: Vec<JobInfo>,
    /// Where the next page of the history starts, if there is one.
    pub next: Option<JobId>,
    /// A sentence for each job that is left out, as when its record could not be read.
    pub damaged: Vec<String>,
    /// Up to ten alerts that are news to this client, if they were asked for.
    pub alerts: Vec<Alert>,
}

/// One of a job's two outputs. A job that is not split has only `Stdout`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(clippy::exhaustive_enums, reason = "a process has these two")]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

impl Stream {
    /// `stdout` or `stderr`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// Raw bytes that arrived together on one stream.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// The cursor of the first byte.
    pub at: Cursor,
    /// The offset of the first byte in its own stream.
    pub stream_offset: u64,
    /// The stream.
    pub stream: Stream,
    /// When it arrived, to within 100 ms.
    pub time: DateTime<Utc>,
    /// The bytes, unchanged.
    pub bytes: Vec<u8>,
}

impl Chunk {
    /// A chunk of these parts.
    #[doc(hidden)]
    pub fn new(at: u64, own: u64, stream: Stream, time: DateTime<Utc>, bytes: Vec<u8>) -> Self {
        Self { at: Cursor::new(at), stream_offset: own, stream, time, bytes }
    }
}

/// A page of raw output.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawPage {
    /// The job, when the page was read.
    pub job: JobInfo,
    /// The output, in order of arrival.
    pub chunks: Vec<Chunk>,
    /// Where the next page starts. In a read of one stream, this is that stream's own offset.
    pub next: Cursor,
    /// How many bytes before the first chunk were dropped by the log's cap.
    pub skipped: u64,
    /// Whether there is output past `next` already.
    pub more: bool,
    /// Whether the command has ended, and all that it wrote lies before `next`.
    pub ended: bool,
    /// Whether the job has no process left and this is its last page.
    pub done: bool,
}

impl RawPage {
    /// An empty page at `next`.
    #[doc(hidden)]
    pub fn new(job: JobInfo, next: Cursor) -> Self {
        Self { job, chunks: Vec::new(), next, skipped: 0, more: false, ended: false, done: false }
    }

    /// The bytes of all its chunks.
    pub fn bytes(&self) -> Vec<u8> {
        self.chunks.iter().map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat()
    }
}
