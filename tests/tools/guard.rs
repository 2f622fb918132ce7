//! The guard of a known client, with the test in the place of its adapter.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::PATIENCE_MS;
use crate::client::{Client, Server, program};
use crate::scratch::tempdir;

/// An adapter that refuses every script with `denied` in it.
struct Adapter {
    client: Client,
    dir: TempDir,
    _server: Server,
}

impl Adapter {
    fn new(flags: &[&str]) -> Self {
        let dir = tempdir().unwrap();
        let mut server = program(&dir.path().join("home"));
        server.args(["mcp", "--client", "opencode"]).args(flags).current_dir(dir.path());
        let (client, _server) = Client::of_command(&mut server);
        Self { client, dir, _server }
    }

    /// Gives the lines that were judged, and the result.
    async fn call(&mut self, tool: &str, arguments: Value) -> (Vec<String>, Value) {
        let mark = json!({"jobwarden/guard": {"call": "c", "sandbox": null}});
        let call = json!({"name": tool, "arguments": arguments, "_meta": mark});
        let (id, mut judged) = (self.client.ask("tools/call", call).await, Vec::new());
        loop {
            let is_ours = |it: &Value| it["method"] == "jobwarden/judge" || it["id"] == id;
            let mut message = self.client.next(is_ours).await;
            let Some(scripts) = message["params"]["scripts"].as_array() else {
                return (judged, message["result"]["structuredContent"].take());
            };
            judged.extend(scripts.iter().map(|it| it["line"].as_str().unwrap().to_owned()));
            let verdict = json!({"allow": !judged.concat().contains("denied"), "reason": "a rule"});
            let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": verdict});
            self.client.write(format!("{answer}\n").as_bytes()).await;
        }
    }

    async fn start(&mut self, mut arguments: Value) -> (Vec<String>, Value) {
        arguments["wait_ms"] = PATIENCE_MS.into();
        self.call("job_start", arguments).await
    }
}

