//! The native tools. Every word of their definitions is in each request that a model gets, and the
//! whole list must stay under 8,000 bytes.

mod answer;
mod kill;
mod list;
mod read;
mod send;
mod start;
mod wait;

use jobwarden_actors::Session;
use jobwarden_core::{ErrorKind, JobRef};

use crate::ToolSet;
use crate::arguments::Arguments;

const INSTRUCTIONS: &str = "\
Runs shell commands as jobs that go on in the background between calls.
- Use job_start for any command. A short one returns its output and exit code in that call. One that \
outlasts wait_ms keeps running: go on with job_wait, or do other work first.
- Never sleep and poll, and never add & or nohup. Say what to wait for: until (a regex) or until_port \
for a server, nothing for a command's end. Waits return as soon as that happens, so a long wait_ms costs nothing.
- For parallel work, start each job with wait_ms 0, then call job_wait with no job once for each. \
Results also list other jobs that ended, under finished.
- Each result has only output that you have not seen. Long output keeps its start, its end and the errors \
between, so do not pipe to head or tail. The log stays: job_read pages, tails and greps it.
- For a REPL, a prompt or a full-screen program, start with pty. reason input means that it awaits an answer: \
use job_send, with keys [\"Enter\"] after a line.
- job_kill ends a job with all its processes. job_list shows what is running, if you have lost track.";

const JOB: &str = "Job id or name";

pub(crate) fn set() -> ToolSet {
    let tools =
        vec![start::tool(), wait::tool(), read::tool(), send::tool(), kill::tool(), list::tool()];
    ToolSet::new("jobs", INSTRUCTIONS, tools)
}

/// The `job` of a tool that can do without one. There `"null"` means absent, unless a job has that name.
async fn optional_job(arguments: &mut Arguments, session: &Session) -> Option<JobRef> {
    let job = arguments.text("job")?;
    let absent = job == "null"
        && session.status("null").await.is_err_and(|error| error.kind == ErrorKind::NotFound);
    (!absent).then(|| job.into())
}
