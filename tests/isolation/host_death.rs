//! The watchdog ends the jobs of a host that dies without a word.

use std::io::Read;
use std::process::{Command, Stdio};

use jobwarden::{Containment, Status};
use rustix::process::Signal;

use crate::host::{Host, open, temp, to_the_end};
use crate::processes::{Family, MISBEHAVE, Process, escapers, script, stat_field, until};

#[test]
fn term_hup_and_kill_of_the_host_or_of_its_group_leave_nothing() {
    let mut ends = Vec::new();
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        for die in [Host::die_of, Host::die_with_group] {
            let home = temp();
            let mut host = Host::after("default HUP", &home);
            let (family, watchdog) =
                (Family::of_escapers(&host.start(escapers())), host.watchdog());
            die(&mut host, signal);
            ends.push((home, family, watchdog));
        }
    }
    for (_home, family, watchdog) in ends {
        watchdog.await_end();
        family.await_end();
    }
}

#[test]
fn a_killed_host_leaves_neither_its_worker_nor_a_job_in_the_sandbox() {
    let home = temp();
    let mut host = Host::at(&home);
    let path = home.path().to_str().unwrap();
    let program = env!("CARGO_BIN_EXE_jobwarden");
    let argv = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", path, path, program, "worker"];
    host.call::<()>("sandbox", serde_json::json!(argv)).unwrap();
    let job = host.start(escapers());
    assert!(job.sandboxed);
    let family = Family::of_escapers(&job);
    let worker = Process::of(stat_field(job.pid.unwrap(), 4).unwrap().parse().unwrap());
    host.die_of(Signal::KILL);
    worker.await_end();
    family.await_end();
}

#[test]
fn a_host_that_shuts_down_leaves_neither_jobs_nor_a_watchdog() {
    let home = temp();
    let mut host = Host::at(&home);
    let (family, watchdog) = (Family::of_escapers(&host.start(escapers())), host.watchdog());
    host.finish();
    family.assert_gone();
    watchdog.await_end();
}

