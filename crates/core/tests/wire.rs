//! Version 1 of the wire, against the bytes that its release wrote for the same values.

use std::fmt::Debug;
use std::time::Duration;

use bincode::config::standard;
use jobwarden_core::protocol::v1::{self, Frozen};
use jobwarden_core::protocol::{Lease, Origin, Pull, Reply, Request, Start};
use jobwarden_core::terminal::{Highlight, Screen, Size};
use jobwarden_core::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

const JOB: JobId = JobId::new(300);

fn requests() -> Vec<Request> {
    let (size, at) = (Size::new(100, 30).unwrap(), Cursor::new);
    let wait = || {
        let wait = Wait::secs(1).until("a").until_port(2).until_quiet(Duration::from_millis(3));
        wait.from(at(4)).max_bytes(5).peek()
    };
    let origin =
        Origin { cwd: Ok("/o".into()), env: vec![("E".into(), "e".into())], umask: Some(18) };
    let full = JobSpec::shell("s").cwd("/c").env("A", "a").name("n").replace().pty(size);
    let full = full.timeout(Duration::from_secs(6)).max_memory(7).label("k", "v");
    let specs = [
        (full, Some(origin)),
        (JobSpec::sh("t").stdin().env_policy(EnvPolicy::Scrub), None),
        (JobSpec::argv(["p", "q"]).split().release().env_policy(EnvPolicy::Clean), None),
    ];
    let starts =
        specs.map(|(spec, origin)| Request::Start(Box::new(Start::new(spec, origin, wait()))));
    let reads = [
        Read::new_output().peek(),
        Read::page(at(8)).stream(Stream::Stdout),
        Read::tail(9).stream(Stream::Stderr),
        Read::grep("g", 10, at(11)),
        Read::screen(),
    ];
    let input =
        Input::typed("i").key("Ctrl+C".parse().unwrap()).signal(Signal::Other(40)).resize(size);
    let kill = Kill::default().signal(Signal::Sys).grace(Duration::from_secs(12)).reason("r");
    let mut pull = Pull { from: at(13), stream: Some(Stream::Stderr), ..Pull::default() };
    (pull.max_bytes, pull.limit, pull.until_exit) = (14, Duration::from_secs(15), true);
    (pull.command_end, pull.input_was) = (Some(at(16)), Some(false));
    let jobs = vec![JOB.into(), "n".into(), uuid::Uuid::from_u128(17).into()];
    let others = [
        Request::Wait { jobs, wait: wait() },
        Request::Send { job: JOB.into(), input, wait: wait() },
        Request::Kill { job: JOB.into(), kill, is_cancel: true },
        Request::Status { job: JOB.into(), usage: true },
        Request::List(List::history(Some(JOB), 18).usage()),
        Request::Pull { job: JOB, pull },
        Request::Repaint(JOB),
        Request::Gone(JOB),
        Request::Observe,
        Request::Arrivals(19),
        Request::Release(Lease::Observer(20)),
        Request::Release(Lease::Reader(JOB)),
        Request::Close,
    ];
    let reads = reads.map(|read| Request::Read { job: JOB.into(), read });
    starts.into_iter().chain(reads).chain(others).collect()
}

