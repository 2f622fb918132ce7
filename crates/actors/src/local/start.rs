//! Starts and kills.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, START_PATIENCE};
use jobwarden_core::protocol::{Lease, Start};
use jobwarden_core::{ErrorKind, JobRef, Kill, Result, Signal};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::Local;
use super::find::Target;
use super::read::NewOutput;
use super::served::Served;
use super::wait::Watch;
use crate::job::{Bookmark, JobMsg, Launch, Snapshot, SnapshotRequest, Wake};
use crate::supervisor::{Entered, Location, Seen, SessionMsg, StartRequest};
use crate::undo::Caller;

const REASON_CHARS: usize = 1024;
/// How often a replace tries, and how far apart, when other starts keep taking the name first.
const REPLACE_TRIES: usize = 8;
const REPLACE_PAUSE: Duration = Duration::from_millis(5);
/// Even a start that does not wait gives a slow disk this long to make the job's files.
const LEAST_FILES_PATIENCE: Duration = Duration::from_millis(500);

impl Local {
    pub(super) async fn start(self: &Arc<Self>, start: Start, caller: &Caller) -> Result<Served> {
        let Start { mut spec, origin, wait, piped } = start;
        let files_patience = wait.limit.clamp(LEAST_FILES_PATIENCE, START_PATIENCE);
        let mut watch = Watch::new(wait, Instant::now())?;
        spec.env_policy = spec.env_policy.max(self.engine.config.env_policy);
        spec.validate()?;
        let bookmark = watch.has_pattern().then(Arc::<Bookmark>::default);
        let launch = Launch { spec, origin, bookmark: bookmark.clone(), piped };

        let Entered { id, actor, started, undo } = self.enter(launch, caller).await?;
        let mut target = Target { id, location: Location::Live(actor), seen: Seen::default() };
        watch.restart(bookmark.clone());
        // A wait counts from the job's start, but not after the disk has used its time up.
        if self.await_start(&mut target, started, files_patience).await? {
            watch.restart(bookmark);
        }
        let outcome = self.watch(target, &watch).await?;
        let served = self.report_wait(outcome, &watch, None).await?;
        Ok(Served {
            undo: served.undo.and(undo),
            lease: piped.then_some(Lease::Reader(id)),
            ..served
        })
    }

    /// Has the supervisor enter the job, after ending any that it replaces.
    async fn enter(self: &Arc<Self>, launch: Launch, caller: &Caller) -> Result<Entered> {
        let request = async |launch| {
            let caller = caller.clone();
            let start = |reply| SessionMsg::Start(Box::new(StartRequest { launch, caller, reply }));
            self.port.ask(start).await.ok_or_else(|| self.closed())?
        };
        let Some(name) = launch.spec.name.clone().filter(|_| launch.spec.replace) else {
            return request(launch).await;
        };
        let mut tries = 0;
        loop {
            let named = self.port.ask(|reply| SessionMsg::Named { name: name.clone(), reply });
            for id in named.await.unwrap_or_default() {
                let mut old = self.find(&id.into()).await?;
                self.stop(&mut old, Cause::Replace, &Kill::default()).await?;
            }
            match request(launch.clone()).await {
                Err(error) if error.kind == ErrorKind::NameInUse && tries < REPLACE_TRIES => {}
                entered => return entered,
            }
            tries += 1;
            sleep(REPLACE_PAUSE).await;
        }
    }

    /// Waits until the job has its process and its files, and fails if its spawn does. Gives false
    /// if the disk stalls the spawn for [`START_PATIENCE`], or the files for `files_patience`.
    async fn await_start(
        self: &Arc<Self>,
        target: &mut Target,
        started: oneshot::Receiver<Result<()>>,
        files_patience: Duration,
    ) -> Result<bool> {
        let files_stall = async {
            sleep(files_patience).await;
            let snapshot = self.snapshot(target, SnapshotRequest::default()).await;
            if snapshot.is_ok_and(|job| job.info.pid.is_none()) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            started = started => started.unwrap_or(Ok(())).map(|()| true),
            () = files_stall => Ok(false),
            () = self.engine.disk.start_stalls() => Ok(false),
        }
    }

    pub(super) async fn kill(
        self: &Arc<Self>,
        job: JobRef,
        kill: Kill,
        cancel: bool,
    ) -> Result<Served> {
        let mut target = self.find(&job).await?;
        let reason = kill.reason.as_ref().map(|reason| reason.chars().take(REASON_CHARS).collect());
        let cause = if cancel { Cause::Cancel } else { Cause::Kill(reason) };
        let snapshot = self.stop(&mut target, cause, &kill).await?;
        let wanted = NewOutput { max_bytes: kill.max_bytes, peek: kill.peek, prompt: None };
        self.report_new(target, snapshot, wanted, |_| ()).await
    }

    /// Returns when the job has no process left.
    async fn stop(
        self: &Arc<Self>,
        target: &mut Target,
        cause: Cause,
        kill: &Kill,
    ) -> Result<Snapshot> {
        let Kill { signal, grace, .. } = *kill;
        if signal == Signal::Other(0) {
            return Err(
                ErrorKind::InvalidArgument.error("0 is not a signal: use TERM, INT or KILL")
            );
        }
        let messages = |reply| {
            let stop = JobMsg::Stop { cause: cause.clone(), signal, grace };
            [stop, JobMsg::Snapshot { request: Wake::DONE.into(), reply }]
        };
        let answer = self.call(target, messages).await?;
        self.snapshot_of(target, answer, false).await
    }
}
