//! The places for heavy jobs, shared by the hosts of one home.

use std::fs;

use rustix::process::Signal;

use crate::home::{Home, PROGRAM, Running, eventually};
use crate::terminal::Terminal;

/// It uses the CPU now and then, so it keeps its place however slow the test is.
const WORK: &str = "while :; do i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; sleep 0.2; done";

/// Starts a heavy job in a session that goes by one place, and gives its id.
fn start(home: &Home, session: &str, args: &[&str]) -> String {
    home.start(&[&["--session", session, "--max-heavy", "1", "--heavy"], args].concat())
}

/// A host of its own, which has been given the job `id`.
fn host(home: &Home, script: &str, id: &str) -> Running {
    let host = home.spawn(&["run", "--max-heavy", "1", "--heavy", script]);
    eventually("the host has its job", || {
        let listed = home.ok(&["ls"]);
        listed.lines().any(|row| row.starts_with(id) && row.contains("heavy place"))
    });
    host
}

fn status(home: &Home, job: &str) -> String {
    home.json(&["status", job])["status"].as_str().unwrap().into()
}

#[test]
fn sessions_take_a_place_in_order_of_arrival_and_a_light_job_never_waits() {
    let home = Home::new();
    home.ok(&["run", "true"]);
    assert!(!home.path().join("home/heavy").exists());

    let holder = start(&home, "a", &["--name", "build", WORK]);
    assert_eq!(home.json(&["status", &holder])["holds_place"], true);
    let waiters = ["b", "a", "c", "b"]
        .map(|session| start(&home, session, &[&format!("echo {session} >> order")]));
    let detail = format!("waits for a heavy place, held by {holder} (build) of the session a");
    for waiter in &waiters {
        assert_eq!(home.json(&["status", waiter])["detail"], detail);
    }
    let listed = home.ok(&["ls"]);
    assert!(listed.contains("running, holds a heavy place"), "{listed}");
    assert_eq!(listed.matches(&detail).count(), 4, "{listed}");
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top --interval 100ms");
    terminal.sees(&["running, holds a heavy place"]);
    terminal.sees(&["queued, waits for a heavy place"]);

    assert_eq!(home.ok(&["run", "--session", "b", "echo light"]), "light\n");
    assert_eq!(home.ok(&["run", "--max-heavy", "2", "--heavy", "echo second"]), "second\n");
    home.ok(&["kill", &holder]);
    home.ok(&["wait", &waiters[3]]);
    assert_eq!(fs::read_to_string(home.path().join("order")).unwrap(), "b\na\nc\nb\n");
    let is_tidy = || fs::read_dir(home.path().join("home/heavy")).unwrap().next().is_none();
    eventually("no session is left in the line", is_tidy);
}

#[test]
fn a_killed_holder_a_killed_waiter_and_a_suspended_waiter_hold_nobody_up() {
    let home = Home::new();
    let list = if cfg!(target_os = "macos") { "/usr/sbin/lsof -p $$" } else { "ls -l /dev/fd/" };
    let holder = host(&home, &format!("{list} > open; touch began; {WORK}"), "j1");
    eventually("the holder runs", || home.path().join("began").exists());
    let open_files = fs::read_to_string(home.path().join("open")).unwrap();
    assert!(!open_files.contains("/heavy/"), "the job has inherited a lock: {open_files}");
    let killed = host(&home, "touch ran", "j2");
    let mut suspended = host(&home, "echo resumed", "j3");
    let last = start(&home, "last", &["true"]);
    assert_eq!(status(&home, &last), "queued");

    suspended.signal(Signal::STOP);
    drop((killed, holder));
    home.ok(&["wait", "--timeout", "25s", &last]);
    suspended.signal(Signal::CONT);
    assert_eq!((suspended.line(), suspended.end().0), ("resumed".into(), 0));
    assert!(!home.path().join("ran").exists());
}

#[test]
fn a_job_that_a_heavy_job_starts_has_its_place_and_keeps_it_after_that_has_ended() {
    let home = Home::new();
    let heavy = "--max-heavy 1 --heavy";
    let script = format!(
        "{PROGRAM} run --env-policy clean '{PROGRAM} run --home $PWD/home {heavy} \"echo nested\"'
         {PROGRAM} start --session other {heavy} '{WORK}'"
    );
    let output = home.ok(&["run", "--max-heavy", "1", "--heavy", "--timeout", "25s", &script]);
    assert_eq!(output, "nested\nj4\n");
    let waiter = start(&home, "a", &["true"]);
    let detail = "waits for a heavy place, held by j4 of the session other";
    assert_eq!(home.json(&["status", &waiter])["detail"], detail);
}

#[test]
fn a_job_asks_after_its_dependencies_and_gives_its_place_up_when_ready_or_replaced() {
    let home = Home::new();
    let gate = home.start(&["--session", "a", "--max-heavy", "1", "sleep 300"]);
    let later = start(&home, "a", &["--after", &gate, "true"]);
    let server = start(&home, "a", &["--until", "up", &format!("echo up; {WORK}")]);
    let old = start(&home, "a", &["--name", "build", WORK]);
    assert_eq!(status(&home, &old), "running");
    home.ok(&["wait", &start(&home, "a", &["--name", "build", "--replace", "true"])]);
    assert_eq!(
        [later, server, old].map(|job| status(&home, &job)),
        ["queued", "running", "killed"]
    );
}

#[test]
fn a_run_that_waits_for_a_place_keeps_its_input_and_can_be_interrupted() {
    let home = Home::new();
    let holder = start(&home, "a", &[WORK]);
    let mut reader = home.spawn(&["run", "--max-heavy", "1", "--heavy", "cat"]);
    reader.write("early\n");
    drop(reader.child.stdin.take());
    eventually("it waits", || home.ok(&["ls"]).contains("queued"));
    let mut interrupted = host(&home, "touch ran", "j3");
    interrupted.signal(Signal::INT);
    assert_eq!(interrupted.end(), (130, String::new()));
    home.ok(&["kill", &holder]);
    assert_eq!((reader.end().0, reader.line()), (0, "early".into()));
    assert!(!home.path().join("ran").exists());
}

#[test]
fn heavy_if_makes_a_matching_command_heavy_and_bad_settings_are_refused() {
    let home = Home::new();
    start(&home, "a", &[WORK]);
    let with_pattern = |script| home.start(&["--session", "a", "--heavy-if", "^make\\b", script]);
    assert_eq!(status(&home, &with_pattern("cd .\nmake test")), "queued");
    home.ok(&["wait", &with_pattern("echo make")]);
    for [flag, value] in [["--max-heavy", "0"], ["--heavy-if", "("]] {
        let ran = home.run(&["run", flag, value, "true"]);
        assert!(ran.code == 2 && ran.stderr.contains(flag), "{ran:?}");
    }
}

#[test]
fn a_session_that_cannot_write_its_places_still_runs_its_heavy_jobs_in_turn() {
    let home = Home::new();
    home.ok(&["run", "true"]);
    fs::write(home.path().join("home/heavy"), "a file in the way").unwrap();
    let [first, second] = [WORK, "true"].map(|script| start(&home, "a", &[script]));
    assert_eq!([&first, &second].map(|job| status(&home, job)), ["running", "queued"]);
    home.ok(&["kill", &first]);
    home.ok(&["wait", &second]);
}
