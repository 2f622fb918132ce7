//! The outcome of one check.

use std::time::Duration;

/// How long one check may take.
pub const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Ok,
    Warn,
    Fail,
}

pub type Finding = (Verdict, String);
