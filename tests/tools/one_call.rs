//! The everyday cases, each of which takes a single call.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::agent::{Agent, assert_has, assert_shows, text};

#[tokio::test]
async fn a_short_command_is_one_call() {
    let result = Agent::new().await.run("echo out; echo err >&2; exit 3").await;
    let expected =
        json!({"status": "exited", "exit_code": 3, "reason": "exit", "output": "out\nerr\n"});
    assert_has(&result, expected);
}

#[tokio::test]
async fn a_server_until_it_is_ready_is_one_call() {
    let agent = Agent::new().await;
    // The test's own socket keeps the number from being given to anyone else.
    let other_loopback = if cfg!(target_os = "macos") { "[::1]:0" } else { "127.0.0.2:0" };
    let reserved = TcpListener::bind(other_loopback).unwrap();
    let port = reserved.local_addr().unwrap().port();
    let argv = [env!("CARGO_BIN_EXE_misbehave"), "listen", "v4", &port.to_string(), "sleep"];
    let ready = agent.patient("job_start", json!({"argv": argv, "until_port": port})).await;
    assert_has(&ready, json!({"status": "running", "reason": "port"}));
    TcpStream::connect(("127.0.0.1", port)).unwrap();

    let command = "echo starting; echo 'ready in 3 ms'; sleep 300";
    let ready = agent.patient("job_start", json!({"command": command, "until": "^ready"})).await;
    assert_has(&ready, json!({"status": "running", "reason": "pattern", "match": "ready in 3 ms"}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn a_noisy_failing_build_to_its_cause_is_one_call() {
    let agent = Agent::new().await;
    std::fs::write(agent.path("main.rs"), "fn main() { let total: u32 = \"seven\"; }").unwrap();
    let command = format!(
        "seq -f 'Compiling unit %g' 20000; rustc --color always --out-dir '{0}' '{0}/main.rs'; code=$?
         seq -f 'Cleaning unit %g' 20000; exit $code",
        agent.path("").display()
    );
    let result = agent.run(&command).await;
    assert_has(&result, json!({"exit_code": 1}));
    for part in
        ["Compiling unit 1\n", "error[E0308]: mismatched types", "main.rs:1:", "unit 20000\n"]
    {
        assert_shows(&result, "output", part);
    }
    assert!(text(&result["output"]).len() <= 8000 && result["omitted"].is_object());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_first_of_three_parallel_runs_to_end_is_one_call() {
    let agent = Agent::new().await;
    let jobs = [
        agent.gated("echo unit passed").await,
        agent.gated("echo lint failed; exit 1").await,
        agent.gated("echo docs passed").await,
    ];
    let (first, ()) =
        tokio::join!(agent.patient("job_wait", json!({"jobs": jobs})), agent.open_gate(&jobs[1]));
    assert_has(&first, json!({"job": jobs[1], "exit_code": 1, "output": "lint failed\n"}));
    let (next, ()) = tokio::join!(agent.patient("job_wait", json!({})), agent.open_gate(&jobs[2]));
    assert_has(&next, json!({"job": jobs[2], "output": "docs passed\n"}));
}
