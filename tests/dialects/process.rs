use std::time::Duration;

use jobwarden::tools::ToolSet;
use jobwarden::{Command, EnvPolicy, Signal};
use serde_json::{Value, json};

use crate::host::{DAEMON, Host, eventually, is_alive, names, signatures, string};

async fn spawn(host: &Host, command: &str) -> Value {
    let call = json!({"action": "spawn", "command": command, "timeout": 0});
    host.json("process", call).await["data"]["session_id"].clone()
}

/// The `data` of an action on a job.
async fn act(host: &Host, action: &str, id: &Value, mut call: Value) -> Value {
    (call["action"], call["session_id"]) = (action.into(), id.clone());
    let result = host.json("process", call).await;
    assert_eq!(names(&result), "success message data");
    assert_eq!((&result["success"], &result["data"]["session_id"]), (&json!(true), id));
    result["data"].clone()
}

async fn read(host: &Host, id: &Value) -> Value {
    act(host, "read", id, json!({})).await
}

async fn failure(host: &Host, call: Value) -> String {
    let result = host.call("process", call).await.structured;
    assert_eq!(names(&result), "success message data");
    assert_eq!(result["success"], false);
    string(&result["message"]).to_owned()
}

#[test]
fn there_is_one_tool() {
    let expected = ["process(action command timeout session_id input key signal)"];
    assert_eq!(signatures(&ToolSet::process()), expected);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_spawn_runs_sh_with_stdin_and_scrub_under_a_slug() {
    let host = Host::new("process").await;
    let result = host.json("process", json!({"action": "spawn", "command": "echo $$; cat"})).await;
    let pid = host.printed_pid().await;
    assert_eq!(result["data"], json!({"session_id": "calm-otter", "pid": pid}));
    let spec = host.spec();
    assert!(matches!(spec.command, Command::Sh(_)) && spec.stdin);
    assert_eq!(spec.env_policy, EnvPolicy::Scrub);
}

#[tokio::test]
async fn a_spawn_waits_200_ms_and_its_message_has_the_output_so_far() {
    let host = Host::new("process").await;
    let began = std::time::Instant::now();
    let call = json!({"action": "spawn", "command": "echo ready; cat"});
    let result = host.json("process", call).await;
    assert!(began.elapsed() >= Duration::from_millis(200));
    // On a loaded machine the shell may need longer than that, so the log says what was due.
    host.written(6).await;
    let job = host.session.job(host.newest().await.id).await.unwrap();
    let arrived = job.read_raw(jobwarden::Cursor::START, 6).await.unwrap().chunks[0].time;
    let was_due = (arrived - host.newest().await.started_at).num_milliseconds() < 100;
    let message = string(&result["message"]);
    assert!(message == "started calm-otter: running\nready\n" || !was_due, "{message}");
}

#[tokio::test]
async fn the_timeout_is_30_s_by_default_none_at_zero_and_300_s_at_most() {
    let host = Host::new("process").await;
    for (asked, seconds) in [(None, 30), (Some(0), 0), (Some(999_999), 300)] {
        host.json("process", json!({"action": "spawn", "command": "true", "timeout": asked})).await;
        assert_eq!(host.spec().timeout, Some(Duration::from_secs(seconds)));
    }
    let call = json!({"action": "spawn", "command": "sleep 300", "timeout": 20});
    let id = host.json("process", call).await["data"]["session_id"].clone();
    host.ended().await;
    let result = host.json("process", json!({"action": "read", "session_id": id})).await;
    assert_eq!(result["data"]["status"], "killed");
    assert!(string(&result["message"]).contains("timed out after 20 ms"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_read_of_a_running_job_gives_what_is_new_on_each_stream() {
    let host = Host::new("process").await;
    let id = spawn(&host, "echo é; echo oops >&2; cat").await;
    host.written(8).await;
    let expected = json!({
        "session_id": id, "status": "running", "pid": host.newest().await.pid,
        "stdout": "é\n", "stderr": "oops\n", "total_output_chars": 7, "truncated": false,
    });
    assert_eq!(read(&host, &id).await, expected);
    let written = act(&host, "write", &id, json!({"input": "€\n"})).await;
    assert_eq!(written, json!({"session_id": id, "bytes_written": 4}));
    host.written(12).await;
    let data = read(&host, &id).await;
    let new = ["stdout", "stderr", "total_output_chars"].map(|name| &data[name]);
    assert_eq!(json!(new), json!(["€\n", "", 9]));
}

#[tokio::test]
async fn a_read_of_an_ended_job_gives_its_tail_even_after_a_restart() {
    let mut host = Host::new("process").await;
    for (code, status) in [(0, "completed"), (3, "failed")] {
        let id = spawn(&host, &format!("echo hi >&2; exit {code}")).await;
        host.ended().await;
        let expected = json!({
            "session_id": id, "status": status, "exit_code": code, "exit_signal": null,
            "output": "hi\n", "total_output_chars": 3, "truncated": false,
        });
        assert_eq!(read(&host, &id).await, expected);
        host = host.restart().await;
        assert_eq!(read(&host, &id).await, expected);
    }
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn a_read_gives_at_most_the_newest_200_000_characters() {
    let host = Host::new("process").await;
    let id = spawn(&host, "yes é | head -n 150000; echo end; cat").await;
    host.written(450_004).await;
    for field in ["stdout", "output"] {
        let data = read(&host, &id).await;
        let text = string(&data[field]);
        assert_eq!(text.chars().count(), 200_000);
        assert!(text.ends_with("é\nend\n"));
        assert_eq!(json!([data["truncated"], data["total_output_chars"]]), json!([true, 300_004]));
        host.session.kill(host.newest().await.id, Default::default()).await.unwrap();
    }
    assert!(string(&read(&host.budget(100), &id).await["output"]).len() <= 100);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn keys_end_a_line_end_the_input_and_warn_when_they_are_not_keys() {
    let host = Host::new("process").await;
    let id = spawn(&host, "cat").await;
    for (key, warnings) in [("a", 0), ("Bogus", 1), ("enter", 0), ("Up", 1), ("Ctrl+D", 0)] {
        let data = act(&host, "send_key", &id, json!({"key": key})).await;
        assert_eq!((names(&data).as_str(), &data["key"]), ("key warnings session_id", &json!(key)));
        assert_eq!(data["warnings"].as_array().unwrap().len(), warnings, "{key}");
    }
    let job = host.ended().await;
    assert_eq!(std::fs::read_to_string(job.log_path).unwrap(), "aBogus\n\x1b[A");

    let id = spawn(&host, "exec sleep 300").await;
    act(&host, "send_key", &id, json!({"key": "Ctrl+C"})).await;
    assert_eq!(host.ended().await.signal(), Some(Signal::Int));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_write_that_the_job_does_not_take_says_how_much_it_did() {
    let cut = Some(Duration::from_millis(300));
    let host = Host::with("process", |config| config.max_wait = cut).await;
    let id = spawn(&host, "sleep 300").await;
    let call = json!({"action": "write", "session_id": id, "input": "x".repeat(4 << 20)});
    let result = host.call("process", call).await.structured;
    assert_eq!(result["success"], false);
    assert!(result["data"]["bytes_written"].as_u64().unwrap() < 4 << 20);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_returns_once_every_process_is_gone() {
    let host = Host::new("process").await;
    for (asked, signal) in [(None, "SIGTERM"), (Some("SIGKILL"), "SIGKILL")] {
        let id = spawn(&host, DAEMON).await;
        let daemon = host.printed_pid().await;
        let data = act(&host, "kill", &id, json!({"signal": asked})).await;
        assert_eq!(data, json!({"session_id": id, "signal": signal}));
        assert!(!is_alive(daemon));
        let data = read(&host, &id).await;
        let outcome = ["status", "exit_code", "exit_signal"].map(|name| &data[name]);
        assert_eq!(json!(outcome), json!(["killed", null, signal]));
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_with_a_signal_that_the_job_handles_is_only_delivered() {
    let host = Host::new("process").await;
    let id = spawn(&host, "trap 'echo reloaded' HUP; echo $$; while :; do read _; done").await;
    host.printed_pid().await;
    let data = act(&host, "kill", &id, json!({"signal": "SIGHUP"})).await;
    assert_eq!(data, json!({"session_id": id, "signal": "SIGHUP"}));
    eventually(async || string(&read(&host, &id).await["stdout"]).contains("reloaded")).await;
    assert_eq!(read(&host, &id).await["status"], "running");
    act(&host, "kill", &id, json!({"signal": "SIGUSR1"})).await;
    assert_eq!(host.ended().await.signal(), Some(Signal::Usr1));
}

#[tokio::test]
async fn the_message_of_a_read_has_the_output_too() {
    let host = Host::new("process").await;
    let id = spawn(&host, "printf out; echo err >&2; read _").await;
    host.written(7).await;
    let message = async || {
        host.json("process", json!({"action": "read", "session_id": id})).await["message"].take()
    };
    assert_eq!(message().await, "calm-otter: running\nout\n[stderr]\nerr\n");
    assert_eq!(message().await, "calm-otter: running");
    act(&host, "send_key", &id, json!({"key": "Enter"})).await;
    host.ended().await;
    let ended = message().await;
    let output = string(&ended).strip_prefix("calm-otter: completed, exit code 0\n").unwrap();
    assert!(["outerr\n", "err\nout"].contains(&output), "{output}");
}

#[tokio::test]
async fn a_list_gives_a_pid_or_an_exit_code_and_times_in_rfc_3339() {
    let host = Host::new("process").await;
    let done = spawn(&host, "echo é").await;
    let job = host.ended().await;
    spawn(&host, "cat").await;
    let result = host.json("process", json!({"action": "list"})).await;
    assert_eq!(result["message"], "1 running, 1 ended");
    let rows = &result["data"]["sessions"];
    let time = "%Y-%m-%dT%H:%M:%S%.3fZ";
    let expected = json!({
        "session_id": done, "command": "echo é", "status": "completed", "exit_code": 0,
        "started_at": job.started_at.format(time).to_string(),
        "ended_at": job.ended_at.unwrap().format(time).to_string(),
        "runtime_ms": job.runtime.as_millis() as u64, "total_output_chars": 2,
    });
    assert_eq!(rows[0], expected);
    let running = "session_id command status started_at runtime_ms total_output_chars pid";
    assert_eq!(names(&rows[1]), running);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn every_failure_is_a_result_with_the_reason() {
    let host = Host::new("process").await;
    let other = host.in_session("other").await;
    let theirs = spawn(&other, "cat").await;
    let ended = spawn(&host, "true").await;
    host.ended().await;
    for (call, reason) in [
        (json!({}), "action is required"),
        (json!({"action": "dance"}), "dance"),
        (json!({"action": "spawn"}), "command is required"),
        (json!({"action": "read"}), "session_id is required"),
        (json!({"action": "write", "session_id": ended}), "input is required"),
        (json!({"action": "send_key", "session_id": ended}), "key is required"),
        (json!({"action": "read", "session_id": "wise-yak"}), "not found"),
        (json!({"action": "read", "session_id": "j2"}), "not found"),
        (json!({"action": "write", "session_id": ended, "input": "x"}), "has ended"),
        (json!({"action": "send_key", "session_id": ended, "key": "Enter"}), "has ended"),
        (json!({"action": "kill", "session_id": ended}), "has ended"),
        (json!({"action": "kill", "session_id": theirs}), "belongs to another session"),
        (json!({"action": "write", "session_id": theirs, "input": "x"}), "another session"),
    ] {
        let message = failure(&host, call).await;
        assert!(message.contains(reason), "{message}");
    }
    assert!(other.newest().await.is_alive());
}
