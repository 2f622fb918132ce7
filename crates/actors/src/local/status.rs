//! Describes jobs, one or many, with what only the process table knows.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jobwarden_core::{
    Cursor, ErrorKind, JobInfo, JobRef, List, Listing, Process, Result, Status, Usage,
};

use super::Local;
use super::find::Target;
use super::prompt::PromptCheck;
use crate::job::{JobMsg, Look, Snapshot};
use crate::os::{self, Member};
use crate::pool::blocking;
use crate::supervisor::LISTED;

const MOST_ROWS: usize = 1000;
const MOST_PROCESSES: usize = 1000;
/// How many jobs of a list are looked at together, which lets them share scans.
const ROWS_AT_ONCE: usize = 32;

/// Reads about processes on a pool thread. Such a read hangs while the process is stuck in the
/// kernel, and the call must not.
pub(super) async fn inspect<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    tokio::time::timeout(Duration::from_secs(2), blocking(work)).await.ok()?.ok()
}

impl Local {
    /// Brings up to date what the actor does not keep so: the leftovers, and whether it waits for input.
    pub(super) async fn refresh(
        self: &Arc<Self>,
        target: &mut Target,
        snapshot: &mut Snapshot,
        prompt: PromptCheck,
    ) {
        if let Some(query) =
            snapshot.query.as_ref().filter(|_| snapshot.info.status != Status::Running)
        {
            // None found means that the actor is about to hear so. Until then the job is not over.
            snapshot.info.leftover =
                (self.engine.scanner.find(query.clone()).await.len() as u32).max(1);
        }
        let prompt = if matches!(prompt, PromptCheck::Unasked) {
            self.prompt(target, snapshot).await
        } else {
            prompt
        };
        snapshot.info.waiting_for_input = prompt.id().is_some();
    }

    pub(super) async fn status(self: &Arc<Self>, job: JobRef, usage: bool) -> Result<JobInfo> {
        self.describe(self.find(&job).await?, usage).await
    }

    async fn describe(self: &Arc<Self>, mut target: Target, usage: bool) -> Result<JobInfo> {
        let mut info = match self
            .call(&mut target, |reply| vec![JobMsg::Look(Look::default(), reply)])
            .await?
        {
            Err(ended) => ended.record.info.clone(),
            Ok(mut snapshot) => {
                self.refresh(&mut target, &mut snapshot, PromptCheck::Unasked).await;
                if let Some(query) = snapshot.query.filter(|_| usage) {
                    let reaped = query.leader.as_ref().is_none_or(|leader| !leader.is_unreaped());
                    let members = self.engine.scanner.find(query).await;
                    let ended = if reaped { snapshot.info.cpu } else { Duration::ZERO };
                    snapshot.info.cpu =
                        ended + members.iter().map(|member| member.cpu).sum::<Duration>();
                    snapshot.info.usage = inspect(move || measure(&members)).await;
                }
                snapshot.info
            }
        };
        info.read_cursor = Cursor::new(target.told.progress.cursor);
        Ok(info)
    }

    pub(super) async fn list(self: &Arc<Self>, list: List) -> Result<Listing> {
        let (mut listing, index) = (Listing::default(), self.index.clone());
        let ids = match list.history {
            Some((after, limit)) => {
                let limit = limit.clamp(1, MOST_ROWS);
                let mut ids = blocking(move || index.with_records(after, limit + 1)).await?;
                listing.next = ids.get(limit).map(|_| ids[limit - 1]);
                ids.truncate(limit);
                ids
            }
            None => match self.ask(|table| (table.roster(), table.damaged.clone())).await {
                Some((ids, damaged)) => {
                    listing.damaged = damaged;
                    ids
                }
                None => {
                    blocking(move || index.last(LISTED).iter().rev().map(|slot| slot.id).collect())
                        .await?
                }
            },
        };
        let rows =
            stream::iter(ids).map(|id| self.status(id.into(), list.usage)).buffered(ROWS_AT_ONCE);
        for row in rows.collect::<Vec<_>>().await {
            match row {
                Ok(info) => listing.jobs.push(info),
                Err(error) if error.kind == ErrorKind::Storage => {
                    listing.damaged.push(error.message)
                }
                Err(_) => {}
            }
        }
        Ok(listing)
    }
}

fn measure(members: &[Member]) -> Usage {
    let mut usage = Usage::default();
    for member in members.iter().take(MOST_PROCESSES) {
        let mut process = Process::default();
        (process.pid, process.command) = (member.id.pid, os::command_line(member.id.pid));
        usage.processes.push(process);
    }
    (usage.ports, usage.memory_bytes) = (os::listening_ports(members), os::memory_bytes(members));
    usage
}
