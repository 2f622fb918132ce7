//! A home that is damaged, read-only, full, or has been touched by another user.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::home::{Home, PROGRAM, Ran, eventually};
use crate::needs::skip_for_lack_of;

const NOBODY: u32 = 65534;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The program as a user whom file modes bind, in a home of that user's.
fn users_command(home: &Home, args: &[&str]) -> Command {
    if !is_root() {
        return home.command(args);
    }
    // The build directory may be closed to that user.
    let program = home.path().join("jobwarden");
    if !program.exists() {
        chown(home.path(), Some(NOBODY), None).unwrap();
        assert!(home.other("cp", &[PROGRAM, "."]).status().unwrap().success());
    }
    let mut command = home.other(program.to_str().unwrap(), args);
    command.uid(NOBODY).gid(NOBODY);
    command
}

fn as_user(home: &Home, args: &[&str]) -> Ran {
    Ran::of(&mut users_command(home, args))
}

/// Has a host die, which leaves its socket and the record of a running job.
fn crash(home: &Home, job: &str) {
    let record = format!("home/jobs/0/{job}.record");
    let script = format!("until [ -s {record} ]; do sleep 0.05; done; kill -KILL $PPID; sleep 600");
    assert_eq!(users_command(home, &["run", &script]).status().unwrap().code(), None);
}

#[track_caller]
fn assert_ran(ran: Ran, code: i32, words: &str) {
    assert!(ran.code == code && format!("{}{}", ran.stdout, ran.stderr).contains(words), "{ran:?}");
}

#[test]
fn a_zeroed_format_is_mended_and_other_damage_to_it_is_named() {
    let home = Home::new();
    home.ok(&["run", "echo kept"]);
    let stamp = home.path().join("home/format");
    fs::write(&stamp, [0; 512]).unwrap();
    assert_eq!(home.ok(&["logs", "j1"]), "kept\n");
    assert_eq!(fs::read(&stamp).unwrap(), b"1\n");

    fs::write(&stamp, b"\xff\x1bjunk").unwrap();
    assert_ran(home.run(&["logs", "j1"]), 125, "format is damaged");
    fs::remove_file(&stamp).unwrap();
    assert_eq!(home.ok(&["logs", "j1"]), "kept\n");
}

#[test]
fn an_index_that_is_empty_zeroed_or_gone_is_rebuilt_from_the_records() {
    let home = Home::new();
    home.ok(&["run", "echo elsewhere"]);
    home.ok(&["run", "--session", "s", "--name", "build", "echo kept"]);
    home.ok(&["stop", "--all"]);
    for damage in [": > s/index", "head -c 40 /dev/zero > s/index", "rm s/index", "rm -r s"] {
        let script = format!("cd home/sessions && {damage}");
        assert!(home.other("sh", &["-c", &script]).status().unwrap().success());
        assert_eq!(home.ok(&["logs", "j2"]), "kept\n", "{damage}");
        assert_eq!(home.ok(&["logs", "--session", "s", "build"]), "kept\n", "{damage}");
        assert_eq!(home.ok(&["ls", "--session", "s", "--quiet"]), "j2\n", "{damage}");
    }
}

#[test]
fn a_read_only_home_is_read_and_refuses_new_jobs_with_the_cause() {
    let home = Home::new();
    assert_ran(as_user(&home, &["run", "echo kept"]), 0, "kept");
    crash(&home, "j2");
    let chmod = |mode| home.other("chmod", &["-R", mode, "home"]).status().unwrap();
    chmod("a-w");
    let commands: [&[&str]; 5] =
        [&["logs", "j1"], &["ls", "--all"], &["run", "true"], &["clean"], &["doctor"]];
    let [logs, ls, run, clean, doctor] = commands.map(|args| as_user(&home, args));
    chmod("u+w");
    assert_ran(logs, 0, "kept");
    assert_ran(ls, 0, "lost");
    for refused in [run, clean, doctor] {
        assert_ran(refused, 125, "cannot be written: Permission denied");
    }
}

const SMALL_STORE: [&str; 2] = ["--max-store-bytes", "2MiB"];

