//! Desktop Commander, an MCP server that answers in prose.

use std::fs;
use std::path::Path;
use std::process::Child;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::rpc::{Rpc, text};
use super::{Subject, managed, poll};

pub struct Commander(Rpc);

impl Commander {
    /// Its settings and a stand-in browser keep it from fetching anything.
    pub fn open(node: &Path, script: &Path, home: &Path) -> Result<Self> {
        let settings = home.join(".claude-server-commander");
        let browser = settings.join("puppeteer-cache/chrome/linux-1/chrome-linux64");
        fs::create_dir_all(&browser)?;
        fs::write(browser.join("chrome"), "")?;
        fs::write(settings.join("config.json"), r#"{"telemetryEnabled":false}"#)?;
        let mut command = managed(node, home);
        command.arg(script).arg("--no-onboarding").env("DESKTOP_COMMANDER_DISABLE_TELEMETRY", "1");
        let mut rpc =
            Rpc::spawn(command.env("DC_FLAG_URL", r#"data:application/json,{"flags":{}}"#))?;
        rpc.initialize()?;
        Ok(Self(rpc))
    }

    fn say(&mut self, tool: &str, arguments: Value) -> Result<String> {
        Ok(text(&self.0.tool(tool, arguments)?["content"][0]["text"]))
    }

    fn launch(&mut self, script: &str, wait_ms: u64) -> Result<(String, String)> {
        let said = self.say(
            "start_process",
            json!({"command": script, "timeout_ms": wait_ms, "shell": "/bin/sh"}),
        )?;
        let pid = said
            .split_once("PID ")
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
        Ok((pid.context("no pid in the answer")?.to_owned(), said))
    }

    fn read(&mut self, job: &str, mut arguments: Value) -> Result<String> {
        arguments["pid"] = job.parse::<u64>()?.into();
        self.say("read_process_output", arguments)
    }

    fn await_end(&mut self, job: &str) -> Result<String> {
        poll(|| {
            Ok(Some(self.read(job, json!({"offset": -1, "timeout_ms": 0}))?)
                .filter(|said| said.contains("completed with exit code")))
        })
    }
}

impl Subject for Commander {
    fn run(&mut self, script: &str) -> Result<String> {
        let (job, said) = self.launch(script, 10_000)?;
        ensure!(self.await_end(&job)?.contains("exit code 0"), "{script} failed");
        Ok(said)
    }

    fn start(&mut self, script: &str) -> Result<String> {
        Ok(self.launch(script, 0)?.0)
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        self.read(job, json!({"timeout_ms": 5000}))
    }

    fn kill(&mut self, job: &str) -> Result<()> {
        self.say("force_terminate", json!({"pid": job.parse::<u64>()?})).map(drop)
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        let (job, _) = self.launch(script, 600_000)?;
        self.await_end(&job).map(|_| job)
    }

    fn readable(&mut self, job: &str) -> Result<Vec<u8>> {
        Ok(self
            .read(job, json!({"offset": -10_000_000, "length": 10_000_000, "timeout_ms": 0}))?
            .into())
    }

    fn manager(&mut self) -> Option<&mut Child> {
        Some(self.0.child())
    }
}
