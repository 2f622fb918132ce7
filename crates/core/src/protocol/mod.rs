//! Everything that a session is asked and answers, as plain data.
//!
//! These types cross a link with named fields. A request leaves out its defaults, a server refuses a
//! request with a field that it does not know, and a client passes over such a field in a reply.

pub(crate) mod fields;
pub mod handshake;
mod start;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::fields::{apply, portable, request};
pub use self::start::{Jobs, ReadFile, Start, check_count};
use crate::take::Taken;
use crate::{
    Cursor, Input, JobId, JobInfo, JobRef, Kill, List, Listing, Proposal, RawPage, Read, Report,
    Reports, Stream, UserFile, Wait,
};

/// The version in the greeting. A new field or a new request does not change it.
pub const VERSION: u32 = 2;

/// A call.
#[serde_with::apply(bool => #[serde(default, skip_serializing_if = "fields::is_default")])]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "a variant's text covers its fields")]
pub enum Request {
    /// Starts one job. Answered by `Report`.
    Start(Box<Start>),
    /// Waits for the first of these jobs, or with none for the next unreported end. `Report`.
    Wait { jobs: Vec<JobRef>, wait: Wait },
    /// Reads cleaned text. `Report`.
    Read { job: JobRef, read: Read },
    /// Sends, then waits. `Report`. With no wait, it is `Done` once the job has taken all the input.
    Send { job: JobRef, input: Input, wait: Option<Wait> },
    /// Ends a job, and records that as a kill or as a cancel. `Report`.
    Kill { job: JobRef, kill: Kill, is_cancel: bool },
    /// Describes a job, with its usage or without. `Info`.
    Status { job: JobRef, usage: bool },
    /// Lists jobs. `Listing`.
    List(List),
    /// Reads raw output. `Raw`.
    Pull { job: JobId, pull: Pull },
    /// Redraws a terminal job's screen. `Repaint`.
    Repaint(JobId),
    /// Returns when the job has no process left. `Info`.
    Gone(JobId),
    /// Starts to note each new job for an observer. `Observing`.
    Observe,
    /// Waits for jobs that this observer has not seen. `Jobs`.
    Arrivals(u64),

    /// Ends the session's jobs and the session. `Done`.
    Close,
    /// Starts a batch, and waits for all of it. `Reports`.
    StartAll(Box<Start>),
    /// Waits for all of these jobs, or with none for all whose end has not been shown. `Reports`.
    WaitAll { jobs: Vec<JobRef>, wait: Wait },
    /// Ends jobs together. `Reports`.
    KillAll { jobs: Vec<JobRef>, kill: Kill },
    /// Asks what a start would run, and changes nothing. `Proposals`.
    Propose(Box<Start>),
    /// Reads new raw output, and moves the read cursor past it. `Taken`.
    Take(JobId),
    /// Waits for ends and alerts that no result has told, and consumes none. `Reports`.
    AwaitNews,
    /// Another request, which takes its news from the client's second inbox. Answered as that is.
    Aside(Box<Request>),
    /// Reads a small text file, as a job could. `File`.
    ReadFile(Box<ReadFile>),
    /// Asks whether the stack with this file has an implied file of variables. `Done` or `NotFound`.
    FindEnvFile(#[serde(with = "serde_with::As::<crate::os_text::OsText>")] PathBuf),
}

impl Request {
    /// Its start, if it has one.
    pub fn start(&mut self) -> Option<&mut Start> {
        match self {
            Self::Start(start) | Self::StartAll(start) | Self::Propose(start) => Some(start),
            Self::ReadFile(read) => Some(&mut read.start),
            _ => None,
        }
    }
}

/// An answer.
#[apply(portable)]
#[derive(Debug, Clone)]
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
    /// A terminal job's screen.
    Repaint {
        /// The escape sequences that draw it.
        sequences: Vec<u8>,
        /// Up to where it holds the output.
        cursor: Cursor,
    },
    /// A new observer's number.
    Observing(u64),
    /// New jobs. None means that the session has closed.
    Jobs(Vec<JobId>),
    /// A result for several jobs.
    Reports(Box<Reports>),
    /// What a start would run.
    Proposals {
        /// One for each of its jobs.
        jobs: Vec<Proposal>,
        /// The job that it would start again.
        earlier: Option<JobId>,
    },
    /// New raw output.
    Taken(Box<Taken>),
    /// A text file.
    File(UserFile),
}

/// A read of raw output.
#[apply(request)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Pull {
    /// Where to start: a cursor, or with `stream` an offset in that stream.
    pub from: Cursor,
    /// Only this stream.
    pub stream: Option<Stream>,
    /// The most bytes to return. With 0 the output is passed over, and the page has only the job.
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
    /// Also return when the job's `milestones` are no longer these.
    pub milestones: Option<u64>,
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
