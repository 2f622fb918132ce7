//! Starts, and what a job inherits.

use jobwarden::*;

use crate::rig::*;

both! {
    a_short_command_is_one_call,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    an_argv_meets_no_shell,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_shell_under_sshd_runs_no_bashrc,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_gets_its_directory_and_environment_and_the_store_keeps_no_value,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_directory_that_cannot_be_entered_is_named,
    a_missing_program_is_named_and_never_running,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_script_longer_than_one_argument_runs,
    #[cfg_attr(windows, ignore = "needs Unix")]
    impossible_specs_are_refused_and_nothing_runs,
    a_job_without_stdin_reads_its_end,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_sees_no_descriptor_and_no_ignored_signal_of_its_host,
    max_jobs_refuses_and_never_evicts: two_jobs,
    a_name_has_one_running_job_and_replace_restarts_it,
    of_many_starts_that_race_for_a_name_one_wins,
    a_cancelled_start_ends_its_job,
}

fn two_jobs(config: &mut Config) {
    config.max_jobs = 2;
}

async fn a_short_command_is_one_call(rig: &Rig) {
    let report = rig.finish("[[ 1 == 1 ]] && echo {a,b}; exit 3").await;
    assert_eq!((report.output(), report.reason), ("a b\n", Some(Reason::Exit)));
    assert_eq!((report.job.status, report.job.exit_code()), (Status::Exited, Some(3)));
    assert_eq!(std::fs::read(&report.job.log_path).unwrap(), b"a b\n");
}

async fn an_argv_meets_no_shell(rig: &Rig) {
    let report = rig.finish(JobSpec::argv(["printf", "%s|", "$HOME", "a b", "*"])).await;
    assert_eq!(report.output(), "$HOME|a b|*|");
    assert_eq!(report.job.command, "printf '%s|' '$HOME' 'a b' '*'");
}

async fn a_shell_under_sshd_runs_no_bashrc(rig: &Rig) {
    std::fs::write(rig.path(".bashrc"), "echo Welcome\n").unwrap();
    let spec = JobSpec::shell("echo $0").env("HOME", rig.path("")).env("SHLVL", "0");
    assert_eq!(rig.finish(spec.env("SSH_CLIENT", "127.0.0.1 1 22")).await.output(), "bash\n");
}

async fn a_job_gets_its_directory_and_environment_and_the_store_keeps_no_value(rig: &Rig) {
    let dir = rig.path("").canonicalize().unwrap();
    let spec = JobSpec::shell(
        "pwd; echo ${#WORD} $PAGER $GIT_PAGER $PYTHONUNBUFFERED $GIT_TERMINAL_PROMPT",
    );
    let report = rig.finish(spec.cwd(&dir).env("WORD", "hunter2").env("PAGER", "more")).await;
    assert_eq!(report.output(), format!("{}\n7 more cat 1 0\n", dir.display()));
    let search = JobSpec::argv(["grep", "-rqD", "skip", "hunter[2]", "."]).cwd(&rig.config.home);
    assert_eq!(rig.finish(search).await.job.exit_code(), Some(1));
}

async fn a_directory_that_cannot_be_entered_is_named(rig: &Rig) {
    rig.open("file");
    for (name, cause) in [("missing", "No such file"), ("file", "Not a directory")] {
        let started = rig.start(JobSpec::shell("true").cwd(rig.path(name))).await;
        assert_error(started, ErrorKind::SpawnFailed, &[rig.path(name).to_str().unwrap(), cause]);
    }
}

async fn a_missing_program_is_named_and_never_running(rig: &Rig) {
    let started = rig.start(JobSpec::argv(["no-such-program"])).await;
    let id = started.as_ref().unwrap_err().job.unwrap();
    assert_error(started, ErrorKind::SpawnFailed, &["no-such-program"]);
    assert_eq!(rig.status(id).await.unwrap().status, Status::Failed);
    assert_error(rig.wait_next(long()).await, ErrorKind::NotRunning, &[]);
}

