//! Several jobs from the command line: queues, order, restarts and merged logs.

use rustix::process::{Pid, Signal};

use crate::home::{Home, eventually};
use crate::terminal::Terminal;

fn gate(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done")
}

fn open(home: &Home, gate: &str) {
    std::fs::write(home.path().join(gate), "").unwrap();
}

#[test]
fn ls_says_what_is_queued_and_why_and_what_is_ready() {
    let home = Home::new();
    home.start(&["--name", "db", "--until", "up", "echo up; sleep 300"]);
    for _ in 0..3 {
        home.start(&["--queue", "q", "--parallel", "2", "--after", "db", "sleep 300"]);
    }
    home.start(&["--after", "j4", "touch ran"]);
    let listed = home.ok(&["ls"]);
    let states =
        ["ready", "running", "running", "queued, waits its turn in q", "queued, waits for j4"];
    assert!(listed.lines().skip(1).zip(states).all(|(row, state)| row.contains(state)), "{listed}");
    home.ok(&["kill", "j2", "j4"]);
    assert_eq!(home.json(&["status", "j4"]).get("pid"), None);
    assert_eq!(home.run(&["wait", "j5"]).code, 125);
    assert_eq!(home.run(&["start", "--parallel", "2", "true"]).code, 2);
}

#[test]
fn kill_ends_a_stack_in_reverse_order_and_every_run_of_a_name() {
    let home = Home::new();
    let server = |last: &str| format!("trap '{last}; exit' TERM; echo up; sleep 300 & wait");
    home.start(&["--name", "db", "--until", "up", &server("echo db >> order")]);
    let api = server("sleep 0.2; echo api >> order");
    home.start(&["--name", "api", "--after", "db", "--until", "up", &api]);
    let build = home.start(&["sleep 300"]);
    home.start(&["--name", "api", "--replace", "--after", &build, "touch ran"]);
    home.ok(&["kill", "db", "api"]);
    assert_eq!(std::fs::read_to_string(home.path().join("order")).unwrap(), "api\ndb\n");
}

#[test]
fn an_alert_ends_a_start_that_waits_for_a_port() {
    let home = Home::new();
    let script = "echo app crashed; sleep 30";
    let start = home.run(&["start", "--until-port", "1", "--alert", "crashed", script]);
    assert!(start.code == 1 && start.stderr.contains("alert: app crashed"), "{}", start.stderr);
}

#[test]
fn commands_start_a_batch_and_print_its_ids() {
    let home = Home::new();
    assert_eq!(home.start(&["--commands", "--parallel", "1", "seq 3", "exit 4"]), "j1\nj2");
    assert_eq!(home.run(&["wait", "--all", "j1", "j2"]).code, 4);
    assert_eq!(home.ok(&["wait", "--grep", "^2", "-C", "1", "j1"]), "1- 1\n2: 2\n3- 3\n");
}

#[test]
fn a_job_that_was_queued_when_its_host_died_never_runs_and_its_record_says_so() {
    let home = Home::new();
    home.start(&["--queue", "q", "--until", "[0-9]", "echo $PPID; sleep 300"]);
    home.start(&["--queue", "q", "touch ran"]);
    let server = Pid::from_raw(home.ok(&["logs", "j1"]).trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(server, Signal::KILL).unwrap();
    eventually("it is lost", || home.run(&["status", "j2"]).stdout.contains("lost"));
    assert_eq!(home.json(&["status", "j2"])["detail"], "it never ran, as its host died first");
    assert!(!home.path().join("ran").exists());
}

#[test]
fn restart_keeps_the_first_starters_environment_and_logs_follows_the_name() {
    let home = Home::new();
    let mut start =
        home.command(&["start", "--name", "api", "--until", "up", "echo $WHO up; sleep 300"]);
    assert!(start.env("WHO", "agent").output().unwrap().status.success());
    let mut logs = home.spawn(&["logs", "-f", "api"]);
    assert_eq!(logs.line(), "agent up");
    assert_eq!(home.ok(&["restart", "--wait", "1m", "api"]), "j2\n");
    assert_eq!(logs.line(), "agent up");
    home.ok(&["kill", "api"]);
    assert_eq!(logs.end(), (0, "jobwarden: started again as j2\n".into()));
}

#[test]
fn logs_merges_several_jobs_by_time_and_follows_each_across_a_crash() {
    let home = Home::new();
    let db = format!("echo one; {}; echo three; {}; echo four", gate("third"), gate("fourth"));
    home.start(&["--name", "db", "--until", "one", &db]);
    // Times are kept to within 100 ms, so each line waits for a longer silence.
    home.ok(&["wait", "--until-quiet", "150ms", "db"]);
    let api = format!("mkdir first 2>&- || exec echo again; echo two; {}; exit 1", gate("crash"));
    home.start(&["--name", "api", "--restart", "1", "--until", "two", &api]);
    home.ok(&["wait", "--until-quiet", "150ms", "api"]);
    open(&home, "third");
    home.ok(&["wait", "--until", "three", "db"]);
    assert_eq!(home.ok(&["logs", "api", "db"]), "db  | one\napi | two\ndb  | three\n");

    let mut logs = home.spawn(&["logs", "-f", "--tail", "1", "api", "db"]);
    assert_eq!([logs.line(), logs.line()], ["api | two", "db  | three"]);
    open(&home, "crash");
    assert_eq!([logs.line(), logs.line()], ["api | [started again as j3]", "api | again"]);
    open(&home, "fourth");
    assert_eq!((logs.line().as_str(), logs.end().0), ("db  | four", 0));
}

#[test]
fn a_progress_bar_that_never_rests_is_shown_as_it_changes() {
    let home = Home::new();
    let bar = |text: &str, until: &str| {
        format!("until [ -e {until} ]; do printf '\\r{text}'; sleep 0.01; done")
    };
    home.start(&[
        "--name",
        "build",
        &format!("{}; {}; echo", bar("10%%", "half"), bar("50%%", "end")),
    ]);
    home.start(&["--name", "other", &gate("end")]);
    let (one, several) = (Terminal::open(&home), Terminal::open(&home));
    one.enter("jobwarden logs -f build");
    several.enter("jobwarden logs -f build other");
    one.sees(&["10%"]);
    several.sees(&["build | 10%"]);
    open(&home, "half");
    assert!(!one.sees(&["50%"]).contains("10%") && !several.sees(&["build | 50%"]).contains("10%"));
}

#[test]
fn top_restarts_a_job_and_hides_the_ended_ones() {
    let home = Home::new();
    home.start(&["--name", "web", "sleep 300"]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top --interval 100ms");
    terminal.sees(&["j1", "running"]);
    terminal.press("r");
    terminal.sees(&["Restart j1 (web)?"]);
    terminal.press("y");
    terminal.sees(&["j2", "running"]);
    terminal.sees(&["j1", "killed"]);
    terminal.press("h");
    terminal.until("only live jobs", |screen| {
        screen.text.contains("show ended") && !screen.text.contains("killed")
    });
}

#[test]
fn run_names_the_holder_of_a_taken_port_and_adds_nothing_to_another_failure() {
    let home = Home::new();
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = holder.local_addr().unwrap().port().to_string();
    let ran = home.run(&["run", "--", env!("CARGO_BIN_EXE_misbehave"), "listen", "v4", &port]);
    assert!(ran.stderr.contains(&format!("something else listens on port {port}")), "{ran:?}");
    let ran = home.run(&["run", "echo oops >&2; exit 127"]);
    assert_eq!((ran.code, &*ran.stderr), (127, "oops\n"));
}
