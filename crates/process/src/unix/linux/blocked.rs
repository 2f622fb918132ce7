//! Asks the kernel whether a job's threads sleep in a system call on the job's input.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::gvisor;
use super::stat::Stat;
use crate::unix::{Blocked, Member, line_mode};

/// A loop over more descriptors than this is a server, and is not searched further.
const MOST_WATCHED: u64 = 256;

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: [libc::c_long; 3] = [libc::SYS_poll, libc::SYS_select, libc::SYS_epoll_wait];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: [libc::c_long; 3] = [libc::SYS_ppoll, libc::SYS_pselect6, libc::SYS_epoll_pwait];

/// The strongest sign that any of these processes waits for `input`: either end of the job's
/// stdin pipe, or the job's side of its terminal.
pub fn blocked_on(members: &[Member], input: BorrowedFd<'_>) -> Blocked {
    let Ok(name) = fs::read_link(format!("/proc/self/fd/{}", input.as_raw_fd())) else {
        return Blocked::No;
    };
    let device = rustix::fs::fstat(input).map_or(0, |stat| stat.st_rdev);
    let mut is_working = false;
    let look = |member: &Member| {
        let pid = member.id.pid;
        let stat = Stat::of(pid).ok().inspect(|stat| is_working |= b"RD".contains(&stat.state));
        let stat = stat.filter(|stat| b"SZ".contains(&stat.state))?;
        let on_terminal = device != 0 && stat.terminal == device;
        Reader { process: Process(pid), name: &name, on_terminal }.blocked()
    };
    match members.iter().filter_map(look).max().unwrap_or(Blocked::No) {
        // The head of a pipeline reads again while the later stages still work on the answer.
        Blocked::Reading if is_working => Blocked::Watching,
        Blocked::Unknown if device != 0 && !gvisor::is_the_kernel() => {
            ask_terminal(input).unwrap_or(Blocked::Unknown)
        }
        blocked => blocked,
    }
}

/// A process that hides its system calls, as a setuid one does, still holds its terminal's read lock
/// while it waits in `read`. A read of no bytes that may not block then fails, and takes nothing.
fn ask_terminal(terminal: BorrowedFd<'_>) -> Option<Blocked> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let path = format!("/proc/self/fd/{}", terminal.as_raw_fd());
    let again = rustix::fs::open(path, flags, Mode::empty()).ok()?;
    if rustix::io::read(again, &mut [0_u8; 0]) == Err(Errno::AGAIN) {
        return Some(Blocked::Reading);
    }
    // A program that polls for its input has first turned off lines or their echo.
    line_mode(terminal).filter(|mode| mode.canonical && mode.echo).map(|_| Blocked::No)
}

/// The system call in which a thread sleeps.
pub(super) struct Call {
    pub number: libc::c_long,
    pub arguments: [u64; 4],
}

impl Call {
    /// Reads a thread's file `syscall`.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        Some(Self { number, arguments: [argument()?, argument()?, argument()?, argument()?] })
    }

    fn is_epoll(&self) -> bool {
        [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2, OLD_CALLS[2]].contains(&self.number)
    }
}

/// A process that may wait for the input.
struct Reader<'a> {
    process: Process,
    name: &'a Path,
    /// The input is its controlling terminal, which it can also open as `/dev/tty`.
    on_terminal: bool,
}

impl Reader<'_> {
    fn blocked(&self) -> Option<Blocked> {
        let mut strongest = Blocked::No;
        for task in fs::read_dir(self.process.path("task")).ok()?.flatten() {
            let line = match fs::read_to_string(task.path().join("syscall")) {
                Ok(line) => line,
                Err(_) if !task.path().exists() => continue,
                Err(_) => return Some(Blocked::Unknown),
            };
            // While one thread works, another that reads keys does not hold the program up.
            if line.starts_with("running") {
                return None;
            }
            strongest = strongest.max(self.in_call(&line).unwrap_or(Blocked::No));
        }
        Some(strongest)
    }

    fn in_call(&self, line: &str) -> Option<Blocked> {
        let call = Call::parse(line)?;
        let watched = self.process.awaited(&call, libc::POLLIN)?;
        let ours = watched.iter().filter(|fd| self.is_input(**fd)).count();
        let is_only = ours == watched.len() && !call.is_epoll();
        (ours > 0).then_some(if is_only { Blocked::Reading } else { Blocked::Watching })
    }

    fn is_input(&self, fd: u64) -> bool {
        self.process.target(fd).is_some_and(|target| {
            target == self.name || (self.on_terminal && target == Path::new("/dev/tty"))
        })
    }
}

/// A process, by its pid.
#[derive(Clone, Copy)]
pub(super) struct Process(pub u32);

impl Process {
    /// The descriptors that a call reads, or watches for any of these `events` of `poll`.
    pub fn awaited(&self, call: &Call, events: i16) -> Option<Vec<u64>> {
        let [first, second, ..] = call.arguments;
        let is_any = |numbers: [libc::c_long; 2]| numbers.contains(&call.number);
        match call.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => Some(vec![first]),
            _ if is_any([libc::SYS_ppoll, OLD_CALLS[0]]) => self.polled(first, second, events),
            _ if is_any([libc::SYS_pselect6, OLD_CALLS[1]]) => self.selected(first, second),
            _ if call.is_epoll() => self.in_epoll(first, events),
            _ => None,
        }
    }

    fn polled(&self, address: u64, count: u64, events: i16) -> Option<Vec<u64>> {
        let bytes = self.memory(address, (count & 0xffff_ffff).min(MOST_WATCHED) * 8)?;
        let watched = |&[a, b, c, d, low, high, _, _]: &[u8; 8]| {
            let is_wanted = i16::from_ne_bytes([low, high]) & events != 0;
            u64::try_from(i32::from_ne_bytes([a, b, c, d])).ok().filter(|_| is_wanted)
        };
        Some(bytes.as_chunks().0.iter().filter_map(watched).collect())
    }

    fn selected(&self, count: u64, address: u64) -> Option<Vec<u64>> {
        let count = (count & 0xffff_ffff).min(MOST_WATCHED);
        let bytes = self.memory(address, count.div_ceil(64) * 8)?;
        let word = |fd: u64| u64::from_ne_bytes(bytes.as_chunks().0[fd as usize / 64]);
        Some((0..count).filter(|fd| word(*fd) >> (fd % 64) & 1 == 1).collect())
    }

    /// epoll numbers its events as `poll` does.
    fn in_epoll(&self, epoll: u64, events: i16) -> Option<Vec<u64>> {
        let watched = |line: &str| {
            let mut words = line.strip_prefix("tfd:")?.split_whitespace();
            let (fd, wanted) =
                (words.next()?.parse().ok()?, u32::from_str_radix(words.nth(1)?, 16).ok()?);
            (wanted & events as u32 != 0).then_some(fd)
        };
        let info = fs::read_to_string(self.path(&format!("fdinfo/{}", epoll as u32))).ok()?;
        Some(info.lines().filter_map(watched).take(MOST_WATCHED as usize).collect())
    }

    /// What a descriptor is open on.
    pub fn target(&self, fd: u64) -> Option<PathBuf> {
        fs::read_link(self.path(&format!("fd/{}", fd as u32))).ok()
    }

    fn memory(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        File::open(self.path("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }
}
