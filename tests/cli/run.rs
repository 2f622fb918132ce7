use std::io::Read;
use std::process::Stdio;

use rustix::process::Signal;

use crate::home::{Home, MISBEHAVE, PROGRAM, Ran, Running, eventually, is_alive};
use crate::terminal::Terminal;

#[test]
fn both_streams_arrive_apart_and_unchanged_with_the_exit_code() {
    let script = r"printf 'a\0\377\033[1m\r'; printf 'e\376' >&2; exit 3";
    let output = Home::new().command(&["run", script]).output().unwrap();
    assert_eq!(output.stdout, b"a\0\xff\x1b[1m\r");
    assert_eq!((&output.stderr[..], output.status.code()), (&b"e\xfe"[..], Some(3)));
}

#[test]
fn no_byte_is_lost_past_the_logs_cap() {
    // Apple's seq would write the last number as 1e+06.
    let script = "seq 999999; echo 1000000";
    let stdout = Home::new().ok(&["run", "--max-log-bytes", "16KiB", script]);
    assert!(stdout == (1..=1_000_000).map(|number| format!("{number}\n")).collect::<String>());
}

#[test]
fn a_slow_reader_slows_the_job() {
    let home = Home::new();
    let mut run = home.spawn(&["run", "echo ready; head -c 50000000 /dev/zero"]);
    run.line();
    home.ok(&["wait", "j1", "--until-quiet", "300ms"]);
    assert!(home.json(&["status", "j1"])["bytes"].as_u64().unwrap() < 25_000_000);
    let rest = std::io::copy(run.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap();
    assert_eq!((rest, run.end().0), (50_000_000, 0));
}

#[test]
fn a_closed_stdout_ends_the_job_quietly() {
    let home = Home::new();
    let mut run = home.spawn(&["run", "echo $$; exec yes"]);
    let pid = run.line();
    run.stdout = None;
    assert_eq!(run.end(), (141, String::new()));
    assert!(!is_alive(pid));
}

#[test]
fn a_signal_a_timeout_and_a_failure_each_have_their_code() {
    let home = Home::new();
    assert_eq!(home.run(&["run", "kill -KILL $$"]).code, 137);
    assert_eq!(home.run(&["run", "--timeout", "50ms", "sleep 300"]).code, 124);
    for (args, code, cause) in [
        (&["run", "--", "no-such-program"][..], 125, "no-such-program"),
        (&["run", "--cwd", "/no/such", "true"], 125, "/no/such"),
        (&["run", "--home", "/dev/null/home", "true"], 125, "/dev/null/home"),
        (&["run", "echo", "hi"], 2, "quote it"),
        (&["run", "--env", "X", "true"], 2, "NAME=value"),
        (&["run", "--timeout", "soon", "true"], 2, "90s"),
        (&["--host", "a", "run", "--via", "b", "true"], 2, "give one"),
        (&["run"], 2, "COMMAND"),
    ] {
        let ran = home.run(args);
        assert!(
            ran.code == code && ran.stderr.contains(cause) && ran.stdout.is_empty(),
            "{args:?}: {ran:?}"
        );
    }
}

#[test]
fn leftovers_end_with_the_command() {
    let pid = Home::new().ok(&["run", &format!("{MISBEHAVE} setsid sleep & echo $!")]);
    assert!(!is_alive(pid));
}

#[test]
fn stdin_is_passed_on_unless_that_is_declined() {
    let home = Home::new();
    let input: Vec<u8> = (0..3_000_000_u32).map(|number| (number % 251) as u8).collect();
    std::fs::write(home.path().join("input"), &input).unwrap();
    let mut file = std::fs::File::open(home.path().join("input")).unwrap();
    assert_eq!(
        Ran::of(home.command(&["run", "-n", "cat"]).stdin(file.try_clone().unwrap())).stdout,
        ""
    );
    let copied = home.command(&["run", "cat"]).stdin(file.try_clone().unwrap()).output().unwrap();
    assert!(copied.stdout == input);
    assert_eq!(file.read(&mut [0]).unwrap(), 0);
    // A stdin that never ends does not hold up the exit.
    assert_eq!(home.spawn(&["run", "true"]).end().0, 0);
}

#[test]
fn ctrl_c_on_a_terminal_reaches_the_job() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    terminal.enter(
        r#"jobwarden run 'trap "echo caught; exit 7" INT; echo up $((1+1)); read'; echo code $?"#,
    );
    terminal.sees(&["up 2"]);
    terminal.press("\x03");
    assert!(terminal.sees(&["code 7"]).contains("caught\ncode 7"));
}

