//! What a host and its worker say to each other. Both are of the same release.

use std::ffi::OsString;
use std::time::Duration;

use jobwarden_core::recipe::Environment;
use jobwarden_core::terminal::Size;
use jobwarden_core::{Containment, Exit, Result, Signal, Stream};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{LineMode, Program};

/// How much of a job's output may be on its way to the log before the job is paused.
pub(super) const OUTPUT_WINDOW: usize = 1 << 20;
/// How much input may be on its way to a job. It acts as a pipe of this size.
pub(super) const INPUT_WINDOW: usize = 64 << 10;

/// What a piece of output takes of the window. Many small pieces cost more memory than their bytes.
pub(super) fn weight(bytes: &[u8]) -> usize {
    bytes.len() + 64
}

/// The host's first message.
#[derive(Serialize, Deserialize)]
pub(super) struct Opening {
    /// A file in the home for the worker to create, which its sandbox should prevent.
    pub canary: OsString,
}

/// The worker's first message, unless that is an error. No job has run yet, so it is the truth.
#[derive(Serialize, Deserialize)]
pub(super) struct Surroundings {
    pub env: Environment,
    /// A directory where it can make named pipes.
    pub temporary: Option<OsString>,
    pub network: Option<OsString>,
    /// What names its watchdog.
    pub tag_prefix: u64,
}

/// What tells this process's network from another, on a system that has several.
pub(super) fn network() -> Option<OsString> {
    std::fs::read_link("/proc/self/ns/net").ok().map(Into::into)
}

/// From the host. It numbers the jobs.
#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    Ping,
    Start(u64, Box<Program>),
    Job(u64, Order),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Count the processes, and send them the signal if there is one. Counts name their round.
    Count {
        round: u32,
        signal: Option<Signal>,
    },
    /// Output of this weight has been taken.
    Taken(usize),
    Write(#[serde(with = "serde_bytes")] Vec<u8>),
    CloseInput,
    Resize(Size),
    Ask(u64, Question),
    /// Forget the job, and leave its processes as they are.
    Release,
    /// Forget the job, and end its processes.
    Abandon,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Question {
    /// Only brings the terminal's mode and the output up to date.
    Refresh,
    Signal(Signal),
    Count,
    Ports,
    Usage(Duration),
    Cpu(Duration),
    MemoryOver(u64),
    Blocked,
    Activity,
}

/// From the worker.
#[derive(Serialize, Deserialize)]
pub(super) enum ToHost {
    Pong,
    Job(u64, Event),
    /// What the [`Inspector`](crate::Inspector) has returned for a question, as MessagePack.
    Answer(u64, ByteBuf),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Started(Result<(u32, Containment)>),
    Output(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// What its shell has written to its named pipe.
    State(#[serde(with = "serde_bytes")] Vec<u8>),
    Mode(LineMode),
    /// The job has taken this many bytes of input. `None` if it has closed its stdin.
    Written(Option<usize>),
    /// All that the command wrote comes before this. Unless a count has been ordered, round zero
    /// of counting follows by itself, which spares a short job a round trip.
    Exited {
        exit: Option<Exit>,
        cpu: Duration,
    },
    Counted {
        round: u32,
        count: Count,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Count {
    pub processes: u32,
    /// The first [`MOST_PIDS`] of them.
    pub pids: Vec<u32>,
    pub daemons: Vec<jobwarden_core::Process>,
    pub cpu: Duration,
    pub may_yet_die: bool,
}

pub(super) const MOST_PIDS: usize = 64;
