//! The methods that a host in another language has beside MCP's.

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::agent::{PATIENCE_MS, assert_has, assert_shows};
use crate::client::{Client, Server};

async fn open(flags: &[&str]) -> (Client, Server, TempDir) {
    let home = tempdir().unwrap();
    let (mut client, server) = Client::of_program(home.path(), flags);
    assert_eq!(result(&mut client, "jobwarden/open", json!({})).await["protocol"], 1);
    (client, server, home)
}

async fn result(client: &mut Client, method: &str, params: Value) -> Value {
    let mut answer = client.request(method, params).await;
    assert!(answer["error"].is_null(), "{answer}");
    answer["result"].take()
}

async fn call(client: &mut Client, name: &str, arguments: Value, extra: Value) -> Value {
    let params = json!({"name": name, "arguments": arguments, "_meta": {"jobwarden/call": extra}});
    result(client, "tools/call", params).await
}

/// The events of a subscription, until it ends or one of them is `last`.
async fn events(client: &mut Client, subscription: &Value, last: &str) -> Vec<Value> {
    let mut all: Vec<Value> = Vec::new();
    while !all.iter().any(|event| event["event"] == last) {
        match result(client, "jobwarden/next", subscription.clone()).await["events"].take() {
            Value::Array(batch) if !batch.is_empty() => all.extend(batch),
            _ => break,
        }
    }
    all
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn events_carry_the_labels_of_the_call_and_whole_characters() {
    let (mut client, _server, _home) = open(&[]).await;
    let subscription = result(&mut client, "jobwarden/subscribe", json!({})).await;
    let script = r"printf '\303'; read -r _; printf '\251%s' $WORD";
    let start = json!({"command": script, "stdin": true, "wait_ms": 0});
    let extra = json!({"labels": {"call": "7"}, "env": {"WORD": "lan"}, "fields_only": true});
    let started = call(&mut client, "job_start", start, extra).await;
    assert_eq!(started["content"], json!([]));

    let mut seen = events(&mut client, &subscription, "output").await;
    client.call("job_send", json!({"job": "j1", "text": "\n", "wait_ms": 0})).await;
    seen.extend(events(&mut client, &subscription, "ended").await);
    let text: String = seen.iter().filter_map(|event| event["output"].as_str()).collect();
    assert_eq!(text, "élan");
    assert!(seen.iter().all(|event| event["labels"]["call"] == "7"), "{seen:?}");
    assert_has(seen.last().unwrap(), json!({"event": "ended", "exit_code": 0}));
}

#[tokio::test]
async fn the_events_of_one_job_begin_at_its_start_and_end_with_it() {
    let (mut client, _server, _home) = open(&[]).await;
    for command in ["echo one", "echo two"] {
        client.call("job_start", json!({"command": command, "wait_ms": PATIENCE_MS})).await;
    }
    for (output, kinds) in [(true, "started output ended"), (false, "started ended")] {
        let wanted = json!({"job": "j1", "output": output});
        let subscription = result(&mut client, "jobwarden/subscribe", wanted).await;
        let seen = events(&mut client, &subscription, "").await;
        let seen: Vec<_> = seen.iter().map(|event| event["event"].as_str().unwrap()).collect();
        assert_eq!(seen.join(" "), kinds);
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
async fn a_subscription_without_output_passes_over_a_flood_and_has_each_prompt() {
    let (mut client, _server, _home) = open(&[]).await;
    let subscription = result(&mut client, "jobwarden/subscribe", json!({"output": false})).await;
    let script = "seq 2000000; read -r _; echo again; read -r _";
    client.call("job_start", json!({"command": script, "stdin": true, "wait_ms": 0})).await;
    let mut seen = Vec::new();
    for _ in 0..2 {
        seen.extend(events(&mut client, &subscription, "waiting_for_input").await);
        client.call("job_send", json!({"job": "j1", "text": "\n", "wait_ms": 0})).await;
    }
    seen.extend(events(&mut client, &subscription, "ended").await);
    let seen: Vec<_> = seen.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(seen, ["started", "waiting_for_input", "waiting_for_input", "ended"]);
}

#[tokio::test]
async fn a_strict_call_takes_none_of_a_models_other_spellings() {
    let (mut client, _server, _home) = open(&[]).await;
    let strict = || json!({"strict": true});
    let spellings = [
        json!({"command": "true", "wait_ms": "5000"}),
        json!({"command": "true", "stdin": 1}),
        json!({"command": "true", "name": 3}),
        json!({"command": "true", "wait_for_previous": true}),
        json!({"commands": "true"}),
    ];
    for start in spellings {
        let refused = call(&mut client, "job_start", start.clone(), strict()).await;
        assert_eq!(refused["structuredContent"]["error"], "invalid_argument", "{start}");
    }
    let start = json!({
        "command": "echo $A", "env": {"A": "null"}, "name": null, "restart": 0, "max_bytes": 0,
        "wait_ms": PATIENCE_MS,
    });
    let started = call(&mut client, "job_start", start, strict()).await;
    assert_has(&started["structuredContent"], json!({"job": "j1", "output": "null\n"}));
    let listed = call(&mut client, "job_list", json!({"job": "null"}), strict()).await;
    assert_eq!(listed["structuredContent"]["error"], "not_found");
}

#[tokio::test]
async fn a_strict_call_can_make_a_job_ready_as_soon_as_it_has_started() {
    let (mut client, _server, _home) = open(&[]).await;
    let program = std::path::absolute(env!("CARGO_BIN_EXE_misbehave")).unwrap();
    let argv = [program.to_str().unwrap(), "sleep"];
    let start = json!({"argv": argv, "until_quiet_ms": 0, "wait_ms": PATIENCE_MS});
    let started = call(&mut client, "job_start", start, json!({"strict": true})).await;
    assert_has(&started["structuredContent"], json!({"status": "running", "reason": "quiet"}));
}

#[tokio::test]
async fn a_model_cannot_give_the_arguments_that_are_for_programs() {
    let (mut client, _server, _home) = open(&[]).await;
    for (name, value) in
        [("input", json!("x")), ("labels", json!({"a": "b"})), ("peek", json!(true))]
    {
        let refused = client.call("job_start", json!({"command": "true", name: value})).await;
        assert_shows(&refused, "message", &format!("{name:?} is not an argument"));
    }
}

#[tokio::test]
async fn unsubscribing_answers_a_pull_that_is_waiting() {
    let (mut client, _server, _home) = open(&[]).await;
    let subscription = result(&mut client, "jobwarden/subscribe", json!({})).await;
    let pull = client.ask("jobwarden/next", subscription.clone()).await;
    client.request("ping", json!({})).await;
    result(&mut client, "jobwarden/unsubscribe", subscription).await;
    assert_eq!(client.answer(pull).await["result"], json!({"events": []}));
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn only_the_clients_yes_lets_a_job_start() {
    let (mut client, _server, _home) = open(&["--ask", "start"]).await;
    let answers = [
        (json!({"result": {"allow": false, "reason": "not today"}}), Some("not today")),
        (json!({"result": {}}), Some("did not allow")),
        (json!({"result": {"allow": "yes"}}), Some("did not allow")),
        (json!({"error": {"code": -32601, "message": "unknown"}}), Some("could not be asked")),
        (json!({"result": {"allow": true}}), None),
    ];
    for (mut answer, refusal) in answers {
        let start = json!({"command": "echo hi", "env": ["A=b"], "wait_ms": PATIENCE_MS});
        let start = client.begin("job_start", start).await;
        let question = client.next(|message| message["method"] == "jobwarden/approve_start").await;
        assert_has(&question["params"], json!({"command": "echo hi", "env": {"A": "b"}}));
        (answer["jsonrpc"], answer["id"]) = ("2.0".into(), question["id"].clone());
        client.write(format!("{answer}\n").as_bytes()).await;
        let fields = client.fields(start).await;
        match refusal {
            Some(reason) => assert_shows(&fields, "message", reason),
            None => assert_has(&fields, json!({"job": "j1", "output": "hi\n"})),
        }
    }
}

#[tokio::test]
async fn every_set_names_the_shell_of_the_server() {
    let (mut client, _server, _home) = open(&["--shell", "pwsh"]).await;
    for name in ["jobs", "shells"] {
        let set = result(&mut client, "jobwarden/tools", json!({"tools": name})).await;
        let command = &set["tools"][0]["schema"]["properties"]["command"];
        assert_eq!(command["description"], "PowerShell script", "{name}");
    }
}

#[tokio::test]
async fn a_host_describes_and_calls_any_set_whatever_is_served() {
    let (mut client, _server, _home) = open(&["--client", "claude"]).await;
    let set = result(&mut client, "jobwarden/tools", json!({"tools": "shells"})).await;
    assert_has(&set["tools"][0], json!({"name": "bash", "risk": "high"}));
    assert_eq!(set["definitions"]["openai_chat"][0]["function"]["name"], "bash");

    let extra = json!({"tools": "shells"});
    let ran = call(&mut client, "bash", json!({"command": "echo $((6 * 7))"}), extra.clone()).await;
    assert!(ran["structuredContent"].to_string().contains("42"), "{ran}");
    let made_up = call(&mut client, "zsh", json!({}), extra).await;
    assert_eq!(made_up["isError"], true);
    assert_shows(&made_up["content"][0], "text", "use bash");
}

#[tokio::test]
async fn a_bad_request_gets_an_error_that_names_the_cause() {
    let (mut client, _server, _home) = open(&[]).await;
    let bad_extra = json!({"name": "job_list", "_meta": {"jobwarden/call": {"lables": {}}}});
    for (method, params, kind, cause) in [
        ("jobwarden/tools", json!({"tools": "zsh"}), "invalid_argument", "not a set"),
        ("jobwarden/subscribe", json!({"jobs": []}), "invalid_argument", "`jobs`"),
        ("jobwarden/subscribe", json!({"job": "j9"}), "not_found", "j9"),
        ("jobwarden/next", json!({"subscription": 9}), "not_found", "subscription 9"),
        ("tools/call", bad_extra, "invalid_argument", "`lables`"),
    ] {
        let error = client.request(method, params).await["error"].take();
        assert_eq!(error["data"]["error"], kind, "{error}");
        assert_shows(&error, "message", cause);
    }
    assert_eq!(client.request("jobwarden/other", json!({})).await["error"]["code"], -32601);
}

#[tokio::test]
async fn a_client_can_leave_without_closing_its_pipe() {
    let (mut client, mut server, _home) = open(&[]).await;
    client.notify("jobwarden/leave", json!({})).await;
    assert!(server.exit().await.success());
}
