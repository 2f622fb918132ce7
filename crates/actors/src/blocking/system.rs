//! The blocking handle of a system.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Containment, JobId, Result, SessionName};

use super::Session;
use super::runtime::Runtime;
use crate::{Cleaned, Config};

/// A [`crate::JobSystem`] with a runtime of its own.
///
/// It is cheap to clone. Dropping the last clone ends all its jobs, and waits until they are gone.
#[derive(Debug, Clone)]
pub struct JobSystem {
    inner: crate::JobSystem,
    runtime: Runtime,
    _shutdown: Arc<Shutdown>,
}

/// Without the wait, the runtime could stop before it had ended the jobs in order.
#[derive(Debug)]
struct Shutdown(crate::JobSystem, Runtime);

impl Drop for Shutdown {
    fn drop(&mut self) {
        self.1.block_on(self.0.shutdown());
    }
}

impl JobSystem {
    /// Opens the home, or makes it, as [`crate::JobSystem::open`] does.
    pub fn open(config: Config) -> Result<Self> {
        Self::open_with(crate::JobSystem::open(config))
    }

    pub(crate) fn open_with(
        open: impl Future<Output = Result<crate::JobSystem>> + Send,
    ) -> Result<Self> {
        let runtime = Runtime::start()?;
        let inner = runtime.block_on(open)?;
        Ok(Self { _shutdown: Arc::new(Shutdown(inner.clone(), runtime.clone())), inner, runtime })
    }

    /// Opens the session of this name, or makes it.
    pub fn session(&self, name: &str) -> Result<Session> {
        Session::open(&self.runtime, self.inner.session(name))
    }

    /// Opens a session with a new name, such as `PREFIX-5f0c9a1e`.
    pub fn new_session(&self, prefix: &str) -> Result<Session> {
        Session::open(&self.runtime, self.inner.new_session(prefix))
    }

    /// Opens a session that nobody serves, only to read its jobs.
    pub fn history(&self, name: &str) -> Result<Session> {
        Session::open(&self.runtime, self.inner.history(name))
    }

    /// The home, as an absolute path.
    pub fn home(&self) -> &Path {
        self.inner.home()
    }

    /// How this machine lets jobs be contained.
    pub fn containment(&self) -> Containment {
        self.inner.containment()
    }

    blocking_calls! { "JobSystem":
        /// The names of all sessions in the home.
        fn session_names() -> Result<Vec<SessionName>>;
        /// The session that a job of this home belongs to.
        fn session_of(job: JobId) -> Result<Option<SessionName>>;
        /// Applies the store's cap now, and removes the jobs that ended more than `keep` ago.
        fn clean(keep: Duration) -> Result<Cleaned>;
        /// Checks that the home can be written and its cap applied.
        fn check_home() -> Result<()>;
        /// Closes every session, and returns when no job has a process left.
        fn shutdown() -> ();
    }
}
