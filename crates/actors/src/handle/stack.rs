//! Brings up the stack that a file describes.

use std::path::Path;

use jobwarden_core::protocol::Request;
use jobwarden_core::stack::{self, FILE_NAMES};
use jobwarden_core::{Cause, ErrorKind, JobSpec, Reports, Result, UserFile, Wait};

use super::Session;

impl Session {
    /// Brings up the stack of a `Procfile`, of a `jobwarden.toml`, or of a directory that has one, and
    /// waits until each job is ready or has ended. There is a report for each, in the order of the file.
    ///
    /// Jobs that already run as the file says are left alone, and the others are started or replaced.
    /// Dropping the future cancels only the jobs that this call has started.
    ///
    /// ```
    /// # use jobwarden_actors::{Config, JobSystem};
    /// # use jobwarden_core::Wait;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
    /// # let (home, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    /// # let system = JobSystem::open(Config::at(home.path())).await?;
    /// # let session = system.session("agent").await?;
    /// std::fs::write(project.path().join("Procfile"), "worker: sleep 300").unwrap();
    /// let first = session.run_stack(project.path(), Wait::secs(60)).await?;
    /// let again = session.run_stack(project.path(), Wait::secs(60)).await?;
    /// assert_eq!(first.jobs[0].job.id, again.jobs[0].job.id);
    /// # system.shutdown().await; Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`read_stack`](Self::read_stack) and of [`run_all`](Self::run_all). Then nothing ran.
    pub async fn run_stack(&self, path: impl AsRef<Path>, wait: Wait) -> Result<Reports> {
        let specs = self.read_stack(path).await?;
        self.run_all(specs, None, wait).await
    }

    /// The jobs of a stack's file, for a host that wants to look at them or to change them before it
    /// gives them to [`run_all`](Self::run_all). The file is read where the session runs, if each
    /// policy [allows that](crate::Policy::on_read).
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such file, `Denied` if it may not be read, `Limit` past 1 MiB, and
    /// `InvalidArgument` for a FIFO or a device, or with the line of a fault.
    pub async fn read_stack(&self, path: impl AsRef<Path>) -> Result<Vec<JobSpec>> {
        let file = self.stack_file(path.as_ref()).await?;
        let mut specs = stack::parse(&file)?;
        if let Some(env_file) = stack::implied_env_file(&file.path) {
            match self.call(Request::FindEnvFile(file.path)).await {
                Ok(_) => {
                    specs.iter_mut().for_each(|it| it.env_file = Some(env_file.clone().into()))
                }
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(specs)
    }

    async fn stack_file(&self, path: &Path) -> Result<UserFile> {
        match self.read_file(path).await {
            Err(error) if error.cause == Some(Cause::IsDirectory) => {}
            read => return read,
        }
        for name in FILE_NAMES {
            match self.read_file(path.join(name)).await {
                Err(error) if error.kind == ErrorKind::NotFound => {}
                read => return read,
            }
        }
        Err(ErrorKind::NotFound.error(format!(
            "the directory {path:?} has no {}: write one, or give the path of the stack's file",
            FILE_NAMES.join(" and no ")
        )))
    }
}
