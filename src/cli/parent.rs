//! Notices the end of the process that started this one.
//!
//! The end of stdin usually says that first. It does not while a fork of the parent holds the pipe.

#[cfg(unix)]
use rustix::process::{Pid, getppid};

/// Returns once the parent has ended.
#[cfg(unix)]
pub async fn ended() {
    let parent = getppid();
    #[cfg(target_os = "linux")]
    let _ = tokio::task::spawn_blocking(move || block_on_exit(parent)).await;
    while is_parent(parent) {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}

/// Nothing forks on Windows, so the end of stdin is enough.
#[cfg(not(unix))]
pub async fn ended() {
    std::future::pending().await
}

#[cfg(unix)]
fn is_parent(pid: Option<Pid>) -> bool {
    getppid() == pid
}

/// Spares an idle server the polling. Returns at once where the kernel has no pidfd.
#[cfg(target_os = "linux")]
fn block_on_exit(parent: Option<Pid>) -> Option<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{PidfdFlags, pidfd_open};

    let handle = pidfd_open(parent?, PidfdFlags::empty()).ok()?;
    // The handle is the parent's only if that was still alive after it was opened.
    if is_parent(parent) {
        let mut watched = [PollFd::new(&handle, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, None)).ok()?;
    }
    Some(())
}
