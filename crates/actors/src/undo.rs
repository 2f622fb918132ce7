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
    /// `None` for a caller in this process.
    is_disconnected: Option<Arc<AtomicBool>>,
}

impl Caller {
    /// A caller in another process, which can vanish without meaning to cancel.
    pub fn connected() -> Self {
        Self { is_disconnected: Some(Arc::default()) }
    }

    /// Call this before dropping its requests: the jobs that it was starting then run on.
    pub fn disconnect(&self) {
        if let Some(flag) = &self.is_disconnected {
            flag.store(true, Ordering::Release);
        }
    }

    pub fn is_disconnected(&self) -> bool {
        self.is_disconnected.as_ref().is_some_and(|flag| flag.load(Ordering::Acquire))
    }
}
