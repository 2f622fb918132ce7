//! How each known client is served: by `--client`, and by its own name.

use jobwarden::tools::Profile;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::agent::{PATIENCE_MS, assert_has, text};
use crate::client::{Client, Server, program};

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

/// A client that gives its name where its revision has it: in the handshake, or in each request.
struct Named {
    client: Client,
    meta: Value,
    _server: Server,
    _home: TempDir,
}

impl Named {
    async fn new(name: &str, revision: &str, flags: &[&str]) -> Self {
        let home = tempdir().unwrap();
        let (mut client, server) =
            Client::of_program(home.path(), &[flags, &["--unguarded"]].concat());
        let mut meta = json!({});
        if revision == "2026-07-28" {
            meta = json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": {"name": name, "version": "1"},
            });
        } else {
            client.initialize_as(name, revision, json!({})).await;
        }
        Self { client, meta, _server: server, _home: home }
    }

    async fn list(&mut self) -> Value {
        self.client.request("tools/list", json!({"_meta": self.meta})).await["result"].take()
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments, "_meta": self.meta});
        self.client.request("tools/call", params).await["result"].take()
    }

    /// Asks for more output and a longer wait than any client takes.
    async fn greedy(&mut self) -> Value {
        let start = json!({"command": "seq 20000", "wait_ms": 9_000_000, "max_bytes": 200_000});
        self.call("job_start", start).await
    }

    async fn always_loaded(&mut self) -> usize {
        let list = self.list().await;
        let tools = list["tools"].as_array().unwrap().iter();
        tools.filter(|tool| tool["_meta"]["anthropic/alwaysLoad"] == true).count()
    }
}

#[tokio::test]
async fn a_clients_own_name_brings_only_its_longest_wait_and_tools_shown_up_front() {
    let clients = [
        ("claude-code", 690, 6),
        ("codex-mcp-client", 297, 0),
        ("gemini-cli-mcp-client", 590, 0),
        ("opencode", 690, 0),
        ("stranger", 55, 0),
    ];
    for (name, seconds, marked) in clients {
        for revision in REVISIONS {
            let mut client = Named::new(name, revision, &[]).await;
            assert_eq!(client.always_loaded().await, marked, "{name} {revision}");
            let detail = format!("the wait was cut to max-wait, {seconds}000 ms");
            let result = client.greedy().await;
            assert_has(&result["structuredContent"], json!({"detail": detail, "omitted": null}));
        }
    }
}

#[tokio::test]
async fn a_profile_chooses_the_form_and_keeps_a_result_under_the_clients_cut() {
    let clients = [
        ("claude", false, 50_000),
        ("codex", false, 48_000),
        ("gemini", true, 40_000),
        ("opencode", true, 36_000),
    ];
    for (name, structured, cut) in clients {
        let mut client = Named::new("stranger", REVISIONS[1], &["--client", name]).await;
        let result = client.greedy().await;
        assert_eq!(result["structuredContent"].is_object(), structured, "{name}");
        assert!((cut / 2..cut).contains(&text(&result["content"][0]["text"]).len()), "{name}");
        let error = client.call("job_read", json!({"job": "absent"})).await;
        assert_eq!(error["isError"], true);
        assert_eq!(error["structuredContent"].is_object(), structured, "{name}");
    }
}

#[tokio::test]
async fn a_flag_beats_the_profile_which_beats_the_clients_name() {
    let cases: [(&[&str], Value); 3] = [
        (&[], json!("the wait was cut to max-wait, 590000 ms")),
        (&["--max-wait", "1h"], json!("the wait was cut to max-wait, 3600000 ms")),
        (&["--max-wait", "0"], Value::Null),
    ];
    for (flags, detail) in cases {
        let flags = [&["--client", "gemini"], flags].concat();
        let mut client = Named::new("claude-code", REVISIONS[0], &flags).await;
        assert_eq!(client.always_loaded().await, 0);
        assert_eq!(client.greedy().await["structuredContent"]["detail"], detail);
    }
}

