use std::time::Duration;

use jobwarden::tools::{Api, ToolSet};
use serde_json::json;

use crate::host::{Host, is_alive, signatures};

async fn bash(host: &Host, command: &str) -> String {
    let result = host.call("bash", json!({"command": command})).await;
    let block = json!({"type": "tool_result", "content": result.text, "is_error": false});
    assert_eq!((result.structured, result.is_error), (block, false));
    result.text
}

#[test]
fn its_own_api_gets_the_built_in_tool_and_the_others_a_schema() {
    let tools = ToolSet::anthropic();
    assert_eq!(signatures(&tools), ["bash(command restart)"]);
    let built_in = json!({"type": "bash_20250124", "name": "bash"});
    assert_eq!(tools.definitions(Api::Anthropic), [built_in]);
    assert_eq!(tools.definitions(Api::OpenAiResponses)[0]["type"], "function");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_state_lasts_through_a_failure_and_both_streams_come_in_order() {
    let host = Host::new("anthropic").await;
    let first = "cd /usr; A=1; f() { echo f$A; }; echo a; echo b >&2; printf c; exit 3";
    assert_eq!(bash(&host, first).await, "a\nb\nc\n[exit code 3]");
    assert_eq!(bash(&host, "pwd; f; cat").await, "/usr\nf1\n");
    bash(&host, "pushd /").await;
    assert_eq!(bash(&host, "dirs").await, "/\n");
    assert_eq!(bash(&host, "kill -USR1 $$").await.lines().last(), Some("[ended by SIGUSR1]"));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_restart_forgets_the_state_and_ends_only_what_the_tool_left_running() {
    let host = Host::new("anthropic").await;
    let (began_in, own) =
        (bash(&host, "pwd").await, host.session.start("sleep 300").await.unwrap());
    let pid = bash(&host, "cd /usr; export A=1; sleep 300 & echo $!").await.trim().parse().unwrap();
    assert!(bash(&host, "echo $A").await == "1\n" && is_alive(pid));

    assert_eq!(host.call("bash", json!({"restart": true})).await.text, "tool has been restarted.");
    assert!(!is_alive(pid) && own.status().await.unwrap().is_alive());
    assert_eq!(bash(&host, "printf %s $A; pwd; A=2").await, began_in);
    let both = json!({"restart": true, "command": "echo ${A-none}"});
    assert_eq!(host.call("bash", both).await.text, "none\n");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_model_is_told_when_the_state_is_not_what_it_expects() {
    let host = Host::new("anthropic").await;
    let said = bash(&host, "cd /usr; exec true").await;
    assert!(said.starts_with("[nothing was persisted"), "{said}");
    let dir = host.path("gone").display().to_string();
    bash(&host, &format!("mkdir {dir}; cd {dir}")).await;
    std::fs::remove_dir(&dir).unwrap();
    let said = bash(&host, "true").await;
    assert!(said.contains("is gone, so this job started in"), "{said}");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_command_that_outlasts_the_longest_wait_is_ended_and_is_an_error() {
    let host = Host::with("anthropic", |it| it.max_wait = Some(Duration::from_millis(50))).await;
    let text = host.refusal("bash", json!({"command": "sleep 300"})).await;
    assert!(text.contains("longer than its host waits"), "{text}");
    assert!(!host.newest().await.is_alive());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_mistake_is_a_block_too_and_long_output_keeps_both_ends_within_the_budget() {
    let host = Host::new("anthropic").await;
    let content = "invalid_argument: command is required, unless restart is true";
    assert_eq!(
        host.call("bash", json!({})).await.structured,
        json!({"type": "tool_result", "content": content, "is_error": true})
    );
    let text = bash(&host.budget(1000), "seq 99999; false").await;
    assert!(text.len() <= 1000 && text.starts_with("1\n2\n"), "{text}");
    assert!(text.contains("[output omitted") && text.ends_with("99999\n[exit code 1]"), "{text}");
}
