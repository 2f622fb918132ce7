//! `until_ok`: a command that is run beside a job until it exits with 0.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_process::pool::locked;
use tokio::time::{Instant, sleep};

use crate::engine::Engine;
use crate::job::Launch;
use crate::unlisted;

const PAUSE: Duration = Duration::from_millis(250);
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Returns when the job's probe has exited with 0. `last_try` is kept up with how it last failed.
pub(super) async fn until_ok(engine: &Engine, job: Arc<Launch>, last_try: &Mutex<Option<String>>) {
    loop {
        let same_job = job.clone();
        let program = move || same_job.of_probe().into_program(None);
        let failure = match unlisted::run(engine, program, Instant::now() + TIME_LIMIT).await {
            Ok(ran) if ran.succeeded() => return,
            Ok(ran) => format!("{}{}", ran.ending(), ran.last_words(&job.secrets)),
            Err(error) => format!("did not start: {}", error.message),
        };
        *locked(last_try) = Some(format!("until_ok last {failure}"));
        sleep(PAUSE).await;
    }
}
