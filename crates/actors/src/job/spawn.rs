//! The spawn of a job's process, on a pool thread.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::pool::locked;
use jobwarden_process::{Platform, Started};
use tokio::time::Instant;

use super::Launch;
use super::capture::Capture;
use crate::disk::Work;
use crate::engine::Engine;

/// The outcome of a spawn that succeeded.
pub(super) struct Spawned {
    pub process: Started,
    /// The moment just before it started.
    pub at: Instant,
    pub capture: Option<Box<Capture>>,
}

/// The spawn of a job's process, from before it has begun until its outcome has been taken.
pub(super) struct Spawning {
    /// Whoever takes it first decides: the pool thread starts it, and a cancel does not.
    launch: Arc<Mutex<Option<Arc<Launch>>>>,
    /// Where a `persist` job writes its state.
    state_pipe: Option<PathBuf>,
    outcome: Option<BoxFuture<'static, Result<Spawned>>>,
}

impl Spawning {
    pub fn new(launch: Arc<Launch>, state_pipe: Option<PathBuf>) -> Self {
        Self { launch: Arc::new(Mutex::new(Some(launch))), state_pipe, outcome: None }
    }

    /// The spawn goes to a pool thread at the next poll.
    pub fn begin(&mut self, engine: &Engine) {
        let (launch, platform) = (self.launch.clone(), engine.platform.clone());
        let state_pipe = self.state_pipe.take();
        let spawn = engine.disk.run(Work::Spawn, move || {
            let launch = locked(&launch).take().ok_or_else(called_off)?;
            spawn(&*platform, Launch::clone(&launch), state_pipe)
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

    /// Ready once.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Spawned>> {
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

fn spawn(platform: &dyn Platform, launch: Launch, state_pipe: Option<PathBuf>) -> Result<Spawned> {
    let (client, state) = (launch.client.clone(), launch.state.clone());
    let is_in_persisted_dir = state.is_some() && launch.spec.cwd.is_none();
    let pipe = state_pipe.as_deref().map(|path| platform.named_pipe(path)).transpose()?;
    let program = launch.into_program(state_pipe.as_deref())?;
    if is_in_persisted_dir && !program.cwd.is_dir() {
        return Err(ErrorKind::SpawnFailed.error(format!(
            "the persisted directory {} is gone: give an absolute cwd with persist, or pass fresh",
            program.cwd.display()
        )));
    }
    let capture = pipe.map(|pipe| {
        let (written, env) = (Default::default(), program.env.clone());
        Box::new(Capture { pipe, written, client, state, env })
    });
    let at = Instant::now();
    Ok(Spawned { process: platform.start(program)?, at, capture })
}

fn called_off() -> jobwarden_core::Error {
    ErrorKind::NotRunning.error("it was ended before it had started")
}
