//! Stdin, terminals, and knowing when a job waits for input.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_prompt_ends_one_wait_and_its_answer_leads_to_the_next,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_that_sleeps_computes_or_reads_its_own_pipe_is_not_waiting,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    a_pipeline_is_not_waiting_while_a_later_stage_computes,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_prompt_ends_a_wait_for_something_else_only_after_two_silent_seconds,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_password_on_the_terminal_is_asked_for_and_stored_nowhere,
    #[cfg_attr(windows, ignore = "needs Unix")]
    until_in_a_send_passes_over_the_echo_and_what_came_before,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_that_never_reads_takes_what_fits_and_can_be_killed,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    what_a_job_did_not_take_is_dropped_and_the_count_is_exact,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_large_send_arrives_whole_and_a_larger_one_is_refused,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_send_needs_an_open_stdin_and_a_live_job,
    #[cfg_attr(windows, ignore = "needs Unix")]
    control_keys_work_on_pipes_and_terminals,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_signal_is_only_delivered,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_line_that_a_terminal_would_cut_is_refused,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_terminal_never_loses_its_last_line,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_terminal_answers_queries,
    #[cfg_attr(windows, ignore = "needs Unix")]
    keys_and_pastes_follow_the_modes_that_the_program_set,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_leftover_of_a_terminal_job_is_counted_and_killed,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_program_sees_a_resize,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_full_screen_program_gives_its_screen_and_until_matches_there,
}

fn stdin(script: &str) -> JobSpec {
    JobSpec::shell(script).stdin()
}

async fn a_prompt_ends_one_wait_and_its_answer_leads_to_the_next(rig: &Rig) {
    let script = "read -p 'Go? ' x; read y; echo got $x $y";
    // On a terminal, macOS goes by the prompt.
    let asking = "read -p 'Go? ' x; read -p 'Sure? ' y; echo got $x $y";
    for spec in [stdin(script), pty(if cfg!(target_os = "macos") { asking } else { script })] {
        let report = rig.finish(spec).await;
        assert_eq!((report.reason, report.job.waiting_for_input), (Some(Reason::Input), true));
        let job = rig.job(report.job.id).await.unwrap();
        let again = job.wait(Wait::up_to(ms(100))).await.unwrap();
        assert_eq!((again.reason, again.job.waiting_for_input), (Some(Reason::Deadline), true));
        let answer = |text| Input::text(text).key("Enter".parse().unwrap());
        assert_eq!(job.send(answer("y"), long()).await.unwrap().reason, Some(Reason::Input));
        assert!(job.send(answer("n"), long()).await.unwrap().output().ends_with("got y n\n"));
    }
}

async fn a_job_that_sleeps_computes_or_reads_its_own_pipe_is_not_waiting(rig: &Rig) {
    for script in ["sleep 300", "while :; do :; done", "printf '> '; sleep 300 | cat"] {
        let report = rig.run(pty(script), Wait::up_to(ms(400))).await.unwrap();
        assert_eq!(
            (report.reason, report.job.waiting_for_input),
            (Some(Reason::Deadline), false),
            "{script}"
        );
        rig.kill(report.job.id, Kill::default()).await.unwrap();
    }
}

async fn a_pipeline_is_not_waiting_while_a_later_stage_computes(rig: &Rig) {
    let script = "cat | { echo up; while :; do :; done; }";
    let job = rig.run(stdin(script), long().until("up")).await.unwrap().job.id;
    let report = rig.send(job, Input::text("go\n"), Wait::up_to(ms(400))).await.unwrap();
    assert_eq!((report.reason, report.job.waiting_for_input), (Some(Reason::Deadline), false));
}

async fn a_prompt_ends_a_wait_for_something_else_only_after_two_silent_seconds(rig: &Rig) {
    // macOS is sure only of a prompt for a password.
    let script = if cfg!(target_os = "macos") { "read -sp 'Password: ' x" } else { "read x" };
    let report = rig.run(pty(script), long().until("ready")).await.unwrap();
    assert!(report.reason == Some(Reason::Input) && report.job.runtime >= ms(2000));
}

