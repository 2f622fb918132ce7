//! A client's first frame.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fields::{apply, request};
use crate::recipe::Origin;
use crate::{JobId, SessionName};

/// To a session's server. Answered by `()`.
#[apply(request)]
#[derive(Debug, Clone, Default)]
pub struct Hello {
    /// The same on every connection of one client, so that a new one displaces a dead one.
    pub client: uuid::Uuid,
    /// Connections that give the same name share their news.
    pub client_name: String,
    /// How often the client speaks while it has a call in flight.
    pub heartbeat: Option<Duration>,
    /// What a start without an origin inherits.
    pub origin: Option<Origin>,
}

/// To the far end of a command.
#[apply(request)]
#[derive(Debug)]
pub struct Opening {
    /// The client's choices for the far end.
    pub settings: ServerSettings,
    /// What the client wants there.
    #[serde_with(skip_apply)]
    pub purpose: Purpose,
}

/// What a link through a command is opened for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// Answered by `()`, and then as a server would.
    Session(SessionName, IfUnserved, Hello),
    /// Answered by the home's sessions.
    Sessions,
    /// Answered by the name of the job's session, if any.
    SessionOf(JobId),
}

/// What is done about a session that nobody serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfUnserved {
    /// It is an error.
    Fail,
    /// A detached server is started.
    Launch,
    /// Its history is read.
    ReadHistory,
    /// The far end serves it until the link ends.
    ServeInLink,
}

/// A server's settings, where a client has changed them. The far end keeps its own for the rest.
#[apply(request)]
#[derive(Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the field of the same name in `Config`")]
pub struct ServerSettings {
    pub home: Option<PathBuf>,
    pub max_jobs: Option<usize>,
    pub max_heavy: Option<usize>,
    pub max_log_bytes: Option<u64>,
    pub max_store_bytes: Option<u64>,
    pub keep: Option<Duration>,
}
