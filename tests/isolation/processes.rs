//! Follows processes by pidfd, apart from the product's own ways of finding them.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use jobwarden::{JobInfo, JobSpec};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

pub use crate::host::{MISBEHAVE, until};

/// Each line is one way out of a job, and prints its pid once it has taken it.
const WAYS_OUT: [&str; 9] = [
    "$M pid sleep &",
    "$M setsid pid sleep &",
    "(env -i $M setsid pid sleep &)",
    "($M setsid retitle undumpable pid sleep &)",
    "($M setsid pid exit-main &)",
    "($M reset-limits retitle pid sleep &)",
    "$M setsid reset-limits retitle pid sleep &",
    "$M setsid reset-limits exec sh -c 'echo $($M sleep >/dev/null & echo $!); exec $M sleep' &",
    "($M setsid ignore TERM pid sleep &)",
];

/// A job that has `$M` for the misbehaving program, and a short grace.
pub fn script(script: &str) -> JobSpec {
    JobSpec::shell(script).env("M", MISBEHAVE).grace(Duration::from_millis(200))
}

/// A job that takes every way out that a tag closes.
pub fn escapers() -> JobSpec {
    script(&format!("{}\necho $$; wait", WAYS_OUT.join("\n")))
}

/// The field of `/proc/PID/stat` that has this number in proc(5).
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.to_owned())
}

/// A process that a test caused. Dropping it ends it, so that a failed test leaves nothing.
#[derive(Debug)]
pub struct Process {
    pub pid: u32,
    fd: OwnedFd,
}

impl Process {
    #[track_caller]
    pub fn of(pid: u32) -> Self {
        let fd =
            rustix::process::pidfd_open(Pid::from_raw(pid as i32).unwrap(), PidfdFlags::empty());
        Self { pid, fd: fd.expect("the process is there") }
    }

    /// The watchdog of the system that gave a job this tag, once there is one.
    pub fn watchdog(tag: &str) -> Self {
        let arguments = format!("\0jobwarden-watchdog\0{}\0", &tag[..10]);
        // The shell that forks the watcher leads the session, and exits at once.
        let is_it = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|line| line.contains(&arguments))
                && stat_field(*pid, 6).is_some_and(|session| session != pid.to_string())
        };
        Self::of(until("a watchdog runs", || {
            let entries = std::fs::read_dir("/proc").unwrap().flatten();
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_it)
        }))
    }

    pub fn is_alive(&self) -> bool {
        let mut fds = [PollFd::new(&self.fd, PollFlags::IN)];
        rustix::event::poll(&mut fds, Some(&Timespec::default())).unwrap() == 0
    }

    pub fn signal(&self, signal: Signal) {
        let _ = rustix::process::pidfd_send_signal(&self.fd, signal);
    }

    #[track_caller]
    pub fn await_end(&self) {
        until(&format!("process {} has ended", self.pid), || (!self.is_alive()).then_some(()));
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.await_end();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The processes whose pids a job printed, in that order.
#[derive(Debug)]
pub struct Family(pub Vec<Process>);

impl Family {
    #[track_caller]
    pub fn printed_by(job: &JobInfo, count: usize) -> Self {
        let pids = until(&format!("{} has printed {count} pids", job.id), || {
            let log = std::fs::read_to_string(&job.log_path).ok()?;
            let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let pids: Vec<u32> = lines.filter_map(|line| line.trim().parse().ok()).collect();
            (pids.len() == count).then_some(pids)
        });
        Self(pids.into_iter().map(Process::of).collect())
    }

    #[track_caller]
    pub fn of_escapers(job: &JobInfo) -> Self {
        Self::printed_by(job, WAYS_OUT.len() + 1)
    }

    pub fn living(&self) -> Vec<u32> {
        self.0.iter().filter(|process| process.is_alive()).map(|process| process.pid).collect()
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        assert_eq!(self.living().len(), self.0.len(), "some were ended");
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        assert_eq!(self.living(), [0; 0], "some still run");
    }

    #[track_caller]
    pub fn await_end(&self) {
        for process in &self.0 {
            process.await_end();
        }
    }
}

/// A child of the test itself, which leads a process group.
pub struct Stranger(pub Child);

impl Stranger {
    pub fn start() -> Self {
        Self(Command::new(MISBEHAVE).arg("sleep").process_group(0).spawn().unwrap())
    }

    /// One that leads a session, as a job's command does.
    pub fn in_session() -> Self {
        let child = Command::new(MISBEHAVE).args(["setsid", "sleep"]).spawn().unwrap();
        let pid = child.id();
        until("it leads a session", || stat_field(pid, 6).filter(|id| *id == pid.to_string()));
        Self(child)
    }

    /// Ends it with a signal of its own. Any deadly one that came earlier would show instead.
    #[track_caller]
    pub fn assert_untouched(mut self) {
        use std::os::unix::process::ExitStatusExt;
        assert_eq!(self.0.try_wait().unwrap(), None);
        rustix::process::kill_process(Pid::from_child(&self.0), Signal::USR1).unwrap();
        assert_eq!(self.0.wait().unwrap().signal(), Some(Signal::USR1.as_raw()));
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
