//! A session's named pipe. Its name is random, and stands in a file in the session's directory.

use std::fs::{self, OpenOptions};
use std::future::poll_fn;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_PIPE_BUSY};
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::Pipes::*;

use super::security::Account;
use super::transfer::{PipeInstance, PipeReader, PipeWriter};
use super::{check, is_code, pipe};
use crate::link::SOCKET_FILE;
use crate::pool::locked;

/// The other end of a session's pipe.
#[derive(Debug, Clone, Copy)]
enum Peer {
    Server(u32),
    Client(u32),
}

/// Both directions of a link.
#[derive(Debug)]
pub struct Socket(ReadHalf, WriteHalf);

/// `None` once the link has been shut down.
type Shared<T> = Arc<Mutex<Option<T>>>;

/// What a link receives.
#[derive(Debug)]
pub struct ReadHalf {
    reader: Shared<PipeReader>,
    unread: io::Cursor<Vec<u8>>,
}

/// What a link sends.
#[derive(Debug)]
pub struct WriteHalf {
    writer: Mutex<Option<PipeWriter>>,
    /// The reader of the same pipe. A pipe cannot be closed in one direction, so it goes with this.
    reader: Shared<PipeReader>,
    peer: Option<Peer>,
}

impl Socket {
    /// A link over two pipes, which close apart.
    pub(super) fn of_pipes(reader: PipeReader, writer: PipeWriter) -> Self {
        let writer = Mutex::new(Some(writer));
        Self(ReadHalf::new(reader), WriteHalf { writer, reader: Arc::default(), peer: None })
    }

    fn duplex(pipe: Arc<OwnedHandle>, peer: Option<Peer>) -> io::Result<Self> {
        let Self(read, mut write) =
            Self::of_pipes(PipeReader::new(pipe.clone())?, PipeWriter::new(pipe)?);
        write.reader = read.reader.clone();
        write.peer = peer;
        Ok(Self(read, write))
    }

    /// Its two directions.
    pub fn into_split(self) -> (ReadHalf, WriteHalf) {
        (self.0, self.1)
    }
}

impl ReadHalf {
    pub(super) fn new(reader: PipeReader) -> Self {
        Self { reader: Arc::new(Mutex::new(Some(reader))), unread: io::Cursor::default() }
    }
}

impl AsyncRead for ReadHalf {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let read = locked(&self.reader).as_mut().map(|reader| reader.poll_read(cx));
            let Some(read) = read else { return Poll::Ready(Ok(())) };
            match ready!(read) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Poll::Ready(Ok(()));
                }
                bytes => self.unread = io::Cursor::new(bytes?),
            }
        }
        Pin::new(&mut self.unread).poll_read(cx, buffer)
    }
}

impl WriteHalf {
    /// Takes some of `bytes`, or fails with `WouldBlock`.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        locked(&self.writer).as_mut().ok_or(io::ErrorKind::BrokenPipe)?.try_write(bytes)
    }

    /// Returns when it can take more.
    pub async fn writable(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_ready(cx)).await
    }

    fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        locked(&self.writer).as_mut().ok_or(io::ErrorKind::BrokenPipe)?.poll_ready(cx)
    }
}

impl AsyncWrite for WriteHalf {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        locked(&self.writer).as_mut().ok_or(io::ErrorKind::BrokenPipe)?.poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(cx).map_ok(|()| shut_down(&self))
    }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        shut_down(self);
    }
}

/// Ends both directions of a socket, which wakes whoever waits on it.
pub fn shut_down(socket: &WriteHalf) {
    let halves = (locked(&socket.reader).take(), locked(&socket.writer).take());
    drop(halves);
}

/// Connects to the pipe of a session's directory. A busy server gives `WouldBlock`.
pub async fn connect(directory: &Path) -> io::Result<Socket> {
    let name = fs::read(directory.join(SOCKET_FILE))?;
    // A damaged file must not lead to some other file, or to another machine.
    let is_ours = |name: &&str| {
        let number = name.strip_prefix(pipe::NAME_PREFIX).unwrap_or_default();
        number.len() == 32 && number.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let name = str::from_utf8(&name).ok().filter(is_ours).ok_or(io::ErrorKind::NotFound)?;
    let mut options = OpenOptions::new();
    // Whoever serves it may learn who this is, and may not act as this user.
    options.read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION);
    let pipe = match options.custom_flags(FILE_FLAG_OVERLAPPED).open(name) {
        Err(error) if is_code(&error, ERROR_PIPE_BUSY) => Err(io::ErrorKind::WouldBlock)?,
        Err(error) if is_code(&error, ERROR_ACCESS_DENIED) => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "its server is another user's, or was started with \"Run as administrator\"",
        ))?,
        opened => OwnedHandle::from(opened?),
    };
    let mut pid = 0;
    // SAFETY: the handle is open, and the pointer is to a local.
    let is_known = check(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut pid) });
    Socket::duplex(Arc::new(pipe), is_known.ok().map(|()| Peer::Server(pid)))
}

