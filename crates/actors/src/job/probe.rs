//! `until_ok`: a script that is run beside a job until it exits with 0.

use std::sync::atomic::Ordering;
use std::time::Duration;

use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::pool::locked;

use super::program;
use super::run::Run;
use crate::engine::Engine;
use crate::unlisted::{self, Ran};

/// How long a job's start is held up to learn whether its probe passes without it.
const PATIENCE_BEFORE_START: Duration = Duration::from_secs(1);

/// How one try ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tried {
    Passed,
    Failed,
    TimedOut,
}

/// Notes whether something other than the job, such as an old server, already answers the probe.
pub(super) async fn try_before_start(engine: &Engine, run: &Run) {
    let ran = run_script(engine, run, PATIENCE_BEFORE_START).await;
    run.readiness.passed_before.store(ran.is_ok_and(|ran| ran.succeeded()), Ordering::Relaxed);
}

/// Runs the script once. A pass does not count while it may be another's, unless the job
/// `could_answer` by now.
pub(super) async fn try_once(
    engine: &Engine,
    run: &Run,
    limit: Duration,
    could_answer: bool,
) -> Tried {
    let passed_before = &run.readiness.passed_before;
    let (tried, failure) = match run_script(engine, run, limit).await {
        Ok(ran) if ran.succeeded() => {
            let counts = could_answer || !passed_before.load(Ordering::Relaxed);
            return if counts { Tried::Passed } else { Tried::Failed };
        }
        Ok(ran) => {
            passed_before.store(false, Ordering::Relaxed);
            let tried = if ran.exit.is_some() { Tried::Failed } else { Tried::TimedOut };
            (tried, format!("{}{}", ran.ending(), ran.last_words(&run.recipe.secrets)))
        }
        Err(error) => (Tried::Failed, format!("did not start: {}", error.message)),
    };
    *locked(&run.readiness.last_probe) = Some(format!("until_ok last {failure}"));
    tried
}

async fn run_script(engine: &Engine, run: &Run, limit: Duration) -> Result<Ran> {
    let no_probe = || ErrorKind::NotFound.error("the job has no until_ok");
    let program = |sandbox: &_| program::of_probe(run, sandbox).ok_or_else(no_probe)?;
    unlisted::run_beside(engine, &run.recipe, program, limit).await
}
