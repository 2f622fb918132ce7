//! Puts starts and sends to the policy, before the session acts on them.

use jobwarden_core::protocol::{Jobs, Reply, Request, Start};
use jobwarden_core::recipe::Starter;
use jobwarden_core::{Error, ErrorKind, Proposal, Result};

use super::session::Session;
use super::transport::unexpected;
use crate::origin;
use crate::policy::AnyPolicy;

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
        let policy = self.config().policy.as_deref();
        match (&mut request, policy) {
            (Request::Start(start) | Request::StartAll(start), None) => start.validate()?,
            (Request::Start(start) | Request::StartAll(start), Some(policy)) => {
                start.validate()?;
                self.approve(policy, start).await?;
            }
            (Request::Send { job, input, .. }, Some(policy)) => {
                let status = Request::Status { job: job.clone(), usage: false };
                let Reply::Info(info) = self.transport().call(status).await? else {
                    return Err(unexpected());
                };
                // By id, since a name may pass to another job while the policy decides.
                *job = info.id.into();
                let allowed = policy.send(&info, std::mem::take(input)).await;
                *input = allowed.map_err(|reason| self.denied(&reason))?;
            }
            _ => {}
        }
        Ok(request)
    }

    /// Leaves in `start` the very jobs that the policy has approved.
    async fn approve(&self, policy: &dyn AnyPolicy, start: &mut Start) -> Result<()> {
        let (mut jobs, mut is_changed) = (self.proposals(start).await?, false);
        for job in &mut jobs {
            for spec in [&mut job.spec].into_iter().chain(&mut job.probe) {
                let allowed = policy.start(self.name(), spec.clone()).await;
                let allowed = allowed.map_err(|reason| self.denied(&reason))?;
                is_changed |= std::mem::replace(spec, allowed) != *spec;
            }
        }
        start.approved = jobs;
        // The policy may have moved a job to another directory.
        if is_changed {
            start.approved = self.proposals(start).await?;
        }
        policy.approve(self.name(), &start.approved).await.map_err(|reason| self.denied(&reason))
    }

    async fn proposals(&self, start: &mut Start) -> Result<Vec<Proposal>> {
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

    fn denied(&self, reason: &str) -> Error {
        ErrorKind::Denied.error(self.redact(format!("the host's policy denies this: {reason}")))
    }
}
