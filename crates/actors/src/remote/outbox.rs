//! The frames that wait to be written to a link.

use std::collections::VecDeque;
use std::io;
use std::sync::Mutex;

use jobwarden_process::link::{self, WriteHalf};
use jobwarden_process::pool::locked;
use tokio::sync::Notify;

/// Past this backlog, those who can wait do.
const ROOM_BYTES: usize = 4 << 20;
/// Past this backlog the other side is given up, and the link is shut.
const FLOOD_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(super) struct Outbox {
    stream: WriteHalf,
    queue: Mutex<Queue>,
    filled: Notify,
    drained: Notify,
}

#[derive(Debug, Default)]
struct Queue {
    frames: VecDeque<Vec<u8>>,
    /// How much of the first frame has been written.
    written: usize,
    backlog: usize,
    caught_up: u64,
}

impl Outbox {
    pub fn new(stream: WriteHalf) -> Self {
        Self { stream, queue: Mutex::default(), filled: Notify::new(), drained: Notify::new() }
    }

    /// Writes at once if it can, so that a `Drop`, or a process about to exit, is still heard.
    /// After an error the frame has certainly not arrived whole.
    pub fn send(&self, frame: Vec<u8>) -> io::Result<()> {
        let mut queue = locked(&self.queue);
        if queue.backlog > FLOOD_BYTES {
            self.shut();
            return Err(io::Error::other("the other side does not read"));
        }
        let is_first = queue.frames.is_empty();
        queue.backlog += frame.len();
        queue.frames.push_back(frame);
        let result = if is_first { self.write(&mut queue) } else { Ok(()) };
        if queue.backlog > 0 {
            self.filled.notify_one();
        }
        result
    }

    pub fn shut(&self) {
        link::shut_down(&self.stream);
    }

    fn write(&self, queue: &mut Queue) -> io::Result<()> {
        while let Some(frame) = queue.frames.front() {
            let count = match self.stream.try_write(&frame[queue.written..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                count => count?,
            };
            (queue.written, queue.backlog) = (queue.written + count, queue.backlog - count);
            if queue.written == frame.len() {
                queue.frames.pop_front();
                queue.written = 0;
            }
        }
        Ok(())
    }

    /// Writes the backlog as the other side takes it, until the link breaks.
    pub async fn run(&self) -> io::Error {
        loop {
            if let Err(error) = self.flush().await {
                return error;
            }
            self.filled.notified().await;
        }
    }

    pub async fn flush(&self) -> io::Result<()> {
        while locked(&self.queue).backlog > 0 {
            self.stream.writable().await?;
            let mut queue = locked(&self.queue);
            let before = queue.backlog;
            self.write(&mut queue)?;
            queue.caught_up += (before - queue.backlog) as u64;
            if queue.backlog < ROOM_BYTES {
                self.drained.notify_waiters();
            }
        }
        Ok(())
    }

    /// How much backlog has been written. It grows only while the other side reads.
    pub fn caught_up(&self) -> u64 {
        locked(&self.queue).caught_up
    }

    pub fn is_full(&self) -> bool {
        locked(&self.queue).backlog >= ROOM_BYTES
    }

    /// On a broken link this never returns.
    pub async fn room(&self) {
        loop {
            let drained = self.drained.notified();
            if !self.is_full() {
                return;
            }
            drained.await;
        }
    }
}
