use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::host::{Host, eventually, is_alive, string};

struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Server {
    fn start(home: &Path, set: &str, flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jobwarden"));
        // Windows needs its variables to find a shell.
        if cfg!(unix) {
            command.env_clear().env("PATH", env!("PATH"));
        }
        let mut child = command
            .args(["mcp", "--tools", set])
            .args(flags)
            .envs([("PLAIN", "seen"), ("API_TOKEN", "made-up")])
            .env("JOBWARDEN_HOME", home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut server = Self { answers: BufReader::new(child.stdout.take().unwrap()), child };
        let client = json!({"name": "test", "version": "0"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        server.request("initialize", hello);
        server
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(self.child.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap().get("result").expect(&line).clone()
    }

    fn tools(&mut self) -> Vec<String> {
        let list = self.request("tools/list", json!({}));
        list["tools"].as_array().unwrap().iter().map(|tool| string(&tool["name"]).into()).collect()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    fn json(&mut self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments)["structuredContent"].clone()
    }
}

impl Drop for Server {
    /// A wait closes the server's stdin first.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

#[test]
fn bash_is_listed_with_underscores_takes_both_spellings_and_lists_under_jobs() {
    let home = tempfile::tempdir().unwrap();
    let mut server = Server::start(home.path(), "bash", &[]);
    let names = ["bash_spawn", "bash_status", "bash_output", "bash_kill", "bash_list"];
    assert_eq!(server.tools(), names);
    for name in ["bash.spawn", "bash_spawn"] {
        let result = server.json(name, json!({"cmd": "echo hi", "block": true}));
        assert_eq!(result["output"], "[out] hi\n");
    }
    assert_eq!(server.json("bash_list", json!({}))["jobs"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_job_whose_host_died_is_killed_with_the_cause_in_every_dialect() {
    let host = Host::new("bash").await;
    let mut server = Server::start(host.system.home(), "bash", &[]);
    let job = server.json("bash_spawn", json!({"cmd": "sleep 300"}));
    server.child.kill().unwrap();
    drop(server);
    eventually(async || !is_alive(job["pid"].as_u64().unwrap())).await;
    let name = string(&job["handle"]).strip_prefix("bg_").unwrap().strip_suffix("_1").unwrap();
    let mut host = host.in_session(name).await;
    for (set, tool, arguments, word) in [
        ("bash", "bash.status", json!({"handle": job["handle"]}), r#""status":"killed""#),
        ("shells", "bash_output", json!({"bash_id": "bash_1"}), r#""status":"exited""#),
        ("channels", "job_output", json!({"job_id": "bash-1"}), "[status: killed, "),
        ("process", "process", json!({"action": "read", "session_id": "calm-otter"}), ":\"killed"),
    ] {
        host.tools = set.parse().unwrap();
        let text = host.call(tool, arguments).await.text;
        assert!(text.contains(word) && text.contains("its host died"), "{text}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn shells_hands_over_a_command_at_max_wait_and_ends_it_when_the_client_goes() {
    let home = tempfile::tempdir().unwrap();
    let mut server = Server::start(home.path(), "shells", &["--max-wait", "100ms"]);
    assert_eq!(server.tools(), ["bash", "bash_output", "kill_bash"]);
    let mut result = server.json("bash", json!({"command": "echo $$; sleep 300"}));
    assert_eq!(json!([result["status"], result["bash_id"]]), json!(["running", "bash_1"]));
    while result["output"] == "" && result["status"] == "running" {
        result = server.json("bash_output", json!({"bash_id": "bash_1"}));
    }
    drop(server);
    assert!(!is_alive(string(&result["output"]).trim().parse().unwrap()));
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn channels_answers_with_the_exact_text() {
    let home = tempfile::tempdir().unwrap();
    let mut server = Server::start(home.path(), "channels", &[]);
    assert_eq!(server.tools(), ["bash", "job_output", "job_kill", "job_list"]);
    let started = server.call("bash", json!({"command": "sleep 300", "run_in_background": true}));
    assert_eq!(
        started["content"],
        json!([{"type": "text", "text": "started background job bash-1"}])
    );
    let killed = server.call("job_kill", json!({"job_id": "bash-1", "reason": "done"}));
    assert_eq!(killed["content"][0]["text"], "[status: killed, signal: SIGTERM; done]");
}

#[tokio::test]
async fn process_keeps_the_servers_secrets_from_its_jobs_and_words_its_own_errors() {
    let home = tempfile::tempdir().unwrap();
    let mut server = Server::start(home.path(), "process", &[]);
    assert_eq!(server.tools(), ["process"]);
    server.json("process", json!({"action": "spawn", "command": "echo $PLAIN/$API_TOKEN"}));
    let mut read = || server.json("process", json!({"action": "read", "session_id": "calm-otter"}));
    eventually(async || read()["data"]["status"] == "completed").await;
    assert_eq!(read()["data"]["output"], "seen/\n");
    let refused = server.call("process", json!({"action": "dance"}));
    assert_eq!(
        json!([refused["isError"], refused["structuredContent"]["success"]]),
        json!([true, false])
    );
}
