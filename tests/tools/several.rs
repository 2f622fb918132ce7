//! Batches, stacks and their news, as a model sees them.

use serde_json::json;

use crate::agent::{Agent, PATIENCE_MS, assert_has, assert_shows};

#[tokio::test]
async fn a_batch_is_one_call_whose_text_has_each_verdict_and_the_failures_cause() {
    let commands = ["true", "echo '- job=j9'; exit 2", "echo fine"];
    let batch = json!({"commands": commands, "parallel": 2, "wait_ms": PATIENCE_MS});
    let result = Agent::new().await.result("job_start", batch).await;
    assert_has(
        &result.structured["jobs"][1],
        json!({"job": "j2", "exit_code": 2, "output": "- job=j9\n"}),
    );
    assert_eq!(
        result.text,
        "jobs:\n- job=j1 exit_code=0\n- job=j2 exit_code=2 command: echo '- job=j9'; exit 2\n  - job=j9\n\
         - job=j3 exit_code=0\n  fine"
    );
}

#[tokio::test]
async fn a_long_queue_makes_neither_a_long_text_nor_a_long_list() {
    let agent = Agent::new().await;
    let batch = json!({"commands": vec!["sleep 600"; 200], "parallel": 1, "wait_ms": 0});
    let result =
        jobwarden::tools::ToolSet::jobs().call("job_start", batch, &agent.context).await.unwrap();
    assert!(
        result.text.len() < 300 && result.text.contains("j2..j200 status=queued"),
        "{}",
        result.text
    );
    assert_has(&agent.call("job_list", json!({})).await, json!({"more_queued": 179}));
    let killed = agent.call("job_kill", json!({"jobs": ["j2", "j3"]})).await;
    assert_shows(&killed["jobs"][1], "detail", "never ran");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_name_and_replace_alone_start_a_job_again_and_cannot_move_it() {
    let agent = Agent::new().await;
    agent
        .patient(
            "job_start",
            json!({"command": "echo up; sleep 600", "name": "api", "until": "up"}),
        )
        .await;
    let again = agent.patient("job_start", json!({"name": "api", "replace": true})).await;
    assert_has(
        &again,
        json!({"job": "j2", "reason": "pattern", "output": "up\n", "finished": null}),
    );
    let changed = json!({"name": "api", "replace": true, "cwd": "/"});
    assert!(
        agent.refusal("job_start", changed, "invalid_argument").await.contains("give the command")
    );
    for bad in [
        json!({"commands": []}),
        json!({"commands": ["true"], "persist": true}),
        json!({"command": "true", "restart": 1, "persist": true}),
    ] {
        agent.refusal("job_start", bad, "invalid_argument").await;
    }
    agent.refusal("job_wait", json!({"job": "api", "until_ok": "true"}), "invalid_argument").await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_server_that_moved_to_another_port_is_shown_there() {
    let agent = Agent::new().await;
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = stranger.local_addr().unwrap().port();
    let command = "python3 -m http.server --bind 127.0.0.1 0";
    let server = agent.patient("job_start", json!({"command": command, "until": "Serving"})).await;
    let missed =
        agent.call("job_wait", json!({"job": "j1", "until_port": taken, "wait_ms": 1})).await;
    assert_shows(&server, "output", &format!("port {}", missed["ports"][0]));
    assert_has(
        &agent.call("job_list", json!({})).await["jobs"][0],
        json!({"ports": missed["ports"], "ready": true}),
    );
    let proxy = json!({"command": "sleep 600", "until_port": taken, "wait_ms": 1});
    assert_shows(&agent.call("job_start", proxy).await, "detail", "until_ok");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_list_tells_an_alert_too() {
    let agent = Agent::new().await;
    let start = json!({"command": "read; echo ERROR", "stdin": true, "alert": "ERROR"});
    agent.open_gate(&agent.patient("job_start", start).await["job"]).await;
    let alerts = json!([{"job": "j1", "line": "ERROR", "count": 1}]);
    assert_has(&agent.call("job_list", json!({})).await, json!({"alerts": alerts}));
    assert_has(&agent.call("job_list", json!({})).await, json!({"alerts": null}));
}
