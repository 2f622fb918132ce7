//! What the program does to its own process. The library never calls these.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, IntoRawHandle};

use tokio::sync::oneshot;
use windows_sys::Win32::System::Console::*;

use super::socket::Socket;
use super::{on_thread, pipe};

/// Undoes an "ignore Ctrl+C" that this process has inherited, and would hand down to its jobs.
pub fn heed_ctrl_c() {
    // SAFETY: no handler is given.
    unsafe { SetConsoleCtrlHandler(None, 0) };
}

/// Makes a file this process's stdout and stderr.
pub fn redirect_output(file: File) {
    let handle = file.into_raw_handle();
    for stream in [STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: the handle is never closed.
        unsafe { SetStdHandle(stream, handle) };
    }
}

/// This process's stdin and stdout as a socket, and a future that ends when the socket has been
/// dropped and all that it took is on stdout. Stdio may be anything, so threads do the copying.
pub fn stdio_socket() -> io::Result<(Socket, impl Future<Output = ()> + Send)> {
    let ((reader, to_socket), (writer, from_socket)) = (pipe::from_child()?, pipe::to_child()?);
    let stdin = io::stdin().as_handle().try_clone_to_owned()?;
    let stdout = io::stdout().as_handle().try_clone_to_owned()?;
    let copy = |from, to| _ = io::copy(&mut File::from(from), &mut File::from(to));
    let (copying, copied) = oneshot::channel::<()>();
    on_thread("stdin", move || copy(stdin, to_socket))?;
    on_thread("stdout", move || {
        copy(from_socket, stdout);
        drop(copying);
    })?;
    Ok((Socket::of_pipes(reader, writer), async move { _ = copied.await }))
}
