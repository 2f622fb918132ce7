//! One overlapped read, write or connect at a time, on a pipe.
//!
//! tokio's pipes hear of a completion only when the runtime does. These can be asked at any moment,
//! which an exit needs to drain a pipe, and a process that is about to end needs to be heard.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{ConnectNamedPipe, PeekNamedPipe};

use super::event::Waitable;
use super::{check, is_code, on_thread};
use crate::buffers;

/// The most that one write takes.
const WRITE_BYTES: usize = 64 << 10;

/// Dropping it cancels what is under way.
#[derive(Debug)]
struct Transfer {
    pipe: Arc<OwnedHandle>,
    done: Waitable,
    /// A leaked box. The system writes to it, and uses `buffer`, while `is_under_way`.
    state: *mut OVERLAPPED,
    buffer: Vec<u8>,
    is_under_way: bool,
}

// SAFETY: `state` is owned, and any thread may finish or cancel an overlapped call.
unsafe impl Send for Transfer {}

impl Transfer {
    fn new(pipe: Arc<OwnedHandle>) -> io::Result<Self> {
        let (done, state) = (Waitable::event()?, Box::into_raw(Box::default()));
        Ok(Self { pipe, done, state, buffer: Vec::new(), is_under_way: false })
    }

    /// Nothing may be under way.
    fn begin(
        &mut self,
        call: impl FnOnce(HANDLE, &mut Vec<u8>, *mut OVERLAPPED) -> i32,
    ) -> io::Result<()> {
        // SAFETY: the system has finished with it.
        unsafe { self.state.write(OVERLAPPED { hEvent: self.done.raw(), ..Default::default() }) };
        match check(call(self.pipe.as_raw_handle(), &mut self.buffer, self.state)) {
            Err(error) if !is_code(&error, ERROR_IO_PENDING) => return Err(error),
            _ => self.is_under_way = true,
        }
        Ok(())
    }

    /// How many bytes it moved. `None` if it is still under way, and `blocks` is false.
    fn outcome(&mut self, blocks: bool) -> Option<io::Result<usize>> {
        // The state shows the end a moment before the event does. An event that was set that late
        // would seem to belong to the next call.
        if !self.done.is_set_within(if blocks { Duration::MAX } else { Duration::ZERO }) {
            return None;
        }
        self.is_under_way = false;
        self.done.wake_all();
        let (pipe, mut count) = (self.pipe.as_raw_handle(), 0);
        // SAFETY: `state` is that of a call on this pipe.
        let outcome = check(unsafe { GetOverlappedResult(pipe, self.state, &mut count, 0) });
        Some(outcome.map(|()| count as usize))
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        loop {
            if let Some(outcome) = self.outcome(false) {
                return Poll::Ready(outcome);
            }
            ready!(self.done.poll(cx));
        }
    }

    /// A pipe gives up a call at once. One that has just finished keeps its outcome.
    fn cancel(&mut self) -> io::Result<usize> {
        // SAFETY: `state` is that of a call on this pipe.
        unsafe { CancelIoEx(self.pipe.as_raw_handle(), self.state) };
        loop {
            if let Some(outcome) = self.outcome(true) {
                return outcome;
            }
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.is_under_way {
            let _ = self.cancel();
        }
        // SAFETY: it came from a box, and the system has finished with it.
        drop(unsafe { Box::from_raw(self.state) });
    }
}

/// Reads a pipe. Once its writers are gone and it is empty, every read fails.
#[derive(Debug)]
pub(super) struct PipeReader(Transfer);

impl PipeReader {
    pub fn new(pipe: Arc<OwnedHandle>) -> io::Result<Self> {
        Transfer::new(pipe).map(Self)
    }

    /// The next bytes. There may be none, as after a write of none.
    pub fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Vec<u8>>> {
        if !self.0.is_under_way {
            self.begin()?;
        }
        self.0.poll(cx).map(|outcome| self.finish(outcome))
    }

    /// The bytes of a read that has finished, if there is one.
    pub fn take_finished(&mut self) -> Vec<u8> {
        if !self.0.is_under_way && self.begin().is_err() {
            return Vec::new();
        }
        self.0.outcome(false).and_then(|outcome| self.finish(outcome).ok()).unwrap_or_default()
    }

