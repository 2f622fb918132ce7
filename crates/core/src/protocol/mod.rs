//! Everything that a session is asked and answers, as plain data.
//!
//! Between newer sides these types cross a link with named fields, so they can gain a field that has
//! `#[serde(default)]`. An older side gets them as [`v1`] has them.

pub mod v1;

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use v1::Frozen;

use crate::environment::Names;
use crate::take::Taken;
use crate::{
    Cursor, Input, JobId, JobInfo, JobRef, JobSpec, Kill, List, Listing, RawPage, Read, Report,
    Reports, Secret, Stream, Wait,
};

/// The version in the greeting. It never changes, since a released side stops at any other.
pub const VERSION: u32 = 1;

/// A call.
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
    /// The names of all that has been added to requests since version 1.
    pub fn features() -> Vec<&'static str> {
        let mut features = Vec::new();
        v1::Request::features(&mut features);
        features.sort_unstable();
        features.dedup();
        features
    }

    /// Its starts.
    pub fn starts(&mut self) -> &mut [Start] {
        match self {
            Self::Start(start) => std::slice::from_mut(start),
            Self::StartAll(starts) => starts,
            _ => &mut [],
        }
    }

    /// Those of the [`features`](Self::features) that this request uses.
    pub fn needs(&self) -> Vec<&'static str> {
        let mut features = Vec::new();
        v1::Request::needs(self, &mut features);
        match self {
            Self::StartAll(starts) => {
                starts.iter().for_each(|it| v1::Start::needs(it, &mut features))
            }
            Self::WaitAll { wait, .. } => v1::Wait::needs(wait, &mut features),
            _ => {}
        }
        features.sort_unstable();
        features.dedup();
        features
    }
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
    /// A terminal job's screen.
    Repaint {
        /// The escape sequences that draw it.
        #[serde(with = "serde_bytes")]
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
    /// Who starts it, and how.
    #[serde(default)]
    pub client: ClientSettings,
    /// The wait's `until_ok` as a job, for the policy to see and change.
    #[serde(default)]
    pub probe: Option<Box<JobSpec>>,
    /// The spec before a policy changed it.
    #[serde(default)]
    pub asked: Option<Box<JobSpec>>,
    /// The job that this one starts again, in its surroundings.
    #[serde(default)]
    pub again: Option<JobId>,
}

/// A client's settings. They travel with each start, and apply where the job runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientSettings {
    /// Starts that give the same name share their persisted state.
    pub name: String,
    /// Where jobs start until one has persisted its directory.
    #[serde(with = "crate::os_text")]
    pub cwd: Option<OsString>,
    /// Take the environment from the user's login shell.
    pub login: bool,
    /// What runs a script.
    #[serde(with = "crate::os_text")]
    pub shell: Option<OsString>,
    /// A command that every job runs under.
    #[serde(with = "crate::os_text")]
    pub wrap: Vec<OsString>,
    /// If there are any, jobs can write only there, in the temporary directory and to devices.
    #[serde(with = "crate::os_text")]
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

/// What a job inherits from a starter in another process. A client's first frame has one, so this
/// cannot gain a field.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Its directory, or why that cannot be named.
    #[serde(with = "crate::os_text")]
    pub cwd: Result<OsString, String>,
    /// Its environment.
    #[serde(with = "crate::os_text")]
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
    /// Also return when the job's `milestones` are past these.
    #[serde(default)]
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
