//! A session of this process, reached through its socket.

use std::time::Duration;

use jobwarden::{
    ErrorKind, EventKind, Input, JobSpec, JobSystem, Link, Listener, Read, Session, Status,
};

use crate::site::*;

pub struct Host {
    pub site: Site,
    pub session: Session,
    pub listener: Listener,
    _system: JobSystem,
}

impl Host {
    pub async fn new() -> Self {
        let site = Site::new();
        let system = JobSystem::open(site.config.clone()).await.unwrap();
        let session = system.session("s").await.unwrap();
        Self { site, listener: session.listen().await.unwrap(), session, _system: system }
    }

    pub async fn client(&self) -> Session {
        self.site.connect(Link::socket()).await
    }
}

#[tokio::test]
async fn a_dropped_listener_takes_its_socket_and_leaves_the_jobs() {
    let host = Host::new().await;
    let job = host.client().await.start("sleep 600").await.unwrap();
    assert_eq!(host.session.listen().await.unwrap_err().kind, ErrorKind::NameInUse);
    let waiting = in_flight(job.wait(long())).await;
    drop(host.listener);
    assert!(!host.site.socket("s").exists());
    assert_eq!(waiting.await.unwrap_err().kind, ErrorKind::NotRunning);
    assert_eq!(host.session.status(job.id()).await.unwrap().status, Status::Running);

    let _again = host.session.listen().await.unwrap();
    assert_eq!(job.status().await.unwrap().status, Status::Running);
}

#[tokio::test]
async fn an_answer_that_nobody_took_is_undone_before_the_next_request() {
    // A server with several threads could let the next request overtake.
    let site = Site::new();
    let job = site.launch().await.start(JobSpec::shell("cat").stdin()).await.unwrap();
    for round in 0..40 {
        let line = format!("line {round}\n");
        job.send(Input::text(line.clone()), long().until("line").peek()).await.unwrap();
        let untaken = in_flight(job.read(Read::new_output())).await;
        if round % 2 == 1 {
            let is_read =
                async || job.status().await.is_ok_and(|j| j.read_cursor.offset() == j.bytes);
            until("the server answers", is_read).await;
        }
        drop(untaken);
        assert_eq!(job.read(Read::new_output()).await.unwrap().output(), line);
    }
}

#[tokio::test]
async fn a_cancelled_start_ends_its_job() {
    let host = Host::new().await;
    let client = host.client().await;
    let start = in_flight(client.run("sleep 600", long())).await;
    until("it starts", async || !jobs(&client).await.is_empty()).await;
    drop(start);
    until("it ends", async || jobs(&client).await[0].status == Status::Killed).await;
}

#[tokio::test]
async fn a_killed_reader_gives_up_its_job() {
    let host = Host::new().await;
    let mut reader = host.site.command(&["--session", "s", "run", "sleep 600"]).spawn().unwrap();
    until("it starts", async || !jobs(&host.session).await.is_empty()).await;
    reader.kill().unwrap();
    reader.wait().unwrap();
    until("it ends", async || jobs(&host.session).await[0].status == Status::Killed).await;
}

#[tokio::test]
async fn a_subscription_ends_with_its_link_and_never_takes_a_later_ones_place() {
    let host = Host::new().await;
    let client = host.client().await;
    let mut earlier = client.subscribe().await.unwrap();
    drop(host.listener);
    until("the link breaks", async || client.list(Default::default()).await.is_err()).await;
    let _again = host.session.listen().await.unwrap();
    let mut later = client.subscribe().await.unwrap();
    assert_says(earlier.next().await.unwrap().unwrap_err(), &["subscribe again"]);
    drop(earlier);
    client.start("true").await.unwrap();
    assert_eq!(later.next().await.unwrap().unwrap().kind, EventKind::Started);
}

#[tokio::test]
async fn a_listener_hears_of_a_close_by_a_client_or_by_the_host() {
    for by_client in [true, false] {
        let host = Host::new().await;
        let closer = if by_client { host.client().await } else { host.session.clone() };
        let closed = in_flight(host.listener.closed()).await;
        closer.close().await.unwrap();
        closed.await;
        assert!(!host.site.socket("s").exists());
    }
}

#[tokio::test]
async fn an_idle_listener_waits_for_jobs_and_then_lets_nobody_in() {
    let host = Host::new().await;
    let job = host.client().await.start("sleep 0.5").await.unwrap().id();
    host.listener.idle(Duration::from_millis(1)).await;
    assert_eq!(host.session.status(job).await.unwrap().status, Status::Exited);
    let refused = Session::connect("s", Link::socket(), &host.site.config).await.unwrap_err();
    assert_eq!(refused.kind, ErrorKind::NotRunning);
}
