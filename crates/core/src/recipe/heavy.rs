//! Which jobs are heavy, and how one learns which heavy jobs have started it.

use std::ffi::OsString;

use uuid::Uuid;

use super::{Compiled, Recipe, Sources};
use crate::{JobSpec, Result};

/// The environment variable that has the tickets of the heavy jobs above a process.
const HEAVY_TICKETS: &str = "JOBWARDEN_HEAVY_TICKETS";
/// Jobs that each start the next would otherwise make that variable grow without end.
const MOST_STARTERS: usize = 16;

/// Whether the job asks to be heavy, was so in its last run, or matches its caller's or its host's
/// `heavy_if`.
pub(super) fn is_heavy(
    spec: &JobSpec,
    sources: &Sources<'_>,
    compiled: &mut Compiled,
) -> Result<bool> {
    let mut is_heavy = spec.heavy || sources.earlier.is_some_and(|earlier| earlier.is_heavy);
    let starters = sources.host.into_iter().chain([sources.caller]);
    for source in starters.filter_map(|starter| starter.settings.heavy_if.as_deref()) {
        let pattern = compiled.pattern(source).map_err(|error| error.about("heavy-if"))?;
        is_heavy |= spec.command.line().lines().any(|line| pattern.is_match(line));
    }
    Ok(is_heavy)
}

/// The tickets of the heavy jobs that the caller runs in, the nearest first.
pub(super) fn starters(sources: &Sources<'_>) -> Vec<Uuid> {
    let tickets = sources.caller.origin.variable(HEAVY_TICKETS).and_then(|value| value.to_str());
    let tickets = tickets.into_iter().flat_map(|tickets| tickets.split(','));
    tickets.filter_map(|ticket| ticket.parse().ok()).take(MOST_STARTERS).collect()
}

impl Recipe {
    /// Tells a process of this job which heavy jobs it runs in, whatever the policy on variables.
    /// `ticket` is the job's own, if it is heavy.
    pub fn add_heavy_tickets(&self, ticket: Option<Uuid>, env: &mut Vec<(OsString, OsString)>) {
        let tickets: Vec<String> =
            ticket.iter().chain(&self.heavy_starters).map(Uuid::to_string).collect();
        if !tickets.is_empty() {
            env.retain(|(name, _)| name != HEAVY_TICKETS);
            env.push((HEAVY_TICKETS.into(), tickets.join(",").into()));
        }
    }
}
