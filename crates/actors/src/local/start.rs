//! Starts and kills.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::OptionFuture;
use jobwarden_core::hint::{Circumstances, Hint};
use jobwarden_core::lifecycle::{Cause, START_PATIENCE};
use jobwarden_core::protocol::{ClientSettings, Lease, Origin, Reply, Start};
use jobwarden_core::redact::Secrets;
use jobwarden_core::{Error, ErrorKind, JobRef, Kill, Result, Signal};
use jobwarden_process::pool::locked;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::Local;
use super::find::Target;
use super::read::NewOutput;
use super::served::Served;
use super::wait::Watch;
use crate::clients::PendingLogin;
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
        let files_patience = start.wait.limit.clamp(LEAST_FILES_PATIENCE, START_PATIENCE);
        let mut watch = Watch::new(start.wait.clone(), Instant::now())?;
        let bookmark = watch.has_pattern().then(Arc::<Bookmark>::default);
        let launch = self.prepare(start, bookmark.as_ref().map(Arc::downgrade)).await?;
        let (piped, login, circumstances) =
            (launch.piped, launch.login.clone(), launch.circumstances);

        let Entered { id, actor, started, undo } = self.enter(launch, caller).await?;
        let mut target = Target { id, location: Location::Live(actor), seen: Seen::default() };
        watch.restart(bookmark.clone());
        // A wait counts from the job's start, but not after the disk has used its time up.
        let started = self.await_start(&mut target, started, files_patience).await;
        if started.map_err(|error| with_hint(error, circumstances))? {
            watch.restart(bookmark);
        }
        let outcome = self.watch(target, &watch).await?;
        let mut served = self.report_wait(outcome, &watch, None).await?;
        if let (Reply::Report(report), Some(login)) = (&mut served.reply, login) {
            report.notes.extend(locked(&login.failure).take());
        }
        Ok(Served {
            undo: served.undo.and(undo),
            lease: piped.then_some(Lease::Reader(id)),
            ..served
        })
    }

    /// Checks a start, and adds what the session knows of its client.
    async fn prepare(&self, start: Start, bookmark: Option<Weak<Bookmark>>) -> Result<Launch> {
        let Start { mut spec, origin, piped, client: mut settings, .. } = start;
        // The host's protections also hold for a client in another process that brings none.
        let host = &self.engine.config;
        spec.env_policy = spec.env_policy.max(host.env_policy);
        if settings.wrap.is_empty() {
            settings.wrap.clone_from(&host.wrap);
        }
        if settings.confine.is_empty() {
            settings.confine.extend(host.confine.iter().map(Into::into));
        }
        settings.redact |= host.redact;
        settings.secrets.extend_from_slice(&host.secrets);
        spec.validate()?;

        let client = self.clients.get(&settings.name);
        let state = client.state().filter(|_| !spec.fresh);
        let circumstances = Circumstances::new(&spec, settings.login, client.note_start(&spec));
        let login = OptionFuture::from(self.login(&settings, origin.as_ref())).await;
        let origin = origin.map(|origin| client.share(origin));
        let mut launch = Launch {
            secrets: Secrets::default(),
            spec,
            origin,
            settings,
            client,
            state,
            login,
            circumstances,
            bookmark,
            piped,
        };
        launch.secrets = launch.find_secrets();
        if launch.spec.persist && !launch.is_sh_script() {
            return Err(ErrorKind::Unsupported.error(format!(
                "persist works in bash and sh, and commands are set to run in {:?}: give cwd and env instead",
                launch.settings.shell.unwrap_or_default()
            )));
        }
        Ok(launch)
    }

    /// The outcome of the client's login shell, if it wants one. The first call starts that.
    pub fn login(
        &self,
        settings: &ClientSettings,
        origin: Option<&Origin>,
    ) -> Option<PendingLogin> {
        let env = || origin.map_or_else(|| std::env::vars_os().collect(), |it| it.env.clone());
        settings
            .login
            .then(|| self.clients.get(&settings.name).login(&self.engine, &self.port, env))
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

/// A program is not found on a `PATH` that has `$PATH` in it.
fn with_hint(mut error: Error, circumstances: Circumstances) -> Error {
    if error.kind == ErrorKind::SpawnFailed && circumstances.has_literal_variable {
        error.message = format!("{}; {}", error.message, Hint::LiteralEnv.text());
    }
    error
}
