//! Claude Code's sandbox. Its mod starts a worker in there, and relays that worker's pipes.
//!
//! The server asks for each piece of output, so a flood waits in the sandbox and costs no memory.

use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobwarden_actors::{Sandbox, WorkerLink};
use jobwarden_core::{ErrorKind, Result};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream};

use super::denied_files;
use crate::mcp::as_text::{Decoder, LINE_BYTES, next_line};
use crate::mcp::question;

/// How much of what a sandbox says on stderr goes into an error.
const MOST_COMPLAINT_BYTES: usize = 2000;

pub(super) struct LentSandbox {
    adapter: Peer<RoleServer>,
    /// The mod's words for the sandbox. It starts no worker once they are out of date.
    description: String,
    key: String,
    program: String,
}

impl LentSandbox {
    pub async fn new(adapter: Peer<RoleServer>, description: String, program: &Path) -> Self {
        let key = format!("{description}{:?}", denied_files::identities(&description).await);
        Self { adapter, description, key, program: program.to_string_lossy().into() }
    }

    async fn start_worker(&self) -> Result<WorkerLink, String> {
        let asked =
            json!({"sandbox": self.description, "argv": [self.program, "worker", "--text"]});
        let adapter = self.adapter.clone();
        // A task of its own closes the worker even if the call is cancelled while that starts.
        let starting = tokio::spawn(async move {
            let child = question::request(&adapter, "jobwarden/sandbox_open", asked).await?;
            let relay = Relay { adapter, token: child["token"].clone() };
            let greeting = relay.read().await?;
            let (read, from_worker) = tokio::io::duplex(4 * LINE_BYTES);
            let (write, to_worker) = tokio::io::duplex(LINE_BYTES);
            tokio::spawn(async move {
                tokio::select! {
                    _ = relay.carry_output(greeting, from_worker) => {}
                    _ = relay.carry_input(to_worker) => {}
                }
            });
            Ok(WorkerLink::new(read, write))
        });
        starting.await.map_err(|cause| cause.to_string())?
    }
}

impl Sandbox for LentSandbox {
    fn key(&self) -> &str {
        &self.key
    }

    fn open(&self) -> BoxFuture<'_, Result<WorkerLink>> {
        let explain = |cause| {
            ErrorKind::SpawnFailed.error(format!(
                "nothing ran, as Claude Code's sandbox did not start: {cause}. If that lasts, ask \
                 the user to look at /sandbox, or ask to leave it with unsandboxed"
            ))
        };
        self.start_worker().map(move |link| link.map_err(explain)).boxed()
    }
}

/// A worker that the mod holds. Dropping this closes it.
struct Relay {
    adapter: Peer<RoleServer>,
    token: Value,
}

/// Some of the worker's output, or with no stream its exit.
#[derive(Deserialize)]
struct Piece {
    stream: Option<String>,
    #[serde(default)]
    text: String,
}

impl Relay {
    /// The next text on the worker's stdout.
    async fn read(&self) -> Result<String, String> {
        let mut complaint = String::new();
        loop {
            let asked = json!({"token": self.token});
            let piece = question::request(&self.adapter, "jobwarden/sandbox_read", asked).await?;
            let Piece { stream, text } =
                serde_json::from_value(piece).map_err(|cause| cause.to_string())?;
            match stream.as_deref() {
                Some("stdout") => return Ok(text),
                Some(_) => complaint += &text,
                None => return Err(format!("its worker exited, saying {:?}", complaint.trim())),
            }
            complaint.truncate(complaint.floor_char_boundary(MOST_COMPLAINT_BYTES));
        }
    }

    async fn carry_output(&self, mut text: String, mut to_host: DuplexStream) -> Option<()> {
        let mut decoder = Decoder::default();
        loop {
            let passing = async { to_host.write_all(&decoder.decode(text.as_bytes())?).await };
            // The mod fetches the next piece meanwhile.
            let (next, passed) = tokio::join!(biased; self.read(), passing);
            passed.ok()?;
            text = next.ok()?;
        }
    }

    async fn carry_input(&self, mut from_host: DuplexStream) {
        while let Some(text) = next_line(&mut from_host).await {
            let input = json!({"token": self.token, "text": text});
            if question::request(&self.adapter, "jobwarden/sandbox_send", input).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let (adapter, child) = (self.adapter.clone(), json!({"token": self.token}));
        tokio::spawn(async move {
            let _ = question::request(&adapter, "jobwarden/sandbox_close", child).await;
        });
    }
}
