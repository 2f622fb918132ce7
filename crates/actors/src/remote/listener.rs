//! Serves a session of this process to others.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::protocol::Request;
use jobwarden_core::protocol::handshake::Hello;
use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::link::{self, Socket, SocketListener};
use jobwarden_process::pool::locked;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::frame::Channel;
use super::server::{Activity, Server};
use super::server_connection;
use super::socket::{Address, GREETING_PATIENCE};
use crate::Session;
use crate::handle::Transport;
use crate::local::Caller;

/// How long the clients of a closed session have to collect its last answers, and the pause in
/// their calls which shows that they have.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);
const QUIET_CALLS: Duration = Duration::from_millis(100);

/// Serves a session on its socket. Dropping it disconnects the clients and removes the socket, and
/// leaves the session and its jobs as they are.
#[derive(educe::Educe)]
#[educe(Debug)]
#[must_use = "dropping a listener stops it"]
pub struct Listener {
    #[educe(Debug(ignore))]
    pub(super) server: Arc<Server>,
    _stop: DropGuard,
}

impl Session {
    /// Lets this user's other processes reach the session, with [`Session::connect`] or the command
    /// line. The host's [`Policy`](crate::Policy) sees their starts and sends too.
    pub async fn listen(&self) -> Result<Listener> {
        let listener = Listener::unbound(self)?;
        let server = &listener.server;
        // This fails unless the session is open, and so unless this process holds its lock.
        let observing = server.local.serve(Request::Observe, &Caller::default()).await?;
        let address = Address::new(server.local.engine.store.root(), self.name())?;
        if address.connect().await?.is_some() {
            return Err(ErrorKind::NameInUse
                .error(format!("the session {} has a listener already", self.name())));
        }
        let (mut socket, file) = address.bind()?;
        *locked(&server.socket) = Some(file);
        let (server, stopped) = (server.clone(), server.stopped.clone());
        tokio::spawn(stopped.run_until_cancelled_owned(async move {
            tokio::select! {
                () = server.accept(&mut socket) => {}
                () = server.session_end(observing) => {}
            }
            server.leave();
            server.closed.cancel();
        }));
        Ok(listener)
    }
}

impl Listener {
    /// One without a socket, for a single client that is handed to its server.
    pub(super) fn unbound(session: &Session) -> Result<Self> {
        let Transport::Local(local) = session.transport() else {
            return Err(ErrorKind::Unsupported.error(format!(
                "the session {} is in another process, which alone can listen for it",
                session.name()
            )));
        };
        let server = Arc::new(Server::new(session.clone(), local.clone()));
        Ok(Self { _stop: server.stopped.clone().drop_guard(), server })
    }

    /// Returns when the session has been closed, as by a client's `stop`, and the clients have had
    /// their answers.
    pub async fn closed(&self) {
        self.server.closed.cancelled().await;
        let mut activity = self.server.activity.subscribe();
        let answered = async {
            while activity.wait_for(|now| now.calls == 0).await.is_ok_and(|now| now.clients > 0)
                && timeout(QUIET_CALLS, activity.changed()).await.is_ok()
            {}
        };
        let _ = timeout(CLOSING_PATIENCE, answered).await;
    }

    /// Returns when there has been no live job and no client for `span`. The socket is then gone
    /// and no client is let in, so the host can exit without ending a job that one just started.
    pub async fn idle(&self, span: Duration) {
        let server = &self.server;
        let mut activity = server.activity.subscribe();
        loop {
            let Ok(visits) = activity.wait_for(|now| now.clients == 0).await.map(|now| now.visits)
            else {
                return;
            };
            let is_idle = tokio::select! {
                is_idle = server.stays_without_jobs(span) => is_idle,
                _ = activity.changed() => false,
            };
            let leave = |now: &mut Activity| {
                now.leaving |= now.visits == visits;
                now.leaving
            };
            if is_idle && server.activity.send_if_modified(leave) {
                return server.leave();
            }
        }
    }

    /// Closes the session as a client's `stop` does: the socket goes first, so that a new client
    /// waits for the next server, and those who wait for a job hear of its end.
    pub async fn close(&self) {
        let _ = self.server.close().await;
        self.closed().await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.server.leave();
    }
}

impl Server {
    async fn accept(self: &Arc<Self>, socket: &mut SocketListener) {
        loop {
            match socket.accept().await {
                Ok(stream) => self.admit(stream),
                // Out of descriptors. The client stays in the backlog, and there is no event.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    fn admit(self: &Arc<Self>, stream: Socket) {
        if !matches!(link::stranger(&stream), Ok(None)) {
            return tracing::warn!("refused a client of another user");
        }
        let Some(guard) = self.enter() else { return };
        let server = self.clone();
        tokio::spawn(async move {
            let mut channel = Channel::new(stream);
            let welcome = timeout(GREETING_PATIENCE, channel.welcome());
            if let Some(Ok(Some(hello))) = server.stopped.run_until_cancelled(welcome).await {
                server.serve_client(channel, hello).await;
            }
            drop(guard);
        });
    }

    /// A client's earlier connection may be dead without the server knowing, and hold output that
    /// the client never got. So that one is ended, and undone, before this one is answered.
    pub async fn serve_client(self: &Arc<Self>, mut channel: Channel, hello: Hello) {
        let (client, end, ended) =
            (hello.client, self.stopped.child_token(), CancellationToken::new());
        let _ended = ended.clone().drop_guard();
        let earlier = locked(&self.connections).insert(client, (end.clone(), ended));
        if let Some((end, ended)) = earlier {
            end.cancel();
            ended.cancelled().await;
        }
        channel.answer_open(Ok(())).await;
        server_connection::serve(self.clone(), channel, hello, end.cancelled()).await;
        end.cancel();
        let mut connections = locked(&self.connections);
        if connections.get(&client).is_some_and(|(end, _)| end.is_cancelled()) {
            connections.remove(&client);
        }
    }
}
