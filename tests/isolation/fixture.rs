//! A home written in store format 1, which every later version must open whole.
//!
//! `cargo test --test isolation -- --ignored` writes it if it is missing. Never write it again to
//! make a test pass: a new format gets a new directory beside it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jobwarden::{
    Config, Cursor, JobSpec, JobSystem, Kill, List, Read, Signal, Size, Status, Stream,
};

use crate::host::{Host, SESSION, temp, to_the_end};
use crate::processes::until;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/store-1");

#[tokio::test(flavor = "multi_thread")]
async fn a_home_in_format_1_opens_whole() {
    let dir = temp();
    let mut config = Config::at(dir.path().join("home"));
    config.keep = Duration::from_secs(1000 * 365 * 24 * 3600);
    assert!(
        Command::new("cp").arg("-R").arg(FIXTURE).arg(&config.home).status().unwrap().success()
    );
    let system = JobSystem::open(config).await.unwrap();
    let session = system.session(SESSION).await.unwrap();

    let listing = session.list(List::history(None, 100)).await.unwrap();
    assert_eq!(listing.damaged, [""; 0]);
    let ends: Vec<_> = listing
        .jobs
        .iter()
        .map(|job| (job.name.as_deref().unwrap(), job.status, job.exit_code(), job.signal()))
        .collect();
    let expected = [
        ("plain", Status::Exited, Some(3), None),
        ("split", Status::Exited, Some(0), None),
        ("capped", Status::Exited, Some(0), None),
        ("terminal", Status::Exited, Some(0), None),
        ("killed", Status::Killed, None, Some(Signal::Term)),
        ("late", Status::TimedOut, None, Some(Signal::Term)),
        ("missing", Status::Failed, None, None),
        ("lost", Status::Lost, None, None),
    ];
    assert_eq!(ends, expected);

    let plain = session.read("plain", Read::page(Cursor::START)).await.unwrap();
    assert_eq!((plain.output(), &*plain.job.command), ("hello\n", "echo hello; exit 3"));
    assert_eq!((&*plain.job.labels["task"], &*plain.job.cwd), ("7", Path::new("/")));
    assert_eq!(plain.job.unread_bytes(), 0);

    let split = session.job("split").await.unwrap();
    assert_eq!(split.read_stream(Stream::Stdout, 0, 99).await.unwrap().bytes(), b"one\nthree\n");
    assert_eq!(split.read_stream(Stream::Stderr, 0, 99).await.unwrap().bytes(), b"two\n");

    let written: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    let mut pages = session.job("capped").await.unwrap().follow(Cursor::START);
    let (mut kept, mut skipped) = (0, 0);
    while let Some(page) = pages.next().await.unwrap() {
        skipped += page.skipped as usize;
        for chunk in page.chunks {
            assert!(written.as_bytes()[chunk.at.offset() as usize..].starts_with(&chunk.bytes));
            kept += chunk.bytes.len();
        }
    }
    assert!(skipped > 0 && kept + skipped == written.len());
    assert_eq!(session.read("capped", Read::tail(1)).await.unwrap().output(), "5000\n");

    let screen = session.read("terminal", Read::screen()).await.unwrap().screen.unwrap();
    assert_eq!((screen.text.trim_end(), screen.size), ("top\n  drawn", Size::new(20, 4).unwrap()));
    assert_eq!(session.status("killed").await.unwrap().kill_reason.unwrap(), "not needed");
    let lost = session.wait_next(to_the_end()).await.unwrap();
    assert_eq!((lost.job.status, lost.output()), (Status::Lost, "begun\n"));
    assert!(session.run("true", to_the_end()).await.unwrap().job.id > lost.job.id);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "writes the fixture"]
async fn write_the_fixture_unless_it_exists() {
    if Path::new(FIXTURE).exists() {
        return;
    }
    let named = |name: &str, spec: JobSpec| spec.name(name).cwd("/");
    let mut config = Config::at(FIXTURE);
    config.max_log_bytes = 4096;
    let system = JobSystem::open(config).await.unwrap();
    let session = system.session(SESSION).await.unwrap();
    let drawn = JobSpec::sh(r"printf '\033[2;3Hdrawn\033[Htop'").pty(Size::new(20, 4).unwrap());
    for spec in [
        named("plain", JobSpec::sh("echo hello; exit 3").label("task", "7")),
        named(
            "split",
            JobSpec::sh("echo one; sleep 0.2; echo two >&2; sleep 0.2; echo three").split(),
        ),
        named("capped", JobSpec::argv(["seq", "5000"])),
        named("terminal", drawn),
    ] {
        session.run(spec, to_the_end()).await.unwrap();
    }
    let sleeper = JobSpec::argv(["sleep", "300"]);
    let killed = session.start(named("killed", sleeper.clone())).await.unwrap();
    killed.kill(Kill::default().reason("not needed")).await.unwrap();
    let late = named("late", sleeper.timeout(Duration::from_millis(10)));
    session.run(late, to_the_end()).await.unwrap();
    session.start(named("missing", JobSpec::argv(["/no/such/program"]))).await.unwrap_err();
    system.shutdown().await;

    let mut host = Host::at(FIXTURE);
    let lost = host.start(named("lost", JobSpec::sh("echo begun; exec sleep 300")));
    until("it has written", || std::fs::read(&lost.log_path).ok().filter(|log| !log.is_empty()));
    host.die_of(rustix::process::Signal::KILL);
}
