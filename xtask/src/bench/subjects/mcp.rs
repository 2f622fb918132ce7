//! `jobwarden mcp`, driven over its stdio.

use std::path::Path;
use std::process::Child;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::rpc::{Rpc, text};
use super::{Subject, managed};

pub struct Mcp(Rpc);

impl Mcp {
    pub fn open(program: &Path, home: &Path) -> Result<Self> {
        Self::open_with(program, home, &[], &[])
    }

    pub fn open_with(
        program: &Path,
        home: &Path,
        flags: &[&str],
        env: &[(String, String)],
    ) -> Result<Self> {
        let mut command = managed(program, home);
        command.args(flags).envs(env.iter().cloned());
        command.env("JOBWARDEN_SHELL", "/bin/sh");
        let mut rpc = Rpc::spawn(
            command.args(["mcp", "--max-jobs", "6000", "--max-wait", "10m", "--home"]).arg(home),
        )?;
        rpc.initialize()?;
        Ok(Self(rpc))
    }

    pub fn tool(&mut self, name: &str, arguments: Value) -> Result<Value> {
        Ok(self.0.tool(name, arguments)?["structuredContent"].take())
    }

    /// The text form of a result.
    pub fn text(&mut self, name: &str, arguments: Value) -> Result<String> {
        Ok(text(&self.0.tool(name, arguments)?["content"][0]["text"]))
    }

    /// Runs a script to its end, with these further arguments.
    pub fn finish(&mut self, script: &str, mut arguments: Value) -> Result<Value> {
        (arguments["argv"], arguments["wait_ms"]) =
            (json!(["/bin/sh", "-c", script]), json!(600_000));
        let result = self.tool("job_start", arguments)?;
        ensure!(result["exit_code"] == 0, "{result}");
        Ok(result)
    }

    /// Leaves as a client does, and waits until the server has ended its jobs and itself.
    pub fn leave(&mut self) -> Result<()> {
        ensure!(self.0.child().wait()?.success(), "the server failed");
        Ok(())
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.leave();
    }
}

impl Subject for Mcp {
    fn run(&mut self, script: &str) -> Result<String> {
        Ok(text(&self.finish(script, json!({}))?["output"]))
    }

    fn start(&mut self, script: &str) -> Result<String> {
        Ok(text(
            &self.tool("job_start", json!({"argv": ["/bin/sh", "-c", script], "wait_ms": 0}))?["job"],
        ))
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        Ok(text(&self.tool("job_wait", json!({"job": job, "until": "."}))?["output"]))
    }

    fn kill(&mut self, job: &str) -> Result<()> {
        ensure!(self.tool("job_kill", json!({"job": job}))?["status"] != "running", "it lives");
        Ok(())
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        Ok(text(&self.finish(script, json!({}))?["job"]))
    }

    fn readable(&mut self, job: &str) -> Result<Vec<u8>> {
        let log = text(&self.tool("job_list", json!({"job": job}))?["log_path"]);
        let bytes = std::fs::read(&log)?;
        std::fs::remove_file(log)?;
        Ok(bytes)
    }

    fn manager(&mut self) -> Option<&mut Child> {
        Some(self.0.child())
    }
}
