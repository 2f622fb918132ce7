//! Moves a job's output from its pipes or terminal into its log and onto its screen.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Waker};

use jobwarden_core::terminal::Emulator;
use jobwarden_core::{JobSpec, Stream};
use jobwarden_store::{Log, LogWriter};
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;

use super::buffers::recycle;
use super::pipe::{Piece, Pipe};
use crate::pool::Lane;

/// A waiter's place in the output. While it lives, the log's cap drops nothing past it.
#[derive(Debug, Default)]
pub(crate) struct Hold {
    at: AtomicU64,
    job: OnceLock<Waker>,
}

impl Hold {
    pub fn set(&self, at: u64) {
        self.at.store(at, Ordering::Relaxed);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.job.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

pub(super) struct Output {
    pub log: Log,
    pub screen: Option<Box<Emulator>>,
    pub last_at: Instant,
    pub last_byte: Option<u8>,
    /// How far the reader of a piped job has come.
    pub reader: Option<u64>,
    pipes: Vec<Pipe>,
    holds: Vec<Weak<Hold>>,
    /// Output that is in the log and not yet on the screen.
    undrawn: Vec<u8>,
}

impl Output {
    pub fn new(
        fds: Vec<Arc<AsyncFd<OwnedFd>>>,
        writer: &LogWriter,
        spec: &JobSpec,
        hold: Option<Arc<Hold>>,
        piped: bool,
    ) -> Self {
        let pipes = fds.into_iter().zip([Stream::Stdout, Stream::Stderr]);
        Self {
            log: Log::new(writer, spec.split),
            screen: spec.pty.map(|size| Box::new(Emulator::new(size))),
            last_at: Instant::now(),
            last_byte: None,
            reader: piped.then_some(0),
            pipes: pipes.map(|(fd, stream)| Pipe::new(fd, stream, spec.pty.is_some())).collect(),
            holds: hold.iter().map(Arc::downgrade).collect(),
            undrawn: Vec::new(),
        }
    }

    pub fn add_hold(&mut self, hold: &Arc<Hold>) {
        self.holds.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(hold));
        self.holds.push(Arc::downgrade(hold));
    }

    /// Until the cap is reached a waiter can catch up from the disk, and so holds nothing back.
    fn held(&self, waker: &Waker) -> Option<u64> {
        let waiters = self.holds.iter().filter(|_| self.log.is_capped()).filter_map(Weak::upgrade);
        let place = |hold: Arc<Hold>| {
            hold.job.get_or_init(|| waker.clone());
            hold.at.load(Ordering::Relaxed)
        };
        waiters.map(place).chain(self.reader).min()
    }

    /// Takes one turn's worth from each pipe that is ready, if there is room for it.
    pub fn poll(&mut self, floods: &Lane, cx: &mut Context<'_>) {
        self.read_each(|pipe, pieces| pipe.collect(floods, cx, pieces));
        let held = self.held(cx.waker());
        for at in (0..self.pipes.len()).rev() {
            if !(self.log.has_room(held) && self.undrawn.is_empty()) {
                // The other pipe goes first next time, so that a flood on one cannot starve it.
                if at == 0 {
                    self.pipes.reverse();
                }
                break;
            }
            self.read(at, |pipe, pieces| pipe.poll(floods, cx, pieces));
        }
        if !self.undrawn.is_empty() {
            self.draw();
            cx.waker().wake_by_ref();
        }
        self.log.trim(held, recycle);
    }

    /// Reads what has arrived without waiting for the runtime to hear of it.
    pub fn catch_up(&mut self, waker: &Waker) {
        if self.log.has_room(self.held(waker)) && self.undrawn.is_empty() {
            self.read_each(Pipe::catch_up);
            self.draw();
        }
    }

    /// Reads what the pipes hold at this moment, room or not.
    pub fn drain(&mut self) {
        self.read_each(Pipe::drain);
        // Output that is built to be slow to draw does not get to hold up the job's end.
        (0..16).for_each(|_| self.draw());
    }

    pub fn close(&mut self) {
        (self.pipes, self.undrawn) = Default::default();
    }

    pub fn is_drawn(&self) -> bool {
        self.undrawn.is_empty()
    }

    fn read_each(&mut self, mut how: impl FnMut(&mut Pipe, &mut Vec<Piece>)) {
        (0..self.pipes.len()).rev().for_each(|at| self.read(at, &mut how));
    }

    fn read(&mut self, at: usize, how: impl FnOnce(&mut Pipe, &mut Vec<Piece>)) {
        let mut pieces = Vec::new();
        how(&mut self.pipes[at], &mut pieces);
        // Which of two pipes was written first is unknown. A flood goes before a few lines, which
        // it would otherwise push out of the log's tail.
        let mut flood = Vec::new();
        if !(pieces.is_empty() || self.pipes[at].is_pumped())
            && let Some(other) = self.pipes.get_mut(1 - at).filter(|other| other.is_behind())
        {
            other.drain(&mut flood);
        }
        let size = |pieces: &[Piece]| pieces.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        if size(&flood) < size(&pieces) {
            std::mem::swap(&mut flood, &mut pieces);
        }
        for (stream, bytes) in flood.into_iter().chain(pieces) {
            (self.last_at, self.last_byte) = (Instant::now(), bytes.last().copied());
            if self.screen.is_some() {
                self.undrawn.extend_from_slice(&bytes);
            }
            self.log.append(stream, bytes, chrono::Utc::now().timestamp_millis());
        }
    }

    fn draw(&mut self) {
        if let Some(screen) = self.screen.as_mut().filter(|_| !self.undrawn.is_empty()) {
            let drawn = screen.feed(&self.undrawn);
            self.undrawn = self.undrawn.split_off(drawn);
        }
    }
}
