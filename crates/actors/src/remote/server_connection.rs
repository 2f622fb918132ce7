//! The server's side of one connection.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jobwarden_core::protocol::handshake::Hello;
use jobwarden_core::protocol::{Lease, Pull, Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result};
use tokio_util::task::AbortOnDropHandle;

use super::connection::MISSED_BEATS;
use super::frame::{self, Channel, Frame, Kind, Reader};
use super::outbox::Outbox;
use super::server::Server;
use crate::local::{Caller, Local, Served};

/// An observer parks one call for each live job, up to 8,192.
const MOST_CALLS: usize = 20_000;
const MOST_REQUEST_BYTES: usize = 256 << 20;

struct ServerConnection {
    context: Arc<Context>,
    hello: Hello,
    /// A call stays here from its request until the client has taken or refused its answer.
    calls: HashMap<u64, Call>,
    request_bytes: usize,
    leases: HashSet<Lease>,
}

struct Call {
    /// Its output holds what the answer consumed, which dropping it gives back.
    task: AbortOnDropHandle<Option<Served>>,
    bytes: usize,
}

struct Context {
    server: Arc<Server>,
    /// The server's session, with the news of this connection's client.
    local: Arc<Local>,
    caller: Caller,
    outbox: Outbox,
    /// Pages that found the outbox full are read again, one at a time.
    rereading: tokio::sync::Mutex<()>,
}

/// Answers a client until it goes, or `end` comes. All that it had not taken is then given back.
pub(super) async fn serve(
    server: Arc<Server>,
    channel: Channel,
    hello: Hello,
    end: impl Future<Output = ()>,
) {
    let (caller, outbox) = (Caller::default(), Outbox::new(channel.writer));
    let local = server.local.for_client(&hello.client_name);
    let context =
        Arc::new(Context { server, local, caller, outbox, rereading: Default::default() });
    let (calls, leases) = Default::default();
    let mut connection =
        ServerConnection { context: context.clone(), hello, calls, request_bytes: 0, leases };
    tokio::select! {
        () = connection.read(channel.reader) => {}
        // What the client said before it went is still to be read, and only then comes the end.
        () = context.outbox.run().then(|_| std::future::pending()) => {}
        () = end => {}
    }
    context.caller.disconnect();
    connection.calls.values().for_each(|call| call.task.abort());
    for id in connection.calls.keys().copied().collect::<Vec<_>>() {
        connection.settle(id, false).await;
    }
}

impl ServerConnection {
    async fn read(&mut self, mut reader: Reader) {
        loop {
            // Output that went to a silent link must come back, for whoever asks next.
            let silence = self.hello.heartbeat.filter(|_| !self.calls.is_empty());
            let silence = silence.map(|beat| beat.saturating_mul(2 * MISSED_BEATS));
            let received = reader.received;
            let next = match silence {
                Some(silence) => tokio::time::timeout(silence, reader.next()).await,
                None => Ok(reader.next().await),
            };
            match next {
                Ok(Ok(frame)) => self.receive(frame).await,
                Err(_) if reader.received > received => {}
                _ => return,
            }
        }
    }

