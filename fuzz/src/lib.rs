//! What the targets share: a scratch home, and a session in which nothing can start.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use jobwarden::{Config, JobSpec, JobSystem, Policy, Session, SessionName};
use jobwarden_store::{Limits, Store};
use tokio::runtime::Runtime;

/// It is made in `TMPDIR`, which `.ci/fuzz` removes.
pub static HOME: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

pub static STORE: LazyLock<Store> = LazyLock::new(|| {
    let limits = Limits { max_log_bytes: 1 << 20, max_store_bytes: 1 << 30, keep: Duration::MAX };
    Store::open(&HOME, limits).unwrap()
});

struct DenyAll;

impl Policy for DenyAll {
    async fn on_start(&self, _: &SessionName, _: JobSpec) -> Result<JobSpec, String> {
        Err("a fuzzer runs nothing".into())
    }
}

pub struct Host {
    pub runtime: Runtime,
    pub system: JobSystem,
}

pub static HOST: LazyLock<Host> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let system = runtime.block_on(JobSystem::open(Config::at(&*HOME).policy(DenyAll))).unwrap();
    Host { runtime, system }
});

impl Host {
    pub async fn session(&self) -> Session {
        self.system.session("fuzz").await.unwrap()
    }
}
