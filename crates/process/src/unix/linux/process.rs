//! Signals and awaits single processes, by pidfd so that a reused pid is never hit.

use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::time::Duration;

use jobwarden_core::{Containment, Signal};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource};
use rustix::time::ClockId;

use super::gvisor;
use super::stat::{Stat, tag_of};
use super::table::UNKNOWN_START;
use crate::unix::Identity;

/// The strongest containment that this process can give its jobs.
pub fn containment() -> Containment {
    let limit = rustix::process::getrlimit(Resource::Locks);
    let roomy = limit.maximum.is_none_or(|hard| hard >= i64::MAX as u64);
    // A sandbox can show the limit and still refuse to set it, even to what it is.
    let can_tag = roomy
        && size_of::<libc::rlim_t>() == 8
        && !gvisor::is_the_kernel()
        && rustix::process::setrlimit(Resource::Locks, limit).is_ok();
    if can_tag { Containment::Tag } else { Containment::Marker }
}

/// The bounds of the start time that a process born now would have.
pub fn start_if_born_now() -> RangeInclusive<u64> {
    let (now, rate) =
        (rustix::time::clock_gettime(ClockId::Boottime), super::units::ticks_per_second());
    let ticks = now.tv_sec as u64 * rate + now.tv_nsec as u64 * rate / 1_000_000_000;
    if gvisor::is_the_kernel() {
        let rounded = gvisor::uptime().unwrap_or(ticks);
        return rounded.saturating_sub(1)..=rounded;
    }
    ticks..=ticks
}

/// The CPU time of a process, which may be a zombie, and of the children that it waited for.
pub fn cpu_of(pid: u32) -> Option<Duration> {
    Some(Stat::of(pid).ok()?.member.cpu)
}

/// This process's umask. The system call cannot read it without changing it for every thread.
pub fn umask() -> Option<u32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u32::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Umask:"))?.trim(), 8).ok()
}

fn pidfd(pid: u32) -> Result<OwnedFd, Errno> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

/// A descriptor that becomes readable when the process ends. With a `start`, only for the process
/// that began then. `None` if it is gone, or the kernel has no descriptor to give.
pub fn exit_notice(pid: u32, start: Option<u64>) -> Option<OwnedFd> {
    let fd = pidfd(pid).ok()?;
    start
        .is_none_or(|start| Stat::of(pid).is_ok_and(|stat| stat.member.id.start == start))
        .then_some(fd)
}

/// Signals a process of the job with this tag, if it is still that process.
pub fn signal_process(process: Identity, tag: u64, signal: Signal) {
    // SAFETY: a job's signals are the standard ones or a caller's own choice, and go to another
    // process, so they cannot upset this one's libc.
    let signal =
        unsafe { rustix::process::Signal::from_raw_unchecked(signal.number().max(1).into()) };
    let fd = pidfd(process.pid);
    let is_same = match Stat::of(process.pid) {
        Ok(stat) if process.start != UNKNOWN_START => stat.member.id == process,
        // Out of descriptors. The tag needs none.
        _ => tag_of(process.pid) == Some(tag),
    };
    let _ = match (fd, Pid::from_raw(process.pid as i32)) {
        (Ok(fd), _) if is_same => rustix::process::pidfd_send_signal(fd, signal),
        (Err(error), Some(pid)) if is_same && error != Errno::SRCH => {
            rustix::process::kill_process(pid, signal)
        }
        _ => Ok(()),
    };
}
