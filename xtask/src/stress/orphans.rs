//! Makes this process the parent of whatever its hosts leave, however it hides.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

/// From now on orphans are this process's children, and a thread reaps every child that ends.
pub fn adopt() -> Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    std::thread::spawn(|| {
        loop {
            if rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED).is_err() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    });
    Ok(())
}

/// Whether this process has no child at all, not even a zombie.
pub fn is_childless() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    rustix::process::waitid(WaitId::All, peek).is_err_and(|error| error == rustix::io::Errno::CHILD)
}

pub fn await_none() -> Result<()> {
    super::until("no process is left", || Ok(is_childless()))
        .with_context(|| format!("these survive: {:?}", children().collect::<Vec<_>>()))
}

/// Ends all that descends from this process, a generation at a time.
pub fn end_all() {
    let _ = super::until("the survivors have been killed", || {
        for pid in children().filter_map(Pid::from_raw) {
            // Asked again once it is held, as the pid may have been reaped and reused.
            if let Ok(held) = rustix::process::pidfd_open(pid, PidfdFlags::empty())
                && is_child(&pid.as_raw_pid())
            {
                let _ = rustix::process::pidfd_send_signal(held, Signal::KILL);
            }
        }
        Ok(is_childless())
    });
}

fn children() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_child)
}

pub fn is_child(pid: &i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let parent =
        stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(1)?.parse().ok());
    parent == Some(std::process::id())
}