async fn a_password_on_the_terminal_is_asked_for_and_stored_nowhere(rig: &Rig) {
    let job = rig
        .finish(pty("exec <&- >&- 2>&-; read -sp 'Password: ' x </dev/tty 2>/dev/tty; exit ${#x}"))
        .await;
    assert_eq!((job.reason, job.output()), (Some(Reason::Input), "Password: "));
    assert_eq!(
        rig.send(job.job.id, Input::text("hunter2\n"), long()).await.unwrap().job.exit_code(),
        Some(7)
    );
    let search = JobSpec::argv(["grep", "-rqD", "skip", "hunter[2]", "."]).cwd(&rig.config.home);
    assert_eq!(rig.finish(search).await.job.exit_code(), Some(1));
}

async fn until_in_a_send_passes_over_the_echo_and_what_came_before(rig: &Rig) {
    let job = rig
        .start(pty(rig.gated("echo pong 0; read x; gate go; echo pong 1; sleep 300")))
        .await
        .unwrap();
    rig.has_written(job.id(), 8).await;
    let report =
        job.send(Input::text("pong?\n"), Wait::up_to(ms(200)).until("pong")).await.unwrap();
    assert_eq!(report.reason, Some(Reason::Deadline));
    let cat = rig.finish(stdin("cat")).await.job.id;
    assert_eq!(
        rig.send(cat, Input::text("same\n"), long().until("same")).await.unwrap().reason,
        Some(Reason::Pattern)
    );
}

async fn a_job_that_never_reads_takes_what_fits_and_can_be_killed(rig: &Rig) {
    for spec in [stdin("sleep 300"), pty("sleep 300")] {
        let job = rig.start(spec).await.unwrap();
        let report = job
            .send(Input::text("123456789\n".repeat(1_000_000)), Wait::up_to(ms(200)))
            .await
            .unwrap();
        assert!((1..10_000_000).contains(&report.sent.unwrap()));
        assert_eq!(job.kill(Kill::default()).await.unwrap().job.status, Status::Killed);
    }
}

async fn what_a_job_did_not_take_is_dropped_and_the_count_is_exact(rig: &Rig) {
    let job = rig.start(rig.gated("gate go; wc -c").stdin()).await.unwrap();
    let sent =
        job.send(Input::text(vec![b'x'; 1 << 20]), Wait::secs(0)).await.unwrap().sent.unwrap();
    rig.open("go");
    assert_eq!(
        job.send(Input::default().eof(), long()).await.unwrap().output().trim_start(),
        format!("{sent}\n")
    );
}

async fn a_large_send_arrives_whole_and_a_larger_one_is_refused(rig: &Rig) {
    let job = rig.start(stdin("wc -c")).await.unwrap();
    assert_error(
        job.send(Input::text(vec![0; (16 << 20) + 1]), long()).await,
        ErrorKind::Limit,
        &["16 MiB"],
    );
    let report = job.send(Input::text(vec![0; 16 << 20]).eof(), long()).await.unwrap();
    assert_eq!((report.output().trim_start(), report.sent), ("16777216\n", None));
}

async fn a_send_needs_an_open_stdin_and_a_live_job(rig: &Rig) {
    let closed = rig.ready(stdin("exec <&-; echo ready; sleep 300")).await.job.id;
    let never = rig.start("sleep 300").await.unwrap().id();
    // A neighbour between fork and exec can hold the pipe's other end for a moment.
    eventually(async || rig.send(closed, Input::text("x"), Wait::secs(0)).await.is_err()).await;
    for id in [closed, never] {
        assert_error(rig.send(id, Input::text("x"), long()).await, ErrorKind::NoStdin, &[]);
    }
    let ended = rig.finish(stdin("true")).await.job.id;
    assert_error(rig.send(ended, Input::text("x"), long()).await, ErrorKind::NotRunning, &[]);
}

async fn control_keys_work_on_pipes_and_terminals(rig: &Rig) {
    for spec in [stdin("cat"), pty("cat")] {
        let id = rig.reading(spec.clone()).await.job.id;
        assert_eq!(
            rig.send(id, key("Ctrl+C"), long()).await.unwrap().job.signal(),
            Some(Signal::Int)
        );
        let id = rig.reading(spec.clone()).await.job.id;
        assert_eq!(rig.send(id, key("C-d"), long()).await.unwrap().job.exit_code(), Some(0));
        let id = rig.reading(spec).await.job.id;
        assert_eq!(
            rig.send(id, Input::text("part").eof(), long()).await.unwrap().job.exit_code(),
            Some(0)
        );
    }
}

