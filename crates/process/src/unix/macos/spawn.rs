//! Starts a process.
//!
//! `posix_spawn` can set neither a umask, a limit nor a controlling terminal, so this forks.

use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};

use super::kernel::descriptor_bound;
use super::pipe;
use crate::unix::descriptors::JOB_OPEN_FILES;
use crate::unix::{Child, Spawn, SpawnError};

const LAST_SIGNAL: c_int = 31;

/// The step at which the child failed, as it reports it.
const PREPARE: c_int = 0;
const DIRECTORY: c_int = 1;
const PROGRAM: c_int = 2;

/// All that the child reads, made beforehand: it may not allocate, lock or unwind.
struct Plan<'a> {
    spawn: &'a Spawn<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    open_files: Option<libc::rlimit>,
    /// Where the child tells of a failure. An exec closes it.
    report: c_int,
}

/// macOS has no supported call with which a child could confine itself.
pub fn write_rules(_: &[std::path::PathBuf]) -> io::Result<std::os::fd::OwnedFd> {
    let cause = "that takes Linux's Landlock: wrap jobs in sandbox-exec instead";
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

pub fn spawn(spawn: &Spawn<'_>) -> Result<Child, SpawnError> {
    if spawn.tag.is_some() || !spawn.rules.is_empty() {
        return Err(SpawnError::Process(io::ErrorKind::Unsupported.into()));
    }
    let (reader, writer) = pipe().map_err(SpawnError::Process)?;
    // A host without stdio hands out 0 to 2 for other things, and the child overwrites those.
    let report = rustix::io::fcntl_dupfd_cloexec(writer, 3)
        .map_err(|error| SpawnError::Process(error.into()))?;
    let pointers =
        |words: &[CString]| words.iter().map(|word| word.as_ptr()).chain([null()]).collect();
    let raw = |limit: Option<u64>| limit.unwrap_or(libc::RLIM_INFINITY);
    let child = fork(&Plan {
        spawn,
        argv: pointers(&spawn.argv),
        env: pointers(&spawn.env),
        open_files: JOB_OPEN_FILES
            .get()
            .map(|l| libc::rlimit { rlim_cur: raw(l.current), rlim_max: raw(l.maximum) }),
        report: report.as_raw_fd(),
    })
    .map_err(SpawnError::Process)?;
    drop(report);

    let mut failure = [[0; size_of::<c_int>()]; 2];
    if File::from(reader).read_exact(failure.as_flattened_mut()).is_err() {
        return Ok(child);
    }
    child.block_until_exit();
    let [step, code] = failure.map(c_int::from_ne_bytes);
    let error = io::Error::from_raw_os_error(code);
    Err(match step {
        DIRECTORY => SpawnError::Directory(error),
        PROGRAM => SpawnError::Program(error),
        _ => SpawnError::Process(error),
    })
}

fn fork(plan: &Plan<'_>) -> io::Result<Child> {
    // SAFETY: the child makes only plain system calls and never returns. Signals are blocked, so no
    // handler of the host runs in it before it has reset them all. The mask is this thread's own.
    unsafe {
        let (mut all, mut old): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let pid = libc::fork();
        if pid == 0 {
            let failure = exec(plan);
            libc::write(plan.report, failure.as_ptr().cast(), size_of_val(&failure));
            libc::_exit(127);
        }
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, null_mut());
        u32::try_from(pid).map(Child::new).map_err(|_| error)
    }
}

/// Returns only on failure, with the step and the error.
///
/// # Safety
///
/// Call it only in the child of a fork.
unsafe fn exec(plan: &Plan<'_>) -> [c_int; 2] {
    let spawn = plan.spawn;
    // SAFETY: every pointer is to a local or into the plan, whose lists end with a null.
    unsafe {
        for signal in 1..=LAST_SIGNAL {
            libc::signal(signal, libc::SIG_DFL);
        }
        let stdio = spawn.stdio.map(|fd| match fd.as_raw_fd() {
            low @ 0..3 => libc::fcntl(low, libc::F_DUPFD_CLOEXEC, 3),
            fd => fd,
        });
        if libc::setsid() < 0
            || (0..3).zip(stdio).any(|(to, from)| libc::dup2(from, to) < 0)
            || (spawn.terminal && libc::ioctl(0, libc::TIOCSCTTY.into(), 0_usize) < 0)
        {
            return [PREPARE, errno()];
        }
        // There is no `close_range`, and the limit on descriptors can be a million.
        let bound = descriptor_bound(std::process::id()).unwrap_or_else(|| libc::getdtablesize());
        for fd in (3..bound).filter(|fd| *fd != plan.report) {
            libc::close(fd);
        }
        if let Some(limit) = &plan.open_files {
            libc::setrlimit(libc::RLIMIT_NOFILE, limit);
        }
        if let Some(mask) = spawn.umask {
            libc::umask(mask as libc::mode_t);
        }
        if spawn.cwd.as_ref().is_some_and(|cwd| libc::chdir(cwd.as_ptr()) < 0) {
            return [DIRECTORY, errno()];
        }
        libc::sigprocmask(libc::SIG_SETMASK, &0, null_mut());

        let mut failure = libc::ENOENT;
        for program in &spawn.programs {
            libc::execve(program.as_ptr(), plan.argv.as_ptr(), plan.env.as_ptr());
            match errno() {
                libc::ENOENT | libc::ENOTDIR => {}
                libc::EACCES => failure = libc::EACCES,
                other => return [PROGRAM, other],
            }
        }
        [PROGRAM, failure]
    }
}

fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL)
}
