//! The program on every system, as an MCP server and on the command line, with no shell.

use std::io::Write;
use std::path::Path;
use std::process::{Output, Stdio};

use serde_json::json;
use tempfile::tempdir;

use crate::agent::{PATIENCE_MS, assert_has, eventually};
use crate::client::{Client, program};
use crate::state::state;

const MISBEHAVE: &str = env!("CARGO_BIN_EXE_misbehave");

fn jobwarden(home: &Path, arguments: &[&str]) -> Output {
    program(home).args(arguments).output().unwrap()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_tools_that_use_the_sessions_shell_name_it() {
    let usual = if cfg!(windows) { "Git Bash script" } else { "Bash script" };
    let cases = [(&[][..], usual), (&["--shell", "pwsh"], "PowerShell script")];
    for (set, (flags, expected)) in
        ["jobs", "shells", "channels"].into_iter().flat_map(|set| cases.map(|case| (set, case)))
    {
        let home = tempdir().unwrap();
        let (mut client, _server) =
            Client::of_program(home.path(), &[&["--tools", set], flags].concat());
        let list = client.request("tools/list", json!({})).await;
        let command = &list["result"]["tools"][0]["inputSchema"]["properties"]["command"];
        assert_eq!(command["description"], expected, "{set}");
    }
}

#[tokio::test]
async fn a_model_starts_answers_and_loses_a_job_with_its_server() {
    let home = tempdir().unwrap();
    let (mut client, server) = Client::of_program(home.path(), &[]);
    let argv = [MISBEHAVE, "ask", "Name? ", "sleep"];
    let start = json!({"argv": argv, "stdin": true, "until": "Name", "wait_ms": PATIENCE_MS});
    let job = client.call("job_start", start).await["job"].take();
    let send = json!({"job": job, "text": "Zoë\n", "until": "got", "wait_ms": PATIENCE_MS});
    assert_has(&client.call("job_send", send).await, json!({"output": "got Zoë\n"}));
    let pid = client.call("job_list", json!({"job": job})).await["pid"].as_u64().unwrap() as u32;
    assert!(state(pid).is_some());
    drop(server);
    eventually("the job ends", async || state(pid).is_none()).await;
}

#[test]
fn run_passes_on_stdin_both_streams_and_the_whole_exit_code() {
    let (home, code) = (tempdir().unwrap(), if cfg!(windows) { 512 } else { 200 });
    let mut run = program(home.path());
    run.args(["run", "--", MISBEHAVE, "copy", "warn", "größe", "exit", &code.to_string()]);
    run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut run = run.spawn().unwrap();
    run.stdin.take().unwrap().write_all(b"raw \xff\r\n").unwrap();
    let output = run.wait_with_output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"raw \xff\r\n"[..], "größe\n".as_bytes()));
    assert_eq!(output.status.code(), Some(code));
}

#[test]
fn a_started_job_outlives_its_command_and_ends_with_its_session() {
    struct Stop(tempfile::TempDir);
    impl Drop for Stop {
        fn drop(&mut self) {
            jobwarden(self.0.path(), &["stop"]);
        }
    }
    let home = Stop(tempdir().unwrap());
    let run = |arguments: &[&str]| stdout(jobwarden(home.0.path(), arguments));
    run(&["start", "--name", "web", "--until", r"\d", "--", MISBEHAVE, "pid", "sleep"]);
    let pid = run(&["logs", "web"]).trim().parse().unwrap();
    assert!(state(pid).is_some() && run(&["ls"]).contains("running"));
    run(&["stop"]);
    assert_eq!(state(pid), None);
    assert_eq!(run(&["logs", "web"]), format!("{pid}\n"));
}

/// `.ci/windows` has a Linux program answer each connection to this port with `serve --stdio`.
#[cfg(wine)]
#[test]
fn a_windows_client_drives_a_linux_server() {
    let port = std::env::var("JOBWARDEN_TEST_LINUX_PORT").expect("run this through .ci/windows");
    let (home, via) = (tempdir().unwrap(), format!("'{MISBEHAVE}' relay {port} exit 0"));
    let run = |arguments: &[&str]| jobwarden(home.path(), &[&["--via", &via], arguments].concat());
    let output =
        run(&["run", "--cwd", "/usr", "--env", "WORD=größe", "uname; echo $PWD $WORD; exit 3"]);
    assert_eq!(
        (&*output.stdout, output.status.code()),
        ("Linux\n/usr größe\n".as_bytes(), Some(3)),
        "{output:?}"
    );
    stdout(run(&["start", "--name", "nap", "--", "sleep", "300"]));
    assert!(stdout(run(&["ls"])).contains("nap"));
    stdout(run(&["kill", "nap"]));
    assert!(stdout(run(&["status", "nap"])).contains("SIGTERM"));
}

#[cfg(windows)]
#[test]
fn a_job_gets_the_variables_that_windows_needs_and_with_login_all_of_its_users() {
    let home = tempdir().unwrap();
    let value = |flags: &[&str], name: &str| {
        let mut run = program(home.path());
        run.env_remove(name).arg("run").args(flags).args(["--", MISBEHAVE, "variable", name]);
        stdout(run.output().unwrap())
    };
    assert!(value(&[], "PATHEXT").to_uppercase().contains(".EXE"));
    assert_eq!(value(&[], "PROCESSOR_LEVEL"), "unset\n");
    assert_ne!(value(&["--login"], "PROCESSOR_LEVEL"), "unset\n");
}

#[cfg(windows)]
#[test]
fn a_start_says_that_its_server_cannot_leave_the_job_object_of_its_launcher() {
    let home = tempdir().unwrap();
    let inner = std::path::absolute(env!("CARGO_BIN_EXE_jobwarden")).unwrap();
    let start = [inner.to_str().unwrap(), "start", "--session", "inner", "--", MISBEHAVE, "pid"];
    let output = jobwarden(home.path(), &[&["run", "--"], &start[..]].concat());
    assert!(String::from_utf8_lossy(&output.stderr).contains("job object"), "{output:?}");
}
