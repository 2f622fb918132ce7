//! What the actors of one system share. None of it is a table of jobs.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jobwarden_core::{Containment, ErrorKind, Result};
use jobwarden_store::{Limits, Store};
use tokio::time::Instant;

use crate::os::{Scanner, Watchdog};
use crate::pool::Lane;
use crate::supervisor::epoch_of;
use crate::{Config, os};

/// A tag is ten random digits for the system, then nine that count its jobs.
const JOBS_PER_PREFIX: u64 = 1_000_000_000;
/// How many pool threads may start jobs, and how many may write logs, at once.
const POOL_SHARE: usize = 8;

#[derive(Debug)]
pub(crate) struct Engine {
    pub config: Config,
    pub store: Store,
    pub scanner: Scanner,
    pub watchdog: Arc<Watchdog>,
    pub containment: Containment,
    /// See [`epoch_of`].
    pub boot: u128,
    pub bash: Option<PathBuf>,
    pub launches: Lane,
    pub writes: Lane,
    /// Floods are read on half of the cores at most, which leaves room to answer calls.
    pub floods: Lane,
    prefix: u64,
    jobs: AtomicU64,
}

impl Engine {
    /// Blocks.
    pub fn open(config: Config) -> Result<Self> {
        config.validate()?;
        let Config { max_log_bytes, max_store_bytes, keep, .. } = config;
        let store = Store::open(&config.home, Limits { max_log_bytes, max_store_bytes, keep })?;
        let scanner = Scanner::start().map_err(|error| {
            let kind =
                if os::is_exhaustion(&error) { ErrorKind::Limit } else { ErrorKind::Unsupported };
            kind.error(format!(
                "the process table cannot be read, so no job could be contained: {error}"
            ))
        })?;
        let random = uuid::Uuid::now_v7().as_u64_pair().1;
        let prefix = 1_000_000_000 + random % 8_000_000_000;
        let containment = os::containment();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            boot: epoch_of(store.root()),
            config,
            store,
            scanner,
            watchdog: Watchdog::new(prefix, containment),
            containment,
            bash: find_bash(),
            launches: Lane::new(POOL_SHARE),
            writes: Lane::new(POOL_SHARE),
            floods: Lane::new((cores / 2).clamp(1, POOL_SHARE)),
            prefix,
            jobs: AtomicU64::new(1),
        })
    }

    pub fn next_tag(&self) -> u64 {
        self.prefix * JOBS_PER_PREFIX + self.jobs.fetch_add(1, Ordering::Relaxed) % JOBS_PER_PREFIX
    }
}

fn find_bash() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).chain(["/bin".into()]);
    let runs = |file: &PathBuf| {
        file.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
    };
    dirs.map(|dir| dir.join("bash")).find(runs)
}

/// The instant `span` after `start`. Beyond ten years, never and ten years are the same.
pub(crate) fn after(start: Instant, span: Duration) -> Instant {
    start + span.min(Duration::from_secs(10 * 365 * 24 * 3600))
}
