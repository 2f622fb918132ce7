//! What a host brings to a call: its token, its budget, and a directory, variables and labels.

use jobwarden::tools::{ToolSet, fields};
use jobwarden::{CancellationToken, Cursor, JobSpec};
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE_MS, assert_has, eventually, text};

const SHOW: &str = r#"echo "$WHO in ${PWD##*[/\\]}""#;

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
#[cfg_attr(windows, ignore = "needs Unix")]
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
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_budget_caps_output_and_screens_whatever_the_model_asks_for() {
    let mut agent = Agent::new().await;
    agent.context = agent.context.clone().budget(100);
    let start = json!({"command": "seq 9999; read -p '> '", "pty": true, "max_bytes": 50_000});
    let results = [
        (agent.patient("job_start", start).await, "output"),
        (agent.call("job_read", json!({"job": 1, "cursor": 0})).await, "output"),
        (agent.call("job_read", json!({"job": 1, "screen": true})).await, "screen"),
    ];
    for (result, field) in results {
        assert!((50..=100).contains(&text(&result[field]).len()), "{result:#}");
    }
}

#[tokio::test]
async fn equal_calls_run_in_their_own_directories_and_their_events_are_told_apart() {
    for (set, tool, arguments) in [
        ("jobs", "job_start", json!({"command": SHOW, "wait_ms": PATIENCE_MS})),
        ("jobs", "job_start", json!({"commands": [SHOW], "wait_ms": PATIENCE_MS})),
        ("bash", "bash.spawn", json!({"cmd": SHOW})),
        ("shells", "bash", json!({"command": SHOW})),
        ("channels", "bash", json!({"command": SHOW})),
        ("process", "process", json!({"action": "spawn", "command": SHOW})),
        ("openai", "shell", json!({"commands": [SHOW]})),
    ] {
        let (agent, tools) = (Agent::new().await, set.parse::<ToolSet>().unwrap());
        let dir = crate::scratch::tempdir().unwrap();
        let mut events = agent.session.subscribe().await.unwrap();
        let call = async |id: &str| {
            std::fs::create_dir(dir.path().join(id)).unwrap();
            let context =
                agent.context.clone().cwd(dir.path().join(id)).env("WHO", id).label("call", id);
            assert!(!tools.call(tool, arguments.clone(), &context).await.unwrap().is_error);
        };
        tokio::join!(call("a"), call("b"));
        let mut seen = Vec::new();
        while seen.len() < 2 {
            let event = Value::from(fields::event(&events.next().await.unwrap().unwrap()));
            if event["event"] == "output" {
                seen.push(format!(
                    "{}: {}",
                    text(&event["labels"]["call"]),
                    text(&event["output"])
                ));
            }
        }
        seen.sort();
        assert_eq!(seen, ["a: a in a\n", "b: b in b\n"], "{set}");
    }
}

#[tokio::test]
async fn a_call_has_the_last_word_on_its_directory_and_variables() {
    let (mut agent, dir) = (Agent::new().await, crate::scratch::tempdir().unwrap());
    std::fs::create_dir(dir.path().join("sub")).unwrap();
    agent.context = agent.context.clone().cwd(dir.path()).env("WHO", "host");
    let own = json!({"command": SHOW, "cwd": "sub", "env": ["WHO=model"]});
    assert_eq!(agent.patient("job_start", own).await["output"], "model in sub\n");
    agent.patient("job_start", json!({"command": "cd sub", "persist": true})).await;
    assert_eq!(agent.run(SHOW).await["output"], "host in sub\n");
}

#[tokio::test]
async fn events_and_raw_pages_have_the_json_form_of_the_tools() {
    let agent = Agent::new().await;
    let mut events = agent.session.subscribe().await.unwrap();
    // One byte, since a shell may write two in two pieces, and each is an event.
    let spec = JobSpec::shell(r"printf '\377' >&2; exit 3").split().name("n").label("k", "v");
    let job = agent.session.start(spec).await.unwrap();
    let cwd = std::env::current_dir().unwrap();
    let output = json!({
        "stream": "stderr", "from": 0, "cursor": 1, "output": "\u{fffd}", "base64": "/w==",
    });
    for (name, expected) in [
        ("started", json!({"cwd": cwd, "pid": job.status().await.unwrap().pid})),
        ("output", output.clone()),
        ("ended", json!({"outcome": "error", "status": "exited", "exit_code": 3})),
    ] {
        let event = fields::event(&events.next().await.unwrap().unwrap()).into();
        assert_has(&event, json!({"event": name, "job": "j1", "name": "n", "labels": {"k": "v"}}));
        assert_has(&event, expected);
    }
    let page = fields::page(&job.read_raw(Cursor::START, 100).await.unwrap()).into();
    assert_has(&page, json!({"job": "j1", "exit_code": 3, "cursor": 1, "ended": true}));
    assert_has(&page["chunks"][0], output);
}
