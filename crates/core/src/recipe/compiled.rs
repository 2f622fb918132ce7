//! The parts of a recipe that are costly to build, so that the jobs of a batch share them.

use std::collections::HashMap;
use std::sync::Arc;

use super::masking::SessionSecrets;
use crate::text::Pattern;
use crate::{ErrorKind, Result};

/// Each pattern may compile to 4 MiB, and a batch could otherwise have two for each of its jobs.
const MOST_PATTERN_BYTES: usize = 64 << 20;

/// The patterns of one call, and the secrets of its session.
#[derive(Default)]
pub struct Compiled {
    patterns: HashMap<String, Pattern>,
    pattern_bytes: usize,
    /// What the session knows of secrets.
    pub secrets: Arc<SessionSecrets>,
}

impl Compiled {
    /// Notes a pattern that the caller has compiled already.
    pub fn add(&mut self, pattern: Pattern) {
        self.pattern_bytes += pattern.memory_bytes();
        self.patterns.insert(pattern.as_str().to_owned(), pattern);
    }

    pub(super) fn pattern(&mut self, source: &str) -> Result<Pattern> {
        if let Some(pattern) = self.patterns.get(source) {
            return Ok(pattern.clone());
        }
        if self.pattern_bytes > MOST_PATTERN_BYTES {
            return Err(ErrorKind::Limit.error(
                "the patterns of this batch compile to more than 64 MiB: use simpler or fewer ones",
            ));
        }
        let pattern = Pattern::new(source)?;
        self.add(pattern.clone());
        Ok(pattern)
    }
}
