//! Finds the process that holds a session when its socket cannot tell.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jobwarden_core::{Result, SessionName};
use jobwarden_store::{SessionStore, Store};

use crate::engine::Engine;
use crate::{JobSystem, disk};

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

pub(super) async fn holder_pid(system: &JobSystem, name: &SessionName) -> Option<u32> {
    let (engine, names) = (system.engine().clone(), vec![name.clone()]);
    disk::read(move || holders(&engine, names).next()?.pid).await.ok()?
}

/// A claim outlasts a deleted lock. A lock also shows a host of an earlier release, or in another place.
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

/// Asks Linux, which gives pids as this namespace has them. Other systems have no such list.
fn lock_holder(lock: &Path) -> Option<u32> {
    let (lock, locks) = (fs::metadata(lock).ok()?, fs::read_to_string("/proc/locks").ok()?);
    // The list's device numbers are not those of `stat` on every file system.
    let has_it_open = |pid: &u32| {
        let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        open.filter(|fd| fs::read_link(fd.path()).is_ok_and(|path| path.ends_with("lock")))
            .filter_map(|fd| fs::metadata(fd.path()).ok())
            .any(|file| (file.dev(), file.ino()) == (lock.dev(), lock.ino()))
    };
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, "WRITE", pid, ..] => pid.parse().ok(),
        _ => None,
    };
    locks.lines().filter_map(holder).find(has_it_open)
}
