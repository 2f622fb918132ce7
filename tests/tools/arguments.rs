//! Arguments as models send them.

use jobwarden::tools::{Tool, ToolSet};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Map, Value, json};

use crate::agent::{Agent, PATIENCE_MS, assert_has, assert_shows, text};

#[tokio::test]
async fn a_job_is_found_by_number_id_name_or_uuid() {
    let agent = Agent::new().await;
    agent.patient("job_start", json!({"command": "true", "name": "first"})).await;
    let uuid = agent.call("job_list", json!({"job": "j1"})).await["uuid"].clone();
    for job in [json!(1), json!(1.0), json!("1"), json!("j1"), json!("first"), uuid] {
        assert_eq!(agent.call("job_read", json!({"job": job})).await["job"], "j1");
        assert_eq!(agent.call("job_wait", json!({"jobs": job})).await["job"], "j1");
        assert_eq!(agent.call("job_wait", json!({"jobs": [job]})).await["job"], "j1");
    }
}

#[tokio::test]
#[cfg_attr(wine, ignore = "needs Git Bash")]
async fn lists_come_as_lists_json_text_or_lone_strings_and_env_as_an_object() {
    let agent = Agent::new().await;
    let spellings = [
        json!(["A=1=2"]),
        json!("A=1=2"),
        json!(r#"["A=1=2"]"#),
        json!({"A": "1=2", "B": null, "C": 3}),
        json!(r#"{"A": "1=2"}"#),
    ];
    for env in spellings {
        let start = json!({"argv": r#"["printenv", "A"]"#, "env": env});
        assert_eq!(agent.patient("job_start", start).await["output"], "1=2\n", "{env}");
    }
    let words =
        agent.patient("job_start", json!({"argv": ["printf", "<%s>", "", 5, "null"]})).await;
    assert_eq!(words["output"], "<><5><null>");

    let cat = agent.patient("job_start", json!({"argv": "cat", "stdin": "true"})).await;
    for (keys, typed) in [("[", "["), (" ", " "), (r#"["a", "Enter"]"#, "a\n"), ("enter", "\n")] {
        let sent = agent.patient("job_send", json!({"job": cat["job"], "keys": keys})).await;
        assert_eq!(sent["output"], typed);
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn null_is_text_where_text_is_expected() {
    let agent = Agent::new().await;
    agent.run("true").await;
    assert!(agent.call("job_list", json!({"job": "null"})).await["jobs"].is_array());
    agent.patient("job_start", json!({"command": "cat", "stdin": true, "name": "null"})).await;
    assert_eq!(agent.call("job_list", json!({"job": "null"})).await["job"], "j2");
    let send = json!({"job": "null", "text": "null", "until": "null", "signal": "null"});
    assert_has(&agent.patient("job_send", send).await, json!({"match": "null"}));
    assert_eq!(agent.patient("job_send", json!({"job": 2, "text": 42})).await["output"], "42");
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn a_model_that_fills_in_every_argument_gets_the_defaults() {
    let agent = Agent::new().await;
    let start = json!({
        "command": "seq 3", "argv": [], "cwd": "", "env": {}, "name": "", "replace": false,
        "stdin": false, "split": false, "pty": false, "cols": 120, "rows": 0, "timeout_ms": 0,
        "grace_ms": null, "max_memory_mb": 0, "release": "false", "wait_ms": PATIENCE_MS.to_string(),
        "until": "", "until_port": 0, "until_quiet_ms": "0", "max_bytes": 0,
    });
    assert_has(&agent.call("job_start", start).await, json!({"output": "1\n2\n3\n", "name": null}));
    let read = |tail| {
        json!({"job": 1, "cursor": 0, "tail": tail, "screen": false, "grep": "", "context": 0,
               "stream": "", "max_bytes": 0})
    };
    assert_eq!(agent.call("job_read", read(1)).await["output"], "3\n");
    assert_eq!(agent.call("job_read", read(0)).await["output"], "1\n2\n3\n");
}

#[tokio::test]
async fn the_arguments_may_be_json_text_or_missing() {
    let agent = Agent::new().await;
    for arguments in [Value::Null, json!(""), json!("{}"), json!(r#"{"all": true}"#)] {
        assert_eq!(agent.call("job_list", arguments).await, json!({"jobs": []}));
    }
    for arguments in [json!(3), json!("{"), json!(["all"])] {
        agent.refusal("job_list", arguments, "invalid_argument").await;
    }
}

#[tokio::test]
async fn an_unknown_argument_is_named_with_the_valid_ones() {
    let agent = Agent::new().await;
    for tool in ToolSet::jobs().tools() {
        let message = agent.refusal(tool.name(), json!({"timeout": 5}), "invalid_argument").await;
        assert!(message.starts_with("\"timeout\""), "{message}");
        assert!(names(tool).iter().all(|name| message.contains(name)), "{message}");
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn an_impossible_start_names_its_argument_and_runs_nothing() {
    let agent = Agent::new().await;
    let faults = [
        ("command", json!(["ls"])),
        ("command", json!(42)),
        ("command", json!("")),
        ("argv", json!(["true"])),
        ("argv", json!([["true"]])),
        ("env", json!(["A"])),
        ("env", json!({"A=B": "c"})),
        ("env", json!({"A": "\0"})),
        ("name", json!("j7")),
        ("replace", json!(true)),
        ("pty", json!("perhaps")),
        ("wait_ms", json!(-1)),
        ("wait_ms", json!(1.5)),
        ("wait_ms", json!("5s")),
        ("wait_ms", json!("inf")),
        ("timeout_ms", json!("NaN")),
        ("until_port", json!(65536)),
    ];
    for (name, value) in faults {
        let start = json!({"command": "true", name: value});
        let message = agent.refusal("job_start", start, "invalid_argument").await;
        assert!(message.split(';').next().unwrap().contains(name), "{name}: {message}");
    }
    agent.refusal("job_start", json!({"command": "true", "until": "("}), "invalid_argument").await;
    assert_eq!(agent.call("job_list", json!({"all": true})).await, json!({"jobs": []}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn arguments_that_contradict_each_other_are_refused() {
    let agent = Agent::new().await;
    agent.gated("true").await;
    let calls = [
        ("job_wait", json!({"job": 1, "jobs": [2]})),
        ("job_read", json!({})),
        ("job_read", json!({"job": 1, "cursor": 5, "tail": 2})),
        ("job_read", json!({"job": 1, "tail": 2, "screen": true})),
        ("job_read", json!({"job": 1, "tail": 2, "grep": "x"})),
        ("job_read", json!({"job": 1, "context": 2})),
        ("job_read", json!({"job": 1, "stream": "both"})),
        ("job_send", json!({"job": 1, "text": ""})),
        ("job_send", json!({"job": 1, "text": "\n", "keys": ["Hyper+x"]})),
        ("job_kill", json!({"job": 1, "signal": "SOFTLY"})),
    ];
    for (tool, arguments) in calls {
        agent.refusal(tool, arguments, "invalid_argument").await;
    }
    assert_has(&agent.call("job_read", json!({"job": 1})).await, json!({"status": "running"}));
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn input_past_a_fixed_limit_is_refused_without_being_repeated() {
    let agent = Agent::new().await;
    agent.gated("true").await;
    let calls = [
        ("job_start", json!({"command": "x".repeat((1 << 20) + 1)}), "limit"),
        ("job_start", json!({"command": "true", "pty": true, "cols": 501}), "limit"),
        ("job_wait", json!({"job": 1, "until": "x".repeat(4097)}), "limit"),
        ("job_send", json!({"job": 1, "text": "x".repeat((16 << 20) + 1)}), "limit"),
        ("job_send", json!({"job": 1, "keys": "x".repeat(1 << 20)}), "invalid_argument"),
        ("job_read", json!({"job": "x".repeat(1 << 20)}), "not_found"),
        ("job_list", json!({"x".repeat(1 << 20): 1}), "invalid_argument"),
    ];
    for (tool, arguments, kind) in calls {
        assert!(agent.refusal(tool, arguments, kind).await.len() < 1000, "{tool} {kind}");
    }
}

#[tokio::test]
async fn an_argument_that_would_have_no_effect_is_refused_by_name() {
    let agent = Agent::new().await;
    agent.patient("job_start", json!({"command": "true", "name": "first"})).await;
    let calls = [
        ("job_start", json!({"command": "true", "parallel": 2}), "parallel"),
        ("job_start", json!({"argv": ["true"], "commands": [], "parallel": 2}), "parallel"),
        ("job_start", json!({"name": "first", "replace": true, "parallel": 2}), "parallel"),
        ("job_wait", json!({"job": 1, "cursor": 5}), "cursor"),
        ("job_wait", json!({"job": 1, "context": 2}), "context"),
        ("job_list", json!({"job": 1, "all": true}), "all"),
        ("job_list", json!({"job": 1, "cursor": 1}), "cursor"),
    ];
    for (tool, arguments, name) in calls {
        let message = agent.refusal(tool, arguments, "invalid_argument").await;
        assert!(message.contains(name), "{message}");
    }
    assert_eq!(agent.call("job_list", json!({"all": true})).await["jobs"][1], Value::Null);
    agent.call("job_wait", json!({"job": 1, "cursor": 0})).await;
}

#[tokio::test]
async fn a_size_without_a_terminal_is_said_to_be_ignored() {
    let agent = Agent::new().await;
    let sized = agent.patient("job_start", json!({"command": "true", "cols": 80})).await;
    assert_has(&sized, json!({"exit_code": 0, "detail": "cols and rows are ignored without pty"}));
    let usual = agent.patient("job_start", json!({"command": "true", "cols": 120})).await;
    assert_has(&usual, json!({"exit_code": 0, "detail": null}));
}

#[tokio::test]
async fn a_batch_is_refused_before_a_large_argument_is_copied_for_each_command() {
    let agent = Agent::new().await;
    let large = format!("A={}", "x".repeat(2 << 20));
    for name in ["description", "env", "cwd", "name", "after", "alert", "until", "until_ok"] {
        let start = json!({"commands": vec!["true"; 1024], name: large});
        let message = agent.refusal("job_start", start, "limit").await;
        assert!(message.contains("each of the 1024 commands"), "{name}: {message}");
    }
    assert_eq!(agent.call("job_list", json!({"all": true})).await, json!({"jobs": []}));
}

#[tokio::test]
async fn an_argument_of_the_wrong_type_is_named_with_what_it_must_be_and_what_it_was() {
    let agent = Agent::new().await;
    let calls = [
        ("job_start", json!({"command": 42}), "command must be a string, not 42"),
        (
            "job_start",
            json!({"argv": [[]]}),
            "argv must be a list of strings, not a list that holds a list",
        ),
        ("job_start", json!({"pty": "perhaps"}), r#"pty must be true or false, not "perhaps""#),
        ("job_wait", json!({"wait_ms": -1}), "wait_ms must be a whole number, 0 or more, not -1"),
        (
            "job_read",
            json!({"job": 1, "stream": "both"}),
            r#"stream must be one of stdout, stderr, not "both""#,
        ),
        ("job_read", json!({"job": null}), "job is required"),
    ];
    for (tool, arguments, fault) in calls {
        let message = agent.refusal(tool, arguments, "invalid_argument").await;
        assert!(message.starts_with(&format!("{fault}; {tool} takes ")), "{message}");
    }
}

#[tokio::test]
async fn the_largest_numbers_mean_no_bound() {
    let agent = Agent::new().await;
    for huge in [json!(u64::MAX), json!(1e300)] {
        let start = json!({
            "command": "echo hi", "wait_ms": huge, "timeout_ms": huge, "grace_ms": huge,
            "max_memory_mb": huge, "until_quiet_ms": huge, "max_bytes": huge,
        });
        assert_has(
            &agent.call("job_start", start).await,
            json!({"output": "hi\n", "exit_code": 0}),
        );
        let grep = json!({"job": 1, "grep": "h", "context": huge});
        assert_shows(&agent.call("job_read", grep).await, "output", "1: hi");
    }
}

fn names(tool: &Tool) -> Vec<String> {
    tool.schema()["properties"].as_object().unwrap().keys().cloned().collect()
}

fn check<S: Strategy>(inputs: S, property: impl AsyncFn(&Agent, S::Value)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let agent = runtime.block_on(Agent::new());
    runtime.block_on(agent.run("seq 200"));
    let rng_seed = RngSeed::Fixed(4);
    let config = Config { cases: 1000, rng_seed, failure_persistence: None, ..Config::default() };
    let run = |input| {
        runtime.block_on(property(&agent, input));
        Ok(())
    };
    TestRunner::new(config).run(&inputs, run).unwrap();
    runtime.block_on(agent.system.shutdown());
}

/// A number or its absence, plainly and in one of its other spellings.
fn spelled(numbers: std::ops::Range<u32>) -> impl Strategy<Value = (Value, Value)> {
    let present = (numbers, any::<Index>()).prop_map(|(n, way)| {
        let ways = [json!(f64::from(n)), json!(format!("{n}")), json!(format!(" {n}.0"))];
        (json!(n), way.get(&ways).clone())
    });
    let absent =
        select(vec![json!(null), json!("null"), json!(""), json!([]), json!(0), json!("0")]);
    prop_oneof![present, absent.prop_map(|way| (Value::Null, way))]
}

#[test]
fn every_spelling_of_a_read_gives_the_same_result() {
    let job = select(vec![json!("j1"), json!("1"), json!(1), json!(1.0)]);
    check((spelled(1..300), spelled(1..900), job), async |agent, (tail, most, job)| {
        let mut plain = json!({"job": "j1", "cursor": 0, "tail": tail.0, "max_bytes": most.0});
        plain.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let odd = json!({"job": job, "cursor": "0", "tail": tail.1, "max_bytes": most.1});
        assert_eq!(agent.result("job_read", odd).await, agent.result("job_read", plain).await);
    });
}

#[test]
fn any_arguments_give_a_result_or_an_error_of_a_known_kind() {
    let words = ["null", "true", "j1", "[", "[1]", "{}", "stderr", "Ctrl+", "TERM", "1e400", "é"];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        select(vec![0, 1, 2, 500, 65536, i64::MAX, -1]).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        select(words.to_vec()).prop_map(Value::from),
        ".{0,5}".prop_map(Value::from),
    ];
    let value = scalar.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            (".{0,2}", inner).prop_map(|(name, value)| json!({name: value})),
        ]
    });
    let members = prop::collection::vec((any::<Index>(), value), 0..3);
    check((select(ToolSet::jobs().tools().to_vec()), members), async |agent, (tool, members)| {
        let names = names(&tool);
        let mut arguments: Map<_, _> =
            members.into_iter().map(|(name, value)| (name.get(&names).clone(), value)).collect();
        if tool.name() == "job_start" {
            // Random text must never run: with no such directory, no start gets that far.
            arguments.insert("cwd".into(), json!(agent.path("missing")));
            arguments.entry("command").or_insert("true".into());
        } else {
            arguments.entry("job").or_insert("j1".into());
        }
        let result = agent.result(tool.name(), arguments.into()).await;
        if result.is_error {
            let kinds = ["invalid_argument", "not_found", "not_running", "spawn_failed", "limit"];
            assert!(kinds.contains(&text(&result.structured["error"])), "{}", result.text);
        }
    });
}
