//! No end is lost to a limit, and no result outgrows one.

use jobwarden::tools::ToolSet;
use jobwarden::{JobSpec, Kill, Wait};
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, PATIENCE_MS, assert_has, assert_shows};

/// Queues jobs behind one that never ends, so that they end without running when they are killed.
async fn queue(agent: &Agent, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    while ids.len() < count {
        let specs = vec![JobSpec::from("true").after("gate"); 1000.min(count - ids.len())];
        let batch = agent.session.run_all(specs, None, Wait::secs(0).peek()).await.unwrap();
        ids.extend(batch.jobs.iter().map(|report| report.job.id.to_string()));
    }
    ids
}

async fn with_gate() -> Agent {
    let agent = Agent::new().await;
    agent.session.start(JobSpec::from("sleep 600").name("gate")).await.unwrap();
    agent
}

async fn end_unseen(agent: &Agent, jobs: &[String]) {
    for jobs in jobs.chunks(1000) {
        agent
            .session
            .kill_all(jobs.iter().map(String::as_str), Kill::default().peek())
            .await
            .unwrap();
    }
}

async fn wait_for_all(agent: &Agent, wait_ms: u64) -> Value {
    let wait = json!({"all": true, "wait_ms": wait_ms});
    ToolSet::jobs().call("job_wait", wait, &agent.context).await.unwrap().structured
}

#[tokio::test]
#[cfg_attr(wine, ignore = "takes too long under Wine")]
async fn a_wait_for_all_covers_more_jobs_than_a_result_has_rows() {
    let agent = Agent::new().await;
    let unseen = || Wait::up_to(PATIENCE).peek();
    agent.session.run_all(vec!["true"; 1024], Some(4), unseen()).await.unwrap();
    agent.session.run("exit 3", unseen()).await.unwrap();
    agent.session.start("sleep 600").await.unwrap();

    let first = wait_for_all(&agent, 0).await;
    assert_has(&first, json!({"reason": "deadline", "more": true}));
    assert_has(&first["jobs"][1022], json!({"job": "j1025", "exit_code": 3}));
    assert_has(&first["jobs"][1023], json!({"job": "j1026", "status": "running"}));
    end_unseen(&agent, &["j1026".into()]).await;
    let rest = wait_for_all(&agent, PATIENCE_MS).await;
    assert_has(&rest, json!({"reason": "exit", "more": null}));
    let jobs: Vec<&Value> =
        rest["jobs"].as_array().unwrap().iter().map(|row| &row["job"]).collect();
    assert_eq!(jobs, ["j1023", "j1024", "j1026"]);
}

#[tokio::test]
async fn a_failure_is_told_however_many_ends_follow_and_those_left_out_are_counted() {
    let agent = with_gate().await;
    agent.session.run("echo broken; exit 3", Wait::up_to(PATIENCE).peek()).await.unwrap();
    end_unseen(&agent, &queue(&agent, 2400).await).await;
    let told = agent.run("true").await;
    assert_has(&told["finished"][0], json!({"job": "j2", "exit_code": 3, "last": "broken"}));
    assert_shows(&told, "detail", "leaves out 353 jobs that succeeded or were killed");
    assert_has(&agent.patient("job_wait", json!({})).await, json!({"job": "j2", "exit_code": 3}));
}

#[tokio::test]
async fn a_batchs_output_fits_with_its_indentation_and_short_outputs_stay_whole() {
    let commands = ["seq 3000; exit 1", "seq 3; exit 1"];
    let batch = json!({"commands": commands, "max_bytes": 8000, "wait_ms": PATIENCE_MS});
    let result = Agent::new().await.result("job_start", batch).await;
    let output = result.text.lines().filter(|line| line.starts_with("  "));
    let bytes: usize = output.map(|line| line.len() + 1).sum();
    assert!((7000..=8000).contains(&bytes), "{bytes}");
    assert_has(&result.structured["jobs"][1], json!({"output": "1\n2\n3\n"}));
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid")]
async fn a_kill_and_a_replacement_name_the_daemon_that_they_end() {
    let agent = Agent::new().await;
    let command = "setsid -f bash -c 'echo up; read -t 600 < <(sleep 600)'; sleep 600";
    let start = json!({"command": command, "name": "build", "until": "up", "replace": true});
    agent.patient("job_start", start.clone()).await;
    let replacement = agent.patient("job_start", start).await;
    assert_shows(&replacement, "detail", "daemons that j1 had started were ended too: bash (pid");
    assert_shows(&agent.call("job_kill", json!({"job": "build"})).await, "detail", "with release");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_leftover_that_is_gone_within_moments_is_not_mentioned() {
    let brief = Agent::new().await.run("sleep 0.05 &").await;
    assert_has(&brief, json!({"exit_code": 0, "leftover": null, "detail": null}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_send_to_vim_gives_the_screen_that_it_draws_after_an_escape() {
    let agent = Agent::new().await;
    std::fs::write(agent.path("todo"), "pick one\npick two\n").unwrap();
    let command = "vim -u NONE -i NONE -N -n todo";
    let start =
        json!({"command": command, "pty": true, "cwd": agent.path(""), "until": "pick two"});
    agent.patient("job_start", start).await;
    let send = json!({"job": "j1", "text": "jcwsquash", "keys": ["Escape"]});
    let answer = agent.patient("job_send", send).await;
    assert_shows(&answer, "screen", "squash two");
    assert_has(&answer, json!({"reason": "input", "screen_cursor": {"row": 2, "col": 6}}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn a_record_counts_the_processes_that_it_does_not_name() {
    let agent = Agent::new().await;
    let command = "for i in {1..1002}; do sleep 300 & done; echo up; wait";
    agent.patient("job_start", json!({"command": command, "until": "up"})).await;
    let record = agent.call("job_list", json!({"job": "j1"})).await;
    assert_eq!(record["processes"].as_array().unwrap().len(), 1000);
    assert_eq!(record["more_processes"], 3);
    agent.call("job_kill", json!({"job": "j1"})).await;
}
