//! Looks into a home, here or at a far end, without leaving a server behind.

use jobwarden_core::{ErrorKind, JobId, Result, SessionName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::frame::Channel;
use super::handshake::{Hello, Opening, Purpose, Settings};
use super::launch::{HANDOVER_PATIENCE, HANDOVER_PAUSE};
use super::link::{Link, Route, Via};
use super::link_command::{LastOutput, LinkCommand};
use super::socket::Address;
use crate::{Config, JobSystem, Session};

/// A session of a home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionEntry {
    /// Its name.
    pub name: SessionName,
    /// Whether a process listens on its socket.
    pub served: bool,
}

impl Link {
    /// All sessions of the home at the other end, by name.
    pub async fn sessions(&self, config: &Config) -> Result<Vec<SessionEntry>> {
        if let Route::Via(via) = &self.route {
            return self.ask(via, config, Purpose::Sessions).await;
        }
        let mut entries = Vec::new();
        for name in JobSystem::open(config.clone()).await?.session_names().await? {
            let connected = Address::new(&config.home, &name)?.connect().await;
            entries.push(SessionEntry { name, served: connected.is_ok_and(|open| open.is_some()) });
        }
        Ok(entries)
    }

    /// The session that a job of the home at the other end belongs to, if there is such a job.
    pub async fn session_of(&self, job: JobId, config: &Config) -> Result<Option<SessionName>> {
        match &self.route {
            Route::Via(via) => self.ask(via, config, Purpose::SessionOf(job)).await,
            Route::Socket(_) => JobSystem::open(config.clone()).await?.session_of(job).await,
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        via: &Via,
        config: &Config,
        purpose: Purpose,
    ) -> Result<T> {
        let (opening, last_output) =
            (Opening { settings: Settings::of(config), purpose }, LastOutput::default());
        match timeout(self.patience, LinkCommand::open(self, via, &opening, last_output.clone()))
            .await
        {
            Ok(opened) => Ok(opened?.2),
            Err(_) => Err(ErrorKind::Limit.error(format!(
                "the link through {} has not come up in time{}: try again",
                via.label,
                last_output.clause()
            ))),
        }
    }
}

pub(super) enum Found {
    Served(Channel),
    History(Session),
}

pub(super) async fn served_or_history(
    address: &Address,
    config: &Config,
    hello: &Hello,
) -> Result<Found> {
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    while Instant::now() < deadline {
        if let Some(channel) = address.dial(hello).await? {
            return Ok(Found::Served(channel));
        }
        let system = JobSystem::open(config.clone()).await?;
        if !address.directory.exists() {
            return Err(ErrorKind::NotFound.error(format!(
                "there is no session {}: list the sessions to see their names",
                address.name
            )));
        }
        match system.history(address.name.as_str()).await {
            // A server is coming or going, or another reader has the lock for a moment.
            Err(error) if error.kind == ErrorKind::NameInUse => sleep(HANDOVER_PAUSE).await,
            history => return history.map(Found::History),
        }
    }
    Err(address.unreachable())
}
