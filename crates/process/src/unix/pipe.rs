//! One source of a job's output: a pipe, or its terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use jobwarden_core::Stream;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::pump::Pump;
use crate::buffers::{self, READ_BYTES};
use crate::pool::Lane;
use crate::unix;

/// More than a terminal holds. It cannot say how much that is, so a drain stops here.
const TERMINAL_BYTES: u64 = 256 << 10;
const BEHIND_BYTES: u64 = 8 << 10;
/// This much within this long is a flood.
const FLOOD_BYTES: usize = 256 << 10;
const FLOOD_WINDOW: Duration = Duration::from_millis(5);

pub(super) type Piece = (Stream, Vec<u8>);

#[derive(Default)]
enum State {
    Watched(Arc<AsyncFd<OwnedFd>>),
    Pumped(Pump),
    #[default]
    Ended,
}

pub(super) struct Pipe {
    state: State,
    stream: Stream,
    is_terminal: bool,
    /// How much has been read since when.
    burst: (usize, Instant),
}

impl Pipe {
    pub fn new(fd: Arc<AsyncFd<OwnedFd>>, stream: Stream, is_terminal: bool) -> Self {
        Self { state: State::Watched(fd), stream, is_terminal, burst: (0, Instant::now()) }
    }

    pub fn is_pumped(&self) -> bool {
        matches!(self.state, State::Pumped(_))
    }

    /// Whether more than a few lines may be waiting.
    pub fn is_behind(&self) -> bool {
        match &self.state {
            State::Watched(fd) => unix::bytes_waiting(&**fd) >= BEHIND_BYTES,
            State::Pumped(_) => true,
            State::Ended => false,
        }
    }

    /// Passes on what a pump has read. That is in memory already, so it needs no room.
    pub fn collect(&mut self, floods: &Lane, cx: &mut Context<'_>, pieces: &mut Vec<Piece>) {
        let State::Pumped(pump) = &mut self.state else { return };
        let Poll::Ready(goes_on) = pump.poll_turn(cx) else { return };
        let fd = if goes_on { None } else { pump.stop() };
        pass_on(pump.collect(), self.stream, pieces);
        if let Some(fd) = fd {
            self.state = match unix::try_watch(fd, Interest::READABLE) {
                Ok(fd) => State::Watched(Arc::new(fd)),
                Err((fd, _)) => State::Pumped(Pump::new(fd, floods.clone())),
            };
        }
    }

    /// Takes one turn's worth, and leaves `cx` to be woken for the next.
    pub fn poll(&mut self, floods: &Lane, cx: &mut Context<'_>, pieces: &mut Vec<Piece>) {
        if let State::Watched(fd) = &self.state {
            let fd = fd.clone();
            if let Poll::Ready(Ok(mut ready)) = fd.poll_read_ready(cx) {
                let (_, dry) = self.read(pieces);
                if dry {
                    ready.clear_ready();
                }
                if !dry || fd.poll_read_ready(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
            }
        }
        if !self.is_terminal && self.burst.0 >= FLOOD_BYTES {
            self.burst.0 = 0;
            self.state = match std::mem::take(&mut self.state) {
                State::Watched(fd) => Arc::try_unwrap(fd).map_or_else(State::Watched, |fd| {
                    State::Pumped(Pump::new(fd.into_inner(), floods.clone()))
                }),
                other => other,
            };
        }
        if let State::Pumped(pump) = &mut self.state {
            pump.begin_turn();
            self.collect(floods, cx, pieces);
            if !matches!(&self.state, State::Pumped(pump) if pump.has_turn()) {
                cx.waker().wake_by_ref();
            }
        }
    }

    /// Reads what has arrived without waiting for the runtime to hear of it.
    pub fn catch_up(&mut self, pieces: &mut Vec<Piece>) {
        match &self.state {
            State::Pumped(pump) => pass_on(pump.drain(), self.stream, pieces),
            _ => _ = self.read(pieces),
        }
    }

    /// Reads what it holds at this moment. A leftover may never let it run dry.
    pub fn drain(&mut self, pieces: &mut Vec<Piece>) {
        let mut left = match &self.state {
            State::Watched(_) if self.is_terminal => TERMINAL_BYTES,
            State::Watched(fd) => unix::bytes_waiting(&**fd),
            State::Pumped(_) | State::Ended => return self.catch_up(pieces),
        };
        while left > 0
            && let (count @ 1.., _) = self.read(pieces)
        {
            left = left.saturating_sub(count as u64);
        }
    }

    /// How many bytes came, and whether it ran dry.
    fn read(&mut self, pieces: &mut Vec<Piece>) -> (usize, bool) {
        let State::Watched(fd) = &self.state else { return (0, false) };
        let mut buffer = buffers::take();
        let mut result = unix::read_into(&**fd, &mut buffer);
        // A terminal gives 4 KiB a read.
        while self.is_terminal && matches!(result, Ok(1..)) && buffer.len() < READ_BYTES {
            result = unix::read_into(&**fd, &mut buffer);
        }
        let dry = match result {
            // A pipe gives all that it has. Not asking again spares a line a system call.
            Ok(1..) => !self.is_terminal && buffer.len() < READ_BYTES,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => true,
            Ok(0) | Err(_) => {
                self.state = State::Ended;
                false
            }
        };
        let (count, now) = (buffer.len(), Instant::now());
        let (bytes, since) = if now - self.burst.1 > FLOOD_WINDOW { (0, now) } else { self.burst };
        self.burst = (bytes + count, since);
        pass_on([buffer], self.stream, pieces);
        (count, dry)
    }
}

fn pass_on(buffers: impl IntoIterator<Item = Vec<u8>>, stream: Stream, pieces: &mut Vec<Piece>) {
    let compact = buffers.into_iter().map(buffers::compact);
    pieces.extend(compact.filter(|bytes| !bytes.is_empty()).map(|bytes| (stream, bytes)));
}
