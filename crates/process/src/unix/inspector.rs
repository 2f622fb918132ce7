//! Answers questions about a job's processes: a scan finds them, and a pool thread reads the rest.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use jobwarden_core::{Process, Usage};
use tokio::time::timeout;

use super::input::WeakInput;
use super::scanner::{SCAN_PATIENCE, Scanner};
use crate::inspection::{self, ask};
use crate::pool::{blocking, locked};
use crate::unix::{self, Member, Query};
use crate::{Blocked, Fingerprint, Inspector, LineMode, Listener};

#[derive(Debug)]
pub(super) struct ScanningInspector {
    /// Each scan adds what it found, so a process stays known after it has lost its parent.
    pub query: Mutex<Query>,
    pub scanner: Scanner,
    pub input: Option<WeakInput>,
}

/// The process that listens on a port, and the first of `jobs` that it belongs to.
pub(super) async fn find_listener(
    scanner: Scanner,
    port: u16,
    jobs: Vec<Fingerprint>,
) -> Option<Listener> {
    let process = ask(move || unix::listener_on(port).map(process)).await??;
    let scans = join_all(jobs.into_iter().map(|job| scanner.scan(job.into(), Vec::new())));
    let trees = timeout(SCAN_PATIENCE, scans).await.unwrap_or_default();
    let job = trees.iter().position(|tree| tree.iter().any(|member| member.id.pid == process.pid));
    Some(Listener { process: Some(process), job })
}

impl ScanningInspector {
    async fn members(&self) -> Option<Vec<Member>> {
        let query = locked(&self.query).clone();
        let members = timeout(SCAN_PATIENCE, self.scanner.scan(query, Vec::new())).await.ok()?;
        locked(&self.query).known = members.iter().map(|member| member.id).collect();
        Some(members)
    }

    async fn members_and_cpu(&self, ended_cpu: Duration) -> Option<(Vec<Member>, Duration)> {
        // While the command lives, the times of its dead children are still part of its own.
        let leader = locked(&self.query).leader.clone();
        let has_ended = leader.is_none_or(|leader| !matches!(leader.exit(), Ok(None)));
        let members = self.members().await?;
        let live_cpu: Duration = members.iter().map(|member| member.cpu).sum();
        Some((members, if has_ended { ended_cpu + live_cpu } else { live_cpu }))
    }
}

impl Inspector for ScanningInspector {
    fn count(&self) -> BoxFuture<'_, Option<u32>> {
        async { Some(self.members().await?.len() as u32) }.boxed()
    }

    fn ports(&self) -> BoxFuture<'_, Option<Vec<u16>>> {
        Box::pin(async {
            let members = self.members().await?;
            ask(move || unix::listening_ports(&members)).await
        })
    }

    fn usage(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<(Usage, Duration)>> {
        Box::pin(async move {
            let (members, cpu) = self.members_and_cpu(ended_cpu).await?;
            Some((ask(move || measure(&members)).await?, cpu))
        })
    }

    fn cpu(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<Duration>> {
        Box::pin(async move { Some(self.members_and_cpu(ended_cpu).await?.1) })
    }

    fn memory_over(&self, limit: u64) -> BoxFuture<'_, Option<u64>> {
        Box::pin(async move {
            let members = self.members().await?;
            // The cheap figure counts shared pages several times, so it can only rule an excess out.
            if members.iter().map(|member| member.resident_bytes).sum::<u64>() <= limit {
                return None;
            }
            blocking(move || unix::memory_bytes(&members)).await.ok().filter(|held| *held > limit)
        })
    }

    fn blocked_on_input(&self) -> BoxFuture<'_, Option<Blocked>> {
        Box::pin(async {
            let input = self.input.clone()?;
            let members = self.members().await?;
            ask(move || input.blocked(&members)).await
        })
    }

    #[cfg(target_os = "linux")]
    fn activity(&self) -> BoxFuture<'_, Option<jobwarden_core::activity::Activity>> {
        Box::pin(async {
            let members = self.members().await?;
            ask(move || unix::activity(&members)).await?
        })
    }

    fn line_mode(&self) -> Option<LineMode> {
        self.input.as_ref()?.line_mode()
    }
}

fn process(pid: u32) -> Process {
    inspection::process(pid, unix::command_line(pid))
}

fn measure(members: &[Member]) -> Usage {
    let processes = members.iter().map(|member| process(member.id.pid));
    inspection::usage(processes, unix::listening_ports(members), unix::memory_bytes(members))
}
