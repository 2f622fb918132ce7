//! An MCP client, as small as the protocol allows.

use serde_json::{Value, json};

use crate::home::{Home, Running};

pub struct Agent(pub Running);

pub fn request(method: &str, params: Value) -> String {
    format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

impl Agent {
    pub fn connect(home: &Home, flags: &[&str]) -> Self {
        let mut agent = Self(home.spawn(&[&["mcp"], flags].concat()));
        let client = json!({ "name": "test", "version": "1" });
        agent.ask(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        agent.0.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        agent
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.0.write(request(method, params));
        serde_json::from_str::<Value>(&self.0.line()).unwrap()["result"].take()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments }))["structuredContent"]
            .take()
    }
}
