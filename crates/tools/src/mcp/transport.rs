//! Carries messages as lines, which are bounded on the way in, and hands the frames between them to
//! their pipes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use jobwarden_actors::CancellationToken;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::frame::Frame;
use super::incoming::{self, Incoming};
use super::outbox::Outbox;
use super::pipes::Pipes;

/// Room for the largest send with every byte escaped, so that the tool's own limit is met first.
const MAX_LINE_BYTES: usize = 100 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// How much of each end of an over-long line is kept, to find its id.
const KEPT_BYTES: usize = 1024;

type Sending = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

pub(super) struct Lines<R> {
    read: BufReader<R>,
    /// The line so far. It is a field because `receive` is dropped whenever anything else happens.
    line: Vec<u8>,
    /// The start of the line, once that has outgrown the limit.
    overlong: Option<Vec<u8>>,
    /// The frame whose body is being read.
    frame: Option<Frame>,
    pipes: Pipes,
    outbox: Outbox,
    gone: CancellationToken,
}

impl<R: AsyncRead + Send + Unpin> Lines<R> {
    /// Cancels `gone` when `read` ends.
    pub fn new(read: R, outbox: Outbox, pipes: Pipes, gone: CancellationToken) -> Self {
        let read = BufReader::with_capacity(BUFFER_BYTES, read);
        Self { read, line: Vec::new(), overlong: None, frame: None, pipes, outbox, gone }
    }

    async fn next_line(&mut self) -> Option<Incoming> {
        loop {
            if let Some(frame) = &mut self.frame {
                self.gone.run_until_cancelled(frame.fill(&mut self.read)).await?.ok()?;
                self.pipes.receive(self.frame.take()?);
            }
            let arrived = self.gone.run_until_cancelled(self.read.fill_buf()).await?.ok()?;
            if arrived.is_empty() && self.line.is_empty() {
                return None;
            }
            let newline = memchr::memchr(b'\n', arrived);
            let taken = newline.map_or(arrived.len(), |at| at + 1);
            self.line.extend_from_slice(&arrived[..taken]);
            self.read.consume(taken);
            if self.line.len() > MAX_LINE_BYTES || self.overlong.is_some() {
                self.overlong.get_or_insert_with(|| self.line[..KEPT_BYTES].to_vec());
                self.line = self.line[self.line.len().saturating_sub(KEPT_BYTES)..].to_vec();
            }
            if newline.is_some() || taken == 0 {
                let incoming = match self.overlong.take() {
                    Some(start) => incoming::too_long(&start, &self.line, MAX_LINE_BYTES),
                    None => {
                        self.frame = Frame::begin(&self.line);
                        if self.frame.is_some() {
                            Incoming::Nothing
                        } else {
                            incoming::parse(&self.line)
                        }
                    }
                };
                self.line.clear();
                self.line.shrink_to(BUFFER_BYTES);
                return Some(incoming);
            }
        }
    }

    /// Writes at once if it can, since rmcp would first pass the future to a new task. That also
    /// fixes the order of messages. Gives the rest of the work, if there is any.
    fn write(&self, message: &ServerJsonRpcMessage) -> Option<Sending> {
        let mut line = Vec::with_capacity(1024);
        serde_json::to_writer(&mut line, message).ok()?;
        line.push(b'\n');
        let outbox = self.outbox.clone();
        let mut sending: Sending = Box::pin(async move {
            outbox.send(line, Vec::new()).await;
            Ok(())
        });
        match sending.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(_) => None,
            Poll::Pending => Some(sending),
        }
    }
}

impl<R: AsyncRead + Send + Unpin> Transport<RoleServer> for Lines<R> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let rest = self.write(&message);
        async move {
            match rest {
                Some(rest) => rest.await,
                None => Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(incoming) = self.next_line().await {
            match incoming {
                Incoming::Message(message) => return Some(message),
                Incoming::Refused(error) => drop(self.write(&error).map(tokio::spawn)),
                Incoming::Nothing => {}
            }
        }
        self.gone.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        // `serve` does not wait long for a client that has stopped reading.
        self.outbox.finish().await
    }
}
