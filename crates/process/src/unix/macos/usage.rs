//! What a job's processes are, hold and listen on.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::time::Duration;

use super::arguments::ArgumentReader;
use super::entry::Entry;
use super::kernel;
use crate::unix::Member;

/// From `sys/proc_info.h`, with the size of `struct socket_fdinfo`.
const PROC_PIDFDSOCKETINFO: c_int = 3;
const SOCKET_INFO_BYTES: usize = 792;
const SOCKINFO_TCP: u32 = 2;
const TSI_S_LISTEN: u32 = 1;

/// A process with what it has used, which is nothing where the kernel will not say.
pub(super) fn member(entry: &Entry) -> Member {
    let used = kernel::resource_usage(entry.id.pid);
    Member {
        is_dying: false,
        id: entry.id,
        group: entry.group,
        cpu: used.as_ref().map(cpu).unwrap_or_default(),
        resident_bytes: used.map_or(0, |used| used.ri_resident_size),
    }
}

/// The CPU time of a process, which may be a zombie, and of the children that it waited for.
pub fn cpu_of(pid: u32) -> Option<Duration> {
    kernel::resource_usage(pid).as_ref().map(cpu)
}

/// The kernel counts CPU time in Mach ticks, which are nanoseconds only on Intel.
#[allow(deprecated, reason = "the libc crate would rather have another crate for this one call")]
fn cpu(used: &libc::rusage_info_v2) -> Duration {
    let own = used.ri_user_time + used.ri_system_time;
    let ticks = own + used.ri_child_user_time + used.ri_child_system_time;
    let mut base = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the call fills a local.
    unsafe { libc::mach_timebase_info(&mut base) };
    let nanos = u128::from(ticks) * u128::from(base.numer) / u128::from(base.denom.max(1));
    Duration::from_nanos(nanos as u64)
}

/// A process's command line, cut at 256 bytes.
pub fn command_line(pid: u32) -> String {
    let mut reader = ArgumentReader::new();
    let words = reader.arguments(pid).flat_map(|word| word.iter().chain(b" "));
    let bytes: Vec<u8> = words.take(256).copied().collect();
    match String::from_utf8_lossy(&bytes).trim_end() {
        "" => program_name(pid),
        line => line.to_owned(),
    }
}

/// The first 16 bytes of the name of a process's program, or nothing if it is gone.
pub fn program_name(pid: u32) -> String {
    Entry::of(pid).map(|entry| entry.name()).unwrap_or_default()
}

/// The footprint that Activity Monitor shows. It leaves out the libraries that all processes share.
pub fn memory_bytes(members: &[Member]) -> u64 {
    let footprint = |member: &Member| {
        let used = kernel::resource_usage(member.id.pid);
        used.map_or(member.resident_bytes, |used| used.ri_phys_footprint)
    };
    members.iter().map(footprint).sum()
}

/// The TCP ports that these processes listen on, in order.
pub fn listening_ports(members: &[Member]) -> Vec<u16> {
    let ports: BTreeSet<u16> = members.iter().flat_map(|member| ports_of(member.id.pid)).collect();
    ports.into_iter().collect()
}

/// Tells on which TCP ports anything at all listens now. The processes of other users cannot be
/// read, so their ports are found by trying to bind on loopback.
pub fn taken_ports() -> impl Fn(u16) -> bool {
    let entries = Entry::all().unwrap_or_default();
    let ports: BTreeSet<u16> = entries.iter().flat_map(|entry| ports_of(entry.id.pid)).collect();
    let is_refused = |address: IpAddr, port: u16| {
        TcpListener::bind((address, port)).is_err_and(|it| it.kind() == ErrorKind::AddrInUse)
    };
    move |port| {
        ports.contains(&port)
            || is_refused(Ipv4Addr::LOCALHOST.into(), port)
            || is_refused(Ipv6Addr::LOCALHOST.into(), port)
    }
}

/// A process of this user that listens on this TCP port.
pub fn listener_on(port: u16) -> Option<u32> {
    let mut pids = Entry::all().ok()?.into_iter().map(|entry| entry.id.pid);
    pids.find(|pid| ports_of(*pid).any(|other| other == port))
}

fn ports_of(pid: u32) -> impl Iterator<Item = u16> {
    kernel::descriptors(pid, libc::PROX_FDTYPE_SOCKET).into_iter().filter_map(move |fd| {
        let socket = kernel::describe::<SOCKET_INFO_BYTES>(pid, fd, PROC_PIDFDSOCKETINFO)?;
        // `soi_kind`, `tcpsi_state`, and `insi_lport`: an int that holds a port in network order.
        let (kind, state, port) = (socket.u32::<256>(), socket.u32::<344>(), socket.u32::<268>());
        (kind == SOCKINFO_TCP && state == TSI_S_LISTEN).then_some(u16::from_be(port as u16))
    })
}
