//! Idle jobs wake nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jobwarden::*;

use crate::rig::*;

/// The runtime goes to sleep once after each time that something has woken it.
#[test]
fn idle_jobs_and_a_plain_wait_poll_nothing() {
    let sleeps = Arc::new(AtomicUsize::new(0));
    let counter = sleeps.clone();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().on_thread_park(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    runtime.build().unwrap().block_on(async {
        let rig = Rig::new(Transport::Embedded, |_| ()).await;
        // Wine gives the program of a terminal no stdin to wait for.
        if !cfg!(wine) {
            rig.reading(pty(steps(&["ask", "Name: "]))).await;
        }
        rig.finish(steps(&["spawn", "sleep"])).await;
        let job = rig.start(steps(&["sleep"])).await.unwrap();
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
