//! The one error type of every call.

use std::io;

use serde::{Deserialize, Serialize};

use crate::JobId;
use crate::protocol::fields::{apply, reply};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A command that fails is a normal result, not an error.
#[apply(reply)]
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    /// The thing, the cause and the way out.
    pub message: String,
    /// The `failed` job that records a start which went wrong.
    pub job: Option<JobId>,
    /// The system's number for why a job could not start or a home cannot be written: `errno` on the
    /// machine where that happened.
    pub os_error: Option<i32>,
    /// What went wrong, where jobwarden's own code acts on more than the kind.
    #[doc(hidden)]
    pub cause: Option<Cause>,
}

impl Error {
    /// The class of [`os_error`](Self::os_error), such as `NotFound` for a missing program and
    /// `PermissionDenied` for one that may not be run. The number is read as this system's.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.os_error.map(|number| io::Error::from_raw_os_error(number).kind())
    }

    /// Says which argument it is about.
    #[doc(hidden)]
    pub fn about(self, argument: &str) -> Self {
        Self { message: format!("{argument}: {}", self.message), ..self }
    }

    /// Notes the system's number for the cause.
    #[doc(hidden)]
    pub fn caused_by(self, cause: &io::Error) -> Self {
        Self { os_error: cause.raw_os_error(), ..self }
    }

    /// Notes what went wrong, for code that must not depend on the message's wording.
    #[doc(hidden)]
    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }
}

/// The failures that jobwarden's own code tells apart within an [`ErrorKind`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// The session was closed before the call reached it.
    SessionClosed,
    /// The home cannot be written.
    HomeUnwritable,
    /// A session's socket cannot be made or connected to.
    SocketUnusable,
    /// `/proc` shows the processes of another pid namespace.
    ForeignProc,
    /// The session's server greets with another version of the protocol.
    OtherProtocol,
    /// A path that should name a file names a directory.
    IsDirectory,
    /// The other side of a link gave a cause that this side does not know.
    #[serde(other)]
    Unknown,
}

/// The classes of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is unknown or impossible. Nothing ran.
    InvalidArgument,
    /// There is no such job or session.
    NotFound,
    /// The job belongs to another session.
    WrongSession,
    /// A running job has that name, or another process serves that session.
    NameInUse,
    /// The command could not start.
    SpawnFailed,
    /// The job, the session or the link to it has ended.
    NotRunning,
    /// The job has no open stdin.
    NoStdin,
    /// A stated limit, or one of the machine, was reached.
    Limit,
    /// The host's policy or the file system's owner refused.
    Denied,
    /// The store cannot be read or written.
    Storage,
    /// This job, platform or version cannot do that.
    Unsupported,
}

impl ErrorKind {
    /// The name that tool results use, such as `not_found`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::NotFound => "not_found",
            Self::WrongSession => "wrong_session",
            Self::NameInUse => "name_in_use",
            Self::SpawnFailed => "spawn_failed",
            Self::NotRunning => "not_running",
            Self::NoStdin => "no_stdin",
            Self::Limit => "limit",
            Self::Denied => "denied",
            Self::Storage => "storage",
            Self::Unsupported => "unsupported",
        }
    }

    /// An error of this kind.
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), job: None, os_error: None, cause: None }
    }
}
