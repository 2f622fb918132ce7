//! Starts and kills.

use std::sync::Arc;

use jobwarden_core::lifecycle::Cause;
use jobwarden_core::protocol::{Lease, Start};
use jobwarden_core::{ErrorKind, JobRef, Kill, Result, Signal};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Local;
use super::find::Target;
use super::read::Telling;
use super::served::{Caller, Served, Undo};
use super::wait::Watch;
use crate::job::{Hold, JobMsg, Launch, Look, Snapshot, Wake};
use crate::supervisor::{Place, SupervisorMsg, Told};

const REASON_CHARS: usize = 1024;
/// How often a replace tries, when other starts keep taking the name first.
const REPLACE_TRIES: usize = 8;

impl Local {
    pub(super) async fn start(self: &Arc<Self>, start: Start, caller: &Caller) -> Result<Served> {
        let Start { mut spec, origin, wait, piped } = start;
        let mut watch = Watch::new(wait, Instant::now())?;
        spec.env_policy = spec.env_policy.max(self.engine.config.env_policy);
        spec.validate()?;
        let hold = watch.has_pattern().then(Arc::<Hold>::default);
        let mut launch = Box::new(Launch { spec, origin, hold: hold.clone(), piped });

        let mut tries = if launch.spec.replace { REPLACE_TRIES } else { 0 };
        let (id, actor, undo) = loop {
            let again = (tries > 0).then(|| launch.clone());
            if let Some(name) = launch.spec.name.clone().filter(|_| tries > 0) {
                for id in self.ask(move |table| table.named(&name)).await.unwrap_or_default() {
                    self.stop(&mut self.find(&id.into()).await?, Cause::Replace, &Kill::default())
                        .await?;
                }
            }
            // The job is cancelled from the moment it exists, wherever the answer is dropped.
            let (reply, started) = oneshot::channel();
            let (session, caller) = (self.clone(), caller.clone());
            let answer = move |started: Result<_>| {
                let _ = reply.send(started.map(|(id, actor)| {
                    let cancel = move || {
                        (piped || !caller.is_gone())
                            .then(|| session.tell(move |table| table.cancel(id)))
                    };
                    (id, actor, Undo::default().with(move || _ = cancel()))
                }));
            };
            let _ = self.supervisor.send_message(SupervisorMsg::Start(
                self.key,
                launch,
                Box::new(answer),
            ));
            match (started.await.map_err(|_| self.closed())?, again) {
                (Err(error), Some(again)) if error.kind == ErrorKind::NameInUse => {
                    (launch, tries) = (again, tries - 1)
                }
                (started, _) => break started?,
            }
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        };

        watch.restart(hold);
        let woken = self
            .watch(Target { id, place: Place::Live(actor), told: Told::default() }, &watch)
            .await?;
        let served = self.report_wait(woken, &watch, None).await?;
        Ok(Served {
            undo: served.undo.and(undo),
            lease: piped.then_some(Lease::Reader(id)),
            ..served
        })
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
        let telling = Telling { max_bytes: kill.max_bytes, peek: kill.peek, prompt: None };
        self.report_new(target, snapshot, telling, |_| ()).await
    }

    /// Returns when the job has no process left.
    async fn stop(
        self: &Arc<Self>,
        target: &mut Target,
        cause: Cause,
        kill: &Kill,
    ) -> Result<Snapshot> {
        if kill.signal == Signal::Other(0) {
            return Err(
                ErrorKind::InvalidArgument.error("0 is not a signal: use TERM, INT or KILL")
            );
        }
        let messages = |reply| {
            let done = Look { wake: Wake::DONE, ..Look::default() };
            vec![JobMsg::Stop(cause.clone(), kill.signal, kill.grace), JobMsg::Look(done, reply)]
        };
        let answer = self.call(target, messages).await?;
        self.snapshot(target, answer, false).await
    }
}