async fn a_script_longer_than_one_argument_runs(rig: &Rig) {
    let body = "é ${1} \"$(false)\" \\\n".repeat(45_000);
    for spec in [JobSpec::shell, JobSpec::sh] {
        let report = rig.finish(spec(format!("echo $#; wc -c <<'END'\n{body}END"))).await;
        // Apple's wc pads its number.
        assert_eq!(report.output().replace(' ', ""), format!("0\n{}\n", body.len()));
    }
}

async fn impossible_specs_are_refused_and_nothing_runs(rig: &Rig) {
    let shell = || JobSpec::shell("true");
    let specs = [
        JobSpec::shell("a\0b"),
        JobSpec::shell(""),
        JobSpec::argv(None::<&str>),
        shell().env("A", "b\0"),
        shell().env("A=B", "c"),
        shell().name("j3"),
        shell().name("12"),
        shell().replace(),
        pty(shell().split()),
    ];
    for spec in specs {
        assert_error(rig.start(spec).await, ErrorKind::InvalidArgument, &[]);
    }
    assert_error(rig.start("x".repeat((1 << 20) + 1)).await, ErrorKind::Limit, &["1 MiB"]);
    assert_error(rig.run("true", long().until("(")).await, ErrorKind::InvalidArgument, &[]);
    assert_error(rig.run("true", long().until("a".repeat(5000))).await, ErrorKind::Limit, &[]);
    assert_eq!(rig.list(List::history(None, 10)).await.unwrap().jobs, []);
}

async fn a_job_without_stdin_reads_its_end(rig: &Rig) {
    assert_eq!(rig.finish("cat").await.job.exit_code(), Some(0));
}

async fn a_job_sees_no_descriptor_and_no_ignored_signal_of_its_host(rig: &Rig) {
    rig.start(pty("sleep 300")).await.unwrap();
    rig.start(JobSpec::shell("sleep 300").stdin()).await.unwrap();
    // The fourth is the listing's own.
    #[cfg(target_os = "linux")]
    assert_eq!(rig.finish("ls /proc/self/fd").await.output(), "0\n1\n2\n3\n");
    #[cfg(target_os = "macos")]
    assert_eq!(
        rig.finish("for n in {0..255}; do [ ! -e /dev/fd/$n ] || echo $n; done").await.output(),
        "0\n1\n2\n"
    );
    assert_eq!(rig.finish("yes | head -1").await.output(), "y\n");
}

async fn max_jobs_refuses_and_never_evicts(rig: &Rig) {
    let first = rig.start(steps(&["sleep"])).await.unwrap();
    let second = rig.finish(steps(&["spawn", "sleep"])).await.job;
    assert_error(rig.start("true").await, ErrorKind::Limit, &["max-jobs"]);
    assert_eq!(first.status().await.unwrap().status, Status::Running);
    rig.kill(second.id, Kill::default()).await.unwrap();
    assert_eq!(rig.finish("true").await.job.exit_code(), Some(0));
}

async fn a_name_has_one_running_job_and_replace_restarts_it(rig: &Rig) {
    let web = || steps(&["pid", "say", "ready", "sleep"]).name("web");
    let first = rig.ready(web()).await;
    assert_error(rig.start(web()).await, ErrorKind::NameInUse, &["web", &first.job.id.to_string()]);
    let second = rig.ready(web().replace()).await.job;
    assert!(!pids(first.output()).iter().any(is_alive));
    assert_eq!(rig.status(first.job.id).await.unwrap().status, Status::Killed);
    assert_eq!(rig.status("web").await.unwrap().id, second.id);
}

async fn of_many_starts_that_race_for_a_name_one_wins(rig: &Rig) {
    let starts = (0..8).map(|_| rig.start(JobSpec::shell("sleep 300").name("web")));
    assert_eq!(futures_util::future::join_all(starts).await.iter().flatten().count(), 1);
}

async fn a_cancelled_start_ends_its_job(rig: &Rig) {
    let start = rig.run(rig.gated("touch started; sleep 300"), long());
    tokio::select! {
        report = start => panic!("{report:?}"),
        () = eventually(async || rig.path("started").exists()) => {}
    }
    let job = rig.wait("j1", long()).await.unwrap().job;
    assert_eq!((job.status, job.detail.as_deref()), (Status::Killed, Some("cancelled")));
}
