//! Turns what happens to a job into events, asks the lifecycle, and carries out its effects.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::lifecycle::{Cause, Effect, Event, Lifecycle};
use jobwarden_core::{JobInfo, JobSpec, Signal, Status};
use jobwarden_store::{Record, Trace};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};

use super::output::Output;
use super::saver::Saver;
use super::snapshot::{Ended, Look, Probe, Snapshot, Wake};
use super::stdin::Stdin;
use crate::engine::after;
use crate::os::{self, Query};
use crate::os::{Scanner, Tree};
use crate::pool::blocking;

/// How often a job with a memory limit is measured. The kernel has no event for it.
const MEMORY_EVERY: Duration = Duration::from_millis(100);
/// How much longer a kill waits when no count of its processes arrives.
const SCAN_PATIENCE: Duration = Duration::from_secs(30);

/// All of a live job. It outlives a panic of its actor, so that another can end it in order.
pub(crate) struct Job {
    pub info: JobInfo,
    /// How many actors have died with it.
    pub crashes: u32,
    pub(super) life: Lifecycle,
    pub(super) tree: Tree,
    pub(super) output: Output,
    pub(super) stdin: Option<Stdin>,
    pub(super) waiters: Vec<(Look, oneshot::Sender<Snapshot>)>,
    saver: Saver,
    trace: Option<Trace>,
    started: Instant,
    timer: Option<Pin<Box<Sleep>>>,
    over_memory: Option<BoxFuture<'static, Cause>>,
}

impl Job {
    pub(super) fn new(
        record: Record,
        spec: &JobSpec,
        started: Instant,
        tree: Tree,
        output: Output,
        stdin: Option<Stdin>,
        saver: Saver,
    ) -> Self {
        let life = Lifecycle::new(spec.timeout.filter(|timeout| !timeout.is_zero()), spec.grace);
        let watch = |limit| {
            over_memory(saver.engine().scanner.clone(), tree.query().clone(), limit).boxed()
        };
        let over_memory = spec.max_memory.filter(|limit| *limit > 0).map(watch);
        let Record { info, trace, .. } = record;
        Self {
            info,
            crashes: 0,
            life,
            tree,
            output,
            stdin,
            waiters: Vec::new(),
            saver,
            trace,
            started,
            timer: None,
            over_memory,
        }
    }

