//! The spawn of a job's process, on a pool thread or by the worker in its sandbox.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::recipe::{Environment, SandboxVariables};
use jobwarden_core::shell::{PipedScript, Reporting};
use jobwarden_core::{ErrorKind, JobId, Result};
use jobwarden_process::pool::locked;
use jobwarden_process::{Output, Platform, Program, Started};
use tokio::time::Instant;

use super::capture::Capture;
use super::run::Run;
use super::{probe, program};
use crate::disk::{self, Work};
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
    id: JobId,
    /// Whoever takes it first decides: the pool thread starts it, and a cancel does not.
    run: Arc<Mutex<Option<Arc<Run>>>>,
    /// Where its shell reports, if it has anything to report.
    state_pipe: PathBuf,
    outcome: Option<BoxFuture<'static, Result<Spawned>>>,
}

impl Spawning {
    pub fn new(id: JobId, run: Arc<Run>, state_pipe: PathBuf) -> Self {
        Self { id, run: Arc::new(Mutex::new(Some(run))), state_pipe, outcome: None }
    }

    /// The spawn goes to a pool thread at the next poll, or after a first try of the job's probe.
    pub fn begin(&mut self, engine: &Arc<Engine>) {
        self.prepare(engine);
        let probed = locked(&self.run).clone().filter(|it| it.recipe.spec.ready.until_ok.is_some());
        if let Some(run) = probed
            && let Some(spawn) = self.outcome.take()
        {
            let engine = engine.clone();
            let probe = async move { probe::try_before_start(&engine, &run).await };
            self.outcome = Some(probe.then(|()| spawn).boxed());
        }
    }

    fn prepare(&mut self, engine: &Arc<Engine>) {
        if locked(&self.run).as_ref().is_some_and(|run| run.recipe.protections.sandbox.is_some()) {
            self.outcome = Some(spawn_in_sandbox(engine.clone(), self.run.clone()).boxed());
            return;
        }
        let (run, platform) = (self.run.clone(), engine.platform.clone());
        let (id, state_pipe) = (self.id, std::mem::take(&mut self.state_pipe));
        let spawn = engine.disk.run(Work::Spawn, move || {
            let run = locked(&run).take().ok_or_else(called_off)?;
            spawn(&*platform, id, &run, &state_pipe)
        });
        self.outcome = Some(spawn.map(Result::flatten).boxed());
    }

    /// Makes the spawn fail at once, unless a thread has taken it up.
    pub fn cancel(&mut self) {
        if locked(&self.run).take().is_some() {
            self.outcome = Some(std::future::ready(Err(called_off())).boxed());
        }
    }

    /// Stops waiting for the outcome. A process that still comes of it is ended at once.
    pub fn abandon(&mut self) {
        locked(&self.run).take();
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

fn spawn(platform: &dyn Platform, id: JobId, run: &Run, state_pipe: &Path) -> Result<Spawned> {
    let piped = run.recipe.piped_script(program::usual_shell_kind());
    let pipe = pipe_for(run, piped.as_ref(), || platform.named_pipe(state_pipe))?;
    let reporting = pipe.as_ref().map(|_| reporting(run, state_pipe, piped.as_ref()));
    let program = program::of_job(run, reporting, &SandboxVariables::default());
    check_directory(run, &program.cwd)?;
    let capture = pipe.map(|pipe| capture(pipe, program.env.clone(), piped));
    let at = Instant::now();
    Ok(Spawned {
        process: platform.start(Program { id: Some(id.number()), ..program })?,
        at,
        capture,
    })
}

async fn spawn_in_sandbox(
    engine: Arc<Engine>,
    run: Arc<Mutex<Option<Arc<Run>>>>,
) -> Result<Spawned> {
    let recipe = locked(&run).as_ref().ok_or_else(called_off)?.recipe.clone();
    let inside = engine.sandbox_of(&recipe).await?.ok_or_else(called_off)?;
    let run = locked(&run).take().ok_or_else(called_off)?;
    let piped = recipe.piped_script(program::usual_shell_kind());
    let state_pipe = pipe_for(&run, piped.as_ref(), || inside.worker.state_pipe())?;
    let reporting = state_pipe.as_deref().map(|pipe| reporting(&run, pipe, piped.as_ref()));
    let program = program::of_job(&run, reporting, &inside.variables);
    let (env, at) = (state_pipe.map(|_| program.env.clone()), Instant::now());
    match inside.worker.start(program).await {
        Ok((process, pipe)) => {
            Ok(Spawned { process, at, capture: env.map(|env| capture(pipe, env, piped)) })
        }
        Err(error) => {
            // Only now, since the sandbox may have directories that the host does not see.
            disk::read(move || check_directory(&run, &recipe.directory)).await??;
            Err(error)
        }
    }
}

fn check_directory(run: &Run, directory: &Path) -> Result<()> {
    if run.recipe.is_in_persisted_directory() && !directory.is_dir() {
        run.client
            .persisted
            .trust_the_host(run.recipe.inheritance.persisted_directory().unwrap_or_default());
        return Err(ErrorKind::SpawnFailed.error(format!(
            "the persisted directory {} is gone: give the command again, to run it without that",
            directory.display()
        )));
    }
    Ok(())
}

/// Makes the pipe of a job whose shell has something to report. Only `persist` fails without it.
fn pipe_for<T>(
    run: &Run,
    piped: Option<&PipedScript>,
    make: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    if run.recipe.spec.persist { make().map(Some) } else { Ok(piped.and_then(|_| make().ok())) }
}

fn reporting<'a>(run: &Run, pipe: &'a Path, piped: Option<&'a PipedScript>) -> Reporting<'a> {
    Reporting { pipe, saves_state: run.recipe.spec.persist, piped }
}

/// `env` is what the job starts with.
fn capture(pipe: Box<dyn Output>, env: Environment, piped: Option<PipedScript>) -> Box<Capture> {
    Box::new(Capture { pipe, written: Default::default(), env, piped })
}

fn called_off() -> jobwarden_core::Error {
    ErrorKind::NotRunning.error("it was ended before it had started")
}
