//! The system: one supervisor, one home, any number of sessions.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::{Containment, Error, ErrorKind, JobId, Result, SessionName};
use jobwarden_process::Platform;
use jobwarden_process::pool::blocking;
use jobwarden_store::{Record, SessionStore};
use ractor::Actor;
use tokio::sync::oneshot;

use super::Session;
use super::transport::Transport;
use crate::Config;
use crate::clients::Clients;
use crate::engine::Engine;
use crate::local::{Local, OtherServer};
use crate::supervisor::{
    SessionKey, SessionPort, Supervisor, SupervisorMsg, SupervisorPort, WATCHDOG_PATIENCE,
    end_orphans, open_session,
};

/// Runs jobs on the current tokio runtime, which needs its I/O and time drivers. Timeouts fire and
/// output is read only while that runtime runs, so a host that only enters one for its calls should
/// use [`blocking`](crate::blocking).
///
/// [`open`](Self::open) it, take a [`session`](Self::session) for each agent, and at the end
/// [`shutdown`](Self::shutdown). [`Session`] has an example.
///
/// # Drops
///
/// It is cheap to clone, and its sessions do not keep it alive. Dropping the last clone ends all its jobs, as does the death of the
/// process; [`shutdown`](Self::shutdown) also waits until they are gone.
#[derive(Debug, Clone)]
pub struct JobSystem(Arc<Owner>);

#[derive(Debug)]
struct Owner {
    engine: Arc<Engine>,
    supervisor: SupervisorPort,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.supervisor.send_message(SupervisorMsg::Shutdown { reply: None });
    }
}

/// What [`JobSystem::clean`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cleaned {
    /// How many jobs it removed.
    pub jobs: u64,
    /// How many bytes it freed.
    pub freed_bytes: u64,
    /// How many bytes the home still holds.
    pub kept_bytes: u64,
}

impl JobSystem {
    /// Opens the home, or makes it. Several systems, in one process or many, can share a home.
    ///
    /// Jobs that have outlived both their host and its watchdog are ended first.
    ///
    /// # Errors
    ///
    /// `InvalidArgument` for an impossible limit, and `Storage` or `Denied` for a home that cannot be used.
    pub async fn open(config: Config) -> Result<Self> {
        Self::open_on(config, jobwarden_process::native).await
    }

    pub(crate) async fn open_on(
        config: Config,
        platform: impl FnOnce() -> Result<Arc<dyn Platform>> + Send + 'static,
    ) -> Result<Self> {
        let open = || Engine::open(config, platform()?);
        Self::with_engine(crate::disk::read(open).await??).await
    }

    pub(crate) async fn with_engine(engine: Engine) -> Result<Self> {
        // A home that cannot be cleared up can still be used.
        if let Err(error) = end_orphans(&engine, None, Duration::ZERO).await {
            tracing::warn!(%error, "the jobs of dead hosts cannot be looked for");
        }
        let engine = Arc::new(engine);
        let (supervisor, _) =
            Actor::spawn(None, Supervisor, engine.clone()).await.map_err(|_| shut_down())?;
        Ok(Self(Arc::new(Owner { engine, supervisor })))
    }

    /// Opens the session of this name, or makes it. It stays open until it is closed or the system
    /// ends. What ran in it when an earlier host died is ended, and marked `lost`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NameInUse`] while another system serves it, and `InvalidArgument` for a name that
    /// is no [`SessionName`].
    pub async fn session(&self, name: &str) -> Result<Session> {
        let name: SessionName = name.parse()?;
        let (reply, opened) = oneshot::channel();
        let _ = self.0.supervisor.send_message(SupervisorMsg::Open { name: name.clone(), reply });
        let (key, index) = opened.await.map_err(|_| shut_down())??;
        let session = self.handle(name, key, index, None);
        session.begin_login();
        Ok(session)
    }

    /// Opens a session with a new name, such as `PREFIX-5f0c9a1e`.
    pub async fn new_session(&self, prefix: &str) -> Result<Session> {
        self.session(&format!("{prefix}-{:08x}", uuid::Uuid::now_v7().as_u128() as u32)).await
    }

