//! Reads a flooding pipe on pool threads, in large pieces.
//!
//! While the runtime watches a pipe, each of the job's writes wakes it. That slows the job, and
//! keeps the thread that answers calls too busy for the scheduler to favour it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::buffers::{self, READ_BYTES};
use crate::pool::{Lane, locked};
use crate::unix;

/// A pipe's size in a flood, and after it: all pipes of a user share a quota.
const FLOOD_PIPE_BYTES: usize = 1 << 20;
const PIPE_BYTES: usize = 64 << 10;
/// A turn ends after this much or this long.
const TURN_BYTES: usize = 256 << 10;
const TURN_TIME: Duration = Duration::from_millis(2);
/// A turn that brings less ends the flood.
const FEW_BYTES: usize = 32 << 10;
/// How long an empty pipe is left to fill.
const NAP: Duration = Duration::from_micros(100);

/// It is locked only for a read that cannot block, so the actor may take the lock at any time.
struct Intake {
    /// `None` once the actor has taken it back.
    fd: Option<OwnedFd>,
    read: Vec<Vec<u8>>,
}

pub(super) struct Pump {
    lane: Lane,
    intake: Arc<Mutex<Intake>>,
    /// The turn under way, which says whether the flood goes on.
    turn: Option<BoxFuture<'static, bool>>,
}

impl Pump {
    pub fn new(fd: OwnedFd, lane: Lane) -> Self {
        unix::resize_pipe(&fd, FLOOD_PIPE_BYTES);
        let intake = Arc::new(Mutex::new(Intake { fd: Some(fd), read: Vec::new() }));
        Self { lane, intake, turn: None }
    }

    /// Starts a turn, unless one is under way.
    pub fn begin_turn(&mut self) {
        self.turn.get_or_insert_with(|| {
            let intake = self.intake.clone();
            let turn = self.lane.clone().run(move || take_turn(&intake));
            turn.map(|goes_on| goes_on.unwrap_or(false)).boxed()
        });
    }

    pub fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Ready at the end of a turn, with whether the flood goes on.
    pub fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let Some(turn) = &mut self.turn else { return Poll::Pending };
        let goes_on = std::task::ready!(turn.poll_unpin(cx));
        self.turn = None;
        Poll::Ready(goes_on)
    }

    /// What has been read so far.
    pub fn collect(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut locked(&self.intake).read)
    }

    /// Like [`Self::collect`], with all that the pipe holds at this moment.
    pub fn drain(&self) -> Vec<Vec<u8>> {
        let mut intake = locked(&self.intake);
        let mut left = intake.fd.as_ref().map_or(0, unix::bytes_waiting);
        while left > 0
            && let Ok(count @ 1..) = intake.fill()
        {
            left = left.saturating_sub(count as u64);
        }
        std::mem::take(&mut intake.read)
    }

    /// Gives the pipe back. Collect once more after this.
    pub fn stop(&self) -> Option<OwnedFd> {
        locked(&self.intake).fd.take().inspect(|fd| unix::resize_pipe(fd, PIPE_BYTES))
    }
}

/// The pipe closes now, and not when a turn that waits for a thread is over.
impl Drop for Pump {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Intake {
    fn fill(&mut self) -> io::Result<usize> {
        let Some(fd) = &self.fd else { return Ok(0) };
        if self.read.last().is_none_or(|buffer| buffer.len() == READ_BYTES) {
            self.read.push(buffers::take());
        }
        self.read.last_mut().map_or(Ok(0), |buffer| unix::read_into(fd, buffer))
    }
}

fn take_turn(intake: &Mutex<Intake>) -> bool {
    let (began, mut total) = (Instant::now(), 0);
    while total < TURN_BYTES && began.elapsed() < TURN_TIME {
        let result = locked(intake).fill();
        match result {
            Ok(count @ 1..) => total += count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(NAP),
            Ok(0) | Err(_) => return false,
        }
    }
    total >= FEW_BYTES
}
