//! The bytes on a link: a greeting from each side, then frames.
//!
//! A greeting is [`MAGIC`] and the version as a `u32`. A frame is its body's
//! length as a `u32`, its kind as a byte, a call's number as a `u64`, and the body. Those
//! numbers are little-endian, and the body is MessagePack with named fields.

use std::io;

use jobwarden_core::protocol::VERSION;
use jobwarden_core::text::inert;
use jobwarden_core::{ErrorKind, Result};
use jobwarden_process::link::{ReadHalf, Socket, WriteHalf};
use rmp_serde::decode::ReadRefReader;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// No text has a NUL, and a terminal in the way would change the newline.
const MAGIC: &[u8] = b"\0jobwarden\n\0";
const HEADER_BYTES: usize = 13;
const MAX_BODY_BYTES: usize = 64 << 20;
/// How much a login may print before the greeting.
const MAX_BANNER_BYTES: usize = 64 << 10;
/// No request or reply nests deeper, and an unknown field must not exhaust the stack.
const MAX_DEPTH: usize = 32;
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const READ_BYTES: usize = 16 << 10;

/// What a frame is. One of an unknown kind is passed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(u8);

impl Kind {
    /// A client's first frame: a `Hello` on a socket, an `Opening` to a far end.
    pub const OPEN: Self = Self(0);
    /// A `Request`.
    pub const CALL: Self = Self(1);
    /// A `Result`, for the frame with this number.
    pub const ANSWER: Self = Self(2);
    /// A live caller has the answer, so what it consumed stays consumed.
    pub const TAKEN: Self = Self(3);
    /// Nobody will take the answer.
    pub const CANCEL: Self = Self(4);
    /// Asks for any answer.
    pub const PING: Self = Self(5);
    /// A `Lease` to give up. It has no answer.
    pub const RELEASE: Self = Self(6);
    /// From a far end: its server does not answer. The number is that server's pid, or zero.
    pub const SILENT: Self = Self(7);
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub kind: Kind,
    pub id: u64,
    pub body: Vec<u8>,
}

impl Frame {
    /// Reads what a client sent. A field that is unknown here is refused by name, since acting
    /// without it would do something other than what was asked.
    pub fn decode_request<T: DeserializeOwned>(&self) -> Result<T> {
        let mut unknown = None;
        let request = serde_ignored::deserialize(&mut self.deserializer(), |path| {
            if let serde_ignored::Path::Map { key, .. } = path {
                unknown.get_or_insert(key);
            }
        });
        let problem = match (request, unknown) {
            (_, Some(field)) => format!("unknown field `{field}`"),
            (Err(error), None) => summary(&error),
            (Ok(request), None) => return Ok(request),
        };
        Err(ErrorKind::Unsupported.error(format!(
            "nothing was done, as the server, jobwarden {RELEASE}, does not understand the request: \
             {:.200}. Its jobs run on: use another session, or stop this one when they are done, \
             with the same jobwarden on both sides",
            inert(&problem)
        )))
    }

    /// Reads what a server sent: a value or an error. A field that is unknown here is passed over.
    pub fn decode_answer<T: DeserializeOwned>(&self) -> Result<Result<T>> {
        Deserialize::deserialize(&mut self.deserializer()).map_err(|error| {
            ErrorKind::Unsupported.error(format!(
                "jobwarden {RELEASE} does not understand the server's answer: {:.200}. \
                 Use the same jobwarden on both sides",
                inert(&summary(&error))
            ))
        })
    }

    fn deserializer(&self) -> rmp_serde::Deserializer<ReadRefReader<'_, [u8]>> {
        let mut deserializer = rmp_serde::Deserializer::from_read_ref(self.body.as_slice());
        deserializer.set_max_depth(MAX_DEPTH);
        deserializer
    }
}

/// Serde's words for an error, less its list of all that it would have taken.
fn summary(error: &rmp_serde::decode::Error) -> String {
    let text = error.to_string();
    text.split(", expected one of").next().unwrap_or_default().to_owned()
}

