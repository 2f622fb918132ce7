use crate::home::{Home, eventually};
use crate::terminal::Terminal;

const DETACH: &str = "\x1d";

#[test]
fn detaching_undoes_every_mode_of_the_repaint_and_of_the_job() {
    let home = Home::new();
    let before = r"\e[?1049h\e[?1h\e=\e[?2004h\e[?1002h\e[?1006h\e[2;9r";
    let after = r"\e[?25l\e[?1004h\e[?7l\e[4h\e[41;1m\e(0";
    let script = format!("printf '{before}FIRST'; read; printf '{after}SECOND'; sleep 300");
    home.start(&["--pty", "--until", "FIRST", &script]);
    let terminal = Terminal::open(&home);
    let blank_state = |mark: &str| {
        terminal.enter(&format!(r"stty -g > {mark}; echo {mark}$((6 * 7))"));
        terminal.sees(&[&format!("{mark}42")]);
        terminal.prompt();
        terminal.press("printf '\\e[H\\e[2J'\r");
        terminal.until("a blank screen", |screen| screen.text == "person$");
        (terminal.state(), std::fs::read(home.path().join(mark)).unwrap())
    };
    let untouched = blank_state("before");
    terminal.enter("jobwarden attach j1");
    terminal.sees(&["FIRST"]);
    terminal.press("\r");
    terminal.sees(&["SECOND"]);
    assert!(terminal.state().contains("\x1b[?1002h"));
    terminal.press(DETACH);
    terminal.prompt();
    assert_eq!(blank_state("after"), untouched);
    assert_eq!(home.json(&["status", "j1"])["status"], "running");
}

#[test]
fn a_question_to_the_terminal_is_answered_once() {
    let home = Home::new();
    let script = r"stty -echo; echo ready; read; printf '\e[6n'; read -d R; echo asked; read rest; echo rest=${#rest}";
    home.start(&["--pty", "--until", "ready", script]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden attach j1");
    terminal.sees(&["ready"]);
    terminal.press("\r");
    terminal.sees(&["asked"]);
    terminal.press("\r");
    assert!(terminal.sees(&["rest="]).contains("rest=0"));
}

#[test]
fn the_job_follows_the_terminals_size_and_its_end_is_the_exit_code() {
    let home = Home::new();
    home.start(&[
        "--pty",
        "--until",
        "ready",
        "echo ready; while read x; do stty size; done; exit 6",
    ]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden attach j1; echo code $?");
    terminal.sees(&["ready"]);
    terminal.press("\r");
    terminal.sees(&["30 120"]);
    terminal.resize(90, 25);
    eventually("the job is resized", || {
        home.ok(&["send", "j1", "\n", "--until", r"\d"]).contains("25 90")
    });
    terminal.press("\x04");
    terminal.sees(&["code 6"]);
}

#[test]
fn a_pipe_job_gets_edited_lines_an_interrupt_and_an_end() {
    let home = Home::new();
    let script =
        "trap 'echo interrupted' INT; echo earlier; read x; echo got $x.; cat; cat; echo closed";
    home.start(&["--stdin", "--until", "earlier", script]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden attach j1");
    terminal.sees(&["earlier"]);
    terminal.press("onx\x7fe\r");
    terminal.sees(&["got one."]);
    terminal.press(&format!("unsent{DETACH}"));
    terminal.prompt();
    assert_eq!(home.ok(&["send", "j1", "two\n", "--until", "two"]), "two\n");

    terminal.enter("jobwarden attach j1");
    terminal.sees(&["two"]);
    terminal.press("\x03");
    terminal.sees(&["interrupted"]);
    terminal.press("\x04");
    terminal.sees(&["j1 exited 0"]);
}

#[test]
fn a_watcher_sends_nothing_and_may_choose_the_key() {
    let home = Home::new();
    home.start(&["--pty", "--until", "ready", "echo ready; read x; echo got $x.; stty size"]);
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden attach --read-only --detach-key Ctrl+Q j1");
    terminal.sees(&["ready"]);
    terminal.press("typed\r\x11");
    terminal.sees(&["detached"]);
    assert_eq!(home.ok(&["send", "j1", "sent\n", "--until", "120"]), "sent\ngot sent.\n40 120\n");
}

#[test]
fn attach_and_top_say_what_to_use_without_a_terminal() {
    let home = Home::new();
    for args in [&["attach", &home.start(&["sleep 300"])][..], &["top"]] {
        let ran = home.run(args);
        assert!(ran.code == 2 && ran.stderr.contains("needs a terminal"), "{ran:?}");
    }
}
