//! Processes that have shed their tag, as all do under `su`, and those that shed everything.

use std::process::Command;

use jobwarden::{JobSpec, Status};
use rustix::process::Signal;

use crate::host::{Host, is_root, open, temp, to_the_end};
use crate::processes::{Family, MISBEHAVE, Stranger, script, stat_field, until};

/// A daemon that has only its marker left.
const DAEMON: &str = "($M reset-limits setsid pid sleep &)";
/// Such a daemon of another user, started as `pg_ctl` is.
const UNDER_SU: &str = "su nobody -s /bin/sh -c 'setsid sh -c \"echo \\$\\$; exec sleep 300\" &'";

/// The steps of a host, and a command that leaves a daemon on it. Root in a container usually has
/// no right to trace.
fn daemons() -> Vec<(&'static str, &'static str)> {
    if !is_root() {
        eprintln!("skipped in part: only root can use su");
        return vec![("", DAEMON)];
    }
    vec![("", DAEMON), ("", UNDER_SU), ("drop-trace", UNDER_SU)]
}

#[test]
fn a_daemon_without_its_tag_is_counted_and_killed() {
    for (steps, daemon) in daemons() {
        let home = temp();
        let mut host = Host::after(steps, &home);
        // It goes on only when the daemon has shed its tag.
        let job = host.run(script(&format!("{daemon} | head -1")), to_the_end()).unwrap().job;
        let family = Family::printed_by(&job, 1);
        assert!(job.status == Status::Exited && job.leftover == 1, "{steps} {job:?}");
        host.kill(job.id);
        family.assert_gone();
    }
}

#[test]
fn a_daemon_without_its_tag_ends_with_the_host() {
    for (steps, daemon) in daemons() {
        let home = temp();
        let mut host = Host::after(steps, &home);
        let ended = host.run(script(&format!("{daemon} | head -1")), to_the_end()).unwrap().job;
        let mut families = vec![Family::printed_by(&ended, 1)];
        if steps.is_empty() {
            let running = host.start(script(&format!("{daemon}; $M sleep")));
            families.push(Family::printed_by(&running, 1));
        }
        host.die_of(Signal::KILL);
        families.iter().for_each(Family::await_end);
    }
}

#[test]
fn recovery_finds_a_daemon_without_its_tag() {
    for (steps, daemon) in daemons() {
        let home = temp();
        let mut host = Host::after(steps, &home);
        let family = Family::printed_by(&host.start(script(&format!("{daemon}; $M sleep"))), 1);
        host.die_unwatched();
        family.assert_whole();
        Host::after(steps, &home).finish();
        family.assert_gone();
    }
}