/// A frame without a body.
pub(super) fn bare(kind: Kind, id: u64) -> Vec<u8> {
    [&[0, 0, 0, 0, kind.0][..], &id.to_le_bytes()].concat()
}

/// A frame with a body.
pub(super) fn encode(kind: Kind, id: u64, body: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = bare(kind, id);
    rmp_serde::encode::write_named(&mut frame, body).map_err(|error| {
        ErrorKind::Unsupported.error(format!("a link cannot carry this: {error}"))
    })?;
    let length = frame.len() - HEADER_BYTES;
    if length > MAX_BODY_BYTES {
        return Err(ErrorKind::Limit.error(format!(
            "a link carries at most 64 MiB in one message, and this has {length} bytes: ask for less at a time"
        )));
    }
    frame[..4].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(frame)
}

/// Copies one frame without holding it whole. `on_kind` is called before any of it is written.
pub(super) async fn pass_on(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    on_kind: impl FnOnce(Kind),
) -> io::Result<()> {
    let mut header = [0; HEADER_BYTES];
    from.read_exact(&mut header).await?;
    let [a, b, c, d, kind, ..] = header;
    on_kind(Kind(kind));
    let body = from.take(u32::from_le_bytes([a, b, c, d]).into());
    tokio::io::copy_buf(&mut header.as_slice().chain(body), to).await.map(drop)
}

/// Cuts a stream into frames. Cancelling any of its futures loses nothing.
#[derive(Debug)]
pub(super) struct Reader<R = ReadHalf> {
    pub stream: R,
    buffer: Vec<u8>,
    used: usize,
    /// How many bytes have come, which shows life in the middle of a long frame.
    pub received: u64,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, buffer: Vec::new(), used: 0, received: 0 }
    }

    /// The other side's version. Up to `MAX_BANNER_BYTES` may come first, and go to `banner`.
    pub async fn greeting(&mut self, mut banner: impl FnMut(&[u8])) -> io::Result<u32> {
        loop {
            let unread = &self.buffer[self.used..];
            let could_start = |at: &usize| MAGIC.iter().zip(&unread[*at..]).all(|(a, b)| a == b);
            let at = memchr::memchr_iter(0, unread).find(could_start).unwrap_or(unread.len());
            banner(&unread[..at]);
            self.used += at;
            if let Some(version) = unread.get(at + MAGIC.len()..).and_then(<[u8]>::first_chunk) {
                self.used += MAGIC.len() + 4;
                return Ok(u32::from_le_bytes(*version));
            }
            if self.received > MAX_BANNER_BYTES as u64 {
                return Err(garbled("it sent 64 KiB that are not jobwarden's protocol"));
            }
            self.fill().await?;
        }
    }

    pub async fn next(&mut self) -> io::Result<Frame> {
        loop {
            if let Some((header, rest)) = self.buffer[self.used..].split_first_chunk() {
                let [a, b, c, d, kind, id @ ..]: [u8; HEADER_BYTES] = *header;
                let length = u32::from_le_bytes([a, b, c, d]) as usize;
                if length > MAX_BODY_BYTES {
                    return Err(garbled("it carried bytes that are not jobwarden's protocol"));
                }
                if let Some(body) = rest.get(..length) {
                    self.used += HEADER_BYTES + length;
                    let (id, body) = (u64::from_le_bytes(id), body.to_vec());
                    return Ok(Frame { kind: Kind(kind), id, body });
                }
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(1 << 20);
        }
        self.buffer.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.buffer).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.received += count as u64,
        }
        Ok(())
    }
}

fn garbled(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, how)
}

/// Both directions of a link.
#[derive(Debug)]
pub(super) struct Channel {
    pub reader: Reader,
    pub writer: WriteHalf,
}

impl Channel {
    pub fn new(stream: Socket) -> Self {
        let (reader, writer) = stream.into_split();
        Self { reader: Reader::new(reader), writer }
    }

