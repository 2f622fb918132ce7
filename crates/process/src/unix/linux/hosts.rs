//! What recovery must know before it signals: where this process is, and who else still lives.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;

use super::stat::Stat;
use super::usage::command_line;
use crate::unix::{WATCHDOG_NAME, process_exists};

/// What tells this boot, and this process's view of pids and start times, from every other.
pub fn process_space() -> Option<Vec<u128>> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let boot = uuid::Uuid::try_parse(boot.trim()).ok()?.as_u128();
    let namespace = |kind: &str| match fs::metadata(format!("/proc/self/ns/{kind}")) {
        Ok(namespace) => Some(namespace.ino().into()),
        // This kernel has no namespaces of that kind.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Some(0),
        Err(_) => None,
    };
    // The number of a namespace that has ended is given to the next, whose first process is younger.
    let first = Stat::of(1).map_or(0, |stat| stat.member.id.start);
    Some(vec![boot, namespace("pid")?, namespace("time")?, first.into()])
}

/// When the process with this pid started, or `None` if it has ended. It is an error if there is
/// one that cannot be looked at.
pub fn start_of(pid: u32) -> io::Result<Option<u64>> {
    match Stat::of(pid) {
        Ok(stat) => Ok(stat.is_alive().then_some(stat.member.id.start)),
        Err(error) if process_exists(pid) => Err(error),
        Err(_) => Ok(None),
    }
}

/// Whether the watchdog of the system with this prefix lives, and is not suspended.
pub fn has_watchdog(prefix: u64) -> bool {
    let arguments = format!("sh -c eval \"$SCRIPT\" {WATCHDOG_NAME} {prefix} ");
    let is_watchdog = |pid: u32| {
        command_line(pid).starts_with(&arguments)
            && Stat::of(pid).is_ok_and(|stat| stat.is_alive() && !b"Tt".contains(&stat.state))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).any(is_watchdog)
}
