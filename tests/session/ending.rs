//! Kills, timeouts, cancels and leftovers.

use jobwarden::*;

use crate::rig::*;

both! {
    a_leftover_does_not_hold_up_the_result_and_a_kill_ends_it,
    a_leftover_that_floods_the_pipe_does_not_hold_up_the_result_and_is_logged,
    #[cfg_attr(target_os = "macos", ignore = "needs a tag, and the setsid program")]
    #[cfg_attr(windows, ignore = "needs Unix")]
    every_escape_is_gone_when_a_kill_returns,
    #[cfg_attr(target_os = "macos", ignore = "needs a tag, and the setsid program")]
    #[cfg_attr(windows, ignore = "needs Unix")]
    every_escape_is_gone_when_the_session_has_closed,
    #[cfg_attr(target_os = "macos", ignore = "needs a tag, and the setsid program")]
    #[cfg_attr(windows, ignore = "needs Unix")]
    every_escape_is_gone_when_a_token_has_cancelled_the_job,
    a_job_that_ignores_term_is_killed_after_its_grace,
    a_kill_returns_the_last_words_and_keeps_its_reason,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_stopped_job_does_not_sit_out_its_grace,
    #[cfg_attr(target_os = "macos", ignore = "needs a tag, and the setsid program")]
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_loop_that_forks_escapes_leaves_none,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_signal_is_reported_without_an_exit_code,
    #[cfg_attr(windows, ignore = "needs Unix")]
    an_exit_code_has_eight_bits,
    #[cfg_attr(windows, ignore = "needs Unix")]
    kill_zero_ends_that_job_only,
    a_timeout_ends_the_job_unless_it_is_zero: short_timeout,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_timeout_ends_with_the_command_and_the_name_is_free,
    #[cfg_attr(windows, ignore = "needs Unix")]
    closed_pipes_do_not_end_a_job,
    a_dead_command_is_not_running_while_its_child_sits_out_the_grace,
    #[cfg_attr(windows, ignore = "needs Unix")]
    release_lets_a_daemon_go,
    #[cfg_attr(windows, ignore = "needs Unix")]
    the_full_record_covers_the_whole_tree,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_memory_limit_ends_the_job_and_says_so,
}

fn short_timeout(config: &mut Config) {
    config.default_timeout = Some(ms(100));
}

async fn a_leftover_does_not_hold_up_the_result_and_a_kill_ends_it(rig: &Rig) {
    let job = rig.finish(steps(&["spawn", "pid sleep"])).await.job;
    assert_eq!((job.exit_code(), job.leftover), (Some(0), 1));
    let pid = rig.printed_pid(job.id).await;
    assert!(is_alive(&pid));
    let killed = rig.kill(job.id, Kill::default()).await.unwrap().job;
    assert_eq!((killed.status, killed.exit_code(), killed.leftover), (Status::Exited, Some(0), 0));
    assert!(!is_alive(&pid));
}

async fn a_leftover_that_floods_the_pipe_does_not_hold_up_the_result_and_is_logged(rig: &Rig) {
    let report = rig.finish(steps(&["spawn", "repeat 100000000000 tick", "say", "hi"])).await;
    assert_eq!((report.reason, report.job.leftover), (Some(Reason::Exit), 1));
    rig.has_written(report.job.id, report.job.bytes + 1000).await;
}

const ESCAPES: &str = "setsid sleep 300 & echo $!; (env -i setsid sleep 300 >/dev/null 2>&1 & echo $!); \
    (ulimit -Sx unlimited; exec env -i setsid sleep 300) & echo $!; set -m; sleep 300 & echo $! $$ ready; wait";

async fn every_escape_is_gone_when_a_kill_returns(rig: &Rig) {
    for spec in [JobSpec::shell(ESCAPES), pty(ESCAPES)] {
        let report = rig.ready(spec).await;
        assert!(pids(report.output()).iter().all(is_alive));
        rig.kill(report.job.id, Kill::default().grace(ms(200))).await.unwrap();
        assert!(!pids(report.output()).iter().any(is_alive));
    }
}