fn flood(home: &Home) -> Ran {
    as_user(home, &[&SMALL_STORE[..], &["run", "head -c 1000000 /dev/zero"]].concat())
}

#[test]
fn the_cap_holds_after_root_has_cleaned_and_read_a_users_home() {
    if !is_root() {
        return skip_for_lack_of("root");
    }
    let home = Home::new();
    crash(&home, "j1");
    let _ = fs::remove_file(home.path().join("home/retention"));
    home.ok(&["ls", "--all"]);
    home.ok(&["clean"]);
    assert_ran(as_user(&home, &["status", "j1"]), 0, "lost");
    for _ in 0..6 {
        assert_eq!(flood(&home).code, 0);
    }
    let files = fs::read_dir(home.path().join("home/jobs/0")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 3 << 20, "{bytes}");
    assert_eq!(as_user(&home, &["doctor"]).code, 0);
}

#[test]
fn a_cap_that_cannot_be_applied_is_reported_by_the_job_and_by_doctor() {
    let home = Home::new();
    flood(&home);
    let closed = home.path().join("home/jobs/7");
    fs::create_dir(&closed).unwrap();
    let set_mode = |mode| fs::set_permissions(&closed, fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0);
    flood(&home);
    let (status, doctor) = (as_user(&home, &["status", "j2"]), as_user(&home, &["doctor"]));
    set_mode(0o700);
    assert_ran(status, 0, "cap cannot be applied");
    assert_ran(doctor, 125, "jobs/7 cannot be used: Permission denied");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs namespaces")]
fn a_full_disk_is_named_as_the_cause_with_the_count_of_all_that_it_lacks() {
    let home = Home::new();
    let on_small_disk = |then: &str| {
        let script = format!("mkdir -p home && mount -t tmpfs -o size=256k small home && {then}");
        let flags = if is_root() { "-m" } else { "-rm" };
        Ran::of(
            &mut home.other(
                "sh",
                &["-c", "exec unshare \"$@\"", "sh", flags, "sh", "-c", &script, PROGRAM],
            ),
        )
    };
    if on_small_disk("test -x \"$0\"").code != 0 {
        return skip_for_lack_of("leave to mount a small disk");
    }
    let ran =
        on_small_disk("\"$0\" run 'head -c 9000000 /dev/zero' >/dev/null; \"$0\" logs --raw j1");
    let missing = 9_000_000 - ran.stdout.len();
    assert!(!ran.stdout.is_empty() && !ran.stderr.contains("log's cap"), "{}", ran.stderr);
    let count = format!("{missing} of 9000000 bytes are not on disk");
    for words in ["lost here to a failed write", "No space left", &count] {
        assert!(ran.stderr.contains(words), "{words:?} is not in {}", ran.stderr);
    }
}

#[test]
fn a_torn_last_slot_of_the_index_is_reported_and_later_jobs_are_listed() {
    let home = Home::new();
    for _ in 0..2 {
        home.ok(&["run", "--session", "s", "true"]);
    }
    home.ok(&["stop", "--all"]);
    let index = fs::File::options().write(true).open(home.path().join("home/sessions/s/index"));
    index.unwrap().set_len(60).unwrap();
    for listed in ["j1\n", "j1\nj3\n"] {
        let ls = home.run(&["ls", "--session", "s", "--quiet"]);
        assert!(ls.stdout == listed && ls.stderr.contains("may lack 1 of its jobs"), "{ls:?}");
        home.ok(&["run", "--session", "s", "true"]);
    }
}

#[test]
fn a_read_of_a_lost_job_says_that_its_end_may_be_missing() {
    let home = Home::new();
    let script = "seq 100000; read; kill -KILL $PPID";
    let mut run = home.spawn(&["run", "--max-log-bytes", "64KiB", script]);
    while run.line() != "100000" {}
    let log = home.path().join("home/jobs/0/j1.log");
    eventually("the log has output", || fs::metadata(&log).is_ok_and(|log| log.len() > 0));
    run.write("\n");
    run.child.wait().unwrap();
    let said = home.run(&["logs", "j1"]).stderr;
    assert!(said.contains("the end of its output may be missing"), "{said}");
}
