//! What Linux and macOS do alike to start a process. Each makes the child in its own way.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{null, null_mut};

use super::descriptors::JOB_OPEN_FILES;

/// A process to start, as the leader of a new session.
#[derive(Debug)]
pub struct Spawn<'a> {
    /// The paths to try, in order.
    pub programs: Vec<CString>,
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    pub cwd: Option<CString>,
    pub stdio: [BorrowedFd<'a>; 3],
    /// Make its stdin its controlling terminal.
    pub terminal: bool,
    /// `None` sheds any tag that this process inherited.
    pub tag: Option<u64>,
    pub umask: Option<u32>,
    /// What it may write to, from `write_rules`. All of them apply.
    pub rules: &'a [OwnedFd],
}

/// Where a spawn went wrong, and why.
#[derive(Debug)]
pub struct SpawnError(pub Step, pub io::Error);

#[derive(Debug, Clone, Copy)]
pub enum Step {
    /// On Linux, leaving the host's table of descriptors.
    Unshare,
    Prepare,
    Directory,
    Program,
}

impl Step {
    /// Blames this step for the last system call's failure. It does not allocate.
    pub(super) fn failed(self) -> SpawnError {
        SpawnError(self, io::Error::last_os_error())
    }
}

/// All that the child reads, made beforehand: it may not allocate, lock or unwind.
pub(super) struct Plan<'a> {
    pub spawn: &'a Spawn<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    open_files: Option<libc::rlimit>,
}

pub(super) fn raw_limit(limit: Option<u64>) -> libc::rlim_t {
    limit.map_or(libc::RLIM_INFINITY, |value| value as libc::rlim_t)
}

impl<'a> Plan<'a> {
    pub fn new(spawn: &'a Spawn<'a>) -> Self {
        let pointers =
            |words: &[CString]| words.iter().map(|word| word.as_ptr()).chain([null()]).collect();
        let open_files = JOB_OPEN_FILES.get().map(|limit| libc::rlimit {
            rlim_cur: raw_limit(limit.current),
            rlim_max: raw_limit(limit.maximum),
        });
        Self { spawn, argv: pointers(&spawn.argv), env: pointers(&spawn.env), open_files }
    }

    /// Makes these descriptors the child's stdio, and says whether that worked.
    ///
    /// # Safety
    ///
    /// Call it only in the child, once that has a session and a descriptor table of its own.
    pub unsafe fn take_stdio(&self, stdio: [c_int; 3]) -> bool {
        // SAFETY: these calls take no pointer, and nothing in the child owns 0 to 2.
        unsafe {
            // A host without stdio hands out 0 to 2 for other things, which must not be overwritten.
            let stdio =
                stdio.map(|fd| if fd < 3 { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) } else { fd });
            (0..3).zip(stdio).all(|(to, from)| libc::dup2(from, to) >= 0)
                && (!self.spawn.terminal || libc::ioctl(0, libc::TIOCSCTTY as _, 0_usize) >= 0)
        }
    }

    /// The child's last steps. It returns only on failure.
    ///
    /// # Safety
    ///
    /// Call it only in the child, once that has reset the host's handlers of signals.
    pub unsafe fn exec(&self) -> SpawnError {
        // SAFETY: every pointer is to a local or into the plan, whose lists end with a null.
        unsafe {
            if let Some(limit) = &self.open_files {
                libc::setrlimit(libc::RLIMIT_NOFILE, limit);
            }
            if let Some(mask) = self.spawn.umask {
                libc::umask(mask as libc::mode_t);
            }
            if self.spawn.cwd.as_ref().is_some_and(|cwd| libc::chdir(cwd.as_ptr()) < 0) {
                return Step::Directory.failed();
            }
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());

            let mut failure = libc::ENOENT;
            for program in &self.spawn.programs {
                libc::execve(program.as_ptr(), self.argv.as_ptr(), self.env.as_ptr());
                match io::Error::last_os_error().raw_os_error() {
                    Some(libc::ENOENT | libc::ENOTDIR) => {}
                    Some(libc::EACCES) => failure = libc::EACCES,
                    _ => return Step::Program.failed(),
                }
            }
            SpawnError(Step::Program, io::Error::from_raw_os_error(failure))
        }
    }
}
