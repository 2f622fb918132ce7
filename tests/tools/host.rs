//! What a host brings to a call: its token and its budget.

use jobwarden::CancellationToken;
use jobwarden::tools::ToolSet;
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE_MS, assert_has, eventually, text};

/// Makes a call, and cancels it once the job `subject` has written something.
async fn cancelled(agent: &Agent, tool: &str, mut arguments: Value) {
    let token = CancellationToken::new();
    let (tools, turn) = (ToolSet::jobs(), agent.context.clone().cancel_on(token.clone()));
    arguments["wait_ms"] = PATIENCE_MS.into();
    let cancel = async {
        let written = async || agent.session.status("subject").await.is_ok_and(|job| job.bytes > 0);
        eventually("the job writes", written).await;
        token.cancel();
    };
    assert_eq!(tokio::join!(tools.call(tool, arguments, &turn), cancel).0, None);
}

#[tokio::test]
async fn a_cancelled_turn_ends_its_wait_and_leaves_the_job_and_its_output() {
    let agent = Agent::new().await;
    let start = json!({"command": "read; echo kept; sleep 300", "stdin": true, "name": "subject"});
    agent.patient("job_start", start).await;
    cancelled(&agent, "job_send", json!({"job": "subject", "keys": ["Enter"]})).await;
    cancelled(&agent, "job_wait", json!({"job": "subject"})).await;
    let read = agent.call("job_read", json!({"job": "subject"})).await;
    assert_has(&read, json!({"status": "running", "output": "kept\n"}));
}

#[tokio::test]
async fn a_cancelled_start_ends_its_job() {
    let agent = Agent::new().await;
    cancelled(&agent, "job_start", json!({"command": "echo up; sleep 300", "name": "subject"}))
        .await;
    let ended = agent.patient("job_wait", json!({"job": "subject"})).await;
    assert_has(&ended, json!({"status": "killed", "detail": "cancelled"}));
}

#[tokio::test]
async fn nothing_runs_under_a_token_that_is_already_cancelled() {
    let (agent, token) = (Agent::new().await, CancellationToken::new());
    token.cancel();
    let turn = agent.context.clone().cancel_on(token);
    assert_eq!(ToolSet::jobs().call("job_start", json!({"command": "true"}), &turn).await, None);
    assert_eq!(agent.run("true").await["job"], "j1");
}

#[tokio::test]
async fn the_budget_caps_output_and_screens_whatever_the_model_asks_for() {
    let mut agent = Agent::new().await;
    agent.context = agent.context.clone().budget(100);
    let start = json!({"command": "seq 9999; read", "pty": true, "max_bytes": 50_000});
    let results = [
        (agent.patient("job_start", start).await, "output"),
        (agent.call("job_read", json!({"job": 1, "cursor": 0})).await, "output"),
        (agent.call("job_read", json!({"job": 1, "screen": true})).await, "screen"),
    ];
    for (result, field) in results {
        assert!((50..=100).contains(&text(&result[field]).len()), "{result:#}");
    }
}
