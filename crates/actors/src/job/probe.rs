//! `until_ok`: a script that is run beside a job until it exits with 0.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_process::pool::locked;
use tokio::time::{Instant, sleep};

use super::program;
use super::run::Run;
use crate::engine::Engine;
use crate::unlisted;

const PAUSE: Duration = Duration::from_millis(250);
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Runs the script once, and says whether it passed. A failure is followed by the pause before the
/// next try.
pub(super) async fn try_once(engine: Arc<Engine>, run: Arc<Run>) -> bool {
    let Some(program) = program::of_probe(&run.recipe) else { return false };
    let failure = match unlisted::run(&engine, move || program, Instant::now() + TIME_LIMIT).await {
        Ok(ran) if ran.succeeded() => return true,
        Ok(ran) => format!("{}{}", ran.ending(), ran.last_words(&run.recipe.secrets)),
        Err(error) => format!("did not start: {}", error.message),
    };
    *locked(&run.readiness.last_probe) = Some(format!("until_ok last {failure}"));
    sleep(PAUSE).await;
    false
}
