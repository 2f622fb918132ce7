//! Handles, which name a session and a job.

use jobwarden_actors::Session;
use jobwarden_core::{Error, ErrorKind, JobId, JobInfo, Result};

use crate::arguments::quoted;
use crate::dialects::id::{Alias, number, unknown};

pub(super) fn handle(job: &JobInfo) -> String {
    format!("bg_{}_{}", job.session, job.id.number())
}

pub(super) fn output_id(job: &JobInfo) -> String {
    format!("out_{}_{}", job.session, job.id.number())
}

/// The job of a handle or an output id.
pub(super) async fn find(session: &Session, text: String) -> Result<JobInfo> {
    let (owner, job) = parts(&text).ok_or_else(|| unknown(&text))?;
    if owner != session.name().as_str() {
        return Err(foreign(session, &text));
    }
    session.status(job).await.map_err(|error| match error.kind {
        ErrorKind::WrongSession => foreign(session, &text),
        _ => Alias { job, text }.reword(error),
    })
}

/// A session's name may hold `_` too.
fn parts(text: &str) -> Option<(&str, JobId)> {
    let (owner, digits) =
        text.strip_prefix("bg_").or(text.strip_prefix("out_"))?.rsplit_once('_')?;
    Some((owner, number(digits)?))
}

fn foreign(session: &Session, text: &str) -> Error {
    ErrorKind::WrongSession.error(format!(
        "the handle {} does not belong to session {}: bash.list shows those that do",
        quoted(text),
        session.name()
    ))
}
