//! A [`Platform`] with no processes behind it, whose every step a test decides.
//!
//! It uses no clock and no thread, so the actors can run on it in simulated time.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use jobwarden_core::terminal::Size;
use jobwarden_core::{Containment, Error, ErrorKind, Exit, Result, Signal, Stream, Usage};
use tokio::sync::Notify;

use crate::pool::locked;
use crate::{
    Blocked, Fingerprint, Input, Inspector, LineMode, Listener, Output, Platform, Program, Sink,
    Started, Stdio, Tree,
};

/// Starts [`FakeProcess`]es.
#[derive(Debug, Default)]
pub struct FakePlatform {
    processes: Mutex<Vec<FakeProcess>>,
    next_failure: Mutex<Option<Error>>,
    started: Notify,
    director: Option<Box<dyn Director>>,
}

/// Decides what each process of a [`FakePlatform`] does, in place of a test that drives them.
pub trait Director: std::fmt::Debug + Send + Sync {
    /// Takes charge of a new process. An error fails its start.
    fn start(&self, program: &Program, process: FakeProcess) -> Result<()>;
}

impl FakePlatform {
    /// A platform whose processes `director` drives.
    pub fn directed_by(director: impl Director + 'static) -> Self {
        Self { director: Some(Box::new(director)), ..Self::default() }
    }

    /// Waits for the process of this number, counting from zero.
    pub async fn process(&self, number: usize) -> FakeProcess {
        loop {
            let started = self.started.notified();
            if let Some(process) = locked(&self.processes).get(number) {
                return process.clone();
            }
            started.await;
        }
    }

    /// How many processes it has started.
    pub fn started(&self) -> usize {
        locked(&self.processes).len()
    }

    /// Makes the next start fail.
    pub fn fail_next(&self, error: Error) {
        *locked(&self.next_failure) = Some(error);
    }
}

impl Platform for FakePlatform {
    fn containment(&self) -> Containment {
        Containment::Tag
    }

    fn host(&self, _: &Path) -> crate::HostId {
        crate::HostId::default()
    }

    fn tag_prefix(&self) -> u64 {
        0
    }

    fn has_died(&self, _: crate::HostId) -> bool {
        false
    }

    fn start(&self, program: Program) -> Result<Started> {
        if let Some(error) = locked(&self.next_failure).take() {
            return Err(error);
        }
        let mut processes = locked(&self.processes);
        let pid = 1000 + processes.len() as u32;
        let process = FakeProcess(Arc::new(Mutex::new(State { pid, ..State::default() })));
        if let Some(director) = &self.director {
            director.start(&program, process.clone())?;
        }
        processes.push(process.clone());
        self.started.notify_waiters();
        let has_input = !matches!(program.stdio, Stdio::Pipes { stdin: false, .. });
        Ok(Started {
            fingerprint: Fingerprint { containment: Containment::Tag, tag: 1, pid, born: (0, 0) },
            input: has_input.then(|| Box::new(process.clone()) as _),
            output: Box::new(process.clone()),
            tree: Box::new(FakeTree { process, is_exit_told: false, counted: None }),
        })
    }

    fn named_pipe(&self, _: &Path) -> Result<Box<dyn Output>> {
        if self.director.is_some() {
            return Err(ErrorKind::Unsupported.error(
                "a scripted process has no shell whose state could persist: leave out persist",
            ));
        }
        Ok(Box::new(FakeProcess(Arc::default())))
    }

    fn login_shell(&self) -> std::ffi::OsString {
        "sh".into()
    }

    fn end_orphans(&self, _: Fingerprint, _: Duration) -> BoxFuture<'static, bool> {
        Box::pin(async { true })
    }

    fn taken_ports(&self) -> Box<dyn Fn(u16) -> bool> {
        Box::new(|_| false)
    }

    fn listener(&self, _: u16, _: Vec<Fingerprint>) -> BoxFuture<'static, Listener> {
        ready(Listener::default()).boxed()
    }

    fn all_gone(&self) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}

/// A command and its leftovers. They run until the test or a signal ends them.
#[derive(Debug, Clone)]
pub struct FakeProcess(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    pid: u32,
    exit: Option<Exit>,
    leftovers: u32,
    ignored: Vec<Signal>,
    signals: Vec<Signal>,
    unread: VecDeque<(Stream, Vec<u8>)>,
    input: Vec<u8>,
    blocked: Option<Blocked>,
    ports: Vec<u16>,
    waker: Option<Waker>,
    changed: Arc<Notify>,
}