#[test]
fn ctrl_c_on_a_terminal_stops_the_script_that_calls_run() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    let script = "jobwarden run 'echo up $((1+1)); exec cat'\necho went on\n";
    std::fs::write(home.path().join("script"), script).unwrap();
    terminal.enter("bash script");
    terminal.sees(&["up 2"]);
    terminal.press("\x03");
    assert!(!terminal.prompt().contains("went on"));
    terminal.enter("echo code $?");
    terminal.sees(&["code 130"]);
}

#[test]
fn each_further_ctrl_c_is_stronger() {
    let home = Home::new();
    let script = "trap 'echo int' INT; trap 'echo term' TERM; echo ready; while :; do read; done";
    let mut run = home.spawn(&["run", "--grace", "1h", script]);
    for said in ["ready", "int", "term"] {
        assert_eq!(run.line(), said);
        run.signal(Signal::INT);
    }
    assert_eq!(run.end(), (137, String::new()));
}

#[test]
fn term_and_hup_let_the_job_clean_up() {
    let home = Home::new();
    for signal in [Signal::TERM, Signal::HUP] {
        let script = "trap 'echo bye; exit 9' TERM HUP; echo ready; read";
        let args = ["default", "HUP", "exec", PROGRAM, "run", "--grace", "1h", script];
        let mut run = Running::of(home.other(MISBEHAVE, &args).stdin(Stdio::piped()));
        run.line();
        run.signal(signal);
        assert_eq!((run.line(), run.end().0), ("bye".into(), 9));
    }
}

#[test]
fn term_ends_a_run_whose_reader_is_stuck() {
    let home = Home::new();
    let mut run = home.spawn(&["run", "yes"]);
    run.line();
    home.ok(&["wait", "j1", "--until-quiet", "200ms"]);
    run.signal(Signal::TERM);
    assert_eq!(run.end().0, 143);
}

#[cfg(target_os = "linux")]
#[test]
fn an_ignored_hup_stays_ignored_and_an_ignored_chld_loses_no_code() {
    let home = Home::new();
    let args =
        ["ignore", "HUP", "ignore", "CHLD", "exec", PROGRAM, "run", "echo ready; read; exit 4"];
    let mut run = Running::of(home.other(MISBEHAVE, &args).stdin(Stdio::piped()));
    run.line();
    run.signal(Signal::HUP);
    run.write("\n");
    assert_eq!(run.end().0, 4);
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_z_stops_the_job_too_and_fg_resumes_it() {
    let home = Home::new();
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden run 'echo $$ > pid; echo up $((1+1)); read x; echo got $x'");
    terminal.sees(&["up 2"]);
    terminal.press("\x1a");
    terminal.sees(&["Stopped"]);
    let stat =
        format!("/proc/{}/stat", std::fs::read_to_string(home.path().join("pid")).unwrap().trim());
    let is_stopped = || std::fs::read_to_string(&stat).unwrap().contains(") T ");
    eventually("the job stops", is_stopped);
    terminal.enter("fg");
    eventually("the job goes on", || !is_stopped());
    terminal.press("this\r");
    terminal.sees(&["got this"]);
}

#[test]
fn a_pty_job_gets_the_terminals_size_and_keys() {
    let home = Home::new();
    assert_eq!(home.ok(&["run", "--pty", "--cols", "33", "stty size"]), "40 33\r\n");
    let terminal = Terminal::open(&home);
    terminal.enter("jobwarden run --pty 'stty size; read -sn1 key; echo key=$key'");
    terminal.sees(&["30 120"]);
    terminal.press("z");
    terminal.sees(&["key=z"]);
}

#[test]
fn several_run_at_once_and_a_person_can_reach_each() {
    let home = Home::new();
    let mut runs = [(); 2].map(|()| home.spawn(&["run", "echo ready; sleep 300"]));
    runs.iter_mut().for_each(|run| assert_eq!(run.line(), "ready"));
    assert_eq!(home.ok(&["ls", "-q"]), "j1\nj2\n");
    home.ok(&["kill", "j1", "j2", "--reason", "enough"]);
    for mut run in runs {
        assert_eq!(run.end(), (143, "jobwarden: killed on request: enough\n".into()));
    }
}

#[test]
fn a_killed_run_leaves_nothing_in_its_own_session_or_a_named_one() {
    let home = Home::new();
    for flags in [&[][..], &["--session", "shared"]] {
        let pid = home.spawn(&[&["run", "echo $$; sleep 300"], flags].concat()).line();
        eventually("the job ends", || !is_alive(&pid));
    }
}

#[test]
fn a_flag_on_either_side_of_the_command_beats_its_variable() {
    let home = Home::new();
    let shown = |args: &[&str]| {
        let mut command = home.command(args);
        Ran::of(command.env("JOBWARDEN_ENV_POLICY", "scrub").env("API_KEY", "k").env("COLOUR", "c"))
            .stdout
    };
    let script = "echo $API_KEY$COLOUR";
    assert_eq!(shown(&["run", script]), "c\n");
    assert_eq!(shown(&["--env-policy", "inherit", "run", script]), "kc\n");
    assert_eq!(shown(&["run", "--env-policy", "clean", script]), "\n");
}

#[test]
fn redact_masks_the_callers_variables_here_and_in_a_server_that_was_running() {
    let home = Home::new();
    home.start(&["sleep 300"]);
    for session in [&[][..], &["--session", "default"]] {
        let mut command =
            home.command(&[&["run", "--redact", "env | grep ^SHOP"], session].concat());
        let output = command.env("SHOP_API_TOKEN", "sk-live-4f9a1c77e2b0").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "SHOP_API_TOKEN=[redacted]\n");
    }
}

