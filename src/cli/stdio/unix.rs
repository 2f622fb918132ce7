//! The standard streams as descriptors.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use jobwarden::Stream;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

pub const NULL: &str = "/dev/null";
const COPY_BYTES: usize = 64 << 10;

/// Another process may have made the shared descriptor non-blocking.
pub fn write(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    let fd = if stream == Stream::Stdout { stdout() } else { stderr() };
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => {
                _ = rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub fn stdin_is_null() -> bool {
    let device = |file: rustix::fs::Stat| (FileType::from_raw_mode(file.st_mode), file.st_rdev);
    let null = rustix::fs::stat(NULL).map(device);
    null.is_ok() && null == rustix::fs::fstat(std::io::stdin()).map(device)
}

/// Makes a file this process's stdout and stderr.
pub fn redirect_output(file: File) {
    let _ = rustix::stdio::dup2_stdout(&file);
    let _ = rustix::stdio::dup2_stderr(&file);
}

/// A descriptor's flags, put back on drop: others may share the open file, and expect it to block.
pub struct Flags(BorrowedFd<'static>, Option<OFlags>);

pub fn keep_flags() -> [Flags; 2] {
    [stdin(), stdout()].map(|fd| Flags(fd, rustix::fs::fcntl_getfl(fd).ok()))
}

impl Drop for Flags {
    fn drop(&mut self) {
        let _ = self.1.map(|flags| rustix::fs::fcntl_setfl(self.0, flags));
    }
}

/// tokio's own stdio goes through a pool thread for each message, so it is only for files and terminals.
pub fn reader() -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match duplicate(stdin())? {
        (FileType::Fifo, fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdin()),
    })
}

pub fn writer() -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match duplicate(stdout())? {
        (FileType::Fifo, fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(socket(fd)?),
        _ => Box::new(tokio::io::stdout()),
    })
}

/// Stdin and stdout, be they pipes or sockets, through `read` and `write` alone: a sandbox may refuse
/// the calls that are made for sockets.
pub fn plain_streams() -> io::Result<(pipe::Receiver, pipe::Sender)> {
    let open = |fd| match duplicate(fd)? {
        (FileType::Fifo | FileType::Socket, fd) => {
            rustix::fs::fcntl_setfl(&fd, rustix::fs::fcntl_getfl(&fd)? | OFlags::NONBLOCK)?;
            Ok(fd)
        }
        _ => Err(io::Error::from(Errno::INVAL)),
    };
    let input = pipe::Receiver::from_owned_fd_unchecked(open(stdin())?)?;
    Ok((input, pipe::Sender::from_owned_fd_unchecked(open(stdout())?)?))
}

fn duplicate(fd: BorrowedFd<'_>) -> io::Result<(FileType, OwnedFd)> {
    Ok((FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode), fd.try_clone_to_owned()?))
}

/// Node gives its children sockets for stdio.
fn socket(fd: OwnedFd) -> io::Result<tokio::net::UnixStream> {
    let socket = UnixStream::from(fd);
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// Stdin and stdout as a socket, and a future that ends when all that it took is on stdout. They
/// may be anything, and shared with the parent, so threads do the copying.
pub fn stdio_socket() -> io::Result<(tokio::net::UnixStream, impl Future)> {
    let (ours, theirs) = UnixStream::pair()?;
    let (input, link) = (ours.try_clone()?, socket(theirs.into())?);
    tokio::task::spawn_blocking(|| copy_stdin(input));
    Ok((link, tokio::task::spawn_blocking(|| copy_to_stdout(ours))))
}

fn copy_stdin(mut socket: UnixStream) {
    let mut buffer = vec![0; COPY_BYTES];
    loop {
        match rustix::io::read(stdin(), &mut buffer) {
            Ok(count @ 1..) if socket.write_all(&buffer[..count]).is_ok() => {}
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = rustix::event::poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None);
            }
            _ => return drop(socket.shutdown(Shutdown::Write)),
        }
    }
}

fn copy_to_stdout(mut socket: UnixStream) {
    let mut buffer = vec![0; COPY_BYTES];
    loop {
        match socket.read(&mut buffer) {
            Ok(count @ 1..) if write(Stream::Stdout, &buffer[..count]).is_ok() => {}
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            _ => return drop(socket.shutdown(Shutdown::Both)),
        }
    }
}
