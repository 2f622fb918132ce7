//! The detached server: its start, its end, and its death.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use jobwarden::{ErrorKind, JobSpec, JobSystem, Kill, Link, Read, Session, Status};
use rustix::process::Signal;

use crate::site::*;

#[tokio::test]
async fn twenty_racing_clients_start_one_server() {
    let site = Site::new();
    let (program, launches) = (site.path("counted"), site.path("launches"));
    // Written by a shell: a file that this process had open could be busy when it is run.
    let write = format!(
        "printf '#!/bin/sh\\necho >> %s\\nexec %s \"$@\"' {launches:?} {PROGRAM:?} > $0; chmod +x $0"
    );
    assert!(Command::new("sh").args(["-c", &write]).arg(&program).status().unwrap().success());

    let race = async |_| server_pid(&site.connect(Link::launching(&program)).await).await;
    let servers = futures_util::future::join_all((0..20).map(race)).await;
    assert!(servers.iter().all(|pid| *pid == servers[0]), "{servers:?}");
    assert_eq!(std::fs::read_to_string(launches).unwrap(), "\n");
}

#[tokio::test]
async fn a_server_outlives_the_job_that_launched_it() {
    let (site, outer) = (Site::new(), Site::new());
    let system = JobSystem::open(outer.config.clone()).await.unwrap();
    let home = site.config.home.to_str().unwrap();
    let inner = [PROGRAM, "--home", home, "--session", "s", "run", "echo $PPID.; sleep 600"];
    let session = system.session("outer").await.unwrap();
    let started = session.run(JobSpec::argv(inner), long().until(r"\d\.")).await.unwrap();
    let server: i32 = started.output().trim_end_matches(['.', '\n']).parse().unwrap();
    session.kill(started.job.id, Kill::default()).await.unwrap();
    system.shutdown().await;

    assert_eq!(server_pid(&site.connect(Link::socket()).await).await, server);
    if cfg!(not(target_os = "linux")) {
        return;
    }
    let link = |name| std::fs::read_link(format!("/proc/{server}/{name}")).unwrap();
    assert_eq!([link("cwd"), link("fd/0")], ["/", "/dev/null"].map(std::path::PathBuf::from));
    assert!(link("fd/1").ends_with("server.log") && link("fd/2").ends_with("server.log"));
}

#[tokio::test]
async fn each_job_gets_its_own_clients_directory_environment_and_umask() {
    let site = Site::new();
    for (name, umask) in [("first", "0027"), ("second", "0002")] {
        std::fs::create_dir(site.path(name)).unwrap();
        let mut client = Command::new("sh");
        client.args(["-c", &format!("umask {umask}; exec \"$@\""), "sh", PROGRAM, "--home"]);
        client.args([
            "../home",
            "--session",
            "s",
            "run",
            "-n",
            "pwd -P; echo $first$second; umask",
        ]);
        client.current_dir(site.path(name)).env(name, name);
        let expected =
            format!("{}\n{name}\n{umask}\n", site.path(name).canonicalize().unwrap().display());
        assert_eq!(String::from_utf8(finish(client).await.stdout).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_long_odd_home_holds_a_private_socket() {
    // The file system of macOS takes only UTF-8.
    let not_ascii: &[u8] = if cfg!(target_os = "macos") { "é".as_bytes() } else { b"\xff" };
    let odd = [b"a b'\"$(x)\n".as_slice(), not_ascii, &[b'x'; 200]].concat();
    let site = Site::with_home(OsStr::from_bytes(&odd));
    let session = site.launch().await;
    let server = server_pid(&session).await;
    let socket = site.socket("s");
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&socket), mode(socket.parent().unwrap())), (0o600, 0o700));
    session.close().await.unwrap();
    gone(server).await;
    assert!(!socket.exists());
}

#[tokio::test]
async fn the_server_has_the_launchers_limits() {
    let mut site = Site::new();
    site.config.max_jobs = 1;
    let session = site.launch().await;
    session.start("sleep 600").await.unwrap();
    assert_eq!(session.start("true").await.unwrap_err().kind, ErrorKind::Limit);
}

#[tokio::test]
async fn a_servers_start_up_error_reaches_the_client() {
    let site = Site::new();
    std::fs::create_dir(&site.config.home).unwrap();
    std::fs::write(site.config.home.join("format"), "999").unwrap();
    let error = Session::connect("s", Link::launching(PROGRAM), &site.config).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Storage);
    assert_says(error, &["store format \"999\""]);

    let missing = Link::launching(site.path("absent"));
    let error = Session::connect("s", missing, &site.config).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::SpawnFailed);
    assert_says(error, &["absent", "not found"]);
}

#[tokio::test]
async fn a_dead_server_is_reported_and_replaced_and_its_jobs_are_lost() {
    let site = Site::new();
    let session = site.launch().await;
    let (server, job) = (server_pid(&session).await, session.start("sleep 600").await.unwrap());
    let pid = job.status().await.unwrap().pid.unwrap();
    let waiting = in_flight(job.wait(long())).await;
    signal(server, Signal::KILL);
    assert_says(waiting.await.unwrap_err(), &["has gone", "starts a new one"]);

    let report = job.read(Read::new_output()).await.unwrap();
    assert_eq!(report.job.status, Status::Lost);
    assert_says(report.notes.join(" "), &["this is a new one"]);
    assert!(!is_alive(pid as i32));
    assert_ne!(server_pid(&session).await, server);
}

#[tokio::test]
async fn a_server_exits_when_it_has_neither_job_nor_client() {
    let site = Site::new();
    let mut launcher = site.command(&["--session", "s", "run", "cat"]);
    launcher.env("JOBWARDEN_IDLE", "2s").stdin(Stdio::piped());
    let mut launcher = launcher.spawn().unwrap();
    until("it listens", async || site.socket("s").exists()).await;
    let session = site.connect(Link::socket()).await;
    let server = server_pid(&session).await;
    let job = session.start("sleep 4").await.unwrap().id();
    drop((session, launcher.stdin.take()));
    launcher.wait().unwrap();

    gone(server).await;
    let history = site.connect(Link::socket().or_history()).await;
    assert_eq!(history.status(job).await.unwrap().status, Status::Exited);
    assert!(!site.socket("s").exists());
}

#[tokio::test]
async fn a_signalled_server_ends_its_jobs_and_answers_their_waiters() {
    for ending in [Signal::TERM, Signal::INT] {
        let site = Site::new();
        let mut server = site.command(&["--session", "s", "serve"]);
        let mut server = server.stderr(Stdio::null()).spawn().unwrap();
        let connect = async || Session::connect("s", Link::socket(), &site.config).await.is_ok();
        until("it listens", connect).await;
        let second = finish(site.command(&["--session", "s", "serve"])).await;
        assert_says(String::from_utf8_lossy(&second.stderr), &["already being served"]);

        let job = site.connect(Link::socket()).await.start("sleep 600").await.unwrap();
        let waiting = in_flight(job.wait(long())).await;
        job.status().await.unwrap();
        signal(server.id() as i32, ending);
        assert_eq!(waiting.await.unwrap().job.status, Status::Killed);
        assert!(server.wait().unwrap().success());
        assert!(!site.socket("s").exists());
    }
}

#[tokio::test]
async fn a_client_that_closed_its_session_does_not_launch_it_again() {
    let site = Site::new();
    let (closer, other) = (site.launch().await, site.launch().await);
    let server = server_pid(&closer).await;
    closer.close().await.unwrap();
    gone(server).await;
    assert_eq!(closer.start("true").await.unwrap_err().kind, ErrorKind::NotRunning);
    assert_ne!(server_pid(&other).await, server);
}
