use std::time::Duration;

use jobwarden::tools::{Api, ToolSet};
use jobwarden::{JobSpec, List, Policy, SessionName};
use serde_json::{Value, json};

use crate::host::{Host, signatures, string};

fn exited(stdout: &str, stderr: &str, code: i32) -> Value {
    json!({"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": code}})
}

#[test]
fn its_own_api_gets_the_built_in_tool_and_the_others_a_schema() {
    let tools = ToolSet::openai();
    assert_eq!(signatures(&tools), ["shell(commands timeout_ms max_output_length)"]);
    let built_in = json!({"type": "shell", "environment": {"type": "local"}});
    assert_eq!(tools.definitions(Api::OpenAiResponses), [built_in]);
    assert_eq!(tools.definitions(Api::Anthropic)[0]["name"], "shell");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn commands_run_in_order_in_new_shells_past_a_failure_and_a_leftover() {
    let host = Host::new("openai").await;
    let file = host.path("file").display().to_string();
    let commands = [
        format!("A=1; sleep 300 & echo out; echo err >&2; echo kept > {file}; exit 3"),
        format!("cat {file} -; echo ${{A-none}}"),
        "kill -TERM $$".into(),
    ];
    let call = json!({"commands": commands, "timeout_ms": null, "max_output_length": null});
    let output = [
        exited("out\n", "err\n", 3),
        exited("kept\nnone\n", "", 0),
        exited("", "[ended by SIGTERM]\n", 143),
    ];
    assert_eq!(
        host.json("shell", call).await,
        json!({"type": "shell_call_output", "output": output})
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn each_command_has_the_timeout_to_itself() {
    let host = Host::new("openai").await;
    let call = json!({"commands": ["sleep 300", "sleep 300"], "timeout_ms": 50});
    let timeout = json!({"stdout": "", "stderr": "", "outcome": {"type": "timeout"}});
    assert_eq!(host.json("shell", call).await["output"], json!([timeout, timeout]));
    assert!(host.newest().await.pid.is_some());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn at_the_longest_wait_the_command_is_ended_and_the_later_ones_never_run() {
    let host = Host::with("openai", |it| it.max_wait = Some(Duration::from_millis(50))).await;
    let result = host.json("shell", json!({"commands": ["sleep 300", "echo late"]})).await;
    for entry in [&result["output"][0], &result["output"][1]] {
        assert_eq!(json!([entry["stdout"], entry["outcome"]]), json!(["", {"type": "timeout"}]));
        assert!(string(&entry["stderr"]).contains("longer than its host waits"), "{entry}");
    }
    let jobs = host.session.list(List::default()).await.unwrap().jobs;
    assert!(jobs.iter().all(|job| !job.is_alive()) && jobs[1].pid.is_none());
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn all_streams_share_max_output_length_and_a_flood_hides_no_other() {
    let host = Host::new("openai").await;
    let commands = ["seq 400000; echo err >&2", "echo short", "seq 9999 >&2"];
    let result = host.json("shell", json!({"commands": commands, "max_output_length": 900})).await;
    let entries = result["output"].as_array().unwrap();
    let streams: Vec<_> =
        entries.iter().flat_map(|it| [string(&it["stdout"]), string(&it["stderr"])]).collect();
    assert_eq!(result["max_output_length"], 900);
    assert!((800..=900).contains(&streams.concat().len()), "{result}");
    assert_eq!(streams[1..5], ["err\n", "short\n", "", ""]);
    for (flood, end) in [(streams[0], "\n400000\n"), (streams[5], "\n9999\n")] {
        assert!(flood.starts_with("1\n2\n") && flood.ends_with(end), "{flood}");
    }
    assert!(
        host.budget(2000).call("shell", json!({"commands": commands})).await.text.len() <= 2000
    );
}

struct NoPushes;

impl Policy for NoPushes {
    async fn on_start(&self, _: &SessionName, spec: JobSpec) -> Result<JobSpec, String> {
        if spec.command.line().contains("push") { Err("ask first".into()) } else { Ok(spec) }
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn one_refused_command_keeps_all_from_running_and_the_error_has_the_apis_shape() {
    let host = Host::with("openai", |it| *it = it.clone().policy(NoPushes)).await;
    for (call, words) in [
        (json!({"commands": ["true", "echo push"]}), "ask first"),
        (json!({"commands": []}), "commands is required"),
        (json!({"command": "true"}), "is not an argument"),
    ] {
        let result = host.call("shell", call).await;
        let stderr = string(&result.structured["output"][0]["stderr"]);
        assert!(result.is_error && stderr.contains(words), "{stderr}");
        let item = json!({"type": "shell_call_output", "output": [exited("", stderr, 125)]});
        assert_eq!(result.structured, item);
    }
    assert!(host.session.list(List::default()).await.unwrap().jobs.is_empty());
}
