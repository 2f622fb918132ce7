//! Describes jobs, one or many, with what only the process table knows.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use jobwarden_core::protocol::Reply;
use jobwarden_core::{Cursor, ErrorKind, JobInfo, JobRef, List, Listing, Result};

use super::Local;
use super::find::{Answer, Target};
use super::prompt::PromptCheck;
use super::served::Served;
use crate::disk;
use crate::job::{JobMsg, Snapshot, Wake};
use crate::supervisor::{LISTED, Location};
use crate::undo::Undo;

const MOST_ROWS: usize = 1000;
/// How many jobs of a list are looked at together, which lets them share scans.
const ROWS_AT_ONCE: usize = 32;
/// How long a list waits for a job's port or probe to be checked again.
const CHECK_PATIENCE: Duration = Duration::from_secs(1);

impl Local {
    /// Brings up to date what the actor does not keep so: its readiness and alerts, its leftovers, and
    /// whether it waits for input.
    pub(super) async fn refresh(
        &self,
        target: &mut Target,
        snapshot: &mut Snapshot,
        prompt: PromptCheck,
    ) {
        self.catch_up(target, snapshot, None).await;
        if snapshot.info.status.has_ended()
            && let Some(processes) = &snapshot.inspector
            && let Some(count) = processes.count().await
        {
            // None found means that the actor is about to hear so. Until then the job is not over.
            snapshot.info.leftover = count.max(1);
        }
        let prompt = if matches!(prompt, PromptCheck::Unasked) {
            self.prompt(target, snapshot).await
        } else {
            prompt
        };
        snapshot.info.waiting_for_input = prompt.id().is_some();
    }

    pub(super) async fn status(&self, job: JobRef, usage: bool) -> Result<JobInfo> {
        if usage {
            self.checked_status(job, usage).await
        } else {
            self.describe(self.find(&job).await?, usage).await
        }
    }

    /// A watcher outlives its server, so its `ready` is true only if the port or the probe says so now.
    pub(super) async fn checked_status(&self, job: JobRef, usage: bool) -> Result<JobInfo> {
        let target = self.find(&job).await?;
        if let Location::Live(actor) = &target.location {
            let (reply, checked) = tokio::sync::oneshot::channel();
            let _ = actor.send_message(JobMsg::Check { reply });
            let _ = tokio::time::timeout(CHECK_PATIENCE, checked).await;
        }
        self.describe(target, usage).await
    }

    async fn describe(&self, mut target: Target, usage: bool) -> Result<JobInfo> {
        if let Some(job) = self.if_queued(&mut target).await? {
            return Ok(job);
        }
        let message = |reply| JobMsg::Snapshot { request: Wake::Now.into(), reply };
        let mut info = match self.call(&mut target, message).await? {
            Answer::Ended(ended) => ended.record.info.clone(),
            Answer::Live(mut snapshot) => {
                self.refresh(&mut target, &mut snapshot, PromptCheck::Unasked).await;
                if let Some(processes) = snapshot.inspector.filter(|_| usage)
                    && let Some((mut usage, cpu)) = processes.usage(snapshot.info.cpu).await
                {
                    if let Some(run) = &target.run {
                        usage
                            .processes
                            .iter_mut()
                            .for_each(|it| run.recipe.secrets.mask_cut(&mut it.command));
                    }
                    snapshot.info.usage = Some(usage);
                    snapshot.info.cpu = cpu;
                }
                snapshot.info
            }
        };
        info.read_cursor = Cursor::new(target.seen.progress.cursor);
        Ok(info)
    }

    pub(super) async fn list(&self, list: List) -> Result<Served> {
        let (mut listing, index) = (Listing::default(), self.index.clone());
        let ids = match list.history {
            Some((after, limit)) => {
                let limit = limit.clamp(1, MOST_ROWS);
                let (ids, next, damage) = disk::read(move || {
                    let mut ids = index.with_records(after, limit + 1);
                    let next = ids.get(limit).map(|_| ids[limit - 1]);
                    ids.truncate(limit);
                    (ids, next, index.damage(after, next))
                })
                .await?;
                listing.next = next;
                listing.damaged.extend(damage);
                ids
            }
            None => match self.port.roster().await {
                Some(roster) => {
                    listing.damaged = roster.damaged;
                    roster.jobs
                }
                None => {
                    let read =
                        move || (index.last_with_records(LISTED), index.damage_in_last(LISTED));
                    let (ids, damage) = disk::read(read).await?;
                    listing.damaged.extend(damage);
                    ids?
                }
            },
        };
        let rows = stream::iter(ids.clone())
            .map(|id| self.checked_status(id.into(), list.usage))
            .buffered(ROWS_AT_ONCE);
        for (id, row) in ids.into_iter().zip(rows.collect::<Vec<_>>().await) {
            match row {
                Ok(info) => listing.jobs.push(info),
                Err(error) if error.kind == ErrorKind::Storage => {
                    listing.damaged.push(error.message)
                }
                Err(error) if error.kind == ErrorKind::NotFound => {
                    listing.damaged.push(format!("{id} is not listed, as its record is gone"))
                }
                Err(error) => {
                    listing.damaged.push(format!("{id} is not listed: {}", error.message))
                }
            }
        }
        let mut undo = Undo::default();
        if list.alerts {
            let news = self.take_news(false).await;
            listing.alerts = news.alerts;
            undo = news.undo;
        }
        Ok(Served { undo, ..Reply::Listing(listing).into() })
    }
}
