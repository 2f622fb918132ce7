//! A policy whose decisions are the client's.

use std::sync::{Arc, OnceLock};

use jobwarden_actors::Policy;
use jobwarden_core::{Command, Input, JobInfo, JobSpec, SessionName};
use rmcp::model::{ClientResult, CustomRequest, CustomResult, ServerRequest};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use crate::fields::{Builder, Fields, millis};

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
        let request = CustomRequest::new(method, Some(question.into()));
        let answer = match client.send_request(ServerRequest::CustomRequest(request)).await {
            Ok(ClientResult::CustomResult(CustomResult(answer))) => answer,
            Ok(_) => Value::Null,
            Err(cause) => return Err(format!("the client could not be asked: {cause}")),
        };
        if answer["allow"] == true {
            return Ok(());
        }
        Err(answer["reason"].as_str().unwrap_or("the client did not allow it").to_owned())
    }
}

impl Policy for Approver {
    async fn on_start(&self, _: &SessionName, spec: JobSpec) -> Result<JobSpec, String> {
        if self.asks_starts {
            self.ask("jobwarden/approve_start", of_start(&spec)).await?;
        }
        Ok(spec)
    }

    async fn on_send(&self, job: &JobInfo, input: Input) -> Result<Input, String> {
        if self.asks_sends {
            self.ask("jobwarden/approve_send", of_send(job, &input)).await?;
        }
        Ok(input)
    }
}

fn of_start(spec: &JobSpec) -> Fields {
    let mut fields = Builder::default();
    fields.set("command", spec.command.line());
    if let Command::Argv(argv) = &spec.command {
        fields.set("argv", argv.iter().map(|word| word.to_string_lossy()).collect::<Value>());
    }
    fields.set_some("cwd", spec.cwd.as_ref().map(|cwd| cwd.to_string_lossy()));
    let env =
        spec.env.iter().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
    fields.set("env", env.collect::<Value>());
    fields.set_some("name", spec.name.as_deref());
    fields.set("labels", json!(spec.labels));
    fields.set_some("timeout_ms", spec.timeout.map(millis));
    fields.set("stdin", spec.stdin);
    fields.set("pty", spec.pty.is_some());
    fields.set("persist", spec.persist);
    fields.set("release", spec.release);
    fields.0
}

fn of_send(job: &JobInfo, input: &Input) -> Fields {
    let mut fields = Builder::default();
    fields.set("job", job.id.to_string());
    fields.set_some("name", job.name.as_deref());
    fields.set("command", job.command.as_str());
    fields.set("labels", json!(job.labels));
    fields.set("text", String::from_utf8_lossy(&input.text));
    fields.set("keys", input.keys.iter().map(ToString::to_string).collect::<Value>());
    fields.set("eof", input.eof);
    fields.set_some("signal", input.signal.map(|signal| signal.to_string()));
    fields.0
}