fn replies() -> Vec<Reply> {
    let (at, time) = (Cursor::new, |seconds| chrono::DateTime::from_timestamp(seconds, 5).unwrap());
    let bare = JobInfo::new(JOB, uuid::Uuid::from_u128(1), "s".parse().unwrap(), time(2));
    let mut job = bare.clone();
    (job.name, job.command, job.cwd) = (Some("n".into()), "c".into(), "/d".into());
    (job.labels, job.split, job.interactive) = ([("k".into(), "v".into())].into(), true, true);
    (job.detail, job.kill_reason, job.pid) = (Some("d".into()), Some("r".into()), Some(3));
    (job.ended_at, job.runtime, job.cpu) =
        (Some(time(4)), Duration::from_secs(5), Duration::from_secs(6));
    (job.bytes, job.stderr_bytes, job.read_cursor, job.leftover) = (7, 8, at(9), 10);
    (job.log_path, job.log_error) = ("/l".into(), Some("e".into()));
    let (mut usage, mut process) = (Usage::default(), Process::default());
    (process.pid, process.command) = (11, "p".into());
    (usage.processes, usage.ports, usage.memory_bytes) = (vec![process], vec![12], 13);
    (job.usage, job.containment) = (Some(usage), Containment::Marker);

    let mut report = Report::new(job.clone());
    (report.matched, report.sent, report.notes) = (Some("m".into()), Some(14), vec!["t".into()]);
    let text = &mut report.text;
    (text.output, text.from, text.cursor, text.more) = ("o".into(), at(15), at(16), true);
    (text.omitted, text.skipped) = (Some(at(17)..at(18)), 19);
    let highlighted = vec![Highlight::new(20, "h".into())];
    report.screen =
        Some(Screen::new("s".into(), Size::default(), Some((21, 22)), highlighted, true));
    use Status::*;
    for (status, exit) in [Running, Exited, Killed, TimedOut, Failed, Lost]
        .into_iter()
        .zip([None, Some(Exit::Code(-23)), Some(Exit::Signal(Signal::Term))].into_iter().cycle())
    {
        let mut other = bare.clone();
        (other.status, other.exit) = (status, exit);
        report.finished.push(Finished::from(&other));
    }
    let mut listing = Listing::default();
    (listing.jobs, listing.next, listing.damaged) =
        (vec![bare.clone()], Some(JOB), vec!["x".into()]);
    listing.jobs[0].containment = Containment::Group;
    let mut page = RawPage::new(bare.clone(), at(24));
    page.chunks.push(Chunk::new(25, 26, Stream::Stderr, time(27), vec![255, 0]));
    (page.skipped, page.ended) = (28, true);
    let others = [
        Reply::Done,
        Reply::Report(Box::new(report)),
        Reply::Info(Box::new(job)),
        Reply::Listing(listing),
        Reply::Raw(Box::new(page)),
        Reply::Repaint { sequences: vec![27, 255], cursor: at(29) },
        Reply::Observing(30),
        Reply::Jobs(vec![JOB]),
    ];
    use Reason as R;
    let reasons = [R::Exit, R::Pattern, R::Port, R::Quiet, R::Input, R::Deadline].map(|reason| {
        let mut report = Report::new(bare.clone());
        report.reason = Some(reason);
        Reply::Report(Box::new(report))
    });
    others.into_iter().chain(reasons).collect()
}

fn errors() -> Vec<Error> {
    use ErrorKind::*;
    let kinds = [InvalidArgument, NotFound, WrongSession, NameInUse, SpawnFailed, NotRunning];
    let kinds = kinds.into_iter().chain([NoStdin, Limit, Denied, Storage, Unsupported]);
    let mut errors: Vec<Error> = kinds.map(|kind| kind.error("m")).collect();
    errors[0].job = Some(JOB);
    errors
}

/// Each value in hexadecimal, after checking that its bytes read back as the same value.
fn lines<T: Frozen<Now: Debug> + Serialize + DeserializeOwned>(values: Vec<T::Now>) -> Vec<String> {
    let line = |value: &T::Now| {
        let bytes = bincode::serde::encode_to_vec(T::freeze(value), standard()).unwrap();
        let back: T = bincode::serde::decode_from_slice(&bytes, standard()).unwrap().0;
        assert_eq!(format!("{:?}", back.thaw()), format!("{value:?}"));
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    };
    values.iter().map(line).collect()
}

#[test]
fn every_message_has_the_bytes_that_the_release_gave_it() {
    let all = [
        lines::<v1::Request>(requests()),
        lines::<v1::Reply>(replies()),
        lines::<v1::Error>(errors()),
    ];
    assert_eq!(all.concat(), include_str!("wire-1.hex").lines().collect::<Vec<_>>());
}

#[test]
fn a_request_of_version_1_needs_no_feature() {
    for request in requests() {
        assert_eq!(request.needs(), [""; 0], "{request:?}");
    }
}
