//! The client's side of one connection.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Error, Result};
use jobwarden_process::link::peer_pid;
use jobwarden_process::pool::locked;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::frame::{self, Channel, Frame, Kind, Reader};
use super::link_command::LinkCommand;
use super::outbox::Outbox;
use crate::engine::after;

/// How many heartbeats go unanswered before a link counts as broken.
pub(super) const MISSED_BEATS: u32 = 4;
/// The slowest heartbeat on a socket, which finds a suspended server within 15 s.
pub(super) const SOCKET_HEARTBEAT: Duration = Duration::from_secs(3);
/// How long a connection that nobody holds any more may take to write its last frames.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

/// Why a call has no reply.
pub(super) enum Failure {
    /// The server's answer, or one that no other connection would change.
    Refused(Error),
    /// The link broke, and the server cannot have the request.
    Unsent(String),
    /// The link broke, and the server may have acted.
    Unanswered(String),
    /// The server is still on its socket, and has stopped answering. It may have the request.
    Silent { was_sent: bool },
}

#[derive(Debug)]
pub(super) struct Connection {
    shared: Arc<Shared>,
    _hang_up: DropGuard,
}

#[derive(Debug)]
struct Shared {
    outbox: Outbox,
    heartbeat: Duration,
    state: Mutex<State>,
    called: Notify,
    /// Fails the calls in flight, and leaves the connection open.
    silent: Notify,
    broken: CancellationToken,
}

#[derive(Debug)]
struct State {
    /// A call is here until its caller has taken the answer, or gone.
    calls: HashMap<u64, Option<oneshot::Sender<Frame>>>,
    last_id: u64,
    heard: Instant,
    /// How the link broke, as far as is known.
    cause: String,
    /// The server's, if the system or the far end has told it.
    pid: Option<u32>,
    /// Its session has closed, or its far end has given the server up. Only last answers may come.
    is_retired: bool,
}

impl Connection {
    /// Without a `link_command`, the channel is the server's own socket.
    pub fn new(channel: Channel, link_command: Option<LinkCommand>, heartbeat: Duration) -> Self {
        let state = Mutex::new(State {
            calls: HashMap::new(),
            last_id: 0,
            heard: Instant::now(),
            cause: String::new(),
            pid: peer_pid(&channel.writer).filter(|_| link_command.is_none()),
            is_retired: false,
        });
        let outbox = Outbox::new(channel.writer);
        let shared = Arc::new(Shared {
            outbox,
            heartbeat,
            state,
            called: Notify::new(),
            silent: Notify::new(),
            broken: CancellationToken::new(),
        });
        let hang_up = CancellationToken::new();
        tokio::spawn(shared.clone().run(channel.reader, link_command, hang_up.clone()));
        Self { shared, _hang_up: hang_up.drop_guard() }
    }

    /// Whether a new call needs a new connection.
    pub fn is_spent(&self) -> bool {
        self.shared.broken.is_cancelled() || locked(&self.shared.state).is_retired
    }

    /// Takes no new calls. Those in flight still get their answers.
    pub fn retire(&self) {
        locked(&self.shared.state).is_retired = true;
    }

    pub fn pid(&self) -> Option<u32> {
        locked(&self.shared.state).pid
    }

    pub async fn call(&self, request: &Request) -> Result<Reply, Failure> {
        self.exchange(|id| frame::encode(Kind::CALL, id, request)).await
    }

    /// Finds out if a link that has been quiet is still there, before it is trusted with a request
    /// that cannot be sent twice.
    pub async fn probe(&self) -> Result<(), Failure> {
        let quiet = locked(&self.shared.state).heard.elapsed();
        if quiet <= self.shared.heartbeat {
            return Ok(());
        }
        match self.exchange(|id| Ok(frame::bare(Kind::PING, id))).await {
            Err(Failure::Unsent(cause) | Failure::Unanswered(cause)) => Err(Failure::Unsent(cause)),
            Err(Failure::Silent { .. }) => Err(Failure::Silent { was_sent: false }),
            Ok(_) | Err(Failure::Refused(_)) => Ok(()),
        }
    }

    pub fn release(&self, lease: Lease) {
        if let Ok(frame) = frame::encode(Kind::RELEASE, 0, &lease) {
            let _ = self.shared.outbox.send(frame);
        }
    }

