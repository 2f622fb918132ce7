//! The host's say over what starts and what is sent.

use std::fmt;
use std::future::Future;
use std::path::Path;

use futures_util::future::BoxFuture;
use jobwarden_core::{Input, JobInfo, JobSpec, Proposal, SessionName};

/// Sees each start and send, and allows it, changes it, or denies it with a reason.
///
/// It runs in the caller's task, so a slow decision holds up no other call. It is no sandbox: a
/// command that it allows can do all that the host's user can.
pub trait Policy: Send + Sync + 'static {
    /// Returns the job to start, or why none may.
    fn on_start(
        &self,
        session: &SessionName,
        spec: JobSpec,
    ) -> impl Future<Output = Result<JobSpec, String>> + Send {
        let _ = session;
        async { Ok(spec) }
    }

    /// Approves all jobs of a call as they would run, or says why none may. It comes after
    /// [`on_start`](Self::on_start) has seen each of them, and can change nothing.
    ///
    /// By default it refuses only a job that [would leave its sandbox](Proposal::leaves_sandbox).
    fn approve(
        &self,
        session: &SessionName,
        jobs: &[Proposal],
    ) -> impl Future<Output = Result<(), String>> + Send {
        let _ = session;
        let refusal =
            "nothing ran, as the policy lets no job leave its sandbox: leave out unsandboxed";
        let leaves = jobs.iter().any(|job| job.leaves_sandbox);
        async move { if leaves { Err(refusal.into()) } else { Ok(()) } }
    }

    /// Allows jobwarden to read the file at this absolute path for a start, such as its
    /// [`env_file`](JobSpec::env_file), or says why it may not. [`approve`](Self::approve) then sees
    /// the variables that the file holds.
    fn on_read(
        &self,
        session: &SessionName,
        path: &Path,
    ) -> impl Future<Output = Result<(), String>> + Send {
        let _ = (session, path);
        async { Ok(()) }
    }

    /// Returns what to send, or why nothing may be.
    fn on_send(
        &self,
        job: &JobInfo,
        input: Input,
    ) -> impl Future<Output = Result<Input, String>> + Send {
        let _ = job;
        async { Ok(input) }
    }
}

/// What a policy allows, or its reason for a denial.
type Decision<'a, T> = BoxFuture<'a, Result<T, String>>;

pub(crate) trait AnyPolicy: Send + Sync {
    fn start<'a>(&'a self, session: &'a SessionName, spec: JobSpec) -> Decision<'a, JobSpec>;
    fn approve<'a>(&'a self, session: &'a SessionName, jobs: &'a [Proposal]) -> Decision<'a, ()>;
    fn read<'a>(&'a self, session: &'a SessionName, path: &'a Path) -> Decision<'a, ()>;
    fn send<'a>(&'a self, job: &'a JobInfo, input: Input) -> Decision<'a, Input>;
}

impl<P: Policy> AnyPolicy for P {
    fn start<'a>(&'a self, session: &'a SessionName, spec: JobSpec) -> Decision<'a, JobSpec> {
        Box::pin(self.on_start(session, spec))
    }

    fn approve<'a>(&'a self, session: &'a SessionName, jobs: &'a [Proposal]) -> Decision<'a, ()> {
        Box::pin(Policy::approve(self, session, jobs))
    }

    fn read<'a>(&'a self, session: &'a SessionName, path: &'a Path) -> Decision<'a, ()> {
        Box::pin(self.on_read(session, path))
    }

    fn send<'a>(&'a self, job: &'a JobInfo, input: Input) -> Decision<'a, Input> {
        Box::pin(self.on_send(job, input))
    }
}

impl fmt::Debug for dyn AnyPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Policy")
    }
}
