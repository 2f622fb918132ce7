//! A server that is suspended, has lost its socket, or has just been stopped.

use std::process::Output;
use std::time::{Duration, Instant};

use jobwarden::{ErrorKind, Link, Session, Status, Wait};
use rustix::process::Signal;

use crate::site::*;

/// The promise is 20 s. The rest is for a busy machine to start the program.
const BOUND: Duration = Duration::from_secs(25);

/// Sends a signal when it is dropped, so that a failing test leaves no server behind.
struct Finally(i32, Signal);

impl Drop for Finally {
    fn drop(&mut self) {
        if is_alive(self.0) {
            signal(self.0, self.1);
        }
    }
}

/// Runs the commands side by side. Each must fail in time, name the server, and claim nothing.
async fn assert_all_fail(site: &Site, server: i32, commands: &[&[&str]]) {
    let began = Instant::now();
    let runs = commands.iter().map(|args| finish(site.command(args)));
    for (args, Output { status, stderr, .. }) in
        commands.iter().zip(futures_util::future::join_all(runs).await)
    {
        let said = String::from_utf8_lossy(&stderr);
        assert_eq!(status.code(), Some(125), "{args:?}: {said}");
        assert_says(&said, &[&format!("pid {server}"), "`kill "]);
        assert!(!said.contains("no jobs") && !said.contains("not live"), "{args:?}: {said}");
    }
    assert!(began.elapsed() < BOUND, "{:?}", began.elapsed());
}

const COMMANDS: &[&[&str]] = &[
    &["stop", "--session", "s"],
    &["stop", "--all"],
    &["stop", "--all", "--via", "env"],
    &["ls"],
    &["ls", "--all"],
    &["ls", "--session", "s"],
    &["sessions"],
    &["start", "--session", "s", "true"],
];

#[tokio::test]
async fn a_suspended_server_fails_every_call_in_time_and_loses_nothing() {
    let site = Site::new();
    let session = site.launch().await;
    let server = server_pid(&session).await;
    let job = session.start(format!("{}; echo done", site.gate("gate"))).await.unwrap();
    let far = site.connect(site.via("")).await;
    let continues = Finally(server, Signal::CONT);
    suspend(server).await;

    let began = Instant::now();
    let (near_wait, far_wait, ()) = tokio::join!(
        job.wait(Wait::secs(1)),
        far.wait(job.id(), Wait::secs(1)),
        assert_all_fail(&site, server, COMMANDS)
    );
    assert!(began.elapsed() < BOUND);
    for error in [near_wait.unwrap_err(), far_wait.unwrap_err()] {
        assert_eq!(error.kind, ErrorKind::Limit);
        assert_says(error, &[&format!("kill -CONT {server}")]);
    }

    drop(continues);
    site.open("gate");
    let end = job.wait(long()).await.unwrap();
    assert_eq!((end.output(), end.job.status), ("done\n", Status::Exited));
    assert_eq!(far.status(job.id()).await.unwrap().status, Status::Exited);
}

#[tokio::test]
async fn a_suspended_far_end_fails_a_call_in_time() {
    let site = Site::new();
    let session = Session::connect_new("own", site.via(""), &site.config).await.unwrap();
    let far_end = site.links()[0];
    let _continues = Finally(far_end, Signal::CONT);
    let job = session.start("sleep 600").await.unwrap();
    suspend(far_end).await;

    let began = Instant::now();
    let error = job.wait(Wait::secs(1)).await.unwrap_err();
    assert!(began.elapsed() < BOUND - Duration::from_secs(1), "{:?}", began.elapsed());
    assert_eq!(error.kind, ErrorKind::NotRunning);
    assert_says(error, &["went silent"]);
}

#[tokio::test]
async fn a_start_is_not_sent_to_a_server_that_has_long_been_suspended() {
    let site = Site::new();
    let heartbeat = Duration::from_millis(500);
    let session = site.connect(Link::launching(PROGRAM).heartbeat(heartbeat)).await;
    let server = server_pid(&session).await;
    let continues = Finally(server, Signal::CONT);
    suspend(server).await;
    session.list(Default::default()).await.unwrap_err();
    assert_eq!(session.start("true").await.unwrap_err().kind, ErrorKind::Limit);
    drop(continues);
    output_of(&session, "true").await;
    assert_eq!(jobs(&session).await.len(), 2);
}

#[tokio::test]
async fn a_server_without_its_socket_is_named_and_never_taken_for_stopped() {
    let site = Site::new();
    let session = site.launch().await;
    let server = server_pid(&session).await;
    let pid = session.start("sleep 600").await.unwrap().status().await.unwrap().pid.unwrap() as i32;
    let ends = Finally(server, Signal::TERM);
    std::fs::remove_file(site.socket("s")).unwrap();
    assert_all_fail(&site, server, COMMANDS).await;
    std::fs::remove_file(site.socket("s").with_file_name("lock")).unwrap();
    assert_all_fail(&site, server, &COMMANDS[..2]).await;
    assert!(is_alive(pid));

    drop(ends);
    assert!(finish(site.command(&["stop", "--session", "s"])).await.status.success());
    assert!(!is_alive(pid));
}

#[tokio::test]
async fn a_second_stop_returns_only_when_the_first_has_ended_the_jobs() {
    let site = Site::new();
    let session = site.launch().await;
    let stubborn =
        session.run("trap '' TERM; echo up; sleep 600", long().until("up")).await.unwrap();
    let _first = in_flight(session.close()).await;
    until("the socket goes", async || !site.socket("s").exists()).await;
    assert!(finish(site.command(&["stop", "--session", "s"])).await.status.success());
    assert!(!is_alive(stubborn.job.pid.unwrap() as i32));
}

#[tokio::test]
async fn a_start_just_after_a_stop_goes_to_a_new_server() {
    let site = Site::new();
    for link in [Link::launching(PROGRAM), site.via("")] {
        let session = site.connect(link).await;
        let stopped = server_pid(&session).await;
        site.connect(Link::socket()).await.close().await.unwrap();
        assert_ne!(server_pid(&session).await, stopped);
    }
}
