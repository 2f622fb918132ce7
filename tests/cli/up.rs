//! `jobwarden up`.

use rustix::process::Signal;

use crate::home::{Home, MISBEHAVE};

fn write(home: &Home, name: &str, content: &str) {
    std::fs::write(home.path().join(name), content.replace("misbehave", MISBEHAVE)).unwrap();
}

#[test]
fn up_merges_the_logs_and_ctrl_c_ends_the_stack_in_reverse_order() {
    let server = |name: &str, pause: &str| {
        let script =
            format!("trap '{pause}echo {name} >> order; exit' TERM; echo up; sleep 300 & wait");
        format!("[jobs.{name}]\ncommand = \"{script}\"\nuntil = 'up'\n")
    };
    for session in [&[][..], &["--session", "shared"]] {
        let home = Home::new();
        let file = server("db", "") + &server("api", "sleep 0.2; ") + "after = ['db']";
        write(&home, "jobwarden.toml", &file);
        let mut up = home.spawn(&[&["up"], session].concat());
        let mut lines = [up.line(), up.line()];
        lines.sort();
        assert_eq!(lines, ["api | up", "db  | up"]);
        up.signal(Signal::INT);
        assert_eq!(up.end().0, 130);
        assert_eq!(std::fs::read_to_string(home.path().join("order")).unwrap(), "api\ndb\n");
    }
}

#[test]
fn up_follows_restarts_and_ends_with_its_jobs_and_the_code_of_the_first_that_failed() {
    let home = Home::new();
    let file = "[jobs.a]\ncommand = 'test -e ran && echo second || { touch ran; exit 9; }'\nrestart = 1\n\
                [jobs.b]\ncommand = 'exit 3'\nafter = ['a']";
    write(&home, "jobwarden.toml", file);
    let ran = home.run(&["up"]);
    assert_eq!(ran.code, 3, "{ran:?}");
    for line in ["a | [exited 9", "a | second", "b | [exited 3]"] {
        assert!(ran.stdout.contains(line), "{ran:?}");
    }
}

#[test]
fn a_detached_stack_is_ready_when_its_ports_are_printed() {
    let home = Home::new();
    write(&home, "Procfile", "web: misbehave listen v4 $PORT sleep\nworker: misbehave sleep");
    let printed = home.ok(&["up", "--detach"]);
    let web: Vec<&str> = printed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(web[..2], ["j1", "web"]);
    std::net::TcpStream::connect(format!("127.0.0.1:{}", web[2])).unwrap();
    let again = home.json(&["up", "--detach", "Procfile"]);
    assert_eq!([&again["jobs"][0]["job"], &again["jobs"][1]["job"]], ["j1", "j2"]);
    assert_eq!(again["jobs"][0]["port"].to_string(), web[2]);
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_detached_stack_comes_up_with_a_job_that_crashes_at_once_and_is_restarted() {
    let home = Home::new();
    let command = "mkdir crashed && exit 1; misbehave listen v4 $PORT sleep";
    write(
        &home,
        "jobwarden.toml",
        &format!("[jobs.db]\ncommand = '{command}'\nport = true\nrestart = 3"),
    );
    assert_eq!(home.json(&["up", "--detach"])["jobs"][0]["job"], "j2");
}

#[test]
fn a_detached_stack_that_does_not_come_up_says_why() {
    let home = Home::new();
    write(&home, "Procfile", "web: echo no database; exit 4");
    let failed = home.run(&["up", "--detach"]);
    assert!(failed.code == 4 && failed.stderr.contains("no database"), "{failed:?}");
    write(&home, "Procfile", "web: sleep 300");
    assert_eq!(home.run(&["up", "--detach", "--wait", "50ms"]).code, 124);
    write(&home, "Procfile", "web");
    assert_eq!(home.run(&["up", "--detach"]).code, 2);
}
