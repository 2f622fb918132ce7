//! Notices the end of the process that started this one.
//!
//! The end of stdin usually says that first. It does not while a fork of the parent holds the pipe.

/// Returns once the parent has ended.
#[cfg(unix)]
pub async fn ended() {
    let parent = rustix::process::getppid();
    #[cfg(target_os = "linux")]
    if let Some(pid) = parent
        && let Ok(handle) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())
        && let Ok(handle) = tokio::io::unix::AsyncFd::new(handle)
        // The handle is the parent's only if that was still alive after it was opened.
        && rustix::process::getppid() == parent
        && handle.readable().await.is_ok()
    {
        return;
    }
    while rustix::process::getppid() == parent {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}

/// Nothing forks on Windows, so the end of stdin is enough.
#[cfg(not(unix))]
pub async fn ended() {
    std::future::pending().await
}
