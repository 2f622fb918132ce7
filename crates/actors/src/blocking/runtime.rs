//! A tokio runtime that runs on a thread of its own.

use std::sync::Arc;
use std::{io, panic, thread};

use jobwarden_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, EnterGuard, Handle};
use tokio::sync::oneshot;

/// The thread ends when the last clone is dropped.
#[derive(Debug, Clone)]
pub(super) struct Runtime {
    handle: Handle,
    _alive: Arc<oneshot::Sender<()>>,
}

impl Runtime {
    pub fn start() -> Result<Self> {
        let (alive, dropped) = oneshot::channel::<()>();
        let (send_handle, handle) = std::sync::mpsc::channel();
        // It is built on its own thread, since dropping one in a caller's async code would panic.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = send_handle.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(dropped);
            }
            Err(error) => _ = send_handle.send(Err(error)),
        };
        thread::Builder::new().name("jobwarden".into()).spawn(run).map_err(cannot_start)?;
        let handle = handle.recv().map_err(io::Error::other).flatten().map_err(cannot_start)?;
        Ok(Self { handle, _alive: Arc::new(alive) })
    }

    pub fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        if Handle::try_current().is_err() {
            return self.handle.block_on(future);
        }
        // tokio panics if a thread that runs async code blocks on a future, so another one does.
        thread::scope(|scope| scope.spawn(|| self.handle.block_on(future)).join())
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// For code that does not wait, and may spawn a task.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }
}

fn cannot_start(cause: io::Error) -> Error {
    let message = format!(
        "jobwarden's runtime cannot start: {cause}; raise the limit on threads or open files"
    );
    ErrorKind::Limit.error(message).caused_by(&cause)
}
