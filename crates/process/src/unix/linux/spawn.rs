//! Starts a process without copying the host.
//!
//! The tag, the session and the terminal must be set between fork and exec. `posix_spawn` has no
//! hook for that, and a hook in `std` forces a full fork, whose cost grows with the host's memory.
//! So this does what `posix_spawn` does inside: a clone that borrows the host's memory until exec.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::DupFlags;
use rustix::process::Resource;

use super::stack::Stack;
use crate::unix::Child;
use crate::unix::spawning::{Plan, Spawn, SpawnError, Step, raw_limit};

/// With descriptors above this, copying the whole table costs more than the detour around it.
const MANY_DESCRIPTORS: c_int = 256;

/// Three low descriptors to pass a child's stdio through, and `/dev/null` to park them on.
static LOW_SLOTS: Mutex<Option<([OwnedFd; 3], OwnedFd)>> = Mutex::new(None);
static CAN_UNSHARE: AtomicBool = AtomicBool::new(true);

/// What the host and the child share until exec.
struct Shared<'a> {
    plan: Plan<'a>,
    stdio: [c_int; 3],
    /// The child starts out on the host's descriptor table, and copies only the part below this.
    unshare_from: Option<c_int>,
    locks: libc::rlimit,
    failure: Option<SpawnError>,
}

pub fn spawn(spawn: &Spawn<'_>) -> Result<Child, SpawnError> {
    let stdio = spawn.stdio.map(|fd| fd.as_raw_fd());
    if let Ok(mut slots) = LOW_SLOTS.try_lock() {
        if slots.is_none() {
            *slots = open_slots().ok();
        }
        let crowded = stdio.iter().any(|fd| *fd > MANY_DESCRIPTORS);
        if let Some((slots, null)) =
            slots.as_mut().filter(|_| crowded && CAN_UNSHARE.load(Ordering::Relaxed))
        {
            let mut pairs = spawn.stdio.iter().zip(slots.iter_mut());
            let filled =
                pairs.all(|(fd, slot)| rustix::io::dup3(fd, slot, DupFlags::CLOEXEC).is_ok());
            let low = slots.each_ref().map(AsRawFd::as_raw_fd);
            let result = filled.then(|| clone(spawn, low, low.into_iter().max().map(|fd| fd + 1)));
            for slot in slots {
                let _ = rustix::io::dup3(&*null, slot, DupFlags::CLOEXEC);
            }
            match result {
                Some(Err(SpawnError(Step::Unshare, _))) | None => {
                    CAN_UNSHARE.store(false, Ordering::Relaxed)
                }
                Some(result) => return result,
            }
        }
    }
    clone(spawn, stdio, None)
}

fn open_slots() -> io::Result<([OwnedFd; 3], OwnedFd)> {
    let null = OwnedFd::from(std::fs::File::open("/dev/null")?);
    Ok(([null.try_clone()?, null.try_clone()?, null.try_clone()?], null))
}

fn clone(
    spawn: &Spawn<'_>,
    stdio: [c_int; 3],
    unshare_from: Option<c_int>,
) -> Result<Child, SpawnError> {
    let hard = raw_limit(rustix::process::getrlimit(Resource::Locks).maximum);
    let locks = libc::rlimit { rlim_cur: raw_limit(spawn.tag).min(hard), rlim_max: hard };
    let mut shared = Shared { plan: Plan::new(spawn), stdio, unshare_from, locks, failure: None };
    let stack = Stack::take().map_err(|error| SpawnError(Step::Prepare, error.into()))?;
    let files = if unshare_from.is_some() { libc::CLONE_FILES } else { 0 };
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | files;

    // SAFETY: CLONE_VFORK suspends this thread until the child has called exec or exited, so the
    // plan and the stack outlive the child's use of them, and nothing else touches them. Signals
    // are blocked, so no handler of the host runs in the child before it has reset them all.
    let pid = unsafe {
        let (mut all, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let pid = libc::clone(run_child, stack.top(), flags, (&raw mut shared).cast());
        let pid = u32::try_from(pid).map_err(|_| Step::Prepare.failed());
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, null_mut());
        pid
    };
    stack.give_back();
    let child = Child::new(pid?);
    super::adoption::note_spawn();
    match shared.failure {
        None => Ok(child),
        Some(failure) => {
            child.block_until_exit();
            Err(failure)
        }
    }
}

extern "C" fn run_child(shared: *mut c_void) -> c_int {
    // SAFETY: `clone` above passes what it shares, and sleeps until this is done with it.
    unsafe {
        let shared = &mut *shared.cast::<Shared<'_>>();
        shared.failure = Some(exec(shared));
        libc::_exit(127)
    }
}

/// Returns only on failure.
///
/// # Safety
///
/// Call it only in the child of `clone`. It makes plain system calls on data of the plan.
unsafe fn exec(shared: &Shared<'_>) -> SpawnError {
    let spawn = shared.plan.spawn;
    // SAFETY: this is the child, and every pointer is to a local or into what it shares.
    unsafe {
        // These come first: until it has its own descriptors, the child holds the watchdog's socket
        // open, so a sweep cannot begin before the child can be found.
        if libc::setsid() < 0
            || (libc::setrlimit(libc::RLIMIT_LOCKS, &shared.locks) < 0 && spawn.tag.is_some())
        {
            return Step::Prepare.failed();
        }
        // Landlock takes a promise that no setuid program will gain the child anything.
        for rules in spawn.rules {
            if libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) != 0
            {
                return Step::Prepare.failed();
            }
        }
        if let Some(from) = shared.unshare_from
            && libc::syscall(libc::SYS_close_range, from, u32::MAX, libc::CLOSE_RANGE_UNSHARE) != 0
        {
            return Step::Unshare.failed();
        }
        // All zero is SIG_DFL. The raw call also reaches the two signals that libc keeps to itself.
        let default = [0_usize; 8];
        for signal in 1..=64 {
            libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), null::<c_void>(), 8);
        }
        if !shared.plan.take_stdio(shared.stdio) {
            return Step::Prepare.failed();
        }
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0
            && let Err(error) = close_one_by_one()
        {
            return SpawnError(Step::Prepare, error.into());
        }
        shared.plan.exec()
    }
}

/// Closes all but stdio without `close_range`, which came with Linux 5.9 and which some sandboxes
/// refuse. It does not allocate.
///
/// # Safety
///
/// Call it only in the child of `clone`, once that has a descriptor table of its own.
unsafe fn close_one_by_one() -> rustix::io::Result<()> {
    // SAFETY: nothing in the child uses these descriptors again. The first makes room for the list.
    let close = |fd: c_int| unsafe { libc::syscall(libc::SYS_close, fd) };
    close(3);
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let list = rustix::fs::open(c"/proc/self/fd", flags, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = RawDir::new(&list, &mut buffer);
    while let Some(entry) = entries.next() {
        let number = entry?.file_name().to_str().ok().and_then(|name| name.parse().ok());
        if let Some(fd) = number.filter(|fd| *fd > 2 && *fd != list.as_raw_fd()) {
            close(fd);
        }
    }
    Ok(())
}