async fn every_escape_is_gone_when_the_session_has_closed(rig: &Rig) {
    let running = rig.ready(ESCAPES).await;
    let daemon = rig.finish("(env -i setsid sleep 300 >/dev/null 2>&1 & echo $!)").await;
    rig.close().await.unwrap();
    assert!(!pids(&format!("{} {}", running.output(), daemon.output())).iter().any(is_alive));
    let job = rig.system.history("test").await.unwrap().status(running.job.id).await.unwrap();
    assert_eq!((job.status, job.detail.as_deref()), (Status::Killed, Some("its session closed")));
    assert_error(rig.start("true").await, ErrorKind::NotRunning, &[]);
}

async fn every_escape_is_gone_when_a_token_has_cancelled_the_job(rig: &Rig) {
    let (report, token) = (rig.ready(ESCAPES).await, CancellationToken::new());
    let job = rig.job(report.job.id).await.unwrap();
    job.cancel_on(token.clone());
    token.cancel();
    assert_eq!(job.wait(long()).await.unwrap().job.detail.as_deref(), Some("cancelled"));
    assert!(!pids(report.output()).iter().any(is_alive));
}

async fn a_job_that_ignores_term_is_killed_after_its_grace(rig: &Rig) {
    let id = rig.ready(steps(&["catch", "sleep"]).grace(10 * LONG)).await.job.id;
    let job = rig.kill(id, Kill::default().grace(ms(200))).await.unwrap().job;
    assert_eq!((job.status, job.signal()), (Status::Killed, Some(Signal::Kill)));
    assert!(job.runtime >= ms(200));
}

async fn a_kill_returns_the_last_words_and_keeps_its_reason(rig: &Rig) {
    let id = rig.ready(steps(&["catch"]).grace(10 * LONG)).await.job.id;
    let report = rig.kill(id, Kill::default().reason("done with it")).await.unwrap();
    assert_eq!(
        (report.job.status, report.job.exit_code(), report.output()),
        (Status::Killed, Some(0), "caught\n")
    );
    assert!(report.job.detail.unwrap().contains("done with it"));
    let again = rig.kill(id, Kill::default().reason("again")).await.unwrap().job;
    assert_eq!(again.kill_reason.as_deref(), Some("done with it"));
}

async fn a_stopped_job_does_not_sit_out_its_grace(rig: &Rig) {
    let job = rig.start(JobSpec::shell("kill -STOP $$").grace(10 * LONG)).await.unwrap();
    let pid = job.status().await.unwrap().pid.unwrap();
    eventually(async || state(pid) == Some('T')).await;
    assert_eq!(job.kill(Kill::default()).await.unwrap().job.signal(), Some(Signal::Term));
}

async fn a_loop_that_forks_escapes_leaves_none(rig: &Rig) {
    let script =
        "for ((i = 0; ; i++)); do setsid sleep 300 & echo $!; ((i == 50)) && echo ready; done";
    let id = rig.ready(script).await.job.id;
    rig.kill(id, Kill::default()).await.unwrap();
    assert!(!pids(&rig.pages(id, Cursor::START, 1 << 20).await).iter().any(is_alive));
}

async fn a_signal_is_reported_without_an_exit_code(rig: &Rig) {
    let job = rig.finish("ulimit -c 0; kill -SEGV $$").await.job;
    assert_eq!((job.status, job.exit), (Status::Exited, Some(Exit::Signal(Signal::Segv))));
}

async fn an_exit_code_has_eight_bits(rig: &Rig) {
    for (given, code) in [("256", 0), ("-1", 255)] {
        assert_eq!(rig.finish(steps(&["exit", given])).await.job.exit_code(), Some(code));
    }
}

async fn kill_zero_ends_that_job_only(rig: &Rig) {
    let neighbour = rig.start("sleep 300").await.unwrap();
    assert_eq!(rig.finish("kill 0").await.job.signal(), Some(Signal::Term));
    assert_eq!(neighbour.status().await.unwrap().status, Status::Running);
}

