//! A real `jobwarden mcp` process.

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::agent::{PATIENCE_MS, assert_has, assert_shows, eventually};
use crate::client::{Client, Server, program};

async fn connect(flags: &[&str]) -> (Client, Server, TempDir) {
    let home = tempdir().unwrap();
    let (mut client, server) = Client::of_program(home.path(), flags);
    assert_eq!(client.initialize("2025-06-18").await["serverInfo"]["name"], "jobwarden");
    (client, server, home)
}

/// A start that stays in flight.
fn sleeper(name: &str) -> Value {
    // Windows has no `exec`.
    let command = if cfg!(windows) { "echo up; sleep 300" } else { "echo up; exec sleep 300" };
    json!({"command": command, "name": name, "wait_ms": 55_000})
}

fn is_alive(record: &Value) -> bool {
    crate::state::state(record["pid"].as_u64().unwrap() as u32).is_some()
}

#[tokio::test]
async fn a_client_with_no_handshake_lists_annotated_tools_and_calls_one() {
    let home = tempdir().unwrap();
    let (mut client, _server) = Client::of_program(home.path(), &[]);
    let list = client.request("tools/list", json!({})).await["result"].take();
    let tools = list["tools"].as_array().unwrap();
    let read_only: Vec<_> = tools.iter().map(|tool| &tool["annotations"]["readOnlyHint"]).collect();
    assert_eq!(read_only, [false, true, true, false, false, true]);

    let start = json!({"command": "echo hi; exit 1", "wait_ms": PATIENCE_MS});
    let result =
        client.request("tools/call", json!({"name": "job_start", "arguments": start})).await;
    assert_eq!(result["result"]["isError"], false);
    assert_has(&result["result"]["structuredContent"], json!({"output": "hi\n", "exit_code": 1}));
    assert_shows(&result["result"]["content"][0], "text", "output:\nhi\n");
}

#[tokio::test]
async fn a_wait_holds_up_no_other_call() {
    let (mut client, _server, _home) = connect(&[]).await;
    let start = client.begin("job_start", sleeper("nap")).await;
    client.once_written("nap").await;
    let wait = client.begin("job_wait", json!({"job": "nap", "wait_ms": PATIENCE_MS})).await;
    assert_eq!(client.call("job_kill", json!({"job": "nap"})).await["status"], "killed");
    for id in [start, wait] {
        assert_has(&client.fields(id).await, json!({"status": "killed", "reason": "exit"}));
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_long_wait_reports_progress_if_asked_and_consumes_nothing_if_cancelled() {
    let (mut client, _server, _home) = connect(&[]).await;
    let start = json!({"command": "read; echo kept; sleep 300", "stdin": true, "name": "nap"});
    client.call("job_start", start).await;
    let unasked =
        client.begin("job_send", json!({"job": "nap", "text": "\n", "wait_ms": 50_000})).await;
    client.once_written("nap").await;
    let wait = json!({"job": "nap", "wait_ms": 50_000});
    let params = json!({"name": "job_wait", "arguments": wait, "_meta": {"progressToken": "p"}});
    let asked = client.ask("tools/call", params).await;
    let (first, second) = (client.next(|_| true).await, client.next(|_| true).await);
    for notice in [&first, &second] {
        assert_eq!(notice["method"], "notifications/progress");
        assert_eq!(notice["params"]["progressToken"], "p");
    }
    assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());

    for id in [unasked, asked] {
        client.notify("notifications/cancelled", json!({"requestId": id})).await;
    }
    let read = client.call("job_read", json!({"job": "nap"})).await;
    assert_has(&read, json!({"status": "running", "output": "kept\n"}));
    client.call("job_kill", json!({"job": "nap"})).await;
    client.request("ping", json!({})).await;
    assert!(
        client.unclaimed.iter().all(|message| message["id"].is_null()),
        "{:?}",
        client.unclaimed
    );
}

#[tokio::test]
async fn a_start_that_the_client_cancels_ends_its_job() {
    let (mut client, _server, _home) = connect(&[]).await;
    let start = client.begin("job_start", sleeper("nap")).await;
    client.once_written("nap").await;
    client.notify("notifications/cancelled", json!({"requestId": start})).await;
    let ended = client.call("job_wait", json!({"job": "nap"})).await;
    assert_has(&ended, json!({"status": "killed", "detail": "cancelled", "output": "up\n"}));
}

#[tokio::test]
async fn a_wait_past_what_clients_put_up_with_is_cut_and_says_so() {
    let (mut client, _server, _home) = connect(&[]).await;
    let result = client.call("job_start", json!({"command": "true", "wait_ms": 600_000})).await;
    assert_shows(&result, "detail", "55000 ms");
}

#[tokio::test]
async fn a_client_that_goes_takes_its_jobs_even_with_waits_in_flight() {
    let (mut client, mut server, _home) = connect(&[]).await;
    client.begin("job_start", sleeper("nap")).await;
    let record = client.once_written("nap").await;
    client.begin("job_wait", json!({"job": "nap", "wait_ms": 55_000})).await;
    drop(client);
    assert!(server.exit().await.success());
    assert!(!is_alive(&record));
}

#[tokio::test]
async fn a_server_that_is_killed_takes_its_jobs() {
    let (mut client, server, _home) = connect(&[]).await;
    client.begin("job_start", sleeper("nap")).await;
    let record = client.once_written("nap").await;
    drop(server);
    eventually("the job ends", async || !is_alive(&record)).await;
}

#[tokio::test]
async fn a_detached_session_keeps_a_job_whose_start_was_in_flight_when_the_client_went() {
    struct Stop(TempDir);
    impl Drop for Stop {
        fn drop(&mut self) {
            let _ = program(self.0.path()).args(["stop", "--session", "kept"]).output();
        }
    }
    let (mut client, mut server, home) = connect(&["--session", "kept"]).await;
    let home = Stop(home);
    client.begin("job_start", sleeper("nap")).await;
    client.once_written("nap").await;
    drop(client);
    assert!(server.exit().await.success());

    let (mut client, _server) = Client::of_program(home.0.path(), &["--session", "kept"]);
    let killed =
        client.call("job_kill", json!({"job": "nap", "reason": "by the second client"})).await;
    assert_shows(&killed, "detail", "by the second client");
    assert_eq!(killed["output"], "up\n");
}

#[tokio::test]
async fn a_home_that_cannot_be_made_is_the_error_of_each_call() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut client, _server) = Client::of_program(&file.path().join("home"), &[]);
    client.initialize("2025-06-18").await;
    let error = client.call("job_start", json!({"command": "true"})).await;
    assert_eq!(error["error"], "storage");
    assert_shows(&error, "message", file.path().to_str().unwrap());
}
