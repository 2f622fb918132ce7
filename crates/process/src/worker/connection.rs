//! What the host knows of a worker's jobs, and the task that keeps that up to date.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use jobwarden_core::lifecycle::KILL_PATIENCE;
use jobwarden_core::shell::MAX_CAPTURE_BYTES;
use jobwarden_core::{Containment, DEFAULT_GRACE, Exit, Result, Stream};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use tokio::io::AsyncRead;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::frames::{self, MOST_FROM_WORKER};
use super::messages::{Count, Event, MOST_PIDS, Order, Question, ToHost, ToWorker, weight};
use super::streams::Streams;
use crate::LineMode;
use crate::pool::locked;

/// A job's end is sent past its window, but no pipe holds as much as this.
const MOST_UNTAKEN: usize = 32 << 20;
/// How many messages may wait for a worker that does not read.
const MOST_UNSENT: usize = 1 << 16;
/// How many pings in a row a worker may miss while it owes a start or a count. They are counted,
/// and not timed, so that a host which was itself suspended does not blame its worker.
const MOST_MISSED_PINGS: u32 = 10;
const PING_EVERY: Duration = Duration::from_secs(1);
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a worker has to end by itself once its stdin is closed.
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
/// How long the watchdog of a dead worker is waited for. It needs longer only for a longer grace.
const WATCHDOG_PATIENCE: Duration = DEFAULT_GRACE.saturating_add(KILL_PATIENCE);
/// More CPU time than any job has, and little enough to add to.
pub(super) const MOST_CPU: Duration = Duration::from_secs(u32::MAX as u64);

const ENDED: &str = "the worker in its sandbox ended";
const SILENT: &str = "the worker in its sandbox stopped answering, and was given up";
const GARBLED: &str = "the worker in its sandbox broke the protocol, and was given up";
/// A longer text is not the name of a program.
const MOST_NAME_BYTES: usize = 256;

pub(super) struct Connection {
    state: Mutex<State>,
    outbox: mpsc::Sender<Vec<u8>>,
    /// A job has begun to wait for the worker.
    pub is_owed: Notify,
    /// The worker takes no more jobs.
    pub closed: CancellationToken,
    pub has_own_network: bool,
}

#[derive(Default)]
struct State {
    jobs: HashMap<u64, JobState>,
    questions: HashMap<u64, oneshot::Sender<ByteBuf>>,
    last_number: u64,
    missed_pings: u32,
    /// Why the worker is gone, once all that the host can end of it has ended.
    loss: Option<&'static str>,
}

/// What has been heard of one job, and not yet been taken.
#[derive(Default)]
pub(super) struct JobState {
    pub waker: Option<Waker>,
    pub is_split: bool,
    pub started: Option<Result<(u32, Containment)>>,
    pub output: VecDeque<(Stream, Vec<u8>)>,
    /// The weight of `output`.
    pub untaken: usize,
    pub shell_state: Vec<u8>,
    pub mode: Option<LineMode>,
    /// How many bytes of input are on their way.
    pub unwritten: usize,
    pub is_input_closed: bool,
    pub exit: Option<Option<Exit>>,
    pub cpu: Duration,
    pub round: u32,
    /// The newest count of this round.
    pub count: Option<Count>,
    /// It waits for its start, or for the first count of a round.
    pub is_owed: bool,
    pub loss: Option<&'static str>,
}

impl JobState {
    /// Fails if the worker has sent more than it may.
    fn hear(&mut self, event: Event) -> Result<(), ()> {
        match event {
            Event::Started(started) => (self.started, self.is_owed) = (Some(started), false),
            Event::Output(_, bytes) if bytes.is_empty() => {}
            Event::Output(stream, bytes) => {
                self.untaken += weight(&bytes);
                self.output.push_back((if self.is_split { stream } else { Stream::Stdout }, bytes));
            }
            Event::State(bytes) if self.shell_state.len() <= MAX_CAPTURE_BYTES => {
                self.shell_state.extend(bytes);
            }
            Event::Mode(mode) => {
                self.mode = Some(LineMode { line_bytes: mode.line_bytes.max(1), ..mode });
            }
            Event::Written(Some(count)) => self.unwritten = self.unwritten.saturating_sub(count),
            Event::Written(None) => self.is_input_closed = true,
            Event::Exited { exit, cpu } => {
                self.exit.get_or_insert(exit);
                self.cpu = cpu.min(MOST_CPU);
            }
            Event::Counted { round, mut count } if round == self.round => {
                count.pids = count.pids.iter().copied().take(MOST_PIDS).collect();
                count.daemons = count
                    .daemons
                    .drain(..)
                    .filter(|it| it.command.len() <= MOST_NAME_BYTES)
                    .take(crate::MOST_DAEMONS)
                    .collect();
                (self.cpu, self.is_owed) = (count.cpu.min(MOST_CPU), false);
                self.count = Some(count);
            }
            Event::State(_) | Event::Counted { .. } => {}
        }
        self.waker.take().into_iter().for_each(Waker::wake);
        if self.untaken > MOST_UNTAKEN { Err(()) } else { Ok(()) }
    }
}