async fn a_timeout_ends_the_job_unless_it_is_zero(rig: &Rig) {
    let spared = rig.start(JobSpec::shell("sleep 300").timeout(ms(0))).await.unwrap();
    let job = rig.finish("sleep 300").await.job;
    assert_eq!((job.status, job.outcome()), (Status::TimedOut, Some(Outcome::Killed)));
    assert_eq!(spared.status().await.unwrap().status, Status::Running);
}

async fn the_timeout_ends_with_the_command_and_the_name_is_free(rig: &Rig) {
    let timeout = ms(3000);
    let report =
        rig.finish(JobSpec::shell("sleep 300 & echo $!").name("build").timeout(timeout)).await;
    // A later job's timeout is the clock that shows this one's has passed.
    assert_eq!(
        rig.finish(JobSpec::shell("sleep 300").name("build").timeout(timeout)).await.job.status,
        Status::TimedOut
    );
    assert!(pids(report.output()).iter().all(is_alive));
    assert_eq!(rig.status(report.job.id).await.unwrap().status, Status::Exited);
}

async fn closed_pipes_do_not_end_a_job(rig: &Rig) {
    let job = rig.start(rig.gated("exec >&- 2>&-; touch closed; gate go; exit 3")).await.unwrap();
    eventually(async || rig.path("closed").exists()).await;
    assert_eq!(job.wait(Wait::up_to(ms(50))).await.unwrap().job.status, Status::Running);
    rig.open("go");
    assert_eq!(job.wait(long()).await.unwrap().job.exit_code(), Some(3));
}

async fn a_dead_command_is_not_running_while_its_child_sits_out_the_grace(rig: &Rig) {
    let job = rig.ready(steps(&["spawn", "catch sleep", "sleep"]).grace(10 * LONG)).await.job;
    tokio::select! {
        report = rig.kill(job.id, Kill::default()) => panic!("{report:?}"),
        () = eventually(async || rig.status(job.id).await.unwrap().status == Status::Killed) => {}
    }
    assert_eq!(
        rig.kill(job.id, Kill::default().signal(Signal::Kill)).await.unwrap().job.leftover,
        0
    );
}

async fn release_lets_a_daemon_go(rig: &Rig) {
    let report = rig.finish(JobSpec::shell("sleep 300 >/dev/null 2>&1 & echo $!").release()).await;
    assert_eq!((report.job.leftover, report.job.containment), (0, Containment::Group));
    rig.system.shutdown().await;
    let pid = pids(report.output())[0];
    assert!(is_alive(&pid));
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill {pid}")])
            .status()
            .unwrap()
            .success()
    );
}

async fn the_full_record_covers_the_whole_tree(rig: &Rig) {
    let misbehave = env!("CARGO_BIN_EXE_misbehave");
    let id = rig
        .ready(format!("({misbehave} setsid hold 64 say ready sleep &); sleep 300"))
        .await
        .job
        .id;
    let usage = rig.inspect(id).await.unwrap().usage.unwrap();
    assert!(
        usage.processes.iter().any(|process| process.command.contains(" hold 64")),
        "{usage:?}"
    );
    assert!(usage.memory_bytes >= 64 << 20);

    let spinner = format!("{misbehave} setsid exec sh -c 'while :; do :; done'");
    // macOS hides the marker of its own sh, so there the daemon keeps its parent.
    let daemon =
        if cfg!(target_os = "macos") { format!("{spinner} &") } else { format!("({spinner} &);") };
    let busy = rig.start(format!("{daemon} sleep 300")).await.unwrap();
    eventually(async || busy.inspect().await.unwrap().cpu >= ms(50)).await;
    assert!(busy.kill(Kill::default()).await.unwrap().job.cpu >= ms(50));
}

async fn a_memory_limit_ends_the_job_and_says_so(rig: &Rig) {
    let script = format!(
        "({} setsid hold 64 say ready sleep &); sleep 300",
        env!("CARGO_BIN_EXE_misbehave")
    );
    let job = rig.finish(JobSpec::shell(script).max_memory(32 << 20)).await.job;
    assert_eq!(job.status, Status::Killed);
    assert!(job.detail.unwrap().contains("memory limit of 32 MiB"));
}
