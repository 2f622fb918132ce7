//! The settings that travel with a start: the shell, a wrapper and confinement.

use crate::home::{Home, PROGRAM, Ran, Running};
use crate::needs::skip_for_lack_of;
use crate::terminal::Terminal;

#[test]
fn shell_chooses_what_runs_a_command_and_persist_needs_one_that_it_knows() {
    let home = Home::new();
    assert_eq!(home.ok(&["--shell", "python3", "run", "print(6 * 7)"]), "42\n");
    let ran = home.run(&["--shell", "python3", "run", "--persist", "pass"]);
    assert!(ran.code == 125 && ran.stderr.contains("bash and sh"), "{ran:?}");
}

#[test]
fn a_persons_cwd_starts_from_their_own_directory_and_a_lost_state_is_told_once() {
    let home = Home::new();
    let run = |args: &[&str]| home.run(&[&["--session", "kept", "run"], args].concat());
    std::fs::create_dir(home.path().join("here")).unwrap();
    assert_eq!(run(&["--persist", "cd /usr"]).code, 0);
    assert!(run(&["--cwd", "here", "pwd"]).stdout.ends_with("/here\n"));
    home.ok(&["stop", "--session", "kept"]);
    assert!(run(&["true"]).stderr.contains("persisted was lost"));
    assert_eq!(run(&["true"]).stderr, "");
}

