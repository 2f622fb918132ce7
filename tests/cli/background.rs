//! `start`, `wait`, `send`, `screen` and `kill`.

use serde_json::json;

use crate::home::{Home, MISBEHAVE, PROGRAM, Ran, is_alive};
use crate::needs::skip_for_lack_of;
use crate::terminal::Terminal;

#[test]
fn a_job_gets_the_directory_and_environment_of_its_own_caller() {
    let home = Home::new();
    assert_eq!(home.start(&["true"]), "j1");
    std::fs::create_dir(home.path().join("inner")).unwrap();
    let mut start = home.command(&["start", "--env", "B=x=y", "echo $(basename $PWD) $A $B"]);
    assert_eq!(Ran::of(start.current_dir(home.path().join("inner")).env("A", "a")).stdout, "j2\n");
    home.ok(&["wait", "j2"]);
    assert_eq!(home.ok(&["logs", "j2"]), "inner a x=y\n");
}

#[test]
fn the_status_of_an_ended_job_says_whether_it_was_ready() {
    let home = Home::new();
    let ready = home.finish(&["--until", "up", "echo up"]);
    assert!(home.ok(&["status", &ready]).contains("was ready"));
    assert_eq!(home.json(&["status", &ready])["ready"], true);
    let plain = home.finish(&["echo up"]);
    assert!(!home.ok(&["status", &plain]).contains("was ready"));
}

#[test]
fn start_succeeds_only_if_its_condition_is_met() {
    let home = Home::new();
    let met = home.json(&["start", "--until", "rea.y", "echo ready; sleep 300"]);
    assert_eq!(
        (&met["reason"], &met["match"], &met["status"]),
        (&json!("pattern"), &json!("ready"), &json!("running"))
    );
    let broken = home.run(&["start", "--until", "ready", "echo no such table; exit 3"]);
    assert!(
        broken.code == 3 && broken.stdout == "j2\n" && broken.stderr.contains("no such table"),
        "{broken:?}"
    );
    assert_eq!(home.run(&["start", "--until-port", "1", "true"]).code, 1);
    assert_eq!(home.run(&["start", "--until", "x", "--wait", "50ms", "sleep 300"]).code, 124);
    assert_eq!(home.json(&["status", "j4"])["status"], "running");
    assert_eq!(home.run(&["start", "--until", "(", "sleep 300"]).code, 2);
    assert_eq!(home.ok(&["ls", "-q"]).lines().count(), 4);
}

#[test]
fn wait_finds_a_port_of_the_job() {
    let home = Home::new();
    let job = home.start(&["--", MISBEHAVE, "listen", "v4", "0", "sleep"]);
    let line = home.ok(&["wait", &job, "--until", "listening"]);
    let port = line.split_whitespace().last().unwrap();
    assert_eq!(home.json(&["wait", &job, "--until-port", port])["reason"], "port");
    assert!(home.ok(&["ls"]).contains(port));
}

#[test]
fn wait_exits_as_the_first_job_that_did_not_succeed() {
    let home = Home::new();
    for script in ["true", "exit 5", "kill -TERM $$", "sleep 300"] {
        home.start(&[script]);
    }
    home.start(&["--timeout", "10ms", "sleep 300"]);
    for (jobs, code) in [
        (&["j1"][..], 0),
        (&["j1", "j2", "j3"], 5),
        (&["3", "2"], 143),
        (&["j5"], 124),
        (&["j9"], 125),
    ] {
        assert_eq!(home.run(&[&["wait"], jobs].concat()).code, code, "{jobs:?}");
    }
    assert_eq!(home.ok(&["wait", "--any", "j4", "j1"]), "j1\n");
    assert_eq!(home.run(&["wait", "--timeout", "50ms", "j4"]).code, 124);
    assert_eq!(home.json(&["status", "j4"])["status"], "running");
}