/// Whose the process at the other end is, unless it is this user's. A server with more rights than
/// its client counts as another's, or any program could run commands as an administrator.
pub fn stranger(socket: &Socket) -> io::Result<Option<String>> {
    let peer = socket.1.peer.ok_or(io::ErrorKind::NotConnected)?;
    let (Peer::Server(pid) | Peer::Client(pid)) = peer;
    match Account::of(pid) {
        Err(error) if is_code(&error, ERROR_ACCESS_DENIED) => Ok(Some("another user".into())),
        other => Ok(difference(&Account::own()?, &other?, peer)),
    }
}

fn difference(own: &Account, other: &Account, peer: Peer) -> Option<String> {
    match peer {
        _ if other.user != own.user => Some(format!("the user {}", other.user)),
        Peer::Server(_) if other.integrity > own.integrity => {
            Some("this user with more rights, as after \"Run as administrator\"".into())
        }
        Peer::Client(_) if other.integrity < own.integrity => {
            Some("this user with fewer rights".into())
        }
        _ => None,
    }
}

/// The process at the other end.
pub fn peer_pid(socket: &WriteHalf) -> Option<u32> {
    socket.peer.map(|(Peer::Server(pid) | Peer::Client(pid))| pid)
}

/// Windows does not say who holds a lock.
pub fn lock_holder(_lock: &Path) -> Option<u32> {
    None
}

/// Windows has no signal that would make a host close its session in order.
pub fn terminate(_host: crate::HostId) -> io::Result<()> {
    Err(io::Error::other("cannot be sent TERM on Windows"))
}

/// The command with which a person ends a server and its jobs.
pub fn how_to_end(pid: u32) -> String {
    format!("`taskkill /f /pid {pid}`")
}

/// What a person can do about a server that is suspended.
pub fn how_to_wake(pid: u32) -> String {
    format!("resume it, or end it and its jobs with {}", how_to_end(pid))
}

/// Where a session's clients arrive.
#[derive(Debug)]
pub struct SocketListener {
    name: String,
    /// There is always one, so that the name never lapses.
    waiting: PipeInstance,
}

impl SocketListener {
    /// Takes any pipe that the directory names for stale, and names a new one.
    pub fn bind(directory: &Path) -> io::Result<(Self, SocketFile)> {
        let (name, path) = (pipe::new_name(), directory.join(SOCKET_FILE));
        let waiting = Self::instance(&name, FILE_FLAG_FIRST_PIPE_INSTANCE)?;
        fs::write(&path, &name)?;
        Ok((Self { name: name.clone(), waiting }, SocketFile { path, name }))
    }

    fn instance(name: &str, flags: u32) -> io::Result<PipeInstance> {
        PipeInstance::new(pipe::create(name, PIPE_ACCESS_DUPLEX | flags, PIPE_UNLIMITED_INSTANCES)?)
    }

    /// The next client.
    pub async fn accept(&mut self) -> io::Result<Socket> {
        let pipe = poll_fn(|cx| self.waiting.poll_client(cx)).await;
        self.waiting = Self::instance(&self.name, 0)?;
        let (pipe, mut pid) = (pipe?, 0);
        // SAFETY: the handle is open, and the pointer is to a local.
        let is_known =
            check(unsafe { GetNamedPipeClientProcessId(pipe.as_raw_handle(), &mut pid) });
        Socket::duplex(pipe, is_known.ok().map(|()| Peer::Client(pid)))
    }
}

/// Removes the file that names a pipe when it is dropped, unless a later server has named its own.
#[derive(Debug)]
pub struct SocketFile {
    path: PathBuf,
    name: String,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::read(&self.path).is_ok_and(|name| name == self.name.as_bytes()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_refuse_another_user_and_a_client_with_fewer_rights_than_its_server() {
        let account = |user: &str, integrity| Account { user: user.into(), integrity };
        let refusals = |server: &Account, client: &Account| {
            [
                difference(server, client, Peer::Client(1)),
                difference(client, server, Peer::Server(1)),
            ]
            .map(|refusal| refusal.is_some())
        };
        let (usual, elevated) = (account("me", 8192), account("me", 12288));
        assert_eq!(refusals(&usual, &usual), [false; 2]);
        assert_eq!(refusals(&usual, &elevated), [false; 2]);
        assert_eq!(refusals(&elevated, &usual), [true; 2]);
        assert_eq!(refusals(&usual, &account("you", 8192)), [true; 2]);
    }
}
