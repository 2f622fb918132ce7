//! Homes that releases wrote, which every later version must open whole.
//!
//! Commit f5efdbe wrote `store-1`, and commit f1020da wrote `store-f1020da`. The server of each was
//! killed at the end. Never write one again to make a test pass: a new release gets a new directory.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use jobwarden::{
    Config, Cursor, JobInfo, JobSystem, List, Read, Session, Signal, Size, Status, Stream,
};
use tempfile::TempDir;

use crate::host::{SESSION, temp, to_the_end};

/// Opens a copy of a fixture, whose jobs are never too old to keep.
async fn open_copy(fixture: &str, dir: &TempDir) -> (JobSystem, Session) {
    let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
    let mut config = Config::at(dir.path().join("home"));
    config.keep = Duration::from_secs(1000 * 365 * 24 * 3600);
    assert!(
        Command::new("cp").arg("-R").arg(original).arg(&config.home).status().unwrap().success()
    );
    let system = JobSystem::open(config).await.unwrap();
    let session = system.session(SESSION).await.unwrap();
    (system, session)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_home_that_f5efdbe_wrote_opens_whole() {
    let dir = temp();
    let (_system, session) = open_copy("store-1", &dir).await;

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
async fn the_home_that_f1020da_wrote_opens_whole() {
    let dir = temp();
    let (_system, session) = open_copy("store-f1020da", &dir).await;

    let listing = session.list(List::history(None, 100)).await.unwrap();
    assert_eq!(listing.damaged, [""; 0]);
    let expected = [
        ("flaky", Status::Exited, Some(3), "first\n"),
        ("flaky", Status::Exited, Some(0), "second\n"),
        ("masked", Status::Exited, Some(0), "token [redacted] and [redacted]\n"),
        ("gate", Status::Exited, Some(0), "ready\n"),
        ("followed", Status::Exited, Some(0), "followed\n"),
        ("holder", Status::Lost, None, "holding\n"),
        ("cancelled", Status::Killed, None, ""),
        ("queued", Status::Lost, None, ""),
    ];
    assert_eq!(listing.jobs.len(), expected.len());
    for (job, expected) in listing.jobs.iter().zip(expected) {
        let read = session.read(job.id, Read::page(Cursor::START)).await.unwrap();
        let name = job.name.as_deref().unwrap();
        assert_eq!((name, job.status, job.exit_code(), read.output()), expected);
        assert_eq!(job.cwd, Path::new("/"));
    }

    let jobs: [JobInfo; 8] = listing.jobs.try_into().unwrap();
    let [_, restarted, masked, gate, _, holder, cancelled, queued] = jobs;
    assert_eq!(session.status("flaky").await.unwrap().id, restarted.id);
    // That release did not store how often a job had been restarted.
    assert_eq!(restarted.restarts, 0);
    assert_eq!(masked.command, "echo token [redacted] and $API_TOKEN");
    assert_eq!(masked.uuid.to_string(), "01a2cfe3-4361-7355-a125-07294e58d0a3");
    assert_eq!(masked.started_at.timestamp_millis(), 1_798_784_107_361);
    assert_eq!(gate.runtime.as_secs(), 1);
    assert_eq!((holder.pid, holder.known_runtime()), (Some(52), None));
    assert_eq!(holder.detail.unwrap(), "its host died while it ran, after at least 1 s");
    assert_eq!(cancelled.detail.unwrap(), "it never ran: killed on request");
    assert_eq!(queued.detail.unwrap(), "it never ran, as its host died first");
    assert_eq!((cancelled.pid, queued.pid), (None, None));
    assert!(session.run("true", to_the_end()).await.unwrap().job.id > queued.id);
}