async fn a_signal_is_only_delivered(rig: &Rig) {
    let job = rig.ready(JobSpec::argv(["sh", "-c", "echo ready; exec sleep 300"])).await.job;
    for (signal, expected) in [(Signal::Stop, 'T'), (Signal::Cont, 'S')] {
        rig.send(job.id, Input::default().signal(signal), Wait::secs(0)).await.unwrap();
        eventually(async || state(job.pid.unwrap()) == Some(expected)).await;
    }
    let ended = rig.send(job.id, Input::default().signal(Signal::Hup), long()).await.unwrap().job;
    assert_eq!((ended.status, ended.signal()), (Status::Exited, Some(Signal::Hup)));
}

async fn a_line_that_a_terminal_would_cut_is_refused(rig: &Rig) {
    let most: usize = if cfg!(target_os = "macos") { 1023 } else { 4095 };
    let id = rig.reading(pty("read x; echo length ${#x}")).await.job.id;
    let line = |length| Input::text("x".repeat(length) + "\n");
    assert_error(
        rig.send(id, line(10_000), long()).await,
        ErrorKind::Limit,
        &["canonical", &most.to_string()],
    );
    rig.send(id, Input::text("x".repeat(most - 95)), until_it_reads()).await.unwrap();
    assert_error(rig.send(id, line(96), long()).await, ErrorKind::Limit, &[]);
    let report = rig.send(id, line(95), long()).await.unwrap();
    assert!(report.output().ends_with(&format!("length {most}\n")));
}

/// `JOBWARDEN_TEST_ROUNDS=1000` makes this the full field case.
async fn a_terminal_never_loses_its_last_line(rig: &Rig) {
    for _ in 0..std::env::var("JOBWARDEN_TEST_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap())
    {
        let report = rig.finish(pty("seq 100000")).await;
        assert!(report.output().ends_with("\n100000\n") && report.job.bytes == 688_895);
    }
}

async fn a_terminal_answers_queries(rig: &Rig) {
    let script = r"stty -echo; for q in 6n:R c:c; do printf '\033[%s' ${q%:*}; read -rd ${q#*:} a; echo ${a:1}; done";
    let report = rig.run(pty(script), long().ignore_input()).await.unwrap();
    assert!(report.output().starts_with("[1;1\n[?"), "{report:?}");
}

async fn keys_and_pastes_follow_the_modes_that_the_program_set(rig: &Rig) {
    let id = rig
        .reading(pty(r"stty raw -echo; printf '\033[?1h\033[?2004h'; head -c 18 | cat -v"))
        .await
        .job
        .id;
    let report =
        rig.send(id, Input::text("a\nb").key("Up".parse().unwrap()), long()).await.unwrap();
    assert_eq!(report.output().replace("^M", "\n"), "^[[200~a\nb^[[201~^[OA");
}

async fn a_leftover_of_a_terminal_job_is_counted_and_killed(rig: &Rig) {
    let report = rig.finish(pty("trap '' HUP; sleep 300 & echo $!")).await;
    assert_eq!(report.job.leftover, 1);
    rig.kill(report.job.id, Kill::default()).await.unwrap();
    assert!(!pids(report.output()).iter().any(is_alive));
}

async fn a_program_sees_a_resize(rig: &Rig) {
    let id = rig.reading(pty("stty size; echo $TERM; read; stty size")).await;
    assert_eq!(id.output(), "40 120\nxterm-256color\n");
    let resize = Input::text("\n").resize(Size::new(80, 24).unwrap());
    assert_eq!(rig.send(id.job.id, resize, long()).await.unwrap().output(), "\n24 80\n");
}

async fn a_full_screen_program_gives_its_screen_and_until_matches_there(rig: &Rig) {
    let draw =
        r"printf '\033[?1049h\033[2;4Hdy\033[2;1Hrea\033[3;1H\033[7mchosen\033[0m'; sleep 300";
    let report = rig.ready(pty(draw)).await;
    let screen = report.screen.unwrap();
    assert_eq!((screen.text.trim(), report.text.output.as_str()), ("ready\nchosen", ""));
    assert_eq!((screen.highlighted[0].row, screen.highlighted[0].text.as_str()), (3, "chosen"));
    let unchanged = rig
        .send(report.job.id, Input::text("x"), Wait::up_to(ms(200)).until("ready"))
        .await
        .unwrap();
    assert_eq!(unchanged.reason, Some(Reason::Deadline));
    let screen = rig.kill(report.job.id, Kill::default()).await.unwrap().screen.unwrap();
    assert_eq!(rig.read(report.job.id, Read::screen()).await.unwrap().screen, Some(screen));
}
