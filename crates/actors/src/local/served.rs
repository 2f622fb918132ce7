//! An answer on its way, which takes back what it consumed if it never arrives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jobwarden_core::protocol::{Lease, Reply};

use super::Local;

/// Who asks. All requests of one connection share one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Caller(Option<Arc<AtomicBool>>);

impl Caller {
    /// A caller in another process, which can vanish without meaning to cancel.
    pub fn connected() -> Self {
        Self(Some(Arc::default()))
    }

    /// Call this before dropping its requests: the jobs that it was starting then run on.
    pub fn disconnect(&self) {
        self.0.iter().for_each(|gone| gone.store(true, Ordering::Release));
    }

    pub(super) fn is_gone(&self) -> bool {
        self.0.as_ref().is_some_and(|gone| gone.load(Ordering::Acquire))
    }
}

/// Steps that run when this is dropped, unless it was kept.
#[derive(Default)]
pub(crate) struct Undo(Vec<Box<dyn FnOnce() + Send + Sync>>);

impl Undo {
    pub(super) fn with(mut self, step: impl FnOnce() + Send + Sync + 'static) -> Self {
        self.0.push(Box::new(step));
        self
    }

    pub(super) fn and(mut self, mut other: Self) -> Self {
        self.0.append(&mut other.0);
        self
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|step| step());
    }
}

pub(crate) struct Served {
    pub reply: Reply,
    /// Keep it once the caller has the reply.
    pub undo: Undo,
    /// What the caller then holds, and must release.
    pub lease: Option<Lease>,
}

impl Served {
    pub fn keep(self) -> Reply {
        self.undo.keep();
        self.reply
    }

    pub(super) fn leasing(self, session: Arc<Local>, lease: Lease) -> Self {
        Self { undo: self.undo.with(move || session.release(lease)), lease: Some(lease), ..self }
    }
}

impl From<Reply> for Served {
    fn from(reply: Reply) -> Self {
        Self { reply, undo: Undo::default(), lease: None }
    }
}
