//! A sandbox that a client lends to its jobs, and the way to a worker inside it.

use std::ffi::OsString;
use std::fmt;

use futures_util::future::BoxFuture;
use jobwarden_core::Result;
use jobwarden_core::recipe::Environment;
use jobwarden_process::worker::Streams;
use tokio::io::{AsyncRead, AsyncWrite};

/// A place where jobs run with fewer rights than their host. Give one to
/// [`Session::with_sandbox`](crate::Session::with_sandbox).
///
/// It must keep its processes from changing the [home](crate::Config::home), or on Linux let the
/// worker do so with a user namespace. Otherwise no job starts.
/// Its jobs do not inherit the host's variables that its worker lacks, and they get those that its
/// worker has in addition.
pub trait Sandbox: Send + Sync {
    /// Names the sandbox with all its rules. In one session, equal keys share a worker.
    fn key(&self) -> &str;

    /// Starts `jobwarden worker` inside it. This is called for the first job, and again after that
    /// worker has died or been retired. It has 20 seconds.
    fn open(&self) -> BoxFuture<'_, Result<WorkerLink>>;
}

/// The way to one worker. Dropping it closes its streams, at which the worker ends its jobs and exits.
#[derive(educe::Educe)]
#[educe(Debug)]
pub struct WorkerLink(#[educe(Debug(ignore))] pub(crate) Way);

pub(crate) enum Way {
    Streams(Streams),
    /// The session starts this, as it starts a job.
    Command {
        argv: Vec<OsString>,
        env: Environment,
    },
}

impl WorkerLink {
    /// From the worker's stdout and its stdin, which carry binary data.
    pub fn new(
        read: impl AsyncRead + Send + Unpin + 'static,
        write: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self(Way::Streams(Streams::new(read, write)))
    }
}

/// A sandbox that a command sets up, such as `bwrap`. That command and all beneath it end with the
/// session, or with the host.
#[derive(Clone)]
pub struct CommandSandbox {
    key: String,
    argv: Vec<OsString>,
    env: Environment,
}

impl CommandSandbox {
    /// `argv` ends in `jobwarden worker`, and `env` is its whole environment. With
    /// [`Config::login`](crate::Config::login) the login shell's variables are added to that, so a
    /// job gets only those of them that the command lets through.
    pub fn new(
        key: impl Into<String>,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        env: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        Self {
            key: key.into(),
            argv: argv.into_iter().map(Into::into).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        }
    }
}

impl Sandbox for CommandSandbox {
    fn key(&self) -> &str {
        &self.key
    }

    fn open(&self) -> BoxFuture<'_, Result<WorkerLink>> {
        let way = Way::Command { argv: self.argv.clone(), env: self.env.clone() };
        Box::pin(async { Ok(WorkerLink(way)) })
    }
}

/// Its environment may hold secrets.
impl fmt::Debug for CommandSandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandSandbox").field("argv", &self.argv).finish_non_exhaustive()
    }
}
