//! A disk that stalls holds up no call for long, and leaves no process without a timeout or a kill.
//!
//! A lease on a file stalls each `open` of it, for 45 s at most. That the file is unchanged when a
//! call returns shows that the call did not wait for it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use jobwarden::{ErrorKind, JobSpec, Kill, Reason, Status, Wait, faults};

use crate::host::{open, temp, to_the_end};
use crate::processes::{Process, until};

fn stall(path: &Path) -> std::fs::File {
    until("nobody else has the file open", || faults::lease(path).ok())
}

fn size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_whose_log_cannot_be_opened_yet_answers_times_out_and_loses_no_output() {
    let home = temp();
    let (_system, session) = open(&home).await;
    let log = home.path().join("jobs/0/j1.log");
    std::fs::create_dir_all(log.parent().unwrap()).unwrap();
    std::fs::write(&log, "old").unwrap();
    let lease = stall(&log);

    let spec = JobSpec::shell("echo some words; exec sleep 300").timeout(Duration::from_secs(1));
    let job = session.run(spec, Wait::secs(60).until("words").peek()).await.unwrap().job;
    assert_eq!(job.log_path, log);
    let ended = session.wait(job.id, to_the_end()).await.unwrap();
    assert_eq!((ended.job.status, ended.job.leftover), (Status::TimedOut, 0));
    assert_eq!((ended.output(), size(&log)), ("some words\n", 3));

    drop(lease);
    until("the log is written", || (std::fs::read(&log).ok()? == b"some words\n").then_some(()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_whose_program_cannot_be_opened_yet_can_be_killed_and_does_not_run_on() {
    let home = temp();
    let (system, session) = open(&home).await;
    let program = home.path().join("program");
    std::fs::write(&program, "#!/bin/sh\nexec sleep 300\n").unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let lease = stall(&program);

    let started = session.run(JobSpec::argv([&program]).cwd(&home), Wait::secs(0)).await.unwrap();
    assert_eq!((started.job.status, started.job.pid), (Status::Running, None));
    assert_eq!(started.reason, Some(Reason::Deadline));
    let is_in_home = |pid: &u32| {
        std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == home.path())
    };
    let child = Process::of(until("the child waits for its program", || {
        let entries = std::fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_in_home)
    }));
    let killed = session.kill(started.job.id, Kill::default()).await.unwrap().job;
    assert_eq!((killed.status, killed.pid), (Status::Killed, None));

    drop(lease);
    until("the child has been ended", || (!child.is_alive()).then_some(()));
    system.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_starting_is_running_or_not_found_and_never_lost() {
    let home = temp();
    let (_system, session) = open(&home).await;
    for number in 0..150 {
        let name = format!("job-{number}");
        let spec = JobSpec::argv(["sleep", "300"]).name(&name);
        let (started, first_seen) =
            tokio::join!(session.start(spec), first_status(&session, &name));
        assert_eq!(first_seen, Status::Running);
        started.unwrap().cancel().await.unwrap();
    }
}

/// The first of a batch has its record long before the last has an id, and only then gets its row.
#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_being_queued_is_never_lost() {
    let home = temp();
    let (_system, session) = open(&home).await;
    let specs =
        (0..500).map(|number| JobSpec::argv(["sleep", "300"]).name(format!("job-{number}")));
    let batch = session.run_all(specs, Some(1), Wait::secs(0));
    let (batch, first_seen) = tokio::join!(batch, first_status(&session, "job-1"));
    batch.unwrap();
    assert_eq!(first_seen, Status::Queued);
    session.close().await.unwrap();
}

async fn first_status(session: &jobwarden::Session, name: &str) -> Status {
    loop {
        match session.status(name).await {
            Err(error) if error.kind == ErrorKind::NotFound => {}
            found => break found.unwrap().status,
        }
    }
}

#[cfg(feature = "cli")]
#[test]
fn an_mcp_server_exits_while_a_record_cannot_be_opened() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use serde_json::{Value, json};

    let home = temp();
    let mut command = Command::new(env!("CARGO_BIN_EXE_jobwarden"));
    command.arg("--home").arg(home.path()).arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let process = Process::of(server.id());
    let mut requests = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |id: u32, method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(requests, "{request}").unwrap();
        serde_json::from_str::<Value>(&answers.next().unwrap().unwrap()).unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    ask(1, "initialize", hello);
    let arguments = json!({"command": "exec sleep 300", "wait_ms": 0});
    let answer = ask(2, "tools/call", json!({"name": "job_start", "arguments": arguments}));
    let job = Process::of(answer["result"]["structuredContent"]["pid"].as_u64().unwrap() as u32);

    let record = home.path().join("jobs/0/j1.record");
    until("the record is there", || record.metadata().ok().filter(|file| file.len() > 0));
    let (_lease, size_before) = (stall(&record), size(&record));
    drop(requests);
    process.signal(rustix::process::Signal::TERM);
    until("the server has exited", || server.try_wait().unwrap());
    assert_eq!((job.is_alive(), size(&record)), (false, size_before));
}
