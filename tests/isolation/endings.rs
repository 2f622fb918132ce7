//! Every ending inside a living host reaches every process of the job.

use std::fs::File;
use std::time::Duration;

use jobwarden::{Containment, Kill, Signal, Status, Wait};

use crate::host::{Host, open, start, temp, to_the_end};
use crate::processes::{Family, escapers, script, until};

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_a_cancel_a_close_and_a_shutdown_return_when_every_escaper_is_gone() {
    let home = temp();
    let (system, session) = open(&home).await;
    for ending in ["kill", "kill at once", "cancel", "close", "shutdown"] {
        let session = system.new_session(session.name().as_str()).await.unwrap();
        let job = start(&session, escapers()).await;
        let family = Family::of_escapers(&job);
        match ending {
            "kill" => drop(session.kill(job.id, Kill::default()).await.unwrap()),
            "kill at once" => {
                session.kill(job.id, Kill::default().grace(Duration::ZERO)).await.unwrap();
            }
            "cancel" => drop(session.job(job.id).await.unwrap().cancel().await.unwrap()),
            "close" => session.close().await.unwrap(),
            _ => system.shutdown().await,
        }
        assert_eq!(family.living(), [0; 0], "after {ending}");
        assert_eq!(session.status(job.id).await.unwrap().status, Status::Killed);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timeout_ends_a_daemon_that_ignores_term() {
    let (home, dir) = (temp(), temp());
    let (_system, session) = open(&home).await;
    let lock = File::create(dir.path().join("lock")).unwrap();
    // Each try holds the lock from its first moment, and one of them gets as far as the daemon.
    for limit in (0..8).map(|doublings| Duration::from_millis(200 << doublings)) {
        let spec = script("exec 9<lock; flock 9; ($M setsid ignore TERM say up sleep &); $M sleep");
        let report = session.run(spec.cwd(&dir).timeout(limit), to_the_end()).await.unwrap();
        assert_eq!(report.job.status, Status::TimedOut);
        lock.try_lock().expect("no process holds the lock");
        lock.unlock().unwrap();
        if report.output() == "up\n" {
            return;
        }
    }
    panic!("the daemon never started");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_process_that_keeps_forking_and_exiting_is_caught() {
    let (home, dir) = (temp(), temp());
    let (_system, session) = open(&home).await;
    let lock = File::create(dir.path().join("lock")).unwrap();
    for signal in [Signal::Term, Signal::Kill] {
        let spec = script("exec 9<lock; flock 9; $M ignore TERM hop; echo up; $M sleep").cwd(&dir);
        let job = session.run(spec, to_the_end().until("up")).await.unwrap().job;
        let killed = session.kill(job.id, Kill::default().signal(signal)).await.unwrap().job;
        assert_eq!((killed.status, killed.leftover), (Status::Killed, 0));
        lock.try_lock().expect("no process holds the lock");
        lock.unlock().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_system_ends_its_jobs_although_a_session_handle_lives() {
    let home = temp();
    let (system, session) = open(&home).await;
    let job = start(&session, escapers()).await;
    let family = Family::of_escapers(&job);
    drop(system);
    family.await_end();
    assert_eq!(session.wait(job.id, to_the_end()).await.unwrap().job.status, Status::Killed);
}

#[test]
fn dropping_the_runtime_ends_the_jobs_and_leaves_a_true_record_and_no_zombie() {
    let home = temp();
    for keep_handles in [true, false] {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let handles = runtime.block_on(open(&home));
        let job = runtime.block_on(start(&handles.1, escapers()));
        let family = Family::of_escapers(&job);
        drop(runtime);
        let _handles = keep_handles.then_some(handles);
        family.await_end();
        let command = format!("/proc/{}", job.pid.unwrap());
        until("the command is reaped", || (!std::fs::exists(&command).unwrap()).then_some(()));

        let report = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (_system, session) = open(&home).await;
            session.wait(job.id, Wait::secs(0)).await.unwrap()
        });
        assert_eq!(report.job.status, Status::Killed);
        assert_eq!(report.output().lines().count(), family.0.len());
    }
}

#[test]
fn a_low_hard_limit_falls_back_to_the_marker_and_says_so() {
    let home = temp();
    let mut host = Host::after("hard locks 1000", &home);
    assert_eq!(host.containment, Containment::Marker);
    let ways_out = "($M setsid pid sleep &); (env -i $M pid sleep &); env -i $M setsid pid sleep &
        ($M setsid ignore TERM pid sleep &); wait";
    let jobs = [(); 2].map(|()| host.start(script(ways_out)));
    let [killed, swept] = jobs.each_ref().map(|job| Family::printed_by(job, 4));
    assert_eq!(host.kill(jobs[0].id).job.containment, Containment::Marker);
    killed.assert_gone();
    swept.assert_whole();
    host.die_of(rustix::process::Signal::KILL);
    swept.await_end();
}

#[test]
fn the_marker_finds_a_daemon_that_is_between_two_programs_when_its_shell_exits() {
    let home = temp();
    let mut host = Host::after("hard locks 1000", &home);
    let spec = script(&format!("$M setsid exec {} sleep 300 & sleep 0.002", "env ".repeat(20)));
    for _ in 0..40 {
        let job = host.run(spec.clone(), to_the_end()).unwrap().job;
        assert_eq!(job.leftover, 1);
        assert_eq!(host.kill(job.id).job.leftover, 0);
    }
}

#[test]
fn the_result_of_a_command_names_its_leftovers_and_release() {
    let home = temp();
    let mut host = crate::host::Host::at(&home);
    let daemon = "(setsid sh -c 'echo $$; sleep 300; true' &) | head -1";
    let report = host.run(script(daemon), to_the_end()).unwrap();
    let family = Family::printed_by(&report.job, 1);
    let named = format!("release: sh -c echo $$; sleep 300; true (pid {})", family.0[0].pid);
    assert!(report.notes.concat().contains(&named), "{report:?}");
    assert_eq!(host.run("true", to_the_end()).unwrap().notes, [""; 0]);
    host.finish();
}
