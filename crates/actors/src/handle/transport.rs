//! How a session's requests reach the process that owns its jobs.

use std::sync::Arc;

use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result};

use crate::local::{Caller, Local, Served};
use crate::remote::Remote;

pub(crate) enum Transport {
    Local(Arc<Local>),
    Remote(Box<Remote>),
}

impl Transport {
    /// Dropping the future cancels the request.
    pub async fn call(&self, request: Request) -> Result<Reply> {
        self.call_with(request, false).await
    }

    /// With `is_aside`, the reply has the news of the client's second inbox.
    pub async fn call_with(&self, mut request: Request, is_aside: bool) -> Result<Reply> {
        if request.start().is_some_and(|start| start.client.sandbox.is_some()) {
            self.check_sandbox()?;
        }
        match self {
            Self::Local(local) if is_aside => {
                Box::pin(local.serve_aside(request, &Caller::default())).await.map(Served::keep)
            }
            Self::Local(local) => local.serve(request, &Caller::default()).await.map(Served::keep),
            Self::Remote(remote) => Box::pin(remote.call(request, is_aside)).await,
        }
    }

    fn check_sandbox(&self) -> Result<()> {
        let why = match self {
            _ if cfg!(windows) => "jobwarden cannot run jobs in a sandbox on Windows: use WSL",
            Self::Local(_) => return Ok(()),
            Self::Remote(_) => {
                "a job cannot outlive its client's sandbox, and this session is served by another \
                 process: use a session that ends with its client"
            }
        };
        Err(ErrorKind::Unsupported.error(format!("nothing ran, as {why}")))
    }

    /// Whether the session's jobs may run on, and be reached again, after a call has lost its link.
    pub fn may_come_back(&self) -> bool {
        matches!(self, Self::Remote(remote) if remote.may_come_back())
    }

    /// This does not wait, so that a `Drop` can call it.
    pub fn release(&self, lease: Lease) {
        match self {
            Self::Local(local) => local.release(lease),
            Self::Remote(remote) => remote.release(lease),
        }
    }
}

pub(super) fn unexpected() -> Error {
    ErrorKind::Unsupported.error("the session's server gave an answer of the wrong kind: use the same jobwarden on both sides")
}
