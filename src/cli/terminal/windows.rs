//! A console, made to behave as a terminal.

use std::io::{self, Read};

use jobwarden::Stream;
use winapi_util::{HandleRef, console};

use crate::cli::exit::{Failure, Outcome};

// The bits of `SetConsoleMode`, without their `ENABLE_`.
const PROCESSED_INPUT: u32 = 0x1;
const LINE_INPUT: u32 = 0x2;
const ECHO_INPUT: u32 = 0x4;
const VIRTUAL_TERMINAL_INPUT: u32 = 0x200;
const DISABLE_NEWLINE_AUTO_RETURN: u32 = 0x8;
const VIRTUAL_TERMINAL_PROCESSING: u32 = 0x4;

/// An old console shows escape sequences as text unless it is told.
pub fn heed_escape_sequences() {
    for stream in [HandleRef::stdout(), HandleRef::stderr()] {
        if let Ok(mode) = console::mode(&stream) {
            let _ = console::set_mode(&stream, mode | VIRTUAL_TERMINAL_PROCESSING);
        }
    }
}

/// The columns and rows of the console's window on a stream, if there is one.
pub fn cells(stream: Stream) -> Option<(u16, u16)> {
    let handle = if stream == Stream::Stdout { HandleRef::stdout() } else { HandleRef::stderr() };
    let window = console::screen_buffer_info(handle).ok()?.window_rect();
    let (cols, rows) = (window.right - window.left + 1, window.bottom - window.top + 1);
    Some((cols.try_into().ok()?, rows.try_into().ok()?))
}

/// Blocks for the next bytes of stdin. `None` if it cannot be read.
pub fn read(most: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; most];
    let count = io::stdin().read(&mut bytes).ok()?;
    bytes.truncate(count);
    // A console ends an edited line with CR LF, and a job on a pipe expects LF.
    let edits_lines = console::mode(HandleRef::stdin()).is_ok_and(|mode| mode & LINE_INPUT != 0);
    if edits_lines && bytes.ends_with(b"\r\n") {
        bytes.remove(count - 2);
    }
    Some(bytes)
}

/// A mode of the console. Dropping it brings back the mode before.
pub struct Mode {
    input: u32,
    output: Option<u32>,
}

impl Mode {
    /// Every key arrives at once and as it is, and output is shown as it is.
    pub fn raw() -> Outcome<Self> {
        let before = Self::enter(VIRTUAL_TERMINAL_INPUT)?;
        if let Some(output) = before.output {
            let _ = console::set_mode(HandleRef::stdout(), output | DISABLE_NEWLINE_AUTO_RETURN);
        }
        Ok(before)
    }

    /// The console edits a line, as it would for a program on a pipe. It cannot let one key
    /// through early, so with `echo` the key arrives with the next Enter.
    pub fn lines(_key: u8, echo: bool) -> Outcome<Self> {
        Self::enter(PROCESSED_INPUT | if echo { LINE_INPUT | ECHO_INPUT } else { 0 })
    }

    fn enter(bits: u32) -> Outcome<Self> {
        let unusable = || Failure::of("the console's mode cannot be set");
        let input = console::mode(HandleRef::stdin()).map_err(unusable())?;
        let others = input & !(PROCESSED_INPUT | LINE_INPUT | ECHO_INPUT | VIRTUAL_TERMINAL_INPUT);
        console::set_mode(HandleRef::stdin(), others | bits).map_err(unusable())?;
        Ok(Self { input, output: console::mode(HandleRef::stdout()).ok() })
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        let _ = console::set_mode(HandleRef::stdin(), self.input);
        if let Some(output) = self.output {
            let _ = console::set_mode(HandleRef::stdout(), output);
        }
    }
}
