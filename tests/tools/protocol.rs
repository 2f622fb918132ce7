//! The MCP server of the library, with sessions that are slow or broken and clients that are too.

use std::future::{pending, ready};

use jobwarden::ErrorKind;
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, PATIENCE_MS, assert_has, assert_shows, text};
use crate::client::Client;

fn client_of(agent: &Agent) -> Client {
    Client::of_library(ready(Ok(agent.session.clone()))).0
}

#[tokio::test]
async fn each_revision_with_a_handshake_is_spoken() {
    let agent = Agent::new().await;
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = client_of(&agent);
        let server = client.initialize(revision).await;
        let capabilities = json!({"tools": {}, "experimental": {"codex/sandbox-state-meta": {}}});
        assert_has(&server, json!({"protocolVersion": revision, "capabilities": capabilities}));
        assert_shows(&server, "instructions", "Never sleep and poll");
        assert_eq!(client.call("job_list", json!({})).await, json!({"jobs": []}));
    }
    assert_eq!(client_of(&agent).initialize("1999-01-01").await["protocolVersion"], "2025-11-25");
}

#[tokio::test]
async fn the_revision_without_a_handshake_is_spoken() {
    let agent = Agent::new().await;
    let mut client = client_of(&agent);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let server = client.request("server/discover", json!({"_meta": meta})).await["result"].take();
    assert!(server["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
    let list = client.request("tools/list", json!({"_meta": meta})).await;
    assert!(list.to_string().len() < 8000);
    let call = client.request("tools/call", json!({"name": "job_list", "_meta": meta})).await;
    assert_has(
        &call["result"],
        json!({"resultType": "complete", "structuredContent": {"jobs": []}}),
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn only_calls_wait_for_a_session_that_is_slow_to_open() {
    let agent = Agent::new().await;
    let (open, opened) = tokio::sync::oneshot::channel();
    let (mut client, _) = Client::of_library(async { opened.await.unwrap() });
    client.initialize("2025-06-18").await;
    let call = client.begin("job_list", json!({})).await;
    assert!(client.request("tools/list", json!({})).await["result"]["tools"].is_array());
    assert!(client.unclaimed.is_empty());
    open.send(Ok(agent.session.clone())).unwrap();
    assert_eq!(client.fields(call).await, json!({"jobs": []}));
}

#[tokio::test]
async fn a_session_that_failed_to_open_gives_its_cause_to_each_call() {
    let (mut client, _) =
        Client::of_library(ready(Err(ErrorKind::Storage.error("the disk is gone"))));
    for tool in ["job_list", "job_wait"] {
        let answer = client.request("tools/call", json!({"name": tool})).await;
        let error = json!({"error": "storage", "message": "the disk is gone"});
        assert_has(&answer["result"], json!({"isError": true, "structuredContent": error}));
    }
}

#[tokio::test]
async fn serving_ends_with_the_client_although_the_session_never_came() {
    let (mut client, serving) = Client::of_library(pending());
    client.begin("job_list", json!({})).await;
    client.close_input();
    tokio::time::timeout(PATIENCE / 2, serving).await.unwrap().unwrap();
}

#[tokio::test]
async fn serving_ends_when_answers_cannot_be_written() {
    let (mut client, serving) = Client::of_library(pending());
    client.close_output();
    client.ask("ping", json!({})).await;
    tokio::time::timeout(PATIENCE, serving).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_last_request_without_a_newline_is_answered_after_the_input_ends() {
    let (mut client, _) = Client::of_library(pending());
    client.write(br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).await;
    client.close_input();
    assert!(client.answer(1).await["result"]["tools"].is_array());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn garbage_is_answered_with_its_id_where_it_has_one_and_serving_goes_on() {
    let agent = Agent::new().await;
    let mut client = client_of(&agent);
    let deep = format!(r#"{{"id":"deep","params":{}"#, "[".repeat(100_000));
    let lines: [(&[u8], i32, Value); 9] = [
        (b"hello", -32700, Value::Null),
        (b"\xff\xfe\0", -32700, Value::Null),
        (br#"{"jsonrpc":"2.0","id":"cut","method":"tools/c"#, -32700, json!("cut")),
        (br#"{"params":{"text":"\ud83d"},"id":"half"}"#, -32700, json!("half")),
        (deep.as_bytes(), -32700, json!("deep")),
        (b"[1]", -32600, Value::Null),
        (br#"{"id":"old","method":"ping"}"#, -32600, json!("old")),
        (br#"{"jsonrpc":"2.0","id":"a","method":"tools/call"}"#, -32602, json!("a")),
        (br#"{"jsonrpc":"2.0","id":"b","method":"dance"}"#, -32601, json!("b")),
    ];
    for (line, code, id) in lines {
        client.write(&[b"\r\n", line, b"\n"].concat()).await;
        let answer = client.next(|_| true).await;
        assert_eq!((&answer["error"]["code"], &answer["id"]), (&json!(code), &id), "{answer}");
    }
    client.notify("notifications/cancelled", json!("nonsense")).await;
    let unknown = client.request("tools/call", json!({"name": "job_stop"})).await;
    assert_shows(&unknown["error"], "message", "job_kill");
    for arguments in [Value::Null, json!("{}")] {
        assert_eq!(client.call("job_list", arguments).await, json!({"jobs": []}));
    }
    assert!(client.unclaimed.is_empty(), "{:?}", client.unclaimed);
}

#[tokio::test]
async fn an_over_long_line_is_refused_with_its_id_from_either_end() {
    let (mut client, _) = Client::of_library(pending());
    let mebibyte = vec![b'x'; 1 << 20];
    let ends = [(r#"{"id":7,"params":""#, "\"}\n", 7), (r#"{"params":""#, "\",\"id\":8}\n", 8)];
    for (start, end, id) in ends {
        client.write(start.as_bytes()).await;
        for _ in 0..101 {
            client.write(&mebibyte).await;
        }
        client.write(end.as_bytes()).await;
        assert_shows(&client.answer(id).await["error"], "message", "100 MiB");
    }
    assert_eq!(client.request("ping", json!({})).await["result"], json!({}));
}

#[tokio::test]
async fn answers_that_are_written_in_parts_never_mix() {
    let agent = Agent::new().await;
    let mut client = client_of(&agent);
    let mut calls = Vec::new();
    for lines in 981..=1000 {
        let argv = json!([env!("CARGO_BIN_EXE_misbehave"), "count", lines]);
        let start = json!({"argv": argv, "wait_ms": PATIENCE_MS});
        calls.push((lines, client.begin("job_start", start).await));
    }
    for (lines, id) in calls {
        assert_eq!(text(&client.fields(id).await["output"]).lines().count(), lines);
    }
}
