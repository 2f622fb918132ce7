//! The command, such as ssh, that carries a link on its stdio.

use std::ffi::OsString;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobwarden_core::protocol::VERSION;
use jobwarden_core::protocol::handshake::Opening;
use jobwarden_core::text::inert;
use jobwarden_core::{Error, ErrorKind, Exit, Result};
use jobwarden_process::link::{
    Carrier, CarrierSpec, CarrierState, CarrierStreams, Login, TerminalLoan,
};
use jobwarden_process::pool::blocking;
use jobwarden_process::pool::locked;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::frame::{Channel, Reader};
use super::link::{Link, Via};

/// All that passes through the far side's shell.
const FAR_COMMAND: [&str; 3] = ["jobwarden", "serve", "--stdio"];
/// What launchers and loaders say of a program that cannot run, if their exit code is not a shell's.
const NO_PROGRAM: [&str; 3] = ["jobwarden: No such file", "executable file not found", "GLIBC_"];
const INSTALL: &str = "install jobwarden there, in the PATH of a command: the static program, \
    unless that system has a recent glibc";
const OUTPUT_KEPT: usize = 2048;
/// There is no event for a child's stop, short of a signal handler.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// When a person begins to wonder what a link is waiting for.
const SLOW: Duration = Duration::from_secs(2);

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

/// Dropping it ends the command.
#[derive(Debug)]
pub(super) struct LinkCommand {
    carrier: Carrier,
    label: String,
    last_output: LastOutput,
    /// Its stderr has ended.
    stderr_ended: CancellationToken,
}

impl LinkCommand {
    /// Runs the command, and gives the far end's answer to `opening`.
    pub async fn open<T: DeserializeOwned>(
        link: &Link,
        via: &Via,
        opening: &Opening,
        last_output: LastOutput,
    ) -> Result<(Self, Channel, T)> {
        let (mut link_command, mut channel) = Self::spawn(link, via, last_output).await?;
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
                link_command.carrier.note_open();
                locked(&link_command.last_output.0).clear();
                Ok((link_command, channel, answer?))
            }
            Err(error) => Err(link_command.refusal(&error).await),
        }
    }

    async fn spawn(link: &Link, via: &Via, last_output: LastOutput) -> Result<(Self, Channel)> {
        let argv = via.prefix.iter().cloned().chain(FAR_COMMAND.map(OsString::from)).collect();
        let spec = CarrierSpec { argv, is_ssh: via.is_ssh(), may_prompt: link.prompts };
        let label = via.label.clone();
        let spawned = blocking(move || Carrier::spawn(spec)).await.map_err(io::Error::other);
        let (carrier, CarrierStreams { input, output, mut errors }) =
            spawned.flatten().map_err(|error| {
                ErrorKind::SpawnFailed.error(format!(
                    "{label} cannot be run: {error}; check its name, PATH and permissions"
                ))
            })?;
        let stderr_ended = CancellationToken::new();
        let (said, reading) = (last_output.clone(), stderr_ended.clone().drop_guard());
        tokio::spawn(async move {
            let (mut buffer, _reading) = (vec![0; 4096], reading);
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                said.add(&buffer[..count]);
            }
        });
        let channel = Channel { reader: Reader::new(output), writer: input };
        Ok((Self { carrier, label, last_output, stderr_ended }, channel))
    }

    /// Lends the terminal to a command that asks for a password, until this is dropped. Returns
    /// only if the login cannot go on.
    async fn watch_login(&self, link: &Link, limit: Option<Duration>) -> Error {
        let (began, mut loan, mut relayed) = (Instant::now(), TerminalLoan::default(), 0);
        loop {
            sleep(LOOK_EVERY).await;
            if let Some(relay) = link.relay.as_ref().filter(|_| began.elapsed() > SLOW) {
                let lines = lines(&locked(&self.last_output.0));
                let new = lines.iter().skip(std::mem::replace(&mut relayed, lines.len()));
                new.for_each(|line| relay(line));
            }
            match self.carrier.attend_login(&mut loan) {
                Login::NeedsTerminal => {
                    return ErrorKind::Denied.error(format!(
                        "{} wants the terminal, as for a password or a host key, and cannot have it here{}: \
                         log in by hand once, and use a key or an agent",
                        self.label,
                        self.last_output.clause()
                    ));
                }
                Login::Unattended if limit.is_some_and(|limit| began.elapsed() > limit) => {
                    let silent =
                        io::Error::new(io::ErrorKind::TimedOut, "it did not log in in time");
                    return self.refusal(&silent).await;
                }
                Login::Unattended | Login::HasTerminal => {}
            }
        }
    }

    async fn refusal(&self, error: &io::Error) -> Error {
        let cause = self.explain(error).await;
        let said = self.last_output.clause();
        let lacks_program = match self.carrier.state() {
            CarrierState::Ended(Exit::Code(126 | 127)) => true,
            CarrierState::Ended(_) => NO_PROGRAM.iter().any(|words| said.contains(words)),
            _ => false,
        };
        let (kind, way_out) = if lacks_program {
            (ErrorKind::SpawnFailed, INSTALL)
        } else {
            (ErrorKind::NotRunning, "check that it can run `jobwarden --version` there")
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
                    while self.carrier.state() == CarrierState::Running {
                        sleep(Duration::from_millis(2)).await;
                    }
                };
                let _ = timeout(Duration::from_secs(1), ending).await;
                match self.carrier.state() {
                    CarrierState::Ended(Exit::Code(code)) => format!("exited with code {code}"),
                    CarrierState::Ended(Exit::Signal(signal)) => format!("was ended by {signal}"),
                    _ => "closed the link".into(),
                }
            }
        };
        format!("{} {how}{}", self.label, self.last_output.clause())
    }
}
