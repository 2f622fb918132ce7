//! Reads the files that a call names, where the session runs and with its policies' consent.

use std::path::Path;

use jobwarden_core::protocol::{Jobs, Start};
use jobwarden_core::{JobSpec, Result, UserFile, Wait};

use super::session::Session;
use super::transport::unexpected;

impl Session {
    /// Reads a text file of at most 1 MiB as a job of this handle could: on the session's machine,
    /// and inside its sandbox and wrappers. A relative path starts where that job would start.
    #[doc(hidden)]
    pub async fn read_file(&self, path: impl AsRef<Path>) -> Result<UserFile> {
        // This job never runs. Its proposal has the absolute path.
        let jobs = Jobs::New(vec![JobSpec::sh("true").env_file(path)]);
        let mut start = Start::new(jobs, Wait::secs(0), self.client_settings());
        let file = self.proposals(&mut start).await?.pop().and_then(|job| job.env_file);
        self.read_approved(&start, file.ok_or_else(unexpected)?.path).await
    }
}
