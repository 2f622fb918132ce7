//! Clients and servers that are slow, garbled, or of another version.

use std::time::Duration;

use jobwarden::{
    Cursor, ErrorKind, JobId, JobSpec, Link, List, Read, Result, Session, Status, Wait,
};
use jobwarden_core::protocol::handshake::Hello;
use jobwarden_core::protocol::{Jobs, Pull, Reply, Request, Start, VERSION};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::listening::Host;
use crate::site::*;

const OPEN: u8 = 0;
const CALL: u8 = 1;

pub fn greeting(version: u32) -> Vec<u8> {
    [b"\0jobwarden\n\0".as_slice(), &version.to_le_bytes()].concat()
}

fn frame(kind: u8, id: u64, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes()[..], &[kind], &id.to_le_bytes(), body].concat()
}

fn call(id: u64, request: &impl Serialize) -> Vec<u8> {
    frame(CALL, id, &rmp_serde::to_vec_named(request).unwrap())
}

/// A greeting and a first frame. Every client that sends these is the same client.
fn opening() -> Vec<u8> {
    [greeting(VERSION), frame(OPEN, 0, &rmp_serde::to_vec_named(&Hello::default()).unwrap())]
        .concat()
}

/// A client that writes its frames by hand.
struct Raw(UnixStream);

impl Raw {
    async fn open(site: &Site) -> Self {
        let mut raw = Self(UnixStream::connect(site.socket("s")).await.unwrap());
        raw.send(&opening()).await;
        raw.0.read_exact(&mut greeting(0)).await.unwrap();
        let (id, body) = raw.frame().await;
        assert_eq!((id, rmp_serde::from_slice::<Result<()>>(&body).unwrap()), (0, Ok(())));
        raw
    }

    async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    async fn frame(&mut self) -> (u64, Vec<u8>) {
        let mut body = vec![0; self.0.read_u32_le().await.unwrap() as usize];
        self.0.read_u8().await.unwrap();
        let id = self.0.read_u64_le().await.unwrap();
        self.0.read_exact(&mut body).await.unwrap();
        (id, body)
    }

    async fn answer(&mut self) -> (u64, Result<Reply>) {
        let (id, body) = self.frame().await;
        (id, rmp_serde::from_slice(&body).unwrap())
    }
}

fn pull(job: JobId) -> Request {
    let limit = Duration::from_secs(600);
    Request::Pull {
        job,
        pull: Pull { from: Cursor::START, max_bytes: 128 << 10, limit, ..Pull::default() },
    }
}

#[tokio::test]
async fn an_unknown_request_gets_a_plain_error_and_the_connection_goes_on() {
    let host = Host::new().await;
    let mut raw = Raw::open(&host.site).await;
    raw.send(&[frame(99, 1, b"a later kind"), frame(CALL, 2, &[200, 1, 2])].concat()).await;
    let (id, answer) = raw.answer().await;
    assert_eq!((id, answer.unwrap_err().kind), (2, ErrorKind::Unsupported));
    raw.send(&call(3, &Request::List(List::default()))).await;
    assert!(matches!(raw.answer().await, (3, Ok(Reply::Listing(_)))));
}

fn start(spec: JobSpec) -> Value {
    let start = Start::new(Jobs::New(vec![spec]), Wait::secs(60), Default::default());
    serde_json::to_value(Request::Start(Box::new(start))).unwrap()
}

#[test]
fn a_request_leaves_out_its_defaults() {
    let seconds = |secs: u64| json!({ "secs": secs, "nanos": 0 });
    let expected = json!({ "Start": {
        "jobs": { "New": [{ "command": { "Shell": "true" }, "cwd": "/work", "grace": seconds(2) }] },
        "wait": { "limit": seconds(60), "max_bytes": 8000 },
    }});
    assert_eq!(start(JobSpec::shell("true").cwd("/work")), expected);
}

#[tokio::test]
async fn an_unknown_field_or_request_is_refused_by_name_before_anything_is_done() {
    let host = Host::new().await;
    let mut raw = Raw::open(&host.site).await;
    let with_field = |place: &str| {
        let mut request = start(JobSpec::shell("true"));
        request.pointer_mut(place).unwrap()["novelty"] = true.into();
        request
    };
    let requests = ["/Start", "/Start/jobs/New/0", "/Start/wait"].map(with_field);
    let others =
        [json!({ "Status": { "job": { "Id": 1 }, "novelty": 1 } }), json!({ "novelty": 1 })];
    for (id, request) in (1..).zip(requests.iter().chain(&others)) {
        raw.send(&call(id, request)).await;
        let error = raw.answer().await.1.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unsupported, "{request}");
        assert_says(error, &["nothing was done", "`novelty`"]);
    }
    assert_eq!(jobs(&host.session).await, []);
    raw.send(&call(9, &start(JobSpec::shell("true")))).await;
    assert!(matches!(raw.answer().await, (9, Ok(Reply::Report(report))) if report.success()));
}

