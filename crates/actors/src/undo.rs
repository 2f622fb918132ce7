//! Taking back what a call did, when its answer reaches nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Steps that run when this is dropped, unless it was kept.
#[derive(Default)]
pub(crate) struct Undo(Vec<Box<dyn FnOnce() + Send + Sync>>);

impl Undo {
    pub fn new(step: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(vec![Box::new(step)])
    }

    pub fn and(mut self, mut other: Self) -> Self {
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

/// Who asks. All requests of one connection share one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Caller {
    is_disconnected: Arc<AtomicBool>,
}

impl Caller {
    /// A caller in another process can vanish without meaning to cancel. Call this before dropping
    /// its requests: the jobs that it was starting then run on.
    pub fn disconnect(&self) {
        self.is_disconnected.store(true, Ordering::Release);
    }

    pub fn is_disconnected(&self) -> bool {
        self.is_disconnected.load(Ordering::Acquire)
    }
}
