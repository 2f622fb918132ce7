//! The host's end of a job's stdin or console.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use jobwarden_core::terminal::Size;

use super::console::Console;
use super::transfer::PipeWriter;
use crate::{Input, LineMode};

/// A console's mode cannot be read from outside, so this is the one that it starts in.
const CONSOLE_MODE: LineMode = LineMode {
    canonical: true,
    echo: true,
    // Ctrl+Z.
    eof: 0x1a,
    eof_is_line: true,
    line_bytes: usize::MAX,
};

pub(super) struct Writer {
    pub pipe: PipeWriter,
    pub console: Option<Arc<Console>>,
}

impl Input for Writer {
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.pipe.poll_write(cx, bytes)
    }

    fn line_mode(&self) -> Option<LineMode> {
        self.console.as_ref().map(|_| CONSOLE_MODE)
    }

    fn resize(&mut self, size: Size) -> io::Result<()> {
        self.console.as_ref().ok_or(io::ErrorKind::Unsupported)?.resize(size)
    }
}
