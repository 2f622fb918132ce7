//! Looks into a home, here or at a far end, without leaving a server behind.

use jobwarden_core::protocol::handshake::{Hello, Purpose};
use jobwarden_core::{Cause, Error, ErrorKind, JobId, Result, SessionName};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::frame::Channel;
use super::handshake::opening;
use super::holder::{HANDOVER_PATIENCE, HANDOVER_PAUSE, busy_holders, unreachable};
use super::link::{Link, Route, Via};
use super::link_command::{LastOutput, LinkCommand};
use super::socket::Address;
use crate::local::OtherServer;
use crate::{Config, JobSystem, Session};

/// A session of a home.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionEntry {
    /// Its name.
    pub name: SessionName,
    /// Whether a process listens on its socket.
    pub served: bool,
    /// Why it cannot be reached, if it has live jobs and is held by a process that does not listen.
    pub unreachable: Option<Error>,
}

impl Link {
    /// All sessions of the home at the other end, by name.
    pub async fn sessions(&self, config: &Config) -> Result<Vec<SessionEntry>> {
        if let Route::Via(via) = &self.route {
            return self.ask(via, config, Purpose::Sessions).await;
        }
        let mut entries = Vec::new();
        let system = JobSystem::open(config.clone()).await?;
        for name in system.session_names().await? {
            let address = Address::new(&config.home, &name)?;
            let served = address.connect().await.is_ok_and(|open| open.is_some());
            entries.push(SessionEntry { name, served, unreachable: None });
        }
        let unserved = entries.iter().filter(|entry| !entry.served).map(|entry| entry.name.clone());
        for holder in busy_holders(&system, unserved.collect()).await? {
            if let Ok(at) = entries.binary_search_by_key(&&holder.session, |entry| &entry.name) {
                let address = Address::new(&config.home, &holder.session)?;
                entries[at].unreachable = Some(address.unreachable(holder.pid));
            }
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
        let (opening, last_output) = (opening(purpose, config), LastOutput::default());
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
    /// Read from the disk, as nobody serves it or its server speaks another protocol.
    History(Session),
}

pub(super) async fn served_or_history(
    address: &Address,
    config: &Config,
    hello: &Hello,
) -> Result<Found> {
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    while Instant::now() < deadline {
        let denial = match address.dial(hello).await {
            Ok(Some(channel)) => return Ok(Found::Served(channel)),
            Ok(None) => None,
            Err(refusal) if refusal.cause == Some(Cause::OtherProtocol) => {
                let server = OtherServer { pid: address.listener_pid().await?, refusal };
                let system = JobSystem::open(config.clone()).await?;
                return system.beside(&address.name, server).await.map(Found::History);
            }
            // In a home without write permission, so is a socket that a dead server left.
            Err(error) if error.kind == ErrorKind::Denied => Some(error),
            Err(error) => return Err(error),
        };
        let system = JobSystem::open(config.clone()).await?;
        if !address.directory.exists() {
            return Err(ErrorKind::NotFound.error(format!(
                "there is no session {}: list the sessions to see their names",
                address.name
            )));
        }
        match system.history(address.name.as_str()).await {
            // A server is coming or going, or another reader has the lock for a moment.
            Err(error) if error.kind == ErrorKind::NameInUse => match denial {
                Some(denial) => return Err(denial),
                None => sleep(HANDOVER_PAUSE).await,
            },
            history => return history.map(Found::History),
        }
    }
    Err(unreachable(address, config).await)
}
