//! Text that names a job or a session.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Error, ErrorKind, JobId, Result};

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let JobRef::Id(id) = text.into() {
            return Ok(id);
        }
        let shown: String = text.chars().take(80).collect();
        Err(ErrorKind::InvalidArgument.error(format!("{shown:?} is not a job's id, such as j3")))
    }
}

/// A way to address a job. Text converts to one: `j3` and `3` are ids, and the rest is a uuid or a name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum JobRef {
    /// By its short id.
    Id(JobId),
    /// The session's newest job with this name.
    Name(String),
    /// By its lasting identity.
    Uuid(Uuid),
}

impl From<&str> for JobRef {
    fn from(text: &str) -> Self {
        let digits = text.strip_prefix('j').unwrap_or(text);
        if digits.bytes().all(|byte| byte.is_ascii_digit())
            && let Ok(number) = digits.parse()
        {
            return Self::Id(JobId::new(number));
        }
        Uuid::try_parse(text).map_or_else(|_| Self::Name(text.to_owned()), Self::Uuid)
    }
}

impl From<String> for JobRef {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<JobId> for JobRef {
    fn from(id: JobId) -> Self {
        Self::Id(id)
    }
}

impl From<Uuid> for JobRef {
    fn from(uuid: Uuid) -> Self {
        Self::Uuid(uuid)
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => write!(f, "{name:?}"),
            Self::Uuid(uuid) => uuid.fmt(f),
        }
    }
}

/// A session's name: 1 to 64 letters, digits, `.`, `_` or `-`, not starting with `.` or `-`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionName(String);

impl SessionName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionName {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if (1..=64).contains(&name.len())
            && name.bytes().all(allowed)
            && !name.starts_with(['.', '-'])
        {
            return Ok(Self(name));
        }
        let shown: String = name.chars().take(80).collect();
        Err(ErrorKind::InvalidArgument.error(format!(
            "{shown:?} cannot name a session: use 1 to 64 letters, digits, '.', '_' or '-', \
             and do not start with '.' or '-'"
        )))
    }
}

impl FromStr for SessionName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_an_id_a_uuid_or_a_name() {
        assert_eq!(JobRef::from("j3"), JobRef::Id(JobId::new(3)));
        assert_eq!(JobRef::from("3"), JobRef::Id(JobId::new(3)));
        assert_eq!(JobRef::from(Uuid::max().to_string()), JobRef::Uuid(Uuid::max()));
        for name in ["j", "jest", "+3", "j3x", ""] {
            assert_eq!(JobRef::from(name), JobRef::Name(name.into()));
        }
    }

    #[test]
    fn a_session_name_cannot_leave_its_directory() {
        for name in ["", "..", "a/b", "-x", "a\0", &"x".repeat(65)] {
            assert!(name.parse::<SessionName>().is_err(), "{name:?}");
        }
        assert_eq!("agent-1.b".parse::<SessionName>().unwrap().as_str(), "agent-1.b");
    }
}
