//! The frames that carry a pipe's raw bytes between the JSON lines: a line `@PIPE KIND LENGTH`, and
//! then that many bytes. `docs/protocol.md` describes them.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

/// The longest body that a client may send.
pub(super) const MOST_BODY_BYTES: usize = 8 << 20;
/// How much of a longer one is read at a time, to be thrown away.
const SKIP_BYTES: usize = 64 << 10;

pub(super) fn head(pipe: u64, kind: &str, length: usize) -> Vec<u8> {
    format!("@{pipe} {kind} {length}\n").into_bytes()
}

/// A frame from the client.
pub(super) struct Frame {
    pub pipe: u64,
    pub kind: String,
    pub body: Vec<u8>,
    /// Its body is over the limit, and is not kept.
    pub is_too_long: bool,
    /// How much of its body is still to be read.
    missing: usize,
}

impl Frame {
    /// The frame that this line begins, if it is the head of one.
    pub fn begin(line: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(line.strip_prefix(b"@")?).ok()?.split_ascii_whitespace();
        let (pipe, kind) = (words.next()?.parse().ok()?, words.next()?);
        let missing = words.next()?.parse().ok().filter(|_| words.next().is_none())?;
        let is_too_long = missing > MOST_BODY_BYTES;
        let body = Vec::with_capacity(if is_too_long { SKIP_BYTES } else { missing });
        Some(Self { pipe, kind: kind.into(), body, is_too_long, missing })
    }

    /// Reads the rest of its body. Cancelling this loses nothing.
    pub async fn fill(&mut self, read: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        while self.missing > 0 {
            match (&mut *read).take(self.missing as u64).read_buf(&mut self.body).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.missing -= count,
            }
            if self.is_too_long {
                self.body.clear();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_frame_takes_exactly_its_body_wherever_that_is_cut(
            pipe: u64, body: Vec<u8>, rest: Vec<u8>, cut: prop::sample::Index,
        ) {
            let mut frame = Frame::begin(&head(pipe, "stdin", body.len())).unwrap();
            let bytes = [&body[..], &rest].concat();
            let (first, second) = bytes.split_at(cut.index(bytes.len() + 1));
            let (mut read, mut left) = (first.chain(second), Vec::new());
            frame.fill(&mut read).now_or_never().unwrap().unwrap();
            read.read_to_end(&mut left).now_or_never().unwrap().unwrap();
            prop_assert_eq!((frame.pipe, &*frame.kind, frame.body, left), (pipe, "stdin", body, rest));
        }
    }
}
