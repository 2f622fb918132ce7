//! Everything that a session is asked and answers, as plain data.
//!
//! These types cross sockets as bincode, where fields are positional. Appending a variant keeps
//! [`VERSION`]; any other change here, or in a type that these hold, raises it.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Cursor, Input, JobId, JobInfo, JobRef, JobSpec, Kill, List, Listing, RawPage, Read, Report,
    Stream, Wait,
};

/// The version of the frames.
pub const VERSION: u32 = 1;

/// A call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    /// Starts a job. Answered by `Report`.
    Start(Box<Start>),
    /// Waits for the first of these jobs, or with none for the next unreported end. `Report`.
    Wait(Vec<JobRef>, Wait),
    /// Reads cleaned text. `Report`.
    Read(JobRef, Read),
    /// Sends, then waits. `Report`.
    Send(JobRef, Input, Wait),
    /// Ends a job, as a cancel if the flag is set. `Report`.
    Kill(JobRef, Kill, bool),
    /// Describes a job, with its usage if the flag is set. `Info`.
    Status(JobRef, bool),
    /// Lists jobs. `Listing`.
    List(List),
    /// Reads raw output. `Raw`.
    Pull(JobId, Pull),
    /// Redraws a terminal job's screen. `Repaint`.
    Repaint(JobId),
    /// Returns when the job has no process left. `Info`.
    Gone(JobId),
    /// Starts to note each new job for an observer. `Observing`.
    Observe,
    /// Waits for jobs that this observer has not seen. `Jobs`.
    Arrivals(u64),
    /// Gives up a lease. `Done`.
    Release(Lease),
    /// Ends the session's jobs and the session. `Done`.
    Close,
}

/// An answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    /// Nothing to say.
    Done,
    /// A result with text.
    Report(Box<Report>),
    /// A job.
    Info(Box<JobInfo>),
    /// Jobs.
    Listing(Listing),
    /// Raw output.
    Raw(Box<RawPage>),
    /// Escape sequences that draw the screen, and the cursor up to which it holds the output.
    Repaint(Vec<u8>, Cursor),
    /// A new observer's number.
    Observing(u64),
    /// New jobs. None means that the session has closed.
    Jobs(Vec<JobId>),
}

/// A start and its first wait.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    /// The job.
    pub spec: JobSpec,
    /// The starter's surroundings, if they are not the server's.
    pub origin: Option<Origin>,
    /// The wait.
    pub wait: Wait,
    /// The starter reads every byte: hold the job back for it, under a [`Lease::Reader`].
    pub piped: bool,
}

/// What a job inherits from a starter in another process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    /// Its directory, or why that cannot be named.
    pub cwd: Result<OsString, String>,
    /// Its environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its umask, where it can be read.
    pub umask: Option<u32>,
}

/// A read of raw output.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pull {
    /// Where to start: a cursor, or with `stream` an offset in that stream.
    pub from: Cursor,
    /// Only this stream.
    pub stream: Option<Stream>,
    /// The most bytes to return.
    pub max_bytes: usize,
    /// How long to wait when there is nothing to return.
    pub limit: Duration,
    /// Also return when the command has ended.
    pub until_exit: bool,
    /// The output's end when the command was first seen to have ended. A leftover that floods
    /// keeps a reader from ever reaching the present end.
    pub command_end: Option<Cursor>,
    /// Also return when the job is blocked on input, or with `Some(true)` when it no longer is.
    pub input_was: Option<bool>,
    /// The caller holds the job's [`Lease::Reader`], and is done with all before `from`.
    pub piped: bool,
}

/// Something that a session keeps for a caller, until that caller lets go or disconnects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lease {
    /// An observer's place.
    Observer(u64),
    /// A job that waits for its reader. Letting go cancels the job.
    Reader(JobId),
}
