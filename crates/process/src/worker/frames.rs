//! The bytes between a host and its worker.
//!
//! The worker begins with a NUL and a line that names its release. After that, each message is its
//! length as a big-endian `u32`, and then MessagePack.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc::Receiver;

pub(super) const GREETING: &str = concat!("\0jobwarden worker ", env!("CARGO_PKG_VERSION"), "\n");
/// The longest message of a worker, which has room for the largest environment.
pub(super) const MOST_FROM_WORKER: u32 = 8 << 20;
pub(super) const MOST_FROM_HOST: u32 = 64 << 20;

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    // No message has a part that can refuse to be written.
    let _ = rmp_serde::encode::write(&mut frame, message);
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

/// Reads one message of at most `most` bytes. Anything else is `InvalidData`.
pub(super) async fn read<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
    most: u32,
) -> io::Result<T> {
    // A stream that is always ready must not keep the thread from other tasks.
    tokio::task::consume_budget().await;
    let length = from.read_u32().await?;
    if length > most {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    from.read_exact(&mut body).await?;
    rmp_serde::from_slice(&body).map_err(|_| io::ErrorKind::InvalidData.into())
}

/// Writes frames until there are no more. Those that wait together share a write.
pub(super) async fn write_all(
    to: impl AsyncWrite + Unpin,
    frames: &mut Receiver<Vec<u8>>,
) -> io::Result<()> {
    let mut to = BufWriter::new(to);
    while let Some(frame) = frames.recv().await {
        to.write_all(&frame).await?;
        if frames.is_empty() {
            to.flush().await?;
        }
    }
    Ok(())
}
