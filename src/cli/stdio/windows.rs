//! The standard streams as handles.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use jobwarden::Stream;
pub use jobwarden::{redirect_output, stdio_socket};
use jobwarden_core::encoding::Decoder;

pub const NULL: &str = "NUL";

pub fn write(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    static DECODERS: [Mutex<Option<Decoder>>; 2] = [Mutex::new(None), Mutex::new(None)];
    match stream {
        Stream::Stdout => write_to(io::stdout().lock(), &DECODERS[0], bytes),
        Stream::Stderr => write_to(io::stderr().lock(), &DECODERS[1], bytes),
    }
}

/// A console takes only text, so what is not UTF-8 is replaced there. All else gets the bytes.
fn write_to(
    mut stream: impl Write + IsTerminal,
    decoder: &Mutex<Option<Decoder>>,
    bytes: &[u8],
) -> io::Result<()> {
    if stream.is_terminal() {
        let utf8 = || Decoder::new("utf-8".parse().expect("that is a label"));
        let mut decoder = decoder.lock().unwrap_or_else(PoisonError::into_inner);
        stream.write_all(&decoder.get_or_insert_with(utf8).push(bytes))?;
    } else {
        stream.write_all(bytes)?;
    }
    stream.flush()
}

/// `NUL` is the only device, beside a console, that is ever a program's stdin.
pub fn stdin_is_null() -> bool {
    let kind = winapi_util::file::typ(winapi_util::HandleRef::stdin());
    kind.is_ok_and(|kind| kind.is_char()) && !io::stdin().is_terminal()
}

pub fn reader() -> io::Result<tokio::io::Stdin> {
    Ok(tokio::io::stdin())
}

pub fn writer() -> io::Result<tokio::io::Stdout> {
    Ok(tokio::io::stdout())
}
