//! Everything that a session is asked and answers, as plain data.
//!
//! These types cross a link with named fields. A request leaves out its defaults, a server refuses a
//! request with a field that it does not know, and a client passes over such a field in a reply.

pub(crate) mod fields;
pub mod handshake;

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::fields::{apply, portable, request};
use crate::environment::Names;
use crate::take::Taken;
use crate::{
    Cursor, Input, JobId, JobInfo, JobRef, JobSpec, Kill, List, Listing, RawPage, Read, Report,
    Reports, Secret, Stream, Wait,
};

/// The version in the greeting. A new field or a new request does not change it.
pub const VERSION: u32 = 2;

/// A call.
#[serde_with::apply(bool => #[serde(default, skip_serializing_if = "fields::is_default")])]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "a variant's text covers its fields")]
pub enum Request {
    /// Starts a job. Answered by `Report`.
    Start(Box<Start>),
    /// Waits for the first of these jobs, or with none for the next unreported end. `Report`.
    Wait { jobs: Vec<JobRef>, wait: Wait },
    /// Reads cleaned text. `Report`.
    Read { job: JobRef, read: Read },
    /// Sends, then waits. `Report`.
    Send { job: JobRef, input: Input, wait: Wait },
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
    /// Gives up a lease. `Done`.
    Release(Lease),
    /// Ends the session's jobs and the session. `Done`.
    Close,
    /// Starts a batch, and waits for all of it. `Reports`.
    StartAll(Vec<Start>),
    /// Waits for all of these jobs, or with none for all whose end has not been shown. `Reports`.
    WaitAll { jobs: Vec<JobRef>, wait: Wait },
    /// Ends jobs together. `Reports`.
    KillAll { jobs: Vec<JobRef>, kill: Kill },
    /// Asks how to start a job again. `Recipe`.
    Recipe(JobRef),
    /// Reads new raw output, and moves the read cursor past it. `Taken`.
    Take(JobId),
}

impl Request {
    /// Its starts.
    pub fn starts(&mut self) -> &mut [Start] {
        match self {
            Self::Start(start) => std::slice::from_mut(start),
            Self::StartAll(starts) => starts,
            _ => &mut [],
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
    /// The start that would run a job again.
    Recipe(Box<Start>),
    /// New raw output.
    Taken(Box<Taken>),
}

/// A start and its first wait.
#[apply(request)]
#[derive(Debug, Clone)]
pub struct Start {
    /// The job.
    #[serde_with(skip_apply)]
    pub spec: JobSpec,
    /// The starter's surroundings, if they are not the server's.
    pub origin: Option<Origin>,
    /// The wait.
    #[serde_with(skip_apply)]
    pub wait: Wait,
    /// The starter reads every byte: hold the job back for it, under a [`Lease::Reader`].
    pub piped: bool,
    /// Who starts it, and how.
    pub client: ClientSettings,
    /// The wait's `until_ok` as a job, for the policy to see and change.
    pub probe: Option<Box<JobSpec>>,
    /// The spec before a policy changed it.
    pub asked: Option<Box<JobSpec>>,
    /// The job that this one starts again, in its surroundings.
    pub again: Option<JobId>,
}

/// A client's settings. They travel with each start, and apply where the job runs.
#[apply(request)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClientSettings {
    /// Starts that give the same name share their persisted state.
    pub name: String,
    /// Where jobs start until one has persisted its directory.
    pub cwd: Option<OsString>,
    /// Take the environment from the user's login shell.
    pub login: bool,
    /// What runs a script.
    pub shell: Option<OsString>,
    /// A command that every job runs under.
    pub wrap: Vec<OsString>,
    /// If there are any, jobs can write only there, in the temporary directory and to devices.
    pub confine: Vec<OsString>,
    /// A script to run when the job ends while no call is waiting for it.
    pub on_end: Option<String>,
    /// Mask the values of variables that look like secrets.
    pub redact: bool,
    /// Mask these values.
    pub secrets: Vec<Secret>,
}

impl Start {
    /// A start that nobody reads byte for byte.
    pub fn new(spec: JobSpec, origin: Option<Origin>, wait: Wait) -> Self {
        let probe = wait.until_ok.as_ref().map(|script| {
            let mut probe = JobSpec::shell(script).env_policy(spec.env_policy);
            probe.cwd.clone_from(&spec.cwd);
            probe.env.clone_from(&spec.env);
            probe.env_remove.clone_from(&spec.env_remove);
            probe.labels.clone_from(&spec.labels);
            Box::new(probe)
        });
        let client = ClientSettings::default();
        Self { spec, origin, wait, piped: false, client, probe, asked: None, again: None }
    }
}

/// What a job inherits from a starter in another process.
#[apply(portable)]
#[derive(Clone, PartialEq, Eq)]
pub struct Origin {
    /// Its directory, or why that cannot be named.
    pub cwd: Result<OsString, String>,
    /// Its environment.
    pub env: Vec<(OsString, OsString)>,
    /// Its umask, where it can be read.
    pub umask: Option<u32>,
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cwd, env, umask } = self;
        f.debug_struct("Origin")
            .field("cwd", cwd)
            .field("env", &Names(env))
            .field("umask", umask)
            .finish()
    }
}

/// A read of raw output.
#[apply(request)]
#[derive(Debug, Clone, Default)]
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
    /// Also return when the job's `milestones` are past these.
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
