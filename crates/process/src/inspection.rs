//! What the inspectors of all systems do alike.

use std::time::Duration;

use jobwarden_core::{Process, Usage};

use crate::pool::blocking;

const MOST_PROCESSES: usize = 1000;
/// A read about a process hangs while the process is stuck in the kernel, and the call must not.
const READ_PATIENCE: Duration = Duration::from_secs(2);

/// Reads about processes on a pool thread, for a limited time.
pub(crate) async fn ask<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    tokio::time::timeout(READ_PATIENCE, blocking(work)).await.ok()?.ok()
}

pub(crate) fn process(pid: u32, command: String) -> Process {
    let mut process = Process::default();
    (process.pid, process.command) = (pid, command);
    process
}

/// The processes past the limit are only counted, and not read.
pub(crate) fn usage(
    processes: impl ExactSizeIterator<Item = Process>,
    ports: Vec<u16>,
    memory_bytes: u64,
) -> Usage {
    let mut usage = Usage::default();
    usage.more_processes = processes.len().saturating_sub(MOST_PROCESSES) as u64;
    usage.processes = processes.take(MOST_PROCESSES).collect();
    (usage.ports, usage.memory_bytes) = (ports, memory_bytes);
    usage
}
