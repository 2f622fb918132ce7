//! The true verdict: of a command behind a filter, and of a watcher after an edit.

use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, PATIENCE_MS, assert_has, assert_shows};

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_failure_behind_a_filter_is_on_the_first_line_and_in_rows() {
    let agent = Agent::new().await;
    let start = json!({"command": "false | tail", "wait_ms": PATIENCE_MS});
    let result = agent.result("job_start", start).await;
    assert!(result.text.starts_with("job=j1 exit_code=0 pipe_codes=[1,0]"), "{}", result.text);

    let batch = json!({"commands": ["true | tail", "false | tail"], "wait_ms": PATIENCE_MS});
    let batch = agent.result("job_start", batch).await;
    assert_has(&batch.structured["jobs"][0], json!({"pipe_codes": null}));
    assert!(batch.text.contains("pipe_codes=[1,0] command: false | tail"), "{}", batch.text);

    let later = agent.gated("false | tail").await;
    agent.open_gate(&later).await;
    assert_has(&agent.run("true").await["finished"][0], json!({"pipe_codes": [1, 0]}));
}

/// Starts a watcher that has an old, unread verdict. `work` is what it does after an edit.
async fn watcher(agent: &Agent, work: &str) -> String {
    let script = format!("echo Found 0 errors; read; {work}; echo Found 1 error; sleep 300");
    let spec = jobwarden::JobSpec::shell(script).stdin().cwd(agent.path(""));
    let unread = jobwarden::Wait::up_to(PATIENCE).peek().ignore_input();
    let job = agent.session.run(spec, unread.clone().until("Found")).await.unwrap().job.id;
    let silence = std::time::Duration::from_millis(500);
    agent.session.wait(job, unread.until_quiet(silence)).await.unwrap();
    job.to_string()
}

async fn edit(agent: &Agent, job: &str, wait: jobwarden::Wait) {
    agent.session.send(job, jobwarden::Input::text("\n"), wait.peek()).await.unwrap();
}

async fn verdict(agent: &Agent, job: &str) -> Value {
    agent.patient("job_wait", json!({"job": job, "until": "Found"})).await
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_old_verdict_of_a_watcher_at_rest_comes_with_its_age() {
    let agent = Agent::new().await;
    let result = verdict(&agent, &watcher(&agent, "true").await).await;
    assert_has(&result, json!({"reason": "pattern", "match": "Found 0 errors"}));
    assert_shows(&result, "detail", " s ago");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_watcher_that_works_in_silence_is_awaited_for_its_next_verdict() {
    let agent = Agent::new().await;
    let job = watcher(&agent, "SECONDS=0; while ((SECONDS < 3)); do :; done").await;
    edit(&agent, &job, jobwarden::Wait::default()).await;
    assert_has(&verdict(&agent, &job).await, json!({"match": "Found 1 error", "detail": null}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn an_old_verdict_is_no_answer_at_the_deadline_while_the_watcher_says_that_it_works() {
    let agent = Agent::new().await;
    let job = watcher(&agent, "echo File change detected; sleep 300").await;
    edit(&agent, &job, jobwarden::Wait::up_to(PATIENCE).until("detected")).await;
    let result = agent.call("job_wait", json!({"job": job, "until": "Found", "wait_ms": 50})).await;
    assert_has(&result, json!({"reason": "deadline", "match": null}));
    assert_shows(&result, "detail", "at work again");
}
