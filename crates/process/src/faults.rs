//! The tricks of test programs that safe Rust cannot play. The library never calls these.

#[cfg(unix)]
use std::time::{Duration, Instant};

/// Forks and exits over and over, so that this process never keeps a pid for long.
#[cfg(unix)]
pub fn hop(span: Duration) -> ! {
    let start = Instant::now();
    // SAFETY: after the first fork this only reads the clock and makes system calls.
    unsafe {
        while start.elapsed() < span {
            if libc::fork() > 0 {
                break;
            }
            libc::setsid();
        }
        libc::_exit(0)
    }
}

/// Has this process and all its children fork whenever they can. With `apart`, each child starts
/// a session. Without a low limit on processes, this only exits.
#[cfg(unix)]
pub fn crowd(span: Duration, apart: bool) -> ! {
    let start = Instant::now();
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
    let is_limited = limit.is_some_and(|most| most <= 1000) && crate::unix::user_id() != 0;
    // SAFETY: after the first fork this only reads the clock and makes system calls.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        while is_limited && start.elapsed() < span {
            if libc::fork() == 0 && apart {
                libc::setsid();
            }
            libc::usleep(20_000);
        }
        libc::_exit(0)
    }
}

/// Ends the calling thread alone, even if it is the main one.
///
/// It leaves the thread's stack in place and runs no destructor.
#[cfg(target_os = "linux")]
pub fn exit_thread() -> ! {
    loop {
        // SAFETY: to the other threads this is a thread that sleeps for ever.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

/// Makes this process ignore a signal, or gives the signal its default action back.
#[cfg(unix)]
pub fn set_ignored(signal: jobwarden_core::Signal, ignored: bool) {
    let action = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action is a handler.
    unsafe { libc::signal(signal.number().into(), action) };
}

/// Stalls every `open` of a file, as a slow disk would, until the result is dropped. The kernel
/// breaks the lease after 45 s. This fails while the file is open anywhere else.
#[cfg(target_os = "linux")]
pub fn lease(path: &std::path::Path) -> std::io::Result<std::fs::File> {
    const F_SETSIG: libc::c_int = 10;
    let file = std::fs::File::open(path)?;
    let fd = std::os::fd::AsRawFd::as_raw_fd(&file);
    // The holder hears of each stalled open by a signal. SIGURG, unlike the default, is ignored.
    // SAFETY: both calls take an open descriptor and an integer.
    let is_leased = unsafe {
        libc::fcntl(fd, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(fd, libc::F_SETLEASE, libc::F_WRLCK) == 0
    };
    if is_leased { Ok(file) } else { Err(std::io::Error::last_os_error()) }
}

/// Makes `close_range` fail in this thread and all that it starts, as it does before Linux 5.9.
#[cfg(target_os = "linux")]
pub fn forget_close_range() -> std::io::Result<()> {
    let step =
        |code: u32, k: u32, skip: u8| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_close_range as u32, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which outlives the call.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) == 0
            && libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &raw const program,
            ) == 0
    };
    if is_set { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// The bytes that this process has allocated and not freed, where the C library tells.
pub fn heap_in_use() -> Option<u64> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: `mallinfo2` takes no pointer.
        let heap = unsafe { libc::mallinfo2() };
        Some((heap.uordblks + heap.hblkhd) as u64)
    }
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    None
}

#[cfg(windows)]
pub use crate::windows::is_running;