    /// Opens a session that nobody serves, only to read its jobs, and leaves it free for a server.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NameInUse`] while it is served.
    pub async fn history(&self, name: &str) -> Result<Session> {
        let name: SessionName = name.parse()?;
        let (store, named) = (self.0.engine.store.clone(), name.clone());
        let read_only = crate::disk::read(move || SessionStore::open_read_only(&store, &named));
        if let Some(index) = read_only.await?? {
            return Ok(self.handle(name, SessionKey::NONE, Arc::new(index), None));
        }
        let index = open_session(&self.0.engine, &name, false).await?.index;
        let index = blocking(move || (index.unlock(), index).1).await?;
        Ok(self.handle(name, SessionKey::NONE, index, None))
    }

    /// Opens a session that `server` is serving, to read it from the disk. Nothing is recovered.
    pub(crate) async fn beside(&self, name: &SessionName, server: OtherServer) -> Result<Session> {
        let (store, named) = (self.0.engine.store.clone(), name.clone());
        match crate::disk::read(move || SessionStore::try_look_into(&store, &named)).await?? {
            Some(index) => {
                Ok(self.handle(name.clone(), SessionKey::NONE, Arc::new(index), Some(server)))
            }
            None => Err(server.refusal),
        }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    fn handle(
        &self,
        name: SessionName,
        key: SessionKey,
        index: Arc<SessionStore>,
        other_server: Option<OtherServer>,
    ) -> Session {
        let Owner { engine, supervisor } = &*self.0;
        let (config, client) = engine.config.for_new_client();
        let local = Local {
            client: client.into(),
            name: name.clone(),
            engine: engine.clone(),
            readers: Arc::default(),
            clients: Arc::new(Clients::new(index.keepers().clone())),
            index,
            port: SessionPort { supervisor: supervisor.clone(), key },
            observers: Default::default(),
            secrets: Default::default(),
            exact: Default::default(),
            stack_turn: Default::default(),
            earlier: Default::default(),
            other_server,
        };
        Session::new(name, Transport::Local(local.for_client(&local.client)), &config)
    }

    /// The names of all sessions in the home, served or not.
    pub async fn session_names(&self) -> Result<Vec<SessionName>> {
        let store = self.0.engine.store.clone();
        blocking(move || store.try_sessions()).await?
    }

    /// The session that a job of this home belongs to, if there is such a job.
    pub async fn session_of(&self, job: JobId) -> Result<Option<SessionName>> {
        let store = self.0.engine.store.clone();
        crate::disk::read(move || {
            let session = Record::load(&store.files(job))?.map(|record| record.info.session);
            Ok(session.inspect(|name| store.revive_session(name)))
        })
        .await?
    }

    /// Applies the store's cap now, and removes the jobs that ended more than `keep` ago.
    pub async fn clean(&self, keep: Duration) -> Result<Cleaned> {
        end_orphans(&self.0.engine, None, WATCHDOG_PATIENCE).await?;
        let store = self.0.engine.store.clone();
        let swept = blocking(move || store.sweep(Some(keep))).await??;
        Ok(Cleaned {
            jobs: swept.jobs,
            freed_bytes: swept.freed_bytes,
            kept_bytes: swept.kept_bytes,
        })
    }

    /// Checks that the home can be written and its cap applied. It removes no job.
    ///
    /// # Errors
    ///
    /// `Storage`, with the file and the cause.
    pub async fn check_home(&self) -> Result<()> {
        let store = self.0.engine.store.clone();
        crate::disk::read(move || store.check_retention()).await?
    }

    /// The home, as an absolute path.
    pub fn home(&self) -> &Path {
        self.0.engine.store.root()
    }

    /// The directory of a session, if that is a session's name. Not part of the stable interface.
    #[doc(hidden)]
    pub fn session_dir(&self, name: &str) -> Option<std::path::PathBuf> {
        Some(jobwarden_store::Store::session_dir(self.home(), &name.parse().ok()?))
    }

    /// How this machine lets jobs be contained.
    pub fn containment(&self) -> Containment {
        self.0.engine.platform.containment()
    }

    /// Closes every session, and returns when no job has a process left. It goes on if the future is
    /// dropped.
    pub async fn shutdown(&self) {
        let (reply, done) = oneshot::channel();
        let _ = self.0.supervisor.send_message(SupervisorMsg::Shutdown { reply: Some(reply) });
        let _ = done.await;
        self.0.engine.platform.all_gone().await;
    }

    /// Makes the supervisor panic.
    #[cfg(feature = "faults")]
    #[doc(hidden)]
    pub fn inject_panic(&self) {
        let _ = self.0.supervisor.send_message(SupervisorMsg::Panic);
    }
}

fn shut_down() -> Error {
    ErrorKind::NotRunning.error("the job system has shut down: open a new one")
}
