//! Out of disk, descriptors or pids, a call gives a clear result and the system goes on.

use std::path::Path;
use std::process::Command;

use jobwarden::{ErrorKind, Input, JobSpec, Report, Status};

use crate::host::{Host, at_once, is_root, temp, to_the_end};
use crate::needs::skip_for_lack_of;
use crate::processes::{Family, MISBEHAVE, Process, script, stat_field, until};

/// The steps that make a host subject to a limit on processes, which root is not.
pub fn as_limited_user(home: &Path) -> &'static str {
    if !is_root() {
        return "";
    }
    std::os::unix::fs::chown(home, Some(65534), None).unwrap();
    "user 65534"
}

#[track_caller]
fn assert_ran_on_without_its_log(report: &Report) {
    assert_eq!(report.job.exit_code(), Some(0));
    assert!(report.output().ends_with("last words\n"), "{report:?}");
    assert!(report.job.log_error.as_ref().unwrap().contains("output is being lost"), "{report:?}");
}

#[test]
fn a_job_runs_on_when_the_disk_fills_and_a_later_job_can_free_it() {
    let home = temp();
    let on_small_disk = |then: &str| {
        let mut command = Command::new("unshare");
        let script = format!("mount -t tmpfs -o size=256k small \"$1\" && {then}");
        command.args([if is_root() { "-m" } else { "-rm" }, "sh", "-c", &script, MISBEHAVE]);
        command.arg(home.path());
        command
    };
    // In a user namespace, the leave to read a checkout in root's home is gone.
    if !on_small_disk("test -x \"$0\"").output().is_ok_and(|output| output.status.success()) {
        return skip_for_lack_of("leave to mount a small disk");
    }
    let mut host = Host::spawn(&mut on_small_disk("exec \"$0\" host \"$1\""));
    let neighbour = host.start(JobSpec::from("cat").stdin());
    let flood = host.run("seq 300000; echo last words", to_the_end()).unwrap();
    assert_ran_on_without_its_log(&flood);
    assert_ran_on_without_its_log(&host.run("echo last words", to_the_end()).unwrap());
    assert_eq!(host.send(neighbour.id, Input::text("hi\n").eof(), to_the_end()).output(), "hi\n");

    host.output(JobSpec::argv([Path::new("rm"), &flood.job.log_path]));
    // The space comes back once the flood has left the few ended jobs that are kept in memory.
    until("logs are written again", || {
        host.run("echo again", to_the_end()).unwrap().job.log_error.is_none().then_some(())
    });
    host.finish();
}

#[test]
fn a_job_runs_on_when_its_log_reaches_the_limit_on_file_size() {
    let home = temp();
    let mut host = Host::after("ignore XFSZ soft file-size 65536", &home);
    assert_ran_on_without_its_log(&host.run("seq 300000; echo last words", to_the_end()).unwrap());
    let next = host.run("echo fine", to_the_end()).unwrap();
    assert_eq!((next.output(), &next.job.log_error), ("fine\n", &None));
    host.finish();
}

#[test]
fn a_job_runs_on_when_its_log_directory_or_the_whole_home_is_deleted() {
    for deleted in ["home/jobs", "home"] {
        let dir = temp();
        let mut host = Host::at(dir.path().join("home"));
        let job = host.start(JobSpec::from("cat").stdin());
        std::fs::remove_dir_all(dir.path().join(deleted)).unwrap();
        let last = Input::text("last words\n").eof();
        assert_ran_on_without_its_log(&host.send(job.id, last, to_the_end()));
        let next = host.run("echo fine", to_the_end()).unwrap().job;
        assert!(next.id > job.id);
        assert_eq!(std::fs::read_to_string(next.log_path).unwrap(), "fine\n");
        host.finish();
    }
}

