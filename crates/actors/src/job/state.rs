//! Turns what happens to a job into events, asks the lifecycle, and carries out its effects.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::hint::Hint;
use jobwarden_core::lifecycle::{Cause, Effect, Event, Lifecycle};
use jobwarden_core::shell::PipeFailure;
use jobwarden_core::{
    Alert, Error, ErrorKind, Exit, Finished, JobId, JobInfo, Result, Signal, Status,
};
use jobwarden_process::{Fingerprint, Inspector, Started, Tree};
use jobwarden_store::{Log, LogWriter, SessionStore, Trace};
use tokio::sync::oneshot::Sender;
use tokio::time::Instant;

use super::alarm::Alarm;
use super::capture::Capture;
use super::output::Output;
use super::run::Run;
use super::saver::Saver;
use super::snapshot::{Ended, Pending};
use super::spawn::{Spawned, Spawning};
use super::stdin::Stdin;
use super::stop::{Stop, add_detail, note_cause};
use super::watcher::Watching;
use crate::engine::{Engine, after};

/// How often a job with a memory limit is measured. The kernel has no event for it.
const MEMORY_EVERY: Duration = Duration::from_millis(100);
/// How often the CPU time of a job that holds a heavy place is measured.
const CPU_EVERY: Duration = Duration::from_secs(1);
/// How much longer a kill waits when no count of its processes arrives.
const COUNT_PATIENCE: Duration = Duration::from_secs(30);

/// What a job tells its supervisor. Each is sent before any caller hears the same, so that the
/// caller's next request finds the job's name and its place under the limit free.
pub(crate) enum Notice {
    /// Its command has ended. With `is_reported`, its starter gets an error that says so.
    Ended { finished: Finished, is_reported: bool },
    /// Its command has ended while no call was waiting for it, and its client has a command for that.
    Unawaited(Box<JobInfo>, Arc<Run>),
    /// Its condition has been met, or still is. With `may_lapse`, by a port or a probe.
    Ready { job: JobId, may_lapse: bool },
    /// The port or the probe that made it ready has failed a check.
    Lapsed(JobId),
    /// Lines have matched its alert.
    Alerts(Vec<Alert>),
    /// It holds a heavy place, and has used this much CPU time, if that could be measured.
    Measured(JobId, Option<Duration>),
    /// It has no process left.
    Gone(JobId),
    /// Its actor stops, and this is what remains.
    Retired(Arc<Ended>),
    /// Its actor has died.
    Crashed(Box<Job>),
}

pub(crate) type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

/// All of a live job. It outlives a panic of its actor, so that another can end it in order.
pub(crate) struct Job {
    pub info: JobInfo,
    /// How many actors have died with it.
    pub crashes: u32,
    /// A caller has sent it KILL as a plain signal, which leaves its status `exited`.
    pub(super) was_sent_kill: bool,
    pub(super) notify: Notify,
    pub(super) life: Lifecycle,
    /// `None` until the spawn has succeeded.
    pub(super) tree: Option<Box<dyn Tree>>,
    pub(super) output: Output,
    pub(super) stdin: Option<Stdin>,
    pub(super) waiters: Vec<Pending>,
    pub(super) watching: Option<Box<Watching>>,
    pub(super) saver: Saver,
    pub(super) trace: Option<Trace>,
    /// Time zero of the lifecycle.
    pub(super) entered_at: Instant,
    /// How long after that its process started.
    pub(super) spawn_delay: Duration,
    pub(super) run: Arc<Run>,
    spawning: Spawning,
    capture: Option<Box<Capture>>,
    spawn_error: Option<Box<Error>>,
    /// Answered when the job has its process and its files, or has ended without them.
    starter: Option<Sender<Result<()>>>,
    pub(super) engine: Arc<Engine>,
    alarm: Alarm,
    over_memory: Option<BoxFuture<'static, Cause>>,
    measuring_cpu: Option<BoxFuture<'static, ()>>,
}

