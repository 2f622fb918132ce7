//! The caps on a log and on the store, and the age limit.

use jobwarden::*;

use crate::rig::*;

both! {
    a_flood_runs_on_within_the_cap_and_its_tail_is_current: log_cap,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_flood_past_the_cap_does_not_rewrite_the_disk_at_its_own_speed: log_cap,
    a_pattern_is_found_in_what_the_cap_drops: log_cap,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_that_feeds_on_its_own_log_stops_growing_at_the_cap: log_cap,
    #[cfg_attr(wine, ignore = "takes too long under Wine")]
    the_oldest_logs_of_any_session_go_first_and_a_live_one_stays: store_cap,
    a_live_job_that_fills_the_store_adds_only_its_newest_output: store_cap,
    #[cfg_attr(wine, ignore = "under Wine a deleted file stays until it is closed")]
    the_age_limit_removes_ended_jobs_and_their_sessions_but_no_id_comes_again,
}

const CAP: u64 = 8 << 20;
const LINE: &str = "0123456789012345678901234567890123456789";

fn log_cap(config: &mut Config) {
    config.max_log_bytes = CAP;
}

fn store_cap(config: &mut Config) {
    config.max_store_bytes = CAP;
}

async fn a_flood_runs_on_within_the_cap_and_its_tail_is_current(rig: &Rig) {
    let report = rig.ready(steps(&["repeat", "1000000", LINE, "say", "ready", "sleep"])).await;
    assert!(report.text.skipped > 41_000_000 - CAP);
    let id = report.job.id;
    assert_eq!(rig.read(id, Read::tail(1)).await.unwrap().output(), "ready\n");
    rig.kill(id, Kill::default()).await.unwrap();
    assert!(bytes_under(&rig.config.home) <= CAP);
    let found = rig.read(id, Read::grep("ready", 0, Cursor::START)).await.unwrap();
    assert_eq!(found.output(), "1000001: ready\n");
    let newest = rig.read(id, Read::page(Cursor::new(report.job.bytes - (4 << 20)))).await.unwrap();
    assert_eq!(newest.text.skipped, 0);
    assert!(std::fs::read(report.job.log_path).unwrap().starts_with(b"0123"));
}

async fn a_flood_past_the_cap_does_not_rewrite_the_disk_at_its_own_speed(rig: &Rig) {
    let job = rig.start("yes").await.unwrap();
    let tail = job.status().await.unwrap().log_path.with_extension("tail");
    let mut versions = std::collections::HashSet::new();
    eventually(async || {
        let mut header = [0; 16];
        let read = std::fs::File::open(&tail)
            .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut header));
        versions.extend(read.ok().map(|()| header));
        job.status().await.unwrap().bytes > 100 * CAP
    })
    .await;
    // A write shows two headers, and writes are a second apart at the least.
    assert!(versions.len() as u64 <= 2 * (job.status().await.unwrap().runtime.as_secs() + 3));
}

async fn a_pattern_is_found_in_what_the_cap_drops(rig: &Rig) {
    let floods = steps(&["repeat", "500000", LINE, "say", "ready", "repeat", "500000", LINE]);
    assert_eq!(rig.ready(floods).await.matched.unwrap(), "ready");
}

async fn a_job_that_feeds_on_its_own_log_stops_growing_at_the_cap(rig: &Rig) {
    let job = rig
        .start(JobSpec::shell("read log; echo seed; while :; do cat $log; done").stdin())
        .await
        .unwrap();
    let log = job.status().await.unwrap().log_path;
    job.send(Input::text(format!("{}\n", log.display())), Wait::secs(0)).await.unwrap();
    rig.has_written(job.id(), 4 * CAP).await;
    assert!(bytes_under(&rig.config.home) <= CAP);
}

async fn the_oldest_logs_of_any_session_go_first_and_a_live_one_stays(rig: &Rig) {
    let live = rig.ready("seq 100000; echo ready; sleep 300").await.job.id;
    let other = rig.system.session("other").await.unwrap();
    let oldest = other.run("seq 200000", long()).await.unwrap().job;
    for _ in 0..12 {
        rig.finish("seq 200000").await;
        assert!(bytes_under(&rig.config.home) <= CAP);
    }
    let gone = other.read(oldest.id, Read::page(Cursor::START)).await.unwrap();
    assert_eq!(
        (gone.output(), gone.text.skipped, gone.job.exit_code()),
        ("", oldest.bytes, Some(0))
    );
    assert!(gone.job.log_error.unwrap().contains("removed"));
    assert!(rig.pages(live, Cursor::START, 1 << 20).await == seq(100000) + "ready\n");
    assert!(rig.pages(JobId::new(14), Cursor::START, 1 << 20).await == seq(200000));
}

async fn a_live_job_that_fills_the_store_adds_only_its_newest_output(rig: &Rig) {
    let report = rig.ready(steps(&["count", "3000000", "say", "ready", "sleep"])).await;
    assert!(report.text.skipped > 0 && report.output().ends_with("3000000\nready\n"));
    assert_eq!(rig.finish("echo next").await.output(), "next\n");
    rig.kill(report.job.id, Kill::default()).await.unwrap();
    assert!(bytes_under(&rig.config.home) <= CAP);
}

async fn the_age_limit_removes_ended_jobs_and_their_sessions_but_no_id_comes_again(rig: &Rig) {
    let live = rig.ready("echo ready; sleep 300").await.job;
    let other = rig.system.session("other").await.unwrap();
    let old = other.run("echo old", long()).await.unwrap().job;
    other.close().await.unwrap();
    assert_eq!(rig.system.clean(LONG).await.unwrap().jobs, 0);
    assert_eq!(rig.system.clean(ms(0)).await.unwrap().jobs, 1);
    assert!(live.log_path.exists() && !old.log_path.exists());
    assert_eq!(rig.system.session_names().await.unwrap(), [rig.name().clone()]);
    assert!(rig.finish("true").await.job.id > old.id);
}

#[tokio::test]
async fn opening_a_session_applies_the_age_limit() {
    let rig = Rig::new(Transport::Embedded, |_| ()).await;
    let log = rig.finish("echo old").await.job.log_path;
    rig.system.shutdown().await;
    let mut config = rig.config.clone();
    config.keep = ms(0);
    let system = JobSystem::open(config).await.unwrap();
    system.session("next").await.unwrap();
    tokio::time::timeout(LONG, eventually(async || !log.exists())).await.unwrap();
}
