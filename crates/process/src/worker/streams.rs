//! The two streams that lead to a worker, and the command behind them if the host started that.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::{DEFAULT_GRACE, Signal, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::timeout;

use crate::pool::locked;
use crate::{Input, Output, Sink, Started, Tree, recycle};

/// How much of the end of a command's stderr is kept.
const ERROR_BYTES: usize = 2000;

/// The way to a worker. Dropping it closes the streams, and ends the command.
pub struct Streams {
    pub(super) read: Box<dyn AsyncRead + Send + Unpin>,
    pub(super) write: Box<dyn AsyncWrite + Send + Unpin>,
    pub(super) launcher: Option<Launcher>,
}

impl Streams {
    /// The stdout and the stdin of a worker that somebody else has started.
    pub fn new(
        read: impl AsyncRead + Send + Unpin + 'static,
        write: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { read: Box::new(read), write: Box::new(write), launcher: None }
    }

    /// Those of a command that runs a worker. It has a stdin, and its stderr is apart.
    pub fn of_command(Started { tree, output, input, .. }: Started) -> Self {
        let command = Command { tree, output, written: Written::default(), has_exited: false };
        let launcher = Launcher(Arc::new(Mutex::new(command)));
        Self { launcher: Some(launcher.clone()), ..Self::new(launcher, Stdin(input)) }
    }
}

/// The command that runs a worker in its sandbox. Reading it gives its stdout.
#[derive(Clone)]
pub(super) struct Launcher(Arc<Mutex<Command>>);

struct Command {
    tree: Box<dyn Tree>,
    output: Box<dyn Output>,
    written: Written,
    has_exited: bool,
}

#[derive(Default)]
struct Written {
    stdout: VecDeque<u8>,
    stderr: Vec<u8>,
}

impl Sink for Written {
    fn has_room(&self) -> bool {
        self.stdout.is_empty()
    }

    fn accept(&mut self, stream: Stream, bytes: Vec<u8>) {
        if stream == Stream::Stdout {
            self.stdout.extend(&bytes);
        } else {
            self.stderr.extend(&bytes);
            self.stderr.drain(..self.stderr.len().saturating_sub(ERROR_BYTES));
        }
        recycle(bytes);
    }
}

impl Command {
    fn poll_exit(&mut self, cx: &mut Context<'_>) {
        if self.tree.poll_exit(cx).is_ready() {
            self.has_exited = true;
            self.output.drain(&mut self.written);
        }
    }
}

impl Launcher {
    /// The end of what it has written to stderr.
    pub fn errors(&self) -> Vec<u8> {
        locked(&self.0).written.stderr.clone()
    }

    /// Ends it and all beneath it, as a job is ended. These are pids that the host found by itself.
    pub async fn end(self) {
        for (signal, patience) in [(Signal::Term, DEFAULT_GRACE), (Signal::Kill, KILL_PATIENCE)] {
            locked(&self.0).tree.sweep(signal);
            let mut is_empty = false;
            let gone = poll_fn(|cx| {
                let mut command = locked(&self.0);
                command.poll_exit(cx);
                while let Poll::Ready(count) = command.tree.poll_count(cx) {
                    is_empty = count == 0;
                }
                if is_empty && command.has_exited { Poll::Ready(()) } else { Poll::Pending }
            });
            if timeout(patience, gone).await.is_ok() {
                let tree = &mut locked(&self.0).tree;
                tree.reap();
                return tree.release();
            }
        }
    }
}

impl AsyncRead for Launcher {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let command = &mut *locked(&self.0);
        if command.written.stdout.is_empty() && !command.has_exited {
            command.output.poll(&mut command.written, cx);
            command.poll_exit(cx);
            if command.written.stdout.is_empty() && !command.has_exited {
                return Poll::Pending;
            }
        }
        let stdout = &mut command.written.stdout;
        let count = stdout.as_slices().0.len().min(buffer.remaining());
        buffer.put_slice(&stdout.as_slices().0[..count]);
        stdout.drain(..count);
        Poll::Ready(Ok(()))
    }
}

struct Stdin(Option<Box<dyn Input>>);

impl AsyncWrite for Stdin {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let input = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}
