//! `until_ok`: a script that is run beside a job until it exits with 0.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::recipe::Recipe;
use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::pool::locked;
use tokio::time::{Instant, sleep};

use super::program;
use super::run::Run;
use crate::engine::Engine;
use crate::unlisted::{self, Ran};

const PAUSE: Duration = Duration::from_millis(250);
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Runs the script once, and says whether it passed. A failure is followed by the pause before the
/// next try.
pub(super) async fn try_once(engine: Arc<Engine>, run: Arc<Run>) -> bool {
    let failure = match run_script(&engine, &run.recipe).await {
        Ok(ran) if ran.succeeded() => return true,
        Ok(ran) => format!("{}{}", ran.ending(), ran.last_words(&run.recipe.secrets)),
        Err(error) => format!("did not start: {}", error.message),
    };
    *locked(&run.readiness.last_probe) = Some(format!("until_ok last {failure}"));
    sleep(PAUSE).await;
    false
}

/// It runs in the job's sandbox, if there is one.
async fn run_script(engine: &Engine, recipe: &Recipe) -> Result<Ran> {
    let inside = engine.sandbox_of(recipe).await?;
    let variables = inside.as_ref().map(|inside| inside.variables.clone()).unwrap_or_default();
    let program = program::of_probe(recipe, &variables);
    let program = program.ok_or_else(|| ErrorKind::NotFound.error("the job has no until_ok"))??;
    let deadline = Instant::now() + TIME_LIMIT;
    match inside {
        Some(inside) => {
            let start = async { Ok(inside.worker.start(program).await?.0) };
            unlisted::run_started(start, deadline).await
        }
        None => unlisted::run(engine, move || Ok(program), deadline).await,
    }
}
