//! The ids of jobs, and positions in a job's output.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A job's short id, such as `j3`. Ids count up across all sessions of a home and are never reused.
/// It parses from `j3` or `3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(u64);

impl JobId {
    /// The id with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number after the `j`.
    pub const fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("j{}", self.0))
    }
}

/// An offset in the raw bytes that a job wrote, both streams in order of arrival.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Cursor(u64);

impl Cursor {
    /// Before the first byte.
    pub const START: Self = Self(0);

    /// The cursor at this offset.
    pub const fn new(offset: u64) -> Self {
        Self(offset)
    }

    /// How many bytes lie before it.
    pub const fn offset(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
