//! pueue, through its command line. Polling its status is its fastest way to wait.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Manager, Subject, managed, poll, stdout_of};

pub struct Pueue {
    program: PathBuf,
    home: PathBuf,
    follower: Option<Manager>,
    daemon: Manager,
}

fn configured(program: &Path, home: &Path) -> Command {
    let mut command = managed(program, home);
    command.env("PUEUE_CONFIG_PATH", home.join("pueue.yml"));
    command
}

impl Pueue {
    pub fn open(program: PathBuf, home: &Path) -> Result<Self> {
        let dir = home.display();
        let settings = format!(
            "shared:\n  pueue_directory: {dir}\n  runtime_directory: {dir}\n  use_unix_socket: true\n  unix_socket_path: {dir}/socket\n"
        );
        std::fs::write(home.join("pueue.yml"), settings)?;
        let daemon = configured(&program.with_file_name("pueued"), home)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pueue = Self { program, home: home.into(), follower: None, daemon: Manager(daemon) };
        poll(|| Ok(pueue.say(&["parallel", "0"]).ok()))?;
        Ok(pueue)
    }

    fn say(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        stdout_of(configured(&self.program, &self.home).args(arguments))
    }

    /// Runs `true` this many times, two at a time.
    pub fn batch(&self, count: usize) -> Result<()> {
        self.say(&["parallel", "2"])?;
        for _ in 0..count {
            self.say(&["add", "--", "true"])?;
        }
        self.say(&["wait", "--quiet"]).map(drop)
    }

    fn await_end(&self, job: &str) -> Result<Value> {
        poll(|| {
            let status: Value = serde_json::from_slice(&self.say(&["status", "--json"])?)?;
            Ok(status["tasks"][job]["status"].get("Done").cloned())
        })
    }
}

impl Subject for Pueue {
    fn run(&mut self, script: &str) -> Result<String> {
        let job = self.flood(script)?;
        Ok(String::from_utf8_lossy(&self.say(&["log", "--full", &job])?).into())
    }

    fn start(&mut self, script: &str) -> Result<String> {
        self.follower = None;
        Ok(String::from_utf8(self.say(&["add", "-i", "-p", "--", script])?)?.trim().into())
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        if self.follower.is_none() {
            self.follower = Some(Manager(
                configured(&self.program, &self.home)
                    .args(["follow", job])
                    .stdout(Stdio::piped())
                    .spawn()?,
            ));
        }
        let mut bytes = [0; 4096];
        let count = self
            .follower
            .as_mut()
            .and_then(|follower| follower.0.stdout.as_mut())
            .context("no follower")?
            .read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[..count]).into())
    }

    fn kill(&mut self, job: &str) -> Result<()> {
        self.say(&["kill", job])?;
        self.await_end(job).map(drop)
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        let job = self.start(script)?;
        ensure!(self.await_end(&job)?["result"] == "Success", "{script} failed");
        Ok(job)
    }

    fn readable(&mut self, job: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(self.home.join(format!("task_logs/{job}.log")))?;
        self.say(&["clean"]).map(|_| bytes)
    }

    fn manager(&mut self) -> Option<&mut Child> {
        Some(&mut self.daemon.0)
    }
}