#[test]
fn persist_works_behind_a_link() {
    let home = Home::new();
    let dir = std::path::Path::new(PROGRAM).parent().unwrap();
    let via = format!("env 'PATH={}:/usr/bin:/bin'", dir.display());
    let far = ["--via", &via, "--session", "far", "run"];
    home.ok(&[&far[..], &["--persist", "cd /usr; f() { echo in $PWD; }"]].concat());
    assert_eq!(home.ok(&[&far[..], &["f"]].concat()), "in /usr\n");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs Landlock")]
fn a_confined_client_gets_confined_jobs_from_a_server_that_was_running() {
    let home = Home::new();
    home.start(&["sleep 600"]);
    let [inside, scratch] = ["inside", "scratch"].map(|name| home.path().join(name));
    [&inside, &scratch].into_iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
    let confined = |args: &[&str]| {
        let args = [&["--confine", "inside", "--session", "default", "run"], args].concat();
        Ran::of(home.command(&args).env("TMPDIR", &scratch))
    };
    let allowed = confined(&["--persist", "touch inside/a $TMPDIR/b && echo >/dev/null && X=kept"]);
    if allowed.stderr.contains("cannot be confined") {
        return skip_for_lack_of("Landlock");
    }
    assert_eq!(allowed.code, 0, "{allowed:?}");
    let refused = confined(&["echo $X; touch outside"]);
    assert_eq!((refused.code, refused.stdout.as_str()), (1, "kept\n"), "{refused:?}");
    assert!(inside.join("a").exists() && !home.path().join("outside").exists());
    let missing = home.run(&["--confine", "absent", "run", "touch outside"]);
    assert!(missing.code == 125 && missing.stderr.contains("absent"), "{missing:?}");
}

/// A job that prints which of these directories of the home it can write to.
const WRITES: &str =
    "cd \"$ROOT\"; for d in a a/in b c; do (: >$d/f) 2>/dev/null && printf '%s ' $d; done; :";

/// A home with those directories, unless the kernel cannot confine a job.
fn home_with_directories() -> Option<Home> {
    let home = Home::new();
    for dir in ["a/in", "b", "c", "scratch"] {
        std::fs::create_dir_all(home.path().join(dir)).unwrap();
    }
    let can_confine = !home.run(&["--confine", ".", "run", "true"]).stderr.contains("be confined");
    can_confine.then_some(home)
}

/// The program in a directory of the home. That may lie in `/tmp`, so `TMPDIR` is another.
fn within(home: &Home, dir: &str, args: &[&str]) -> std::process::Command {
    let mut command = home.command(args);
    command.current_dir(home.path().join(dir));
    command.env("TMPDIR", home.path().join("scratch")).env("ROOT", home.path());
    command
}

fn await_server(home: &Home, session: &str) {
    crate::home::eventually("the server listens", || {
        home.json(&["sessions"]).to_string().contains(session)
    });
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs Landlock")]
fn a_hosts_confinement_holds_beside_a_clients_own_and_its_tmpdir() {
    let Some(home) = home_with_directories() else { return skip_for_lack_of("Landlock") };
    let _host =
        Running::of(&mut within(&home, "a", &["--confine", ".", "--session", "held", "serve"]));
    await_server(&home, "held");
    let client =
        |own: &[&str]| within(&home, ".", &[own, &["--session", "held", "run", WRITES]].concat());
    assert_eq!(Ran::of(&mut client(&[])).stdout, "a a/in ");
    assert_eq!(Ran::of(&mut client(&["--confine", "a/in", "--confine", "c"])).stdout, "a/in ");
    assert_eq!(Ran::of(client(&[]).env("TMPDIR", home.path())).stdout, "a a/in ");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs Landlock")]
fn a_restart_adds_the_confinement_of_whoever_asks_as_that_one_means_it() {
    let Some(home) = home_with_directories() else { return skip_for_lack_of("Landlock") };
    let writes = |dir, args: &[&str]| {
        let job = Ran::of(&mut within(&home, dir, args)).stdout;
        home.ok(&["wait", job.trim()]);
        home.ok(&["logs", job.trim()])
    };
    let start = ["--confine", ".", "--confine", "../a/in", "start", "--name", "it", WRITES];
    assert_eq!(writes("b", &start).trim(), "a/in b");
    assert_eq!(writes("a", &["--confine", ".", "restart", "it"]).trim(), "a/in");
    assert_eq!(writes("c", &["restart", "it"]).trim(), "a/in");
}

#[test]
fn a_hosts_wrapper_runs_around_a_clients_whatever_the_clients_path() {
    let home = Home::new();
    let _host = home.spawn(&["--wrap", "env HOST=yes WHO=host", "--session", "held", "serve"]);
    await_server(&home, "held");
    std::os::unix::fs::symlink("/usr/bin/false", home.path().join("env")).unwrap();
    let wrap = ["--wrap", "/usr/bin/env WHO=client", "--session", "held"];
    let mut run = home.command(&[&wrap[..], &["run", "echo $HOST $WHO"]].concat());
    assert_eq!(Ran::of(run.env("PATH", home.path())).stdout, "yes client\n");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs bubblewrap")]
fn wrap_runs_a_job_in_bubblewrap_and_the_record_has_its_own_command() {
    let home = Home::new();
    let wrap = "bwrap --ro-bind / / --dev /dev --unshare-pid";
    if Ran::of(&mut home.other("sh", &["-c", &format!("{wrap} true")])).code != 0 {
        return skip_for_lack_of("a bubblewrap that works");
    }
    let job = home.finish(&["--wrap", wrap, "touch outside"]);
    let record = home.json(&["status", &job]);
    assert_eq!((&record["command"], &record["exit_code"]), (&"touch outside".into(), &1.into()));
    let server =
        home.start(&["--wrap", wrap, "--until", "ready", "setsid sleep 600 & echo ready; wait"]);
    assert_eq!(home.json(&["kill", &server]).get("leftover"), None);
    assert_eq!(home.run(&["--wrap", "no-such-sandbox", "run", "touch outside"]).code, 125);
    assert!(!home.path().join("outside").exists());
}

#[test]
fn run_gives_a_job_the_kind_of_stdin_that_it_has_itself() {
    let home = Home::new();
    assert_eq!(home.ok(&["run", "[ -c /dev/stdin ] && echo device"]), "device\n");
    let terminal = Terminal::open(&home);
    terminal.enter(&format!("{PROGRAM} run '[ -t 0 ] && echo tty$((1+1)); read a; echo \"<$a>\"'"));
    terminal.sees(&["tty2"]);
    terminal.enter("typed");
    terminal.sees(&["<typed>"]);
}

#[test]
fn a_name_is_found_in_the_one_live_session_that_has_it() {
    let home = Home::new();
    let start = |session| {
        home.start(&["--session", session, "--name", "api", "--until", "up", "echo up; sleep 600"])
    };
    start("one");
    assert_eq!(home.ok(&["logs", "api"]), "up\n");
    start("two");
    assert!(home.run(&["logs", "api"]).stderr.contains("j1 in one, j2 in two"));
    assert_eq!(home.run(&["--session", "default", "logs", "api"]).code, 125);

    home.finish(&["--name", "api", "echo mine"]);
    assert_eq!(home.run(&["logs", "api"]).stderr, "");
    start("three");
    let stale = home.run(&["logs", "api"]);
    assert!(stale.stdout == "mine\n" && stale.stderr.contains("j4 in three is newer"), "{stale:?}");
}
