//! Starts a process without copying the host.
//!
//! The tag, the session and the terminal must be set between fork and exec. `posix_spawn` has no
//! hook for that, and a hook in `std` forces a full fork, whose cost grows with the host's memory.
//! So this does what `posix_spawn` does inside: a clone that borrows the host's memory until exec.

use std::ffi::{CString, c_char, c_int, c_void};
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
use crate::unix::descriptors::JOB_OPEN_FILES;
use crate::unix::{Child, Spawn, SpawnError};

/// With descriptors above this, copying the whole table costs more than the detour around it.
const MANY_DESCRIPTORS: c_int = 256;

/// Three low descriptors to pass a child's stdio through, and `/dev/null` to park them on.
static LOW_SLOTS: Mutex<Option<([OwnedFd; 3], OwnedFd)>> = Mutex::new(None);
static CAN_UNSHARE: AtomicBool = AtomicBool::new(true);

#[derive(Clone, Copy)]
enum Step {
    Unshare,
    Prepare,
    Directory,
    Program,
}

/// All that the child reads, made beforehand: it may not allocate, lock or unwind.
struct Plan<'a> {
    spawn: &'a Spawn<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    stdio: [c_int; 3],
    /// The child starts out on the host's descriptor table, and copies only the part below this.
    unshare_from: Option<c_int>,
    locks: libc::rlimit,
    open_files: Option<libc::rlimit>,
    failure: Option<(Step, c_int)>,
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
                Some(Err((Step::Unshare, _))) | None => CAN_UNSHARE.store(false, Ordering::Relaxed),
                Some(result) => return result.map_err(explain),
            }
        }
    }
    clone(spawn, stdio, None).map_err(explain)
}

fn open_slots() -> io::Result<([OwnedFd; 3], OwnedFd)> {
    let null = OwnedFd::from(std::fs::File::open("/dev/null")?);
    Ok(([null.try_clone()?, null.try_clone()?, null.try_clone()?], null))
}

fn explain((step, code): (Step, c_int)) -> SpawnError {
    let error = io::Error::from_raw_os_error(code);
    match step {
        Step::Unshare | Step::Prepare => SpawnError::Process(error),
        Step::Directory => SpawnError::Directory(error),
        Step::Program => SpawnError::Program(error),
    }
}

fn clone(
    spawn: &Spawn<'_>,
    stdio: [c_int; 3],
    unshare_from: Option<c_int>,
) -> Result<Child, (Step, c_int)> {
    let pointers =
        |words: &[CString]| words.iter().map(|word| word.as_ptr()).chain([null()]).collect();
    let raw = |limit: Option<u64>| limit.map_or(libc::RLIM_INFINITY, |value| value as libc::rlim_t);
    let hard = raw(rustix::process::getrlimit(Resource::Locks).maximum);
    let mut plan = Plan {
        spawn,
        argv: pointers(&spawn.argv),
        env: pointers(&spawn.env),
        stdio,
        unshare_from,
        locks: libc::rlimit { rlim_cur: raw(spawn.tag).min(hard), rlim_max: hard },
        open_files: JOB_OPEN_FILES
            .get()
            .map(|l| libc::rlimit { rlim_cur: raw(l.current), rlim_max: raw(l.maximum) }),
        failure: None,
    };
    let stack = Stack::take().map_err(|error| (Step::Prepare, error.raw_os_error()))?;
    let files = if unshare_from.is_some() { libc::CLONE_FILES } else { 0 };
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD | files;

    // SAFETY: CLONE_VFORK suspends this thread until the child has called exec or exited, so the
    // plan and the stack outlive the child's use of them, and nothing else touches them. Signals
    // are blocked, so no handler of the host runs in the child before it has reset them all.
    let (pid, code) = unsafe {
        let (mut all, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let pid = libc::clone(run_child, stack.top(), flags, (&raw mut plan).cast());
        let code = errno();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, null_mut());
        (pid, code)
    };
    stack.give_back();
    let child = Child::new(u32::try_from(pid).map_err(|_| (Step::Prepare, code))?);
    super::adoption::note_spawn();
    match plan.failure {
        None => Ok(child),
        Some(failure) => {
            child.block_until_exit();
            Err(failure)
        }
    }
}

extern "C" fn run_child(plan: *mut c_void) -> c_int {
    // SAFETY: `clone` above passes its plan, and sleeps until this is done with it.
    unsafe {
        let plan = &mut *plan.cast::<Plan<'_>>();
        plan.failure = Some(exec(plan));
        libc::_exit(127)
    }
}

/// Returns only on failure.
///
/// # Safety
///
/// Call it only in the child of `clone`. It makes plain system calls on data of the plan.
unsafe fn exec(plan: &Plan<'_>) -> (Step, c_int) {
    let spawn = plan.spawn;
    // SAFETY: every pointer is to a local or into the plan, whose lists end with a null.
    unsafe {
        // These come first: until it has its own descriptors, the child holds the watchdog's socket
        // open, so a sweep cannot begin before the child can be found.
        if libc::setsid() < 0
            || (libc::setrlimit(libc::RLIMIT_LOCKS, &plan.locks) < 0 && spawn.tag.is_some())
        {
            return (Step::Prepare, errno());
        }
        // Landlock takes a promise that no setuid program will gain the child anything.
        for rules in spawn.rules {
            if libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) != 0
            {
                return (Step::Prepare, errno());
            }
        }
        if let Some(from) = plan.unshare_from
            && libc::syscall(libc::SYS_close_range, from, u32::MAX, libc::CLOSE_RANGE_UNSHARE) != 0
        {
            return (Step::Unshare, errno());
        }
        // All zero is SIG_DFL. The raw call also reaches the two signals that libc keeps to itself.
        let default = [0_usize; 8];
        for signal in 1..=64 {
            libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), null::<c_void>(), 8);
        }
        // A host without stdio hands out 0 to 2 for other things, which must not be overwritten.
        let stdio = plan
            .stdio
            .map(|fd| if fd < 3 { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } else { fd });
        if (0..3).zip(stdio).any(|(to, from)| libc::dup2(from, to) < 0)
            || (spawn.terminal && libc::ioctl(0, libc::TIOCSCTTY, 0) < 0)
        {
            return (Step::Prepare, errno());
        }
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0
            && let Err(error) = close_one_by_one()
        {
            return (Step::Prepare, error.raw_os_error());
        }
        if let Some(limit) = &plan.open_files {
            libc::setrlimit(libc::RLIMIT_NOFILE, limit);
        }
        if let Some(mask) = spawn.umask {
            libc::umask(mask);
        }
        if spawn.cwd.as_ref().is_some_and(|cwd| libc::chdir(cwd.as_ptr()) < 0) {
            return (Step::Directory, errno());
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());

        let mut failure = libc::ENOENT;
        for program in &spawn.programs {
            libc::execve(program.as_ptr(), plan.argv.as_ptr(), plan.env.as_ptr());
            match errno() {
                libc::ENOENT | libc::ENOTDIR => {}
                libc::EACCES => failure = libc::EACCES,
                other => return (Step::Program, other),
            }
        }
        (Step::Program, failure)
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

fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL)
}
