//! Jobs do not depend on the state of their host, and leave it as it is.

use std::process::Command;

use jobwarden::{ErrorKind, Input, JobSpec, Signal, Status};
use rustix::pty::{self, OpenptFlags};

use crate::host::{Host, temp, to_the_end};
use crate::processes::{Family, MISBEHAVE, script, stat_field, until};

#[test]
fn a_pipe_job_cannot_reach_the_terminal_of_its_host() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let (path, slave) = (
        pty::ptsname(&master, Vec::new()).unwrap(),
        pty::ioctl_tiocgptpeer(&master, flags).unwrap(),
    );
    let home = temp();
    let mut host = Host::after(&format!("setsid terminal {}", path.to_str().unwrap()), &home);
    let terminal_and_foreground = |host: &Host| [7, 8].map(|field| stat_field(host.pid(), field));
    let before = terminal_and_foreground(&host);
    assert_eq!(before[1], Some(host.pid().to_string()));
    rustix::io::write(&master, b"typed\n").unwrap();
    until("the line has arrived", || (rustix::io::ioctl_fionread(&slave) == Ok(6)).then_some(()));

    let report = host.run("read x </dev/tty", to_the_end()).unwrap();
    assert_eq!(report.job.exit_code(), Some(1));
    assert!(report.output().contains("/dev/tty"));
    assert_eq!(rustix::io::ioctl_fionread(&slave), Ok(6));
    assert_eq!(terminal_and_foreground(&host), before);
}

#[test]
fn jobs_do_not_inherit_the_signals_that_their_host_ignores() {
    let home = temp();
    let mut host = Host::after("ignore PIPE ignore INT ignore TERM", &home);
    assert_eq!(host.output("yes | head -1"), "y\n");
    let job = host.start(JobSpec::argv(["sleep", "300"]).pty(Default::default()));
    let interrupted =
        host.send(job.id, Input::default().key("Ctrl+C".parse().unwrap()), to_the_end());
    assert_eq!(interrupted.job.signal(), Some(Signal::Int));
}

#[test]
fn a_host_that_does_not_ignore_sigpipe_survives_a_closed_stdin_and_a_dead_watchdog() {
    let home = temp();
    let mut host = Host::after("default PIPE", &home);
    let spec = script("exec <&-; echo closed; sleep 300").stdin();
    let job = host.run(spec, to_the_end().until("closed")).unwrap().job;
    let _ = host.try_send(job.id, Input::text(vec![b'x'; 200_000]));
    let released = host.start(script("sleep 300").release());
    host.watchdog().kill();
    assert_eq!(host.kill(released.id).job.status, Status::Killed);
    host.finish();
}

#[test]
fn a_host_that_ignores_sigchld_is_told_so_and_still_ends_its_jobs() {
    let home = temp();
    let mut host = Host::after("ignore CHLD", &home);
    let reaped = host.run("echo hi", to_the_end()).unwrap();
    assert_eq!((reaped.job.status, reaped.output()), (Status::Failed, "hi\n"));
    assert!(reaped.job.detail.unwrap().contains("SIGCHLD"));
    let job = host.start(script("$M setsid ignore TERM pid sleep & wait"));
    let family = Family::printed_by(&job, 1);
    assert_eq!(host.kill(job.id).job.status, Status::Killed);
    family.assert_gone();
}

#[test]
fn a_host_whose_directory_was_deleted_runs_jobs_with_a_cwd_and_names_the_cause_for_others() {
    let (home, dir) = (temp(), temp());
    let mut host =
        Host::spawn(Command::new(MISBEHAVE).arg("host").arg(home.path()).current_dir(&dir));
    dir.close().unwrap();
    assert_eq!(host.output(script("pwd").cwd("/")), "/\n");
    let error = host.run("pwd", to_the_end()).unwrap_err();
    assert_eq!(error.kind, ErrorKind::SpawnFailed);
    assert!(error.message.contains("deleted"), "{error}");
}

#[test]
fn a_job_gets_no_descriptor_of_the_host_on_a_kernel_without_close_range() {
    let home = temp();
    let mut shell = std::process::Command::new("sh");
    let steps = "exec 3</dev/null 9</dev/null; exec $0 old-kernel host .";
    let mut host =
        Host::spawn(shell.args(["-c", steps, crate::processes::MISBEHAVE]).current_dir(&home));
    assert_eq!(host.output(jobwarden::JobSpec::sh("ls /proc/$$/fd; true")), "0\n1\n2\n");
}
