//! Which results are folded, and for whom.

use std::path::Path;

use jobwarden::tools::ToolSet;
use jobwarden::{JobSpec, Wait};
use serde_json::{Value, json};

use crate::agent::{Agent, PATIENCE, PATIENCE_MS, assert_shows, text};
use crate::client::Client;

/// Writes a script that prints a run of cargo's tests. Returns its command and its output.
fn test_run(dir: &Path, passing: usize, failing: &[&str]) -> (String, String) {
    let mut output: String = (0..passing).map(|n| format!("test case_{n} ... ok\n")).collect();
    for name in failing {
        output.push_str(&format!("---- {name} stdout ----\n"));
        output.extend((0..8).map(|n| format!("step {n} of what {name} has done\n")));
    }
    output.push_str("test result: FAILED.\n");
    std::fs::write(dir.join("output"), &output).unwrap();
    std::fs::write(dir.join("tests"), format!("cat '{}/output'; exit 1", dir.display())).unwrap();
    (format!("sh '{}/tests'", dir.display()), output)
}

fn start(command: &str) -> Value {
    json!({"command": command, "wait_ms": PATIENCE_MS})
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_set_of_tools_is_told_what_changed_and_can_read_what_was_folded() {
    let (agent, tools) = (Agent::new().await, ToolSet::jobs());
    let call = async |tool, arguments| tools.call(tool, arguments, &agent.context).await.unwrap();
    let (command, _) = test_run(&agent.path(""), 40, &["add", "sub"]);
    call("job_start", start(&command)).await;
    let (_, output) = test_run(&agent.path(""), 40, &["add", "mul"]);
    let rerun = call("job_start", start(&command)).await.text;
    assert!(rerun.contains("detail: since j1, new failures: mul; gone: sub\n"), "{rerun}");
    assert!(
        rerun.contains("\n[40 lines of passing tests: job_read with cursor=0]\n---- mul"),
        "{rerun}"
    );
    assert!(rerun.contains("\n---- add stdout ----\n[8 lines as in j1: cursor="), "{rerun}");
    assert_eq!(call("job_read", json!({"job": 2, "cursor": 0})).await.structured["output"], output);

    let other = agent.run(&command).await;
    assert!(other["detail"].is_null() && !text(&other["output"]).contains(" as in "), "{other}");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn batches_waits_reads_and_kills_are_folded_too() {
    let agent = Agent::new().await;
    let (command, _) = test_run(&agent.path(""), 900, &["add"]);
    let is_folded = |result: &Value| {
        assert!(text(&result["output"]).starts_with("[900 lines of passing"), "{result}");
        assert!(result["omitted"].is_null(), "{result}");
    };
    let batch = agent.patient("job_start", json!({"commands": [command, command]})).await;
    batch["jobs"].as_array().unwrap().iter().for_each(is_folded);
    for tool in ["job_wait", "job_read", "job_kill"] {
        let silent = Wait::up_to(PATIENCE).max_bytes(0);
        let job = agent.session.run(JobSpec::shell(&*command), silent).await.unwrap().job.id;
        is_folded(&agent.call(tool, json!({"job": job.to_string()})).await);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_library_a_program_and_a_host_that_says_so_get_it_whole() {
    let agent = Agent::new().await;
    let (command, output) = test_run(&agent.path(""), 40, &["add"]);
    let report = agent.session.run(JobSpec::shell(&*command), Wait::up_to(PATIENCE)).await.unwrap();
    assert_eq!(report.output(), output);
    let context = agent.context.clone().no_fold();
    let result = ToolSet::jobs().call("job_start", start(&command), &context).await.unwrap();
    assert_eq!(result.structured["output"], output);

    let (mut client, _server) = Client::of_program(&agent.path("flag"), &["--no-fold"]);
    assert_eq!(client.call("job_start", start(&command)).await["output"], output);
    let (mut client, _server) = Client::of_program(&agent.path("typed"), &[]);
    let meta = json!({"jobwarden/call": {"strict": true}});
    let typed = json!({"name": "job_start", "arguments": start(&command), "_meta": meta});
    assert_eq!(
        client.request("tools/call", typed).await["result"]["structuredContent"]["output"],
        output
    );
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_printed_file_is_never_folded_and_with_a_profile_has_more_room() {
    let dir = crate::scratch::tempdir().unwrap();
    let (_, output) = test_run(dir.path(), 1200, &["add"]);
    let mut print = start(&format!("cat '{}/output'", dir.path().display()));
    let (mut client, _server) =
        Client::of_program(&dir.path().join("home"), &["--client", "cursor"]);
    for _ in 0..2 {
        assert_eq!(client.call("job_start", print.clone()).await["output"], output);
    }
    print["max_bytes"] = 2000.into();
    let result =
        client.request("tools/call", json!({"name": "job_start", "arguments": print})).await;
    let fitted = text(&result["result"]["content"][0]["text"]);
    assert!(fitted.len() < 2100 && fitted.contains("test case_0 ... ok"), "{fitted}");
    assert_eq!(fitted.matches("omitted").count(), 1, "{fitted}");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_job_that_can_be_sent_input_is_folded_until_it_has_had_some() {
    let agent = Agent::new().await;
    let (tests, output) = test_run(&agent.path(""), 40, &["add"]);
    for way in ["stdin", "pty"] {
        let command = format!("{tests}; read line; {tests}");
        let arguments = json!({"command": command, way: true, "until": "test result"});
        let before = agent.patient("job_start", arguments).await;
        assert_shows(&before, "output", "[40 lines of passing tests: ");
        let send = json!({"job": before["job"], "text": "go\n", "until": "test result"});
        assert_shows(&agent.patient("job_send", send).await, "output", output.trim_end());
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn runs_on_a_terminal_are_compared() {
    let (agent, tools) = (Agent::new().await, ToolSet::jobs());
    let run = async |failing| {
        let (command, _) = test_run(&agent.path(""), 40, &[failing]);
        let arguments = json!({"command": command, "pty": true, "wait_ms": PATIENCE_MS});
        tools.call("job_start", arguments, &agent.context).await.unwrap().structured
    };
    run("add").await;
    assert_eq!(run("sub").await["detail"], "since j1, new failures: sub; gone: add");
}
