//! Against the sshd and the Slurm cluster that `cargo xtask remote` starts.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use jobwarden::{ErrorKind, Input, JobSpec, Link, Session, Status};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::broadcast;

use crate::site::*;

const SRUN: [&str; 3] = ["srun", "--unbuffered", "--exclusive"];

/// Keeps `--ignored` from reaching a real host or cluster that happens to answer to these names.
fn site() -> Site {
    assert!(std::env::var_os("XTASK_REMOTE").is_some(), "run this with `cargo xtask remote`");
    Site::new()
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Cut,
    Freeze,
}

/// An ssh link through a TCP relay, whose present connections can be made to fail.
async fn faulty_ssh() -> (Link, broadcast::Sender<Fault>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, faults) = (listener.local_addr().unwrap().port(), broadcast::Sender::new(4));
    let subscribe = faults.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut faults = subscribe.subscribe();
            let mut far = TcpStream::connect("127.0.0.1:2201").await.unwrap();
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    fault = faults.recv() => if let Ok(Fault::Freeze) = fault {
                        std::future::pending().await
                    },
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    });
    (Link::via(["ssh", "-p", &port.to_string(), "jobwarden-box"]), faults)
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_carries_any_text_and_every_byte_past_a_banner() {
    let site = site();
    let session = site.connect(Link::host("jobwarden-box")).await;
    assert_says(output_of(&session, "echo $SSH_CONNECTION").await, &["127.0.0.1 2201"]);
    let odd = "a 'b' \"c\" $(d) `e` \\ ; *";
    assert_eq!(
        session.run(JobSpec::argv(["printf", "%s", odd]), long()).await.unwrap().output(),
        odd
    );
    assert_echoes_every_byte(&session).await;
}

