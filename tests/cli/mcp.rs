//! `jobwarden mcp` as a process, and the person beside it.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::Signal;
use serde_json::json;

use crate::agent::{Agent, request};
use crate::home::{Home, MISBEHAVE, Ran, is_alive};
use crate::terminal::Terminal;

#[test]
fn a_person_answers_a_prompt_and_the_restarted_agent_carries_on() {
    let home = Home::new();
    let mut agent = Agent::connect(&home, &["--session", "agent"]);
    let server = json!({ "argv": [MISBEHAVE, "listen", "v4", "0", "sleep"], "name": "web", "until": "listening", "wait_ms": 50_000 });
    let server = agent.call("job_start", server);
    let port = server["match"].as_str().unwrap().split(' ').next_back().unwrap();
    let login = "read -sp 'Password: ' word; echo; echo welcome, ${#word} letters; read more; echo then $more";
    let prompt = agent.call(
        "job_start",
        json!({ "command": login, "name": "login", "pty": true, "wait_ms": 50_000 }),
    );
    assert_eq!(prompt["reason"], "input");

    let terminal = Terminal::open(&home);
    for view in ["jobwarden ls", "jobwarden top"] {
        terminal.prompt();
        terminal.enter(view);
        terminal.sees(if view.ends_with("top") { &["JOB", "MEMORY"] } else { &["JOB", "COMMAND"] });
        terminal.sees(&["j1", "web", "agent", "running", port]);
        terminal.sees(&["j2", "login", "waiting for input"]);
    }
    terminal.press("q");
    terminal.prompt();
    terminal.enter("jobwarden attach j2");
    terminal.until("the job's screen", |screen| screen.text == "Password:");
    terminal.press("opensesame\r");
    terminal.sees(&["welcome, 10 letters"]);
    terminal.press("\x1d");
    terminal.sees(&["detached from j2"]);

    drop(agent);
    let mut agent = Agent::connect(&home, &["--session", "agent"]);
    let jobs = agent.call("job_list", json!({}));
    assert_eq!([&jobs["jobs"][0]["status"], &jobs["jobs"][1]["status"]], ["running"; 2]);
    let unread = agent.call("job_read", json!({ "job": "login" }));
    assert!(unread["output"].as_str().unwrap().contains("welcome, 10 letters"), "{unread}");
    let answer = agent.call(
        "job_send",
        json!({ "job": "login", "text": "on\n", "until": "then", "wait_ms": 50_000 }),
    );
    assert_eq!(answer["match"], "then on");
    std::net::TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    let search = Ran::of(&mut home.other("grep", &["-rl", "opensesame", "home"]));
    assert_eq!(search.stdout, "");
}

#[test]
fn nothing_that_a_person_does_takes_news_from_the_agent() {
    let home = Home::new();
    let mut agent = Agent::connect(&home, &[]);
    agent.call("job_start", json!({ "command": "cat", "stdin": true, "wait_ms": 0 }));
    home.ok(&["send", "j1", "hello\n", "--until", "hello"]);
    for args in [
        &["logs", "j1"][..],
        &["logs", "j1", "--json"],
        &["wait", "j1", "--until", "h", "--json"],
        &["kill", "j1", "--json"],
    ] {
        assert!(home.ok(args).contains("hello"), "{args:?}");
    }
    let news = agent.call("job_wait", json!({}));
    assert_eq!([&news["output"], &news["status"]], ["hello\n", "killed"]);
}

#[test]
fn its_own_jobs_are_gone_before_it_exits_for_any_orderly_reason() {
    let home = Home::new();
    let endings: [&dyn Fn(&mut Agent); 4] = [
        &|agent| agent.0.child.stdin = None,
        &|agent| agent.0.signal(Signal::TERM),
        &|agent| agent.0.signal(Signal::INT),
        &|_| drop(home.ok(&["stop", "--all"])),
    ];
    for end in endings {
        let mut agent = Agent::connect(&home, &[]);
        let job = agent.call("job_start", json!({ "command": "sleep 300", "wait_ms": 0 }));
        end(&mut agent);
        assert_eq!(agent.0.end(), (0, String::new()));
        assert!(!is_alive(&job["pid"]));
        assert_eq!(home.json(&["status", job["job"].as_str().unwrap()])["status"], "killed");
    }
}

#[test]
fn a_wait_is_cut_at_55_seconds_unless_told_otherwise() {
    let home = Home::new();
    let start = json!({ "command": "true", "wait_ms": 600_000 });
    let detail =
        |flags| Agent::connect(&home, flags).call("job_start", start.clone())["detail"].to_string();
    assert!(detail(&[]).contains("55000 ms"));
    assert_eq!(detail(&["--max-wait", "0"]), "null");
}

#[test]
fn a_home_that_cannot_be_written_fails_calls_and_not_the_handshake() {
    let home = Home::new();
    let mut agent = Agent::connect(&home, &["--home", "/dev/null/home"]);
    assert_eq!(agent.ask("tools/list", json!({}))["tools"].as_array().unwrap().len(), 6);
    assert_eq!(agent.call("job_list", json!({}))["error"], "storage");
}

#[test]
fn a_socket_carries_the_protocol_and_gets_its_flags_back() {
    let home = Home::new();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let end = || OwnedFd::from(theirs.try_clone().unwrap());
    let mut server = home.command(&["mcp"]).stdin(end()).stdout(end()).spawn().unwrap();
    ours.write_all(request("tools/list", json!({})).as_bytes()).unwrap();
    assert!(BufReader::new(&ours).lines().next().unwrap().unwrap().contains("job_start"));
    drop(ours);
    assert!(server.wait().unwrap().success());
    assert!(!fcntl_getfl(&theirs).unwrap().contains(OFlags::NONBLOCK));
}

#[test]
fn files_carry_the_protocol_and_tracing_stays_off_stdout() {
    let home = Home::new();
    let (requests, answers) = (home.path().join("in"), home.path().join("out"));
    std::fs::write(&requests, request("tools/list", json!({}))).unwrap();
    let mut server = home.command(&["mcp"]);
    server
        .stdin(std::fs::File::open(requests).unwrap())
        .stdout(std::fs::File::create(&answers).unwrap());
    assert!(!Ran::of(server.env("JOBWARDEN_LOG", "trace")).stderr.is_empty());
    let answer: serde_json::Value =
        serde_json::from_slice(&std::fs::read(answers).unwrap()).unwrap();
    assert_eq!(answer["result"]["tools"][0]["name"], "job_start");
}
