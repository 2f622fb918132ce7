//! Ports among the hosts of one home.

use std::time::Duration;

use jobwarden::{Config, JobSpec, JobSystem, Kill, Reason, Wait};

use crate::host::{Host, MISBEHAVE, SESSION, start, temp, to_the_end};

#[tokio::test]
async fn two_hosts_never_give_one_port_and_a_killed_host_frees_its_own_though_its_job_lives() {
    let home = temp();
    let idle = || JobSpec::argv([MISBEHAVE, "sleep"]).cwd(home.path()).name("web").port();
    let mut host = Host::at(home.path());
    let system = JobSystem::open(Config::at(home.path())).await.unwrap();
    let session = system.session("other").await.unwrap();

    let theirs = host.start(idle()).port.unwrap();
    assert_ne!(start(&session, idle()).await.port.unwrap(), theirs);
    session.kill("web", Kill::default()).await.unwrap();

    host.die_unwatched();
    assert_eq!(start(&session, idle()).await.port, Some(theirs));
    // Opening the dead host's session ends its job.
    system.session(SESSION).await.unwrap();
    system.shutdown().await;
}

#[tokio::test]
async fn a_conflict_names_the_job_of_another_host_with_its_session_and_directory() {
    let (home, worktree) = (temp(), temp());
    let mut host = Host::at(home.path());
    // The listener is a child of the command, and its port is in no argument and no message.
    let script = format!("{MISBEHAVE} listen v4 CHOSEN sleep; exit 1");
    let server = |port: &str| JobSpec::shell(&script).env("CHOSEN", port);
    let theirs = server("0").cwd(worktree.path()).name("web");
    let theirs = host.run(theirs, to_the_end().until("listening on [0-9]+")).unwrap();
    assert_eq!(theirs.reason, Some(Reason::Pattern));
    let port = theirs.output().split_whitespace().last().unwrap();
    let holder = format!("j1 (web) of the session {SESSION}, in {}", worktree.path().display());

    let system = JobSystem::open(Config::at(home.path())).await.unwrap();
    let session = system.session("other").await.unwrap();
    let notes = async |spec, wait| session.run(spec, wait).await.unwrap().notes.join("; ");
    let held = format!("port {port} is held by {holder}");
    let awaited = Wait::up_to(Duration::from_millis(1)).until_port(port.parse().unwrap());
    let note = notes(JobSpec::argv([MISBEHAVE, "sleep"]), awaited).await;
    assert!(note.contains(&held), "{note}");
    let note = notes(JobSpec::argv([MISBEHAVE, "listen", "v4", port]), to_the_end()).await;
    assert!(note.contains(&held), "{note}");
    let note = notes(server(port), to_the_end()).await;
    assert!(note.contains(&format!("{holder}, which runs the same command")), "{note}");
    system.shutdown().await;
    host.finish();
}