impl FakeProcess {
    /// Writes to stdout.
    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        self.write_to(Stream::Stdout, bytes);
    }

    /// Writes to a stream.
    pub fn write_to(&self, stream: Stream, bytes: impl Into<Vec<u8>>) {
        self.change(|state| state.unread.push_back((stream, bytes.into())));
    }

    /// Waits for input until there is `text` past the first `from` bytes, and gives where that ends.
    pub async fn read_until(&self, from: usize, text: &[u8]) -> usize {
        self.until(|state| {
            let found = memchr::memmem::find(&state.input[from..], text);
            state.blocked = Some(if found.is_some() { Blocked::No } else { Blocked::Reading });
            found.map(|at| from + at + text.len())
        })
        .await
    }

    /// Waits for the command's end.
    pub async fn ended(&self) {
        self.until(|state| state.exit).await;
    }

    async fn until<T>(&self, look: impl Fn(&mut State) -> Option<T>) -> T {
        let changed = locked(&self.0).changed.clone();
        loop {
            let next = changed.notified();
            if let Some(found) = look(&mut locked(&self.0)) {
                return found;
            }
            next.await;
        }
    }

    /// Ends the command with this code.
    pub fn exit(&self, code: i32) {
        self.change(|state| _ = state.exit.get_or_insert(Exit::Code(code)));
    }

    /// Sets how many processes there are beside the command.
    pub fn set_leftovers(&self, count: u32) {
        self.change(|state| state.leftovers = count);
    }

    /// Survives this signal, even if it is KILL.
    pub fn ignore(&self, signal: Signal) {
        self.change(|state| state.ignored.push(signal));
    }

    /// Waits for input from now on.
    pub fn block_on_input(&self) {
        self.change(|state| state.blocked = Some(Blocked::Reading));
    }

    /// Listens on a port.
    pub fn listen(&self, port: u16) {
        self.change(|state| state.ports.push(port));
    }

    /// The signals that it has got.
    pub fn signals(&self) -> Vec<Signal> {
        locked(&self.0).signals.clone()
    }

    /// All that it was sent.
    pub fn input(&self) -> Vec<u8> {
        locked(&self.0).input.clone()
    }

    /// How many processes are alive.
    pub fn alive(&self) -> u32 {
        let state = locked(&self.0);
        state.leftovers + u32::from(state.exit.is_none())
    }

    fn receive(&self, signal: Signal) {
        self.change(|state| {
            state.signals.push(signal);
            if !state.ignored.contains(&signal) {
                state.exit.get_or_insert(Exit::Signal(signal));
                state.leftovers = 0;
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = locked(&self.0);
        change(&mut state);
        state.changed.notify_waiters();
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
    }
}

struct FakeTree {
    process: FakeProcess,
    is_exit_told: bool,
    /// `Some` once counts are wanted, with the last one that was given.
    counted: Option<Option<u32>>,
}

impl Tree for FakeTree {
    fn poll_exit(&mut self, cx: &mut Context<'_>) -> Poll<Option<Exit>> {
        locked(&self.process.0).waker = Some(cx.waker().clone());
        self.try_exit()
    }

    fn try_exit(&mut self) -> Poll<Option<Exit>> {
        let Some(exit) = locked(&self.process.0).exit.filter(|_| !self.is_exit_told) else {
            return Poll::Pending;
        };
        self.is_exit_told = true;
        Poll::Ready(Some(exit))
    }

    fn watch(&mut self) {
        self.counted = Some(None);
    }

    fn sweep(&mut self, signal: Signal) {
        self.process.receive(signal);
        self.watch();
    }

    fn poll_count(&mut self, _: &mut Context<'_>) -> Poll<u32> {
        let alive = self.process.alive();
        let is_news = self.counted.as_mut().is_some_and(|last| last.replace(alive) != Some(alive));
        if is_news { Poll::Ready(alive) } else { Poll::Pending }
    }

    fn signal(&mut self, signal: Signal) -> BoxFuture<'static, Result<()>> {
        self.process.receive(signal);
        ready(Ok(())).boxed()
    }

    fn pids(&self) -> Vec<u32> {
        let first = locked(&self.process.0).pid;
        (first..first + self.process.alive()).collect()
    }

    fn cpu(&self) -> Duration {
        Duration::ZERO
    }

    fn release(&mut self) {}

    fn inspector(&self) -> Arc<dyn Inspector> {
        Arc::new(self.process.clone())
    }
}

impl Drop for FakeTree {
    fn drop(&mut self) {
        if self.process.alive() > 0 {
            self.process.receive(Signal::Kill);
        }
    }
}

impl Inspector for FakeProcess {
    fn count(&self) -> BoxFuture<'_, Option<u32>> {
        ready(Some(self.alive())).boxed()
    }

    fn ports(&self) -> BoxFuture<'_, Option<Vec<u16>>> {
        ready(Some(locked(&self.0).ports.clone())).boxed()
    }

    fn usage(&self, ended_cpu: Duration) -> BoxFuture<'_, Option<(Usage, Duration)>> {
        let mut usage = Usage::default();
        usage.ports.clone_from(&locked(&self.0).ports);
        ready(Some((usage, ended_cpu))).boxed()
    }

    fn memory_over(&self, _: u64) -> BoxFuture<'_, Option<u64>> {
        ready(None).boxed()
    }

    fn blocked_on_input(&self) -> BoxFuture<'_, Option<Blocked>> {
        ready(locked(&self.0).blocked).boxed()
    }
}

impl Output for FakeProcess {
    fn poll(&mut self, sink: &mut dyn Sink, cx: &mut Context<'_>) {
        let mut state = locked(&self.0);
        state.waker = Some(cx.waker().clone());
        while sink.has_room()
            && let Some((stream, bytes)) = state.unread.pop_front()
        {
            sink.accept(stream, bytes);
        }
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) {
        if let Some((stream, bytes)) = locked(&self.0).unread.pop_front() {
            sink.accept(stream, bytes);
        }
    }

    fn drain(&mut self, sink: &mut dyn Sink) {
        for (stream, bytes) in locked(&self.0).unread.drain(..) {
            sink.accept(stream, bytes);
        }
    }
}

impl Input for FakeProcess {
    fn poll_write(&mut self, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = locked(&self.0);
        state.input.extend_from_slice(bytes);
        state.changed.notify_waiters();
        Poll::Ready(Ok(bytes.len()))
    }

    fn line_mode(&self) -> Option<LineMode> {
        None
    }

    fn resize(&mut self, _: Size) -> io::Result<()> {
        Ok(())
    }
}
