//! Answers from the disk for a session whose server speaks another version of the protocol.
//!
//! That server keeps its lock and its jobs. Nothing here writes to the session or signals a job.

use std::time::Duration;

use chrono::Utc;
use jobwarden_core::protocol::{Pull, Reply, Request};
use jobwarden_core::text::Source;
use jobwarden_core::{
    Error, ErrorKind, JobId, List, Listing, Part, RawPage, Read, Result, Status, Stream,
};
use jobwarden_process::{HostId, link};
use jobwarden_store::{LogView, Record};
use tokio::time::{Instant, sleep};

use super::{Local, Served};
use crate::disk;
use crate::engine::after;
use crate::supervisor::as_lost;

/// The server sends this process no events, so the disk is read again this often.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// A live server that this process cannot talk to.
#[derive(Debug, Clone)]
pub(crate) struct OtherServer {
    /// The process that listens on the session's socket, if it has a pid in this namespace.
    pub pid: Option<u32>,
    /// The error for every call that the disk cannot answer.
    pub refusal: Error,
}

impl Local {
    pub(super) async fn serve_from_disk(
        &self,
        server: &OtherServer,
        request: Request,
    ) -> Result<Served> {
        let reply = match request {
            Request::Status { job, usage } => Reply::Info(Box::new(self.status(job, usage).await?)),
            Request::List(list) => Reply::Listing(self.list_from_disk(server, list).await?),
            Request::Read { job, read } if needs_only_the_log(&read) => {
                return self.read(job, read.peek()).await;
            }
            Request::Pull { job, pull } => {
                Reply::Raw(Box::new(self.pull_from_disk(job, pull).await?))
            }
            Request::Close => {
                self.terminate(server).await?;
                Reply::Done
            }
            _ => return Err(server.refusal.clone()),
        };
        Ok(reply.into())
    }

    /// What an unfinished record means for a job that is in no table of this process. This blocks.
    pub(super) fn interpret(&self, mut record: Record) -> Record {
        let store = &self.engine.store;
        let is_alive = self.other_server.is_some()
            && record.trace.as_ref().is_some_and(|trace| {
                self.engine.lives_nearby(HostId(trace.boot)) || store.is_held(&self.name)
            });
        if !is_alive {
            return as_lost(store, record);
        }
        let info = &mut record.info;
        if let Ok(view) = LogView::open(&store.files(info.id), info) {
            info.bytes = view.end();
            info.stderr_bytes = view.stream_offset(Stream::Stderr, view.end());
        }
        // The cause of an ending is recorded with its first signal, while the command still runs.
        if info.status.has_ended() && info.ended_at.is_none() {
            (info.status, info.detail, info.kill_reason) = (Status::Running, None, None);
        }
        match (info.status, info.pid) {
            (Status::Running, None) => info.status = Status::Queued,
            (Status::Running, Some(_)) => {
                info.runtime = (Utc::now() - info.started_at).to_std().unwrap_or_default();
            }
            _ => {}
        }
        record
    }

    async fn list_from_disk(&self, server: &OtherServer, list: List) -> Result<Listing> {
        let is_history = list.history.is_some();
        let Reply::Listing(mut listing) = self.list(list).await?.keep() else {
            return Err(server.refusal.clone());
        };
        if !is_history {
            // Without a table, a list has only the newest jobs, and a live one may be older.
            let index = self.index.clone();
            for slot in disk::read(move || index.live()).await? {
                if let Err(at) = listing.jobs.binary_search_by_key(&slot.id, |job| job.id) {
                    match self.status(slot.id.into(), false).await {
                        Ok(job) => listing.jobs.insert(at, job),
                        Err(error) => listing.damaged.push(error.message),
                    }
                }
            }
        }
        if listing.next.is_none() {
            let refusal = &server.refusal;
            listing.damaged.push(format!("ports, usage and prompts cannot be read, as {refusal}"));
        }
        Ok(listing)
    }

    async fn pull_from_disk(&self, job: JobId, pull: Pull) -> Result<RawPage> {
        let deadline = after(Instant::now(), pull.limit);
        loop {
            let page = self.pull(job, Pull { limit: Duration::ZERO, ..pull }).await?;
            if page.next > pull.from || page.done || Instant::now() >= deadline {
                return Ok(page);
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    /// Sends the server TERM, and returns when it has closed the session.
    ///
    /// The socket and the session's claim must name the same process, and the claim has its start
    /// time, so a pid that has been reused is never signalled.
    async fn terminate(&self, server: &OtherServer) -> Result<()> {
        let not_stopped = |cause: String| {
            let name = &self.name;
            ErrorKind::Unsupported.error(format!(
                "the session {name} was not stopped: its server speaks another protocol, and {cause}"
            ))
        };
        let claimant = self.claimant().await?;
        let Some(host) = claimant.filter(|host| Some(host.pid()) == server.pid) else {
            return Err(not_stopped(
                "cannot be identified from here. Stop it with the jobwarden that started it".into(),
            ));
        };
        disk::read(move || link::terminate(host)).await?.map_err(|error| {
            not_stopped(format!("{error}. {} ends it and its jobs", link::how_to_end(host.pid())))
        })?;
        while self.claimant().await? == Some(host) {
            sleep(LOOK_AGAIN).await;
        }
        Ok(())
    }

    async fn claimant(&self) -> Result<Option<HostId>> {
        let (engine, name) = (self.engine.clone(), self.name.clone());
        disk::read(move || Ok(engine.living_claimant(&engine.store.claims()?, &name))).await?
    }
}

/// The read cursor and a live job's screen are in the server's memory.
fn needs_only_the_log(read: &Read) -> bool {
    !matches!(read.part, Part::New | Part::Screen)
}
