//! Recovery signals nothing unless it is sure of the place, and of the death of the owner.
#![cfg(feature = "cli")]

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use jobwarden::{Config, ErrorKind, JobSystem, Status};
use rustix::process::Signal;
use serde_json::json;

use crate::host::{Host, SESSION, open, temp};
use crate::processes::{Family, MISBEHAVE, Process, script, stat_field, until};
use crate::recovery::rewrite;

const PROGRAM: &str = env!("CARGO_BIN_EXE_jobwarden");

fn jobwarden(home: impl AsRef<Path>, words: &str) {
    let mut command = Command::new(PROGRAM);
    command.arg("--home").arg(home.as_ref()).args(words.split(' ')).output().unwrap();
}

fn can_unshare() -> bool {
    let tried = Command::new("unshare").args(["--pid", "--fork", "--mount-proc", "true"]).output();
    let can = tried.is_ok_and(|tried| tried.status.success());
    if !can {
        crate::needs::skip_for_lack_of("root, to make a namespace");
    }
    can
}

#[test]
fn a_copy_with_the_same_inode_number_on_another_file_system_signals_nothing() {
    if !can_unshare() {
        return;
    }
    let dir = temp();
    let mounts = "mkdir a b && mount -t tmpfs a a && mount -t tmpfs b b && exec $0 host a";
    let mut command = Command::new("unshare");
    let mut host =
        Host::spawn(command.args(["--mount", "sh", "-c", mounts, MISBEHAVE]).current_dir(&dir));
    let job = host.start(script("exec $M sleep"));
    let process = Process::of(job.pid.unwrap());
    host.die_unwatched();

    let beside_the_job = |script: &str| {
        let mut command = Command::new("nsenter");
        command.args(["-t", &process.pid.to_string(), "--mount", "--wd", "sh", "-ec", script]);
        assert!(command.arg(PROGRAM).status().unwrap().success());
    };
    beside_the_job("cp -a a/. b; [ $(stat -c %i a) = $(stat -c %i b) ]; $0 --home b ls -aq");
    assert!(process.is_alive());
    beside_the_job("$0 --home a ls -aq");
    assert!(!process.is_alive());
}

#[test]
fn a_reader_in_another_pid_namespace_spares_a_stranger_and_keeps_the_record() {
    if !can_unshare() {
        return;
    }
    let home = temp();
    let mut host = Host::at(&home);
    let [forged, job] = [(); 2].map(|()| host.start(script("$M pid sleep")));
    let families = [&forged, &job].map(|job| Family::printed_by(job, 1));
    host.die_unwatched();

    let steps = "$0 setsid sleep & echo $! $(cut -d' ' -f22 /proc/$!/stat); read -r _
        $1 --home . ls --all >&2; $1 --home . clean --all >&2; kill -USR1 $!; wait $!; echo $?";
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "sh", "-c", steps, MISBEHAVE, PROGRAM]);
    let mut reader =
        command.current_dir(&home).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(reader.stdout.take().unwrap()).lines().map(Result::unwrap);
    let stranger = lines.next().unwrap();
    let (pid, start) = stranger.split_once(' ').unwrap();
    rewrite(home.path(), forged.id, |record| {
        record.info.pid = pid.parse().ok();
        record.trace.as_mut().unwrap().born = (start.parse().unwrap(), start.parse().unwrap());
    });
    reader.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(lines.next().unwrap(), (128 + Signal::USR1.as_raw()).to_string());
    reader.wait().unwrap();
    families.iter().for_each(Family::assert_whole);
    assert!(job.log_path.with_extension("record").exists());

    // The forged pid must not be tried in this namespace.
    rewrite(home.path(), forged.id, |record| record.info.pid = forged.pid);
    jobwarden(&home, "ls");
    families.iter().for_each(Family::assert_gone);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_reader_ends_the_job_of_a_living_server_whose_files_were_deleted() {
    let home = temp();
    let mut host = Host::at(&home);
    let job = host.start(script("$M pid sleep"));
    let family = Family::printed_by(&job, 1);
    let session = home.path().join("sessions").join(SESSION);

    std::fs::remove_file(session.join("lock")).unwrap();
    let system = JobSystem::open(Config::at(home.path())).await.unwrap();
    for refusal in [system.history(SESSION).await, system.session(SESSION).await] {
        let refusal = refusal.unwrap_err();
        assert_eq!(refusal.kind, ErrorKind::NameInUse);
        assert!(refusal.message.contains(&format!("process {}", host.pid())), "{refusal}");
    }
    jobwarden(&home, "clean --all");
    assert!(job.log_path.exists());

    for deleted in [&home.path().join("claims"), &session, home.path()] {
        std::fs::remove_dir_all(deleted).unwrap();
        open(&home).await.0.shutdown().await;
        family.assert_whole();
    }
    assert_eq!(host.kill(job.id).job.status, Status::Killed);
}

