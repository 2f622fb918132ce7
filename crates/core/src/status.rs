//! What is known about a job.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::protocol::fields::{apply, reply};
use crate::{Cursor, JobId, SessionName, Signal};

/// Where a job's command stands. Processes that outlive the command do not change it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Status {
    /// The command has not ended.
    Running,
    /// It ended by itself.
    Exited,
    /// It was ended on request: a kill, a cancel, a closed session or a memory limit.
    Killed,
    /// It was ended at its timeout.
    TimedOut,
    /// It could not start, or jobwarden could not go on with it.
    Failed,
    /// Its host died while it ran.
    Lost,
    /// It has not started: it waits for other jobs, for its turn, or to restart. `detail` says which.
    Queued,
}

impl Status {
    /// The name that tool results use, such as `timed_out`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Exited => "exited",
            Self::Killed => "killed",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Queued => "queued",
        }
    }

    /// Whether it is neither queued nor running.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How the command's process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Exit {
    /// With this exit code.
    Code(i32),
    /// By this signal.
    Signal(Signal),
}

/// How a job's processes are found, from the strongest way to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Containment {
    /// By a tag that the kernel hands down, by session and by descent. On Windows, by a job object.
    Tag,
    /// By a marker in the environment, by session and by descent.
    Marker,
    /// By process group alone: a job started with `release`.
    Group,
}

impl Containment {
    /// The name that tool results use, such as `tag`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tag => "tag",
            Self::Marker => "marker",
            Self::Group => "group",
        }
    }
}

/// A job at one moment.
///
/// The store keeps every field but `waiting_for_input`, `holds_place` and `usage`, so an old job has them too.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobInfo {
    /// Its short id.
    pub id: JobId,
    /// Its lasting identity.
    pub uuid: Uuid,
    /// The session that owns it.
    pub session: SessionName,
    /// The name that it was given.
    pub name: Option<String>,
    /// The file of the stack that it belongs to.
    pub stack: Option<PathBuf>,
    /// Its command line. One of more than 4 KiB is cut there.
    pub command: String,
    /// The directory that it started in.
    pub cwd: PathBuf,
    /// The host's labels.
    pub labels: BTreeMap<String, String>,
    /// Whether it keeps stdout and stderr apart.
    pub split: bool,
    /// Whether it runs on a terminal.
    pub pty: bool,
    /// Whether it was started with a stdin or a terminal.
    pub interactive: bool,
    /// Where the command stands.
    pub status: Status,
    /// How the command's process ended, where that is known.
    pub exit: Option<Exit>,
    /// The exit code of each stage of its script's last pipeline, if a stage before the last failed.
    pub pipe_codes: Vec<i32>,
    /// Why it was ended or failed, and any process that would not end.
    pub detail: Option<String>,
    /// The reason that its killer gave.
    pub kill_reason: Option<String>,
    /// The command's process id. `None` if it never started.
    pub pid: Option<u32>,
    /// When it started.
    pub started_at: DateTime<Utc>,
    /// When the command ended. Nobody saw the end of a `lost` job, so it has none.
    pub ended_at: Option<DateTime<Utc>>,
    /// How long the command ran, or has run. It is zero where that is
    /// [not known](Self::known_runtime).
    pub runtime: Duration,
    /// How many bytes it wrote: the cursor of its output's end.
    pub bytes: u64,
    /// How many of those went to stderr, if it is split.
    pub stderr_bytes: u64,
    /// How far output has been delivered.
    pub read_cursor: Cursor,
    /// The raw log, on the machine where the job runs.
    pub log_path: PathBuf,
    /// Why output is being lost, if the log cannot be written or was removed.
    pub log_error: Option<String>,
    /// How many processes have outlived the command.
    pub leftover: u32,
    /// Whether it is blocked on its stdin or terminal.
    pub waiting_for_input: bool,
    /// How its processes are found.
    pub containment: Containment,
    /// The CPU time of its tree: final once it has ended, and before that only with `usage`.
    pub cpu: Duration,
    /// Its live processes and what they hold. Only a full status and a list with usage have it.
    pub usage: Option<Usage>,
    /// The directory that it has persisted.
    pub persisted_cwd: Option<OsString>,
    /// Whether a condition of its start has been met.
    pub ready: bool,
    /// The TCP port that it was given, if it asked for one.
    pub port: Option<u16>,
    /// How many runs before this one failed and were started again.
    pub restarts: u32,
    /// Whether it holds one of the home's places for heavy jobs.
    pub holds_place: bool,
    /// How many lines have matched its alert. A `lost` job may have had more.
    pub alerts: u64,
    /// One of the newest of those lines.
    pub last_alert: Option<String>,
    /// Whether it runs in a client's sandbox. Its pids are then those of that sandbox.
    pub sandboxed: bool,
    /// Whether it was started as [`hidden`](crate::JobSpec::hidden).
    pub hidden: bool,
}

