//! The secrets that calls have given in `env`, which all jobs of their session mask.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::finder::{Finder, Needle};
use crate::lock::locked;

/// How many variables are remembered, and how many bytes of the forms of their secrets.
const MOST_VARIABLES: usize = 256;
const MOST_BYTES: usize = 1 << 20;
/// How many different sets of a job's own secrets are kept joined with these.
const MOST_JOINED: usize = 8;

#[derive(Default)]
pub(crate) struct SharedSecrets {
    state: Mutex<State>,
    /// How often the set of secrets has changed.
    changes: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The needles of each variable. The one that was last given is first.
    variables: VecDeque<Vec<Needle>>,
    /// A job's own finder, and one that also has these needles.
    joined: VecDeque<(Arc<Finder>, Arc<Finder>)>,
}

impl SharedSecrets {
    /// Remembers the secrets of one variable.
    pub fn add(&self, needles: &[Needle]) {
        if needles.is_empty() {
            return;
        }
        let state = &mut *locked(&self.state);
        let known = state.variables.iter().position(|other| other == needles);
        if let Some(known) = known.and_then(|at| state.variables.remove(at)) {
            return state.variables.push_front(known);
        }
        state.variables.push_front(needles.to_vec());
        state.variables.truncate(MOST_VARIABLES);
        let mut bytes = 0;
        state.variables.retain(|needles| {
            bytes += needles.iter().map(|needle| needle.text.len()).sum::<usize>();
            bytes <= MOST_BYTES
        });
        state.joined.clear();
        self.changes.fetch_add(1, Ordering::Release);
    }

    /// A finder of these secrets and of a job's `own`.
    pub(super) fn joined_with(&self, own: &Arc<Finder>) -> Arc<Finder> {
        let state = &mut *locked(&self.state);
        if state.variables.is_empty() {
            return own.clone();
        }
        if let Some((_, joined)) = state.joined.iter().find(|(it, _)| Arc::ptr_eq(it, own)) {
            return joined.clone();
        }
        let needles = state.variables.iter().flatten().chain(own.needles());
        let joined = Arc::new(Finder::new(needles.cloned().collect()));
        state.joined.push_front((own.clone(), joined.clone()));
        state.joined.truncate(MOST_JOINED);
        joined
    }
}

/// The secrets that one job masks: its own, and its session's as they are at the moment.
#[derive(Clone)]
pub(super) struct Sources {
    pub own: Arc<Finder>,
    pub shared: Option<Arc<SharedSecrets>>,
}

impl Sources {
    /// While this stays the same, so does what [`finder`](Self::finder) finds.
    pub fn version(&self) -> u64 {
        self.shared.as_ref().map_or(0, |shared| shared.changes.load(Ordering::Acquire))
    }

    pub fn finder(&self) -> Arc<Finder> {
        self.shared.as_ref().map_or_else(|| self.own.clone(), |it| it.joined_with(&self.own))
    }
}