    pub async fn greet(&mut self) -> io::Result<()> {
        self.writer.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat()).await
    }

    /// The server's side of the greetings. Gives the first frame of a client of this version.
    pub async fn welcome<T: DeserializeOwned + Send>(&mut self) -> Option<T> {
        self.greet().await.ok()?;
        self.reader.greeting(|_| ()).await.ok().filter(|version| *version == VERSION)?;
        let first = self.reader.next().await.ok().filter(|frame| frame.kind == Kind::OPEN)?;
        match first.decode_request() {
            Ok(request) => Some(request),
            Err(error) => {
                self.answer_open::<()>(Err(error)).await;
                None
            }
        }
    }

    /// The client's side, once the server has greeted. Gives the answer to the first frame.
    pub async fn open<T: DeserializeOwned>(
        &mut self,
        first: &(impl Serialize + Sync),
    ) -> io::Result<Result<T>> {
        self.greet().await?;
        self.writer.write_all(&encode(Kind::OPEN, 0, first).map_err(io::Error::other)?).await?;
        Ok(self.reader.next().await?.decode_answer().flatten())
    }

    pub async fn answer_open<T: Serialize>(&mut self, result: Result<T>) {
        if let Ok(answer) = encode(Kind::ANSWER, 0, &result) {
            let _ = self.writer.write_all(&answer).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use jobwarden_core::protocol::{Reply, Request};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The banner and the frames in `bytes`, when they arrive `step` at a time.
    fn read(bytes: &[u8], step: usize) -> (Vec<u8>, Vec<Frame>) {
        let (mut near, far) = tokio::io::duplex(step);
        let writing = async move { near.write_all(bytes).await };
        let reading = async move {
            let (mut reader, mut banner, mut frames) = (Reader::new(far), Vec::new(), Vec::new());
            if reader.greeting(|text| banner.extend(text)).await.is_ok() {
                while let Ok(frame) = reader.next().await {
                    frames.push(frame);
                }
            }
            (banner, frames)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async { tokio::join!(writing, reading).1 })
    }

    #[test]
    fn a_reply_may_have_fields_that_this_side_does_not_know_and_lack_some_that_it_does() {
        #[derive(Serialize)]
        enum Other {
            Listing { jobs: [u8; 0], next: u64, novel: (bool, &'static str) },
        }
        let other = Other::Listing { jobs: [], next: 7, novel: (true, "x") };
        let body = rmp_serde::to_vec_named(&Result::<_>::Ok(other)).unwrap();
        let answer = Frame { kind: Kind::ANSWER, id: 1, body }.decode_answer();
        let Ok(Ok(Reply::Listing(listing))) = answer else { panic!("{answer:?}") };
        assert_eq!(listing.next.unwrap().number(), 7);
    }

    proptest! {
        #[test]
        fn any_body_decodes_or_is_unsupported(body in vec(prop_oneof![0..16_u8, any::<u8>()], 0..64)) {
            let frame = Frame { kind: Kind::CALL, id: 1, body };
            let errors = [frame.decode_request::<Request>().err(), frame.decode_answer::<Reply>().err()];
            prop_assert!(errors.iter().flatten().all(|error| error.kind == ErrorKind::Unsupported));
        }

        #[test]
        fn frames_survive_any_banner_and_any_cutting(
            banner in "(\0|\0job|\0jobwarden|[a-z\n]){0,12}",
            calls in vec((any::<u64>(), ".{0,300}"), 0..6),
            step in 1..200_usize,
        ) {
            prop_assume!(memchr::memmem::find(banner.as_bytes(), MAGIC).is_none());
            let mut bytes = [banner.as_bytes(), b".", MAGIC, &VERSION.to_le_bytes()].concat();
            bytes.extend(calls.iter().flat_map(|(id, text)| encode(Kind::CALL, *id, text).unwrap()));
            let (heard, frames) = read(&bytes, step);
            prop_assert_eq!(heard, format!("{banner}.").into_bytes());
            let got: Vec<(u64, String)> = frames.iter().map(|f| (f.id, f.decode_request().unwrap())).collect();
            prop_assert_eq!(got, calls);
        }
    }
}
