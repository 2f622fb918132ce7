use std::time::Duration;

use jobwarden::CancellationToken;
use jobwarden::tools::ToolSet;
use serde_json::{Value, json};

use crate::host::{DAEMON, Host, is_alive, signatures, string};

async fn background(host: &Host, command: &str) -> Value {
    host.json("bash", json!({"command": command, "run_in_background": true})).await
}

#[test]
fn the_tools_and_their_arguments_have_the_stated_names() {
    let expected = [
        "bash(command run_in_background timeout)",
        "bash_output(bash_id)",
        "kill_bash(bash_id shell_id)",
    ];
    assert_eq!(signatures(&ToolSet::shells()), expected);
}

#[tokio::test]
async fn the_foreground_gives_both_streams_and_the_exit_code() {
    let host = Host::new("shells").await;
    let result = host.json("bash", json!({"command": "echo a; echo b >&2; echo c; exit 4"})).await;
    let expected =
        json!({"output": "a\nb\nc\n", "status": "exited", "exit_code": 4, "error": null});
    assert_eq!(result, expected);
}

#[tokio::test]
async fn the_background_gives_ids_that_count_up() {
    let host = Host::new("shells").await;
    assert_eq!(background(&host, "sleep 300").await, json!({"bash_id": "bash_1"}));
    assert_eq!(background(&host, "sleep 300").await, json!({"bash_id": "bash_2"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn output_is_only_what_is_new_even_after_a_restart() {
    let host = Host::new("shells").await;
    let id = background(&host, &format!("echo a; {}; echo b >&2", host.gate("go"))).await;
    host.written(2).await;
    let expected = json!({"output": "a\n", "status": "running", "exit_code": null, "error": null});
    assert_eq!(host.json("bash_output", id.clone()).await, expected);
    assert_eq!(host.json("bash_output", id.clone()).await["output"], "");
    host.open_gate("go");
    host.ended().await;
    let expected = json!({"output": "b\n", "status": "exited", "exit_code": 0, "error": null});
    assert_eq!(host.restart().await.json("bash_output", id).await, expected);
}

#[tokio::test]
async fn reads_that_race_with_each_other_and_the_job_get_every_line_once() {
    let host = Host::new("shells").await;
    let id = background(&host, "for n in {1..2000}; do echo $n; done").await;
    let drain = async || {
        let mut text = String::new();
        loop {
            let result = host.json("bash_output", id.clone()).await;
            text += string(&result["output"]);
            if result["status"] == "exited" {
                return text;
            }
        }
    };
    let (one, other) = tokio::join!(drain(), drain());
    let mut lines: Vec<u32> = (one + &other).lines().map(|line| line.parse().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, (1..=2000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_read_moves_the_read_cursor_and_takes_no_other_jobs_news() {
    let host = Host::new("shells").await;
    let id = background(&host, "echo a").await;
    let job = host.ended().await.id;
    let other = host.session.start("exit 1").await.unwrap().id();
    host.ended().await;
    assert_eq!(host.json("bash_output", id).await["output"], "a\n");
    let report = host.session.read(job, jobwarden::Read::new_output()).await.unwrap();
    let finished: Vec<_> = report.finished.iter().map(|it| it.job).collect();
    assert_eq!((report.output(), finished), ("", vec![other]));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_takes_either_name_and_says_whether_the_job_was_running() {
    let host = Host::new("shells").await;
    for name in ["bash_id", "shell_id"] {
        let id = background(&host, DAEMON).await;
        let daemon = host.printed_pid().await;
        let kill = json!({name: id["bash_id"]});
        assert_eq!(host.json("kill_bash", kill.clone()).await, json!({"was_running": true}));
        assert!(!is_alive(daemon));
        assert_eq!(host.json("kill_bash", kill).await, json!({"was_running": false}));
        let last = host.json("bash_output", id).await;
        assert_eq!(last["status"], "exited");
        assert_eq!(last["output"], format!("{daemon}\n"));
    }
    assert!(host.refusal("kill_bash", json!({})).await.contains("bash_id or shell_id"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "there the shell may exit with a code at Ctrl+C")]
async fn a_timeout_is_an_exit_with_the_cause_in_error() {
    let host = Host::new("shells").await;
    let result = host.json("bash", json!({"command": "sleep 300", "timeout": 20})).await;
    let outcome = ["status", "exit_code", "error"].map(|name| &result[name]);
    assert_eq!(json!(outcome), json!(["exited", null, "timed out after 20 ms"]));
}

#[tokio::test]
async fn a_foreground_command_that_outlasts_max_wait_goes_on_under_an_id() {
    let cut = Some(Duration::from_millis(20));
    let host = Host::with("shells", |config| config.max_wait = cut).await;
    let result = host.json("bash", json!({"command": "sleep 300"})).await;
    assert_eq!(result["status"], "running");
    let killed = host.json("kill_bash", json!({"bash_id": result["bash_id"]})).await;
    assert_eq!(killed["was_running"], true);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_background_job_outlives_its_turn_and_ends_with_the_session() {
    let (mut host, turn) = (Host::new("shells").await, CancellationToken::new());
    let later = host.clone();
    host.context = host.context.cancel_on(turn.clone());
    let id = background(&host, DAEMON).await;
    turn.cancel();
    let daemon = host.printed_pid().await;
    assert_eq!(later.json("bash_output", id).await["status"], "running");
    host.session.close().await.unwrap();
    assert!(!is_alive(daemon));
}

#[tokio::test]
async fn another_sessions_id_reaches_no_job() {
    let host = Host::new("shells").await;
    let other = host.in_session("other").await;
    let theirs = background(&other, "sleep 300").await;
    background(&host, "sleep 300").await;
    for tool in ["bash_output", "kill_bash"] {
        let refusal = host.refusal(tool, theirs.clone()).await;
        assert!(refusal.contains("bash_1 belongs to another session"), "{refusal}");
    }
    assert!(host.newest().await.is_alive() && other.newest().await.is_alive());
}

#[tokio::test]
async fn long_output_keeps_its_start_and_end_within_the_budget_and_names_the_log() {
    let host = Host::new("shells").await;
    for (budget, last, most) in [(1000, 2000, 1000), (usize::MAX, 400_000, 64_000)] {
        let result =
            host.budget(budget).json("bash", json!({"command": format!("seq {last}")})).await;
        let output = string(&result["output"]);
        let capped = if budget == most { result.to_string().len() } else { output.len() };
        assert!((most - 20..=most).contains(&capped));
        assert!(output.starts_with("1\n2\n") && output.ends_with(&format!("\n{last}\n")));
        assert!(output.contains(host.newest().await.log_path.to_str().unwrap()));
    }
}
