//! What agents are told of each other's and of a person's doings, and what a reader is told is missing.

use serde_json::json;

use crate::agent::Agent;
use crate::home::Home;

fn agent_of_shared_session(home: &Home) -> Agent {
    let mut agent = Agent::connect(home, &["--session", "shared"]);
    agent.call("job_list", json!({}));
    agent
}

#[test]
fn each_client_of_a_session_is_told_once() {
    let home = Home::new();
    let mut agents = [(); 2].map(|()| agent_of_shared_session(&home));
    let quiet = home.start(&["--session", "shared", "sleep 600"]);
    let failed = home.start(&["--session", "shared", "--alert", "ERROR", "echo ERROR; exit 3"]);
    assert_eq!(home.run(&["wait", &failed]).code, 3);
    for agent in &mut agents {
        let told = agent.call("job_read", json!({"job": quiet}));
        assert_eq!(told["finished"][0]["exit_code"], 3, "{told}");
        assert_eq!(told["alerts"][0]["line"], "ERROR", "{told}");
        let again = agent.call("job_read", json!({"job": quiet}));
        assert!(again["finished"].is_null() && again["alerts"].is_null(), "{again}");
    }
    agents[0].call("job_wait", json!({"job": failed}));
    let next = home.start(&["--session", "shared", "exit 4"]);
    agents[0].call("job_wait", json!({"job": next}));
    assert_eq!(agents[1].call("job_wait", json!({}))["exit_code"], 4);
}

#[test]
fn each_client_of_a_session_is_told_once_that_a_job_is_ready() {
    for wait in [json!({"job": "j1"}), json!({"all": true})] {
        let home = Home::new();
        let mut agents = [(); 2].map(|()| agent_of_shared_session(&home));
        home.start(&["--session", "shared", "--until", "up", "echo up; sleep 600"]);
        for agent in &mut agents {
            assert_eq!(agent.call("job_wait", wait.clone())["reason"], "pattern", "{wait}");
            let again = agent.call("job_wait", json!({"job": "j1", "wait_ms": 0}));
            assert_eq!(again["reason"], "deadline", "{again}");
        }
    }
}

#[test]
fn an_agent_is_told_that_a_person_restarted_or_killed_its_job() {
    let home = Home::new();
    let mut agent = agent_of_shared_session(&home);
    agent.call("job_start", json!({"command": "sleep 600", "name": "api", "wait_ms": 0}));
    home.ok(&["restart", "j1"]);
    home.ok(&["wait", "j2", "--until-quiet", "1ms"]);
    home.ok(&["kill", "j2"]);
    let told = agent.call("job_start", json!({"command": "true"}));
    assert_eq!(told["finished"][0]["last"], "restarted from the command line, as j2", "{told}");
    assert_eq!(told["finished"][1]["last"], "killed from the command line", "{told}");
    let detail = agent.call("job_read", json!({"job": "j1"}))["detail"].to_string();
    assert!(detail.contains("j2 (from the command line)"), "{detail}");
}

#[test]
fn a_log_that_was_removed_is_told_with_its_true_size_and_cause() {
    let home = Home::new();
    home.ok(&["run", "head -c 3145728 /dev/zero"]);
    std::fs::remove_file(home.json(&["status", "j1"])["log_path"].as_str().unwrap()).unwrap();
    for args in [&["logs", "j1"][..], &["logs", "--tail", "5", "j1"]] {
        let said = home.run(args).stderr;
        assert!(said.starts_with("jobwarden: 3") && said.contains("MiB"), "{said}");
        assert!(said.contains("store within its limits") && !said.contains("log's cap"), "{said}");
    }
}

#[test]
fn an_agent_is_told_that_a_person_killed_its_daemon() {
    let home = Home::new();
    let mut agent = agent_of_shared_session(&home);
    assert_eq!(agent.call("job_start", json!({"command": "sleep 600 &"}))["leftover"], 1);
    home.ok(&["kill", "j1", "--reason", "I need the port"]);
    let mut told = json!(null);
    crate::home::eventually("the agent is told", || {
        told = agent.call("job_start", json!({"command": "true"}))["finished"][0].clone();
        !told.is_null()
    });
    assert_eq!(told["last"], "its leftovers were killed from the command line", "{told}");
    let detail = agent.call("job_read", json!({"job": "j1"}))["detail"].to_string();
    assert!(detail.contains("I need the port (from the command line)"), "{detail}");
}
