//! Codex's exec server, which pushes output as it comes.

use std::path::{Path, PathBuf};
use std::process::Child;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rpc::{Rpc, text};
use super::{Subject, managed};

const OFFLINE: &str = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[feedback]\nenabled = false\n";

pub struct Codex {
    rpc: Rpc,
    home: PathBuf,
    calls: u64,
}

impl Codex {
    pub fn open(program: &Path, home: PathBuf) -> Result<Self> {
        std::fs::write(home.join("config.toml"), OFFLINE)?;
        let rpc = Rpc::spawn(managed(program, &home).env("CODEX_HOME", &home).args([
            "exec-server",
            "--listen",
            "stdio",
        ]))?;
        let mut codex = Self { rpc, home, calls: 0 };
        codex.call("initialize", json!({"clientName": "bench"}))?;
        codex.rpc.send(&json!({"method": "initialized", "params": {}}))?;
        Ok(codex)
    }

    fn ask(&mut self, method: &str, params: Value) -> Result<()> {
        self.calls += 1;
        self.rpc.send(&json!({"id": self.calls, "method": method, "params": params}))
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.ask(method, params)?;
        loop {
            let mut message: Value = serde_json::from_str(&self.rpc.line()?)?;
            ensure!(message["error"].is_null(), "{message}");
            if message["id"] == self.calls {
                return Ok(message["result"].take());
            }
        }
    }

    /// The next push of this method about this job. Others are not decoded, to spare the client.
    fn pushed(&mut self, method: &str, job: &str) -> Result<Value> {
        loop {
            let line = self.rpc.line()?;
            if line.get(..100).unwrap_or(&line).contains(method) {
                let mut message: Value = serde_json::from_str(&line)?;
                if message["params"]["processId"] == job {
                    return Ok(message["params"].take());
                }
            }
        }
    }

    fn read(&mut self, job: &str) -> Result<Vec<u8>> {
        let result =
            self.call("process/read", json!({"processId": job, "maxBytes": 1 << 30, "waitMs": 0}))?;
        ensure!(result["exitCode"] == 0, "{job} failed");
        let chunks = result["chunks"].as_array().into_iter().flatten();
        Ok(chunks
            .map(|chunk| BASE64_STANDARD.decode(text(&chunk["chunk"])))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }
}

impl Subject for Codex {
    fn run(&mut self, script: &str) -> Result<String> {
        let job = self.start(script)?;
        self.pushed("process/exited", &job)?;
        Ok(String::from_utf8_lossy(&self.read(&job)?).into())
    }

    fn start(&mut self, script: &str) -> Result<String> {
        let (job, cwd) = (format!("p{}", self.calls), format!("file://{}", self.home.display()));
        let (argv, env) = (["/bin/sh", "-c", script], json!({"PATH": "/usr/bin:/bin"}));
        self.ask("process/start", json!({"processId": job, "argv": argv, "cwd": cwd, "env": env, "tty": false, "pipeStdin": false}))?;
        Ok(job)
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        let chunk = text(&self.pushed("process/output", job)?["chunk"]);
        Ok(String::from_utf8(BASE64_STANDARD.decode(chunk)?)?)
    }

    fn kill(&mut self, job: &str) -> Result<()> {
        self.ask("process/terminate", json!({"processId": job}))?;
        self.pushed("process/exited", job).map(drop)
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        let job = self.start(script)?;
        self.pushed("process/closed", &job).map(|_| job)
    }

    fn readable(&mut self, job: &str) -> Result<Vec<u8>> {
        self.read(job)
    }

    fn manager(&mut self) -> Option<&mut Child> {
        Some(self.rpc.child())
    }
}