#[test]
fn the_watchdog_begins_with_term_even_for_a_stopped_job() {
    let (home, dir) = (temp(), temp());
    let mut host = Host::at(&home);
    let spec = script("trap 'echo bye >farewell; exit' TERM; echo $$; kill -STOP $$; $M sleep");
    let job = host.start(spec.cwd(&dir));
    let family = Family::printed_by(&job, 1);
    until("it has stopped", || stat_field(job.pid?, 3).filter(|state| state == "T"));
    host.die_of(Signal::KILL);
    family.await_end();
    assert_eq!(std::fs::read_to_string(dir.path().join("farewell")).unwrap(), "bye\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_of_term_that_prints_finishes_although_the_host_was_killed() {
    // It prints more than a pipe holds, and its own pipeline must keep all that goes through it.
    let handler = "trap 'echo stopping; seq 50000 >&2; seq 50000 | wc -l >cleaned; exit' TERM
        echo $$; sleep 300 & wait";
    for is_watched in [true, false] {
        let (home, dirs) = (temp(), [temp(), temp(), temp()]);
        let mut host = Host::at(&home);
        let spec =
            |at: usize| script(handler).cwd(&dirs[at]).grace(std::time::Duration::from_secs(50));
        let families = [spec(0), spec(1).split(), spec(2).release()]
            .map(|spec| Family::printed_by(&host.start(spec), 1));
        if is_watched {
            host.die_of(Signal::KILL);
        } else {
            host.die_unwatched();
            open(&home).await;
        }
        families.iter().for_each(Family::await_end);
        for dir in dirs {
            assert_eq!(std::fs::read_to_string(dir.path().join("cleaned")).unwrap(), "50000\n");
        }
    }
}

#[test]
fn a_handler_that_is_running_when_the_host_is_killed_can_print_before_the_watchdog_has_woken() {
    let (home, dir) = (temp(), temp());
    let mut host = Host::at(&home);
    let watchdog = host.watchdog();
    let handler =
        "trap 'touch asked; $M gate go; echo stopping; touch cleaned; exit' TERM; $M sleep & wait";
    let [timeout, grace] = [1, 50].map(std::time::Duration::from_secs);
    host.start(script(handler).cwd(&dir).timeout(timeout).grace(grace));
    let has_made = |file: &str| dir.path().join(file).exists().then_some(());
    until("the handler runs", || has_made("asked"));
    watchdog.signal(Signal::STOP);
    host.die_of(Signal::KILL);
    std::fs::write(dir.path().join("go"), "").unwrap();
    until("the handler has finished", || has_made("cleaned"));
}

#[tokio::test(flavor = "multi_thread")]
async fn leftovers_and_terminal_jobs_end_with_the_host_and_keep_their_true_status() {
    let home = temp();
    let mut host = Host::at(&home);
    let exited = host.run(script("$M setsid pid sleep & exit 4"), to_the_end()).unwrap().job;
    let on_terminal = host.start(script("trap '' HUP; $M pid sleep").pty(Default::default()));
    let families = [&exited, &on_terminal].map(|job| Family::printed_by(job, 1));
    host.die_of(Signal::KILL);
    families.iter().for_each(Family::await_end);

    let (_system, session) = open(&home).await;
    let exited = session.status(exited.id).await.unwrap();
    assert_eq!((exited.status, exited.exit_code(), exited.leftover), (Status::Exited, Some(4), 0));
    assert_eq!(session.status(on_terminal.id).await.unwrap().status, Status::Lost);
}

#[test]
fn a_killed_host_ends_the_group_of_a_running_release_job_and_nothing_that_was_let_go() {
    for steps in ["", "hard locks 1000"] {
        let home = temp();
        let mut host = Host::after(steps, &home);
        let ended = host.run(script("$M sleep >/dev/null 2>&1 & echo $!").release(), to_the_end());
        let let_go = Family::printed_by(&ended.unwrap().job, 1);
        let running = host.start(script("$M ignore TERM pid sleep & echo $$; wait").release());
        let daemonizing = host.start(script("$M setsid pid sleep & wait").release());
        assert_eq!(running.containment, Containment::Group);
        let (group, daemon) =
            (Family::printed_by(&running, 2), Family::printed_by(&daemonizing, 1));
        let watchdog = host.watchdog();
        host.die_of(Signal::KILL);
        watchdog.await_end();
        group.await_end();
        let_go.assert_whole();
        daemon.assert_whole();
    }
}

#[test]
fn a_watchdog_that_fell_behind_still_hears_of_every_release_job() {
    let home = temp();
    let mut host = Host::at(&home);
    let watchdog = host.watchdog();
    watchdog.signal(Signal::STOP);
    let start_one =
        |host: &mut Host| Family::printed_by(&host.start(script("$M pid sleep").release()), 1);
    let early = start_one(&mut host);
    // These fill the journal several times.
    for _ in 0..400 {
        host.run(jobwarden::JobSpec::argv(["true"]).release(), to_the_end()).unwrap();
    }
    let late = start_one(&mut host);
    host.die_of(Signal::KILL);
    watchdog.signal(Signal::CONT);
    early.await_end();
    late.await_end();
}

#[test]
fn a_dead_watchdog_is_replaced_by_one_that_knows_the_running_jobs() {
    let home = temp();
    let mut host = Host::at(&home);
    let tag = host.tag();
    let family = Family::of_escapers(&host.start(escapers()));
    let released = Family::printed_by(&host.start(script("$M pid sleep").release()), 1);
    for _ in 0..2 {
        Process::watchdog(&tag).kill();
    }
    let _third = Process::watchdog(&tag);
    family.assert_whole();
    // A start returns only once the new watchdog has been told of the earlier jobs.
    host.output("true");
    host.die_of(Signal::KILL);
    family.await_end();
    released.await_end();
}

#[test]
fn a_term_for_host_and_watchdog_alike_still_leaves_nothing() {
    let home = temp();
    let mut host = Host::at(&home);
    let (family, watchdog) =
        (Family::printed_by(&host.start(script("$M pid sleep")), 1), host.watchdog());
    watchdog.signal(Signal::STOP);
    watchdog.signal(Signal::TERM);
    host.die_of(Signal::TERM);
    watchdog.signal(Signal::CONT);
    family.await_end();
}

#[test]
fn a_watchdog_that_cannot_fork_still_ends_the_jobs() {
    let home = temp();
    let mut host = Host::after(crate::exhaustion::as_limited_user(home.path()), &home);
    let job = host.start(script("setsid sleep 300 & echo $!; echo $$; wait").cwd("/"));
    let (family, watchdog) = (Family::printed_by(&job, 2), host.watchdog());
    // Root may lack the right to set another user's limits, so the host's own user does it.
    let limit = ["prlimit", "--nproc=1:", "--pid", &watchdog.pid.to_string()].map(str::to_owned);
    let lowered = host.run(jobwarden::JobSpec::argv(limit).cwd("/"), to_the_end()).unwrap();
    assert_eq!(lowered.job.exit_code(), Some(0), "{}", lowered.output());
    host.die_of(Signal::KILL);
    family.await_end();
}

#[test]
fn the_watchdog_gives_each_job_its_own_grace() {
    let (home, dir) = (temp(), temp());
    let mut host = Host::at(&home);
    let hasty = Family::printed_by(&host.start(script("$M ignore TERM pid sleep")), 1);
    let slow = script("trap 'sleep 3; echo bye >>farewell; exit' TERM; $M pid sleep & wait");
    let slow = host.start(slow.grace(std::time::Duration::from_secs(50)).cwd(&dir));
    let (_child, shell) = (Family::printed_by(&slow, 1), Process::of(slow.pid.unwrap()));
    host.die_of(Signal::KILL);
    hasty.await_end();
    shell.await_end();
    assert_eq!(std::fs::read_to_string(dir.path().join("farewell")).unwrap(), "bye\n");
}

#[test]
fn a_job_that_keeps_its_limit_on_processes_full_ends_with_the_host() {
    if !crate::host::is_root() {
        return crate::needs::skip_for_lack_of("root, to become a user that runs nothing else");
    }
    // Zombies count against a user's limit, and some inits never reap: each round has its own user.
    for (first_user, steps) in [(2_000_000, "crowd"), (12_000_000, "crowd-apart")] {
        let (home, user) = (temp(), first_user + std::process::id());
        std::os::unix::fs::chown(&home, Some(user), None).unwrap();
        // That user may be unable to reach the build directory.
        let program = home.path().join("misbehave");
        assert!(Command::new("cp").arg(MISBEHAVE).arg(&program).status().unwrap().success());
        let mut host = Host::after(&format!("hard processes 100 user {user}"), &home);
        let watchdog = host.watchdog();
        host.start(script(&format!("exec ./misbehave ignore TERM {steps}")).cwd(&home));
        let living = || {
            let entries = std::fs::read_dir("/proc").unwrap().flatten();
            let statuses =
                entries.filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
            statuses
                .filter(|it| it.contains(&format!("Uid:\t{user}\t")) && !it.contains("State:\tZ"))
                .count()
        };
        until("the limit is nearly full", || (living() > 80).then_some(()));
        host.die_of(Signal::KILL);
        watchdog.await_end();
        assert_eq!(living(), 0, "{steps}");
    }
}

#[test]
fn the_watchdog_holds_none_of_the_hosts_streams_open() {
    let home = temp();
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut command = Command::new(MISBEHAVE);
    let mut host = Host::spawn(command.arg("host").arg(home.path()).stderr(Stdio::from(writer)));
    drop(command);
    let watchdog = host.watchdog();
    watchdog.signal(Signal::STOP);
    host.die_of(Signal::KILL);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    Host::at(&home).finish();
}
