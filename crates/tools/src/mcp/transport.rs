//! Carries messages as lines: bounded on the way in, and whole on the way out.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use jobwarden_actors::CancellationToken;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::incoming::{self, Incoming};

/// Room for the largest send with every byte escaped, so that the tool's own limit is met first.
const MAX_LINE_BYTES: usize = 100 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// How much of each end of an over-long line is kept, to find its id.
const KEPT_BYTES: usize = 1024;

type Sending = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

pub(super) struct Lines<R, W> {
    read: BufReader<R>,
    /// The line so far. It is a field because `receive` is dropped whenever anything else happens.
    line: Vec<u8>,
    /// The start of the line, once that has outgrown the limit.
    overlong: Option<Vec<u8>>,
    outbox: Arc<Mutex<Outbox<W>>>,
    gone: CancellationToken,
}

impl<R, W> Lines<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    /// Cancels `gone` when `read` ends or `write` fails.
    pub fn new(read: R, write: W, gone: CancellationToken) -> Self {
        let read = BufReader::with_capacity(BUFFER_BYTES, read);
        let outbox = Arc::new(Mutex::new(Outbox { write, frame: Cursor::default() }));
        Self { read, line: Vec::new(), overlong: None, outbox, gone }
    }

    async fn next_line(&mut self) -> Option<Incoming> {
        loop {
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
                    None => incoming::parse(&self.line),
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
        let mut frame = Vec::with_capacity(1024);
        serde_json::to_writer(&mut frame, message).ok()?;
        frame.push(b'\n');
        let (outbox, gone) = (self.outbox.clone(), self.gone.clone());
        let mut sending: Sending = Box::pin(async move {
            if outbox.lock().await.send(frame).await.is_err() {
                gone.cancel();
            }
            Ok(())
        });
        match sending.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(_) => None,
            Poll::Pending => Some(sending),
        }
    }
}

impl<R, W> Transport<RoleServer> for Lines<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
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
        self.outbox.lock().await.finish().await
    }
}

/// A send may be dropped half way, so the next one finishes its frame.
struct Outbox<W> {
    write: W,
    frame: Cursor<Vec<u8>>,
}

impl<W: AsyncWrite + Unpin> Outbox<W> {
    async fn send(&mut self, frame: Vec<u8>) -> io::Result<()> {
        if !self.frame.get_ref().is_empty() {
            self.finish().await?;
        }
        self.frame = Cursor::new(frame);
        self.finish().await
    }

    async fn finish(&mut self) -> io::Result<()> {
        self.write.write_all_buf(&mut self.frame).await?;
        self.frame = Cursor::default();
        self.write.flush().await
    }
}
