//! The parts of a recipe that are costly to build, so that the jobs of a batch share them.

use std::collections::HashMap;

use super::protections::Protections;
use super::starter::Environment;
use crate::redact::Secrets;
use crate::text::Pattern;
use crate::{ErrorKind, Result, Secret};

/// Each pattern may compile to 4 MiB, and a batch could otherwise have two for each of its jobs.
const MOST_PATTERN_BYTES: usize = 64 << 20;

/// The patterns and the secrets of one call.
#[derive(Default)]
pub struct Compiled {
    patterns: HashMap<String, Pattern>,
    pattern_bytes: usize,
    /// The last secrets, after what they were built from.
    secrets: Option<(Environment, Vec<Secret>, Secrets)>,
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

    /// What these protections mask, where `variables` gives all that the job could come across.
    pub(super) fn secrets(
        &mut self,
        protections: &Protections,
        variables: impl FnOnce() -> Environment,
    ) -> Secrets {
        let variables = if protections.redact { variables() } else { Environment::new() };
        let named = &protections.secrets;
        self.secrets.take_if(|last| last.0 != variables || last.1 != *named);
        let build = || {
            let secrets = Secrets::new(variables.iter().map(|(name, value)| (name, value)), named);
            (variables, named.clone(), secrets)
        };
        self.secrets.get_or_insert_with(build).2.clone()
    }
}
