//! A policy whose decisions are the client's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jobwarden_actors::Policy;
use jobwarden_core::{Command, Input, JobInfo, JobSpec, Proposal, SessionName, Signal};

use rmcp::{Peer, RoleServer};

use crate::fields::Fields;
use crate::output::results;
use crate::results::{Identity, Texts};
use crate::schema::Record;

/// Asks the client before each start, each send, or both. Give it to the session's
/// [`Config::policy`](jobwarden_actors::Config::policy), and a clone to
/// [`Options::approver`](crate::mcp::Options::approver).
///
/// Anything but the client's yes is a refusal.
#[derive(Debug, Clone, Default)]
pub struct Approver {
    asks_starts: bool,
    asks_sends: bool,
    client: Arc<OnceLock<Peer<RoleServer>>>,
}

impl Approver {
    /// What it sends to the client.
    #[doc(hidden)]
    pub const REQUESTS: &[Record] = &[StartRequest::RECORD, SendRequest::RECORD];

    /// Also asks before a job or a probe starts.
    pub fn starts(self) -> Self {
        Self { asks_starts: true, ..self }
    }

    /// Also asks before input or a signal is sent.
    pub fn sends(self) -> Self {
        Self { asks_sends: true, ..self }
    }

    pub(in crate::mcp) fn connect(&self, client: &Peer<RoleServer>) {
        self.client.get_or_init(|| client.clone());
    }

    async fn ask(&self, method: &str, question: Fields) -> Result<(), String> {
        let client = self.client.get().ok_or("there is no client to ask")?;
        crate::mcp::question::ask_until_dropped(client, method, question.into()).await
    }
}

impl Policy for Approver {
    async fn approve(&self, _: &SessionName, jobs: &[Proposal]) -> Result<(), String> {
        if jobs.iter().any(|job| job.leaves_sandbox) {
            return Err("no job may leave its sandbox: leave out unsandboxed".into());
        }
        for job in jobs.iter().filter(|_| self.asks_starts) {
            for spec in [&job.spec].into_iter().chain(&job.probe) {
                let question = StartRequest::new(spec, &job.directory);
                self.ask("jobwarden/approve_start", question.into()).await?;
            }
        }
        Ok(())
    }

    async fn on_send(&self, job: &JobInfo, input: Input) -> Result<Input, String> {
        if self.asks_sends {
            self.ask("jobwarden/approve_send", SendRequest::new(job, &input).into()).await?;
        }
        Ok(input)
    }
}

// A field that is always `Some` is sent even when it is false or empty.
results! {
    /// A job that is about to start.
    struct StartRequest(spec: &JobSpec, directory: &Path) {
        command: String = spec.command.line() => "The command, as a shell would take it",
        argv: Vec<String> = argv(&spec.command)
            => "The program and its arguments, if no shell runs it",
        cwd: Option<String> = spec.cwd.as_ref().map(text) => "As the call gave it",
        resolved_cwd: PathBuf = directory.into() => "The absolute directory where it starts",
        env: Option<Texts> = Some(spec.env.iter().map(|it| (text(&it.0), text(&it.1))).collect())
            => "The variables that the call adds",
        env_remove: Vec<String> = spec.env_remove.iter().map(text).collect()
            => "The variables that the call removes",
        input: Option<String> = spec.input.as_ref().map(|it| String::from_utf8_lossy(it).into())
            => "What its stdin gets at the start",
        env_file: Option<String> = spec.env_file.as_ref().map(text)
            => "The file that adds more, as the call gave it",
        name: Option<String> = spec.name.clone() => "The job's name",
        labels: Option<Texts> = Some(spec.labels.clone()) => "The host's labels",
        timeout_ms: Option<Duration> = spec.timeout => "When it will be ended",
        stdin: Option<bool> = Some(spec.stdin) => "It can be sent input",
        pty: Option<bool> = Some(spec.pty.is_some())
            => "It runs on a terminal, and can be sent input",
        persist: Option<bool> = Some(spec.persist) => "Its state will be that of later jobs",
        release: Option<bool> = Some(spec.release) => "What it starts can outlive it",
    }

    /// Input that is about to be sent to a job.
    struct SendRequest(job: &JobInfo, input: &Input) {
        identity: Identity = Identity::new(job.id, &job.name),
        command: String = job.command.clone() => "The command, as a shell would take it",
        labels: Option<Texts> = Some(job.labels.clone()) => "The host's labels",
        text: String = String::from_utf8_lossy(&input.text).into() => "Sent as is",
        keys: Option<Vec<String>> = Some(input.keys.iter().map(ToString::to_string).collect())
            => "Sent after the text",
        eof: Option<bool> = Some(input.eof) => "Its input then ends",
        signal: Option<Signal> = input.signal => "Sent first",
    }
}

fn argv(command: &Command) -> Vec<String> {
    if let Command::Argv(argv) = command { argv.iter().map(text).collect() } else { Vec::new() }
}

fn text(word: impl AsRef<OsStr>) -> String {
    word.as_ref().to_string_lossy().into_owned()
}