#[test]
fn a_long_wait_spins_on_a_terminal_and_leaves_no_trace() {
    let home = Home::new();
    let job = home.start(&["--stdin", "read"]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden wait j1");
    terminal.sees(&["waiting for j1"]);
    home.ok(&["send", &job, "--key", "Enter"]);
    assert!(!terminal.prompt().contains("waiting"));
}

/// A sandbox that keeps its caller's process group leaves that group without an id inside.
#[test]
#[cfg_attr(target_os = "macos", ignore = "needs namespaces")]
fn a_wait_works_where_the_process_group_is_outside_the_pid_namespace() {
    let home = Home::new();
    let user = if rustix::process::geteuid().is_root() { "" } else { "-r" };
    let sandbox = format!("unshare {user} --pid --fork --kill-child --mount-proc");
    if Ran::of(&mut home.other("sh", &["-c", &format!("{sandbox} true")])).code != 0 {
        return skip_for_lack_of("leave to make a pid namespace");
    }
    let terminal = Terminal::open(&home);
    terminal.enter(&format!(
        "{sandbox} sh -c 'jobwarden start \"exit 3\"; jobwarden wait j1'; echo \"code=$?\""
    ));
    let screen = terminal.prompt();
    assert!(screen.lines().any(|row| row == "code=3"), "{screen}");
}

/// `start` fails in the server that it launches, so the cause also has to reach the client.
#[test]
#[cfg_attr(target_os = "macos", ignore = "needs namespaces")]
fn a_failure_inside_a_clients_sandbox_says_what_to_allow() {
    let home = Home::new();
    let user = if rustix::process::geteuid().is_root() { "" } else { "-r" };
    let inside = |script: &str| {
        let script = format!("unshare {user} --mount {script}");
        let mut command = home.other("sh", &["-c", &script, PROGRAM]);
        Ran::of(command.env("CODEX_SANDBOX", "1"))
    };
    if inside("--pid --fork mount -t tmpfs none .").code != 0 {
        return skip_for_lack_of("leave to make mount and pid namespaces");
    }
    for command in ["run", "start"] {
        let ran = inside(&format!("--pid --fork --kill-child \"$0\" {command} true"));
        assert!(ran.stderr.contains("In Codex's sandbox: for root it has no /proc"), "{ran:?}");
    }
    let ran = inside(r#"sh -c 'mount -r -t tmpfs none "$PWD" && "$0" run true' "$0""#);
    assert!(ran.stderr.contains("In Codex's sandbox: give --home a directory"), "{ran:?}");
}

#[test]
fn send_prints_only_the_answer_to_what_it_sent() {
    let home = Home::new();
    let job = home.start(&[
        "--stdin",
        "--until",
        "ready",
        "echo ready; while read x; do echo got $x; done; echo end",
    ]);
    assert_eq!(home.ok(&["send", &job, "one", "--key", "Enter", "--until", "got"]), "got one\n");
    std::fs::write(home.path().join("text"), "two\n").unwrap();
    let mut send = home.command(&["send", &job, "--stdin", "--eof", "--until", "end"]);
    assert_eq!(
        Ran::of(send.stdin(std::fs::File::open(home.path().join("text")).unwrap())).stdout,
        "got two\nend\n"
    );
    assert_eq!(home.run(&["send", &job]).code, 2);
    assert_eq!(home.run(&["send", &job, "--key", "Hyper+x"]).code, 2);
}

#[test]
fn an_error_comes_as_json_too_when_that_is_asked_for() {
    let home = Home::new();
    let ran = home.run(&["send", "--json", &home.start(&["sleep 300"]), "text"]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["error"],
        "no_stdin"
    );
    assert!(ran.code == 125 && ran.stderr.contains("has no stdin"), "{ran:?}");
}

#[test]
fn screen_prints_what_a_terminal_job_shows() {
    let home = Home::new();
    let job =
        home.start(&["--pty", "--until", "top", r"printf '\e[?1049h\e[2;3Hlow\e[Htop'; sleep 300"]);
    assert_eq!(home.ok(&["screen", &job]), "top\n  low\n");
    assert_eq!(home.run(&["screen", &home.start(&["true"])]).code, 2);
}

#[test]
fn kill_ends_the_jobs_that_it_finds_even_if_one_is_unknown() {
    let home = Home::new();
    let pid = home.json(&["start", "--name", "web", "sleep 300"])["pid"].clone();
    let ran = home.run(&["kill", "nothing", "web", "--signal", "kill"]);
    assert!(
        ran.code == 125 && ran.stdout == "j1 (web) killed\n" && ran.stderr.contains("nothing"),
        "{ran:?}"
    );
    assert!(!is_alive(pid));
    assert_eq!(home.json(&["status", "web"])["signal"], "SIGKILL");
}

#[test]
fn a_name_is_held_by_one_running_job_until_it_is_replaced() {
    let home = Home::new();
    home.start(&["--name", "web", "sleep 300"]);
    assert_eq!(home.run(&["start", "--name", "web", "true"]).code, 125);
    let second = home.start(&["--name", "web", "--replace", "sleep 300"]);
    assert_eq!(home.json(&["status", "web"])["job"], second);
    assert_eq!(home.json(&["status", "j1"])["status"], "killed");
}

#[test]
fn a_job_has_no_timeout_from_whoever_launched_the_server() {
    let home = Home::new();
    let hasty = home.start(&["--default-timeout", "10ms", "sleep 300"]);
    assert_eq!(home.run(&["wait", &hasty]).code, 124);
    home.ok(&["wait", &home.start(&["sleep 0.2"])]);
}

#[test]
fn a_job_that_was_killed_is_no_success_even_if_it_exits_with_0() {
    let home = Home::new();
    let script = "trap 'exit 0' TERM; echo up; sleep 600 & wait";
    let job = home.start(&["--until", "up", script]);
    home.ok(&["kill", &job]);
    assert_eq!(home.json(&["status", &job])["exit_code"], 0);
    assert_eq!(home.run(&["wait", &job]).code, 1);

    let mut run = home.spawn(&["run", script]);
    assert_eq!(run.line(), "up");
    run.signal(rustix::process::Signal::TERM);
    assert_eq!(run.end().0, 0);
}

#[test]
fn a_start_that_sees_its_job_fail_exits_as_the_job_did() {
    let home = Home::new();
    let failed = home.run(&["start", "--wait", "1m", "echo no such module; exit 3"]);
    assert!(failed.code == 3 && failed.stderr.contains("no such module"), "{failed:?}");
    assert_eq!(home.run(&["start", "--wait", "1m", "--commands", "true", "exit 4"]).code, 4);
    home.ok(&["start", "--wait", "1ms", "sleep 600"]);
}
