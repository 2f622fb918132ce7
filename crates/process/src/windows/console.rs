//! A job's pseudoconsole (ConPTY).
//!
//! A console draws what its programs write and passes the picture on a moment later. So only the
//! end of its pipe, which follows its closing, shows that all of a command's output has come.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jobwarden_core::terminal::{RelativeMoves, Size};
use tokio_util::sync::CancellationToken;
use windows_sys::Win32::System::Console::*;

use super::transfer::{PipeReader, PipeWriter};
use super::{on_thread, pipe};
use crate::pool::locked;

#[derive(Debug)]
pub(super) struct Console {
    /// `None` once it is being closed.
    handle: Mutex<Option<HPCON>>,
    is_closing: AtomicBool,
    moves: Mutex<RelativeMoves>,
    /// Its output has been read to the end, or is no longer read.
    pub output_ended: CancellationToken,
}

impl Console {
    /// A console, its output and its keyboard.
    pub fn open(size: Size) -> io::Result<(Arc<Self>, PipeReader, PipeWriter)> {
        let ((reader, output), (writer, input)) = (pipe::from_child()?, pipe::to_child()?);
        let (keys, picture, mut handle) = (input.as_raw_handle(), output.as_raw_handle(), 0);
        // SAFETY: both handles are open, and the console makes copies of them.
        outcome(unsafe { CreatePseudoConsole(coordinates(size), keys, picture, 0, &mut handle) })?;
        let (is_closing, output_ended) = Default::default();
        let moves = Mutex::new(RelativeMoves::new(size));
        let console = Self { handle: Mutex::new(Some(handle)), is_closing, moves, output_ended };
        Ok((Arc::new(console), reader, writer))
    }

    pub fn raw(&self) -> HPCON {
        locked(&self.handle).unwrap_or_default()
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        let handle = locked(&self.handle);
        let handle = handle.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        locked(&self.moves).resize(size);
        // SAFETY: the console stays open while the lock is held.
        outcome(unsafe { ResizePseudoConsole(*handle, coordinates(size)) })
    }

    /// What goes in the log for the next of its output.
    pub fn for_log(&self, output: &[u8]) -> Vec<u8> {
        locked(&self.moves).rewrite(output)
    }

    /// Like a terminal's hang-up, this ends the programs that still use it.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
        if let Some(handle) = locked(&self.handle).take() {
            // Before Windows 11 24H2 this blocks until the output has been read.
            // SAFETY: the console is open, and nothing else has its handle any more.
            let _ = on_thread("console", move || unsafe { ClosePseudoConsole(handle) });
        }
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.close();
    }
}

fn coordinates(size: Size) -> COORD {
    COORD { X: size.cols() as i16, Y: size.rows() as i16 }
}

fn outcome(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::from_raw_os_error(result)) } else { Ok(()) }
}
