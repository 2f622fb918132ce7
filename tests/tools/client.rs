//! An MCP client that writes and reads plain lines, so that it can also misbehave.

use std::collections::VecDeque;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use jobwarden::tools::{ToolSet, mcp};
use jobwarden::{Result, Session};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use crate::agent::{PATIENCE, eventually};

pub struct Client {
    write: Option<Box<dyn AsyncWrite + Unpin>>,
    read: BufReader<Box<dyn AsyncRead + Unpin>>,
    /// Messages that came while another was awaited.
    pub unclaimed: VecDeque<Value>,
    last_id: u64,
}

/// A `jobwarden mcp` process.
pub struct Server(Child);

impl Server {
    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the server exits", async || self.0.try_wait().unwrap().is_some()).await;
        self.0.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The program, with none of the settings of whoever runs the tests.
pub fn program(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_jobwarden"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("JOBWARDEN_") {
            command.env_remove(name);
        }
    }
    command.env("JOBWARDEN_HOME", home);
    command
}

#[cfg(unix)]
fn pipes(child: &mut Child) -> (impl AsyncWrite + Unpin + use<>, impl AsyncRead + Unpin + use<>) {
    use tokio::net::unix::pipe::{Receiver, Sender};
    let write = Sender::from_owned_fd(child.stdin.take().unwrap().into()).unwrap();
    (write, Receiver::from_owned_fd(child.stdout.take().unwrap().into()).unwrap())
}

#[cfg(windows)]
fn pipes(child: &mut Child) -> (impl AsyncWrite + Unpin + use<>, impl AsyncRead + Unpin + use<>) {
    use tokio::process::{ChildStdin, ChildStdout};
    let write = ChildStdin::from_std(child.stdin.take().unwrap()).unwrap();
    (write, ChildStdout::from_std(child.stdout.take().unwrap()).unwrap())
}

impl Client {
    fn over(read: Box<dyn AsyncRead + Unpin>, write: Box<dyn AsyncWrite + Unpin>) -> Self {
        Self { write: Some(write), read: BufReader::new(read), unclaimed: [].into(), last_id: 0 }
    }

    pub fn of_program(home: &Path, flags: &[&str]) -> (Self, Server) {
        Self::of_command(program(home).arg("mcp").args(flags))
    }

    pub fn of_command(command: &mut Command) -> (Self, Server) {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = Server(command.spawn().unwrap());
        let (write, read) = pipes(&mut server.0);
        (Self::over(Box::new(read), Box::new(write)), server)
    }

    /// The way back holds few bytes, so that most answers are written in parts.
    pub fn of_library(
        session: impl Future<Output = Result<Session>> + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let (write, requests) = tokio::io::duplex(1 << 20);
        let (answers, read) = tokio::io::duplex(256);
        let serving = tokio::spawn(mcp::serve(session, ToolSet::jobs(), requests, answers));
        (Self::over(Box::new(read), Box::new(write)), serving)
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        self.write.as_mut().unwrap().write_all(bytes).await.unwrap();
    }

    pub fn close_input(&mut self) {
        self.write = None;
    }

    pub fn close_output(&mut self) {
        self.read = BufReader::new(Box::new(tokio::io::empty()));
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.write(format!("{message}\n").as_bytes()).await;
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let message =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.write(format!("{message}\n").as_bytes()).await;
        self.last_id
    }

    pub async fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unclaimed.iter().position(&wanted) {
                return self.unclaimed.remove(at).unwrap();
            }
            let mut line = String::new();
            let read = tokio::time::timeout(PATIENCE, self.read.read_line(&mut line)).await;
            assert!(matches!(read, Ok(Ok(1..))), "no answer, after {:?}", self.unclaimed);
            self.unclaimed.push_back(serde_json::from_str(&line).unwrap());
        }
    }

    pub async fn answer(&mut self, id: u64) -> Value {
        self.next(|message| message["id"] == id).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params).await;
        self.answer(id).await
    }

    pub async fn initialize(&mut self, revision: &str) -> Value {
        self.initialize_as("test", revision, json!({})).await
    }

    pub async fn initialize_as(&mut self, name: &str, revision: &str, offers: Value) -> Value {
        let client = json!({"name": name, "version": "1"});
        let params =
            json!({"protocolVersion": revision, "capabilities": offers, "clientInfo": client});
        let answer = self.request("initialize", params).await;
        self.notify("notifications/initialized", json!({})).await;
        answer["result"].clone()
    }

    pub async fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    pub async fn fields(&mut self, id: u64) -> Value {
        let mut answer = self.answer(id).await;
        assert!(answer["result"]["content"][0]["text"].is_string(), "{answer}");
        answer["result"]["structuredContent"].take()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments).await;
        self.fields(id).await
    }

    /// The record of the job of that name, once it has written something.
    pub async fn once_written(&mut self, name: &str) -> Value {
        let mut record = Value::Null;
        eventually("the job writes", async || {
            record = self.call("job_list", json!({"job": name})).await;
            record["bytes"].as_u64().is_some_and(|bytes| bytes > 0)
        })
        .await;
        record
    }
}
