//! A job's input: sends wait in a queue, so that a job which does not read blocks nobody.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use jobwarden_core::terminal::{Key, Modes, PipeKey, Size, encode_text, with_carriage_returns};
use jobwarden_core::{ErrorKind, JobId, JobSpec, Result};
use jobwarden_process::Input;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// One turn of the actor makes at most this many writes of this size.
const WRITES_PER_TURN: usize = 16;
const WRITE_BYTES: usize = 64 << 10;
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

#[derive(Default)]
struct Outgoing {
    bytes: Arc<Vec<u8>>,
    taken: Arc<AtomicU64>,
    then_close: bool,
    /// `None` for a start's input, and for an answer of the terminal itself.
    done: Option<oneshot::Sender<bool>>,
}

#[derive(Default)]
pub(super) struct Stdin {
    pub sends: u64,
    pub last_at: Option<Instant>,
    /// `None` before the spawn, and once it is closed.
    input: Option<Box<dyn Input>>,
    is_closed: bool,
    queue: VecDeque<Outgoing>,
    /// The length of the line that earlier sends left unfinished.
    line: usize,
}

impl Stdin {
    /// The stdin of a job with this spec, if it has one. A start's input is its first send.
    pub fn of(spec: &JobSpec) -> Option<Self> {
        let as_send = |bytes| Outgoing { bytes, then_close: !spec.stdin, ..Outgoing::default() };
        let first = spec.input.clone().map(Arc::new).map(as_send);
        (spec.stdin || spec.pty.is_some() || first.is_some())
            .then(|| Self { queue: first.into_iter().collect(), ..Self::default() })
    }

    pub fn connect(&mut self, input: Option<Box<dyn Input>>) {
        self.input = input;
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Notes that the job was given something to act on, so that its next prompt is a new one.
    pub fn note_send(&mut self) {
        self.sends += 1;
        self.last_at = Some(Instant::now());
    }

    pub fn resize(&mut self, size: Size) -> io::Result<()> {
        self.note_send();
        self.input.as_mut().map_or(Ok(()), |input| input.resize(size))
    }

    /// Puts a send in the queue. `modes` are those of the job's terminal, if it has one.
    pub fn accept(&mut self, id: JobId, write: Write, modes: Option<Modes>) -> Result<Accepted> {
        if self.is_closed {
            return Err(ErrorKind::NoStdin
                .error(format!("the stdin of {id} is closed: start the job again to send more")));
        }
        // The sender still shares the text, which is copied only if something is added to it.
        let mut bytes = match modes {
            Some(modes) if !write.typed && cfg!(windows) => {
                Arc::new(encode_text(&with_carriage_returns(&write.text), modes))
            }
            Some(modes) if !write.typed => Arc::new(encode_text(&write.text, modes)),
            _ => write.text,
        };
        for key in &write.keys {
            let bytes = Arc::make_mut(&mut bytes);
            match (modes, key.for_pipe()) {
                (Some(modes), _) => bytes.extend(key.for_terminal(modes)),
                (None, PipeKey::Bytes(key)) => bytes.extend(key),
                (None, PipeKey::Interrupt | PipeKey::Eof) => {}
            }
        }
        let line_mode = self.input.as_ref().and_then(|input| input.line_mode());
        if let Some(mode) = line_mode {
            self.line = if mode.canonical && !write.typed {
                self.check_lines(id, &bytes, mode.line_bytes)?
            } else {
                0
            };
            // After part of a line, the first end-of-file character only hands that part over.
            let count =
                if write.eof { 1 + usize::from(std::mem::take(&mut self.line) > 0) } else { 0 };
            let bytes = Arc::make_mut(&mut bytes);
            if mode.eof_is_line && count > 0 {
                bytes.extend(std::iter::repeat_n(b'\r', count - 1).chain([mode.eof, b'\r']));
            } else {
                bytes.extend(std::iter::repeat_n(mode.eof, count));
            }
        }
        let (taken, (finished, done)) = (Arc::<AtomicU64>::default(), oneshot::channel());
        let then_close = write.eof && modes.is_none() && line_mode.is_none();
        self.queue.push_back(Outgoing {
            bytes,
            taken: taken.clone(),
            then_close,
            done: Some(finished),
        });
        self.note_send();
        Ok(Accepted { taken, done })
    }

    /// The kernel would cut a long line without a word. Returns the length of the last one.
    fn check_lines(&self, id: JobId, bytes: &[u8], line_bytes: usize) -> Result<usize> {
        // Ctrl+C, Ctrl+D and Ctrl+U end a line too.
        let mut lines = bytes.split(|byte| b"\n\r\x03\x04\x15".contains(byte)).map(<[u8]>::len);
        let first = self.line + lines.next().unwrap_or(0);
        let (longest, last) =
            lines.fold((first, first), |(longest, _), line| (longest.max(line), line));
        if longest < line_bytes {
            return Ok(last);
        }
        Err(ErrorKind::Limit.error(format!(
            "nothing was sent: the terminal of {id} is in canonical (line) mode, which takes lines of at most \
             {} bytes, and one has {longest}; send shorter lines, use a file, or use stdin in place of pty",
            line_bytes - 1
        )))
    }

    /// Queues the terminal's own answer to a question of the job.
    pub fn answer(&mut self, bytes: Vec<u8>) {
        if !bytes.is_empty() && self.queue.len() < MOST_ANSWERS {
            self.queue.push_back(Outgoing { bytes: Arc::new(bytes), ..Outgoing::default() });
        }
    }

    /// Writes one turn's worth, and leaves `cx` to be woken for the next.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.queue.retain(|send| !send.done.as_ref().is_some_and(oneshot::Sender::is_closed));
        for _ in 0..WRITES_PER_TURN {
            let (Some(input), Some(send)) = (&mut self.input, self.queue.front()) else { return };
            let rest = &send.bytes[send.taken.load(Ordering::Relaxed) as usize..];
            if rest.is_empty() {
                self.finish_send();
                continue;
            }
            match input.poll_write(cx, &rest[..rest.len().min(WRITE_BYTES)]) {
                Poll::Ready(Ok(count)) => {
                    send.taken.fetch_add(count as u64, Ordering::Relaxed);
                    if send.done.is_some() {
                        self.last_at = Some(Instant::now());
                    }
                }
                Poll::Ready(Err(_)) => self.close(),
                Poll::Pending => return,
            }
        }
        cx.waker().wake_by_ref();
    }

    fn finish_send(&mut self) {
        let Some(send) = self.queue.pop_front() else { return };
        if let Some(done) = send.done {
            let _ = done.send(true);
        }
        if send.then_close {
            self.close();
        }
    }

    pub fn close(&mut self) {
        self.input = None;
        self.is_closed = true;
        for done in self.queue.drain(..).filter_map(|send| send.done) {
            let _ = done.send(false);
        }
    }
}
