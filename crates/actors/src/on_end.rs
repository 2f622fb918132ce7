//! The client's command for a job's end that no call is waiting for.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Command, JobInfo};
use jobwarden_process::Program;
use tokio::time::Instant;

use crate::engine::Engine;
use crate::job::Run;
use crate::unlisted;

/// The label that says which of a client's conversations started a job.
pub const THREAD_LABEL: &str = "thread";
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Runs the command, if there is one. It is the user's own, so it is neither wrapped nor confined.
pub(crate) async fn run(engine: &Engine, run: Arc<Run>, job: &JobInfo) {
    let Some(script) = run.recipe.settings().on_end.clone() else { return };
    let (fields, cwd, secrets) = (variables(job), job.cwd.clone(), run.recipe.secrets.clone());
    let program = move || {
        let mut env = run.recipe.inheritance.variables();
        env.retain(|(name, _)| fields.iter().all(|(field, _)| field != name));
        env.extend(fields);
        let cwd = if cwd.is_dir() { cwd } else { "/".into() };
        Ok(Program::new(Command::Shell(script), cwd, env))
    };
    let _place = engine.on_end_places.acquire().await;
    match unlisted::run(engine, program, Instant::now() + TIME_LIMIT).await {
        Ok(ran) if ran.succeeded() => {}
        Ok(ran) => {
            tracing::warn!("the on-end command for {} failed{}", job.id, ran.last_words(&secrets))
        }
        Err(error) => tracing::warn!(%error, "the on-end command for {} did not start", job.id),
    }
}

/// A field that does not apply is empty.
fn variables(job: &JobInfo) -> Vec<(OsString, OsString)> {
    let text = |value: Option<String>| OsString::from(value.unwrap_or_default());
    let fields = [
        ("JOB", job.id.to_string().into()),
        ("NAME", text(job.name.clone())),
        ("SESSION", job.session.as_str().into()),
        ("STATUS", job.status.as_str().into()),
        ("EXIT_CODE", text(job.exit_code().map(|code| code.to_string()))),
        ("SIGNAL", text(job.signal().map(|signal| signal.to_string()))),
        ("RUNTIME_MS", job.runtime.as_millis().to_string().into()),
        ("COMMAND", job.command.as_str().into()),
        ("LOG_PATH", job.log_path.clone().into()),
        ("THREAD", text(job.labels.get(THREAD_LABEL).map(|id| id.replace('\0', "")))),
    ];
    fields.map(|(name, value)| (format!("JOBWARDEN_ENDED_{name}").into(), value)).into()
}
