//! Opening a session after its host has died.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jobwarden::tools::fields;
use jobwarden::{JobId, JobSpec, List, Read, Status, Wait};
use jobwarden_store::{JobFiles, Limits, Record, Store};
use rustix::process::Signal;

use crate::host::{Host, open, temp, to_the_end, until};
use crate::processes::{Family, MISBEHAVE, Stranger, escapers, script, stat_field};

#[tokio::test(flavor = "multi_thread")]
async fn the_next_open_says_lost_and_serves_every_record_and_log() {
    let home = temp();
    let mut host = Host::at(&home);
    let ended = host.run("echo done; exit 3", to_the_end()).unwrap().job;
    let running = host.start(script("echo begun; $M pid sleep").name("server"));
    let family = Family::printed_by(&running, 1);
    host.die_of(Signal::KILL);

    let (_system, session) = open(&home).await;
    family.assert_gone();
    let jobs = session.list(List::default()).await.unwrap().jobs;
    let ends: Vec<_> = jobs.iter().map(|job| (job.id, job.status, job.exit_code())).collect();
    assert_eq!(ends, [(ended.id, Status::Exited, Some(3)), (running.id, Status::Lost, None)]);
    assert_eq!(session.read(ended.id, Read::tail(9)).await.unwrap().output(), "done\n");
    let lost = session.wait("server", to_the_end()).await.unwrap();
    assert_eq!(lost.output(), format!("begun\n{}\n", family.0[0].pid));
    let next = session.run(script("true").name("server"), to_the_end()).await.unwrap();
    assert!(next.job.id > running.id);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_outlives_both_host_and_watchdog_is_gone_when_the_open_returns() {
    let home = temp();
    let mut host = Host::at(&home);
    let running = host.start(escapers());
    let exited = host.run(script("$M setsid pid sleep &"), to_the_end()).unwrap().job;
    let released = host.start(script("$M pid sleep & wait").release());
    let families = [
        Family::of_escapers(&running),
        Family::printed_by(&exited, 1),
        Family::printed_by(&released, 1),
    ];
    host.die_unwatched();
    families.iter().for_each(Family::assert_whole);

    let (_system, session) = open(&home).await;
    families.iter().for_each(Family::assert_gone);
    assert_eq!(session.status(running.id).await.unwrap().status, Status::Lost);
    assert_eq!(session.status(exited.id).await.unwrap().status, Status::Exited);
}

#[tokio::test(flavor = "multi_thread")]
async fn recovery_finds_a_daemon_by_its_marker_too() {
    let home = temp();
    let mut host = Host::after("hard locks 1000", &home);
    let family =
        Family::printed_by(&host.start(script("($M setsid pid sleep &); $M pid sleep")), 2);
    host.die_unwatched();
    family.assert_whole();
    open(&home).await;
    family.assert_gone();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_untagged_daemon_of_a_job_that_had_no_record_yet_is_ended_and_no_copy_of_a_marker() {
    for steps in ["", "hard locks 1000"] {
        let home = temp();
        let mut host = Host::after(steps, &home);
        let finished = host.tag();
        let job = host
            .start(script("($M reset-limits setsid pid sleep &); echo $JOBWARDEN_JOB; $M sleep"));
        let family = Family::printed_by(&job, 1);
        let marker = until("it has printed its marker", || {
            let log = std::fs::read_to_string(&job.log_path).ok()?;
            log.lines().find(|line| line.contains('.')).map(str::to_owned)
        });
        host.die_unwatched();
        std::fs::remove_file(files_of(home.path(), job.id).record()).unwrap();
        // One copies the marker of a job that is over, and the other is in an older session.
        let strangers =
            [(finished.trim(), "setsid sleep"), (&marker, "sleep")].map(|(marker, steps)| {
                let mut copy = Command::new(MISBEHAVE);
                Stranger(copy.args(steps.split(' ')).env("JOBWARDEN_JOB", marker).spawn().unwrap())
            });
        open(&home).await;
        family.assert_gone();
        strangers.into_iter().for_each(Stranger::assert_untouched);
    }
}

fn files_of(home: &Path, job: JobId) -> JobFiles {
    let limits = Limits { max_log_bytes: 1 << 30, max_store_bytes: 1 << 30, keep: Duration::MAX };
    Store::open(home, limits).unwrap().files(job)
}

pub fn rewrite(home: &Path, job: JobId, change: impl FnOnce(&mut Record)) {
    let files = files_of(home, job);
    let mut record = Record::load(&files).unwrap().unwrap();
    change(&mut record);
    record.replace(&files).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recorded_pid_counts_only_with_its_start_time_and_its_boot() {
    let home = temp();
    let mut host = Host::at(&home);
    let jobs = [(); 3].map(|()| host.start(script("$M sleep")).id);
    let watchdog = host.watchdog();
    host.die_of(Signal::KILL);
    watchdog.await_end();

    let [reused, rebooted, mut same] = [(); 3].map(|()| Stranger::in_session());
    for (job, stranger, ticks_earlier, other_boot) in
        [(jobs[0], &reused, 1, 0), (jobs[1], &rebooted, 0, 1 << 100), (jobs[2], &same, 0, 0)]
    {
        let pid = stranger.0.id();
        let start = stat_field(pid, 22).unwrap().parse::<u64>().unwrap() - ticks_earlier;
        rewrite(home.path(), job, |record| {
            let trace = record.trace.as_mut().unwrap();
            (record.info.pid, trace.born) = (Some(pid), (start, start));
            trace.boot ^= other_boot;
        });
    }
    let (_system, session) = open(&home).await;
    assert!(same.0.try_wait().unwrap().is_some(), "the rewritten records have no effect at all");
    reused.assert_untouched();
    rebooted.assert_untouched();
    assert_eq!(session.status(jobs[0]).await.unwrap().status, Status::Lost);
}

#[tokio::test(flavor = "multi_thread")]
async fn opening_a_copy_of_a_home_leaves_the_jobs_of_the_original_alone() {
    let (home, backup) = (temp(), temp());
    let mut host = Host::at(&home);
    let job = host.start(script("$M pid sleep"));
    let family = Family::printed_by(&job, 1);
    let copy = backup.path().join("copy");
    assert!(Command::new("cp").arg("-R").arg(home.path()).arg(&copy).status().unwrap().success());
    let (_system, session) = open(&copy).await;
    assert_eq!(session.status(job.id).await.unwrap().status, Status::Lost);
    family.assert_whole();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_job_still_says_that_it_was_restarted_and_ready() {
    let (home, dir) = (temp(), temp());
    let mut host = Host::at(&home);
    let flaky = JobSpec::shell("mkdir tried && exit 1; echo ready; exec sleep 300");
    host.run(flaky.cwd(dir.path()).restart(1), Wait::secs(60).until("^ready")).unwrap();
    let second = JobId::new(2);
    let files = files_of(home.path(), second);
    until("its readiness is stored", || Record::load(&files).ok()?.filter(|it| it.info.ready));
    host.die_of(Signal::KILL);

    let (_system, session) = open(&home).await;
    let lost = session.status(second).await.unwrap();
    assert_eq!((lost.status, lost.restarts, lost.ready), (Status::Lost, 1, true));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_whose_host_died_has_the_runtime_that_is_known_or_none() {
    let home = temp();
    let mut host = Host::at(&home);
    let [silent, being_killed, guessed] = [(); 3].map(|()| host.start(script("$M sleep")).id);
    host.die_of(Signal::KILL);
    let four_minutes = Duration::from_secs(240);
    rewrite(home.path(), silent, |record| record.info.started_at -= four_minutes);
    // This is what a host records when it begins to end a job.
    rewrite(home.path(), being_killed, |record| {
        record.info.status = Status::Killed;
        record.info.runtime = four_minutes;
    });
    // This is what an earlier release recorded when it recovered a job.
    rewrite(home.path(), guessed, |record| {
        record.trace = None;
        record.info.status = Status::Lost;
        record.info.runtime = Duration::from_millis(43);
        record.info.ended_at = Some(record.info.started_at + record.info.runtime);
    });

    let (_system, session) = open(&home).await;
    for id in [silent, guessed] {
        let lost = session.status(id).await.unwrap();
        assert_eq!((lost.status, lost.known_runtime(), lost.ended_at), (Status::Lost, None, None));
        assert_eq!(lost.runtime, Duration::ZERO);
        let shown = fields::record(&lost);
        assert!(!shown.contains_key("runtime_ms") && !shown.contains_key("ended_at"), "{shown:?}");
    }
    let killed = session.status(being_killed).await.unwrap();
    assert_eq!(killed.known_runtime(), Some(four_minutes));
    assert_eq!(killed.ended_at, Some(killed.started_at + four_minutes));
}