#[test]
fn run_prints_a_secret_and_its_log_has_the_mask_unless_that_is_turned_off() {
    let (home, token) = (Home::new(), "sk-live-4f9a1c77e2b0");
    home.start(&["sleep 300"]);
    let shown = |args: &[&str], variables: &[(&str, &str)]| {
        let mut command = home.command(&[&["--session", "default"], args].concat());
        Ran::of(command.env("SHOP_API_TOKEN", token).envs(variables.iter().copied())).stdout
    };
    for (name, flags, variables, logged) in [
        ("usual", &[][..], &[][..], "[redacted]"),
        ("flag", &["--no-redact"], &[("JOBWARDEN_REDACT", "true")], token),
        ("variable", &[], &[("JOBWARDEN_REDACT", "false")], token),
    ] {
        let run = [flags, &["run", "--name", name, "echo $SHOP_API_TOKEN"]].concat();
        assert_eq!(shown(&run, variables).trim_end(), token);
        assert_eq!(shown(&["logs", name], &[]).trim_end(), logged);
    }
}

#[test]
fn a_token_that_the_script_assigns_is_masked_in_its_log_and_its_command() {
    let (home, token) = (Home::new(), "m5CsiqyM9kvKaxcDkxYZxsKg");
    let script = format!("export A_TOKEN='{token}'; B_KEY=settings.primary; echo $A_TOKEN $B_KEY");
    home.ok(&["start", "--name", "deploy", "--wait", "50s", &script]);
    assert_eq!(home.ok(&["logs", "deploy"]), "[redacted] settings.primary\n");
    let status = home.ok(&["status", "--json", "deploy"]);
    assert!(status.contains("A_TOKEN='[redacted]'") && !status.contains(token), "{status}");
}

#[test]
fn encoding_turns_the_output_into_utf8() {
    assert_eq!(
        Home::new().ok(&["run", "--encoding", "sjis", r"printf '\223\372\226\173'"]),
        "日本"
    );
}

/// Authors of hosts look for their own faults with it.
#[test]
#[cfg(target_os = "linux")]
fn a_job_runs_in_a_host_under_valgrind() {
    let home = Home::new();
    if home.other("valgrind", &["--version"]).output().is_err() {
        return crate::needs::skip_for_lack_of("valgrind");
    }
    let run = ["--quiet", "--tool=none", PROGRAM, "run", "echo $((6 * 7)); exit 3"];
    let ran = Ran::of(&mut home.other("valgrind", &run));
    assert_eq!((ran.code, &*ran.stdout), (3, "42\n"), "{}", ran.stderr);
}
