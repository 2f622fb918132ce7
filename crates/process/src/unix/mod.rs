//! Linux and macOS.

pub(crate) mod carrier;
mod child;
mod command;
mod descriptors;
pub(crate) mod detach;
mod input;
mod inspector;
#[cfg(target_os = "linux")]
mod linux;
mod listening;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(all(test, not(target_os = "macos")))]
#[path = "macos/family.rs"]
mod macos_family;
mod named_pipe;
mod output;
mod pipe;
mod platform;
mod pump;
mod scanner;
pub(crate) mod socket;
mod spare_readers;
mod spawning;
mod tag;
mod terminal;
mod tree;
mod watchdog;
mod watchdog_facts;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub use child::Child;
pub use descriptors::*;
use jobwarden_core::{Containment, Process};
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use platform::native;
pub use spawning::{Spawn, SpawnError, Step};
pub use terminal::*;

use crate::{Blocked, Fingerprint};

/// The variable that carries a job's tag, for where the kernel cannot or `su` has reset it.
pub const MARKER: &str = "JOBWARDEN_JOB";
/// What `ps` shows of a watchdog, before its system's prefix.
const WATCHDOG_NAME: &str = "jobwarden-watchdog";

/// A pid and its start time, which together survive pid reuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub pid: u32,
    /// In the kernel's ticks.
    pub start: u64,
}

/// A live process of a job.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub id: Identity,
    #[cfg_attr(target_os = "macos", allow(dead_code))]
    pub group: u32,
    pub cpu: std::time::Duration,
    pub resident_bytes: u64,
    /// It has got a signal that ends it, or is exiting.
    pub is_dying: bool,
}

/// How to tell one job's processes from all others.
#[derive(Debug, Clone)]
pub struct Query {
    pub containment: Containment,
    pub tag: u64,
    /// The command's process, and the bounds of its start time.
    pub pid: u32,
    pub born: (u64, u64),
    /// Until this is reaped, no stranger can have its pid as a group or session.
    pub leader: Option<Arc<Child>>,
    /// Just before the command started, if this process started it.
    #[cfg_attr(target_os = "macos", allow(dead_code))]
    pub since: Option<Instant>,
    /// Members found earlier, which stay members whatever they shed.
    pub known: Vec<Identity>,
    /// If given, the first pass notes here the members that have left the job's session, before it
    /// signals them.
    pub daemons: Option<Arc<OnceLock<Vec<Process>>>>,
    /// In a query for a whole system: the ids of its jobs that have no record, whose markers count.
    #[cfg_attr(target_os = "macos", allow(dead_code))]
    pub unrecorded: Vec<u64>,
}

impl From<Fingerprint> for Query {
    fn from(Fingerprint { containment, tag, pid, born }: Fingerprint) -> Self {
        Self {
            containment,
            tag,
            pid,
            born,
            leader: None,
            since: None,
            known: Vec::new(),
            daemons: None,
            unrecorded: Vec::new(),
        }
    }
}
