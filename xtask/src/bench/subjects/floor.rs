//! The bare system calls, through `std`.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Manager, Subject};

pub struct Floor {
    home: PathBuf,
    jobs: HashMap<String, Manager>,
}

impl Floor {
    pub fn new(home: PathBuf) -> Self {
        Self { home, jobs: HashMap::new() }
    }
}

impl Subject for Floor {
    fn run(&mut self, script: &str) -> Result<String> {
        let job = self.start(script)?;
        let mut child = self.jobs.remove(&job).context("no such job")?;
        let mut output = String::new();
        child.0.stdout.take().context("no stdout")?.read_to_string(&mut output)?;
        ensure!(child.0.wait()?.success(), "{script} failed");
        Ok(output)
    }

    fn start(&mut self, script: &str) -> Result<String> {
        let child = Command::new("/bin/sh")
            .args(["-c", script])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let job = child.id().to_string();
        self.jobs.insert(job.clone(), Manager(child));
        Ok(job)
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        let mut bytes = [0; 4096];
        let stdout = self.jobs.get_mut(job).and_then(|child| child.0.stdout.as_mut());
        let count = stdout.context("no such job")?.read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes[..count]).into())
    }

    /// Only signals. Dropping the floor then reaps, so that many jobs die side by side.
    fn kill(&mut self, job: &str) -> Result<()> {
        Ok(self.jobs.get_mut(job).context("no such job")?.0.kill()?)
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        let log = self.home.join("log").display().to_string();
        self.run(&format!("{script} | cat > '{log}'")).map(|_| log)
    }

    fn readable(&mut self, log: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(log)?;
        std::fs::remove_file(log)?;
        Ok(bytes)
    }
}