#[test]
fn any_use_of_the_home_ends_what_outlived_both_host_and_watchdog() {
    for command in ["ls", "stop --all", "doctor", "clean --all", "mcp", "run true"] {
        let home = temp();
        let mut host = Host::at(&home);
        let job = host.start(script("($M setsid pid sleep &); $M pid sleep"));
        let family = Family::printed_by(&job, 2);
        host.die_unwatched();
        family.assert_whole();
        if command == "mcp" {
            let mut server = mcp(home.path());
            family.await_end();
            server.stdin.take();
            server.wait().unwrap();
        } else {
            jobwarden(&home, command);
        }
        family.assert_gone();
    }
}

fn mcp(home: &Path) -> std::process::Child {
    let mut command = Command::new(PROGRAM);
    command.arg("--home").arg(home).arg("mcp");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_job_that_has_no_record_is_ended_too() {
    let home = temp();
    let mut host = Host::at(&home);
    let job = host.start(script("($M setsid pid sleep &); $M pid sleep"));
    let family = Family::printed_by(&job, 2);
    host.die_unwatched();
    std::fs::remove_file(job.log_path.with_extension("record")).unwrap();
    jobwarden(&home, "ls");
    family.assert_gone();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_leaves_in_a_hurry_gives_a_job_one_term_its_grace_and_a_true_record() {
    let (home, dir) = (temp(), temp());
    let mut server = mcp(home.path());
    let slow = "trap 'echo term >>notes; asked=1' TERM; echo $$ >pid
        until [ -n \"$asked\" ] && [ -e go ]; do sleep 0.02; done; echo finished >>notes";
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let arguments = json!({ "command": slow, "cwd": dir.path(), "wait_ms": 0 });
    let start = json!({ "name": "job_start", "arguments": arguments });
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    for (id, method, params) in [(1, "initialize", hello), (2, "tools/call", start)] {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
        answers.next().unwrap().unwrap();
    }
    let read = |name: &str| std::fs::read_to_string(dir.path().join(name)).unwrap_or_default();
    let job = Process::of(until("the job runs", || read("pid").trim().parse().ok()));
    let environment = std::fs::read_to_string(format!("/proc/{}/environ", job.pid)).unwrap();
    let watchdog = Process::watchdog(environment.split_once("JOBWARDEN_JOB=").unwrap().1);

    // What Claude Code does.
    let host = Process::of(server.id());
    for (signal, pause) in [(Signal::INT, 100), (Signal::TERM, 400), (Signal::KILL, 0)] {
        host.signal(signal);
        std::thread::sleep(std::time::Duration::from_millis(pause));
    }
    server.wait().unwrap();
    // The client's next server must not hurry the job either.
    jobwarden(&home, "ls");
    until("the watchdog has looked", || {
        stat_field(watchdog.pid, 11).filter(|faults| faults != "0")
    });
    std::thread::sleep(std::time::Duration::from_millis(300));
    std::fs::write(dir.path().join("go"), "").unwrap();
    job.await_end();
    assert_eq!(read("notes"), "term\nfinished\n");

    let system = JobSystem::open(Config::at(home.path())).await.unwrap();
    let name = system.session_names().await.unwrap().remove(0);
    let ended = system.history(name.as_str()).await.unwrap().status("j1").await.unwrap();
    assert_eq!(
        (ended.status, ended.detail.as_deref()),
        (Status::Killed, Some("its session closed"))
    );
    assert!(ended.ended_at.is_some());
}
