//! All the sources of a job's output, and the order in which they are read.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::Context;

use jobwarden_core::Stream;
use tokio::io::unix::AsyncFd;

use super::named_pipe::PipeName;
use super::pipe::{Piece, Pipe};
use crate::pool::Lane;
use crate::{Output, Sink};

/// One pipe or terminal, or the two pipes of a split job.
pub(super) struct Readers {
    pipes: Vec<Pipe>,
    floods: Lane,
    /// That of a named pipe, which goes when the pipe does.
    pub name: Option<PipeName>,
}

impl Readers {
    /// `fds` are stdout, and then stderr if it is apart.
    pub fn new(fds: Vec<Arc<AsyncFd<OwnedFd>>>, is_terminal: bool, floods: Lane) -> Self {
        let streams = fds.into_iter().zip([Stream::Stdout, Stream::Stderr]);
        let pipes = streams.map(|(fd, stream)| Pipe::new(fd, stream, is_terminal)).collect();
        Self { pipes, floods, name: None }
    }
}

impl Output for Readers {
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>) {
        let Self { pipes, floods, .. } = self;
        read_each(pipes, sink, |pipe, pieces| pipe.collect(floods, cx, pieces));
        for at in (0..pipes.len()).rev() {
            if !sink.has_room() {
                // The other pipe goes first next time, so that a flood on one cannot starve it.
                if at == 0 {
                    pipes.reverse();
                }
                break;
            }
            read(pipes, at, sink, |pipe, pieces| pipe.poll(floods, cx, pieces));
        }
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) {
        read_each(&mut self.pipes, sink, Pipe::catch_up);
    }

    fn drain(&mut self, sink: &mut dyn Sink) {
        read_each(&mut self.pipes, sink, Pipe::drain);
    }
}

fn read_each(
    pipes: &mut [Pipe],
    sink: &mut dyn Sink,
    mut how: impl FnMut(&mut Pipe, &mut Vec<Piece>),
) {
    for at in (0..pipes.len()).rev() {
        read(pipes, at, sink, &mut how);
    }
}

fn read(
    pipes: &mut [Pipe],
    at: usize,
    sink: &mut dyn Sink,
    how: impl FnOnce(&mut Pipe, &mut Vec<Piece>),
) {
    let mut pieces = Vec::new();
    how(&mut pipes[at], &mut pieces);
    // Which of two pipes was written first is unknown. A flood goes before a few lines, which it
    // would otherwise push out of the log's tail.
    let mut flood = Vec::new();
    if !(pieces.is_empty() || pipes[at].is_pumped())
        && let Some(other) = pipes.get_mut(1 - at).filter(|other| other.is_behind())
    {
        other.drain(&mut flood);
    }
    let size = |pieces: &[Piece]| pieces.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
    if size(&flood) < size(&pieces) {
        std::mem::swap(&mut flood, &mut pieces);
    }
    for (stream, bytes) in flood.into_iter().chain(pieces) {
        sink.accept(stream, bytes);
    }
}
