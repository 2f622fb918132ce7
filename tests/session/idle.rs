//! Idle jobs wake nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jobwarden::*;

use crate::rig::*;

/// The runtime goes to sleep once after each time that something has woken it.
#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn idle_jobs_and_a_plain_wait_poll_nothing() {
    let sleeps = Arc::new(AtomicUsize::new(0));
    let counter = sleeps.clone();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().on_thread_park(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    runtime.build().unwrap().block_on(async {
        let rig = Rig::new(Transport::Embedded, |_| ()).await;
        rig.reading(pty("read x")).await;
        rig.finish("sleep 300 &").await;
        let job = rig.start("sleep 300").await.unwrap();
        // The starts' own work dies down at its own pace. A poll never does.
        let settled = eventually(async || {
            let before = sleeps.load(Ordering::Relaxed);
            job.wait(Wait::secs(1).until("never").peek().max_bytes(0)).await.unwrap();
            sleeps.load(Ordering::Relaxed) - before <= 5
        });
        tokio::time::timeout(LONG, settled).await.expect("something wakes the runtime");
        rig.system.shutdown().await;
    });
}
