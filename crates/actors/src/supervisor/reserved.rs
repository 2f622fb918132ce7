//! The names and places that starts hold while the disk gives their jobs ids.

use tokio::sync::oneshot;

use super::messages::SessionMsg;
use crate::job::Run;

/// The jobs that wait for their ids.
#[derive(Default)]
pub(super) struct Reserved {
    /// Those that count against the limit on jobs, and those that may be queued.
    pub counted: usize,
    pub queued: usize,
    pub names: Vec<String>,
    /// Questions about a restart that has no id yet. They are asked again when jobs are entered.
    pub questions: Vec<SessionMsg>,
    /// Dropped when none that may be queued is left. Only those have a record before their row.
    waiters: Vec<oneshot::Sender<()>>,
}

impl Reserved {
    fn count(&mut self, run: &Run) -> &mut usize {
        if run.may_queue() { &mut self.queued } else { &mut self.counted }
    }

    pub fn add(&mut self, run: &Run) {
        *self.count(run) += 1;
        self.names.extend(run.recipe.spec.name.clone());
    }

    pub fn remove(&mut self, run: &Run) {
        *self.count(run) -= 1;
        if let Some(at) = self.names.iter().position(|it| Some(it) == run.recipe.spec.name.as_ref())
        {
            self.names.swap_remove(at);
        }
        if self.queued == 0 {
            self.waiters.clear();
        }
    }

    pub fn await_entered(&mut self, reply: oneshot::Sender<()>) {
        self.waiters.retain(|waiter| !waiter.is_closed());
        self.waiters.extend((self.queued > 0).then_some(reply));
    }
}
