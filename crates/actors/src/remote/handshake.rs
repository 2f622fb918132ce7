//! A client's first frame. Every release reads it as positional bincode, so nothing here can change.

use std::ffi::OsString;
use std::time::Duration;

use jobwarden_core::protocol::Origin;
use jobwarden_core::{JobId, SessionName};
use serde::{Deserialize, Serialize};

use crate::Config;

/// To a session's server. Answered by `()`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Hello {
    /// The same on every connection of one client, so that a new one displaces a dead one.
    pub client: u128,
    /// How often the client speaks while it has a call in flight.
    pub heartbeat: Option<Duration>,
    /// What a start without an origin inherits.
    pub origin: Option<Origin>,
}

/// To the far end of a command.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Opening {
    pub settings: Settings,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// Answered by `()`, and then as a server would.
    Session(SessionName, IfUnserved, Hello),
    /// Answered by the home's sessions.
    Sessions,
    /// Answered by the name of the job's session, if any.
    SessionOf(JobId),
}

/// What is done about a session that nobody serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum IfUnserved {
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
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    #[serde(with = "jobwarden_core::os_text")]
    home: Option<OsString>,
    max_jobs: Option<usize>,
    max_log_bytes: Option<u64>,
    max_store_bytes: Option<u64>,
    keep: Option<Duration>,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        fn changed<T: PartialEq>(value: T, usual: T) -> Option<T> {
            (value != usual).then_some(value)
        }
        let usual = Config::default();
        Self {
            home: changed(&config.home, &usual.home).map(OsString::from),
            max_jobs: changed(config.max_jobs, usual.max_jobs),
            max_log_bytes: changed(config.max_log_bytes, usual.max_log_bytes),
            max_store_bytes: changed(config.max_store_bytes, usual.max_store_bytes),
            keep: changed(config.keep, usual.keep),
        }
    }

    pub fn over(self, config: Config) -> Config {
        Config {
            home: self.home.map_or(config.home, Into::into),
            max_jobs: self.max_jobs.unwrap_or(config.max_jobs),
            max_log_bytes: self.max_log_bytes.unwrap_or(config.max_log_bytes),
            max_store_bytes: self.max_store_bytes.unwrap_or(config.max_store_bytes),
            keep: self.keep.unwrap_or(config.keep),
            ..config
        }
    }
}

/// What a job inherits from this process.
pub(super) fn origin() -> Origin {
    Origin {
        cwd: std::env::current_dir().map(Into::into).map_err(|error| error.to_string()),
        env: std::env::vars_os().collect(),
        umask: jobwarden_process::umask(),
    }
}
