//! This program and the last release, each as the other's client and server.

use std::path::PathBuf;
use std::process::Stdio;

use jobwarden::tools::{Context, ToolSet};
use jobwarden::{ErrorKind, JobSpec, Link};
use serde_json::{Value, json};

use crate::site::*;

pub fn released() -> PathBuf {
    std::env::var_os("JOBWARDEN_TEST_RELEASED").expect("run `.ci/run upgrade`").into()
}

/// A client program, and a session that another program serves.
pub struct Pair {
    pub site: Site,
    client: PathBuf,
    via: Option<String>,
}

impl Pair {
    /// `far_end` is the program behind `--via`, if the client goes through one.
    pub fn new(client: PathBuf, server: PathBuf, far_end: Option<PathBuf>) -> Self {
        let mut pair = Self { site: Site::new(), client: server, via: None };
        pair.json(&["start", "--name", "old", "sleep 600"]);
        let search =
            |program: PathBuf| format!("{}:{}", program.parent().unwrap().display(), path());
        (pair.client, pair.via) = (client, far_end.map(|it| format!("env 'PATH={}'", search(it))));
        pair
    }

    pub fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.client);
        command.arg("--home").arg(&self.site.config.home).args(["--session", "s"]);
        command
            .args(self.via.iter().flat_map(|via| ["--via", via]))
            .args(args)
            .stdin(Stdio::null());
        command
    }

    /// What a command that succeeds prints.
    pub fn text(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        let output = self.command(&[args, &["--json"]].concat()).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{args:?}: {output:?}"))
    }

    fn does_everything(self) {
        let script = "echo ready; read line; echo \"got $line\"; exit 3";
        let started = self.json(&["start", "--name", "new", "--stdin", "--until", "ready", script]);
        assert_eq!(started["output"], "ready\n", "{started}");
        let follow =
            self.command(&["logs", "--follow", "new"]).stdout(Stdio::piped()).spawn().unwrap();
        self.text(&["send", "new", "hello\n"]);
        assert_eq!(self.json(&["wait", "new"])["exit_code"], 3);
        assert_eq!(follow.wait_with_output().unwrap().stdout, b"ready\ngot hello\n");
        assert_eq!(self.text(&["logs", "new"]), "ready\ngot hello\n");
        assert_says(self.text(&["ls", "--all"]), &["old", "running", "new"]);
        self.text(&["kill", "old"]);
        assert_eq!(self.json(&["status", "old"])["status"], "killed");
        let pid = self.json(&["start", "sleep 600"])["pid"].as_i64().unwrap();
        self.text(&["stop"]);
        assert!(!is_alive(pid as i32));
    }
}

#[test]
#[ignore = "needs the last release"]
fn a_new_client_does_everything_with_a_released_server() {
    for far_end in [None, Some(released()), Some(PROGRAM.into())] {
        Pair::new(PROGRAM.into(), released(), far_end).does_everything();
    }
}

#[test]
#[ignore = "needs the last release"]
fn a_released_client_does_everything_with_a_new_server() {
    for far_end in [None, Some(released()), Some(PROGRAM.into())] {
        Pair::new(released(), PROGRAM.into(), far_end).does_everything();
    }
}

#[test]
#[ignore = "needs the last release"]
fn a_call_that_a_released_server_cannot_do_is_unsupported_and_runs_nothing() {
    for far_end in [None, Some(released())] {
        let pair = Pair::new(PROGRAM.into(), released(), far_end);
        let calls = [
            ("persist", &["--persist"][..]),
            ("after", &["--after", "old"]),
            ("queue", &["--queue", "q"]),
            ("restart", &["--restart", "1"]),
            ("alert", &["--alert", "x"]),
            ("until_ok", &["--until-ok", "true"]),
            ("commands", &["--commands"]),
            ("login", &["--login"]),
            ("shell", &["--shell", "sh"]),
            ("wrap", &["--wrap", "env"]),
            ("confine", &["--confine", "/tmp"]),
            ("redact", &["--redact"]),
            ("encoding", &["--encoding", "gbk"]),
            ("on_end", &["--on-end", "true"]),
        ];
        for (feature, flags) in calls {
            let refusal = pair.json(&[&["start", "true"], flags].concat());
            assert_eq!(refusal["error"], "unsupported", "{refusal}");
            assert_says(&refusal["message"], &[feature, "Its jobs run on", "stop"]);
        }
        assert_eq!(pair.text(&["ls", "--all", "--quiet"]), "j1\n");
    }
}

#[test]
#[ignore = "needs the last release"]
fn the_release_reads_queued_jobs_and_shares_their_home() {
    let new = Pair::new(PROGRAM.into(), PROGRAM.into(), None);
    let old = |args: &[&str]| {
        let mut command = std::process::Command::new(released());
        let output = command.arg("--home").arg(&new.site.config.home).args(args).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    new.text(&["start", "--after", "old", "true"]);
    new.text(&["start", "--after", "old", "true"]);
    old(&["start", "--session", "beside", "sleep 600"]);
    old(&["clean", "--all"]);
    let queued: Value = serde_json::from_str(&old(&["status", "--json", "j2"])).unwrap();
    assert_eq!((&queued["status"], queued.get("pid")), (&"running".into(), None));
    old(&["kill", "j2"]);
    new.text(&["stop"]);
    assert_says(old(&["status", "j3"]), &["it never ran"]);
    old(&["stop", "--session", "beside"]);
}

#[tokio::test]
#[ignore = "needs the last release"]
async fn a_released_server_refuses_input_and_removals_and_serves_the_dialects() {
    let pair = Pair::new(PROGRAM.into(), released(), None);
    let session = pair.site.connect(Link::socket()).await;
    let cat = || JobSpec::shell("cat");
    for (feature, spec) in [("input", cat().input("")), ("env_remove", cat().env_remove("A"))] {
        let error = session.start(spec).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unsupported);
        assert_says(error.message, &[feature]);
    }
    assert_eq!(pair.text(&["ls", "--all", "--quiet"]), "j1\n");

    let context = Context::new(session).cwd(pair.site.path("home")).env("WHO", "host").budget(500);
    let tools = ToolSet::channels();
    let call = async |tool, arguments| tools.call(tool, arguments, &context).await.unwrap().text;
    let command = "echo $WHO in ${PWD##*/}; seq 300000; echo é >&2";
    let text = call("bash", json!({"command": command})).await;
    let status = "[status: completed, exit code: 0]";
    assert!(text.starts_with("host in home\n1\n") && text.len() <= 500, "{text}");
    assert!(text.ends_with(&format!("\n300000\n[stderr]\né\n{status}")), "{text}");
    assert_eq!(call("job_output", json!({"job_id": "bash-2"})).await, status);
}
