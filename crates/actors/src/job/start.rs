//! What a job starts from, and the spawn of its process on a pool thread.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::protocol::Origin;
use jobwarden_core::{
    Containment, ErrorKind, JobId, JobInfo, JobSpec, Result, SessionName, job_environment,
};
use jobwarden_process::pool::locked;
use jobwarden_process::{Program, Started, Stdio};
use tokio::time::Instant;
use uuid::Uuid;

use super::output::Bookmark;
use crate::disk::Work;
use crate::engine::Engine;

/// How much of its command line a job's record keeps.
const COMMAND_KEPT: usize = 4096;

/// A start that has been checked and allowed.
#[derive(Clone)]
pub(crate) struct Launch {
    pub spec: JobSpec,
    pub origin: Option<Origin>,
    /// The place of a waiter that must see the output from its first byte.
    pub bookmark: Option<Arc<Bookmark>>,
    /// The starter reads every byte, and the job waits for it.
    pub piped: bool,
}

impl Launch {
    /// The job before it has a process.
    pub fn describe(
        &self,
        engine: &Engine,
        session: SessionName,
        id: JobId,
        uuid: Uuid,
    ) -> JobInfo {
        let spec = &self.spec;
        let mut info = JobInfo::new(id, uuid, session, Utc::now());
        info.command = spec.command.line();
        if let Some((cut, _)) = info.command.char_indices().find(|(at, _)| *at >= COMMAND_KEPT) {
            info.command = format!("{}…", &info.command[..cut]);
        }
        info.name.clone_from(&spec.name);
        info.labels.clone_from(&spec.labels);
        info.cwd = self.directory().unwrap_or_default();
        info.split = spec.split;
        info.pty = spec.pty.is_some();
        info.interactive = spec.stdin || info.pty;
        info.containment =
            if spec.release { Containment::Group } else { engine.platform.containment() };
        info.log_path = engine.store.files(id).log();
        info
    }

    fn directory(&self) -> Result<PathBuf> {
        let named = Path::new(self.spec.cwd.as_deref().unwrap_or_default());
        let base = match &self.origin {
            _ if named.is_absolute() => Ok(PathBuf::new()),
            Some(origin) => origin.cwd.clone().map(PathBuf::from),
            None => std::env::current_dir().map_err(|error| error.to_string()),
        };
        base.map(|base| base.join(named).components().collect()).map_err(|cause| {
            ErrorKind::SpawnFailed.error(format!(
                "the caller's own directory cannot be used, and may have been deleted: {cause}; give an absolute cwd"
            ))
        })
    }

    fn into_program(self) -> Result<Program> {
        let cwd = self.directory()?;
        let Self { spec, origin, .. } = self;
        let umask = origin.as_ref().and_then(|origin| origin.umask);
        let mut inherited =
            origin.map_or_else(|| std::env::vars_os().collect(), |origin| origin.env);
        if spec.cwd.is_some() {
            inherited.push(("PWD".into(), cwd.clone().into()));
        }
        let pipes = Stdio::Pipes { stdin: spec.stdin, split: spec.split };
        Ok(Program {
            env: job_environment(&spec, inherited),
            command: spec.command,
            cwd,
            umask,
            stdio: spec.pty.map_or(pipes, Stdio::Terminal),
            release: spec.release,
            grace: spec.grace,
        })
    }
}

/// The spawn of a job's process, from before it has begun until its outcome has been taken.
pub(super) struct Spawning {
    /// Whoever takes it first decides: the pool thread starts it, and a cancel does not.
    launch: Arc<Mutex<Option<Box<Launch>>>>,
    outcome: Option<BoxFuture<'static, Result<(Started, Instant)>>>,
}

impl Spawning {
    pub fn new(launch: Launch) -> Self {
        Self { launch: Arc::new(Mutex::new(Some(Box::new(launch)))), outcome: None }
    }

    /// The spawn goes to a pool thread at the next poll.
    pub fn begin(&mut self, engine: &Engine) {
        let (launch, platform) = (self.launch.clone(), engine.platform.clone());
        let spawn = engine.disk.run(Work::Spawn, move || {
            let launch = locked(&launch).take().ok_or_else(called_off)?;
            let (program, at) = (launch.into_program()?, Instant::now());
            Ok((platform.start(program)?, at))
        });
        self.outcome = Some(spawn.map(Result::flatten).boxed());
    }

    /// Makes the spawn fail at once, unless a thread has taken it up.
    pub fn cancel(&mut self) {
        if locked(&self.launch).take().is_some() {
            self.outcome = Some(std::future::ready(Err(called_off())).boxed());
        }
    }

    /// Stops waiting for the outcome. A process that still comes of it is ended at once.
    pub fn abandon(&mut self) {
        locked(&self.launch).take();
        self.outcome = None;
    }

    /// Ready once, with the process and the moment just before it started.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(Started, Instant)>> {
        let Some(outcome) = &mut self.outcome else { return Poll::Pending };
        let outcome = std::task::ready!(outcome.poll_unpin(cx));
        self.outcome = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Spawning {
    fn drop(&mut self) {
        self.abandon();
    }
}

fn called_off() -> jobwarden_core::Error {
    ErrorKind::NotRunning.error("it was ended before it had started")
}
