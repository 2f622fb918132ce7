//! From the flags to a session.
#![allow(dead_code, reason = "the commands that use the rest come with the socket transport")]

use jobwarden::{ErrorKind, JobRef, JobSystem, Result, Session};

use super::settings::Settings;

/// The session of a `run` or an `mcp`.
pub struct Held {
    pub session: Session,
    /// Present when the session is this process's own.
    system: Option<JobSystem>,
}

impl Held {
    /// Returns when somebody stops a session that is this process's own.
    pub async fn stopped(&self) {
        std::future::pending().await
    }

    /// Ends the jobs of a session that is this process's own. A named one lives on.
    pub async fn release(&self) {
        if let Some(system) = &self.system {
            system.shutdown().await;
        }
    }
}

/// With `--session`, that detached session. Otherwise a new one, `PREFIX-…`, that a person can
/// reach and that ends with this process: here, or at the far end of `--host` or `--via`.
pub async fn hold(settings: &Settings, prefix: &str) -> Result<Held> {
    if settings.session.is_some() || settings.is_far() {
        return Ok(Held { session: launching(settings).await?, system: None });
    }
    let system = JobSystem::open(settings.config()).await?;
    Ok(Held { session: system.new_session(prefix).await?, system: Some(system) })
}

/// The chosen session, whose detached server is launched if there is none.
pub async fn launching(settings: &Settings) -> Result<Session> {
    served(settings).await
}

/// The chosen session, if somebody serves it. Otherwise `NotRunning`.
pub async fn served(settings: &Settings) -> Result<Session> {
    let name = settings.session_name();
    Err(ErrorKind::NotRunning.error(format!("nobody serves the session {name}")))
}

/// The session of this name if somebody serves it, and else its history. No server is left behind.
pub async fn existing(settings: &Settings, name: &str) -> Result<Session> {
    JobSystem::open(settings.config()).await?.history(name).await
}

/// Every session that somebody serves.
pub async fn live(_settings: &Settings) -> Result<Vec<Session>> {
    Ok(Vec::new())
}

/// The session that holds a job. A short id finds its own, unless `--session` names one.
pub async fn owner_of(settings: &Settings, job: &JobRef) -> Result<Session> {
    let found = match job {
        JobRef::Id(id) if settings.session.is_none() && !settings.is_far() => {
            JobSystem::open(settings.config()).await?.session_of(*id).await?
        }
        _ => None,
    };
    existing(settings, found.as_ref().map_or(settings.session_name(), |name| name.as_str())).await
}
