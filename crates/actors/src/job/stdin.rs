//! A job's input: sends wait in a queue, so that a job which does not read blocks nobody.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use jobwarden_core::terminal::{Key, Modes, PipeKey, encode_text};
use jobwarden_core::{ErrorKind, JobId, Result};
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::os;

/// A job that asks its terminal questions and reads no answers gets no more than this many.
const MOST_ANSWERS: usize = 16;

/// What to write. For a pipe, `keys` holds none that stands for a signal or an end.
#[derive(Debug, Clone, Default)]
pub(crate) struct Write {
    pub text: Arc<Vec<u8>>,
    pub typed: bool,
    pub keys: Vec<Key>,
    pub eof: bool,
}

/// A send in the queue. Dropping `done` withdraws what has not been written.
#[derive(Debug)]
pub(crate) struct Accepted {
    pub taken: Arc<AtomicU64>,
    /// False if the job closed its stdin first.
    pub done: oneshot::Receiver<bool>,
}

struct Outgoing {
    bytes: Vec<u8>,
    taken: Arc<AtomicU64>,
    then_close: bool,
    /// `None` for an answer of the terminal itself.
    done: Option<oneshot::Sender<bool>>,
}

pub(super) struct Stdin {
    /// The pipe, or the terminal's master. `None` once it is closed.
    pub fd: Option<Arc<AsyncFd<OwnedFd>>>,
    /// The job's side of a terminal. It tells the mode and whether input is unread, and while it is
    /// open the master never reads an end, even if the job closes its stdio and opens `/dev/tty`.
    pub terminal: Option<Arc<OwnedFd>>,
    pub sends: u64,
    pub last_at: Option<Instant>,
    queue: VecDeque<Outgoing>,
    /// The length of the line that earlier sends left unfinished.
    line: usize,
}

impl Stdin {
    pub fn new(fd: Arc<AsyncFd<OwnedFd>>, terminal: Option<Arc<OwnedFd>>) -> Self {
        Self { fd: Some(fd), terminal, sends: 0, last_at: None, queue: VecDeque::new(), line: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Notes that the job was given something to act on.
    pub fn touch(&mut self) {
        (self.sends, self.last_at) = (self.sends + 1, Some(Instant::now()));
    }

    pub fn accept(&mut self, id: JobId, write: Write, modes: Option<Modes>) -> Result<Accepted> {
        if self.fd.is_none() {
            return Err(ErrorKind::NoStdin
                .error(format!("the stdin of {id} is closed: start the job again to send more")));
        }
        let mut bytes = match modes {
            Some(modes) if !write.typed => encode_text(&write.text, modes),
            _ => Arc::unwrap_or_clone(write.text),
        };
        for key in &write.keys {
            match (modes, key.for_pipe()) {
                (Some(modes), _) => bytes.extend(key.for_terminal(modes)),
                (None, PipeKey::Bytes(key)) => bytes.extend(key),
                (None, PipeKey::Interrupt | PipeKey::Eof) => {}
            }
        }
        if let Some(mode) = self.terminal.as_ref().and_then(os::line_mode) {
            self.line =
                if mode.canonical && !write.typed { self.check_lines(id, &bytes)? } else { 0 };
            // After part of a line, the first end-of-file character only hands that part over.
            let count =
                if write.eof { 1 + usize::from(std::mem::take(&mut self.line) > 0) } else { 0 };
            bytes.extend(std::iter::repeat_n(mode.eof, count));
        }
        let (taken, (finished, done)) = (Arc::<AtomicU64>::default(), oneshot::channel());
        let then_close = write.eof && self.terminal.is_none();
        self.queue.push_back(Outgoing {
            bytes,
            taken: taken.clone(),
            then_close,
            done: Some(finished),
        });
        self.touch();
        self.flush();
        Ok(Accepted { taken, done })
    }

    /// The kernel would cut a long line without a word. Returns the length of the last one.
    fn check_lines(&self, id: JobId, bytes: &[u8]) -> Result<usize> {
        // Ctrl+C, Ctrl+D and Ctrl+U end a line too.
        let mut lines = bytes.split(|byte| b"\n\r\x03\x04\x15".contains(byte)).map(<[u8]>::len);
        let first = self.line + lines.next().unwrap_or(0);
        let (longest, last) =
            lines.fold((first, first), |(longest, _), line| (longest.max(line), line));
        if longest < os::CANONICAL_LINE_BYTES {
            return Ok(last);
        }
        Err(ErrorKind::Limit.error(format!(
            "nothing was sent: the terminal of {id} is in canonical (line) mode, which takes lines of at most \
             {} bytes, and one has {longest}; send shorter lines, use a file, or use stdin in place of pty",
            os::CANONICAL_LINE_BYTES - 1
        )))
    }

    pub fn answer(&mut self, bytes: Vec<u8>) {
        if !bytes.is_empty() && self.queue.len() < MOST_ANSWERS {
            self.queue.push_back(Outgoing {
                bytes,
                taken: Arc::default(),
                then_close: false,
                done: None,
            });
        }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.queue.retain(|send| !send.done.as_ref().is_some_and(oneshot::Sender::is_closed));
        while let Some(fd) = self.fd.clone().filter(|_| !self.queue.is_empty()) {
            let Poll::Ready(Ok(mut ready)) = fd.poll_write_ready(cx) else { return };
            if !self.flush() {
                return cx.waker().wake_by_ref();
            }
            ready.clear_ready();
        }
    }

    /// Writes one turn's worth, and says whether the job takes no more for now.
    fn flush(&mut self) -> bool {
        for _ in 0..16 {
            let (Some(fd), Some(send)) = (&self.fd, self.queue.front()) else { break };
            let rest = &send.bytes[send.taken.load(Ordering::Relaxed) as usize..];
            if rest.is_empty() {
                let Some(send) = self.queue.pop_front() else { break };
                send.done.into_iter().for_each(|done| _ = done.send(true));
                if send.then_close {
                    self.close();
                }
                continue;
            }
            match os::write_quietly(&**fd, &rest[..rest.len().min(64 << 10)]) {
                Ok(count) => {
                    send.taken.fetch_add(count as u64, Ordering::Relaxed);
                    self.last_at = send.done.as_ref().map(|_| Instant::now()).or(self.last_at);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return true,
                Err(_) => self.close(),
            }
        }
        false
    }

    pub fn close(&mut self) {
        self.fd = None;
        self.queue.drain(..).filter_map(|send| send.done).for_each(|done| _ = done.send(false));
    }
}
