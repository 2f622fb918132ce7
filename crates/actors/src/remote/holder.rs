//! Finds the process that holds a session when its socket cannot tell.

use std::time::Duration;

use jobwarden_core::{Error, Result, SessionName};
use jobwarden_process::link::lock_holder;
use jobwarden_store::{SessionStore, Store};

use super::socket::Address;
use crate::engine::Engine;
use crate::{Config, JobSystem, disk};

/// How long a session may be held without a socket: while its server starts, or closes.
pub(super) const HANDOVER_PATIENCE: Duration = Duration::from_secs(15);
pub(super) const HANDOVER_PAUSE: Duration = Duration::from_millis(10);

/// A living process that has a session open.
pub(super) struct Holder {
    pub session: SessionName,
    /// Known only if it is on this machine and in this pid namespace.
    pub pid: Option<u32>,
}

/// The holders of those of these sessions that may have live jobs.
pub(super) async fn busy_holders(
    system: &JobSystem,
    names: Vec<SessionName>,
) -> Result<Vec<Holder>> {
    let engine = system.engine().clone();
    disk::read(move || {
        let is_busy =
            |holder: &Holder| match SessionStore::try_look_into(&engine.store, &holder.session) {
                Ok(Some(index)) => !index.try_live().is_ok_and(|live| live.is_empty()),
                // A server makes its index after its lock and before its claim.
                Ok(None) => !engine.store.is_held(&holder.session),
                Err(_) => true,
            };
        holders(&engine, names).filter(is_busy).collect()
    })
    .await
}

/// The error for a session that is held and not served, with its holder's pid if that can be found.
pub(super) async fn unreachable(address: &Address, config: &Config) -> Error {
    address.unreachable(holder_pid(config, &address.name).await)
}

async fn holder_pid(config: &Config, name: &SessionName) -> Option<u32> {
    let system = JobSystem::open(config.clone()).await.ok()?;
    let (engine, names) = (system.engine().clone(), vec![name.clone()]);
    disk::read(move || holders(&engine, names).next()?.pid).await.ok()?
}

/// A claim outlasts a deleted lock. A lock also shows a host in another machine or container.
fn holders(engine: &Engine, names: Vec<SessionName>) -> impl Iterator<Item = Holder> {
    let claims = engine.store.claims().unwrap_or_default();
    names.into_iter().filter_map(move |session| {
        let pid = match engine.living_claimant(&claims, &session) {
            Some(host) => Some(host.pid()),
            None if engine.store.is_held(&session) => {
                lock_holder(&Store::session_dir(engine.store.root(), &session).join("lock"))
            }
            None => return None,
        };
        Some(Holder { session, pid })
    })
}
