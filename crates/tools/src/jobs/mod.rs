//! The native tools. Every word of their definitions is in each request that a model gets, so the
//! whole list must stay under 8,000 bytes, and that of a client's profile under 5,500.

mod answer;
mod brief;
mod kill;
mod list;
mod read;
mod send;
mod several;
mod start;
mod wait;

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jobwarden_core::{ErrorKind, JobRef, Result};

#[cfg(feature = "mcp")]
pub(crate) use self::start::piped_spec;
pub use self::start::{piped_arguments, spec_arguments};
#[cfg(feature = "mcp")]
pub(crate) use self::wait::describe_end_wait;
use crate::arguments::invalid;
use crate::schema::Count;
use crate::{Context, ToolSet};

const INSTRUCTIONS: &str = "\
Run any shell command with job_start: a short one returns its output and exit code, and a server or a \
long build goes on in the background, for job_wait to await without sleeping.
- wait_ms only bounds a call, and never ends the job. Do other work meanwhile, if there is any.
- Never sleep and poll, and never add & or nohup. Say what to wait for: until (a regex) or until_port \
for a server, nothing for a command's end. Waits return as soon as that happens, so a long wait_ms costs nothing.
- Each job starts afresh. Pass persist with a cd, an export or a venv's activation to keep it for later jobs.
- For many commands, pass commands and parallel: one call. For a stack, pass stack with its file, or give each job a name, a condition \
and wait_ms 0, and order them with after. Results also list other jobs that ended, under finished.
- Each result has only output that you have not seen. Long output keeps its start, its end and the errors \
between, so do not pipe to head or tail. The log stays: job_read pages, tails and greps it.
- For a REPL, a prompt or a full-screen program, start with pty. reason input means that it awaits an answer: \
use job_send, with keys [\"Enter\"] after a line.
- job_kill ends a job with all its processes. job_list shows what is running, if you have lost track.
- These work even where they are not listed: max_bytes and until_quiet_ms; for job_start, stdin (keep it open), \
until_ok (a command that must succeed), restart (a count) and alert (a regex to report); for job_send, eof and signal.";

/// How long a start waits unless it is told.
pub(crate) const START_WAIT: Duration = Duration::from_secs(10);

const JOB: &str = "The job's id or name";
const MAX_BYTES: &str = "Limit on the output";

/// Whether a client's profile leaves this argument out of its list of tools. It still works.
#[cfg(feature = "mcp")]
pub(crate) fn is_rare(tool: &str, argument: &str) -> bool {
    let rare: &[&str] = match tool {
        "job_start" => &[
            "argv",
            "fresh",
            "restart",
            "alert",
            "until_ok",
            "stdin",
            "split",
            "encoding",
            "max_memory_mb",
            "release",
            "max_bytes",
        ],
        "job_wait" => &["grep", "cursor", "max_bytes"],
        "job_read" => &["stream"],
        "job_send" => &["eof", "signal", "until_port", "max_bytes"],
        "job_kill" => &["jobs", "signal", "reason", "max_bytes"],
        "job_list" => &["all", "cursor"],
        _ => return false,
    };
    rare.contains(&argument)
        || ["cols", "rows", "grace_ms", "context", "until_quiet_ms"].contains(&argument)
}

impl ToolSet {
    /// The native six: `job_start`, `job_wait`, `job_read`, `job_send`, `job_kill` and `job_list`.
    ///
    /// Its results fold what it has shown before, so make a set for each conversation.
    pub fn jobs() -> Self {
        let tools = vec![
            start::tool(),
            wait::tool(),
            read::tool(),
            send::tool(),
            kill::tool(),
            list::tool(),
        ];
        // Sets in other processes may share the session, so the id is random.
        let reader = RandomState::new().hash_one(());
        Self::new("jobs", INSTRUCTIONS, tools.into_iter().map(|it| it.for_reader(reader)).collect())
    }
}

/// The pattern to search for, if there is one, and the lines to show around each match.
fn grep(pattern: Option<String>, context: Count) -> Result<Option<(String, usize)>> {
    if pattern.is_none() && context.get().is_some() {
        return Err(invalid("context goes with grep: give a pattern, or leave context out"));
    }
    Ok(pattern.map(|pattern| (pattern, context.size().unwrap_or(0))))
}

/// The `job` of a tool that can do without one. A model's `"null"` means absent, unless a job has
/// that name.
async fn optional_job(job: Option<String>, context: &Context) -> Option<JobRef> {
    let job = job?;
    let absent = job == "null"
        && !context.strict
        && context
            .session
            .status("null")
            .await
            .is_err_and(|error| error.kind == ErrorKind::NotFound);
    (!absent).then(|| job.into())
}
