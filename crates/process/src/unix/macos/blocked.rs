//! Tells whether a job waits for its input. macOS does not say which call a thread sleeps in.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::entry::Entry;
use super::kernel;
use crate::unix::{Blocked, Member};

/// From `sys/proc_info.h`, with the size of `struct pipe_fdinfo`.
const PROC_PIDFDPIPEINFO: c_int = 6;
const PIPE_INFO_BYTES: usize = 184;
/// From `sys/pipe.h`. A `read` that sleeps sets it and the next write clears it, so it outlasts a
/// read that a signal cut short.
const PIPE_WANTR: u32 = 0x8;

/// One end of a pipe.
struct End {
    handle: u64,
    peer: u64,
    has_reader: bool,
}

impl End {
    fn of(pid: u32, fd: c_int) -> Option<Self> {
        let pipe = kernel::describe::<PIPE_INFO_BYTES>(pid, fd, PROC_PIDFDPIPEINFO)?;
        // `pipe_handle`, `pipe_peerhandle` and `pipe_status`.
        let (handle, peer, status) = (pipe.u64::<160>(), pipe.u64::<168>(), pipe.u32::<176>());
        Some(Self { handle, peer, has_reader: status & PIPE_WANTR != 0 })
    }
}

/// The strongest sign that any of these processes waits for `input`: the host's end of the job's
/// stdin pipe, or the job's side of its terminal.
pub fn blocked_on(members: &[Member], input: BorrowedFd<'_>) -> Blocked {
    let entries = members.iter().filter_map(|member| Entry::of_live(member.id));
    let entries = entries.filter(|entry| !entry.is_stopped());
    match End::of(std::process::id(), input.as_raw_fd()) {
        Some(ours) => on_pipe(entries, &ours),
        None => rustix::fs::fstat(input)
            .map_or(Blocked::No, |terminal| on_terminal(entries, terminal.st_rdev as u32)),
    }
}

fn on_pipe(entries: impl Iterator<Item = Entry>, ours: &End) -> Blocked {
    let theirs = |pid: u32| {
        let pipes = kernel::descriptors(pid, libc::PROX_FDTYPE_PIPE).into_iter();
        let end = pipes.filter_map(|fd| End::of(pid, fd)).find(|end| end.handle == ours.peer)?;
        Some((end.has_reader, works(pid)))
    };
    let holders: Vec<(bool, bool)> = entries.filter_map(|entry| theirs(entry.id.pid)).collect();
    if holders.iter().any(|(has_reader, works)| *has_reader && !works) {
        return Blocked::Reading;
    }
    unless_working(holders.into_iter().map(|(_, works)| works))
}

/// Only the foreground may read a terminal.
fn on_terminal(entries: impl Iterator<Item = Entry>, device: u32) -> Blocked {
    let in_front = |entry: &Entry| entry.terminal == device && entry.group == entry.foreground;
    unless_working(entries.filter(in_front).map(|entry| works(entry.id.pid)))
}

/// A shell sleeps while its command works, so one that works speaks for them all.
fn unless_working(readers: impl Iterator<Item = bool>) -> Blocked {
    if readers.max() == Some(false) { Blocked::Unknown } else { Blocked::No }
}

fn works(pid: u32) -> bool {
    kernel::running_threads(pid).is_some_and(|running| running > 0)
}
