//! The parts of a job that runs under a worker. They pass orders on, and hand over what was heard.
//!
//! One task polls all the parts of a job, so they share a waker.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_core::activity::Activity;
use jobwarden_core::terminal::Size;
use jobwarden_core::{ErrorKind, Exit, Result, Signal, Stream, Usage};
use serde::de::DeserializeOwned;
use tokio_util::sync::DropGuard;

use super::connection::{Connection, JobState, MOST_CPU};
use super::messages::{Count, INPUT_WINDOW, OUTPUT_WINDOW, Order, Question, ToWorker, weight};
use crate::{Blocked, Input, Inspector, LineMode, Output, Sink, Tree};

/// The worker hears of taken output in steps of this weight, and one poll hands over no more.
const TAKEN_STEP: usize = OUTPUT_WINDOW / 4;

/// One job of a worker.
#[derive(Clone)]
pub(super) struct RemoteJob {
    pub connection: Arc<Connection>,
    pub number: u64,
}

impl RemoteJob {
    fn order(&self, order: Order) {
        self.connection.send(&ToWorker::Job(self.number, order));
    }

    fn with<T>(&self, work: impl FnOnce(&mut JobState) -> Option<T>) -> Option<T> {
        self.connection.with_job(self.number, work).flatten()
    }

    /// Ready if `take` finds something. If not, `cx` is woken when more has been heard.
    pub fn poll<T>(
        &self,
        cx: &Context<'_>,
        take: impl FnOnce(&mut JobState) -> Option<T>,
    ) -> Poll<T> {
        let taken = self.with(|job| {
            job.waker = Some(cx.waker().clone());
            take(job)
        });
        taken.map_or(Poll::Pending, Poll::Ready)
    }

    fn ask<T: DeserializeOwned + 'static>(
        &self,
        question: Question,
    ) -> BoxFuture<'static, Option<T>> {
        self.connection.ask(self.number, question).boxed()
    }
}

impl std::fmt::Debug for RemoteJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RemoteJob").field(&self.number).finish()
    }
}

pub(super) struct RemoteTree {
    job: RemoteJob,
    /// Keeps the worker from being retired, until the tree is released.
    lease: Option<Arc<DropGuard>>,
    has_exited: bool,
    wants_counts: bool,
    last_count: Count,
    cpu: Duration,
    loss: Option<&'static str>,
}

impl RemoteTree {
    pub fn new(job: RemoteJob, lease: Arc<DropGuard>) -> Self {
        Self {
            job,
            lease: Some(lease),
            has_exited: false,
            wants_counts: false,
            last_count: Count::default(),
            cpu: Duration::ZERO,
            loss: None,
        }
    }

    fn take_exit(&mut self, job: &JobState) -> Option<Option<Exit>> {
        let exit = job.exit.or(job.loss.map(|_| None)).filter(|_| !self.has_exited)?;
        (self.has_exited, self.cpu) = (true, job.cpu);
        self.loss = job.loss.filter(|_| job.exit.is_none());
        Some(exit)
    }

    fn count(&mut self, signal: Option<Signal>) {
        let is_first = !std::mem::replace(&mut self.wants_counts, true);
        let is_under_way = is_first && self.has_exited && signal.is_none();
        self.last_count.may_yet_die = signal == Some(Signal::Kill);
        let round = self.job.with(|job| {
            if !is_under_way {
                (job.round, job.count) = (job.round + 1, None);
            }
            job.is_owed = job.count.is_none();
            Some(job.round)
        });
        self.job.connection.is_owed.notify_one();
        if let Some(round) = round.filter(|_| !is_under_way) {
            self.job.order(Order::Count { round, signal });
        }
    }
}

impl Tree for RemoteTree {
    fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>> {
        self.job.clone().poll(cx, |job| self.take_exit(job))
    }

    fn try_exit(&mut self) -> Poll<Option<Exit>> {
        self.job.clone().with(|job| self.take_exit(job)).map_or(Poll::Pending, Poll::Ready)
    }

    fn watch(&mut self) {
        self.count(None);
    }

    fn sweep(&mut self, signal: Signal) {
        self.count(Some(signal));
    }

    fn poll_count(&mut self, cx: &mut Context<'_>) -> Poll<u32> {
        if !self.wants_counts {
            return Poll::Pending;
        }
        let count = self.job.poll(cx, |job| {
            self.cpu = job.cpu;
            job.loss.map(|_| Count::default()).or(job.count.take())
        });
        count.map(|count| {
            self.wants_counts = count.processes > 0;
            self.last_count = count;
            self.last_count.processes
        })
    }

    fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>> {
        let silent = move || {
            ErrorKind::NotRunning.error(format!(
                "{signal} has not been delivered yet, as the worker in the job's sandbox does not \
                 answer: kill the job if it stays so"
            ))
        };
        let sent = self.job.ask(Question::Signal(signal));
        sent.map(move |sent| if sent == Some(true) { Ok(()) } else { Err(silent()) }).boxed()
    }

    fn may_yet_die(&self) -> bool {
        self.last_count.may_yet_die
    }