    /// Takes all that the pipe holds at this moment. A task that waited for a read is woken to
    /// start another.
    pub fn take_written(&mut self, mut take: impl FnMut(Vec<u8>)) {
        if self.0.is_under_way {
            let outcome = self.0.cancel();
            take(self.finish(outcome).unwrap_or_default());
        }
        let (pipe, mut held) = (self.0.pipe.as_raw_handle(), 0);
        // SAFETY: the handle is open, and the pointers that are not null are to a local.
        unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut held, null_mut()) };
        let mut rest = held as usize;
        // Nobody else reads this pipe, so these reads do not wait.
        while rest > 0 && self.begin().is_ok() {
            let Some(Ok(bytes)) = self.0.outcome(true).map(|it| self.finish(it)) else { return };
            rest = rest.saturating_sub(bytes.len());
            take(bytes);
        }
    }

    fn begin(&mut self) -> io::Result<()> {
        self.0.buffer = buffers::take();
        // SAFETY: the buffer has this capacity, and is left alone until the read is over.
        self.0.begin(|pipe, buffer, state| unsafe {
            ReadFile(pipe, buffer.as_mut_ptr(), buffer.capacity() as u32, null_mut(), state)
        })
    }

    fn finish(&mut self, outcome: io::Result<usize>) -> io::Result<Vec<u8>> {
        let count = match outcome {
            // It was cancelled here, or by the end of the thread that began it.
            Err(error) if is_code(&error, ERROR_OPERATION_ABORTED) => 0,
            outcome => outcome?,
        };
        let mut buffer = std::mem::take(&mut self.0.buffer);
        // SAFETY: the read has filled this many bytes.
        unsafe { buffer.set_len(count) };
        Ok(buffers::compact(buffer))
    }
}

/// Writes a pipe. What it has taken is still delivered after it is dropped.
#[derive(Debug)]
pub(super) struct PipeWriter(Option<Transfer>);

impl PipeWriter {
    pub fn new(pipe: Arc<OwnedHandle>) -> io::Result<Self> {
        Ok(Self(Some(Transfer::new(pipe)?)))
    }

    /// Ready when the last write is over.
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.0.as_mut().filter(|transfer| transfer.is_under_way) {
            Some(transfer) => transfer.poll(cx).map_ok(drop),
            None => Poll::Ready(Ok(())),
        }
    }

    /// Takes some of `bytes`, or fails with `WouldBlock` while the last write waits for room.
    pub fn try_write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let transfer = self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        if transfer.is_under_way {
            transfer.outcome(false).ok_or(io::ErrorKind::WouldBlock)??;
        }
        transfer.buffer.clear();
        transfer.buffer.extend_from_slice(&bytes[..bytes.len().min(WRITE_BYTES)]);
        // SAFETY: the buffer is left alone until the write is over.
        transfer.begin(|pipe, buffer, state| unsafe {
            WriteFile(pipe, buffer.as_ptr(), buffer.len() as u32, null_mut(), state)
        })?;
        Ok(transfer.buffer.len())
    }

    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_ready(cx))?;
        Poll::Ready(self.try_write(bytes))
    }
}

impl Drop for PipeWriter {
    fn drop(&mut self) {
        let Some(mut transfer) = self.0.take() else { return };
        if transfer.is_under_way && transfer.outcome(false).is_none() {
            transfer.done.wake_all();
            // The thread ends when the other side reads, or closes its end.
            let _ = on_thread("write", move || drop(transfer.outcome(true)));
        }
    }
}

/// An instance of a named pipe that waits for its client.
#[derive(Debug)]
pub(super) struct PipeInstance(Transfer);

impl PipeInstance {
    pub fn new(pipe: OwnedHandle) -> io::Result<Self> {
        Transfer::new(Arc::new(pipe)).map(Self)
    }

    /// Ready when a client has come, even one that has left again.
    pub fn poll_client(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Arc<OwnedHandle>>> {
        let begun = if self.0.is_under_way {
            Ok(())
        } else {
            // SAFETY: the state is left alone until the call is over.
            self.0.begin(|pipe, _, state| unsafe { ConnectNamedPipe(pipe, state) })
        };
        let outcome = match begun {
            Ok(()) => ready!(self.0.poll(cx)).map(drop),
            Err(error) if is_code(&error, ERROR_PIPE_CONNECTED) => Ok(()),
            Err(error) if is_code(&error, ERROR_NO_DATA) => Ok(()),
            Err(error) => Err(error),
        };
        Poll::Ready(outcome.map(|()| self.0.pipe.clone()))
    }
}
