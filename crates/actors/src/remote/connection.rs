//! The client's side of one connection.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::protocol::v1::{self, Frozen};
use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result};
use jobwarden_process::pool::locked;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::encoding::{Agreement, Encoding};
use super::frame::{self, Channel, Frame, Kind, Reader};
use super::link_command::LinkCommand;
use super::outbox::Outbox;
use super::socket::GREETING_PATIENCE;
use crate::engine::after;

/// How many heartbeats go unanswered before a link counts as broken.
pub(super) const MISSED_BEATS: u32 = 4;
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
}

#[derive(Debug)]
pub(super) struct Connection {
    shared: Arc<Shared>,
    agreement: Agreement,
    _hang_up: DropGuard,
}

#[derive(Debug)]
struct Shared {
    outbox: Outbox,
    heartbeat: Option<Duration>,
    state: Mutex<State>,
    called: Notify,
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
}

impl Connection {
    /// Only a link through a command has a heartbeat: the kernel tells when a socket's peer is gone.
    pub async fn new(
        mut channel: Channel,
        link_command: Option<(LinkCommand, Duration)>,
    ) -> Result<Self> {
        let Ok(Ok(features)) = timeout(GREETING_PATIENCE, channel.exchange_features()).await else {
            return Err(ErrorKind::NotRunning
                .error("the session's server went away as it was reached: call again"));
        };
        let encoding = if features.is_some() { Encoding::Named } else { Encoding::Version1 };
        let agreement = Agreement { encoding, features: features.unwrap_or_default() };
        let (link_command, heartbeat) = link_command.unzip();
        let (calls, cause, called, broken) = Default::default();
        let state = Mutex::new(State { calls, last_id: 0, heard: Instant::now(), cause });
        let outbox = Outbox::new(channel.writer);
        let shared = Arc::new(Shared { outbox, heartbeat, state, called, broken });
        let hang_up = CancellationToken::new();
        tokio::spawn(shared.clone().run(channel.reader, link_command, hang_up.clone()));
        Ok(Self { shared, agreement, _hang_up: hang_up.drop_guard() })
    }

    pub fn is_broken(&self) -> bool {
        self.shared.broken.is_cancelled()
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.agreement.features.iter().any(|known| known == feature)
    }

    pub async fn call(&self, request: &Request) -> Result<Reply, Failure> {
        self.agreement.check(request).map_err(Failure::Refused)?;
        let encoding = self.agreement.encoding;
        self.exchange(encoding, |id| encoding.encode_call(id, request)).await
    }

    /// Finds out if a link that has been quiet is still there, before it is trusted with a request
    /// that cannot be sent twice.
    pub async fn probe(&self) -> Result<(), Failure> {
        let quiet = locked(&self.shared.state).heard.elapsed();
        if self.shared.heartbeat.is_some_and(|beat| quiet > beat)
            && let Err(Failure::Unsent(cause) | Failure::Unanswered(cause)) =
                self.exchange(Encoding::Version1, |id| Ok(frame::bare(Kind::PING, id))).await
        {
            return Err(Failure::Unsent(cause));
        }
        Ok(())
    }

    pub fn release(&self, lease: Lease) {
        if let Ok(frame) = frame::encode(Kind::RELEASE, 0, &v1::Lease::freeze(&lease)) {
            let _ = self.shared.outbox.send(frame);
        }
    }

    async fn exchange(
        &self,
        encoding: Encoding,
        frame: impl FnOnce(u64) -> Result<Vec<u8>>,
    ) -> Result<Reply, Failure> {
        let shared = &*self.shared;
        let (reply, answer) = oneshot::channel();
        let mut call = InFlight::new(shared, reply);
        let has_room = shared.broken.run_until_cancelled(shared.outbox.room()).await.is_some();
        if !has_room || shared.outbox.send(frame(call.id).map_err(Failure::Refused)?).is_err() {
            return Err(Failure::Unsent(shared.cause().await));
        }
        let answer = tokio::select! {
            biased;
            Ok(answer) = answer => answer,
            cause = shared.cause() => return Err(Failure::Unanswered(cause)),
        };
        let answer = encoding.decode_answer(&answer).map_err(Failure::Refused)?;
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
            error = self.read(&mut reader) => error,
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
    async fn read(&self, reader: &mut Reader) -> io::Error {
        let (mut next_beat, mut missed, mut progress) = (None, 0, 0);
        loop {
            tokio::select! {
                frame = reader.next() => match frame {
                    Ok(frame) => self.deliver(frame),
                    Err(error) => return error,
                },
                () = self.called.notified(), if next_beat.is_none() && self.heartbeat.is_some() => {
                    next_beat = self.heartbeat.map(|beat| after(Instant::now(), beat));
                }
                () = async { sleep_until(next_beat.unwrap_or_else(Instant::now)).await }, if next_beat.is_some() => {
                    let now = reader.received + self.outbox.caught_up();
                    missed = if std::mem::replace(&mut progress, now) == now { missed + 1 } else { 0 };
                    if locked(&self.state).calls.is_empty() {
                        (next_beat, missed) = (None, 0);
                    } else if missed >= MISSED_BEATS {
                        return io::Error::new(io::ErrorKind::TimedOut, "it went silent");
                    } else {
                        let _ = self.outbox.send(frame::bare(Kind::PING, 0));
                        next_beat = self.heartbeat.map(|beat| after(Instant::now(), beat));
                    }
                }
            }
        }
    }

    fn deliver(&self, frame: Frame) {
        let mut state = locked(&self.state);
        state.heard = Instant::now();
        if frame.kind == Kind::ANSWER
            && let Some(reply) = state.calls.get_mut(&frame.id).and_then(Option::take)
        {
            let _ = reply.send(frame);
        }
    }
}
