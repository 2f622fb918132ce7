use std::time::Duration;

use jobwarden::tools::ToolSet;
use serde_json::{Value, json};

use crate::host::{DAEMON, Host, is_alive, signatures};

async fn background(host: &Host, command: &str) -> Value {
    let text = host.text("bash", json!({"command": command, "run_in_background": true})).await;
    json!({"job_id": text.strip_prefix("started background job ").unwrap()})
}

#[test]
fn the_tools_and_their_arguments_have_the_stated_names() {
    let expected = [
        "bash(command description workdir run_in_background)",
        "job_output(job_id)",
        "job_kill(job_id reason)",
        "job_list()",
    ];
    assert_eq!(signatures(&ToolSet::channels()), expected);
}

#[tokio::test]
async fn the_foreground_gives_the_output_and_the_status_line() {
    let host = Host::new("channels").await;
    let command = r"printf oops >&2; echo ${PWD##*[/\\]}; exit 2";
    let text = host.text("bash", json!({"command": command, "workdir": host.path("home")})).await;
    assert_eq!(text, "home\n[stderr]\noops\n[status: completed, exit code: 2]");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn output_is_what_is_new_of_each_stream_even_after_a_restart() {
    let host = Host::new("channels").await;
    let script =
        format!(r"echo a >&2; printf 'b\303'; {}; echo c >&2; printf '\251'", host.gate("go"));
    let id = background(&host, &script).await;
    assert_eq!(id["job_id"], "bash-1");
    host.written(4).await;
    assert_eq!(host.text("job_output", id.clone()).await, "b\n[stderr]\na\n[status: running]");
    assert_eq!(host.text("job_output", id.clone()).await, "[status: running]");
    host.open_gate("go");
    host.ended().await;
    let text = host.restart().await.text("job_output", id).await;
    assert_eq!(text, "é\n[stderr]\nc\n[status: completed, exit code: 0]");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_gives_the_signal_and_the_reason_once_every_process_is_gone() {
    let host = Host::new("channels").await;
    for (reason, status) in [
        (None, "[status: killed, SIGTERM]"),
        (Some("not needed"), "[status: killed, signal: SIGTERM; not needed]"),
    ] {
        let id = background(&host, DAEMON).await;
        let daemon = host.printed_pid().await;
        let kill = json!({"job_id": id["job_id"], "reason": reason});
        assert_eq!(host.text("job_kill", kill).await, status);
        assert!(!is_alive(daemon));
        assert_eq!(host.text("job_output", id).await, format!("{daemon}\n{status}"));
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_catches_the_signal_is_killed_and_its_reason_stays_on_the_line() {
    let host = Host::new("channels").await;
    let id = background(&host, "trap 'exit 0' TERM; echo $$; sleep 300 & wait").await;
    host.printed_pid().await;
    let text = host.text("job_kill", json!({"job_id": id["job_id"], "reason": "a\nb"})).await;
    assert!(
        text.starts_with("[status: killed, signal: SIGTERM; a") && text.lines().count() == 1,
        "{text}"
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_timeout_is_killed_with_the_cause() {
    let timeout = Some(Duration::from_millis(20));
    let host = Host::with("channels", |config| config.default_timeout = timeout).await;
    let text = host.text("bash", json!({"command": "exec sleep 300"})).await;
    assert_eq!(text, "[status: killed, SIGTERM; timed out after 20 ms]");
}

#[tokio::test]
async fn a_background_command_that_cannot_start_still_gets_an_id() {
    let host = Host::new("channels").await;
    let call =
        json!({"command": "true", "workdir": host.path("absent"), "run_in_background": true});
    assert_eq!(host.text("bash", call).await, "started background job bash-1");
    let text = host.text("job_output", json!({"job_id": "bash-1"})).await;
    let [heading, cause, status] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert_eq!((heading, status), ("[stderr]", "[status: killed, killed before exit]"));
    assert!(cause.starts_with("subprocess failed before reporting an outcome: the directory"));
    assert!(cause.contains("absent cannot be entered"), "{cause}");
}

#[tokio::test]
async fn a_foreground_command_that_outlasts_max_wait_goes_on_under_an_id() {
    let cut = Some(Duration::from_millis(20));
    let host = Host::with("channels", |config| config.max_wait = cut).await;
    let text = host.text("bash", json!({"command": "sleep 300"})).await;
    assert_eq!(text, "[still running as background job bash-1]\n[status: running]");
    assert_eq!(host.text("job_list", json!({})).await, "bash-1 [status: running] sleep 300");
}

#[tokio::test]
async fn the_list_has_one_line_for_each_background_job() {
    let host = Host::new("channels").await;
    host.text("bash", json!({"command": "echo in the foreground"})).await;
    assert_eq!(host.text("job_list", json!({})).await, "(no background jobs)");
    let call = json!({"command": "exit 1", "description": "Fail", "run_in_background": true});
    host.text("bash", call).await;
    host.ended().await;
    background(&host, "true\nsleep 300").await;
    let text = host.text("job_list", json!({})).await;
    let [first, second] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert_eq!(first, "bash-2 [status: completed, exit code: 1] exit 1 (Fail)");
    assert!(second.starts_with("bash-3 [status: running] true"));
}

#[tokio::test]
async fn another_sessions_job_is_refused() {
    let host = Host::new("channels").await;
    let other = host.in_session("other").await;
    let theirs = background(&other, "sleep 300").await;
    background(&host, "sleep 300").await;
    for tool in ["job_output", "job_kill"] {
        assert!(host.refusal(tool, theirs.clone()).await.contains("belongs to another session"));
        assert!(host.refusal(tool, json!({"job_id": "bash-9"})).await.contains("not found"));
    }
    assert!(host.newest().await.is_alive() && other.newest().await.is_alive());
}

#[tokio::test]
async fn a_flood_on_stdout_does_not_hide_stderr_even_past_the_logs_cap() {
    let host = Host::with("channels", |config| config.max_log_bytes = 64 << 10).await.budget(2000);
    let text = host.text("bash", json!({"command": "seq 900000; echo oops >&2"})).await;
    assert!(text.len() <= 2000 && text.starts_with("1\n2\n") && text.contains("omitted"), "{text}");
    assert!(
        text.ends_with("\n900000\n[stderr]\noops\n[status: completed, exit code: 0]"),
        "{text}"
    );
}
