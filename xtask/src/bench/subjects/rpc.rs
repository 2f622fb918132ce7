//! JSON requests to a child, one to a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Manager;

pub struct Rpc {
    manager: Manager,
    from: BufReader<ChildStdout>,
    calls: u64,
}

impl Rpc {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let from = BufReader::with_capacity(1 << 20, child.stdout.take().context("no stdout")?);
        Ok(Self { manager: Manager(child), from, calls: 0 })
    }

    pub fn child(&mut self) -> &mut Child {
        &mut self.manager.0
    }

    pub fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self
            .child()
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all(format!("{message}\n").as_bytes())?)
    }

    pub fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.from.read_line(&mut line)? > 0, "the server has gone");
        Ok(line)
    }

    /// An MCP request. Notifications are passed over.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params}),
        )?;
        loop {
            let mut message: Value = serde_json::from_str(&self.line()?)?;
            if message["id"] == self.calls {
                ensure!(
                    message["error"].is_null() && message["result"]["isError"] != true,
                    "{method}: {message}"
                );
                return Ok(message["result"].take());
            }
        }
    }

    /// The handshake, up to the list of tools.
    pub fn initialize(&mut self) -> Result<()> {
        let client = json!({"name": "bench", "version": "0"});
        self.call(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        )?;
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        ensure!(self.call("tools/list", json!({}))?["tools"][0].is_object(), "no tools are listed");
        Ok(())
    }

    pub fn tool(&mut self, name: &str, arguments: Value) -> Result<Value> {
        self.call("tools/call", json!({"name": name, "arguments": arguments}))
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