#[test]
fn with_no_descriptor_left_a_start_is_refused_and_a_kill_still_ends_daemons() {
    let home = temp();
    // The daemons stay zombies, as they do in a container whose first process reaps nothing.
    let mut host = Host::after("adopt", &home);
    let echo = host.start(JobSpec::from("cat").stdin());
    let doomed = host.start(script(
        "($M setsid ignore TERM pid sleep &); ($M setsid ignore TERM pid exit-main &); $M pid sleep",
    ));
    let family = Family::printed_by(&doomed, 3);
    host.perform("soft files 3");
    assert_eq!(host.run("true", to_the_end()).unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(host.send(echo.id, Input::text("hi\n"), to_the_end().until("hi")).output(), "hi\n");
    let killed = host.kill(doomed.id).job;
    assert_eq!((killed.status, killed.leftover), (Status::Killed, 0));
    // Without a descriptor, an end is seen just before the kernel announces it.
    for process in &family.0 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", process.pid));
        for thread in threads.into_iter().flatten().flatten() {
            assert!(std::fs::read_link(thread.path().join("exe")).is_err(), "{thread:?} runs");
        }
    }
    family.await_end();
    host.perform("soft files 256");
    assert_eq!(host.output("echo again"), "again\n");
    host.finish();
}

#[test]
fn with_no_pid_left_a_start_is_refused_and_a_kill_still_ends_daemons() {
    let home = temp();
    let mut command = Command::new(MISBEHAVE);
    command.args(as_limited_user(home.path()).split_whitespace()).arg("host").arg(home.path());
    // tokio prints a panic for each thread that it cannot start.
    let mut host = Host::spawn(command.stderr(std::process::Stdio::null()));
    let job = host.start(script("(setsid sleep 300 & echo $!); echo $$; exec sleep 300").cwd("/"));
    let family = Family::printed_by(&job, 2);
    // The main thread, two workers and the scanner: the pool is empty.
    until("the host is idle", || stat_field(host.pid(), 20).filter(|threads| threads == "4"));
    host.perform("soft processes 1");
    let refused = host.run(script("true").cwd("/"), to_the_end()).unwrap_err();
    assert_eq!(refused.kind, ErrorKind::Limit, "{refused}");
    assert_eq!(host.kill(job.id).job.status, Status::Killed);
    family.assert_gone();
    let most = rustix::process::getrlimit(rustix::process::Resource::Nproc).current;
    host.perform(&format!("soft processes {}", most.unwrap_or(u64::MAX)));
    assert_eq!(host.output(script("echo again").cwd("/")), "again\n");
    host.finish();
}

#[test]
fn four_hundred_jobs_run_under_a_soft_limit_of_256_which_they_keep() {
    let home = temp();
    let mut host = Host::after("soft files 256 raise-files", &home);
    let jobs: Vec<_> = (0..400).map(|_| host.start(JobSpec::argv(["sleep", "300"]))).collect();
    assert_eq!(host.output("ulimit -Sn; ls /proc/self/fd"), "256\n0\n1\n2\n3\n");
    for job in &jobs {
        assert_eq!(host.wait(job.id, at_once()).job.status, Status::Running);
    }
    let family = Family(jobs.iter().map(|job| Process::of(job.pid.unwrap())).collect());
    host.finish();
    family.assert_gone();
}

#[test]
fn at_the_hard_limit_on_descriptors_a_start_is_refused_and_running_jobs_go_on() {
    let home = temp();
    let mut host = Host::after("hard files 128 raise-files", &home);
    let mut jobs = Vec::new();
    let refused = loop {
        match host.run(JobSpec::argv(["cat"]).stdin(), at_once()) {
            Ok(report) => jobs.push(report.job.id),
            Err(error) => break error,
        }
    };
    assert_eq!(refused.kind, ErrorKind::Limit, "{refused}");
    assert!(jobs.len() > 10);
    for job in jobs {
        let report = host.send(job, Input::text("hi\n").eof(), to_the_end());
        assert_eq!((report.output(), report.job.exit_code()), ("hi\n", Some(0)));
    }
    assert_eq!(host.output("echo again"), "again\n");
    host.finish();
}
