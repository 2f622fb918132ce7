//! Readiness, restarts and the order of stopping, as a model meets them.

use jobwarden::{Condition, JobSpec, Reason, Wait};
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, assert_has, assert_shows, eventually};

/// Starts a job in the agent's directory, where `gate NAME` blocks until that file exists.
async fn start(agent: &Agent, script: &str, mut arguments: Value) -> Value {
    let gate = "gate() { until [ -e \"$1\" ]; do sleep 0.01; done; }";
    arguments["command"] = format!("{gate}; {script}").into();
    arguments["cwd"] = json!(agent.path(""));
    agent.call("job_start", arguments).await
}

fn touch(agent: &Agent, name: &str) {
    std::fs::write(agent.path(name), "").unwrap();
}

fn read(agent: &Agent, name: &str) -> String {
    std::fs::read_to_string(agent.path(name)).unwrap_or_default()
}

fn listener(port: u16) -> String {
    format!("{} listen v4 {port} sleep", env!("CARGO_BIN_EXE_misbehave"))
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_stack_that_was_not_awaited_is_reported_ready_once() {
    let agent = Agent::new().await;
    start(
        &agent,
        "gate go; echo up; sleep 600",
        json!({"name": "db", "until": "up", "wait_ms": 0}),
    )
    .await;
    let api = json!({"name": "api", "after": ["db"], "until_ok": "test -e api", "wait_ms": 0});
    start(&agent, "touch api; sleep 600", api).await;
    touch(&agent, "go");
    let up = agent.patient("job_wait", json!({"all": true})).await;
    assert_has(&up["jobs"][0], json!({"reason": "pattern", "ready": true}));
    assert_has(&up["jobs"][1], json!({"reason": "ok", "ready": true}));
    for again in [json!({"job": "api", "wait_ms": 50}), json!({"all": true, "wait_ms": 50})] {
        assert_has(&agent.call("job_wait", again).await, json!({"reason": "deadline"}));
    }
    start(&agent, "true", json!({"after": ["api"], "wait_ms": 0})).await;
    let mixed = agent.patient("job_wait", json!({"all": true, "jobs": ["db", "j3"]})).await;
    assert_has(&mixed, json!({"reason": "pattern"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_was_ready_and_has_crashed_is_reported_as_ended() {
    let agent = Agent::new().await;
    start(&agent, "gate go; echo up; exit 3", json!({"until": "up", "wait_ms": 0})).await;
    touch(&agent, "go");
    agent.session.wait("j1", Wait::up_to(PATIENCE).peek()).await.unwrap();
    let ended = agent.patient("job_wait", json!({"job": "j1"})).await;
    assert_has(&ended, json!({"reason": "exit", "exit_code": 3}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn an_alert_ends_a_wait_for_a_port_once() {
    let agent = Agent::new().await;
    let script =
        "echo app crashed; gate one; echo app crashed; gate two; echo app crashed; sleep 600";
    let started = start(&agent, script, json!({"until_port": 1, "alert": "app crashed"})).await;
    assert_has(&started, json!({"reason": "alert", "output": "app crashed\n"}));
    let quiet = agent.call("job_wait", json!({"job": "j1", "wait_ms": 400})).await;
    assert_has(&quiet, json!({"reason": "deadline"}));
    for (gate, wait) in [("one", json!({"job": "j1"})), ("two", json!({"all": true}))] {
        touch(&agent, gate);
        let woken = agent.patient("job_wait", wait).await;
        assert_has(&woken, json!({"reason": "alert"}));
        assert_eq!(woken["alerts"][0]["line"], "app crashed");
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_probe_that_passed_before_the_start_counts_only_once_it_can_be_the_jobs() {
    let agent = Agent::new().await;
    for (at, script) in
        [listener(0), "true".into(), "rm old; gate failed; touch old; sleep 600".into()]
            .iter()
            .enumerate()
    {
        touch(&agent, "old");
        let probe = "test -e old || { touch failed; false; }";
        let script = format!("gate go{at}; {script}");
        let new = start(&agent, &script, json!({"until_ok": probe, "wait_ms": 400})).await;
        assert_has(&new, json!({"reason": "deadline"}));
        assert_shows(&new, "detail", "already passed before the job started");
        touch(&agent, &format!("go{at}"));
        assert_has(
            &agent.patient("job_wait", json!({"job": new["job"]})).await,
            json!({"reason": "ok"}),
        );
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn dependents_wait_for_the_probe_of_a_starter_that_has_left_nothing() {
    let agent = Agent::new().await;
    let db = start(&agent, "true", json!({"name": "db", "until_ok": "test -e up", "wait_ms": 400}))
        .await;
    assert_has(&db, json!({"reason": "deadline", "exit_code": 0}));
    let client = start(&agent, "test -e up", json!({"after": ["db"], "wait_ms": 100})).await;
    assert_has(&client, json!({"status": "queued"}));
    touch(&agent, "up");
    assert_has(&agent.patient("job_wait", json!({"job": "j2"})).await, json!({"exit_code": 0}));
    // Its probe holds up neither a kill nor a close.
    start(&agent, "true", json!({"name": "never", "until_ok": "false", "wait_ms": 100})).await;
    start(&agent, "true", json!({"after": ["never"], "wait_ms": 0})).await;
    agent.call("job_kill", json!({"job": "never"})).await;
    assert_has(&agent.patient("job_wait", json!({"job": "j4"})).await, json!({"status": "failed"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_server_that_has_died_under_its_watcher_is_not_ready_until_it_is_back() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for (mut condition, is_listed) in
        [(json!({"until_port": port}), true), (json!({"until_ok": "test -e up"}), false)]
    {
        let (agent, serve) = (Agent::new().await, listener(port));
        let script = format!(
            "{serve} & touch up; gate die; kill $!; wait; rm up; echo died; gate back; touch up; {serve}"
        );
        condition["name"] = "web".into();
        start(&agent, &script, condition).await;
        let is_ready = async || agent.call("job_list", json!({})).await["jobs"][0]["ready"] == true;
        assert!(is_ready().await);
        touch(&agent, "die");
        agent.patient("job_wait", json!({"job": "web", "until": "died"})).await;
        assert!(!is_listed || !is_ready().await);
        let client = start(&agent, "true", json!({"after": ["web"], "wait_ms": 400})).await;
        assert_has(&client, json!({"status": "queued"}));
        touch(&agent, "back");
        assert_has(&agent.patient("job_wait", json!({"job": "j2"})).await, json!({"exit_code": 0}));
        assert!(is_ready().await);
        agent.system.shutdown().await;
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_of_several_and_a_close_end_a_stack_in_reverse_order() {
    for is_closed in [false, true] {
        let agent = Agent::new().await;
        let server = |last: &str| format!("trap '{last}; exit' TERM; echo up; sleep 600 & wait");
        start(&agent, &server("echo db >> order"), json!({"name": "db", "until": "up"})).await;
        start(&agent, "true", json!({"name": "migrate", "after": ["db"]})).await;
        let api = json!({"name": "api", "after": ["migrate"], "until": "up"});
        start(&agent, &server("sleep 0.2; echo api >> order"), api).await;
        agent.patient("job_start", json!({"name": "db", "replace": true})).await;
        if is_closed {
            agent.session.close().await.unwrap();
        } else {
            agent.call("job_kill", json!({"jobs": ["db", "api"]})).await;
        }
        assert_eq!(read(&agent, "order"), "db\napi\ndb\n");
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_ends_every_run_that_a_name_or_a_first_id_stands_for() {
    let agent = Agent::new().await;
    let status =
        async |job: &str| agent.session.status(job).await.ok().map(|job| job.status.as_str());
    let crashing = "mkdir one || mkdir two || exec sleep 600; exit 1";
    start(&agent, crashing, json!({"restart": 5, "wait_ms": 0})).await;
    eventually("the third run", async || status("j3").await == Some("running")).await;
    assert_shows(&agent.call("job_kill", json!({"job": "j1"})).await, "detail", "j3");
    assert_eq!(status("j3").await, Some("killed"));

    start(&agent, "sleep 600", json!({"name": "web", "wait_ms": 0})).await;
    start(&agent, "sleep 600", json!({"wait_ms": 0})).await;
    start(&agent, "true", json!({"name": "web", "replace": true, "after": ["j5"], "wait_ms": 0}))
        .await;
    assert_shows(&agent.call("job_kill", json!({"job": "web"})).await, "detail", "j4");
    assert_eq!((status("j4").await, status("j6").await), (Some("killed"), Some("killed")));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_replacement_that_does_not_wait_is_queued_during_the_old_jobs_grace() {
    let agent = Agent::new().await;
    let old = json!({"name": "web", "until": "up", "grace_ms": 600_000});
    start(&agent, "trap '' TERM; echo up; gate go", old).await;
    let new =
        start(&agent, "echo new", json!({"name": "web", "replace": true, "wait_ms": 0})).await;
    assert_has(&new, json!({"job": "j2", "status": "queued"}));
    touch(&agent, "go");
    assert_has(&agent.patient("job_wait", json!({"job": "web"})).await, json!({"output": "new\n"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_batch_follows_a_member_that_fails_once_to_its_next_run() {
    let agent = Agent::new().await;
    let flaky = JobSpec::shell("mkdir tried && exit 1; echo up; sleep 600").cwd(agent.path(""));
    let flaky = flaky.restart(1).ready_when(Condition::line("up"));
    let up = agent.session.run_all([flaky], None, Wait::up_to(PATIENCE)).await.unwrap();
    assert_eq!((up.reason, up.jobs[0].job.restarts), (Some(Reason::Pattern), 1));
    assert_eq!(up.finished[0].job.to_string(), "j1");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn queued_jobs_that_fail_together_take_no_room_and_their_hooks_take_turns() {
    let hook = "echo + >> trace; sleep 0.05; echo - >> trace";
    let agent = Agent::with(|mut config| {
        (config.max_jobs, config.on_end) = (2, Some(hook.into()));
        config
    })
    .await;
    start(&agent, "sleep 600", json!({"name": "db", "wait_ms": 0})).await;
    let queued = vec![JobSpec::shell("true").after("db").cwd(agent.path("")); 60];
    agent.session.run_all(queued, None, Wait::secs(0)).await.unwrap();
    agent.session.kill("db", jobwarden::Kill::default().peek()).await.unwrap();
    // A peek does not count as telling of the end, so this job's hook may run too.
    let elsewhere = crate::scratch::tempdir().unwrap();
    let echo = JobSpec::shell("echo fine").cwd(elsewhere.path());
    let echo = agent.session.run(echo, Wait::up_to(PATIENCE).peek()).await.unwrap();
    assert_eq!(echo.output(), "fine\n");
    eventually("every hook", async || read(&agent, "trace").lines().count() == 2 * 61).await;
    let mut running = 0;
    for line in read(&agent, "trace").lines() {
        running += if line == "+" { 1 } else { -1 };
        assert!(running <= 4);
    }
}
