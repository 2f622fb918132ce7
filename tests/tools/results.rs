//! The fields of results and errors, and their text form.

use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::{Agent, assert_has, assert_shows, text};

fn keys(result: &Value) -> Vec<&str> {
    result.as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_field_that_does_not_apply_is_left_out() {
    let agent = Agent::new().await;
    let ended = agent.run("true").await;
    let expected = ["job", "status", "exit_code", "runtime_ms", "reason", "output", "cursor"];
    assert_eq!(keys(&ended), expected);
    let crashed = agent.run("kill -USR1 $$").await;
    assert_has(&crashed, json!({"status": "exited", "signal": "SIGUSR1", "exit_code": null}));
    let running = agent.call("job_start", json!({"command": "sleep 300", "wait_ms": 0})).await;
    let expected = ["job", "status", "runtime_ms", "reason", "output", "cursor", "pid", "log_path"];
    assert_eq!(keys(&running), expected);
    let read = agent.call("job_read", json!({"job": 3})).await;
    assert_eq!(keys(&read), ["job", "status", "runtime_ms", "output", "cursor"]);
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn start_arguments_reach_the_job() {
    let agent = Agent::new().await;
    let cwd = agent.path("home").canonicalize().unwrap();
    let start = json!({"command": "pwd; echo $A >&2", "cwd": cwd, "env": ["A=b"], "split": true});
    agent.patient("job_start", start).await;
    let stream =
        async |name| agent.call("job_read", json!({"job": 1, "cursor": 0, "stream": name})).await;
    assert_eq!(stream("stdout").await["output"], format!("{}\n", cwd.display()));
    assert_eq!(stream("STDERR").await["output"], "b\n");

    let sized = json!({"command": "stty size", "pty": true, "cols": 50});
    assert_eq!(agent.patient("job_start", sized).await["output"], "40 50\n");
    let timed = json!({"command": "sleep 300", "timeout_ms": 1});
    assert_eq!(agent.patient("job_start", timed).await["status"], "timed_out");
    let hungry = json!({"command": "printf -v a %9000000s; sleep 300; :", "max_memory_mb": 4});
    assert_shows(&agent.patient("job_start", hungry).await, "detail", "memory");
    agent.patient("job_start", json!({"command": "true", "release": true, "name": "let"})).await;
    assert_eq!(agent.call("job_list", json!({"job": "let"})).await["containment"], "group");
    let quiet = json!({"command": "sleep 300", "until_quiet_ms": 1});
    assert_eq!(agent.patient("job_start", quiet).await["reason"], "quiet");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_send_resizes_signals_and_ends_input_and_says_what_was_not_taken() {
    let agent = Agent::new().await;
    agent.patient("job_start", json!({"command": "read -p '> '; stty size", "pty": true})).await;
    let resize = json!({"job": 1, "cols": 33, "rows": 7, "keys": ["Enter"]});
    assert_shows(&agent.patient("job_send", resize).await, "output", "7 33");

    agent.patient("job_start", json!({"command": "wc -c | tr -d ' '", "stdin": true})).await;
    let counted = agent.patient("job_send", json!({"job": 2, "text": "abc", "eof": true})).await;
    assert_has(&counted, json!({"output": "3\n", "exit_code": 0, "sent": null}));

    agent.call("job_start", json!({"argv": ["sleep", "300"], "stdin": true, "wait_ms": 0})).await;
    let flood = json!({"job": 3, "text": "x".repeat(4 << 20), "wait_ms": 50});
    assert!(agent.call("job_send", flood).await["sent"].as_u64().unwrap() < 4 << 20);
    let hung_up = agent.patient("job_send", json!({"job": 3, "signal": "hup"})).await;
    assert_has(&hung_up, json!({"status": "exited", "signal": "SIGHUP"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_kill_gives_the_last_output_and_its_reason_and_can_be_repeated() {
    let agent = Agent::new().await;
    let command = "trap 'echo bye; exit' USR1; echo up; read; sleep 300";
    let start = json!({"command": command, "stdin": true, "grace_ms": 0});
    agent.patient("job_start", start).await;
    let kill = json!({"job": 1, "signal": "USR1", "grace_ms": 40_000, "reason": "not needed"});
    let killed = agent.call("job_kill", kill).await;
    assert_has(&killed, json!({"status": "killed", "output": "bye\n", "from": 3, "reason": null}));
    assert_shows(&killed, "detail", "not needed");
    let again = agent.call("job_kill", json!({"job": 1})).await;
    assert_has(&again, json!({"status": "killed", "output": "", "detail": killed["detail"]}));
}

#[tokio::test]
async fn what_was_omitted_pages_back_and_can_be_searched() {
    let agent = Agent::new().await;
    let first = agent.run("seq 20000").await;
    let log = std::fs::read_to_string(text(&first["log_path"])).unwrap();
    let from = first["omitted"]["from"].as_u64().unwrap();
    let (mut page, mut rest) = (json!({"cursor": from, "more": true}), String::new());
    while page["more"] == true {
        page = agent.call("job_read", json!({"job": 1, "cursor": page["cursor"]})).await;
        rest += text(&page["output"]);
    }
    assert_eq!(rest, log[from as usize..]);
    let found = agent.call("job_read", json!({"job": 1, "grep": "^777$", "context": 1})).await;
    assert_eq!(found["output"], "776- 776\n777: 777\n778- 778\n");
    let again = agent.patient("job_wait", json!({"job": 1, "until": "^777$", "cursor": 0})).await;
    assert_has(&again, json!({"reason": "pattern", "match": "777"}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn what_was_dropped_replaced_cut_or_left_over_is_said() {
    let agent = Agent::with(|mut config| {
        (config.max_log_bytes, config.max_wait) = (64 << 10, Some(Duration::from_secs(39)));
        config
    })
    .await;
    let result = agent.run(r"seq 200000; printf '\377\n'; sleep 300 &").await;
    assert_has(&result, json!({"lossy": true, "leftover": 1, "exit_code": 0}));
    assert!(result["skipped"].as_u64().unwrap() > 1_000_000);
    assert_shows(&result, "detail", "max-wait");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn another_jobs_end_is_mentioned_once_and_can_still_be_waited_for() {
    let agent = Agent::new().await;
    let job = agent.gated("echo late; exit 4").await;
    agent.open_gate(&job).await;
    let mention = json!([{"job": job, "status": "exited", "exit_code": 4, "last": "late"}]);
    assert_eq!(agent.run("true").await["finished"], mention);
    assert_eq!(agent.run("true").await["finished"], Value::Null);
    assert_has(&agent.call("job_wait", json!({})).await, json!({"job": job, "output": "late\n"}));
    agent.refusal("job_wait", json!({}), "not_running").await;
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_row_is_enough_for_an_agent_that_has_forgotten_everything() {
    let agent = Agent::new().await;
    let job = agent.gated("echo unseen; exit 2").await;
    agent.open_gate(&job).await;
    agent
        .patient("job_start", json!({"argv": ["cat"], "stdin": true, "name": "c", "cwd": "/"}))
        .await;
    let rows = agent.call("job_list", json!({})).await["jobs"].take();
    assert_has(
        &rows[0],
        json!({"job": "j1", "status": "exited", "exit_code": 2, "unread_bytes": 7}),
    );
    let waiting =
        json!({"name": "c", "command": "cat", "cwd": "/", "waiting_for_input": true, "uuid": null});
    assert_has(&rows[1], waiting);

    let record = agent.call("job_list", json!({"job": "c"})).await;
    let processes = json!([{"pid": record["pid"], "command": "cat"}]);
    assert_has(&record, json!({"processes": processes, "ports": [], "bytes": 0, "ended_at": null}));
    assert!(record["memory_bytes"].as_u64().unwrap() > 0);
    let ended = agent.call("job_list", json!({"job": 1})).await;
    let time = |name: &str| chrono::DateTime::parse_from_rfc3339(text(&ended[name])).unwrap();
    assert!(time("started_at") <= time("ended_at"));
}

#[tokio::test]
async fn the_record_of_an_ended_job_says_that_it_was_ready_and_its_row_does_not() {
    let agent = Agent::new().await;
    let start = json!({"command": "echo up; sleep 300", "until": "up"});
    agent.patient("job_start", start).await;
    agent.call("job_kill", json!({"job": 1})).await;
    let row = agent.call("job_list", json!({})).await["jobs"][0].take();
    assert_has(&row, json!({"status": "killed", "ready": null}));
    for _ in 0..17 {
        agent.run("true").await;
    }
    let record = agent.call("job_list", json!({"job": 1})).await;
    assert_has(&record, json!({"status": "killed", "ready": true}));
}

#[tokio::test]
async fn the_history_comes_in_pages_that_a_budget_shortens() {
    let mut agent = Agent::new().await;
    for _ in 0..55 {
        agent.run("true").await;
    }
    assert_eq!(agent.call("job_list", json!({})).await["jobs"].as_array().unwrap().len(), 10);
    for (budget, expected_pages) in [(1 << 20, 2), (1, 55)] {
        agent.context = agent.context.clone().budget(budget);
        let (mut page, mut pages, mut ids) = (json!({"more": true}), 0, Vec::new());
        while page["more"] == true {
            page = agent.call("job_list", json!({"all": true, "cursor": page["cursor"]})).await;
            ids.extend(page["jobs"].as_array().unwrap().iter().map(|row| row["job"].clone()));
            pages += 1;
        }
        assert_eq!(ids, (1..=55).map(|n| json!(format!("j{n}"))).collect::<Vec<_>>());
        assert_eq!(pages, expected_pages);
    }
}

#[test]
fn a_record_that_cannot_be_read_is_shown_in_the_list() {
    let mut listing = jobwarden::Listing::default();
    listing.damaged.push("the record of j4 is damaged".into());
    let result = jobwarden::tools::ToolResult::from(jobwarden::tools::fields::listing(&listing));
    assert_eq!(result.structured, json!({"jobs": [], "damaged": listing.damaged}));
    assert_eq!(result.text, "jobs: none\ndamaged:\n- the record of j4 is damaged");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_screen_comes_with_its_cursor_and_highlights_and_fits_max_bytes() {
    let agent = Agent::new().await;
    let menu = r"printf '\e[?1049h\e[H'; seq -f 'row é %g' 20; printf '\e[7mchosen\e[m\n> '; read";
    let shown = agent.patient("job_start", json!({"command": menu, "pty": true})).await;
    let marks = json!({
        "output": "", "screen_cursor": {"row": 22, "col": 3},
        "highlighted": [{"row": 21, "text": "chosen"}],
    });
    assert_has(&shown, marks);
    let read = async |most| {
        agent.call("job_read", json!({"job": 1, "screen": true, "max_bytes": most})).await
    };
    let whole = text(&shown["screen"]);
    for most in 1..=whole.len() {
        let cut = read(most).await;
        assert!(text(&cut["screen"]).len() <= most);
        assert_eq!(cut["detail"].is_string(), cut["screen"] != whole);
    }
    assert_eq!(read(45).await["screen"], "row é 1\n[rows 2 to 20 omitted]\nchosen\n>");
}

#[tokio::test]
async fn each_error_has_its_kind_and_names_its_cause() {
    let agent = Agent::with(|mut config| {
        config.max_jobs = 2;
        config
    })
    .await;
    let sleeper = json!({"command": "sleep 300", "name": "nap", "wait_ms": 0});
    agent.run("true").await;
    agent.call("job_start", sleeper.clone()).await;
    let foreign = agent.system.session("other").await.unwrap().start("true").await.unwrap();
    foreign.kill(jobwarden::Kill::default()).await.unwrap();
    let calls = [
        ("job_read", json!({"job": "j99"}), "not_found", "j99"),
        ("job_kill", json!({"job": foreign.id().to_string()}), "wrong_session", "j3"),
        ("job_start", sleeper.clone(), "name_in_use", "nap"),
        ("job_send", json!({"job": 1, "text": "x"}), "not_running", "j1"),
        ("job_send", json!({"job": "nap", "text": "x"}), "no_stdin", "j2"),
        ("job_stop", json!({}), "invalid_argument", "job_kill"),
    ];
    for (tool, arguments, kind, cause) in calls {
        assert!(agent.refusal(tool, arguments, kind).await.contains(cause), "{kind}");
    }
    let replace = json!({"command": "sleep 300", "name": "nap", "replace": true, "wait_ms": 0});
    assert_has(&agent.call("job_start", replace).await, json!({"job": "j4", "finished": null}));

    let failed = agent.result("job_start", json!({"argv": ["no-such-program"]})).await.structured;
    assert_eq!(keys(&failed), ["error", "message", "job"]);
    assert_has(&failed, json!({"error": "spawn_failed"}));
    assert_shows(&failed, "message", "no-such-program");
    assert_eq!(agent.call("job_list", json!({"job": failed["job"]})).await["status"], "failed");
}

#[tokio::test]
async fn gbk_is_chinese_with_encoding_and_brings_a_hint_without() {
    let agent = Agent::new().await;
    let command = r"printf '\304\343\272\303'";
    let garbled = agent.patient("job_start", json!({"command": command})).await;
    assert!(garbled["detail"].as_str().unwrap().contains("pass encoding"), "{garbled}");
    let decoded = agent.patient("job_start", json!({"command": command, "encoding": "gbk"})).await;
    assert_eq!((&decoded["output"], decoded.get("detail")), (&json!("你好"), None));
    let unknown = json!({"command": command, "encoding": "klingon"});
    assert!(agent.refusal("job_start", unknown, "invalid_argument").await.contains("klingon"));
}

#[tokio::test]
async fn an_error_in_the_arguments_quotes_no_secret() {
    let secret = "0123456789".repeat(10);
    let agent = Agent::with(|mut config| {
        config.secrets.push(secret.as_str().into());
        config
    })
    .await;
    let arguments = json!({"command": "true", "env": [secret]});
    let message = agent.refusal("job_start", arguments, "invalid_argument").await;
    assert!(message.contains("[redacted]") && !message.contains("0123"), "{message}");
}
