//! No process but a job's own is ever signalled or reaped.

use std::process::Command;

use jobwarden::{Kill, Status};
use rustix::process::Signal;

use crate::host::{Host, is_root, open, start, temp, to_the_end};
use crate::needs::skip_for_lack_of;
use crate::processes::{Family, MISBEHAVE, Process, Stranger, escapers, script, stat_field, until};

#[tokio::test(flavor = "multi_thread")]
async fn two_systems_in_one_process_and_one_home_end_only_their_own_jobs() {
    let home = temp();
    let (first, session) = open(&home).await;
    let second = jobwarden::JobSystem::open(jobwarden::Config::at(home.path())).await.unwrap();
    let other = second.session("other").await.unwrap();
    let jobs = [
        start(&session, escapers()).await,
        start(&session, escapers()).await,
        start(&other, escapers()).await,
    ];
    let [killed, sibling, foreign] = jobs.each_ref().map(Family::of_escapers);

    session.kill(jobs[0].id, Kill::default()).await.unwrap();
    killed.assert_gone();
    sibling.assert_whole();
    first.inject_panic();
    first.shutdown().await;
    sibling.assert_gone();
    foreign.assert_whole();
    assert_eq!(other.status(jobs[2].id).await.unwrap().status, Status::Running);
}

#[test]
fn a_watchdog_spares_the_jobs_of_a_neighbouring_host() {
    for steps in ["", "hard locks 1000"] {
        let homes = [temp(), temp()];
        let mut hosts = homes.each_ref().map(|home| Host::after(steps, home));
        let spec = script("$M setsid pid sleep & echo $$; wait");
        let [doomed, spared] =
            hosts.each_mut().map(|host| Family::printed_by(&host.start(spec.clone()), 2));
        let watchdog = hosts[0].watchdog();
        hosts[0].die_of(Signal::KILL);
        watchdog.await_end();
        doomed.await_end();
        spared.assert_whole();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hosts_own_children_are_neither_signalled_nor_reaped() {
    let home = temp();
    let (system, session) = open(&home).await;
    let job = start(&session, escapers()).await;
    let (living, mut dead) =
        (Stranger::start(), Command::new("sh").args(["-c", "exit 7"]).spawn().unwrap());
    until("one is a zombie", || stat_field(dead.id(), 3).filter(|state| state == "Z"));
    let _family = Family::of_escapers(&job);
    session.run("kill 0", to_the_end()).await.unwrap();
    system.shutdown().await;
    assert_eq!(dead.wait().unwrap().code(), Some(7));
    living.assert_untouched();
}

#[test]
fn a_watchdog_spares_the_children_of_its_dead_host() {
    let home = temp();
    let mut shell = Command::new("sh");
    shell.args(["-c", "$0 sleep >/dev/null & echo $! >child; exec $0 host home", MISBEHAVE]);
    let mut host = Host::spawn(shell.current_dir(&home));
    let child = std::fs::read_to_string(home.path().join("child")).unwrap();
    let child = Process::of(child.trim().parse().unwrap());
    let (family, watchdog) =
        (Family::printed_by(&host.start(script("$M pid sleep")), 1), host.watchdog());
    host.die_of(Signal::KILL);
    watchdog.await_end();
    family.await_end();
    assert!(child.is_alive());
}

#[test]
fn a_process_of_another_user_is_reported_and_hangs_no_call() {
    if !is_root() {
        return skip_for_lack_of("root, to start a process of another user");
    }
    let home = temp();
    let mut host = Host::after("drop-kill", &home);
    let outlived = host.start(script("$M user 65534 setsid pid sleep & wait"));
    let unending = host.start(script("exec $M user 65534 pid sleep"));
    for job in [outlived, unending] {
        let foreign = Family::printed_by(&job, 1);
        let killed = host.kill(job.id).job;
        assert_eq!((killed.status, killed.leftover), (Status::Killed, 1));
        let named = format!("another user's or stuck in the kernel: {}", foreign.0[0].pid);
        assert!(killed.detail.as_ref().unwrap().ends_with(&named), "{killed:?}");
        foreign.assert_whole();
    }
    assert_eq!(host.output("echo on"), "on\n");
    host.finish();
}