#[tokio::test]
async fn an_unknown_field_in_the_first_frame_is_refused_by_name() {
    let host = Host::new().await;
    let mut raw = Raw(UnixStream::connect(host.site.socket("s")).await.unwrap());
    let hello = rmp_serde::to_vec_named(&json!({ "novelty": true })).unwrap();
    raw.send(&[greeting(VERSION), frame(OPEN, 0, &hello)].concat()).await;
    raw.0.read_exact(&mut greeting(0)).await.unwrap();
    assert_says(raw.answer().await.1.unwrap_err(), &["`novelty`"]);
}

#[test]
fn paths_arguments_and_variables_have_one_form_on_every_system_and_lose_no_byte() {
    let odd = jobwarden_core::os_text::os_string(b"caf\xe9".into());
    let spec = JobSpec::argv([&odd]).cwd(&odd).env(&odd, "é").env_remove("GONE").input([0, 255]);
    let sent = rmp_serde::to_vec_named(&spec).unwrap();
    assert_eq!(rmp_serde::from_slice::<JobSpec>(&sent).unwrap(), spec);
    let form = serde_json::to_value(&spec).unwrap();
    assert_eq!(form["env"], json!([[b"caf\xe9", "é"]]));
    assert_eq!(form["env_remove"], json!(["GONE"]));
}

#[tokio::test]
async fn garbled_clients_and_other_versions_are_dropped_and_cost_no_job() {
    let host = Host::new().await;
    let job = host.client().await.start("sleep 600").await.unwrap();
    let _mute = UnixStream::connect(host.site.socket("s")).await.unwrap();
    for bytes in [vec![b'x'; 100_000], greeting(VERSION + 1), [opening(), vec![0xff; 64]].concat()]
    {
        let mut stream = UnixStream::connect(host.site.socket("s")).await.unwrap();
        let (mut heard, _) = (Vec::new(), stream.write_all(&bytes).await);
        let _ = stream.read_to_end(&mut heard).await;
        assert!(heard.starts_with(&greeting(VERSION)));
    }
    assert_eq!(job.status().await.unwrap().status, Status::Running);
}

#[tokio::test]
async fn a_server_of_another_version_is_named_and_left_alone() {
    let site = Site::new();
    std::fs::create_dir_all(site.socket("s").parent().unwrap()).unwrap();
    let listener = UnixListener::bind(site.socket("s")).unwrap();
    let serving = async {
        listener.accept().await.unwrap().0.write_all(&greeting(VERSION + 1)).await.unwrap();
    };
    let connecting = Session::connect("s", Link::launching(PROGRAM), &site.config);
    let error = tokio::join!(connecting, serving).0.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
    assert_says(error, &[&format!("protocol {}", VERSION + 1), "Its jobs run on"]);
    let still = UnixStream::connect(site.socket("s")).await.unwrap();
    assert_eq!(still.peer_cred().unwrap().pid(), Some(std::process::id() as i32));
}

#[tokio::test]
async fn output_that_a_dead_client_never_took_is_still_new() {
    let host = Host::new().await;
    let job = host.session.run("echo precious", long().peek()).await.unwrap().job.id;
    let mut raw = Raw::open(&host.site).await;
    raw.send(&call(1, &Request::Read { job: job.into(), read: Read::new_output() })).await;
    assert!(matches!(raw.answer().await.1, Ok(Reply::Report(r)) if r.output() == "precious\n"));

    // The same client connects again, while its first connection still looks alive.
    let mut again = Raw::open(&host.site).await;
    again.send(&call(1, &Request::Read { job: job.into(), read: Read::new_output() })).await;
    assert!(matches!(again.answer().await.1, Ok(Reply::Report(r)) if r.output() == "precious\n"));

    drop(again);
    let read = async || host.session.read(job, Read::new_output()).await.unwrap();
    until("it is new again", async || read().await.output() == "precious\n").await;
}

#[tokio::test]
async fn a_client_that_does_not_read_delays_nobody_and_then_gets_every_page() {
    let host = Host::new().await;
    let job =
        host.session.run("head -c 200000 /dev/zero", long().max_bytes(0)).await.unwrap().job.id;
    let mut slow = Raw::open(&host.site).await;
    slow.send(&(0..60).flat_map(|id| call(id, &pull(job))).collect::<Vec<_>>()).await;
    assert_eq!(output_of(&host.client().await, "echo served").await, "served");
    for _ in 0..60 {
        assert!(
            matches!(slow.answer().await.1, Ok(Reply::Raw(page)) if page.bytes().len() == 128 << 10)
        );
    }
}

#[tokio::test]
async fn calls_past_the_limit_are_refused() {
    let host = Host::new().await;
    let job = host.session.start("sleep 600").await.unwrap().id();
    let mut raw = Raw::open(&host.site).await;
    raw.send(&(0..=20_000).flat_map(|id| call(id, &pull(job))).collect::<Vec<_>>()).await;
    let (id, answer) = raw.answer().await;
    assert_eq!((id, answer.unwrap_err().kind), (20_000, ErrorKind::Limit));
}
