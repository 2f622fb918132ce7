//! A job under the id that a dialect gives it.

use jobwarden_core::{Error, ErrorKind, JobId, Result};

use crate::arguments::quoted;

#[derive(Debug)]
pub(super) struct Alias {
    pub job: JobId,
    pub text: String,
}

impl Alias {
    /// The id that is `prefix` and the job's number.
    pub fn numbered(prefix: &str, job: JobId) -> Self {
        Self { job, text: format!("{prefix}{}", job.number()) }
    }

    /// The reverse of [`Self::numbered`].
    pub fn parse(prefix: &str, text: &str) -> Result<Self> {
        let job = text.strip_prefix(prefix).and_then(number).ok_or_else(|| unknown(text))?;
        Ok(Self::numbered(prefix, job))
    }

    /// Words an error with this id, since the model has never seen the native one.
    pub fn reword(&self, error: Error) -> Error {
        let text = &self.text;
        match error.kind {
            ErrorKind::NotFound => unknown(text),
            ErrorKind::WrongSession => error.kind.error(format!(
                "the job {text} belongs to another session: use an id that this session was given"
            )),
            kind => match error.message.strip_prefix(&format!("{} ", self.job)) {
                Some(rest) => kind.error(format!("{text} {rest}")),
                None => kind.error(error.message),
            },
        }
    }
}

pub(super) fn number(digits: &str) -> Option<JobId> {
    digits.parse().ok().filter(|_| !digits.starts_with(['+', '0'])).map(JobId::new)
}

pub(super) fn unknown(text: &str) -> Error {
    ErrorKind::NotFound.error(format!(
        "the job {} was not found: use the id that its start returned, exactly as it was given",
        quoted(text)
    ))
}
