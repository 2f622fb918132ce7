//! Puts starts and sends to the policy, before the session acts on them.

use std::path::{Path, PathBuf};

use jobwarden_core::protocol::{Jobs, ReadFile, Reply, Request, Start};
use jobwarden_core::recipe::Starter;
use jobwarden_core::{Error, ErrorKind, Proposal, Result, UserFile};

use super::session::Session;
use super::transport::unexpected;
use crate::job::fill_env_files;
use crate::origin;

impl Session {
    /// Checks a request from another process. The protections of this handle, the host's, hold for
    /// it too.
    pub(crate) async fn admit(&self, mut request: Request) -> Result<Request> {
        if let Some(start) = request.start() {
            let origin = origin::of_this_process().into();
            start.host = Some(Starter { settings: self.client_settings(), origin });
        }
        self.vet(request).await
    }

    /// Checks a request, and puts it to the policy.
    pub(super) async fn vet(&self, mut request: Request) -> Result<Request> {
        let has_policy = self.policies().next().is_some();
        match &mut request {
            Request::Start(start) | Request::StartAll(start) => {
                start.validate()?;
                if has_policy {
                    self.approve(start).await?;
                }
            }
            Request::Send { job, input, .. } if has_policy => {
                let status = Request::Status { job: job.clone(), usage: false };
                let Reply::Info(info) = self.transport().call(status).await? else {
                    return Err(unexpected());
                };
                // By id, since a name may pass to another job while the policy decides.
                *job = info.id.into();
                for (policy, who) in self.policies() {
                    let allowed = policy.send(&info, std::mem::take(input)).await;
                    *input = allowed.map_err(|reason| self.denied(who, &reason))?;
                }
            }
            Request::ReadFile(read) => self.approve_read(&read.path).await?,
            _ => {}
        }
        Ok(request)
    }

    /// Leaves in `start` the very jobs that every policy has approved.
    async fn approve(&self, start: &mut Start) -> Result<()> {
        let (mut jobs, mut is_changed) = (self.proposals(start).await?, false);
        for (policy, who) in self.policies() {
            for spec in jobs.iter_mut().flat_map(Proposal::specs_mut) {
                let allowed = policy.start(self.name(), spec.clone()).await;
                let allowed = allowed.map_err(|reason| self.denied(who, &reason))?;
                is_changed |= std::mem::replace(spec, allowed) != *spec;
            }
        }
        start.approved = jobs;
        // A policy may have moved a job to another directory.
        if is_changed {
            start.approved = self.proposals(start).await?;
        }
        let mut jobs = std::mem::take(&mut start.approved);
        let files = jobs.iter_mut().filter_map(|job| job.env_file.as_mut()).collect();
        fill_env_files(files, |path| self.read_approved(start, path)).await?;
        start.approved = jobs;
        for (policy, who) in self.policies() {
            let approved = policy.approve(self.name(), &start.approved).await;
            approved.map_err(|reason| self.denied(who, &reason))?;
        }
        Ok(())
    }

    /// Reads the file at this absolute path as the jobs of `start` could, if every policy allows it.
    pub(super) async fn read_approved(&self, start: &Start, path: PathBuf) -> Result<UserFile> {
        self.approve_read(&path).await?;
        let request = Request::ReadFile(Box::new(ReadFile { path, start: start.clone() }));
        match self.transport().call(request).await? {
            Reply::File(file) => Ok(file),
            _ => Err(unexpected()),
        }
    }

    async fn approve_read(&self, path: &Path) -> Result<()> {
        for (policy, who) in self.policies() {
            policy.read(self.name(), path).await.map_err(|reason| self.denied(who, &reason))?;
        }
        Ok(())
    }

    pub(super) async fn proposals(&self, start: &mut Start) -> Result<Vec<Proposal>> {
        let request = Request::Propose(Box::new(start.clone()));
        let Reply::Proposals { jobs, earlier } = self.transport().call(request).await? else {
            return Err(unexpected());
        };
        // By id, since a name may pass to another job while the policy decides.
        if let Some(id) = earlier {
            start.jobs = Jobs::Again(id.into());
        }
        Ok(jobs)
    }

    fn denied(&self, who: &str, reason: &str) -> Error {
        ErrorKind::Denied.error(self.redact(format!("{who}{reason}")))
    }
}
