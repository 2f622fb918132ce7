//! One job inside the worker: carries out the host's orders, and reports what happens.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jobwarden_core::shell::MAX_CAPTURE_BYTES;
use jobwarden_core::{Result, Stream};
use serde::Serialize;
use serde_bytes::ByteBuf;
use tokio::sync::mpsc::{Sender, UnboundedReceiver};

use super::frames;
use super::messages::{Count, Event, MOST_PIDS, OUTPUT_WINDOW, Order, Question, ToHost, weight};
use crate::pool::Lane;
use crate::{Blocked, Input, LineMode, Output, Platform, Program, Sink, Started, Tree, recycle};

/// Starts the job, and serves it until the host is done with it or is gone.
pub(super) async fn run(
    job: u64,
    program: Program,
    platform: Arc<dyn Platform>,
    starts: Lane,
    mut orders: UnboundedReceiver<Order>,
    outbox: Sender<Vec<u8>>,
) {
    let start = move || {
        let pipe = program.state_pipe.as_deref().map(|path| platform.named_pipe(path));
        let pipe = pipe.filter(|pipe| pipe.is_ok() || program.needs_state_pipe).transpose()?;
        let state_pipe = program.state_pipe.filter(|_| pipe.is_some());
        Result::Ok((pipe, platform.start(Program { state_pipe, ..program })?))
    };
    let reports = Reports { job, outbox };
    let (state_pipe, Started { fingerprint, tree, output, input }) =
        match starts.run(start).await.flatten() {
            Ok(started) => started,
            Err(error) => return reports.send(Event::Started(Err(error))),
        };
    let mut job = ServedJob {
        reports,
        tree,
        output,
        state_pipe,
        input,
        untaken: 0,
        state_bytes: 0,
        unwritten: VecDeque::new(),
        closes_input: false,
        mode: None,
        round: 0,
        is_sweeping: false,
        has_exited: false,
        is_empty: false,
        answers: FuturesUnordered::new(),
    };
    job.report_mode();
    job.reports.send(Event::Started(Ok((fingerprint.pid, fingerprint.containment))));
    poll_fn(|cx| job.poll(&mut orders, cx)).await;
}

struct Reports {
    job: u64,
    outbox: Sender<Vec<u8>>,
}

impl Reports {
    fn send(&self, event: Event) {
        let message = ToHost::Job(self.job, event);
        let _ = self.outbox.try_send(frames::encode(&message));
        if let ToHost::Job(_, Event::Output(_, bytes)) = message {
            recycle(bytes);
        }
    }
}

fn packed(answer: Option<impl Serialize>) -> ByteBuf {
    rmp_serde::to_vec(&answer).unwrap_or_default().into()
}

/// The output of one turn.
struct Pieces {
    pieces: Vec<(Stream, Vec<u8>)>,
    room: usize,
}

impl Sink for Pieces {
    fn has_room(&self) -> bool {
        self.room > 0
    }

    fn accept(&mut self, stream: Stream, bytes: Vec<u8>) {
        self.room = self.room.saturating_sub(weight(&bytes));
        self.pieces.push((stream, bytes));
    }
}

struct ServedJob {
    reports: Reports,
    tree: Box<dyn Tree>,
    output: Box<dyn Output>,
    state_pipe: Option<Box<dyn Output>>,
    input: Option<Box<dyn Input>>,
    /// The weight of the output that the host has been sent, and has not taken.
    untaken: usize,
    state_bytes: usize,
    unwritten: VecDeque<u8>,
    /// The input is closed once all of it has been written.
    closes_input: bool,
    /// The terminal's mode, as the host knows it.
    mode: Option<LineMode>,
    round: u32,
    is_sweeping: bool,
    has_exited: bool,
    /// The last count found no process.
    is_empty: bool,
    answers: FuturesUnordered<BoxFuture<'static, (u64, Question, ByteBuf)>>,
}

impl ServedJob {
    fn poll(&mut self, orders: &mut UnboundedReceiver<Order>, cx: &mut Context<'_>) -> Poll<()> {
        while let Poll::Ready(order) = orders.poll_recv(cx) {
            if self.obey(order.unwrap_or(Order::Abandon), cx).is_ready() {
                return Poll::Ready(());
            }
        }
        self.write(cx);
        self.read(|output, sink| output.poll(sink, cx));
        self.poll_processes(cx);
        while let Poll::Ready(Some((number, question, mut answer))) =
            self.answers.poll_next_unpin(cx)
        {
            // The host must have a prompt's text, and the mode, before it hears of the prompt.
            if self.untaken < OUTPUT_WINDOW {
                self.read(|output, sink| output.catch_up(sink));
            }
            self.report_mode();
            if matches!(question, Question::Blocked) && !self.unwritten.is_empty() {
                answer = packed(Some(Blocked::No));
            }
            let _ = self.reports.outbox.try_send(frames::encode(&ToHost::Answer(number, answer)));
        }
        Poll::Pending
    }

