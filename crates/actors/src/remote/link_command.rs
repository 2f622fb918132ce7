//! The command, such as ssh, that carries a link on its stdio.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use command_group::{CommandGroup, GroupChild, Signal, UnixChildExt};
use jobwarden_core::protocol::VERSION;
use jobwarden_core::text::inert;
use jobwarden_core::{Error, ErrorKind, Exit, Result};
use jobwarden_process::pool::locked;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::frame::{Channel, Reader};
use super::handshake::Opening;
use super::link::{Link, Relay, Via};
use crate::os::{self, ChildState, LentTerminal};
use crate::pool::blocking;

/// All that passes through the far side's shell.
const FAR_COMMAND: [&str; 3] = ["jobwarden", "serve", "--stdio"];
const OUTPUT_KEPT: usize = 2048;
/// There is no event for a child's stop, short of a signal handler.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// When a person begins to wonder what a link is waiting for.
const SLOW: Duration = Duration::from_secs(2);
/// How long a command has to end by itself once its stdin is closed, and then after TERM. The
/// first is longer than the usual grace of the jobs that it may be ending.
const GRACES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(2)];

/// The last that a command said outside the protocol.
#[derive(Debug, Clone, Default)]
pub(super) struct LastOutput(Arc<Mutex<Vec<u8>>>);

impl LastOutput {
    fn add(&self, bytes: &[u8]) {
        let mut last_output = locked(&self.0);
        last_output.extend(bytes);
        let excess = last_output.len().saturating_sub(OUTPUT_KEPT);
        last_output.drain(..excess);
    }

    /// A clause to append to a sentence about the command.
    pub fn clause(&self) -> String {
        match lines(&locked(&self.0)).join(" / ") {
            said if said.is_empty() => said,
            said => format!(", saying \"{said}\""),
        }
    }
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(inert).collect()
}

/// Dropping it ends the command, and the rest of its process group unless that may be a tunnel.
///
/// With `ControlPersist`, ssh's master leaves the group, but its `ProxyJump` or `ProxyCommand` stays,
/// and carries the user's other connections. ssh itself ends a proxy that nobody else needs.
#[derive(Debug)]
pub(super) struct LinkCommand {
    child: Option<GroupChild>,
    pid: u32,
    label: String,
    last_output: LastOutput,
    /// Its stderr has ended.
    stderr_ended: CancellationToken,
    /// It may be ending a session, and is given time for that.
    is_open: bool,
    is_ssh: bool,
}

impl LinkCommand {
    /// Runs the command, and gives the far end's answer to `opening`.
    pub async fn open<T: DeserializeOwned>(
        link: &Link,
        via: &Via,
        opening: &Opening,
        last_output: LastOutput,
    ) -> Result<(Self, Channel, T)> {
        let (mut link_command, mut channel) = Self::spawn(via, last_output).await?;
        let greeting = channel.reader.greeting(|banner| link_command.last_output.add(banner));
        let version = tokio::select! {
            version = greeting => version,
            error = link_command.watch_login(link, via.login_limit) => return Err(error),
        };
        let opened = match version {
            Ok(VERSION) => channel.open(opening).await,
            Ok(other) => Ok(Err(ErrorKind::Unsupported.error(format!(
                "the jobwarden behind {} speaks protocol {other}, and this one speaks {VERSION}. \
                 Its jobs run on: install the same version on both sides",
                link_command.label
            )))),
            Err(error) => Err(error),
        };
        match opened {
            Ok(answer) => {
                link_command.is_open = true;
                locked(&link_command.last_output.0).clear();
                Ok((link_command, channel, answer?))
            }
            Err(error) => Err(link_command.refusal(&error).await),
        }
    }

