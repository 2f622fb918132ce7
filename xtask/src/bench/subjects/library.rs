//! jobwarden, embedded in this process.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jobwarden::{Config, JobSpec, JobSystem, Kill, Report, Session, Wait};
use tokio::runtime::{Builder, Runtime};

use super::Subject;

pub struct Library {
    pub session: Session,
    system: JobSystem,
    runtime: Runtime,
}

impl Library {
    pub fn open(home: &Path, threaded: bool) -> Result<Self> {
        let runtime =
            if threaded { Builder::new_multi_thread() } else { Builder::new_current_thread() }
                .enable_all()
                .build()?;
        let system = runtime.block_on(JobSystem::open(Config::at(home)))?;
        Ok(Self { session: runtime.block_on(system.session("bench"))?, system, runtime })
    }

    /// Has its jobs run through `program` as a worker, in a sandbox.
    pub fn sandboxed(mut self, program: &Path, home: &Path) -> Self {
        let sandbox = crate::program::sandbox(home, &[program.as_os_str(), "worker".as_ref()]);
        self.session = self.session.clone().with_sandbox(Arc::new(sandbox));
        self
    }

    pub fn call<T>(&self, call: impl Future<Output = jobwarden::Result<T>>) -> Result<T> {
        Ok(self.runtime.block_on(call)?)
    }

    pub fn finish(&self, spec: JobSpec, wait: Wait) -> Result<Report> {
        let report = self.call(self.session.run(spec, wait))?;
        ensure!(report.job.exit_code() == Some(0), "{report:?}");
        Ok(report)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        self.runtime.block_on(self.system.shutdown());
    }
}

impl Subject for Library {
    fn run(&mut self, script: &str) -> Result<String> {
        Ok(self.finish(JobSpec::sh(script), Wait::secs(600))?.text.output)
    }

    fn start(&mut self, script: &str) -> Result<String> {
        Ok(self.call(self.session.start(JobSpec::sh(script)))?.id().to_string())
    }

    fn next_output(&mut self, job: &str) -> Result<String> {
        Ok(self.call(self.session.wait(job, Wait::secs(60).until(".")))?.text.output)
    }

    fn kill(&mut self, job: &str) -> Result<()> {
        ensure!(!self.call(self.session.kill(job, Kill::default()))?.job.is_alive(), "it lives");
        Ok(())
    }

    fn flood(&mut self, script: &str) -> Result<String> {
        Ok(self.finish(JobSpec::sh(script), Wait::secs(600))?.job.log_path.display().to_string())
    }

    fn readable(&mut self, log: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(log)?;
        self.call(self.system.clean(std::time::Duration::ZERO))?;
        Ok(bytes)
    }
}
