//! Starts a process.
//!
//! `posix_spawn` can set neither a umask, a limit nor a controlling terminal, so this forks.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use super::kernel::descriptor_bound;
use super::pipe;
use crate::unix::Child;
use crate::unix::spawning::{Plan, Spawn, SpawnError, Step};

const LAST_SIGNAL: c_int = 31;

/// macOS has no supported call with which a child could confine itself.
pub fn write_rules(_: &[std::path::PathBuf]) -> io::Result<std::os::fd::OwnedFd> {
    let cause = "that takes Linux's Landlock: wrap jobs in sandbox-exec instead";
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

pub fn spawn(spawn: &Spawn<'_>) -> Result<Child, SpawnError> {
    let unprepared = |error| SpawnError(Step::Prepare, error);
    if spawn.tag.is_some() || !spawn.rules.is_empty() {
        return Err(unprepared(io::ErrorKind::Unsupported.into()));
    }
    let (reader, writer) = pipe().map_err(unprepared)?;
    // A host without stdio hands out 0 to 2 for other things, and the child overwrites those.
    let report = rustix::io::fcntl_dupfd_cloexec(writer, 3).map_err(|it| unprepared(it.into()))?;
    let child = fork(&Plan::new(spawn), report.as_raw_fd()).map_err(unprepared)?;
    drop(report);

    let mut failure = [[0; size_of::<c_int>()]; 2];
    if File::from(reader).read_exact(failure.as_flattened_mut()).is_err() {
        return Ok(child);
    }
    child.block_until_exit();
    let [step, code] = failure.map(c_int::from_ne_bytes);
    let step = [Step::Directory, Step::Program].into_iter().find(|it| *it as c_int == step);
    Err(SpawnError(step.unwrap_or(Step::Prepare), io::Error::from_raw_os_error(code)))
}

/// The child writes the step and the code of a failure to `report`. An exec closes that.
fn fork(plan: &Plan<'_>, report: c_int) -> io::Result<Child> {
    // SAFETY: the child makes only plain system calls and never returns. Signals are blocked, so no
    // handler of the host runs in it before it has reset them all. The mask is this thread's own.
    unsafe {
        let (mut all, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let pid = libc::fork();
        if pid == 0 {
            let SpawnError(step, error) = exec(plan, report);
            let failure = [step as c_int, error.raw_os_error().unwrap_or(libc::EINVAL)];
            libc::write(report, failure.as_ptr().cast(), size_of_val(&failure));
            libc::_exit(127);
        }
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, null_mut());
        u32::try_from(pid).map(Child::new).map_err(|_| error)
    }
}

/// Returns only on failure.
///
/// # Safety
///
/// Call it only in the child of a fork.
unsafe fn exec(plan: &Plan<'_>, report: c_int) -> SpawnError {
    // SAFETY: this is the child, and these calls take no pointer.
    unsafe {
        for signal in 1..=LAST_SIGNAL {
            libc::signal(signal, libc::SIG_DFL);
        }
        if libc::setsid() < 0 || !plan.take_stdio(plan.spawn.stdio.map(|fd| fd.as_raw_fd())) {
            return Step::Prepare.failed();
        }
        // There is no `close_range`, and the limit on descriptors can be a million.
        let bound = descriptor_bound(std::process::id()).unwrap_or_else(|| libc::getdtablesize());
        for fd in (3..bound).filter(|fd| *fd != report) {
            libc::close(fd);
        }
        plan.exec()
    }
}
