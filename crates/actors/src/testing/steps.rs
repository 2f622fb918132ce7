//! What one scripted command does.

use std::time::Duration;

use futures_util::FutureExt;
use jobwarden_core::{Signal, Stream};
use jobwarden_process::Stdio;
use jobwarden_process::fake::FakeProcess;

/// What a scripted command does, in order. Without an [`exit`](Self::exit) it goes on running after
/// the last step, as a server does. Any signal ends it, unless it [ignores](Self::ignore) that.
#[derive(Debug, Clone, Default)]
pub struct Steps(Vec<Step>);

#[derive(Debug, Clone)]
enum Step {
    Write(Stream, Vec<u8>),
    Sleep(Duration),
    Listen(u16),
    ReadUntil(Vec<u8>),
    Ignore(Signal),
    Exit(i32),
}

impl Steps {
    /// A command that does nothing, and never ends.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes to stdout.
    pub fn stdout(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Step::Write(Stream::Stdout, bytes.into()))
    }

    /// Writes to stderr.
    pub fn stderr(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Step::Write(Stream::Stderr, bytes.into()))
    }

    /// Lets time pass, by tokio's clock.
    pub fn sleep(self, duration: Duration) -> Self {
        self.then(Step::Sleep(duration))
    }

    /// Meets a wait for this port. No socket is opened.
    pub fn listen(self, port: u16) -> Self {
        self.then(Step::Listen(port))
    }

    /// Waits for input, until it has been sent this text.
    pub fn read_until(self, text: impl Into<Vec<u8>>) -> Self {
        self.then(Step::ReadUntil(text.into()))
    }

    /// Survives this signal from now on.
    pub fn ignore(self, signal: Signal) -> Self {
        self.then(Step::Ignore(signal))
    }

    /// Ends with this code.
    pub fn exit(self, code: i32) -> Self {
        self.then(Step::Exit(code))
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    /// The steps before the first pause have been taken when this returns.
    pub(super) fn play(self, process: FakeProcess, stdio: Stdio) {
        let is_split = matches!(
            stdio,
            Stdio::Pipes { split: true, .. } | Stdio::TerminalInput { split: true }
        );
        let mut playing = Box::pin(async move {
            tokio::select! {
                biased;
                () = process.ended() => {}
                () = self.take(&process, is_split) => {}
            }
        });
        if playing.as_mut().now_or_never().is_none() {
            tokio::spawn(playing);
        }
    }

    async fn take(self, process: &FakeProcess, is_split: bool) {
        let mut read = 0;
        for step in self.0 {
            match step {
                Step::Write(_, bytes) if bytes.is_empty() => {}
                Step::Write(stream, bytes) if is_split => process.write_to(stream, bytes),
                Step::Write(_, bytes) => process.write(bytes),
                Step::Sleep(duration) => tokio::time::sleep(duration).await,
                Step::Listen(port) => process.listen(port),
                Step::ReadUntil(text) => read = process.read_until(read, &text).await,
                Step::Ignore(signal) => process.ignore(signal),
                Step::Exit(code) => return process.exit(code),
            }
        }
    }
}