async fn assert_echoes_every_byte(session: &Session) {
    let bytes: Vec<u8> = (0..=255).chain(*b"\n~.").cycle().take(1 << 20).collect();
    let job = session.start(JobSpec::shell("cat").stdin()).await.unwrap();
    let end = job.send(Input::typed(bytes.clone()).eof(), long().max_bytes(0)).await.unwrap();
    let echo = job.read_raw(Default::default(), 1 << 20).await.unwrap().bytes();
    let first = echo.iter().zip(&bytes).position(|(got, sent)| got != sent);
    assert_eq!((echo.len(), first), (bytes.len(), None), "{end:?}");
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_that_is_cut_or_frozen_in_mid_job_loses_nothing() {
    for fault in [Fault::Cut, Fault::Freeze] {
        let (site, (link, faults)) = (site(), faulty_ssh().await);
        let session = site.connect(link.heartbeat(Duration::from_secs(1))).await;
        let script = format!("echo one; {}; echo two", site.gate("gate"));
        let job = session.run(script.as_str(), long().until("one")).await.unwrap().job.id;
        let waiting = in_flight(session.wait(job, long())).await;
        session.status(job).await.unwrap();
        faults.send(fault).unwrap();
        site.open("gate");
        let end = waiting.await.unwrap();
        assert_eq!((end.output(), end.job.status), ("two\n", Status::Exited), "{fault:?}");
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_that_fails_is_explained_in_its_own_words() {
    let site = site();
    let cases: [(&str, &[&str]); 3] = [
        ("jobwarden-stranger", &["Authorized use only", "Permission denied (publickey)"]),
        ("jobwarden-bare", &["not found", "install jobwarden"]),
        ("jobwarden-down", &["Connection refused"]),
    ];
    for (host, parts) in cases {
        assert_says(
            Session::connect("s", Link::host(host), &site.config).await.unwrap_err(),
            parts,
        );
    }
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_asks_a_person_for_a_passphrase_and_fails_plainly_in_the_background() {
    let site = site();
    let session = site.launch().await;
    let run =
        format!("{PROGRAM} --home {:?} run -n --host jobwarden-locked 'echo in'", site.config.home);
    let on_terminal = |script: &str| JobSpec::shell(script).pty(Default::default());
    let job = session.run(on_terminal(&run), long().until("passphrase")).await.unwrap().job.id;
    let end = session.send(job, Input::text("open sesame\n"), long()).await.unwrap();
    assert!(end.output().ends_with("in\n") && !end.output().contains("sesame"), "{}", end.output());

    let behind = session.run(on_terminal(&format!("set -m; {run} & wait")), long()).await.unwrap();
    assert_says(behind.output(), &["wants the terminal"]);
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_reaches_a_host_that_has_a_remote_command() {
    let site = site();
    let session = site.connect(Link::host("jobwarden-tmux")).await;
    assert_eq!(output_of(&session, "echo in").await, "in");
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn ssh_keeps_the_tunnel_of_a_lasting_master_when_the_link_closes() {
    let site = site();
    let ssh = async |args: &[&str]| {
        let mut ssh = Command::new("ssh");
        ssh.args(args).stdin(Stdio::null());
        finish(ssh).await
    };
    let wrapped = site.via("ssh jobwarden-behind \"$@\"; exit");
    for link in [Link::host("jobwarden-behind"), wrapped] {
        let session = Session::connect_new("own", link, &site.config).await.unwrap();
        let tunnel = output_of(&session, "echo $SSH_CONNECTION").await;
        // The proxy is in the process group that the link's command leads.
        let mut ps = Command::new("ps");
        ps.args(["-eo", "pgid=,args="]);
        let processes = String::from_utf8(finish(ps).await.stdout).unwrap();
        let proxy = processes.lines().find(|line| line.contains("ssh -W")).unwrap();
        let leader = proxy.split_whitespace().next().unwrap().parse().unwrap();
        let leader = rustix::process::Pid::from_raw(leader).unwrap();
        drop(session);
        let is_reaped = async || rustix::process::test_kill_process(leader).is_err();
        until("the link's command is reaped", is_reaped).await;

        let through =
            ssh(&["-oProxyCommand=false", "jobwarden-behind", "echo $SSH_CONNECTION"]).await;
        assert_says(String::from_utf8_lossy(&through.stdout), &[&tunnel]);
        assert!(ssh(&["-O", "exit", "jobwarden-behind"]).await.status.success());
        let proxy_is_gone = async || {
            let mut ps = Command::new("ps");
            ps.args(["-eo", "args="]);
            !String::from_utf8_lossy(&finish(ps).await.stdout).contains("ssh -W")
        };
        until("the tunnel ends with its master", proxy_is_gone).await;
    }
}

/// Each test of Slurm needs the whole cluster.
static CLUSTER: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn slurm_runs_one_far_end_inside_an_allocation_of_four_tasks() {
    let (site, _cluster) = (site(), CLUSTER.lock().await);
    let mut salloc = Command::new("salloc");
    salloc.args(["--ntasks=4", "--ntasks-per-node=2", PROGRAM, "--home"]).arg(&site.config.home);
    salloc.args(["run", "-n", "--via", "srun --unbuffered", "echo $SLURM_STEP_NUM_TASKS"]);
    salloc.stdin(Stdio::null());
    let output = finish(salloc).await;
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"1\n"[..]), "{output:?}");
}

async fn queue(state: &str) -> String {
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--format=%i", "--states", state]);
    String::from_utf8(finish(squeue).await.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn slurm_places_sessions_on_nodes_queues_the_next_and_ends_their_jobs() {
    let (site, _cluster) = (site(), CLUSTER.lock().await);
    let place = async || Session::connect_new("own", Link::via(SRUN), &site.config).await.unwrap();
    let (first, second) = (place().await, place().await);
    let node = async |session| output_of(session, "echo $SLURMD_NODENAME").await;
    let mut nodes = [node(&first).await, node(&second).await];
    nodes.sort();
    assert_eq!(nodes, ["n1", "n2"]);
    assert_echoes_every_byte(&first).await;

    let agent = site.launch().await;
    let home = site.config.home.to_str().unwrap();
    let mcp = JobSpec::argv([PROGRAM, "--home", home, "mcp", "--via", &SRUN.join(" ")]).stdin();
    let mcp = agent.start(mcp).await.unwrap();
    let ask = async |id: u32, method: &str, params: Value| -> Value {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let answered = long().until(format!("\"id\":{id},\"(result|error)"));
        let report = mcp.send(Input::text(format!("{request}\n")), answered).await.unwrap();
        serde_json::from_str(report.output()).unwrap_or_else(|_| panic!("{}", report.output()))
    };
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    assert!(ask(1, "initialize", hello).await["result"]["serverInfo"].is_object());
    let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    mcp.send(Input::text(format!("{ready}\n")), jobwarden::Wait::secs(1)).await.unwrap();
    until("the agent's session is queued", async || !queue("pending").await.is_empty()).await;

    let script = concat!(env!("CARGO_BIN_EXE_misbehave"), " setsid sleep & echo $!.; wait");
    let job = first.start(script).await.unwrap();
    let daemon = job.wait(long().until(r"\.")).await.unwrap();
    let mut scancel = Command::new("scancel");
    scancel.arg(output_of(&first, "echo $SLURM_JOB_ID").await);
    assert!(finish(scancel).await.status.success());
    gone(daemon.output().trim_end_matches(['.', '\n']).parse().unwrap()).await;

    let arguments = json!({"command": "echo $SLURMD_NODENAME; sleep 600", "until": "n[12]"});
    let started = ask(2, "tools/call", json!({"name": "job_start", "arguments": arguments})).await;
    let started = &started["result"]["structuredContent"];
    assert_eq!(started["reason"], "pattern", "{started}");
    mcp.send(Input::default().eof(), long()).await.unwrap();
    gone(started["pid"].as_i64().unwrap() as i32).await;
    drop(second);
    until("every allocation ends", async || queue("pending,running").await.is_empty()).await;
}

#[tokio::test]
#[ignore = "needs cargo xtask remote"]
async fn neither_side_talks_to_another_user() {
    const NOBODY: u32 = 65534;
    let site = site();
    std::os::unix::fs::chown(site.dir.path(), Some(NOBODY), None).unwrap();
    // The build directory may be closed to that user.
    let program = site.path("jobwarden");
    assert!(Command::new("cp").arg(PROGRAM).arg(&program).status().unwrap().success());
    let mut server = Command::new(program);
    server.args(["serve", "--session", "s", "--home"]).arg(&site.config.home);
    let mut server = server.uid(NOBODY).gid(NOBODY).stderr(Stdio::null()).spawn().unwrap();
    until("it listens", async || UnixStream::connect(site.socket("s")).await.is_ok()).await;

    // File modes do not stop root, so only the check of the peer can.
    let error = Session::connect("s", Link::socket(), &site.config).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Denied);
    let mut raw = UnixStream::connect(site.socket("s")).await.unwrap();
    assert_eq!(raw.read(&mut [0; 16]).await.unwrap(), 0);
    drop(site);
    server.wait().unwrap();
}
