//! A session's Unix socket, which lies in its directory.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jobwarden_core::Signal;
use tokio::net::UnixListener;
pub use tokio::net::UnixStream as Socket;
pub use tokio::net::unix::{OwnedReadHalf as ReadHalf, OwnedWriteHalf as WriteHalf};

use super::listening::{self, Listening, REFUSES_WHEN_BUSY};
use super::{Identity, program_name, signal_process, start_of, user_id};
use crate::HostId;
use crate::link::SOCKET_FILE;

/// `sun_path` has 104 bytes on macOS, and 108 on Linux.
const SOCKET_PATH_BYTES: usize = 100;

/// A name for a socket that fits a socket address, for as long as this lives.
#[derive(Debug)]
struct ShortPath {
    path: PathBuf,
    _directory: Option<File>,
    alias: Option<PathBuf>,
}

impl ShortPath {
    fn new(directory: &Path) -> io::Result<Self> {
        let mut short = Self { path: directory.join(SOCKET_FILE), _directory: None, alias: None };
        if short.path.as_os_str().len() <= SOCKET_PATH_BYTES {
            return Ok(short);
        }
        if cfg!(target_os = "linux") {
            let open = File::open(directory)?;
            short.path = format!("/proc/self/fd/{}/{SOCKET_FILE}", open.as_raw_fd()).into();
            short._directory = Some(open);
        } else {
            // Not TMPDIR, which is itself long on macOS.
            let alias = PathBuf::from(format!("/tmp/jobwarden-{}", uuid::Uuid::now_v7().simple()));
            DirBuilder::new().mode(0o700).create(&alias)?;
            let link = short.alias.insert(alias).join("session");
            std::os::unix::fs::symlink(directory, &link)?;
            short.path = link.join(SOCKET_FILE);
        }
        Ok(short)
    }
}

impl Drop for ShortPath {
    fn drop(&mut self) {
        if let Some(alias) = &self.alias {
            let _ = fs::remove_file(alias.join("session"));
            let _ = fs::remove_dir(alias);
        }
    }
}

/// Connects to the socket of a session's directory. A busy server gives `WouldBlock`.
pub async fn connect(directory: &Path) -> io::Result<Socket> {
    match Socket::connect(&ShortPath::new(directory)?.path).await {
        Err(error) if REFUSES_WHEN_BUSY => Err(listening::explain(error, directory)),
        connected => connected,
    }
}

/// Whose the process at the other end is, unless it is this user's.
pub fn stranger(socket: &Socket) -> io::Result<Option<String>> {
    let user = socket.peer_cred()?.uid();
    Ok((user != user_id()).then(|| format!("the user {user}")))
}

/// The process at the other end. One in another pid namespace has no number here.
pub fn peer_pid(socket: &WriteHalf) -> Option<u32> {
    u32::try_from(socket.as_ref().peer_cred().ok()?.pid()?).ok().filter(|pid| *pid > 0)
}

/// Ends both directions of a socket, which wakes whoever waits on it.
pub fn shut_down(socket: &WriteHalf) {
    let _ = rustix::net::shutdown(socket.as_ref(), rustix::net::Shutdown::Both);
}

/// Sends TERM to a host, unless it has gone, which makes jobwarden close its session in order. A
/// program that only embeds jobwarden would lose more than its session, and is refused. This blocks.
pub fn terminate(host: HostId) -> io::Result<()> {
    let (pid, name) = (host.pid(), program_name(host.pid()));
    let Some(start) = start_of(pid)?.filter(|start| host.started_at(*start)) else { return Ok(()) };
    if !name.starts_with("jobwarden") {
        return Err(io::Error::other(format!("is part of the program {name:?}")));
    }
    signal_process(Identity { pid, start }, 0, Signal::Term);
    Ok(())
}

/// The command with which a person ends a server and its jobs.
pub fn how_to_end(pid: u32) -> String {
    format!("`kill {pid}`")
}

/// What a person can do about a server that is suspended.
pub fn how_to_wake(pid: u32) -> String {
    format!("`kill -CONT {pid}` continues it, and `kill -KILL {pid}` ends it and its jobs")
}

/// Where a session's clients arrive.
#[derive(Debug)]
pub struct SocketListener {
    _listening: Option<Listening>,
    listener: UnixListener,
}

impl SocketListener {
    /// Takes any socket in the directory for stale, and replaces it.
    pub fn bind(directory: &Path) -> io::Result<(Self, SocketFile)> {
        if fs::metadata(directory)?.uid() != user_id() {
            let foreign = "its directory belongs to another user";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, foreign));
        }
        fs::set_permissions(directory, Permissions::from_mode(0o700))?;
        let path = directory.join(SOCKET_FILE);
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&ShortPath::new(directory)?.path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        let _listening = if REFUSES_WHEN_BUSY { Listening::announce(directory) } else { None };
        Ok((Self { _listening, listener }, SocketFile { inode: fs::metadata(&path)?.ino(), path }))
    }

    /// The next client.
    pub async fn accept(&mut self) -> io::Result<Socket> {
        Ok(self.listener.accept().await?.0)
    }
}

/// Removes a socket when it is dropped, unless a later server has put its own there.
#[derive(Debug)]
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The process that holds a session's lock. This asks Linux, which gives pids as this namespace has
/// them. Other systems have no such list.
pub fn lock_holder(lock: &Path) -> Option<u32> {
    let (lock, locks) = (fs::metadata(lock).ok()?, fs::read_to_string("/proc/locks").ok()?);
    // The list's device numbers are not those of `stat` on every file system.
    let has_it_open = |pid: &u32| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.filter(|fd| fs::read_link(fd.path()).is_ok_and(|path| path.ends_with("lock")))
            .filter_map(|fd| fs::metadata(fd.path()).ok())
            .any(|file| (file.dev(), file.ino()) == (lock.dev(), lock.ino()))
    };
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, "WRITE", pid, ..] => pid.parse().ok(),
        _ => None,
    };
    locks.lines().filter_map(holder).find(has_it_open)
}
