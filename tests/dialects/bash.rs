use std::time::{Duration, SystemTime};

use jobwarden::tools::ToolSet;
use jobwarden::{Command, Signal};
use serde_json::{Value, json};

use crate::host::{DAEMON, Host, is_alive, names, signatures, string};

async fn spawn(host: &Host, cmd: &str) -> Value {
    json!({"handle": host.json("bash.spawn", json!({"cmd": cmd})).await["handle"]})
}

async fn block(host: &Host, cmd: &str) -> Value {
    host.json("bash.spawn", json!({"cmd": cmd, "block": true, "block_timeout_ms": 0})).await
}

async fn rows(host: &Host, all: bool) -> Vec<Value> {
    host.json("bash.list", json!({"all": all})).await.as_array().unwrap().clone()
}

fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[test]
fn the_tools_and_their_arguments_have_the_stated_names() {
    let expected = [
        "bash.spawn(cmd block block_timeout_ms timeout_ms max_output_bytes)",
        "bash.status(handle)",
        "bash.output(handle cursor limit_bytes)",
        "bash.kill(handle signal)",
        "bash.list(all)",
    ];
    assert_eq!(signatures(&ToolSet::bash()), expected);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_spawn_returns_a_handle_the_real_pid_and_the_log() {
    let host = Host::new("bash").await;
    let result = host.json("bash_spawn", json!({"cmd": "echo $$; sleep 300"})).await;
    assert_eq!(names(&result), "handle status pid log_path");
    assert_eq!(result["handle"], "bg_my_agent_1");
    assert_eq!(result["status"], "running");
    assert_eq!(result["pid"], host.printed_pid().await);
    assert_eq!(result["log_path"], host.newest().await.log_path.to_str().unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spawn_that_does_not_block_is_running_however_soon_its_command_ends() {
    let host = Host::new("bash").await;
    for _ in 0..100 {
        assert_eq!(
            host.json("bash.spawn", json!({"cmd": "echo hello"})).await["status"],
            "running"
        );
    }
    let mut nowhere = host.clone();
    nowhere.context = nowhere.context.cwd(host.path("absent"));
    assert_eq!(nowhere.json("bash.spawn", json!({"cmd": "true"})).await["status"], "failed");
}

#[tokio::test]
async fn a_blocking_spawn_runs_sh_without_stdin_and_returns_the_outcome() {
    let host = Host::new("bash").await;
    let result = block(&host, "cat; echo hi; exit 3").await;
    assert!(matches!(host.spec().command, Command::Sh(_)));
    assert_eq!(names(&result), "handle status pid log_path exit_code error output bytes_total");
    let outcome = ["status", "exit_code", "error", "output", "bytes_total"].map(|it| &result[it]);
    assert_eq!(json!(outcome), json!(["exited", 3, null, "[out] hi\n", 3]));
    assert_eq!(std::fs::read_to_string(string(&result["log_path"])).unwrap(), "hi\n");
}

#[tokio::test]
async fn a_block_that_runs_out_or_is_cut_by_max_wait_leaves_the_job_running() {
    for (max_wait, asked) in [(None, 20), (Some(Duration::from_millis(20)), 0)] {
        let host = Host::with("bash", |config| config.max_wait = max_wait).await;
        let call = json!({"cmd": "sleep 300", "block": true, "block_timeout_ms": asked});
        let result = host.json("bash.spawn", call).await;
        let outcome = ["status", "exit_code", "error"].map(|name| &result[name]);
        assert_eq!(json!(outcome), json!(["running", null, null]));
        let status = host.json("bash.status", json!({"handle": result["handle"]})).await;
        assert_eq!((&status["status"], &status["ended_at"]), (&json!("running"), &Value::Null));
    }
}

#[tokio::test]
async fn a_block_lasts_thirty_seconds_unless_it_says_otherwise() {
    let host = Host::new("bash").await;
    let began = std::time::Instant::now();
    let result = host.json("bash.spawn", json!({"cmd": "sleep 300", "block": true})).await;
    assert_eq!(result["status"], "running");
    assert!(began.elapsed() >= Duration::from_secs(30));
}

#[tokio::test]
async fn the_timeout_is_half_an_hour_by_default_none_at_zero_and_a_day_at_most() {
    let host = Host::new("bash").await;
    for (asked, seconds) in [(None, 1800), (Some(0), 0), (Some(u64::MAX), 24 * 3600)] {
        host.json("bash.spawn", json!({"cmd": "true", "timeout_ms": asked})).await;
        assert_eq!(host.spec().timeout, Some(Duration::from_secs(seconds)));
    }
    let call = json!({"cmd": "sleep 300", "block": true, "timeout_ms": 20});
    let result = host.json("bash.spawn", call).await;
    assert_eq!(result["status"], "timed_out");
    assert_eq!(result["error"], "timed out after 20 ms");
}

#[tokio::test]
async fn a_status_has_times_in_unix_milliseconds() {
    let (host, before) = (Host::new("bash").await, unix_ms());
    let handle = spawn(&host, "echo hi").await;
    host.ended().await;
    let status = host.json("bash.status", handle).await;
    assert_eq!(
        names(&status),
        "handle status started_at ended_at exit_code error bytes_total output_truncated log_path"
    );
    let times = ["started_at", "ended_at"].map(|name| status[name].as_u64().unwrap());
    assert!([before, times[0], times[1], unix_ms()].is_sorted());
    let rest = ["exit_code", "error", "bytes_total", "output_truncated"].map(|it| &status[it]);
    assert_eq!(json!(rest), json!([0, null, 3, false]));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_crash_is_an_exit_whose_error_names_the_signal() {
    let result = block(&Host::new("bash").await, "kill -USR1 $$").await;
    let outcome = ["status", "exit_code", "error"].map(|name| &result[name]);
    assert_eq!(json!(outcome), json!(["exited", null, "ended by SIGUSR1"]));
}

#[tokio::test]
async fn a_job_that_could_not_start_is_failed() {
    let host = Host::new("bash").await;
    let spec = jobwarden::JobSpec::sh("true").cwd(host.path("absent"));
    host.session.start(spec).await.unwrap_err();
    let status = host.json("bash.status", json!({"handle": "bg_my_agent_1"})).await;
    assert_eq!(status["status"], "failed");
    assert!(string(&status["error"]).contains("absent"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_returns_once_every_process_is_gone() {
    let host = Host::new("bash").await;
    for (word, signal) in [(None, Signal::Term), (Some("kill"), Signal::Kill)] {
        let handle = spawn(&host, DAEMON).await["handle"].clone();
        let daemon = host.printed_pid().await;
        let result = host.json("bash.kill", json!({"handle": handle, "signal": word})).await;
        assert_eq!(result, json!({"handle": handle, "status": "killed"}));
        assert!(!is_alive(daemon));
        assert_eq!(host.newest().await.signal(), Some(signal));
    }
}

#[tokio::test]
async fn another_sessions_handle_is_refused_whether_its_job_is_live_or_on_disk() {
    let mut host = Host::new("bash").await;
    let other = host.in_session("other").await;
    spawn(&other, "sleep 300").await;
    for is_on_disk in [false, true] {
        spawn(&host, "sleep 300").await;
        for handle in ["bg_other_1", "out_other_1", "bg_my_agent_1", "bg_other_2"] {
            for tool in ["bash.status", "bash.output", "bash.kill"] {
                let refusal = host.refusal(tool, json!({"handle": handle})).await;
                assert!(refusal.contains("does not belong to session"), "{refusal}");
            }
        }
        assert!(host.newest().await.is_alive());
        assert!(is_on_disk || other.newest().await.is_alive());
        host = host.restart().await;
    }
    for handle in ["j2", "bg_my_agent_99", "bg_my_agent_+2", "bg_"] {
        assert!(host.refusal("bash.status", json!({"handle": handle})).await.contains("not found"));
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_list_has_all_of_this_run_and_earlier_runs_only_on_request() {
    let host = Host::new("bash").await;
    let old = json!({"handle": block(&host, "echo old").await["handle"]});
    let host = host.restart().await;
    assert!(rows(&host, false).await.is_empty());
    for _ in 0..20 {
        block(&host, "true").await;
    }
    block(&host.in_session("other").await, "true").await;
    let (own, all) = (rows(&host, false).await, rows(&host, true).await);
    assert_eq!(names(&own[0]), "handle status started_at exit_code bytes_total live");
    assert_eq!(own.iter().map(|row| &row["live"]).collect::<Vec<_>>(), [true; 20]);
    assert_eq!(all[1..], own);
    assert_eq!((&all[0]["handle"], &all[0]["live"]), (&old["handle"], &json!(false)));
    let page = host.json("bash.output", old).await;
    assert_eq!((&page["chunk"], &page["live"]), (&json!("[out] old\n"), &json!(false)));
}

#[tokio::test]
async fn a_list_of_a_long_history_has_the_newest_thousand_and_all_that_are_alive() {
    let host = Host::new("bash").await;
    spawn(&host, "sleep 300").await;
    // A start that fails leaves a record, and costs next to nothing.
    let doomed = jobwarden::JobSpec::sh("true").cwd(host.path("absent"));
    for _ in 0..1100 {
        host.session.start(doomed.clone()).await.unwrap_err();
    }
    let listed: Vec<_> = rows(&host, true).await.iter().map(|row| row["handle"].clone()).collect();
    let expected = [1].into_iter().chain(102..=1101).map(|number| format!("bg_my_agent_{number}"));
    assert_eq!(listed, expected.collect::<Vec<_>>());
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn output_past_max_output_bytes_is_marked_and_still_logged() {
    let host = Host::new("bash").await;
    let call = json!({"cmd": "seq 1000", "block": true, "max_output_bytes": 100});
    let handle = json!({"handle": host.json("bash.spawn", call).await["handle"]});
    let host = host.restart().await;
    let status = host.json("bash.status", handle.clone()).await;
    assert_eq!(status["output_truncated"], true);
    assert_eq!(std::fs::read_to_string(string(&status["log_path"])).unwrap().lines().count(), 1000);
    let page = host.json("bash.output", handle).await;
    assert_eq!(page["truncated"], true);
    assert!(string(&page["chunk"]).ends_with("[out] 1000\n"));

    for (bytes, is_marked) in [(10_485_760, false), (10_485_761, true)] {
        let handle = block(&host, &format!("yes | head -c {bytes}")).await["handle"].clone();
        let status = host.json("bash.status", json!({"handle": handle})).await;
        assert_eq!(status["output_truncated"], is_marked);
    }
}

#[tokio::test]
async fn a_log_that_cannot_be_written_shows_in_error() {
    let host = Host::new("bash").await;
    let first = std::path::PathBuf::from(string(&block(&host, "true").await["log_path"]));
    let next = first.file_name().unwrap().to_str().unwrap().replace('1', "2");
    std::fs::create_dir(first.with_file_name(next)).unwrap();
    let result = block(&host, "echo hi").await;
    assert_eq!(result["exit_code"], 0);
    assert!(string(&result["error"]).contains("log"), "{result}");
}