    async fn exchange(&self, frame: impl FnOnce(u64) -> Result<Vec<u8>>) -> Result<Reply, Failure> {
        let shared = &*self.shared;
        let (reply, answer) = oneshot::channel();
        let mut call = InFlight::new(shared, reply);
        let mut silent = std::pin::pin!(shared.silent.notified());
        let has_room = tokio::select! {
            biased;
            room = shared.broken.run_until_cancelled(shared.outbox.room()) => room.is_some(),
            () = &mut silent => return Err(Failure::Silent { was_sent: false }),
        };
        if !has_room || shared.outbox.send(frame(call.id).map_err(Failure::Refused)?).is_err() {
            return Err(Failure::Unsent(shared.cause().await));
        }
        let answer = tokio::select! {
            biased;
            Ok(answer) = answer => answer,
            cause = shared.cause() => return Err(Failure::Unanswered(cause)),
            () = silent => return Err(Failure::Silent { was_sent: true }),
        };
        let answer = answer.decode_answer().map_err(Failure::Refused)?;
        call.verdict = Kind::TAKEN;
        answer.map_err(Failure::Refused)
    }
}

/// Tells the server, when it is dropped, whether the caller has the answer.
struct InFlight<'a> {
    shared: &'a Shared,
    id: u64,
    verdict: Kind,
}

impl<'a> InFlight<'a> {
    fn new(shared: &'a Shared, reply: oneshot::Sender<Frame>) -> Self {
        let mut state = locked(&shared.state);
        state.last_id += 1;
        let id = state.last_id;
        state.calls.insert(id, Some(reply));
        shared.called.notify_one();
        Self { shared, id, verdict: Kind::CANCEL }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        locked(&self.shared.state).calls.remove(&self.id);
        let _ = self.shared.outbox.send(frame::bare(self.verdict, self.id));
    }
}

impl Shared {
    async fn run(
        self: Arc<Self>,
        mut reader: Reader,
        link_command: Option<LinkCommand>,
        hang_up: CancellationToken,
    ) {
        // Also if the runtime drops this task.
        let _broken = self.broken.clone().drop_guard();
        // After a failed write, the answers that came before it are still to be read.
        let writing = async {
            let error = self.outbox.run().await;
            tokio::time::sleep(FLUSH_PATIENCE).await;
            error
        };
        let error = tokio::select! {
            error = self.read(&mut reader, link_command.is_none()) => error,
            error = writing => error,
            () = hang_up.cancelled() => return drop(timeout(FLUSH_PATIENCE, self.outbox.flush()).await),
        };
        self.outbox.shut();
        if let Some(link_command) = &link_command {
            let cause = link_command.explain(&error).await;
            locked(&self.state).cause = cause;
        }
    }

    async fn cause(&self) -> String {
        self.broken.cancelled().await;
        locked(&self.state).cause.clone()
    }

    /// Silence is counted in beats and not in time, so that a suspended client blames nobody.
    ///
    /// The kernel tells when a socket's peer is gone, so a silent one is only held up. Its
    /// connection stays, and with it the leases that it will need when it goes on.
    async fn read(&self, reader: &mut Reader, is_socket: bool) -> io::Error {
        let (mut next_beat, mut missed, mut progress) = (None, 0, 0);
        loop {
            tokio::select! {
                frame = reader.next() => match frame {
                    Ok(frame) => self.deliver(frame),
                    Err(error) => return error,
                },
                () = self.called.notified(), if next_beat.is_none() => {
                    next_beat = Some(after(Instant::now(), self.heartbeat));
                }
                () = async { sleep_until(next_beat.unwrap_or_else(Instant::now)).await }, if next_beat.is_some() => {
                    let now = reader.received + self.outbox.caught_up();
                    missed = if std::mem::replace(&mut progress, now) == now { missed + 1 } else { 0 };
                    if locked(&self.state).calls.is_empty() {
                        (next_beat, missed) = (None, 0);
                    } else if missed >= MISSED_BEATS && is_socket {
                        self.silent.notify_waiters();
                        (next_beat, missed) = (Some(after(Instant::now(), self.heartbeat)), 0);
                    } else if missed >= MISSED_BEATS {
                        return io::Error::new(io::ErrorKind::TimedOut, "it went silent");
                    } else {
                        let _ = self.outbox.send(frame::bare(Kind::PING, 0));
                        next_beat = Some(after(Instant::now(), self.heartbeat));
                    }
                }
            }
        }
    }

    fn deliver(&self, frame: Frame) {
        let mut state = locked(&self.state);
        state.heard = Instant::now();
        if frame.kind == Kind::SILENT {
            state.pid = u32::try_from(frame.id).ok().filter(|pid| *pid > 0);
            state.is_retired = true;
            self.silent.notify_waiters();
        } else if frame.kind == Kind::ANSWER
            && let Some(reply) = state.calls.get_mut(&frame.id).and_then(Option::take)
        {
            let _ = reply.send(frame);
        }
    }
}
