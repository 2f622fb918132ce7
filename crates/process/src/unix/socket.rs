//! What links need of the system: long socket paths, and a child that wants the terminal.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jobwarden_core::{Exit, Signal};
use rustix::process::{Pid, WaitId, WaitIdOptions};

/// `sun_path` has 104 bytes on macOS, and 108 on Linux.
const SOCKET_PATH_BYTES: usize = 100;

/// A name for a socket that fits a socket address, for as long as this lives.
#[derive(Debug)]
pub struct ShortPath {
    path: PathBuf,
    _directory: Option<File>,
    alias: Option<PathBuf>,
}

impl ShortPath {
    pub fn new(directory: &Path, file: &str) -> io::Result<Self> {
        let mut short = Self { path: directory.join(file), _directory: None, alias: None };
        if short.path.as_os_str().len() <= SOCKET_PATH_BYTES {
            return Ok(short);
        }
        if cfg!(target_os = "linux") {
            let open = File::open(directory)?;
            short.path = format!("/proc/self/fd/{}/{file}", open.as_raw_fd()).into();
            short._directory = Some(open);
        } else {
            // Not TMPDIR, which is itself long on macOS.
            let alias = PathBuf::from(format!("/tmp/jobwarden-{}", uuid::Uuid::now_v7().simple()));
            DirBuilder::new().mode(0o700).create(&alias)?;
            let link = short.alias.insert(alias).join("session");
            std::os::unix::fs::symlink(directory, &link)?;
            short.path = link.join(file);
        }
        Ok(short)
    }

    pub fn path(&self) -> &Path {
        &self.path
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

/// Ends both directions of a socket, which wakes whoever waits on it.
pub fn shut_down(socket: impl AsFd) {
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
}

/// What a child does. Asking leaves it unreaped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildState {
    Running,
    /// It touched the terminal from the background, and the kernel stopped it.
    WantsTerminal,
    /// Something else stopped it.
    Stopped,
    Ended(Exit),
    /// The host reaped it, so its pid may be a stranger's.
    Reaped,
}

pub fn child_state(pid: u32) -> ChildState {
    use WaitIdOptions as Wait;
    let options = Wait::EXITED | Wait::STOPPED | Wait::NOHANG | Wait::NOWAIT;
    let Some(pid) = Pid::from_raw(pid as i32) else { return ChildState::Reaped };
    let status = match rustix::process::waitid(WaitId::Pid(pid), options) {
        Ok(Some(status)) => status,
        Ok(None) => return ChildState::Running,
        Err(_) => return ChildState::Reaped,
    };
    match (status.stopping_signal(), status.terminating_signal(), status.exit_status()) {
        (Some(libc::SIGTTIN | libc::SIGTTOU), ..) => ChildState::WantsTerminal,
        (Some(_), ..) => ChildState::Stopped,
        (_, Some(signal), _) => ChildState::Ended(Exit::Signal(Signal::from_number(signal as u8))),
        (.., code) => ChildState::Ended(Exit::Code(code.unwrap_or(0))),
    }
}

/// This process's terminal while another process group has it, as a shell lends it to a command.
#[derive(Debug)]
pub struct LentTerminal {
    terminal: File,
    owner: Pid,
    modes: rustix::termios::Termios,
}

impl LentTerminal {
    /// `None` unless this process is in the terminal's foreground.
    pub fn to(group: u32) -> Option<Self> {
        let terminal = File::open("/dev/tty").ok()?;
        let owner = super::own_group().filter(|_| super::is_in_front(&terminal) == Some(true))?;
        let modes = rustix::termios::tcgetattr(&terminal).ok()?;
        rustix::termios::tcsetpgrp(&terminal, Pid::from_raw(group as i32)?).ok()?;
        Some(Self { terminal, owner, modes })
    }
}

impl Drop for LentTerminal {
    fn drop(&mut self) {
        // From the background, taking the terminal back raises SIGTTOU unless that is blocked.
        // SAFETY: the sets are plain data and local, and only this thread's mask changes.
        unsafe {
            let (mut stop, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
            libc::sigaddset(&mut stop, libc::SIGTTOU);
            libc::pthread_sigmask(libc::SIG_BLOCK, &stop, &mut old);
            let _ = rustix::termios::tcsetpgrp(&self.terminal, self.owner);
            libc::pthread_sigmask(libc::SIG_SETMASK, &old, std::ptr::null_mut());
        }
        let now = rustix::termios::OptionalActions::Now;
        let _ = rustix::termios::tcsetattr(&self.terminal, now, &self.modes);
    }
}
