//! What holds on every system, shown with no shell.

use std::time::Duration;

use jobwarden::{Config, JobInfo, JobSpec, JobSystem, Kill, Read, Status};

use crate::host::{Host, MISBEHAVE, SESSION, open, start, temp, to_the_end, until};
use crate::state::state;

/// A command, its child, and a child that has left its session or console. Each prints its pid.
pub fn family() -> JobSpec {
    let steps = [MISBEHAVE, "spawn", "pid sleep", "detach", "pid sleep", "pid", "sleep"];
    JobSpec::argv(steps).grace(Duration::from_millis(200))
}

pub fn printed_pids(job: &JobInfo, count: usize) -> Vec<u32> {
    until("all have printed their pids", || {
        let log = std::fs::read_to_string(&job.log_path).ok().filter(|log| log.ends_with('\n'))?;
        let pids: Vec<u32> = log.lines().map(|line| line.parse().unwrap()).collect();
        (pids.len() == count).then_some(pids)
    })
}

pub fn living(pids: &[u32]) -> usize {
    pids.iter().filter(|pid| state(**pid).is_some()).count()
}

pub fn await_end(pids: &[u32]) {
    until("all have ended", || (living(pids) == 0).then_some(()));
}

#[test]
fn a_killed_host_takes_its_jobs_and_none_of_its_neighbours() {
    let homes = [temp(), temp()];
    let [mut host, mut neighbour] = [&homes[0], &homes[1]].map(Host::at);
    let [ours, theirs] = [&mut host, &mut neighbour].map(|it| printed_pids(&it.start(family()), 3));
    assert_eq!(living(&ours), 3);
    drop(host);
    await_end(&ours);
    assert_eq!(living(&theirs), 3);
    neighbour.finish();
    assert_eq!(living(&theirs), 0);
}

#[test]
fn a_killed_host_takes_the_leftovers_of_a_command_that_has_exited() {
    let home = temp();
    let mut host = Host::at(&home);
    let job = host.run(JobSpec::argv([MISBEHAVE, "spawn", "pid sleep"]), to_the_end()).unwrap().job;
    let pids = printed_pids(&job, 1);
    assert_eq!((job.exit_code(), job.leftover, living(&pids)), (Some(0), 1, 1));
    drop(host);
    await_end(&pids);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_of_a_killed_host_is_lost_and_keeps_its_output() {
    let home = temp();
    let mut host = Host::at(&home);
    let job = host.start(family());
    let pids = printed_pids(&job, 3);
    drop(host);
    await_end(&pids);
    let (system, session) = open(&home).await;
    assert_eq!(session.wait(job.id, to_the_end().peek()).await.unwrap().job.status, Status::Lost);
    assert_eq!(session.read(job.id, Read::tail(9)).await.unwrap().output().lines().count(), 3);
    system.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_ends_one_whole_job_and_a_shutdown_the_rest() {
    let home = temp();
    let (system, session) = open(&home).await;
    let (first, second) = (start(&session, family()).await, start(&session, family()).await);
    let (killed, spared) = (printed_pids(&first, 3), printed_pids(&second, 3));
    session.kill(first.id, Kill::default()).await.unwrap();
    assert_eq!((living(&killed), living(&spared)), (0, 3));
    system.shutdown().await;
    assert_eq!(living(&spared), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_has_one_host_until_that_dies() {
    let home = temp();
    let host = Host::at(&home);
    let system = JobSystem::open(Config::at(home.path())).await.unwrap();
    assert!(system.session(SESSION).await.is_err());
    drop(host);
    system.session(SESSION).await.unwrap();
    system.shutdown().await;
}

#[cfg(windows)]
#[test]
fn a_process_that_asks_to_leave_its_job_object_ends_with_its_host() {
    let home = temp();
    let mut host = Host::at(&home);
    let pids = printed_pids(&host.start(JobSpec::argv([MISBEHAVE, "break-away", "pid sleep"])), 1);
    assert_eq!(living(&pids), 1);
    drop(host);
    await_end(&pids);
}
