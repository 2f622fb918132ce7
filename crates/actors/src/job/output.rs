//! Moves a job's output from its pipes or terminal into its log and onto its screen.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::task::{Context, Poll, Waker};

use jobwarden_core::terminal::Emulator;
use jobwarden_core::{JobSpec, Stream};
use jobwarden_store::{Log, LogWriter};
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;

use crate::os;

/// The most that one read takes, and the size that the pipe of a flooding job grows to.
const READ_BYTES: usize = 256 << 10;
/// A new pipe's capacity, and the most that the screen is given in one turn.
const PIPE_BYTES: usize = 64 << 10;
/// More than a terminal holds. It cannot say how much that is, so a drain stops here.
const TERMINAL_BYTES: u64 = 256 << 10;

/// Read buffers that no job holds. Reusing them spares a flood a page fault for every 4 KiB.
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
const MOST_SPARE: usize = 8;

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

struct Pipe {
    fd: Arc<AsyncFd<OwnedFd>>,
    stream: Stream,
    grown: bool,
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
            pipes: pipes
                .map(|(fd, stream)| Pipe { fd, stream, grown: spec.pty.is_some() })
                .collect(),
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
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        let held = self.held(cx.waker());
        for at in (0..self.pipes.len()).rev() {
            if !(self.log.has_room(held) && self.undrawn.is_empty()) {
                // The other pipe goes first next time, so that a flood on one cannot starve it.
                if at == 0 {
                    self.pipes.reverse();
                }
                break;
            }
            let fd = self.pipes[at].fd.clone();
            if let Poll::Ready(Ok(mut ready)) = fd.poll_read_ready(cx) {
                let (_, dry) = self.read(at);
                if dry {
                    ready.clear_ready();
                }
                if !dry || fd.poll_read_ready(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
            }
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
            (0..self.pipes.len()).rev().for_each(|at| _ = self.read(at));
            self.draw();
        }
    }

    /// Reads what the pipes hold at this moment, room or not. A leftover may never let them run dry.
    pub fn drain(&mut self) {
        for at in (0..self.pipes.len()).rev() {
            let terminal = self.screen.is_some();
            let mut left =
                if terminal { TERMINAL_BYTES } else { os::bytes_waiting(&*self.pipes[at].fd) };
            let open = self.pipes.len();
            while left > 0
                && self.pipes.len() == open
                && let (count @ 1.., _) = self.read(at)
            {
                left = left.saturating_sub(count as u64);
            }
        }
        // Output that is built to be slow to draw does not get to hold up the job's end.
        (0..16).for_each(|_| self.draw());
    }

    pub fn close(&mut self) {
        (self.pipes, self.undrawn) = Default::default();
    }

    pub fn is_drawn(&self) -> bool {
        self.undrawn.is_empty()
    }

    /// How many bytes came, and whether the pipe ran dry. A pipe at its end is removed.
    fn read(&mut self, at: usize) -> (usize, bool) {
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut buffer = spare.unwrap_or_else(|| Vec::with_capacity(READ_BYTES));
        let pipe = &mut self.pipes[at];
        let stream = pipe.stream;
        let mut result = os::read_into(&*pipe.fd, &mut buffer);
        // A terminal gives 4 KiB a read.
        while self.screen.is_some() && matches!(result, Ok(1..)) && buffer.len() < PIPE_BYTES - 4096
        {
            result = os::read_into(&*pipe.fd, &mut buffer);
        }
        let count = buffer.len();
        if count >= PIPE_BYTES && !std::mem::replace(&mut pipe.grown, true) {
            os::grow_pipe(&*pipe.fd, READ_BYTES);
        }
        let dry = match result {
            Ok(1..) => false,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => true,
            Ok(0) | Err(_) => {
                self.pipes.remove(at);
                false
            }
        };
        let bytes =
            if count < READ_BYTES / 2 { buffer.clone() } else { std::mem::take(&mut buffer) };
        recycle(buffer);
        if count > 0 {
            (self.last_at, self.last_byte) = (Instant::now(), bytes.last().copied());
            if self.screen.is_some() {
                self.undrawn.extend_from_slice(&bytes);
            }
            self.log.append(stream, bytes, chrono::Utc::now().timestamp_millis());
        }
        (count, dry)
    }

    fn draw(&mut self) {
        if let Some(screen) = self.screen.as_mut().filter(|_| !self.undrawn.is_empty()) {
            let drawn = screen.feed(&self.undrawn);
            self.undrawn = self.undrawn.split_off(drawn);
        }
    }
}

fn recycle(mut buffer: Vec<u8>) {
    if buffer.capacity() == READ_BYTES {
        buffer.clear();
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        if spare.len() < MOST_SPARE {
            spare.push(buffer);
        }
    }
}
