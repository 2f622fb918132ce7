//! A process that this one started. It is reaped by its own pid only, and only when asked.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use jobwarden_core::{Exit, Signal};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitIdStatus};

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
        self.exit_unless(&mut locked(&self.reaped))
    }

    /// Once the pid has been given up, by us or by the host, it may be another child's.
    fn exit_unless(&self, reaped: &mut bool) -> io::Result<Option<Exit>> {
        if *reaped {
            return Err(io::Error::from_raw_os_error(libc::ECHILD));
        }
        let status = peek(self.pid, WaitIdOptions::NOHANG).inspect_err(|_| self.give_up(reaped))?;
        Ok(status.and_then(exit_in))
    }

    /// Blocks until it has ended, leaving it a zombie.
    pub fn block_until_exit(&self) {
        let _ = rustix::io::retry_on_intr(|| peek(self.pid, WaitIdOptions::empty()));
    }

    pub fn is_unreaped(&self) -> bool {
        self.exit().is_ok()
    }

    /// Signals its group, unless the group's id could by now be a stranger's. Says if it did.
    pub fn signal_group(&self, signal: Signal) -> bool {
        let mut reaped = locked(&self.reaped);
        // SAFETY: `killpg` takes no pointer. The pid is that of our own child, so above 1.
        self.exit_unless(&mut reaped).is_ok()
            && unsafe { libc::killpg(self.pid as i32, signal.number().into()) } == 0
    }

    /// Reaps it if it has ended, and gives the CPU time of it and of all that it waited for.
    pub fn reap(&self) -> Option<Duration> {
        let mut reaped = locked(&self.reaped);
        if *reaped {
            return None;
        }
        let (result, cpu) = wait(self.pid, libc::WNOHANG);
        if result != 0 {
            self.give_up(&mut reaped);
        }
        (result > 0).then_some(cpu)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.reap();
        if !*locked(&self.reaped) {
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

/// Asks whether a child has ended, or done what `also` names, and leaves it unreaped.
pub(super) fn peek(pid: u32, also: WaitIdOptions) -> rustix::io::Result<Option<WaitIdStatus>> {
    let pid = Pid::from_raw(pid as i32).ok_or(rustix::io::Errno::CHILD)?;
    rustix::process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | also)
}

pub(super) fn exit_in(status: WaitIdStatus) -> Option<Exit> {
    let signal = status.terminating_signal().map(|signal| Signal::from_number(signal as u8));
    // macOS gives all 32 bits of the argument of `exit`, where a shell and Linux give the last 8.
    signal.map(Exit::Signal).or(status.exit_status().map(|code| Exit::Code(code & 0xff)))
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
