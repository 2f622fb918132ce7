//! A session's socket: where it lies, who may use it, and how a client gets on it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jobwarden_core::protocol::VERSION;
use jobwarden_core::protocol::handshake::Hello;
use jobwarden_core::{Cause, Error, ErrorKind, Result, SessionName};
use jobwarden_process::link::{self, Socket, SocketFile, SocketListener};
use jobwarden_store::Store;

use super::frame::Channel;

/// How long a client waits for a server on a socket to let it in.
const DIAL_PATIENCE: Duration = Duration::from_secs(10);
/// How long any other part of a greeting may take.
pub(super) const GREETING_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone)]
pub(super) struct Address {
    pub name: SessionName,
    pub home: PathBuf,
    pub directory: PathBuf,
}

impl Address {
    pub fn new(home: &Path, name: &SessionName) -> Result<Self> {
        let home = std::path::absolute(home).map_err(|error| {
            ErrorKind::Storage
                .error(format!("the home {home:?} cannot be used: {error}; choose another home"))
        })?;
        Ok(Self { name: name.clone(), directory: Store::session_dir(&home, name), home })
    }

    /// A stream to the process that listens, if there is one.
    pub async fn connect(&self) -> Result<Option<Socket>> {
        use io::ErrorKind::*;
        let began = tokio::time::Instant::now();
        loop {
            let error = match link::connect(&self.directory).await {
                Ok(stream) => return Ok(Some(stream)),
                Err(error) => error,
            };
            match error.kind() {
                NotFound | NotADirectory | ConnectionRefused | ConnectionReset => return Ok(None),
                // The server's backlog is full.
                WouldBlock if began.elapsed() < DIAL_PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                WouldBlock => return Err(silent(&self.name, None)),
                _ => return Err(self.unusable(&error)),
            }
        }
    }

    /// The process that listens, if there is one and it has a pid in this namespace.
    pub async fn listener_pid(&self) -> Result<Option<u32>> {
        Ok(self.connect().await?.and_then(|stream| link::peer_pid(&stream.into_split().1)))
    }

    /// An open channel to the session's server. `None` if there is none, or it is just leaving.
    pub async fn dial(&self, hello: &Hello) -> Result<Option<Channel>> {
        let Some(stream) = self.connect().await? else { return Ok(None) };
        let Ok(stranger) = link::stranger(&stream) else { return Ok(None) };
        let mut channel = Channel::new(stream);
        let pid = link::peer_pid(&channel.writer);
        let server = server(&self.name, pid);
        if let Some(stranger) = stranger {
            return Err(ErrorKind::Denied.error(format!(
                "{server} belongs to {stranger}: run as that user, or use a home of your own"
            )));
        }
        let opening = async {
            match channel.reader.greeting(|_| ()).await? {
                VERSION => channel.open(hello).await,
                other => Ok(Err(other_protocol(&self.name, pid, other))),
            }
        };
        match tokio::time::timeout(DIAL_PATIENCE, opening).await {
            Ok(Ok(opened)) => opened.map(|()| Some(channel)),
            Ok(Err(_)) => Ok(None),
            Err(_) => Err(silent(&self.name, pid)),
        }
    }

    /// Only the holder of the session's lock may call this: it takes any socket there for stale.
    pub fn bind(&self) -> Result<(SocketListener, SocketFile)> {
        SocketListener::bind(&self.directory).map_err(|error| self.unusable(&error))
    }

    pub fn unserved(&self) -> Error {
        ErrorKind::NotRunning.error(format!(
            "nobody serves the session {}: start a job in it, or run `jobwarden serve`",
            self.name
        ))
    }

    /// For a session that stays held, by the process `pid` if that is known, while its socket stays dead.
    pub fn unreachable(&self, pid: Option<u32>) -> Error {
        let name = &self.name;
        ErrorKind::NameInUse.error(match pid {
            Some(pid) => format!(
                "the session {name} is held by pid {pid}, which does not listen on its socket: that \
                 was deleted, or the process is closing or embeds jobwarden. {} ends it \
                 and its jobs; or use another session",
                link::how_to_end(pid)
            ),
            None => format!(
                "the session {name} is held by a process that does not listen on its socket, in this or \
                 another machine or container: end that process, or use another session"
            ),
        })
    }

    pub fn unusable(&self, error: &io::Error) -> Error {
        let kind = match error.kind() {
            io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ if jobwarden_process::is_exhaustion(error) => ErrorKind::Limit,
            _ => ErrorKind::Storage,
        };
        kind.error(format!(
            "the socket {} cannot be used: {error}; fix that, or choose another home",
            self.directory.join(link::SOCKET_FILE).display()
        ))
        .caused_by(error)
        .because(Cause::SocketUnusable)
    }
}

fn server(name: &SessionName, pid: Option<u32>) -> String {
    let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    format!("the server of the session {name}{pid}")
}

/// For a server of another release.
fn other_protocol(name: &SessionName, pid: Option<u32>, version: u32) -> Error {
    let message = format!(
        "{} speaks protocol {version}, and this jobwarden speaks {VERSION}. Its jobs run on, and \
         `jobwarden ls` and `jobwarden logs` show them. Use another session, or end them and the \
         server with `jobwarden stop --session {name}`",
        server(name, pid)
    );
    ErrorKind::Unsupported.error(message).because(Cause::OtherProtocol)
}

/// For a server that is on its socket and says nothing. Its jobs run on, so this is not `NotRunning`.
pub(super) fn silent(name: &SessionName, pid: Option<u32>) -> Error {
    let way_out = pid.map_or("continue it, or end it".into(), link::how_to_wake);
    ErrorKind::Limit
        .error(format!("{} does not answer, and may be suspended: {way_out}", server(name, pid)))
}