#[tokio::test]
async fn with_a_profile_a_wait_for_an_end_takes_the_longest_wait_unasked() {
    let flags = ["--client", "gemini", "--max-wait", "20ms"];
    let mut client = Named::new("stranger", REVISIONS[0], &flags).await;
    let told = client.list().await["tools"][1]["inputSchema"]["properties"]["wait_ms"].take();
    assert!(text(&told["description"]).contains("then 20,"), "{told}");
    client.call("job_start", json!({"command": "sleep 300", "wait_ms": 0})).await;
    // The usual 30 s would have been cut, with a note.
    let end = client.call("job_wait", json!({"job": 1})).await;
    assert_has(&end["structuredContent"], json!({"reason": "deadline", "detail": null}));
    let line = client.call("job_wait", json!({"job": 1, "until": "never"})).await;
    assert!(text(&line["structuredContent"]["detail"]).contains("20 ms; wait again"));
}

#[tokio::test]
async fn the_list_of_tools_is_under_5500_bytes_for_every_profile() {
    for name in Profile::names() {
        let list = Named::new("stranger", REVISIONS[1], &["--client", name]).await.list().await;
        // Also as a client measures it that prints a space after each comma and colon.
        let spaced = serde_json::to_string_pretty(&list).unwrap();
        let lines = spaced.lines().map(str::trim);
        let bytes: usize = lines.map(|line| line.len() + usize::from(line.ends_with(','))).sum();
        println!("{name}: {} bytes, and {bytes} with spaces", list.to_string().len());
        assert!(bytes < 5500);
    }
}

#[tokio::test]
async fn a_rare_argument_works_under_a_profile_and_is_listed_only_without_one() {
    for (flags, is_listed) in [(&["--client", "gemini"][..], false), (&[], true)] {
        let mut client = Named::new("gemini-cli-mcp-client", REVISIONS[0], flags).await;
        let listed = client.list().await["tools"][0]["inputSchema"]["properties"].take();
        assert!(listed["stack"].is_object() && listed["argv"].is_object() == is_listed);
        let start =
            json!({"argv": [env!("CARGO_BIN_EXE_jobwarden"), "--version"], "wait_ms": PATIENCE_MS});
        assert_eq!(client.call("job_start", start).await["structuredContent"]["exit_code"], 0);
    }
}

#[tokio::test]
async fn no_profile_changes_a_dialects_result() {
    let flags = ["--tools", "shells", "--client", "codex"];
    let mut client = Named::new("stranger", REVISIONS[0], &flags).await;
    let result = client.call("bash", json!({"command": "seq 10000"})).await;
    assert_eq!(text(&result["structuredContent"]["output"]).lines().count(), 10_000);
}

#[tokio::test]
async fn the_arguments_that_clients_add_are_taken() {
    let mut client = Named::new("gemini-cli-mcp-client", REVISIONS[0], &[]).await;
    let start = json!({
        "command": "true", "wait_ms": PATIENCE_MS, "wait_for_previous": true, "description": "Try it",
    });
    assert_eq!(client.call("job_start", start).await["structuredContent"]["exit_code"], 0);
    let record = client.call("job_list", json!({"job": 1, "wait_for_previous": false})).await;
    assert_eq!(record["structuredContent"]["labels"], json!({"description": "Try it"}));
}

#[test]
fn an_unknown_client_in_the_variable_is_refused_with_the_known_ones() {
    let home = tempdir().unwrap();
    let run = program(home.path()).arg("mcp").env("JOBWARDEN_CLIENT", "clod").output().unwrap();
    let said = String::from_utf8_lossy(&run.stderr);
    assert!(!run.status.success() && Profile::names().all(|name| said.contains(name)), "{said}");
}

#[test]
fn the_reference_has_each_profile() {
    for profile in Profile::names().map(|name| name.parse::<Profile>().unwrap()) {
        let own = profile.mcp_name.map(|name| format!(" `{name}`")).unwrap_or_default();
        let form = if profile.text_only { "text" } else { "both forms" };
        let (name, seconds, bytes) = (profile.name, profile.max_wait.as_secs(), profile.max_output);
        let row = format!("| `{name}` |{own} | {form} | {seconds} s | {bytes} |");
        assert!(include_str!("../../docs/tools.md").contains(&row), "{row}");
    }
}
