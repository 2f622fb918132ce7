//! A session whose server is of another release, and so greets with another version.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use jobwarden::{Config, ErrorKind, JobSpec, JobSystem, Link, Session};
use jobwarden_core::protocol::VERSION;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::site::{self, PROGRAM, Site, assert_says, finish, is_alive, long, until};
use crate::wire::greeting;

const SITE_VARIABLE: &str = "STAND_IN_SITE";
/// More than a list shows of the jobs that have ended.
const ENDED_JOBS: usize = 12;

/// The process behind [`StandIn`]: a real host of real jobs, whose socket only greets.
#[tokio::test]
#[ignore = "the other tests of this file run it as their server"]
async fn stand_in_server() {
    let Some(dir) = std::env::var_os(SITE_VARIABLE) else { return };
    std::env::set_current_dir(dir).unwrap();
    let mut term = signal(SignalKind::terminate()).unwrap();
    let system = JobSystem::open(Config::at("home")).await.unwrap();
    let session = system.session("s").await.unwrap();
    // The handler is slow, so that a follower reads the record between the signal and the end.
    let web = "trap 'sleep 0.3; echo closing; exit' TERM; echo up; \
               until [ -e more ]; do sleep 0.05; done; echo more; while :; do sleep 0.05; done";
    let web = session.start(JobSpec::shell(web).name("web")).await.unwrap();
    web.wait(long().until("up")).await.unwrap();
    session.start(JobSpec::shell("true").name("next").after("web")).await.unwrap();
    for _ in 0..ENDED_JOBS {
        session.run("echo done", long()).await.unwrap();
    }
    let socket = UnixListener::bind("home/sessions/s/socket").unwrap();
    println!("listening");
    loop {
        tokio::select! {
            client = socket.accept() => {
                let _ = client.unwrap().0.write_all(&greeting(VERSION + 1)).await;
            }
            _ = term.recv() => break,
        }
    }
    drop(socket);
    system.shutdown().await;
}

/// A server of the session `s`, with the running job `web`, the queued job `next`, and ended ones.
struct StandIn {
    process: Child,
    site: Site,
}

impl StandIn {
    fn start(program_name: &str) -> Self {
        let site = Site::new();
        let program = site.path(program_name);
        std::os::unix::fs::symlink(std::env::current_exe().unwrap(), &program).unwrap();
        let mut command = Command::new(program);
        command.args(["--exact", "upgrade::stand_in_server", "--ignored", "--nocapture"]);
        command.env(SITE_VARIABLE, site.dir.path()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("listening")));
        Self { process, site }
    }

    fn command(&self, args: &[&str]) -> Command {
        self.site.command(args)
    }

    /// The stdout of a command that must succeed.
    async fn stdout(&self, args: &[&str]) -> String {
        let output = finish(self.command(args)).await;
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The stderr of a command that must fail.
    async fn refusal(&self, args: &[&str]) -> String {
        let output = finish(self.command(args)).await;
        assert_eq!(output.status.code(), Some(125), "{args:?}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    async fn status(&self, job: &str) -> Value {
        serde_json::from_str(&self.stdout(&["status", "--json", job]).await).unwrap()
    }

    async fn assert_untouched(&mut self) {
        let web = self.status("j1").await;
        assert_eq!(web["status"], "running");
        assert!(is_alive(web["pid"].as_i64().unwrap() as i32));
        assert!(self.process.try_wait().unwrap().is_none());
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            site::signal(self.process.id() as i32, rustix::process::Signal::TERM);
            self.process.wait().unwrap();
        }
    }
}

