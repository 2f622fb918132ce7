//! Asks the kernel what a job's processes are doing: running, or waiting and on what.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use jobwarden_core::activity::{Activity, Doing, Named};

use super::blocked::{Call, Process};
use super::pipes::{input_pipe, output_pipes};
use super::stat::Stat;
use super::units::ticks_per_second;
use super::usage::{program_name, socket_inode};
use crate::unix::Member;

/// Of a larger job only the newest processes are looked at, and of each only its first threads.
const MOST_PROCESSES: usize = 64;
const MOST_THREADS: usize = 256;
/// A thread counts as running if it still does so after this long.
const SECOND_LOOK: Duration = Duration::from_millis(30);
/// A thread that has slept for less than this in all its life has never rested.
const SHORTEST_REST: Duration = Duration::from_millis(250);

/// The most telling thing that any of these processes does. This blocks.
pub fn activity(members: &[Member]) -> Option<Activity> {
    let pids: Vec<u32> = members.iter().rev().take(MOST_PROCESSES).map(|it| it.id.pid).collect();
    let (pid, doing) = computing(&pids).or_else(|| {
        let waits = pids.iter().filter_map(|pid| Some((*pid, waiting(*pid)?)));
        waits.max_by(|one, other| one.1.cmp(&other.1)).or_else(|| parent_of_newest(&pids))
    })?;
    Some(Activity { process: named(pid), doing })
}

fn named(pid: u32) -> Named {
    Named { pid, program: program_name(pid) }
}

fn threads(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).take(MOST_THREADS)
}

fn computing(pids: &[u32]) -> Option<(u32, Doing)> {
    let runs = |thread: u32| Stat::of(thread).is_ok_and(|stat| stat.state == b'R');
    let all = pids.iter().flat_map(|pid| threads(*pid).map(move |thread| (*pid, thread)));
    let running: Vec<(u32, u32)> = all.filter(|(_, thread)| runs(*thread)).collect();
    if !running.is_empty() {
        std::thread::sleep(SECOND_LOOK);
    }
    let (pid, thread) = running.into_iter().find(|(_, thread)| runs(*thread))?;
    Some((pid, Doing::Computing { nonstop: nonstop(thread).unwrap_or_default() }))
}

/// The age of a thread that has run, or waited for a CPU, all its life.
fn nonstop(thread: u32) -> Option<Duration> {
    let ticks =
        super::start_if_born_now().end().checked_sub(Stat::of(thread).ok()?.member.id.start)?;
    let age = Duration::from_millis(ticks * 1000 / ticks_per_second());
    let times = fs::read_to_string(format!("/proc/{thread}/schedstat")).ok()?;
    let awake = times.split(' ').take(2).map(|it| it.parse::<u64>().ok()).sum::<Option<u64>>()?;
    (age < Duration::from_nanos(awake) + SHORTEST_REST).then_some(age)
}

/// A later stage of a pipeline, such as `tail`, only waits for the first, which is the one to name.
fn parent_of_newest(pids: &[u32]) -> Option<(u32, Doing)> {
    let written: Vec<u64> = pids.iter().flat_map(|pid| output_pipes(*pid)).collect();
    let is_first_stage = |pid: &&u32| input_pipe(**pid).is_none_or(|it| !written.contains(&it));
    pids.iter().filter(is_first_stage).find_map(|child| {
        let parent = Stat::of(*child).ok()?.parent;
        let sleeps = pids.contains(&parent) && Stat::of(parent).ok()?.state == b'S';
        sleeps.then(|| (parent, Doing::Child(named(*child))))
    })
}

fn waiting(pid: u32) -> Option<Doing> {
    if Stat::of(pid).is_ok_and(|stat| stat.state == b'T') {
        return Some(Doing::Stopped);
    }
    let process = Process(pid);
    let call_of = |thread| fs::read_to_string(process.path(&format!("task/{thread}/syscall"))).ok();
    let calls: Vec<Option<Call>> = threads(pid).map(|it| Call::parse(&call_of(it)?)).collect();
    // The fourth argument is the time limit.
    let is_stuck = |call: &Call| call.number == libc::SYS_futex && call.arguments[3] == 0;
    if !calls.is_empty() && calls.iter().all(|call| call.as_ref().is_some_and(is_stuck)) {
        return Some(Doing::ThreadLock);
    }
    calls.iter().flatten().filter_map(|call| in_call(process, call)).max()
}

fn in_call(process: Process, call: &Call) -> Option<Doing> {
    let [fd, command, ..] = call.arguments;
    let descriptors = match call.number {
        libc::SYS_flock => return file_lock(process, fd),
        libc::SYS_fcntl if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&(command as i32)) => {
            return file_lock(process, fd);
        }
        libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_connect
        | libc::SYS_accept
        | libc::SYS_accept4 => vec![fd],
        _ => process.awaited(call, libc::POLLIN | libc::POLLOUT)?,
    };
    let inodes: Vec<u64> =
        descriptors.iter().filter_map(|fd| socket_inode(&process.target(*fd)?)).collect();
    if inodes.is_empty() {
        return None;
    }
    let tables = ["tcp", "tcp6", "udp", "udp6"]
        .map(|name| fs::read_to_string(process.path(&format!("net/{name}"))).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines());
    let on_network = rows.filter_map(|row| on_socket(row, &inodes)).max();
    on_network.or((descriptors.len() == 1).then_some(Doing::LocalSocket))
}

/// What it means to wait on the socket in a row of `/proc/net`, if that is one of these.
fn on_socket(row: &str, inodes: &[u64]) -> Option<Doing> {
    let fields: Vec<&str> = row.split_whitespace().collect();
    if !inodes.contains(&fields.get(9)?.parse().ok()?) {
        return None;
    }
    let (own, peer) = (address(fields[1])?, address(fields[2])?);
    Some(if peer.port() == 0 { Doing::Listening(own.port()) } else { Doing::Socket(peer) })
}

/// The kernel prints an address as words of four bytes, each in the machine's own order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(host.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..host.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 4]>::try_from(&*bytes) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&*bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

fn file_lock(process: Process, fd: u64) -> Option<Doing> {
    let path = process.target(fd)?.to_string_lossy().into_owned();
    Some(Doing::FileLock { path, holder: lock_holder(process, fd) })
}

/// A held lock is a row such as `1: FLOCK ADVISORY WRITE 4711 fe:00:1234 0 EOF`. The rows of those
/// who wait for it have one more field.
fn lock_holder(process: Process, fd: u64) -> Option<Named> {
    let file = fs::metadata(process.path(&format!("fd/{}", fd as u32))).ok()?;
    let (major, minor) = (rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()));
    let id = format!("{major:02x}:{minor:02x}:{}", file.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|row| {
        let mut fields = row.split_whitespace().skip(4);
        let pid = fields.next()?.parse().ok()?;
        // The process that took the lock may have left it to another.
        (fields.next()? == id).then(|| named(pid)).filter(|holder| !holder.program.is_empty())
    })
}