#[test]
fn a_command_that_sheds_its_tag_and_its_marker_ends_with_the_host() {
    let home = temp();
    let mut host = Host::at(&home);
    let mut commands = vec!["exec env -i $M reset-limits pid sleep"];
    commands
        .extend(is_root().then_some("exec env -i su nobody -s /bin/sh -c 'echo $$; sleep 300'"));
    let families: Vec<_> =
        commands.into_iter().map(|it| Family::printed_by(&host.start(script(it)), 1)).collect();
    host.die_of(Signal::KILL);
    families.iter().for_each(Family::await_end);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copied_marker_or_a_held_pipe_condemns_no_stranger() {
    for ending in ["kill", "watchdog", "recovery"] {
        let (home, dir) = (temp(), temp());
        let mut host = Host::at(&home);
        let takes_it_later = "until [ -s marker ]; do sleep 0.01; done
            export JOBWARDEN_JOB=$(cat marker); exec $0 sleep";
        let mut older = Command::new("setsid");
        older.args(["sh", "-c", takes_it_later, MISBEHAVE]).current_dir(&dir);
        let older = Stranger(older.spawn().unwrap());
        let born = |pid| stat_field(pid, 22).unwrap().parse::<u64>().unwrap();
        until("a tick has passed", || {
            (born(Stranger::start().0.id()) > born(older.0.id())).then_some(())
        });

        let job = host.start(script("echo $JOBWARDEN_JOB >marker; exec $M pid sleep").cwd(&dir));
        let family = Family::printed_by(&job, 1);
        let marker = std::fs::read_to_string(dir.path().join("marker")).unwrap().trim().to_owned();
        until("the older one has the marker", || {
            let environment = std::fs::read(format!("/proc/{}/environ", older.0.id())).ok()?;
            String::from_utf8_lossy(&environment).contains(&marker).then_some(())
        });
        let start = |command: &mut Command| Stranger(command.spawn().unwrap());
        let pipe = format!("/proc/{}/fd/1", job.pid.unwrap());
        let pipe = std::fs::File::options().write(true).open(pipe).unwrap();
        let strangers = [
            older,
            // Younger, but in a session that is older.
            start(Command::new(MISBEHAVE).arg("sleep").env("JOBWARDEN_JOB", &marker)),
            start(
                Command::new(MISBEHAVE).args(["setsid", "sleep"]).env("NOT_JOBWARDEN_JOB", &marker),
            ),
            start(Command::new(MISBEHAVE).args(["setsid", "sleep"]).stdout(pipe)),
        ];
        let other_home = temp();
        let mut other = Host::at(&other_home);
        let copying = script("JOBWARDEN_JOB=$COPY exec $M pid sleep").env("COPY", &marker);
        let others_job = Family::printed_by(&other.start(copying), 1);

        match ending {
            "kill" => drop(host.kill(job.id)),
            "watchdog" => {
                let watchdog = host.watchdog();
                host.die_of(Signal::KILL);
                watchdog.await_end();
            }
            _ => {
                host.die_unwatched();
                open(&home).await;
            }
        }
        family.assert_gone();
        others_job.assert_whole();
        strangers.into_iter().for_each(Stranger::assert_untouched);
    }
}

// The rest keeps the list in docs/reliability.md true.

#[test]
fn a_daemon_that_sheds_its_tag_its_marker_its_session_and_its_parent_escapes_a_host_that_does_not_adopt()
 {
    let home = temp();
    let mut host = Host::at(&home);
    let job = host.start(script("(env -i $M reset-limits setsid pid sleep &) | head -1; $M sleep"));
    let family = Family::printed_by(&job, 1);
    until("it has lost its parent", || {
        let parent = stat_field(family.0[0].pid, 4)?.parse().ok()?;
        (stat_field(parent, 6)? != job.pid?.to_string()).then_some(())
    });
    assert_eq!(host.kill(job.id).job.leftover, 0);
    family.assert_whole();
}

#[test]
fn what_a_server_that_ran_already_starts_for_a_job_escapes() {
    let (home, dir) = (temp(), temp());
    let serve = "until [ -s request ]; do sleep 0.01; done
        JOBWARDEN_JOB=$(cat request) $0 sleep & echo $! >answer; wait";
    let mut server = Command::new("sh");
    let _server =
        Stranger(server.args(["-c", serve, MISBEHAVE]).current_dir(&dir).spawn().unwrap());
    let mut host = Host::at(&home);
    let ask = "echo $JOBWARDEN_JOB >request; until [ -s answer ]; do sleep 0.01; done; cat answer";
    let job = host.start(script(&format!("{ask}; $M sleep")).cwd(&dir));
    let window = Family::printed_by(&job, 1);
    host.kill(job.id);
    window.assert_whole();
}

#[test]
fn a_watchdog_without_the_right_to_trace_leaves_an_unseen_daemon_to_the_next_open() {
    if !is_root() {
        return crate::needs::skip_for_lack_of("root, to use su");
    }
    let home = temp();
    let mut host = Host::after("drop-trace", &home);
    let job = host.start(JobSpec::sh(format!("{UNDER_SU}; echo $$; exec sleep 300")));
    let family = Family::printed_by(&job, 2);
    let watchdog = host.watchdog();
    host.die_of(Signal::KILL);
    watchdog.await_end();
    assert_eq!(family.living().len(), 1);
    Host::after("drop-trace", &home).finish();
    family.assert_gone();
}