    async fn receive(&mut self, frame: Frame) {
        match frame.kind {
            Kind::CALL => {
                if let Err(error) = self.begin(&frame) {
                    self.context.answer(frame.id, Err(&error));
                }
            }
            Kind::TAKEN => self.settle(frame.id, true).await,
            Kind::CANCEL => self.settle(frame.id, false).await,
            Kind::PING => self.context.answer(frame.id, Ok(&Reply::Done)),
            Kind::RELEASE => {
                let lease = frame.decode_request::<Lease>();
                if let Some(lease) = lease.ok().and_then(|lease| self.leases.take(&lease)) {
                    self.context.server.local.release(lease);
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, frame: &Frame) -> Result<()> {
        let (id, bytes) = (frame.id, frame.body.len());
        if self.calls.len() >= MOST_CALLS || self.request_bytes + bytes > MOST_REQUEST_BYTES {
            return Err(ErrorKind::Limit.error(format!(
                "one connection has at most {MOST_CALLS} calls or 256 MiB of requests in flight: wait for some"
            )));
        }
        if self.calls.contains_key(&id) {
            return Err(ErrorKind::InvalidArgument.error(format!("call {id} is already in flight")));
        }
        let (mut request, is_aside) = match frame.decode_request()? {
            Request::Aside(request) => (*request, true),
            request => (request, false),
        };
        if let Some(start) = request.start()
            && start.origin.is_none()
        {
            start.origin = self.hello.origin.clone();
        }
        if let Request::Arrivals(observer) = request
            && !self.leases.contains(&Lease::Observer(observer))
        {
            return Err(ErrorKind::NotRunning
                .error("the link that carried this subscription broke: subscribe again"));
        }
        let task =
            AbortOnDropHandle::new(tokio::spawn(self.context.clone().run(id, request, is_aside)));
        self.calls.insert(id, Call { task, bytes });
        self.request_bytes += bytes;
        self.context.server.count_calls(1);
        Ok(())
    }

    /// This waits for the task, so that the client's next request finds the cancelled one undone.
    async fn settle(&mut self, id: u64, taken: bool) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        // A task does not wait again once it has answered, so this cannot take its output.
        call.task.abort();
        if let Some(served) = (&mut call.task).await.ok().flatten().filter(|_| taken) {
            self.leases.extend(served.lease);
            served.keep();
        }
        self.request_bytes -= self.calls.remove(&id).map_or(0, |call| call.bytes);
        self.context.server.count_calls(-1);
    }
}

impl Drop for ServerConnection {
    fn drop(&mut self) {
        let Context { server, caller, .. } = &*self.context;
        caller.disconnect();
        server.count_calls(-(self.calls.len() as isize));
        self.leases.drain().for_each(|lease| server.local.release(lease));
    }
}

impl Context {
    async fn run(self: Arc<Self>, id: u64, request: Request, is_aside: bool) -> Option<Served> {
        let served = AssertUnwindSafe(self.serve(request, is_aside)).catch_unwind().await;
        let served = served.unwrap_or_else(|_| {
            Err(ErrorKind::NotRunning.error("the session's server failed in this call: try again"))
        });
        let mut served = served.map_err(|error| self.answer(id, Err(&error))).ok()?;
        let reply = std::mem::replace(&mut served.reply, Reply::Done);
        match frame::encode(Kind::ANSWER, id, &Ok::<_, Error>(reply)) {
            // Even on a broken link it is kept for now: a start must not be undone before the
            // caller is known to be gone.
            Ok(frame) => {
                let _ = self.outbox.send(frame);
                Some(served)
            }
            Err(error) => {
                self.answer(id, Err(&error));
                None
            }
        }
    }

    async fn serve(&self, request: Request, is_aside: bool) -> Result<Served> {
        let (session, local) = (&self.server.session, &self.local);
        let serve = |request: Request| async move {
            if is_aside {
                Box::pin(local.serve_aside(request, &self.caller)).await
            } else {
                Box::pin(local.serve(request, &self.caller)).await
            }
        };
        match session.admit(request).await? {
            Request::Close => self.server.close().await,
            Request::Send { job, input, wait } => {
                let job = local.open_to_other_process(job, &input).await?;
                serve(Request::Send { job, input, wait }).await
            }
            // A slow observer of many jobs must not cost a page of memory for each.
            Request::Pull { job, pull } => {
                let page = local.serve(Request::Pull { job, pull }, &self.caller).await?;
                if !self.outbox.is_full() {
                    return Ok(page);
                }
                drop(page);
                let _turn = self.rereading.lock().await;
                self.outbox.room().await;
                let at_once = Pull { limit: Duration::ZERO, ..pull };
                local.serve(Request::Pull { job, pull: at_once }, &self.caller).await
            }
            request => serve(request).await,
        }
    }

    fn answer(&self, id: u64, answer: Result<&Reply, &Error>) {
        let frame = frame::encode(Kind::ANSWER, id, &answer);
        let _ = self.outbox.send(frame.unwrap_or_else(|_| frame::bare(Kind::ANSWER, id)));
    }
}
