//! How a session's requests reach the process that owns its jobs.

use std::sync::Arc;

use jobwarden_core::protocol::{Lease, Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result};

use crate::local::{Caller, Local, Served};
use crate::remote::Remote;

#[derive(Debug)]
pub(crate) enum Transport {
    Local(Arc<Local>),
    Remote(Box<Remote>),
}

impl Transport {
    /// Dropping the future cancels the request.
    pub async fn call(&self, request: Request) -> Result<Reply> {
        match self {
            Self::Local(local) => local.serve(request, &Caller::default()).await.map(Served::keep),
            Self::Remote(remote) => Box::pin(remote.call(request)).await,
        }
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
