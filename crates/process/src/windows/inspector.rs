//! Answers questions about a job's processes, on a pool thread.

use std::sync::Weak;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::Usage;

use super::job::{JobObject, Member};
use super::ports;
use super::process::Process;
use crate::inspection::{self, ask};
use crate::{Blocked, Inspector};

const MOST_COMMAND_BYTES: usize = 256;

#[derive(Debug)]
pub(super) struct JobInspector {
    pub job: Weak<JobObject>,
    pub has_input: bool,
}

impl JobInspector {
    fn with_members<T: Send + 'static>(
        &self,
        work: impl FnOnce(&[Member]) -> T + Send + 'static,
    ) -> BoxFuture<'static, Option<T>> {
        let job = self.job.clone();
        let members = move || job.upgrade().map_or(Ok(Vec::new()), |job| job.members());
        ask(move || Some(work(&members().ok()?))).map(Option::flatten).boxed()
    }
}

impl Inspector for JobInspector {
    fn count(&self) -> BoxFuture<'_, Option<u32>> {
        self.with_members(|members| members.len() as u32)
    }

    fn ports(&self) -> BoxFuture<'_, Option<Vec<u16>>> {
        self.with_members(listening_ports)
    }

    fn usage(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<(Usage, Duration)>> {
        let cpu = self.job.upgrade().map_or(ended_cpu, |job| job.cpu());
        self.with_members(move |members| (measure(members), cpu))
    }

    fn memory_over(&self, limit: u64) -> BoxFuture<'_, Option<u64>> {
        self.with_members(memory_bytes).map(move |held| held.filter(|held| *held > limit)).boxed()
    }

    /// Windows does not say what a process waits for.
    fn blocked_on_input(&self) -> BoxFuture<'_, Option<Blocked>> {
        std::future::ready(self.has_input.then_some(Blocked::Unknown)).boxed()
    }
}

fn listening_ports(members: &[Member]) -> Vec<u16> {
    let mut listeners = ports::listeners();
    listeners.retain(|(_, owner)| members.iter().any(|member| member.pid == *owner));
    let mut ports: Vec<_> = listeners.into_iter().map(|(port, _)| port).collect();
    ports.sort_unstable();
    ports.dedup();
    ports
}

fn memory_bytes(members: &[Member]) -> u64 {
    members.iter().filter_map(|member| member.process.as_ref()).map(Process::memory_bytes).sum()
}

pub(super) fn describe(pid: u32, opened: Option<&Process>) -> jobwarden_core::Process {
    let line = opened.map(Process::command_line).unwrap_or_default();
    inspection::process(pid, line[..line.floor_char_boundary(MOST_COMMAND_BYTES)].into())
}

fn measure(members: &[Member]) -> Usage {
    let processes = members.iter().map(|member| describe(member.pid, member.process.as_ref()));
    inspection::usage(processes, listening_ports(members), memory_bytes(members))
}