    /// Takes in all that is ready, and leaves `cx` to be woken for the rest.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) {
        self.output.poll(&self.saver.engine().floods, cx);
        if let Some(stdin) = &mut self.stdin {
            self.output.screen.iter_mut().for_each(|screen| stdin.answer(screen.take_answers()));
            stdin.poll(cx);
        }
        while let Some(event) = self.next_event(cx) {
            self.apply(event);
        }
    }

    fn next_event(&mut self, cx: &mut Context<'_>) -> Option<Event> {
        if let Poll::Ready(exit) = self.tree.poll_exit(cx) {
            return Some(Event::Exited(exit));
        }
        if let Poll::Ready(count) = self.tree.poll_count(cx) {
            return Some(Event::Counted(count));
        }
        if self.saver.poll(&mut self.output.log, cx).is_ready() {
            return Some(Event::Saved);
        }
        if let Some(Poll::Ready(cause)) =
            self.over_memory.as_mut().map(|watch| watch.poll_unpin(cx))
        {
            self.over_memory = None;
            if self.life.end().is_some() {
                self.info.detail = Some(format!("its leftovers were ended: {}", cause.detail()));
            }
            return Some(Event::Stop(cause, Signal::Term, None));
        }
        // On a starved machine the patience can run out before KILL has even been sent.
        let is_early = self.life.is_stopping() && self.tree.may_yet_die();
        let delay = if is_early { SCAN_PATIENCE } else { Duration::ZERO };
        let alarm = self.life.alarm().map(|alarm| after(self.started, alarm) + delay);
        if alarm != self.timer.as_ref().map(|timer| timer.deadline()) {
            self.timer = alarm.map(|alarm| Box::pin(tokio::time::sleep_until(alarm)));
        }
        self.timer.as_mut()?.poll_unpin(cx).is_ready().then_some(Event::Tick)
    }

    pub(super) fn apply(&mut self, event: Event) {
        tracing::debug!(?event);
        for effect in self.life.handle(event, self.started.elapsed()) {
            match effect {
                Effect::Drain => self.output.drain(),
                Effect::Watch => self.tree.watch(),
                Effect::Sweep(signal) => self.tree.sweep(signal),
                Effect::Save => {
                    self.tree.reap();
                    if self.life.is_over() {
                        self.let_go();
                    }
                    let record = self.record();
                    self.saver.save(record);
                }
                Effect::Announce => self.show_end(),
                Effect::Finish => {}
            }
        }
    }

    /// Closes all that ties the job to processes. This also frees a descriptor for the record.
    fn let_go(&mut self) {
        self.tree.finish();
        self.output.close();
        self.stdin.take().iter_mut().for_each(Stdin::close);
        (self.trace, self.over_memory) = (None, None);
    }

    fn show_end(&mut self) {
        self.info = self.with_end(self.info.clone());
    }

    fn with_end(&self, mut info: JobInfo) -> JobInfo {
        let Some(end) = self.life.end().filter(|_| info.status == Status::Running) else {
            return info;
        };
        (info.exit, info.runtime) = (end.exit, end.at);
        info.ended_at =
            chrono::Duration::from_std(end.at).ok().map(|runtime| info.started_at + runtime);
        (info.status, info.detail) = match (&end.cause, end.exit) {
            (Some(cause), _) => (cause.status(), Some(cause.detail())),
            (None, Some(_)) => (Status::Exited, info.detail.take()),
            (None, None) => (
                Status::Failed,
                Some(
                    "the host reaped the command, so its exit code is unknown: \
                a host must not ignore SIGCHLD or wait for any child"
                        .into(),
                ),
            ),
        };
        if let Some(Cause::Kill(reason)) = &end.cause {
            info.kill_reason.clone_from(reason);
        }
        info
    }

    fn with_counts(&self, mut info: JobInfo) -> JobInfo {
        let log = &self.output.log;
        (info.bytes, info.stderr_bytes, info.cpu) =
            (log.end(), log.stderr_bytes(), self.tree.cpu());
        info.log_error = log.error().map(str::to_owned);
        if info.status == Status::Running {
            info.runtime = self.started.elapsed();
        } else {
            info.leftover = self.life.processes();
        }
        if self.life.is_over() && self.life.processes() > 0 {
            let pids: Vec<String> =
                self.tree.members().iter().take(20).map(|m| m.id.pid.to_string()).collect();
            let survivors = format!(
                "these processes could not be ended, being another user's or stuck in the kernel: {}",
                pids.join(", ")
            );
            info.detail =
                Some(info.detail.into_iter().chain([survivors]).collect::<Vec<_>>().join("; "));
        }
        info
    }

    fn record(&self) -> Record {
        let info = self.with_counts(self.with_end(self.info.clone()));
        Record {
            info,
            trace: self.trace.clone(),
            screen: self.output.screen.as_ref().map(|screen| screen.screen()),
        }
    }

    pub(super) fn is_due(&self, wake: Wake) -> bool {
        let Wake::On { past, end } = wake else { return true };
        self.life.is_done()
            || (end && self.life.is_announced())
            || past.is_some_and(|past| self.output.log.end() > past)
    }

    pub(super) fn snapshot(&mut self, with_screen: bool) -> Snapshot {
        // A command that has died is not shown as running while its children sit out their grace.
        if self.output.log.unsaved() == 0 && self.life.is_stopping() {
            self.show_end();
        }
        let screen =
            self.output.screen.as_ref().filter(|screen| with_screen || screen.is_full_screen());
        Snapshot {
            info: self.with_counts(self.info.clone()),
            view: self.output.log.view(self.life.is_over()),
            screen: screen.map(|screen| screen.screen()),
            announced: self.life.is_announced(),
            done: self.life.is_done(),
            last_output: self.output.last_at,
            query: (!self.life.is_over()).then(|| self.tree.query().clone()),
            probe: self.probe(),
        }
    }

    fn probe(&self) -> Option<Probe> {
        let stdin = self.stdin.as_ref().filter(|_| self.life.end().is_none())?;
        let output = &self.output;
        let unanswered = stdin.last_at.is_none_or(|sent| output.last_at > sent);
        Some(Probe {
            pipe: Arc::downgrade(stdin.fd.as_ref()?),
            terminal: stdin.terminal.as_ref().map(Arc::downgrade),
            prompt: (output.log.end(), stdin.sends),
            last_activity: output.last_at.max(stdin.last_at.unwrap_or(self.started)),
            is_busy: !(stdin.is_idle() && output.is_drawn()),
            shows_prompt: match &output.screen {
                Some(screen) => screen.is_full_screen() || (unanswered && screen.shows_prompt()),
                None => unanswered && output.last_byte.is_some_and(|byte| byte != b'\n'),
            },
        })
    }

    /// What remains of the job, once no disk and no reader needs its actor.
    pub(super) fn ended(&self) -> Option<Ended> {
        let log = &self.output.log;
        let is_read = self.output.reader.is_none_or(|at| at >= log.end());
        (self.life.is_done() && self.saver.is_idle() && is_read).then(|| {
            let view = log.view(true);
            Ended { record: self.record(), view: view.detached().or(log.error().map(|_| view)) }
        })
    }
}

/// The runtime or the supervisor is gone. The tree ends its processes; this leaves a true record.
impl Drop for Job {
    fn drop(&mut self) {
        if self.life.is_over() && self.saver.is_idle() {
            return;
        }
        self.output.drain();
        let mut record = self.record();
        if record.info.status == Status::Running {
            let (status, why) = match self.crashes {
                0 => (Status::Killed, "its job system was dropped, or its supervisor panicked"),
                _ => (Status::Failed, "jobwarden's actor for it panicked"),
            };
            (record.info.status, record.info.detail) = (status, Some(why.into()));
            record.info.ended_at = Some(chrono::Utc::now());
        }
        self.saver.save_now(&self.output.log, &record);
    }
}

async fn over_memory(scanner: Scanner, mut query: Query, limit: u64) -> Cause {
    loop {
        tokio::time::sleep(MEMORY_EVERY).await;
        let members = scanner.find(query.clone()).await;
        query.known = members.iter().map(|member| member.id).collect();
        // The cheap figure counts shared pages several times, so it can only rule an excess out.
        if members.iter().map(|member| member.resident_bytes).sum::<u64>() > limit
            && let Ok(held) = blocking(move || os::memory_bytes(&members)).await
            && held > limit
        {
            return Cause::Memory(held, limit);
        }
    }
}