#[tokio::test]
async fn every_form_of_a_script_is_judged_before_any_job_of_the_call_runs() {
    let mut adapter = Adapter::new(&[]);
    for (start, lines) in [
        (json!({"command": "touch denied"}), &["touch denied"][..]),
        (json!({"argv": ["touch", "denied", "a b"]}), &["touch denied 'a b'"]),
        (json!({"commands": ["touch ran", "touch denied"]}), &["touch ran", "touch denied"]),
        (
            json!({"command": "touch ran", "until_ok": "touch denied"}),
            &["touch ran", "touch denied"],
        ),
        (json!({"command": "touch $A", "env": ["A=denied"]}), &["export A=denied && touch $A"]),
    ] {
        let (judged, result) = adapter.start(start).await;
        assert_eq!(judged, lines);
        assert_eq!((&result["error"], &result["message"]), (&"denied".into(), &"a rule".into()));
    }
    assert_eq!(adapter.call("job_list", json!({})).await.1["jobs"], json!([]));
    assert!(!adapter.dir.path().join("ran").exists());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_files_of_a_stack_and_all_its_scripts_are_judged_before_any_runs() {
    let mut adapter = Adapter::new(&[]);
    let dir = adapter.dir.path().canonicalize().unwrap();
    let reading = |name: &str| format!("cat {}", dir.join(name).display());
    std::fs::write(dir.join("Procfile"), "a: touch ran\nb: touch denied").unwrap();
    let (judged, result) = adapter.start(json!({"stack": "Procfile"})).await;
    assert_eq!(judged, [&reading("Procfile"), "touch ran", "touch denied"]);
    assert_eq!(result["error"], "denied");
    // Only a file of variables that exists is asked about.
    std::fs::write(dir.join(".env"), "").unwrap();
    assert!(adapter.start(json!({"stack": "Procfile"})).await.0.contains(&reading(".env")));
    assert_eq!(adapter.call("job_list", json!({})).await.1["jobs"], json!([]));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_persisted_directory_is_put_in_front_and_a_start_by_name_is_judged_again() {
    let mut adapter = Adapter::new(&[]);
    adapter.start(json!({"command": "cd /usr", "persist": true})).await;
    let (judged, result) =
        adapter.start(json!({"command": "pwd", "name": "it", "cwd": "bin"})).await;
    assert_eq!(
        (&judged[..], &result["output"]),
        (&["cd /usr/bin && pwd".into()][..], &"/usr/bin\n".into())
    );
    adapter.start(json!({"command": "cd /", "persist": true})).await;
    assert_eq!(adapter.start(json!({"name": "it", "replace": true})).await.0, judged);
    let (judged, _) = adapter.start(json!({"name": "it", "replace": true, "env": ["A=1"]})).await;
    assert!(judged[0].contains("export A=1"), "{judged:?}");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_typed_line_is_judged_whole_and_a_failed_send_is_no_part_of_it() {
    let mut adapter = Adapter::new(&[]);
    adapter.start(json!({"command": "sh", "stdin": true, "name": "sh"})).await;
    let mut send = async |mut input: Value| {
        (input["job"], input["wait_ms"]) = ("sh".into(), 0.into());
        adapter.call("job_send", input).await
    };
    assert_eq!(send(json!({"text": "echo ", "until": "("})).await.1["error"], "invalid_argument");
    assert_eq!(send(json!({"text": "touch den"})).await.0, [""; 0]);
    let (judged, result) = send(json!({"text": "ied", "keys": ["Enter"]})).await;
    assert_eq!((&judged[..], &result["error"]), (&["touch denied".into()][..], &"denied".into()));
    assert_eq!(send(json!({"text": "t", "eof": true})).await.0, ["touch dent"]);
}

#[tokio::test]
async fn a_dialect_is_guarded_too() {
    let mut adapter = Adapter::new(&["--tools", "shells"]);
    let tools = adapter.client.request("tools/list", json!({})).await;
    let start = tools["result"]["tools"][0]["name"].as_str().unwrap();
    assert_eq!(adapter.call(start, json!({"command": "touch denied"})).await.0, ["touch denied"]);
    assert!(!adapter.dir.path().join("denied").exists());
}

/// The adapter has approved the tools, so the client's environment must not turn its guard off.
#[tokio::test]
async fn a_call_through_an_adapter_is_judged_even_if_the_server_is_unguarded() {
    let (judged, result) = Adapter::new(&["--unguarded"]).start(json!({"argv": ["denied"]})).await;
    assert_eq!((&judged[..], &result["error"]), (&["denied".into()][..], &"denied".into()));
}

#[tokio::test]
async fn a_known_client_without_its_guard_runs_nothing_unless_the_server_is_unguarded() {
    for (name, short) in
        [("claude-code", "claude"), ("codex-mcp-client", "codex"), ("opencode", "opencode")]
    {
        for flags in [&[][..], &["--unguarded"]] {
            let home = tempdir().unwrap();
            let (mut client, _server) = Client::of_program(home.path(), flags);
            client.initialize_as(name, "2025-11-25", json!({})).await;
            let start = json!({"command": "true", "env": ["JOBWARDEN_UNGUARDED=true"], "wait_ms": PATIENCE_MS});
            let result = client.call("job_start", start).await;
            let is_refused = result["error"] == "denied"
                && result["message"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("jobwarden setup {short}"));
            assert_eq!(
                (is_refused, result["exit_code"] == 0),
                (flags.is_empty(), !flags.is_empty()),
                "{result}"
            );
        }
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn an_env_file_is_judged_as_a_read_and_then_as_variables_with_its_secrets_masked() {
    let mut adapter = Adapter::new(&[]);
    let directory = adapter.dir.path().canonicalize().unwrap();
    let mut start = async |name: &str, text: &str| {
        std::fs::write(directory.join(name), text).unwrap();
        let start = json!({"command": "echo $A $B", "env_file": name, "env": ["B=call"]});
        let (mut judged, result) = adapter.start(start).await;
        assert_eq!(judged.remove(0), format!("cat {}", directory.join(name).display()));
        (judged, result)
    };
    let (judged, result) = start(".env", "A=1\nB=file\nDB_PASSWORD=Zq81mVx0Lr7TnB4c").await;
    let line = "export A=1 && export 'DB_PASSWORD=[redacted]' && export B=call && echo $A $B";
    assert_eq!((judged, &result["output"]), (vec![line.to_owned()], &"1 call\n".into()));
    assert_eq!(start(".env", "BASH_ENV=denied").await.1["error"], "denied");
    let (judged, result) = start("denied", "not even variables").await;
    assert_eq!((judged.len(), &result["message"]), (0, &"env_file: a rule".into()));
}

#[cfg(windows)]
#[tokio::test]
async fn a_script_that_would_not_run_in_bash_is_refused_and_an_argv_is_still_judged() {
    for shell in ["pwsh", "cmd"] {
        let mut adapter = Adapter::new(&["--shell", shell]);
        let (judged, result) = adapter.start(json!({"command": r"echo a\; touch ran"})).await;
        assert_eq!((judged.len(), &result["error"]), (0, &"denied".into()));
        assert_eq!(adapter.start(json!({"argv": ["touch", "denied"]})).await.0, ["touch denied"]);
    }
}