    async fn spawn(via: &Via, last_output: LastOutput) -> Result<(Self, Channel)> {
        let (prefix, label, is_ssh) = (via.prefix.clone(), via.label.clone(), via.is_ssh());
        let spawning = async {
            // Sockets, unlike pipes, can be written without the risk of a SIGPIPE for the host.
            let pair = || {
                let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
                ours.set_nonblocking(true)?;
                io::Result::Ok((UnixStream::from_std(ours)?, Stdio::from(OwnedFd::from(theirs))))
            };
            let ((input, stdin), (output, stdout)) = (pair()?, pair()?);
            let (errors, stderr) = os::pipe()?;
            let errors = tokio::net::unix::pipe::Receiver::from_owned_fd(errors)?;
            let mut argv = prefix.into_iter().chain(FAR_COMMAND.map(OsString::from));
            let mut command = Command::new(argv.next().unwrap_or_default());
            command.args(argv).stdin(stdin).stdout(stdout).stderr(stderr);
            let link_command = blocking(move || {
                let (child, stderr_ended) = (command.group_spawn()?, CancellationToken::new());
                let (pid, child) = (child.id(), Some(child));
                io::Result::Ok(Self {
                    child,
                    pid,
                    label,
                    last_output,
                    stderr_ended,
                    is_open: false,
                    is_ssh,
                })
            });
            let link_command = link_command.await.map_err(io::Error::other)??;
            let (last_output, stderr_ended) =
                (link_command.last_output.clone(), link_command.stderr_ended.clone().drop_guard());
            tokio::spawn(async move {
                let (mut errors, mut buffer, _stderr_ended) = (errors, vec![0; 4096], stderr_ended);
                while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                    last_output.add(&buffer[..count]);
                }
            });
            let (reader, writer) = (Reader::new(output.into_split().0), input.into_split().1);
            Ok((link_command, Channel { reader, writer }))
        };
        spawning.await.map_err(|error: io::Error| {
            ErrorKind::SpawnFailed.error(format!(
                "{} cannot be run: {error}; check its name, PATH and permissions",
                via.label
            ))
        })
    }

    /// Lends the terminal to a command that asks for a password, until this is dropped. Returns
    /// only if the login cannot go on.
    async fn watch_login(&self, link: &Link, limit: Option<Duration>) -> Error {
        let (began, mut lent, mut relayed) = (Instant::now(), None, 0);
        loop {
            sleep(LOOK_EVERY).await;
            if let Some(Relay(relay)) = link.relay.as_ref().filter(|_| began.elapsed() > SLOW) {
                let lines = lines(&locked(&self.last_output.0));
                let new = lines.iter().skip(std::mem::replace(&mut relayed, lines.len()));
                new.for_each(|line| relay(line));
            }
            let state = os::child_state(self.pid);
            if state == ChildState::WantsTerminal && lent.is_none() {
                lent = link.prompts.then(|| LentTerminal::to(self.pid)).flatten();
                if lent.is_none() {
                    return ErrorKind::Denied.error(format!(
                        "{} wants the terminal, as for a password or a host key, and cannot have it here{}: \
                         log in by hand once, and use a key or an agent",
                        self.label,
                        self.last_output.clause()
                    ));
                }
            }
            match (state, &lent, &self.child) {
                (ChildState::WantsTerminal | ChildState::Stopped, Some(_), Some(child)) => {
                    let _ = child.signal(Signal::SIGCONT);
                }
                (_, None, _) if limit.is_some_and(|limit| began.elapsed() > limit) => {
                    let silent =
                        io::Error::new(io::ErrorKind::TimedOut, "it did not log in in time");
                    return self.refusal(&silent).await;
                }
                _ => {}
            }
        }
    }

    async fn refusal(&self, error: &io::Error) -> Error {
        let cause = self.explain(error).await;
        let (kind, way_out) = match os::child_state(self.pid) {
            ChildState::Ended(Exit::Code(126 | 127)) => {
                (ErrorKind::SpawnFailed, "install jobwarden there, in the PATH of a command")
            }
            _ => (ErrorKind::NotRunning, "check that it can run `jobwarden --version` there"),
        };
        kind.error(format!("jobwarden cannot be reached: {cause}; {way_out}"))
    }

    /// Says how the link ended, in the command's own words too.
    pub async fn explain(&self, error: &io::Error) -> String {
        let how = match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::InvalidData => format!("failed, as {error}"),
            _ => {
                let ending = async {
                    self.stderr_ended.cancelled().await;
                    while os::child_state(self.pid) == ChildState::Running {
                        sleep(Duration::from_millis(2)).await;
                    }
                };
                let _ = timeout(Duration::from_secs(1), ending).await;
                match os::child_state(self.pid) {
                    ChildState::Ended(Exit::Code(code)) => format!("exited with code {code}"),
                    ChildState::Ended(Exit::Signal(signal)) => format!("was ended by {signal}"),
                    _ => "closed the link".into(),
                }
            }
        };
        format!("{} {how}{}", self.label, self.last_output.clause())
    }
}

impl Drop for LinkCommand {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        let (pid, is_open) = (self.pid, self.is_open);
        let has_ended = matches!(os::child_state(pid), ChildState::Ended(_));
        let spares_group = self.is_ssh && (is_open || has_ended);
        // An unreaped leader keeps the group's id from being reused.
        let signal = move |child: &mut GroupChild, signals: &[Signal]| {
            for signal in signals {
                let _ = match os::child_state(pid) {
                    ChildState::Reaped => return,
                    _ if spares_group => child.inner().signal(*signal),
                    _ => child.signal(*signal),
                };
            }
        };
        let wait = move |grace| {
            let began = std::time::Instant::now();
            while os::child_state(pid) == ChildState::Running && began.elapsed() < grace {
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        // At once, since the host may be about to exit, and one in a queue does not read its stdin.
        if !is_open {
            signal(&mut child, &[Signal::SIGTERM, Signal::SIGCONT]);
        }
        let _ = std::thread::Builder::new().name("jobwarden-link".into()).spawn(move || {
            if is_open {
                wait(GRACES[0]);
                // A wrapper of ssh cannot be known by its name, only by its orderly end.
                if os::child_state(pid) == ChildState::Ended(Exit::Code(0)) {
                    return drop(child.inner().wait());
                }
                signal(&mut child, &[Signal::SIGTERM, Signal::SIGCONT]);
            }
            wait(GRACES[1]);
            signal(&mut child, &[Signal::SIGKILL]);
            let _ = child.inner().wait();
        });
    }
}
