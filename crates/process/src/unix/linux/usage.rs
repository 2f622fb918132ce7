//! What a job's processes are, hold and listen on.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use super::gvisor;
use crate::unix::Member;

/// A process's command line, cut at 256 bytes.
pub fn command_line(pid: u32) -> String {
    let read = |name: &str| {
        let mut bytes = Vec::new();
        File::open(format!("/proc/{pid}/{name}")).ok()?.take(256).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes).replace('\0', " ");
        Some(text.trim_end().to_owned()).filter(|text| !text.is_empty())
    };
    read("cmdline").or_else(|| read("comm")).unwrap_or_default()
}

/// The first 15 bytes of the name of a process's program, or nothing if it is gone.
pub fn program_name(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim_end().to_owned()
}

/// Resident memory, with each shared page divided between its sharers, so that a forking server
/// is not counted once per worker.
pub fn memory_bytes(members: &[Member]) -> u64 {
    let share = |member: &Member| {
        let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", member.id.pid)).ok()?;
        Some(rollup.split_once("\nPss:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    };
    members.iter().map(|member| share(member).unwrap_or(member.resident_bytes)).sum()
}

/// The TCP ports that these processes listen on, in order.
pub fn listening_ports(members: &[Member]) -> Vec<u16> {
    let (mut sockets, mut networks) = (HashSet::new(), Vec::new());
    for pid in members.iter().map(|member| member.id.pid) {
        let before = sockets.len();
        sockets.extend(sockets_of(pid));
        let network = fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        if sockets.len() > before && !networks.iter().any(|(known, _)| *known == network) {
            networks.push((network, pid));
        }
    }
    let all = networks.into_iter().flat_map(|(_, pid)| listeners(&pid.to_string()));
    let ports: BTreeSet<u16> =
        all.filter(|(_, inode)| sockets.contains(inode)).map(|(port, _)| port).collect();
    ports.into_iter().collect()
}

/// Tells on which TCP ports anything at all listens now.
pub fn taken_ports() -> impl Fn(u16) -> bool {
    let ports: HashSet<u16> = listeners("self").into_iter().map(|(port, _)| port).collect();
    move |port| ports.contains(&port)
}

/// The ports that the kernel gives to outgoing connections.
pub fn ephemeral_ports() -> RangeInclusive<u16> {
    let setting = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut bounds = setting.split_whitespace().filter_map(|bound| bound.parse().ok());
    bounds.next().unwrap_or(32_768)..=bounds.next().unwrap_or(60_999)
}

/// A process that listens on this TCP port, if this user may look at it.
pub fn listener_on(port: u16) -> Option<u32> {
    let mut sockets = listeners("self");
    sockets.retain(|(other, _)| *other == port);
    let entries = fs::read_dir("/proc").ok()?.flatten();
    let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.find(|pid| sockets_of(*pid).any(|own| sockets.iter().any(|(_, inode)| *inode == own)))
}

/// The inodes of a process's sockets.
fn sockets_of(pid: u32) -> impl Iterator<Item = u64> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| socket_inode(&fs::read_link(entry.path()).ok()?))
}

/// The inode of the socket that a descriptor's link names.
pub(super) fn socket_inode(target: &Path) -> Option<u64> {
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The port and inode of each listening socket in a process's network.
fn listeners(process: &str) -> Vec<(u16, u64)> {
    let parse = |line: String| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let port = u16::from_str_radix(fields.get(1)?.rsplit_once(':')?.1, 16).ok()?;
        (*fields.get(3)? == "0A").then_some((port, fields.get(9)?.parse().ok()?))
    };
    let files = ["tcp", "tcp6"]
        .into_iter()
        .filter_map(|name| File::open(format!("/proc/{process}/net/{name}")).ok());
    // Linux lists the listeners first, and the connections after them can be very many.
    let is_sorted = !gvisor::is_the_kernel();
    files
        .flat_map(|file| {
            let sockets = BufReader::new(file).lines().skip(1).map_while(Result::ok).map(parse);
            sockets.take_while(move |listener| listener.is_some() || !is_sorted).flatten()
        })
        .collect()
}
