//! Writes to stdout and stderr, without the panic of `println!` on a closed pipe.

use jobwarden::{Chunk, ErrorKind, Stream};
use jobwarden_core::Cause;
use jobwarden_core::text::inert;

use super::exit::{FAILED, Failure, Outcome, SUCCESS, USAGE};
use super::stdio;

pub fn print(bytes: impl AsRef<[u8]>) -> Outcome<()> {
    stdio::write(Stream::Stdout, bytes.as_ref()).map_err(Failure::of("stdout cannot be written"))
}

pub fn print_to_stderr(bytes: impl AsRef<[u8]>) -> Outcome<()> {
    stdio::write(Stream::Stderr, bytes.as_ref()).map_err(Failure::of("stderr cannot be written"))
}

/// One line of jobwarden's own on stderr. It may quote a job, so it is made inert.
pub fn note(message: impl AsRef<str>) {
    let _ = print_to_stderr(format!("jobwarden: {}\n", inert(message.as_ref())));
}

impl Failure {
    /// Tells the person, and gives the exit code.
    pub fn report(self) -> i32 {
        let Self::Error(error) = self else { return SUCCESS };
        // The library's errors name no flag.
        let flag = if matches!(error.cause, Some(Cause::HomeUnwritable | Cause::SocketUnusable)) {
            " (--home)"
        } else {
            ""
        };
        note(format!("{}{flag}", error.message));
        if error.kind == ErrorKind::InvalidArgument { USAGE } else { FAILED }
    }
}

/// Writes each chunk to its own stream on a pool thread, so a slow reader never delays a signal.
pub async fn pass_on(chunks: Vec<Chunk>) -> Outcome<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let written = tokio::task::spawn_blocking(move || {
        chunks.iter().try_for_each(|chunk| match chunk.stream {
            Stream::Stdout => print(&chunk.bytes),
            Stream::Stderr => print_to_stderr(&chunk.bytes),
        })
    });
    written.await.map_err(Failure::of("the output cannot be passed on"))?
}

/// As [`print`], on a pool thread, so a slow reader never delays a signal.
pub async fn print_in_pool(text: String) -> Outcome<()> {
    let written = tokio::task::spawn_blocking(move || print(text));
    written.await.map_err(Failure::of("the output cannot be passed on"))?
}

/// Text that ends with a newline, unless it is empty.
pub fn as_lines(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") }
}
