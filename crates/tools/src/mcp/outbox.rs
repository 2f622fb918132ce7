//! Writes whole messages and frames to the client, in the order in which they were given.

use std::io::{self, Cursor};
use std::sync::Arc;

use jobwarden_actors::CancellationToken;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Mutex;

/// A body up to this size is copied behind its head, which saves a write and a wake-up of the client.
const JOINED_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Outbox {
    writer: Arc<Mutex<Writer>>,
    gone: CancellationToken,
}

struct Writer {
    write: Box<dyn AsyncWrite + Send + Unpin>,
    /// A send may be dropped half way, so the next one finishes these.
    parts: [Cursor<Vec<u8>>; 2],
}

impl Outbox {
    /// Cancels `gone` when a write fails.
    pub fn new(write: impl AsyncWrite + Send + Unpin + 'static, gone: CancellationToken) -> Self {
        let writer = Writer { write: Box::new(write), parts: Default::default() };
        Self { writer: Arc::new(Mutex::new(writer)), gone }
    }

    /// Writes `head` and then `body`, with nothing between them.
    pub async fn send(&self, mut head: Vec<u8>, mut body: Vec<u8>) {
        if body.len() <= JOINED_BYTES {
            head.append(&mut body);
        }
        if self.writer.lock().await.send([head, body]).await.is_err() {
            self.gone.cancel();
        }
    }

    /// Writes what a dropped send has left.
    pub async fn finish(&self) -> io::Result<()> {
        self.writer.lock().await.finish().await
    }
}

impl Writer {
    async fn send(&mut self, parts: [Vec<u8>; 2]) -> io::Result<()> {
        if !self.parts[0].get_ref().is_empty() {
            self.finish().await?;
        }
        self.parts = parts.map(Cursor::new);
        self.finish().await
    }

    async fn finish(&mut self) -> io::Result<()> {
        for part in &mut self.parts {
            self.write.write_all_buf(part).await?;
        }
        self.parts = Default::default();
        self.write.flush().await
    }
}
