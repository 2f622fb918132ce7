//! All the sources of a job's output, and the order in which they are read.

use std::sync::Arc;
use std::task::{Context, Poll};

use jobwarden_core::Stream;

use super::console::Console;
use super::transfer::PipeReader;
use crate::buffers::READ_BYTES;
use crate::{Output, Sink};

const READS_PER_TURN: usize = 16;

/// One pipe or console, or the two pipes of a split job.
pub(super) struct Readers {
    /// Those that have not ended.
    pipes: Vec<(PipeReader, Stream)>,
    console: Option<Arc<Console>>,
}

impl Readers {
    /// `pipes` are stdout, and then stderr if it is apart.
    pub fn new(pipes: Vec<PipeReader>, console: Option<Arc<Console>>) -> Self {
        Self { pipes: pipes.into_iter().zip([Stream::Stdout, Stream::Stderr]).collect(), console }
    }

    fn note_end(&self) {
        if let Some(console) = &self.console {
            console.output_ended.cancel();
        }
    }
}

fn accept(sink: &mut dyn Sink, console: Option<&Console>, stream: Stream, mut bytes: Vec<u8>) {
    if let Some(console) = console {
        bytes = console.for_log(&bytes);
    }
    if !bytes.is_empty() {
        sink.accept(stream, bytes);
    }
}

impl Output for Readers {
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>) {
        // The job's end waits for a closing console, which has little left to say.
        let is_closing = self.console.as_ref().is_some_and(|console| console.is_closing());
        let mut pending = 0;
        for _ in 0..READS_PER_TURN {
            if pending >= self.pipes.len() || !(is_closing || sink.has_room()) {
                return;
            }
            let (pipe, stream) = &mut self.pipes[0];
            match pipe.poll_read(cx) {
                Poll::Pending => pending += 1,
                Poll::Ready(Ok(bytes)) => {
                    pending = 0;
                    accept(sink, self.console.as_deref(), *stream, bytes);
                }
                Poll::Ready(Err(_)) => {
                    self.pipes.remove(0);
                    self.note_end();
                    pending = 0;
                }
            }
            // They take turns, so that a flood on one cannot starve the other.
            self.pipes.reverse();
        }
        cx.waker().wake_by_ref();
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) {
        // A read that waits is left alone, or each look at a quiet job would wake its actor.
        for (pipe, stream) in &mut self.pipes {
            accept(sink, self.console.as_deref(), *stream, pipe.take_finished());
        }
    }

    fn drain(&mut self, sink: &mut dyn Sink) {
        let take = |(pipe, stream): &mut (PipeReader, Stream)| {
            let mut pieces = Vec::new();
            pipe.take_written(|bytes| pieces.push(bytes));
            (*stream, pieces)
        };
        let mut taken: Vec<_> = self.pipes.iter_mut().map(take).collect();
        // Which pipe was written first is unknown. A flood goes before a few lines, which it would
        // otherwise push out of the log's tail.
        taken
            .sort_by_key(|(_, pieces)| pieces.iter().map(Vec::len).sum::<usize>() < READ_BYTES / 2);
        for (stream, pieces) in taken {
            pieces
                .into_iter()
                .for_each(|bytes| accept(sink, self.console.as_deref(), stream, bytes));
        }
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.note_end();
    }
}
