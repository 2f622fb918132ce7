//! Reads, writes and limits of file descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Resource, Rlimit};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The limit that the program had before it raised it. Jobs get this one back, because `select`
/// breaks on high descriptors and some programs close every possible one.
pub(super) static JOB_OPEN_FILES: OnceLock<Rlimit> = OnceLock::new();

/// Raises this process's limit on open files as far as it may. Jobs keep the limit that it had.
///
/// The library never does this by itself. A host that runs hundreds of jobs calls it once.
pub fn raise_open_file_limit() {
    let limit = *JOB_OPEN_FILES.get_or_init(|| rustix::process::getrlimit(Resource::Nofile));
    // macOS refuses more than its own ceiling, whatever the hard limit says.
    for most in [limit.maximum.unwrap_or(1 << 20), 10240] {
        let raised = Rlimit { current: Some(most), ..limit };
        if Some(most) <= limit.current
            || rustix::process::setrlimit(Resource::Nofile, raised).is_ok()
        {
            return;
        }
    }
}

/// Has the runtime tell when `fd` is ready.
pub fn watch(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    try_watch(fd, interest).map_err(|(_, error)| error)
}

/// Like [`watch`], but a failure gives the descriptor back.
pub fn try_watch(
    fd: OwnedFd,
    interest: Interest,
) -> Result<AsyncFd<OwnedFd>, (OwnedFd, io::Error)> {
    // SAFETY: an `OwnedFd` is one open descriptor for all its life, and nothing here swaps it.
    unsafe { AsyncFd::register_with_interest(fd, interest) }.map_err(|error| error.into_parts())
}

pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, true)?)
}

/// Reads into the spare capacity of `buffer`.
pub fn read_into(fd: impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::read(&fd, rustix::buffer::spare_capacity(buffer)))?)
}

/// How many bytes a pipe holds. Either end can be asked, unless the pipe has a name.
pub fn bytes_waiting(fd: impl AsFd) -> u64 {
    match rustix::io::ioctl_fionread(&fd).unwrap_or(0) {
        // There FIONREAD gives zero at the writing end. Only a pipe without a name has a size.
        0 if cfg!(target_os = "macos") => rustix::fs::fstat(fd).map_or(0, |it| it.st_size as u64),
        count => count,
    }
}

/// Whether a read would return at once.
pub fn is_readable(fd: BorrowedFd<'_>) -> bool {
    if cfg!(target_os = "macos") {
        // Its `poll` is not dependable on devices.
        return rustix::io::ioctl_fionread(fd).is_ok_and(|count| count > 0);
    }
    let mut fds = [PollFd::new(&fd, PollFlags::IN)];
    rustix::event::poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Whether the machine or this process has run out of descriptors, pids, terminals or memory.
pub fn is_exhaustion(error: &io::Error) -> bool {
    let codes = [libc::EMFILE, libc::ENFILE, libc::EAGAIN, libc::ENOMEM, libc::ENOSPC];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Makes this process the leader of a new session. rustix's call panics on gVisor, which answers
/// with zero and not with the session's id.
pub fn start_session() -> io::Result<()> {
    // SAFETY: the call takes no argument.
    if unsafe { libc::setsid() } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Where this user's programs keep their state.
pub fn state_dir() -> Option<std::path::PathBuf> {
    Some(std::env::home_dir()?.join(".local/state"))
}

/// The shell in this user's entry of the password database.
pub fn shell_of_user() -> Option<std::ffi::OsString> {
    let (mut strings, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: `passwd` is plain data. After a success its strings end with a NUL and lie in
    // `strings`, which outlives their use.
    let shell = unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        libc::getpwuid_r(user_id(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        if found.is_null() || entry.pw_shell.is_null() {
            return None;
        }
        std::ffi::CStr::from_ptr(entry.pw_shell).to_bytes().to_vec()
    };
    (!shell.is_empty()).then(|| crate::os_string(shell))
}

/// The process group of a pid.
pub fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: `getpgid` takes no pointer.
    u32::try_from(unsafe { libc::getpgid(pid as i32) }).ok()
}

/// The session of a pid.
pub fn session_of(pid: u32) -> Option<u32> {
    // SAFETY: `getsid` takes no pointer.
    u32::try_from(unsafe { libc::getsid(pid as i32) }).ok()
}

/// Whether any process, even a zombie, has this pid.
pub fn process_exists(pid: u32) -> bool {
    let pid = rustix::process::Pid::from_raw(pid as i32);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}
