//! Writes to stdout and stderr, without the panic of `println!` on a closed pipe.

use std::os::fd::BorrowedFd;

use jobwarden::{Chunk, Stream};
use jobwarden_core::text::inert;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use super::exit::{Failure, Outcome};

pub fn print(bytes: impl AsRef<[u8]>) -> Outcome<()> {
    write_all(stdout(), bytes.as_ref()).map_err(Failure::of("stdout cannot be written"))
}

pub fn print_to_stderr(bytes: impl AsRef<[u8]>) -> Outcome<()> {
    write_all(stderr(), bytes.as_ref()).map_err(Failure::of("stderr cannot be written"))
}

/// One line of jobwarden's own on stderr. It may quote a job, so it is made inert.
pub fn note(message: impl AsRef<str>) {
    let _ = print_to_stderr(format!("jobwarden: {}\n", inert(message.as_ref())));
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

/// Another process may have made the shared descriptor non-blocking.
fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => {
                _ = rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Text that ends with a newline, unless it is empty.
pub fn as_lines(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") }
}
