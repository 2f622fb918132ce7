//! `ls`, `status` and `sessions`.

use serde_json::json;

use crate::home::Home;
use crate::terminal::Terminal;

#[test]
fn ls_aligns_the_jobs_of_every_live_session() {
    let home = Home::new();
    home.finish(&["exit 3"]);
    home.start(&["--session", "agent", "--name", "web", "sleep 300"]);
    let table = home.ok(&["ls"]);
    let rows: Vec<&str> = table.lines().collect();
    for (row, heading, cell) in [
        (1, "STATUS", "exited 3"),
        (1, "COMMAND", "exit 3"),
        (2, "SESSION", "agent"),
        (2, "NAME", "web"),
    ] {
        assert_eq!(rows[row].find(cell), rows[0].find(heading), "{table}");
    }
    assert_eq!(home.ok(&["ls", "-q", "--session", "agent"]), "j2\n");
    let first = &home.json(&["ls"])["jobs"][0];
    assert_eq!(
        (&first["job"], &first["exit_code"], &first["session"]),
        (&json!("j1"), &json!(3), &json!("default"))
    );
}

#[test]
fn a_short_id_finds_its_session_unless_another_is_chosen() {
    let home = Home::new();
    home.start(&["true"]);
    let job = home.start(&["--session", "agent", "--name", "web", "sleep 300"]);
    assert_eq!(home.json(&["status", &job])["session"], "agent");
    assert_eq!(home.run(&["--session", "default", "status", "web"]).code, 125);
    assert_eq!(home.run(&["status", "--session", "default", &job]).code, 125);
}

#[test]
fn an_ended_session_is_read_without_a_server() {
    let home = Home::new();
    assert_eq!(home.json(&["ls"]), json!({ "jobs": [] }));
    home.finish(&["--session", "old", "echo kept; exit 4"]);
    home.ok(&["stop", "--session", "old"]);
    assert_eq!(home.ok(&["logs", "j1"]), "kept\n");
    assert_eq!(home.run(&["wait", "j1"]).code, 4);
    assert_eq!([home.ok(&["ls", "-q"]), home.ok(&["ls", "-q", "--all"])], ["", "j1\n"]);
    assert_eq!(home.json(&["sessions"]), json!({ "sessions": [] }));
    let old = json!({ "session": "old", "live": false, "running": 0, "newest_job": "j1" });
    assert_eq!(home.json(&["sessions", "--all"])["sessions"], json!([old]));
}

#[test]
fn no_text_of_a_job_can_act_on_the_terminal() {
    let home = Home::new();
    let hostile = "\x1b]0;owned\x07\u{9b}31m\r";
    std::fs::create_dir(home.path().join(hostile)).unwrap();
    let script = format!("echo '{hostile}'; sleep 300; : '{hostile}'");
    let job = home.start(&["--cwd", hostile, "--until", "31m", &script]);
    let mut shown =
        [&["ls"][..], &["ls", "--json"], &["status", &job], &["sessions"], &["logs", &job]]
            .map(|args| home.ok(args))
            .concat();

    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top");
    terminal.sees(&["j1", "running", "owned"]);
    terminal.until("its output", |screen| {
        screen.text.matches("31m").count() > 1 && screen.text.contains("─ j1")
    });
    assert!(!terminal.received().contains("\x1b]0") && !terminal.received().contains('\u{9b}'));

    home.ok(&["kill", &job, "--reason", hostile]);
    shown += &(home.ok(&["status", &job]) + &home.run(&["wait", &job]).stderr);
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
}

#[test]
fn colour_is_for_a_terminal_without_no_color() {
    let home = Home::new();
    home.start(&["sleep 300"]);
    let terminal = Terminal::open(&home);
    terminal.enter("NO_COLOR=1 jobwarden ls");
    terminal.sees(&["j1", "running"]);
    assert!(!terminal.received().contains("\x1b[32m"));
    terminal.prompt();
    terminal.enter("jobwarden ls");
    terminal.until("two tables", |screen| screen.text.matches("running").count() == 2);
    assert!(terminal.received().contains("\x1b[32mrunning"));
}
