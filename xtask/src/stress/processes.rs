//! Finds and holds single processes, apart from the product's own ways.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

/// Each process's pid, and the text of one of its files in `/proc`.
pub fn each(file: &str) -> impl Iterator<Item = (i32, String)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, String::from_utf8_lossy(&std::fs::read(entry.path().join(file)).ok()?).into()))
    })
}

/// A process, held by a pidfd so that no other can be mistaken for it.
pub struct Process {
    pub pid: i32,
    fd: OwnedFd,
}

impl Process {
    pub fn of(pid: i32) -> Result<Self> {
        let id = Pid::from_raw(pid).context("zero is no pid")?;
        Ok(Self { pid, fd: rustix::process::pidfd_open(id, PidfdFlags::empty())? })
    }

    /// The watchdog of a living system that has started a job.
    pub fn watchdog(tag_prefix: u64) -> Result<Option<Self>> {
        let arguments = format!("\0jobwarden-watchdog\0{tag_prefix}\0");
        let found: Vec<_> = each("cmdline").filter(|(_, line)| line.contains(&arguments)).collect();
        // There are two for a moment while it starts.
        match found[..] {
            [(pid, _)] if super::orphans::is_child(&pid) => Self::of(pid).map(Some),
            _ => Ok(None),
        }
    }

    pub fn is_alive(&self) -> Result<bool> {
        let mut fds = [PollFd::new(&self.fd, PollFlags::IN)];
        Ok(rustix::event::poll(&mut fds, Some(&Timespec::default()))? == 0)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(rustix::process::pidfd_send_signal(&self.fd, signal)?)
    }

    /// Until its main thread has stopped, another may still answer a call.
    pub fn suspend(&self) -> Result<()> {
        self.signal(Signal::STOP)?;
        let stat = format!("/proc/{}/stat", self.pid);
        super::until("it has stopped", || Ok(std::fs::read_to_string(&stat)?.contains(") T ")))
    }

    pub fn await_end(&self) -> Result<()> {
        super::until("a killed process has died", || Ok(!self.is_alive()?))
    }
}
