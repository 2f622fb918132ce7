//! The steps of a send, as the job's actor takes them.

use std::sync::atomic::Ordering;
use std::task::{Context, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::terminal::Size;
use jobwarden_core::{Error, ErrorKind, Result, Signal};

use super::{Accepted, Job, Write};

impl Job {
    pub(super) fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>> {
        self.was_sent_kill |= signal == Signal::Kill;
        if let Some(stdin) = &mut self.stdin {
            stdin.note_send();
        }
        match &mut self.tree {
            Some(tree) if !self.life.is_over() => tree.signal(signal),
            _ => std::future::ready(Err(self.has_ended())).boxed(),
        }
    }

    pub(super) fn write(&mut self, write: Write, waker: &Waker) -> Result<Accepted> {
        let id = self.info.id;
        let modes = self.output.screen.as_ref().map(|screen| screen.modes());
        match &mut self.stdin {
            Some(stdin) => {
                let accepted = stdin.accept(id, write, modes)?;
                self.run.has_had_input.store(true, Ordering::Relaxed);
                // Before the reply, or a sender with no time to wait could withdraw it unwritten.
                stdin.poll(&mut Context::from_waker(waker));
                Ok(accepted)
            }
            None if self.info.interactive => Err(self.has_ended()),
            None => Err(ErrorKind::NoStdin
                .error(format!("{id} has no stdin: start it with stdin or pty to send to it"))),
        }
    }

    pub(super) fn resize(&mut self, cols: Option<u64>, rows: Option<u64>) -> Result<()> {
        let id = self.info.id;
        let (Some(screen), Some(stdin)) = (&mut self.output.screen, &mut self.stdin) else {
            return Err(ErrorKind::InvalidArgument
                .error(format!("{id} has no terminal to resize: cols and rows need pty")));
        };
        let size = Size::new(
            cols.unwrap_or(screen.size().cols().into()),
            rows.unwrap_or(screen.size().rows().into()),
        )?;
        screen.resize(size);
        stdin.resize(size).map_err(|error| {
            ErrorKind::Unsupported.error(format!("the terminal of {id} cannot be resized: {error}"))
        })
    }

    fn has_ended(&self) -> Error {
        ErrorKind::NotRunning.error(format!("{} has ended", self.info.id))
    }
}
