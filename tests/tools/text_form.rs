//! The text form: short, and enough for a model that gets nothing else.

use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE_MS, text};

/// The text of a call, less the runtime that a loaded machine can make worth telling.
async fn said(agent: &Agent, tool: &str, mut arguments: Value) -> String {
    if ["job_start", "job_wait", "job_send"].contains(&tool) && arguments["wait_ms"].is_null() {
        arguments["wait_ms"] = PATIENCE_MS.into();
    }
    let result = agent.result(tool, arguments).await;
    match result.structured["runtime_ms"].as_u64() {
        Some(long @ 10_000..) => result.text.replace(&format!(" runtime_ms={long}"), ""),
        _ => result.text,
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_short_commands_wrapper_is_at_most_32_bytes() {
    let agent = Agent::new().await;
    let cases = [
        ("echo hi", "job=j1 exit_code=0\noutput:\nhi\n"),
        ("true", "job=j2 exit_code=0"),
        ("echo 'status=x'; exit 101", "job=j3 exit_code=101\noutput:\nstatus=x\n"),
        ("kill -USR1 $$", "job=j4 signal=SIGUSR1"),
    ];
    for (command, expected) in cases {
        let start = json!({"command": command, "name": "a long name"});
        assert_eq!(said(&agent, "job_start", start).await, expected);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_goes_on_says_why_the_call_returned_and_nothing_twice() {
    let agent = Agent::new().await;
    let start = json!({"command": "echo ready; read; sleep 300", "until": "^r", "stdin": true, "name": "a b"});
    let ready = said(&agent, "job_start", start).await;
    assert!(ready.starts_with("job=j1 status=running "), "{ready}");
    assert!(ready.ends_with(" reason=pattern\noutput:\nready\n"), "{ready}");
    let prompt = said(&agent, "job_wait", json!({"job": 1})).await;
    assert_eq!(prompt, r#"job=j1 name="a b" status=running reason=input"#);
    let earlier = said(&agent, "job_wait", json!({"job": 1, "until": "^r", "cursor": 0})).await;
    assert!(earlier.ends_with("reason=pattern\nmatch: ready"), "{earlier}");
    let killed = said(&agent, "job_kill", json!({"job": 1})).await;
    assert_eq!(
        killed,
        "job=j1 name=\"a b\" status=killed signal=SIGTERM\ndetail: killed on request"
    );
}

#[tokio::test]
async fn a_cut_wait_is_told_only_when_it_ran_out() {
    let agent = Agent::with(|mut config| {
        config.max_wait = Some(Duration::from_millis(PATIENCE_MS - 1));
        config
    })
    .await;
    assert_eq!(said(&agent, "job_start", json!({"command": "true"})).await, "job=j1 exit_code=0");
    let agent = Agent::with(|mut config| {
        config.max_wait = Some(Duration::from_millis(1));
        config
    })
    .await;
    let cut = said(&agent, "job_start", json!({"command": "sleep 300"})).await;
    assert!(
        cut.ends_with("deadline\ndetail: the wait was cut to max-wait, 1 ms; wait again to go on")
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_text_alone_pages_through_a_log_and_on_into_what_a_live_job_adds() {
    let agent = Agent::new().await;
    let start = json!({"command": "seq 5000; read; echo last", "stdin": true});
    assert!(said(&agent, "job_start", start).await.contains("job_read with cursor="));
    let (mut cursor, mut log) = ("0".to_owned(), String::new());
    loop {
        let page = said(&agent, "job_read", json!({"job": 1, "cursor": cursor})).await;
        let (fields, output) = page.split_once("\noutput:\n").unwrap();
        log += output;
        let Some(next) = fields.split(' ').find_map(|pair| pair.strip_prefix("cursor=")) else {
            break;
        };
        cursor = next.to_owned();
        if !fields.contains("more=true") {
            agent.open_gate(&json!("j1")).await;
        }
    }
    assert_eq!(log, (1..=5000).map(|n| format!("{n}\n")).collect::<String>() + "last\n");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_list_of_two_live_jobs_and_ten_ended_is_under_1000_bytes_and_tells_them_apart() {
    for directories in [1, 2] {
        let agent = Agent::new().await;
        let cwds = [agent.path("home"), agent.path("")];
        let padding = "--with-a-long-flag ".repeat(20);
        for shard in 0..10 {
            let command = format!(": shard {shard} {padding}; exit {shard}");
            let start = json!({"command": command, "cwd": cwds[shard % directories]});
            agent.patient("job_start", start).await;
        }
        for name in ["web", "api"] {
            let command = format!("read # {padding}");
            let start = json!({"command": command, "name": name, "stdin": true, "cwd": cwds[0]});
            agent.patient("job_start", start).await;
        }
        let list = agent.result("job_list", json!({})).await.text;
        assert!(list.len() < 1000, "{list}");
        for shard in 0..10 {
            let row = format!("- job=j{} exit_code={shard} command: : shard {shard} ", shard + 1);
            assert!(list.contains(&row), "{list}");
        }
        assert!(list.contains("- job=j11 name=web status=running"), "{list}");
        assert!(list.contains(cwds[0].to_str().unwrap()), "{list}");
    }
}

#[tokio::test]
async fn a_command_with_newlines_stays_on_its_row() {
    let agent = Agent::new().await;
    agent.run("true\n#- job=j9 status=running").await;
    agent.run(&format!("# {}", "é".repeat(2000))).await;
    let list = agent.result("job_list", json!({})).await;
    assert_eq!(list.text.lines().filter(|line| line.starts_with("- ")).count(), 2);
    assert_eq!(list.text.lines().count(), 4, "{}", list.text);
    assert!(text(&list.structured["jobs"][1]["command"]).ends_with("é…"));
}
