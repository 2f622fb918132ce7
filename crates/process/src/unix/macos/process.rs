//! Signals and awaits single processes, known by pid and start time.

use std::fs::{self, OpenOptions};
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::ptr::{null, null_mut};
use std::time::SystemTime;

use jobwarden_core::{Containment, Signal};

use super::arguments::ArgumentReader;
use super::entry::Entry;
use super::kernel;
use crate::unix::{Identity, WATCHDOG_NAME};

/// macOS has no inherited limit that it leaves unenforced, and so no place for a tag.
pub fn containment() -> Containment {
    Containment::Marker
}

/// What tells this boot from every other.
pub fn process_space() -> Option<Vec<u128>> {
    let text = kernel::sysctl_text(c"kern.bootsessionuuid").unwrap_or_default();
    Some(vec![uuid::Uuid::try_parse(&text).ok()?.as_u128()])
}

/// When the process with this pid started, or `None` if it has ended. It is an error if there is
/// one that cannot be looked at.
pub fn start_of(pid: u32) -> std::io::Result<Option<u64>> {
    match Entry::of(pid) {
        Some(entry) => Ok(entry.is_alive().then_some(entry.id.start)),
        None if crate::unix::process_exists(pid) => Err(std::io::ErrorKind::Other.into()),
        None => Ok(None),
    }
}

/// Whether the watchdog of the system with this prefix lives, and is not suspended.
pub fn has_watchdog(prefix: u64) -> bool {
    let (prefix, mut reader) = (prefix.to_string(), ArgumentReader::new());
    // They follow `sh -c SCRIPT`.
    let arguments = [WATCHDOG_NAME.as_bytes(), prefix.as_bytes()];
    Entry::all().unwrap_or_default().iter().any(|entry| {
        !entry.is_stopped() && reader.arguments(entry.id.pid).skip(3).take(2).eq(arguments)
    })
}

/// The bounds of the start time that a process born now would have.
pub fn start_if_born_now() -> RangeInclusive<u64> {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64);
    now..=now
}

/// This process's umask, read off a new file. The system call cannot read it without changing it
/// for every thread.
pub fn umask() -> Option<u32> {
    let path = std::env::temp_dir().join(format!("jobwarden-{}", uuid::Uuid::now_v7().simple()));
    let file = OpenOptions::new().write(true).create_new(true).mode(0o777).open(&path).ok()?;
    let _ = fs::remove_file(&path);
    Some(!file.metadata().ok()?.permissions().mode() & 0o777)
}

/// A descriptor that becomes readable when the process ends. With a `start`, only for the process
/// that began then. `None` if it is gone or going, or the kernel has no descriptor to give.
///
/// The notice comes a moment before `waitid` knows of the end.
pub fn exit_notice(pid: u32, start: Option<u64>) -> Option<OwnedFd> {
    // A queue is readable while it holds an event, and nothing takes this one out.
    let queue = rustix::event::kqueue::kqueue().ok()?;
    let exit = libc::kevent {
        ident: pid as usize,
        filter: libc::EVFILT_PROC,
        flags: libc::EV_ADD,
        fflags: libc::NOTE_EXIT,
        data: 0,
        udata: null_mut(),
    };
    // SAFETY: the call reads one local event. With no room for results it returns at once.
    let added = unsafe { libc::kevent(queue.as_raw_fd(), &exit, 1, null_mut(), 0, null()) } == 0;
    let is_same = |start| Entry::of(pid).is_some_and(|entry| entry.id.start == start);
    (added && start.is_none_or(is_same)).then_some(queue)
}

/// Signals a process, if it is still that process.
///
/// There is no pidfd. To hit a stranger, the process would have to end and the kernel, which issues
/// pids in order, come round to its pid, both between these two calls.
pub fn signal_process(process: Identity, _tag: u64, signal: Signal) {
    if let Ok(pid @ 2..) = i32::try_from(process.pid)
        && Entry::of_live(process).is_some()
    {
        // SAFETY: `kill` takes no pointer, and a pid above 1 names one process.
        unsafe { libc::kill(pid, signal.number().into()) };
    }
}
