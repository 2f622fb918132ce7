//! Where the jobs of an MCP server start.

use serde_json::json;

use crate::agent::{PATIENCE_MS, assert_has, eventually, text};
use crate::client::{Client, program};
use crate::needs::skip_for_lack_of;

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn cwd_is_where_jobs_start_and_the_instructions_name_it() {
    let home = crate::scratch::tempdir().unwrap();
    let (mut client, _server) = Client::of_program(home.path(), &["--cwd", "/usr"]);
    let greeting = client.initialize_as("test", "2025-11-25", json!({"roots": {}})).await;
    assert!(text(&greeting["instructions"]).ends_with("Jobs start in /usr."), "{greeting}");
    let result = client.call("job_start", json!({"command": "pwd", "cwd": "bin"})).await;
    assert_has(&result, json!({"output": "/usr/bin\n"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_server_that_was_started_nowhere_takes_the_clients_first_root() {
    let home = crate::scratch::tempdir().unwrap();
    let root = home.path().join("my shop");
    std::fs::create_dir(&root).unwrap();
    let (mut client, _server) =
        Client::of_command(program(home.path()).arg("mcp").current_dir("/"));
    client.initialize_as("test", "2025-11-25", json!({"roots": {}})).await;
    let call = client.begin("job_start", json!({"command": "pwd"})).await;
    let question = client.next(|message| message["method"] == "roots/list").await;
    let roots = json!([{"uri": format!("file://{}/my%20shop", home.path().display())}, {"uri": "file:///usr"}]);
    let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": roots}});
    client.write(format!("{answer}\n").as_bytes()).await;
    assert_has(&client.fields(call).await, json!({"output": format!("{}\n", root.display())}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_change_of_the_roots_moves_later_jobs() {
    let home = crate::scratch::tempdir().unwrap();
    let (mut client, _server) =
        Client::of_command(program(home.path()).arg("mcp").current_dir("/"));
    client.initialize_as("test", "2025-11-25", json!({"roots": {"listChanged": true}})).await;
    for root in ["/usr", "/usr/lib"] {
        // A call that is sent just after the notification may overtake it.
        let (call, question) = loop {
            let start = json!({"command": "pwd", "wait_ms": PATIENCE_MS});
            let call = client.begin("job_start", start).await;
            let next = client.next(|it| it["method"] == "roots/list" || it["id"] == call).await;
            if next["method"] == "roots/list" {
                break (call, next);
            }
        };
        let roots = json!({"roots": [{"uri": format!("file://{root}")}]});
        let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": roots});
        client.write(format!("{answer}\n").as_bytes()).await;
        assert_has(&client.fields(call).await, json!({"output": format!("{root}\n")}));
        client.notify("notifications/roots/list_changed", json!({})).await;
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_client_without_a_handshake_is_asked_for_its_roots_by_a_result_and_only_once() {
    let home = crate::scratch::tempdir().unwrap();
    let (mut client, _server) =
        Client::of_command(program(home.path()).arg("mcp").current_dir("/"));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let start = json!({"command": "pwd", "wait_ms": PATIENCE_MS});
    let call = json!({"name": "job_start", "arguments": start, "_meta": meta});
    let asked = client.request("tools/call", call.clone()).await["result"].take();
    assert_eq!(asked["resultType"], "input_required");
    assert_eq!(asked["inputRequests"]["roots"]["method"], "roots/list");

    let mut answered = call.clone();
    answered["inputResponses"] = json!({"roots": {"roots": [{"uri": "file:///usr"}]}});
    for (call, job) in [(answered, "j1"), (call, "j2")] {
        let result = client.request("tools/call", call).await["result"].take();
        assert_has(&result["structuredContent"], json!({"job": job, "output": "/usr\n"}));
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Landlock")]
async fn a_relative_confinement_starts_from_cwd_or_the_clients_root_and_not_from_the_servers() {
    for flags in [&["--cwd", "shop"][..], &[]] {
        let dir = crate::scratch::tempdir().unwrap();
        let [home, user, scratch] = ["home", "user", "scratch"].map(|name| dir.path().join(name));
        std::fs::create_dir_all(user.join("shop")).unwrap();
        std::fs::create_dir(&scratch).unwrap();
        let mut server = program(&home);
        server.args(["mcp", "--confine", "."]).args(flags);
        server.current_dir(&user).env("HOME", &user).env("TMPDIR", &scratch);
        let (mut client, _server) = Client::of_command(&mut server);
        client.initialize_as("test", "2025-11-25", json!({"roots": {}})).await;
        // The call's own directory must not move the confinement.
        let start =
            json!({"command": "touch shop/inside outside", "cwd": "..", "wait_ms": PATIENCE_MS});
        let call = client.begin("job_start", start).await;
        if flags.is_empty() {
            let question = client.next(|message| message["method"] == "roots/list").await;
            let roots = json!([{"uri": format!("file://{}/shop", user.display())}]);
            let answer =
                json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": roots}});
            client.write(format!("{answer}\n").as_bytes()).await;
        }
        let result = client.fields(call).await;
        if result["message"].as_str().is_some_and(|it| it.contains("cannot be confined")) {
            return skip_for_lack_of("Landlock");
        }
        assert!(user.join("shop/inside").exists(), "{flags:?}: {result}");
        assert!(!user.join("outside").exists(), "{flags:?}: {result}");
    }
}

#[tokio::test]
async fn on_end_runs_only_for_an_end_that_no_call_saw_and_gets_its_fields_as_variables() {
    let home = crate::scratch::tempdir().unwrap();
    let (told, gate) = (home.path().join("told"), home.path().join("gate"));
    let fields = "$JOBWARDEN_ENDED_NAME $JOBWARDEN_ENDED_EXIT_CODE $JOBWARDEN_ENDED_THREAD";
    let on_end = format!("echo \"{fields}\" >> {told:?}");
    let (mut client, _server) = Client::of_program(home.path(), &["--on-end", &on_end]);
    client
        .call("job_start", json!({"command": "true", "name": "awaited", "wait_ms": 40_000}))
        .await;
    client.call("job_start", json!({"command": "sleep 600", "name": "killed", "wait_ms": 0})).await;
    client.call("job_kill", json!({"job": "killed"})).await;
    let command = format!("until [ -e {gate:?} ]; do sleep 0.01; done; exit 3");
    let arguments = json!({"command": command, "name": "$(false); x", "wait_ms": 0});
    let call = json!({"name": "job_start", "arguments": arguments, "_meta": {"threadId": "t7"}});
    client.request("tools/call", call).await;
    std::fs::write(gate, "").unwrap();
    let read = || std::fs::read_to_string(&told).unwrap_or_default();
    eventually("the command runs", async || read().contains("t7")).await;
    assert_eq!(read(), "$(false); x 3 t7\n");
}