    fn daemons(&self) -> Vec<jobwarden_core::Process> {
        self.last_count.daemons.clone()
    }

    fn pids(&self) -> Vec<u32> {
        self.last_count.pids.clone()
    }

    fn cpu(&self) -> Duration {
        self.cpu
    }

    fn release(&mut self) {
        self.job.connection.remove_job(self.job.number, Order::Release);
        self.lease = None;
    }

    fn inspector(&self) -> Arc<dyn Inspector> {
        Arc::new(self.job.clone())
    }

    fn loss(&self) -> Option<&'static str> {
        self.loss
    }
}

impl Drop for RemoteTree {
    fn drop(&mut self) {
        self.job.connection.remove_job(self.job.number, Order::Abandon);
    }
}

impl Inspector for RemoteJob {
    fn count(&self) -> BoxFuture<'_, Option<u32>> {
        self.ask(Question::Count)
    }

    fn ports(&self) -> BoxFuture<'_, Option<Vec<u16>>> {
        self.ask(Question::Ports)
    }

    fn usage(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<(Usage, Duration)>> {
        let usage = self.ask::<(Usage, Duration)>(Question::Usage(ended_cpu));
        usage.map(|usage| usage.map(|(usage, cpu)| (usage, cpu.min(MOST_CPU)))).boxed()
    }

    fn cpu(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<Duration>> {
        self.ask(Question::Cpu(ended_cpu)).map(|cpu| Some(MOST_CPU.min(cpu?))).boxed()
    }

    fn memory_over(&self, limit: u64) -> BoxFuture<'_, Option<u64>> {
        self.ask(Question::MemoryOver(limit))
    }

    fn blocked_on_input(&self) -> BoxFuture<'_, Option<Blocked>> {
        self.ask(Question::Blocked)
    }

    fn activity(&self) -> BoxFuture<'_, Option<Activity>> {
        self.ask(Question::Activity)
    }

    fn line_mode(&self) -> Option<LineMode> {
        self.with(|job| job.mode)
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        self.ask::<()>(Question::Refresh).map(drop).boxed()
    }

    fn has_own_network(&self) -> bool {
        self.connection.has_own_network
    }
}

pub(super) struct RemoteOutput {
    pub job: RemoteJob,
    /// The weight that has been taken since the worker last heard of that.
    pub taken: usize,
}

impl RemoteOutput {
    /// Hands over one piece, and gives its weight.
    fn hand_over(&mut self, sink: &mut dyn Sink) -> Option<usize> {
        let (stream, bytes) = self.job.with(|job| {
            job.output.pop_front().inspect(|(_, bytes)| job.untaken -= weight(bytes))
        })?;
        let weight = weight(&bytes);
        sink.accept(stream, bytes);
        self.taken += weight;
        if self.taken >= TAKEN_STEP {
            self.job.order(Order::Taken(std::mem::take(&mut self.taken)));
        }
        Some(weight)
    }
}

impl Output for RemoteOutput {
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>) {
        self.catch_up(sink);
        let has_more = self.job.poll(cx, |job| job.output.front().map(drop)).is_ready();
        if has_more && sink.has_room() {
            cx.waker().wake_by_ref();
        }
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) {
        let mut handed = 0;
        while handed < TAKEN_STEP
            && sink.has_room()
            && let Some(weight) = self.hand_over(sink)
        {
            handed += weight;
        }
    }

    fn drain(&mut self, sink: &mut dyn Sink) {
        for _ in 0..self.job.with(|job| Some(job.output.len())).unwrap_or(0) {
            self.hand_over(sink);
        }
    }
}

/// What a job's shell writes to its named pipe. It is only needed at the end.
pub(super) struct RemoteState(pub RemoteJob);

impl Output for RemoteState {
    fn poll(&mut self, _: &mut dyn Sink, _: &mut Context<'_>) {}

    fn catch_up(&mut self, _: &mut dyn Sink) {}

    fn drain(&mut self, sink: &mut dyn Sink) {
        let bytes = self.0.with(|job| Some(std::mem::take(&mut job.shell_state)));
        if let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) {
            sink.accept(Stream::Stdout, bytes);
        }
    }
}

pub(super) struct RemoteInput(pub RemoteJob);

impl Input for RemoteInput {
    fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let taken = self.0.poll(cx, |job| {
            if job.is_input_closed || job.loss.is_some() {
                return Some(Err(io::ErrorKind::BrokenPipe.into()));
            }
            let count = bytes.len().min(INPUT_WINDOW - job.unwritten);
            job.unwritten += count;
            (count > 0).then_some(Ok(count))
        });
        if let Poll::Ready(Ok(count)) = taken {
            self.0.order(Order::Write(bytes[..count].to_vec()));
        }
        taken
    }

    fn line_mode(&self) -> Option<LineMode> {
        self.0.line_mode()
    }

    fn resize(&mut self, size: Size) -> io::Result<()> {
        self.0.order(Order::Resize(size));
        Ok(())
    }
}

impl Drop for RemoteInput {
    fn drop(&mut self) {
        self.0.order(Order::CloseInput);
    }
}