impl Job {
    /// A job that is starting. Nothing happens until it is polled.
    pub fn new(
        engine: &Arc<Engine>,
        index: Arc<SessionStore>,
        info: JobInfo,
        run: Arc<Run>,
        starter: Sender<Result<()>>,
        notify: Notify,
    ) -> Self {
        let (spec, paths) = (&run.recipe.spec, engine.store.files(info.id));
        let unix_ms = info.started_at.timestamp_millis();
        let writer = LogWriter::new(engine.store.clone(), paths.clone(), unix_ms);
        let state_pipe = index.dir().join(format!("{}.state", info.id));
        let mut job = Self {
            crashes: 0,
            was_sent_kill: false,
            notify,
            life: Lifecycle::new(spec.timeout.filter(|timeout| !timeout.is_zero()), spec.grace),
            tree: None,
            output: Output::new(Log::new(&writer, spec.split), &run),
            stdin: Stdin::of(spec),
            waiters: Vec::new(),
            watching: None,
            saver: Saver::new(engine.clone(), index, paths, writer),
            trace: None,
            entered_at: Instant::now(),
            spawn_delay: Duration::ZERO,
            spawn_error: None,
            starter: Some(starter),
            engine: engine.clone(),
            alarm: Alarm::default(),
            over_memory: None,
            measuring_cpu: None,
            capture: None,
            spawning: Spawning::new(info.id, run.clone(), state_pipe),
            run,
            info,
        };
        job.apply(Event::Start);
        job
    }

