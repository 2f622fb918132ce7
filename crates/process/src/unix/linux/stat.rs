//! What the kernel says of one process.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use crate::unix::{Identity, Member};

const PF_EXITING_OR_SIGNALED: i64 = 0x4 | 0x400;

/// The fields of `/proc/PID/stat` that matter here.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stat {
    pub member: Member,
    pub state: u8,
    pub parent: u32,
    pub terminal: u64,
    threads: u64,
    /// Threads answer to their ids in `/proc` as processes do.
    pub is_thread: bool,
    /// How much of its environment there is to read. None in the middle of an exec.
    pub environment_bytes: Option<usize>,
}

impl Stat {
    pub fn of(pid: u32) -> io::Result<Self> {
        let mut line = [0; 1280];
        let length = File::open(format!("/proc/{pid}/stat"))?.read(&mut line)?;
        Self::parse(pid, &line[..length]).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// A process whose first thread has exited shows as a zombie while its others run.
    pub fn is_alive(&self) -> bool {
        !b"ZXx".contains(&self.state) || self.threads > 1
    }

    fn parse(pid: u32, line: &[u8]) -> Option<Self> {
        // The name before this is the process's own to choose, brackets and spaces included.
        let rest = str::from_utf8(line.get(memchr::memrchr(b')', line)? + 2..)?).ok()?;
        let fields: Vec<&str> = rest.split(' ').take(49).collect();
        // By the numbers of proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<i64>().ok();
        let ticks = (14..=17).map(field).sum::<Option<i64>>()?.max(0) as u64;
        // The kernel turns a fatal signal into a pending KILL when it is sent.
        let is_killed = field(31)? & (1 << (libc::SIGKILL - 1)) != 0;
        let is_exiting = field(9)? & PF_EXITING_OR_SIGNALED != 0 && field(20)? == 1;
        let member = Member {
            is_dying: is_killed || is_exiting,
            id: Identity { pid, start: field(22)? as u64 },
            group: field(5)? as u32,
            cpu: Duration::from_millis(ticks * 1000 / super::units::ticks_per_second()),
            resident_bytes: field(24)? as u64 * super::units::page_size() as u64,
        };
        let (parent, terminal, threads) = (field(4)? as u32, field(7)? as u64, field(20)? as u64);
        let is_thread = field(38) == Some(-1);
        let is_loading = field(23) != Some(0) && field(26) == Some(0);
        let environment_bytes = field(51).zip(field(50)).map_or(0, |(end, start)| end - start);
        Some(Self {
            member,
            state: *rest.as_bytes().first()?,
            parent,
            terminal,
            threads,
            is_thread,
            environment_bytes: (!is_loading).then_some(environment_bytes as usize),
        })
    }
}

/// The soft limit on file locks, which Linux hands down and does not enforce.
pub(super) fn tag_of(pid: u32) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the new limit is null, so this only reads, into a local.
    if unsafe { libc::prlimit64(pid as i32, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) } == 0
    {
        return Some(limit.rlim_cur);
    }
    if io::Error::last_os_error().raw_os_error() != Some(libc::EPERM) {
        return None;
    }
    // A setuid program refuses the call, but its limits are still there for all to read.
    let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    match limits.split_once("Max file locks")?.1.split_whitespace().next()? {
        "unlimited" => Some(libc::RLIM64_INFINITY),
        number => number.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let real = std::fs::read_to_string("/proc/self/stat").unwrap();
        let forged = format!("7 (a) Z 1 1 (b){}", real.rsplit_once(')').unwrap().1);
        let stat = Stat::parse(7, forged.as_bytes()).unwrap();
        assert_eq!(stat.parent, std::os::unix::process::parent_id());
        assert!(stat.is_alive() && !stat.is_thread);
    }
}
