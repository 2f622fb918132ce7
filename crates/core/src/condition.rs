//! When a job counts as ready.

use std::time::Duration;

use crate::protocol::fields::{apply, request};

/// The signs that a job is ready. The first that shows is enough, and the default has none.
///
/// It is watched for as long as the job lives, whether or not the call that started it still waits.
#[apply(request)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// A regular expression that a cleaned line of its output matches.
    pub until: Option<String>,
    /// A TCP port on which one of its processes listens.
    pub until_port: Option<u16>,
    /// A time for which it prints nothing.
    pub until_quiet: Option<Duration>,
    /// A script that exits with 0. It runs beside the job, in its directory and environment.
    pub until_ok: Option<String>,
}

impl Condition {
    /// A line of its output matches this regular expression.
    pub fn line(pattern: impl Into<String>) -> Self {
        Self { until: Some(pattern.into()), ..Self::default() }
    }

    /// One of its processes listens on this TCP port.
    pub fn port(port: u16) -> Self {
        Self { until_port: Some(port), ..Self::default() }
    }

    /// It prints nothing for this long.
    pub fn quiet(quiet: Duration) -> Self {
        Self { until_quiet: Some(quiet), ..Self::default() }
    }

    /// This script exits with 0.
    pub fn ok(script: impl Into<String>) -> Self {
        Self { until_ok: Some(script.into()), ..Self::default() }
    }

    /// Whether it has no sign, so that the job never counts as ready.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
