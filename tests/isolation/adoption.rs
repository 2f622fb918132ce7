//! A host that adopts orphans ends those that have shed everything, and still no stranger.

use std::process::Command;

use jobwarden::JobSpec;
use rustix::process::Signal;

use crate::host::{Host, is_root, temp, to_the_end};
use crate::processes::{Family, MISBEHAVE, Process, script, stat_field, until};

const ADOPTING: &str = "adopt-orphans";
/// A daemon with no tag, no marker, no session and no parent, as `sudo setsid -f` leaves one.
const DAEMON: &str = "{ env -i $M reset-limits setsid exec sh -c 'sleep 300 & echo $!'; true; }";
/// The same, with none of its job's pipes either.
const SILENT: &str =
    "{ env -i $M reset-limits setsid exec sh -c 'sleep 300 >/dev/null 2>&1 & echo $!'; true; }";
const UNDER_SU: &str = "su - nobody -s /bin/sh -c 'sleep 300 & echo $!'";

fn daemon_of(host: &mut Host, spec: JobSpec) -> Family {
    Family::printed_by(&host.run(spec, to_the_end()).unwrap().job, 1)
}

#[test]
fn an_orphan_that_has_shed_everything_is_a_leftover_of_the_job_that_it_must_be_from() {
    let mut cases = vec![("", SILENT, false), ("", DAEMON, true)];
    if is_root() {
        cases.extend([("", UNDER_SU, true), ("drop-trace", UNDER_SU, true)]);
    } else {
        eprintln!("skipped in part: only root can use su");
    }
    for (steps, daemon, beside_another) in cases {
        let home = temp();
        let mut host = Host::after(&format!("{steps} {ADOPTING}"), &home);
        let other = beside_another.then(|| host.start(script("sleep 300")));
        let job = host.run(script(daemon), to_the_end()).unwrap().job;
        let family = Family::printed_by(&job, 1);
        assert_eq!(job.leftover, 1, "{steps} {daemon}");
        if let Some(other) = other {
            host.kill(other.id);
        }
        family.assert_whole();
        host.kill(job.id);
        family.assert_gone();
    }
}

#[test]
fn an_orphan_that_could_be_either_of_two_jobs_outlives_both_and_ends_with_the_host() {
    for is_killed in [false, true] {
        let home = temp();
        let mut host = Host::after(ADOPTING, &home);
        let other = host.start(script("sleep 300"));
        let family = daemon_of(&mut host, script(SILENT));
        host.kill(other.id);
        family.assert_whole();
        if is_killed {
            host.die_of(Signal::KILL);
            family.await_end();
        } else {
            host.finish();
            family.assert_gone();
        }
    }
}

#[test]
fn what_a_release_job_leaves_is_spared_and_so_is_what_that_starts_later() {
    let (home, dir) = (temp(), temp());
    let mut host = Host::after(ADOPTING, &home);
    let other = host.start(script("sleep 300"));
    let server = format!("($M gate go; {SILENT} >pid; mv pid late) >/dev/null 2>&1 &");
    host.run(script(&server).cwd(&dir).release(), to_the_end()).unwrap();
    host.run(script("touch go; $M gate late").cwd(&dir), to_the_end()).unwrap();
    let late = daemon_of(&mut host, script("cat late").cwd(&dir));
    let direct = [DAEMON, SILENT].map(|daemon| daemon_of(&mut host, script(daemon).release()));
    host.kill(other.id);
    let watchdog = host.watchdog();
    host.finish();
    watchdog.await_end();
    late.assert_whole();
    direct.iter().for_each(Family::assert_whole);
}

#[test]
fn the_hosts_own_children_and_their_daemons_are_spared() {
    let home = temp();

    let mut host = Command::new("sh");
    // What the host has inherited starts a daemon while a job runs.
    let inherited =
        format!("($M gate go; {SILENT} >pid; mv pid late) >/dev/null & exec $M {ADOPTING} host .");
    host.args(["-c", &inherited]);
    let mut host = Host::spawn(host.env("M", MISBEHAVE).current_dir(&home));
    let job = host.run(script("touch go; $M gate late; cat late").cwd(&home), to_the_end());
    let job = job.unwrap().job;
    let late = Family::printed_by(&job, 1);
    assert_eq!(job.leftover, 0);
    host.finish();
    late.assert_whole();

    let mut host = Host::after(ADOPTING, &home);
    let job = host.start(script("sleep 300"));
    host.perform("detach sleep");
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", host.pid()));
    let own = children
        .unwrap()
        .split(' ')
        .filter_map(|pid| pid.parse().ok())
        .find(|pid| Some(*pid) != job.pid);
    let own = Process::of(own.unwrap());
    host.kill(job.id);
    host.finish();
    assert!(own.is_alive());
}

#[test]
fn orphans_are_reaped_while_their_job_runs_and_after_it_has_let_them_go() {
    let home = temp();
    let mut host = Host::after(ADOPTING, &home);
    let running = host.start(script(&format!("(sleep 300 & echo $!); {SILENT}; sleep 300")));
    let running = Family::printed_by(&running, 2);
    let released = daemon_of(&mut host, script("setsid sleep 300 & echo $!").release());
    for orphan in running.0.iter().chain(&released.0) {
        let parent = || stat_field(orphan.pid, 4);
        until("it is adopted", || parent().filter(|pid| *pid == host.pid().to_string()));
        orphan.kill();
        until("it is reaped", || parent().is_none().then_some(()));
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_program_ends_such_an_orphan_and_not_a_detached_session_that_a_job_has_started() {
    let home = temp();
    let program = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jobwarden"));
        command.env("J", env!("CARGO_BIN_EXE_jobwarden")).env("M", MISBEHAVE).current_dir(&home);
        let output = command.args(["--home", "."]).args(arguments).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let daemon: u32 = program(&["run", SILENT]).trim().parse().unwrap();
    assert!(stat_field(daemon, 3).is_none_or(|state| state == "Z"));

    program(&["run", r#""$J" --home . start --name kept --until '\d' '$M pid sleep'"#]);
    let kept = Process::of(program(&["logs", "kept"]).trim().parse().unwrap());
    assert!(kept.is_alive());
    program(&["stop"]);
    kept.await_end();
}
