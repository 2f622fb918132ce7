//! Which session a job belongs to, its history, and systems side by side.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "takes too long under Wine")]
    a_job_is_found_by_id_name_and_uuid_long_after_it_has_left_memory,
    another_sessions_job_is_out_of_reach_alive_or_on_disk,
    a_list_has_the_live_and_the_last_ten_and_the_history_has_all,
    a_session_that_is_opened_again_knows_what_was_unread_and_unreported,
    two_systems_share_a_home_but_not_a_session_or_an_ending,
}

async fn a_job_is_found_by_id_name_and_uuid_long_after_it_has_left_memory(rig: &Rig) {
    let old = rig.finish(JobSpec::shell("echo old").name("build")).await.job;
    let new = rig.finish(JobSpec::shell("echo new").name("build")).await.job;
    for _ in 0..40 {
        rig.finish("true").await;
    }
    assert_eq!(rig.status("build").await.unwrap().id, new.id);
    assert_eq!(rig.status(old.uuid).await.unwrap().id, old.id);
    assert_eq!(rig.read("1", Read::tail(1)).await.unwrap().output(), "old\n");
    assert_eq!(rig.read(old.id, Read::new_output()).await.unwrap().output(), "");
    for unknown in ["j999", "deploy"] {
        assert_error(rig.status(unknown).await, ErrorKind::NotFound, &[unknown]);
    }
}

async fn another_sessions_job_is_out_of_reach_alive_or_on_disk(rig: &Rig) {
    let other = rig.system.session("other").await.unwrap();
    let job = other.run(JobSpec::shell("sleep 300").name("web"), Wait::secs(0)).await.unwrap().job;
    for alive in [true, false] {
        assert_error(rig.kill(job.id, Kill::default()).await, ErrorKind::WrongSession, &[]);
        assert_error(rig.read(job.uuid, Read::tail(1)).await, ErrorKind::WrongSession, &[]);
        assert_error(rig.status("web").await, ErrorKind::NotFound, &[]);
        assert_eq!(other.status(job.id).await.unwrap().is_alive(), alive);
        other.close().await.unwrap();
    }
    assert_eq!(rig.list(List::history(None, 10)).await.unwrap().jobs, []);
}

async fn a_list_has_the_live_and_the_last_ten_and_the_history_has_all(rig: &Rig) {
    rig.start("sleep 300").await.unwrap();
    for _ in 0..24 {
        rig.finish("true").await;
    }
    let numbers =
        |listing: &Listing| listing.jobs.iter().map(|job| job.id.number()).collect::<Vec<_>>();
    assert_eq!(
        numbers(&rig.list(List::default()).await.unwrap()),
        [1].into_iter().chain(16..=25).collect::<Vec<_>>()
    );
    let mut page = rig.list(List::history(None, 5)).await.unwrap();
    let mut all = numbers(&page);
    while page.next.is_some() {
        page = rig.list(List::history(page.next, 5)).await.unwrap();
        all.extend(numbers(&page));
    }
    assert_eq!(all, (1..=25).collect::<Vec<_>>());
}

async fn a_session_that_is_opened_again_knows_what_was_unread_and_unreported(rig: &Rig) {
    let read = rig.finish("echo read").await.job.id;
    let unread = rig.start("echo unread").await.unwrap();
    unread.wait(long().peek()).await.unwrap();
    rig.system.shutdown().await;

    let system = JobSystem::open(rig.config.clone()).await.unwrap();
    let session = system.session("test").await.unwrap();
    let report = session.read(read, Read::new_output()).await.unwrap();
    assert_eq!((report.output(), report.finished[0].job), ("", unread.id()));
    assert_eq!(session.wait_next(long()).await.unwrap().output(), "unread\n");
}

async fn two_systems_share_a_home_but_not_a_session_or_an_ending(rig: &Rig) {
    let mine = rig.ready(steps(&["pid", "say", "ready", "sleep"])).await;
    let system = JobSystem::open(rig.config.clone()).await.unwrap();
    assert_error(system.session("test").await, ErrorKind::NameInUse, &["test"]);
    let session = system.session("other").await.unwrap();
    let daemon = steps(&["detach", "pid say ready sleep", "sleep"]).grace(ms(200));
    let theirs = session.run(daemon, long().until("ready")).await.unwrap();
    assert!(theirs.job.id > mine.job.id);
    drop(system);
    eventually(async || !pids(theirs.output()).iter().any(is_alive)).await;
    assert!(pids(mine.output()).iter().all(is_alive));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_home_that_cannot_be_written_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let home = file.path().join("home");
    assert_error(
        JobSystem::open(Config::at(&home)).await,
        ErrorKind::Storage,
        &[home.to_str().unwrap(), "Not a directory"],
    );
}