    /// Ready if that was the last order.
    fn obey(&mut self, order: Order, cx: &mut Context<'_>) -> Poll<()> {
        match order {
            Order::Count { round, signal } => {
                (self.round, self.is_sweeping) = (round, signal.is_some());
                match signal {
                    Some(signal) => self.tree.sweep(signal),
                    None => self.tree.watch(),
                }
            }
            Order::Taken(weight) => self.untaken = self.untaken.saturating_sub(weight),
            Order::Write(bytes) => {
                self.unwritten.extend(bytes);
                self.write(cx);
            }
            Order::CloseInput => self.closes_input = true,
            Order::Resize(size) => _ = self.input.as_mut().map(|input| input.resize(size)),
            Order::Ask(number, question) => {
                let answer = self.answer(question);
                self.answers.push(answer.map(move |answer| (number, question, answer)).boxed());
            }
            Order::Release => {
                self.tree.reap();
                self.tree.release();
                return Poll::Ready(());
            }
            Order::Abandon => return Poll::Ready(()),
        }
        Poll::Pending
    }

    fn answer(&mut self, question: Question) -> BoxFuture<'static, ByteBuf> {
        if let Question::Signal(signal) = question {
            return self.tree.signal(signal).map(|sent| packed(Some(sent.is_ok()))).boxed();
        }
        let processes = self.tree.inspector();
        Box::pin(async move {
            match question {
                Question::Refresh | Question::Signal(_) => packed(Some(())),
                Question::Count => packed(processes.count().await),
                Question::Ports => packed(processes.ports().await),
                Question::Usage(ended_cpu) => packed(processes.usage(ended_cpu).await),
                Question::Cpu(ended_cpu) => packed(processes.cpu(ended_cpu).await),
                Question::MemoryOver(limit) => packed(processes.memory_over(limit).await),
                Question::Blocked => packed(processes.blocked_on_input().await),
                Question::Activity => packed(processes.activity().await),
            }
        })
    }

    fn poll_processes(&mut self, cx: &mut Context<'_>) {
        if let Poll::Ready(exit) = self.tree.poll_exit(cx) {
            self.has_exited = true;
            self.read(|output, sink| output.drain(sink));
            if self.round == 0 {
                self.tree.watch();
            } else if self.is_empty {
                self.tree.reap();
            }
            self.reports.send(Event::Exited { exit, cpu: self.tree.cpu() });
        }
        while let Poll::Ready(processes) = self.tree.poll_count(cx) {
            self.is_empty = processes == 0;
            if self.is_empty {
                self.read(|output, sink| output.drain(sink));
            }
            if self.has_exited && (self.is_empty || !self.is_sweeping) {
                self.tree.reap();
            }
            let mut pids = self.tree.pids();
            pids.truncate(MOST_PIDS);
            let (cpu, may_yet_die) = (self.tree.cpu(), self.tree.may_yet_die());
            let count = Count { processes, pids, daemons: self.tree.daemons(), cpu, may_yet_die };
            self.reports.send(Event::Counted { round: self.round, count });
        }
    }

    fn read(&mut self, mut how: impl FnMut(&mut dyn Output, &mut Pieces)) {
        let room = OUTPUT_WINDOW.saturating_sub(self.untaken);
        let mut output = Pieces { pieces: Vec::new(), room };
        how(&mut *self.output, &mut output);
        // A program sets the mode and then prints its prompt.
        if !output.pieces.is_empty() {
            self.report_mode();
        }
        for (stream, bytes) in output.pieces {
            self.untaken += weight(&bytes);
            self.reports.send(Event::Output(stream, bytes));
        }

        let Some(pipe) = &mut self.state_pipe else { return };
        let mut state = Pieces { pieces: Vec::new(), room: usize::MAX };
        how(&mut **pipe, &mut state);
        for (_, bytes) in state.pieces {
            if self.state_bytes <= MAX_CAPTURE_BYTES {
                self.state_bytes += bytes.len();
                self.reports.send(Event::State(bytes));
            }
        }
    }

    fn write(&mut self, cx: &mut Context<'_>) {
        while let (Some(input), false) = (&mut self.input, self.unwritten.is_empty()) {
            let Poll::Ready(written) = input.poll_write(cx, self.unwritten.as_slices().0) else {
                return;
            };
            match written {
                Ok(count) => drop(self.unwritten.drain(..count)),
                Err(_) => self.input = None,
            }
            self.reports.send(Event::Written(written.ok()));
        }
        self.unwritten.clear();
        self.input.take_if(|_| self.closes_input);
    }

    fn report_mode(&mut self) {
        let mode = self.input.as_ref().and_then(|input| input.line_mode());
        if let Some(mode) = mode.filter(|mode| self.mode != Some(*mode)) {
            self.mode = Some(mode);
            self.reports.send(Event::Mode(mode));
        }
    }
}
