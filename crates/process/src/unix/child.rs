//! A process that this one started. It is reaped by its own pid only, and only when asked.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jobwarden_core::{Exit, Signal};

use crate::pool::locked;

/// The pids of the children that only their [`Child`] may reap.
static UNREAPED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// A child, which leads its own session and process group.
#[derive(Debug)]
pub struct Child {
    pid: u32,
    reaped: Mutex<bool>,
}

impl Child {
    pub(super) fn new(pid: u32) -> Self {
        locked(&UNREAPED).insert(pid);
        Self { pid, reaped: Mutex::new(false) }
    }

    /// Whether there is one with this pid that has not been reaped.
    #[cfg(target_os = "linux")]
    pub(super) fn exists(pid: u32) -> bool {
        locked(&UNREAPED).contains(&pid)
    }

    fn give_up(&self, reaped: &mut bool) {
        *reaped = true;
        locked(&UNREAPED).remove(&self.pid);
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// How it ended, leaving it a zombie. Fails if the host has reaped it behind our back.
    pub fn exit(&self) -> io::Result<Option<Exit>> {
        self.exit_unless(&mut self.lock())
    }

    /// Once the pid has been given up, by us or by the host, it may be another child's.
    fn exit_unless(&self, reaped: &mut bool) -> io::Result<Option<Exit>> {
        if *reaped {
            return Err(io::Error::from_raw_os_error(libc::ECHILD));
        }
        peek(self.pid, libc::WNOHANG).inspect_err(|_| self.give_up(reaped))
    }

    /// Blocks until it has ended, leaving it a zombie.
    pub fn block_until_exit(&self) {
        while peek(self.pid, 0).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    }

    pub fn is_unreaped(&self) -> bool {
        self.exit().is_ok()
    }

    /// Signals its group, unless the group's id could by now be a stranger's. Says if it did.
    pub fn signal_group(&self, signal: Signal) -> bool {
        let mut reaped = self.lock();
        // SAFETY: `killpg` takes no pointer. The pid is that of our own child, so above 1.
        self.exit_unless(&mut reaped).is_ok()
            && unsafe { libc::killpg(self.pid as i32, signal.number().into()) } == 0
    }

    /// Reaps it if it has ended, and gives the CPU time of it and of all that it waited for.
    pub fn reap(&self) -> Option<Duration> {
        let mut reaped = self.lock();
        if *reaped {
            return None;
        }
        let (result, cpu) = wait(self.pid, libc::WNOHANG);
        if result != 0 {
            self.give_up(&mut reaped);
        }
        (result > 0).then_some(cpu)
    }

    fn lock(&self) -> MutexGuard<'_, bool> {
        self.reaped.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.reap();
        if !*self.lock() {
            // It would not die. It must still not stay a zombie when it does.
            let pid = self.pid;
            let waiter =
                std::thread::Builder::new().name("jobwarden-reap".into()).stack_size(64 << 10);
            let _ = waiter.spawn(move || {
                wait(pid, 0);
                locked(&UNREAPED).remove(&pid);
            });
        }
    }
}

fn peek(pid: u32, flags: i32) -> io::Result<Option<Exit>> {
    // SAFETY: `siginfo_t` is plain data. `waitid` fills it, and leaves its pid zero if nothing ended.
    let (code, found, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        if libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT | flags) != 0 {
            return Err(io::Error::last_os_error());
        }
        (info.si_code, info.si_pid(), info.si_status())
    };
    Ok(match code {
        _ if found == 0 => None,
        libc::CLD_EXITED => Some(Exit::Code(status)),
        libc::CLD_KILLED | libc::CLD_DUMPED => {
            Some(Exit::Signal(Signal::from_number(status as u8)))
        }
        _ => None,
    })
}

fn wait(pid: u32, flags: i32) -> (i32, Duration) {
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    loop {
        // SAFETY: `rusage` is plain data, and both pointers are to locals.
        let (result, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(pid as i32, &mut 0, flags, &mut usage), usage)
        };
        if result >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return (result, time(usage.ru_utime) + time(usage.ru_stime));
        }
    }
}
