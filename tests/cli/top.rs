use crate::home::Home;
use crate::terminal::Terminal;

#[test]
fn a_job_is_selected_read_attached_to_and_killed() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top --interval 100ms");
    terminal.sees(&["No jobs"]);
    home.start(&["--name", "first", "echo one $((1+1)); sleep 300"]);
    home.start(&[
        "--name",
        "second",
        "--session",
        "other",
        "--pty",
        "echo two $((2+2)); read x; echo got $x; sleep 300",
    ]);
    terminal.sees(&["one 2"]);
    terminal.sees(&["j2", "second", "other", "waiting for input", "iB"]);

    terminal.press("\x1b[B");
    terminal.sees(&["two 4"]);
    terminal.press("a");
    terminal.until("the job's screen", |screen| screen.text == "two 4");
    terminal.press("it\r\x1d");
    terminal.sees(&["JOB", "MEMORY"]);
    terminal.sees(&["j2", "running"]);
    terminal.press("n");
    terminal.sees(&["got it"]);

    terminal.press("k");
    terminal.sees(&["Kill j2 (second)?"]);
    terminal.press("npky");
    terminal.sees(&["j1", "killed", "sleep 300"]);
    assert_eq!(home.json(&["status", "j2"])["status"], "running");
    terminal.press("q");
    assert!(!terminal.prompt().contains("MEMORY"));
}

#[test]
fn it_survives_any_size_of_terminal() {
    let home = Home::new();
    home.start(&["--name", "web", "sleep 300"]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top --interval 100ms");
    terminal.sees(&["j1", "default"]);
    terminal.resize(2, 1);
    let sent = terminal.received().len();
    crate::home::eventually("it draws again", || terminal.received()[sent..].contains("\x1b[?25l"));
    terminal.resize(50, 10);
    terminal.until("fewer columns", |screen| {
        screen.text.contains("sleep 300") && !screen.text.contains("SESSION")
    });
}

#[test]
fn the_selection_moves_to_a_job_that_was_started_again() {
    let home = Home::new();
    home.start(&["--name", "web", "sleep 300"]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden top --interval 100ms");
    terminal.sees(&["j1", "web"]);
    terminal.press("ry");
    terminal.sees(&["started again as j2"]);
    // The row of a job that was started after the restart shows that a new look is on the screen.
    home.start(&["--name", "later", "sleep 300"]);
    terminal.sees(&["later"]);
    terminal.press("r");
    terminal.sees(&["Restart j2 (web)?"]);
}