    /// Takes in all that is ready, and leaves `cx` to be woken for the rest. Ready once the job
    /// needs its actor no more.
    ///
    /// Output comes before events, so that a save takes it along, and before input, as it may hold
    /// a question for the terminal. Callers come last, so that they see the outcome of all this.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.output.poll(cx);
        if let Some(capture) = &mut self.capture {
            capture.poll(cx);
        }
        if let Some(stdin) = &mut self.stdin {
            if let Some(screen) = &mut self.output.screen {
                stdin.answer(screen.take_answers());
            }
            stdin.poll(cx);
        }
        while let Some(event) = self.next_event(cx) {
            self.apply(event);
        }
        self.poll_watching(cx);
        self.measuring_cpu.take_if(|measuring| measuring.poll_unpin(cx).is_ready());
        if self.life.is_done() {
            // The disk may only now have taken the output, and the remains must not hold it too.
            self.output.trim(cx.waker());
        }
        let remains = self.remains();
        let is_retired = remains.is_some();
        if let Some(remains) = remains {
            (self.notify)(Notice::Retired(Arc::new(remains)));
        }
        self.answer_starter();
        self.answer_waiters();
        if is_retired { Poll::Ready(()) } else { Poll::Pending }
    }

    pub fn stop(&mut self, Stop { mut cause, signal, grace }: Stop) {
        if let Cause::Kill(Some(reason)) = &mut cause {
            self.run.recipe.secrets.mask_cut(reason);
        }
        if let Some(watching) = &mut self.watching {
            watching.checks.close();
        }
        // A command that has already ended by itself must not be called killed.
        if let Some(Poll::Ready(exit)) = self.tree.as_mut().map(|tree| tree.try_exit()) {
            self.apply(Event::Exited(exit));
        }
        let ender = self.run.ender.get().filter(|it| it.is_person && it.ends_leftovers);
        if let Some(ender) = ender.filter(|_| !self.life.is_stopping() && !self.life.is_over()) {
            let why = format!("its leftovers were ended: {}{}", cause.detail(), ender.remark());
            add_detail(&mut self.info, &why);
        }
        self.apply(Event::Stop(cause, signal, grace));
    }

    fn poll_spawn(&mut self, cx: &mut Context<'_>) -> Option<Event> {
        let Poll::Ready(outcome) = self.spawning.poll(cx) else { return None };
        // The pipes that it brings are polled in the next turn.
        cx.waker().wake_by_ref();
        let Spawned { process, at, capture } = match outcome {
            Ok(spawned) => spawned,
            Err(mut error) => {
                error.job = Some(self.info.id);
                self.run.recipe.secrets.mask(&mut error.message);
                tracing::info!(%error, "the job could not start");
                let why = self.spawn_error.insert(Box::new(error)).message.clone();
                return Some(Event::SpawnFailed(why));
            }
        };
        let Started { fingerprint, tree, output, input } = process;
        let Fingerprint { pid, tag, born, containment } = fingerprint;
        self.info.pid = Some(pid);
        if self.info.sandboxed {
            self.info.containment = containment;
        }
        self.trace = Some(Trace { boot: self.engine.host.0, tag, born });
        self.spawn_delay = at - self.entered_at;
        self.output.connect(output);
        if let Some(stdin) = &mut self.stdin {
            stdin.connect(input);
        }
        let memory_limit = self.run.recipe.spec.max_memory.filter(|limit| *limit > 0);
        self.over_memory = memory_limit.map(|most| over_memory(tree.inspector(), most).boxed());
        self.measuring_cpu = self.run.ticket.map(|_| {
            measure_cpu(self.info.id, self.run.clone(), tree.inspector(), self.notify.clone())
                .boxed()
        });
        self.tree = Some(tree);
        self.capture = capture;
        self.begin_watching();
        Some(Event::Spawned)
    }

    fn next_event(&mut self, cx: &mut Context<'_>) -> Option<Event> {
        if let Some(event) = self.poll_spawn(cx) {
            return Some(event);
        }
        if let Some(tree) = &mut self.tree {
            if let Poll::Ready(exit) = tree.poll_exit(cx) {
                return Some(Event::Exited(exit));
            }
            if let Poll::Ready(count) = tree.poll_count(cx) {
                return Some(Event::Counted(count));
            }
        }
        if self.saver.poll(&mut self.output.log, cx).is_ready() {
            return Some(Event::Saved);
        }
        if let Some(Poll::Ready(cause)) = self.over_memory.as_mut().map(|it| it.poll_unpin(cx)) {
            self.over_memory = None;
            if self.life.end().is_some() {
                self.info.detail = Some(format!("its leftovers were ended: {}", cause.detail()));
            }
            return Some(Event::Stop(cause, Signal::Term, None));
        }
        // On a starved machine the patience can run out before KILL has even been sent.
        let is_early =
            self.life.is_stopping() && self.tree.as_ref().is_some_and(|tree| tree.may_yet_die());
        let delay = if is_early { COUNT_PATIENCE } else { Duration::ZERO };
        let alarm = self.life.alarm().map(|alarm| after(self.entered_at, alarm) + delay);
        self.alarm.poll(alarm, cx).then_some(Event::Tick)
    }

    fn apply(&mut self, event: Event) {
        tracing::debug!(?event);
        for effect in self.life.handle(event, self.entered_at.elapsed()) {
            match (effect, &mut self.tree) {
                (Effect::Spawn, _) => self.spawning.begin(&self.engine),
                (Effect::CancelSpawn, _) => self.spawning.cancel(),
                (Effect::MakeFiles, _) => self.saver.save(self.record()),
                (Effect::Drain, _) => self.output.drain(),
                (Effect::Watch, Some(tree)) => tree.watch(),
                (Effect::Sweep(signal), Some(tree)) => {
                    tree.sweep(signal);
                    self.save_cause();
                }
                (Effect::Watch | Effect::Sweep(_), None) => {}
                (Effect::Save, _) => self.save(),
                (Effect::Announce, _) => self.announce(),
                (Effect::Finish, _) => {
                    self.tell_successor();
                    (self.notify)(Notice::Gone(self.info.id));
                }
            }
        }
    }

    /// Records why the job is being ended, in case the host does not live to see the end.
    fn save_cause(&mut self) {
        if let Some(cause) = self.life.cause() {
            let mut record = self.record();
            note_cause(&mut record.info, cause);
            self.saver.save(record);
        }
    }

    /// Brings the record of a job that has started up to date with its `info`.
    pub(super) fn save_again(&mut self) {
        match (&self.tree, self.life.cause(), self.life.end()) {
            (None, ..) => {}
            (Some(_), Some(_), None) => self.save_cause(),
            (Some(_), ..) => self.saver.save(self.record()),
        }
    }

    fn save(&mut self) {
        if let Some(tree) = &mut self.tree {
            tree.reap();
        }
        self.finish_capture();
        if self.life.is_over() {
            self.let_go();
        }
        self.saver.save(self.record());
    }

    /// Takes in what the shell has reported, before anyone hears of the command's end.
    fn finish_capture(&mut self) {
        let (Some(mut capture), Some(end)) = (self.capture.take(), self.life.end()) else { return };
        let has_exited = end.cause.is_none() && matches!(end.exit, Some(Exit::Code(_)));
        let failure = capture.drain().filter(|_| has_exited);
        match (&end.cause, end.exit) {
            _ if !self.run.recipe.spec.persist => {}
            (None, Some(Exit::Code(_))) => match capture.persist(&self.run, &self.engine.disk) {
                Ok((cwd, note)) => {
                    self.info.persisted_cwd = Some(cwd.into());
                    self.info.detail = note.or(self.info.detail.take());
                }
                Err(why) => self.info.detail = Some(why),
            },
            (None, _) => {
                self.info.detail = Some("nothing was persisted, as a signal ended it".into())
            }
            (Some(_), _) => {}
        }
        if let Some(PipeFailure { codes, may_be_cut_off }) = failure {
            self.info.pipe_codes = codes;
            if may_be_cut_off {
                add_detail(&mut self.info, Hint::CutOff.text());
            }
        }
    }

    /// Closes all that ties the job to processes. This also frees a descriptor for the record.
    fn let_go(&mut self) {
        if let Some(tree) = &mut self.tree {
            tree.release();
        }
        if let Some(mut stdin) = self.stdin.take() {
            stdin.close();
        }
        self.output.close();
        self.spawning.abandon();
        self.trace = None;
        self.measuring_cpu = None;
        self.over_memory = None;
    }

    fn announce(&mut self) {
        self.show_end();
        // A spawn that was called off is no error of the start: the job was killed.
        self.spawn_error.take_if(|error| {
            self.info.status != Status::Failed || error.kind == ErrorKind::NotRunning
        });
        let is_reported = self.spawn_error.is_some()
            && self.starter.as_ref().is_some_and(|starter| !starter.is_closed());
        (self.notify)(Notice::Ended { finished: Finished::from(&self.info), is_reported });
        let is_awaited = self.run.waiters.has_any() || self.run.piped;
        let cause = self.life.end().and_then(|end| end.cause.as_ref());
        let is_expected = matches!(cause, Some(Cause::Cancel | Cause::Replace | Cause::Close));
        if self.run.recipe.settings().on_end.is_some() && !is_awaited && !is_expected {
            (self.notify)(Notice::Unawaited(Box::new(self.info.clone()), self.run.clone()));
        }
    }

    fn answer_starter(&mut self) {
        let is_settled = self.life.has_files() || self.life.is_announced();
        if let Some(starter) = self.starter.take_if(|_| is_settled) {
            let _ = starter.send(self.spawn_error.take().map_or(Ok(()), |error| Err(*error)));
        }
    }

    /// What remains of the job, once no disk, no reader and no watcher needs its actor.
    fn remains(&self) -> Option<Ended> {
        let log = &self.output.log;
        let is_read = self.output.reader.is_none_or(|at| at >= self.output.end_for_reader());
        let is_watched = self.is_watched() || self.is_checked();
        (self.life.is_done() && self.saver.is_idle() && is_read && !is_watched).then(|| {
            let view = log.view(true);
            let view = view.detached().or(log.error().map(|_| view));
            Ended { record: self.record(), view, run: Some(self.run.clone()) }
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
            record.info.status = status;
            record.info.detail = Some(why.into());
            record.info.ended_at = Some(chrono::Utc::now());
        }
        // A job that is done and still unsaved has already waited for its disk in vain.
        self.saver.save_last(&self.output.log, record, !self.life.is_done());
    }
}

/// Tells the supervisor the job's CPU time, for as long as it holds a heavy place.
async fn measure_cpu(id: JobId, run: Arc<Run>, processes: Arc<dyn Inspector>, notify: Notify) {
    loop {
        tokio::time::sleep(CPU_EVERY).await;
        if !run.holds_place.load(Ordering::Relaxed) {
            return;
        }
        notify(Notice::Measured(id, processes.cpu(Duration::ZERO).await));
    }
}

async fn over_memory(processes: Arc<dyn Inspector>, limit: u64) -> Cause {
    loop {
        tokio::time::sleep(MEMORY_EVERY).await;
        if let Some(held) = processes.memory_over(limit).await {
            return Cause::Memory(held, limit);
        }
    }
}