impl Connection {
    /// Serves the streams in a task, until they fail or `closed` is cancelled. The jobs hear of a
    /// failure after `jobs_gone`, so that they are not called ended while they run.
    pub fn open(
        streams: Streams,
        has_own_network: bool,
        jobs_gone: impl Future<Output = ()> + Send + 'static,
    ) -> Arc<Self> {
        let (outbox, unsent) = mpsc::channel(MOST_UNSENT);
        let (state, is_owed, closed) = Default::default();
        let connection = Arc::new(Self { state, outbox, is_owed, closed, has_own_network });
        tokio::spawn(Driver(connection.clone(), ENDED).run(streams, unsent, jobs_gone));
        connection
    }

    pub fn send(&self, message: &ToWorker) {
        if self.outbox.try_send(frames::encode(message)).is_err() {
            self.closed.cancel();
        }
    }

    /// Enters a job that is about to be started, and gives its number.
    pub fn add_job(&self, is_split: bool) -> u64 {
        let state = &mut *locked(&self.state);
        state.last_number += 1;
        let job = JobState { is_split, is_owed: true, loss: state.loss, ..JobState::default() };
        state.jobs.insert(state.last_number, job);
        self.is_owed.notify_one();
        state.last_number
    }

    /// Forgets a job, and has the worker do so by this order.
    pub fn remove_job(&self, job: u64, order: Order) {
        if locked(&self.state).jobs.remove(&job).is_some() {
            self.send(&ToWorker::Job(job, order));
        }
    }

    /// `None` once the job has been forgotten.
    pub fn with_job<T>(&self, job: u64, work: impl FnOnce(&mut JobState) -> T) -> Option<T> {
        locked(&self.state).jobs.get_mut(&job).map(work)
    }

    /// The question is sent at once. It gives `None` if no answer comes in time.
    pub fn ask<T: DeserializeOwned>(
        &self,
        job: u64,
        question: Question,
    ) -> impl Future<Output = Option<T>> + use<T> {
        let (reply, answer) = oneshot::channel();
        let state = &mut *locked(&self.state);
        if state.jobs.contains_key(&job) && !self.closed.is_cancelled() {
            state.last_number += 1;
            state.questions.retain(|_, reply| !reply.is_closed());
            state.questions.insert(state.last_number, reply);
            self.send(&ToWorker::Job(job, Order::Ask(state.last_number, question)));
        }
        async { rmp_serde::from_slice(&timeout(ANSWER_PATIENCE, answer).await.ok()?.ok()?).ok()? }
    }

    /// Takes in the worker's messages, and says why there are no more.
    async fn listen(&self, from: &mut (impl AsyncRead + Unpin)) -> &'static str {
        loop {
            let message = match frames::read(from, MOST_FROM_WORKER).await {
                Ok(message) => message,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => return GARBLED,
                Err(_) => return ENDED,
            };
            let mut state = locked(&self.state);
            state.missed_pings = 0;
            match message {
                ToHost::Pong => {}
                ToHost::Job(job, event) => {
                    if state.jobs.get_mut(&job).is_some_and(|job| job.hear(event).is_err()) {
                        return GARBLED;
                    }
                }
                ToHost::Answer(question, answer) => {
                    let _ = state.questions.remove(&question).map(|reply| reply.send(answer));
                }
            }
        }
    }

    /// Resolves when a job has waited for too long on a worker that says nothing at all.
    async fn falls_silent(&self) {
        loop {
            sleep(PING_EVERY).await;
            let missed = {
                let mut state = locked(&self.state);
                let is_owed = state.jobs.values().any(|job| job.is_owed);
                state.missed_pings = if is_owed { state.missed_pings + 1 } else { 0 };
                state.missed_pings
            };
            match missed {
                0 => self.is_owed.notified().await,
                1..MOST_MISSED_PINGS => self.send(&ToWorker::Ping),
                _ => return,
            }
        }
    }
}

/// The connection's task, with the reason for its end. However that ends, the jobs hear of it.
struct Driver(Arc<Connection>, &'static str);

impl Driver {
    async fn run(
        mut self,
        streams: Streams,
        mut unsent: mpsc::Receiver<Vec<u8>>,
        jobs_gone: impl Future<Output = ()>,
    ) {
        let (Streams { mut read, write, launcher }, connection) = (streams, self.0.clone());
        let writing = async {
            let _ = frames::write_all(write, &mut unsent).await;
            // What the worker said before it died can still be read.
            sleep(PING_EVERY).await;
        };
        let failure = tokio::select! {
            why = connection.listen(&mut read) => Some(why),
            () = writing => Some(ENDED),
            () = connection.falls_silent() => Some(SILENT),
            () = connection.closed.cancelled() => None,
        };
        connection.closed.cancel();
        match failure {
            Some(why) => self.1 = why,
            None => _ = timeout(LEAVING_PATIENCE, connection.listen(&mut read)).await,
        }
        drop(read);
        if let Some(launcher) = launcher {
            launcher.end().await;
        }
        if !locked(&connection.state).jobs.is_empty() {
            let _ = timeout(WATCHDOG_PATIENCE, jobs_gone).await;
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.closed.cancel();
        let mut state = locked(&self.0.state);
        state.loss = Some(self.1);
        state.questions.clear();
        for job in state.jobs.values_mut() {
            job.loss = Some(self.1);
            job.waker.take().into_iter().for_each(Waker::wake);
        }
    }
}
