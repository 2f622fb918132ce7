//! Finds the process that holds a session when its socket cannot tell.

use jobwarden_core::{Result, SessionName};
use jobwarden_store::SessionStore;

use crate::engine::Engine;
use crate::{JobSystem, disk};

/// A living process that has a session open.
pub(super) struct Holder {
    pub session: SessionName,
    /// Known only if it is on this machine and in this pid namespace.
    pub pid: Option<u32>,
}

/// The holders of those of these sessions that have live jobs.
pub(super) async fn busy_holders(
    system: &JobSystem,
    names: Vec<SessionName>,
) -> Result<Vec<Holder>> {
    let engine = system.engine().clone();
    disk::read(move || {
        let has_live_jobs = |name: &SessionName| {
            // An index that cannot be read may have some.
            SessionStore::try_look_into(&engine.store, name).map_or(true, |index| {
                index.is_some_and(|index| !index.try_live().is_ok_and(|live| live.is_empty()))
            })
        };
        holders(&engine, names).filter(|holder| has_live_jobs(&holder.session)).collect()
    })
    .await
}

pub(super) async fn holder_pid(system: &JobSystem, name: &SessionName) -> Option<u32> {
    let (engine, names) = (system.engine().clone(), vec![name.clone()]);
    disk::read(move || holders(&engine, names).next()?.pid).await.ok()?
}

fn holders(engine: &Engine, names: Vec<SessionName>) -> impl Iterator<Item = Holder> {
    names
        .into_iter()
        .filter(|name| engine.store.is_held(name))
        .map(|session| Holder { session, pid: None })
}