impl JobInfo {
    /// A job that starts now. The caller fills in the rest.
    #[doc(hidden)]
    pub fn new(id: JobId, uuid: Uuid, session: SessionName, started_at: DateTime<Utc>) -> Self {
        Self {
            id,
            uuid,
            session,
            name: None,
            stack: None,
            command: String::new(),
            cwd: PathBuf::new(),
            labels: BTreeMap::new(),
            split: false,
            pty: false,
            interactive: false,
            status: Status::Running,
            exit: None,
            pipe_codes: Vec::new(),
            detail: None,
            kill_reason: None,
            pid: None,
            started_at,
            ended_at: None,
            runtime: Duration::ZERO,
            bytes: 0,
            stderr_bytes: 0,
            read_cursor: Cursor::START,
            log_path: PathBuf::new(),
            log_error: None,
            leftover: 0,
            waiting_for_input: false,
            containment: Containment::Tag,
            cpu: Duration::ZERO,
            usage: None,
            persisted_cwd: None,
            ready: false,
            port: None,
            restarts: 0,
            holds_place: false,
            alerts: 0,
            last_alert: None,
            sandboxed: false,
            hidden: false,
        }
    }

    /// The command's exit code, if it ended with one.
    pub fn exit_code(&self) -> Option<i32> {
        match self.exit {
            Some(Exit::Code(code)) => Some(code),
            _ => None,
        }
    }

    /// Whether the command has exited by itself, with code 0.
    pub fn success(&self) -> bool {
        self.outcome() == Some(Outcome::Ok)
    }

    /// The signal that ended the command, if one did.
    pub fn signal(&self) -> Option<Signal> {
        match self.exit {
            Some(Exit::Signal(signal)) => Some(signal),
            _ => None,
        }
    }

    /// Its `runtime`, unless it is `lost`: nobody saw when such a job ended.
    pub fn known_runtime(&self) -> Option<Duration> {
        (self.status != Status::Lost).then_some(self.runtime)
    }

    /// Whether it is queued, or its command or any leftover still runs.
    pub fn is_alive(&self) -> bool {
        !self.status.has_ended() || self.leftover > 0
    }

    /// A count that rises when it gets its process, when it is ready, and with each alert.
    #[doc(hidden)]
    pub fn milestones(&self) -> u64 {
        u64::from(self.pid.is_some()) + u64::from(self.ready) + self.alerts
    }

    /// How many bytes lie past the read cursor.
    pub fn unread_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.read_cursor.offset())
    }

    /// How it ended, in the three words of a task list. `None` until then.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.status {
            Status::Queued | Status::Running => None,
            Status::Exited if self.exit == Some(Exit::Code(0)) => Some(Outcome::Ok),
            Status::Exited | Status::Failed => Some(Outcome::Error),
            Status::Killed | Status::TimedOut | Status::Lost => Some(Outcome::Killed),
        }
    }
}

/// How a job ended, in short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It exited with code 0.
    Ok,
    /// It exited otherwise, or failed.
    Error,
    /// It was killed, timed out or was lost with its host.
    Killed,
}

impl Outcome {
    /// `ok`, `error` or `killed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Killed => "killed",
        }
    }
}

/// What a job's live processes hold.
#[apply(reply)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The processes, oldest first, up to 1,000.
    pub processes: Vec<Process>,
    /// How many further processes there are. The ports and the memory cover those too.
    pub more_processes: u64,
    /// The TCP ports that they listen on.
    pub ports: Vec<u16>,
    /// Their resident memory, with a page that they share counted once.
    pub memory_bytes: u64,
}

/// One process of a job.
#[apply(reply)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its command line, cut at 256 bytes.
    pub command: String,
}