#[tokio::test]
async fn calls_fail_with_the_servers_pid_and_the_way_out_and_end_no_job() {
    let mut server = StandIn::start("jobwarden");
    let pid = format!("pid {}", server.process.id());
    let words = [&pid, "Its jobs run on", "jobwarden stop --session s"];
    let link = Link::launching(PROGRAM);
    let error = Session::connect("s", link, &server.site.config).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unsupported);
    assert_says(error, &words);
    for call in [
        &["start", "--session", "s", "true"][..],
        &["start", "--session", "s", "--via", "env", "true"],
        &["kill", "j1"],
        &["wait", "web"],
        &["send", "j1", "--signal", "TERM"],
        &["restart", "j1"],
    ] {
        assert_says(server.refusal(call).await, &words);
    }
    server.stdout(&["clean", "--all"]).await;
    server.assert_untouched().await;
}

#[tokio::test]
async fn ls_reads_the_session_from_the_disk_and_calls_no_live_job_lost() {
    let mut server = StandIn::start("jobwarden");
    for scope in [&[][..], &["--session", "s"], &["--all"], &["--via", "env"]] {
        let listed = server.stdout(&[&["ls", "--json"], scope].concat()).await;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        let statuses: Vec<_> =
            listed["jobs"].as_array().unwrap().iter().map(|job| &job["status"]).collect();
        assert_eq!(statuses[..2], ["running", "queued"], "{scope:?}");
        let ended = if scope == ["--all"] { ENDED_JOBS } else { 10 };
        assert_eq!(statuses[2..], vec!["exited"; ended], "{scope:?}");
    }
    let note = String::from_utf8(finish(server.command(&["ls"])).await.stderr).unwrap();
    assert_says(note, &["cannot be read", &format!("pid {}", server.process.id())]);
    server.assert_untouched().await;
}

#[tokio::test]
async fn logs_reads_and_follows_a_running_job_from_the_disk() {
    let server = StandIn::start("jobwarden");
    until("it is on the disk", async || server.stdout(&["logs", "web"]).await == "up\n").await;
    assert_eq!(server.stdout(&["logs", "--grep", "up", "j1"]).await, "1: up\n");
    assert_eq!(server.stdout(&["logs", "--via", "env", "j3"]).await, "done\n");

    let mut follower =
        server.command(&["logs", "-f", "j1"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "up");
    server.site.open("more");
    assert_eq!(lines.next().unwrap(), "more");
    server.stdout(&["stop", "--session", "s"]).await;
    assert_eq!(lines.last().unwrap(), "closing");
    assert!(follower.wait().unwrap().success());
}

#[tokio::test]
async fn stop_closes_the_session_in_order_and_the_next_start_gets_a_new_server() {
    for scope in [&["--session", "s"][..], &["--all"], &["--session", "s", "--via", "env"]] {
        let mut server = StandIn::start("jobwarden");
        assert_eq!(server.stdout(&[&["stop"], scope].concat()).await, "stopped s and 2 jobs\n");
        assert_eq!(server.status("j1").await["status"], "killed");
        assert!(server.stdout(&["logs", "j1"]).await.ends_with("closing\n"));
        assert!(server.process.wait().unwrap().success());
        assert_eq!(server.stdout(&["run", "--session", "s", "echo new"]).await, "new\n");
    }
}

#[tokio::test]
async fn stop_does_not_signal_a_program_that_only_embeds_jobwarden() {
    let mut server = StandIn::start("editor");
    let refusal = server.refusal(&["stop", "--all"]).await;
    assert_says(refusal, &["was not stopped", &format!("`kill {}`", server.process.id())]);
    server.assert_untouched().await;
}

#[tokio::test]
async fn stop_signals_nobody_when_the_process_on_the_socket_is_not_the_sessions_host() {
    let mut server = StandIn::start("jobwarden");
    std::fs::remove_file(server.site.socket("s")).unwrap();
    let socket = UnixListener::bind(server.site.socket("s")).unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = socket.accept().await {
            let _ = client.write_all(&greeting(VERSION + 1)).await;
        }
    });
    assert_says(server.refusal(&["stop", "--session", "s"]).await, &["cannot be identified"]);
    server.assert_untouched().await;
}
