//! What holds on every system, shown with no shell.

use jobwarden::*;

use crate::rig::*;

both! {
    arguments_the_directory_variables_and_the_exit_code_arrive,
    a_flood_is_logged_whole_and_its_streams_stay_apart,
    input_arrives_whole_before_its_end,
    a_port_counts_only_for_the_job_that_listens_on_it,
    a_timeout_ends_a_detached_child_too,
    a_leftover_is_counted_and_its_late_output_is_kept,
    a_job_runs_after_another_has_succeeded,
    a_memory_limit_counts_a_child,
    a_heavy_job_waits_for_the_place_that_another_session_holds: one_place,
    #[cfg_attr(wine, ignore = "under Wine a child of a pseudoconsole gets no standard handles")]
    a_program_on_a_terminal_takes_keys,
}

async fn arguments_the_directory_variables_and_the_exit_code_arrive(rig: &Rig) {
    let words = ["a b", "", "\"q\"", r"back\", "$HOME", "%PATH%", "*", "größe"];
    let report = rig.finish(steps(&[&["arguments"], &words[..]].concat())).await;
    assert_eq!(serde_json::from_str::<Vec<String>>(report.output()).unwrap(), words);

    std::fs::create_dir(rig.path("größe x")).unwrap();
    let spec = steps(&["cwd", "variable", "WORD", "exit", "3"]).env("WORD", "日本");
    let report = rig.finish(spec.cwd(rig.path("größe x"))).await;
    assert!(report.output().ends_with("größe x\n日本\n"), "{report:?}");
    assert_eq!((report.job.status, report.job.exit_code()), (Status::Exited, Some(3)));
}

async fn a_flood_is_logged_whole_and_its_streams_stay_apart(rig: &Rig) {
    let job = rig.finish(steps(&["count", "300000"])).await.job;
    assert!(std::fs::read_to_string(job.log_path).unwrap() == seq(300_000));
    let id = rig.finish(steps(&["say", "out", "warn", "err"]).split()).await.job.id;
    for (stream, text) in [(Stream::Stdout, "out\n"), (Stream::Stderr, "err\n")] {
        assert_eq!(rig.read(id, Read::tail(9).stream(stream)).await.unwrap().output(), text);
    }
}

async fn input_arrives_whole_before_its_end(rig: &Rig) {
    let job = rig.start(steps(&["copy"]).stdin()).await.unwrap();
    let report = job.send(Input::text(seq(100_000)).eof(), long().ignore_input()).await.unwrap();
    assert_eq!(report.job.exit_code(), Some(0));
    assert!(rig.pages(job.id(), Cursor::START, 1 << 20).await == seq(100_000));
}

async fn a_port_counts_only_for_the_job_that_listens_on_it(rig: &Rig) {
    let server = rig.ready(steps(&["spawn", "listen v4 0 say ready sleep", "sleep"])).await;
    let port = pids(server.output())[0] as u16;
    let reason = async |job, wait: Wait| rig.wait(job, wait.until_port(port)).await.unwrap().reason;
    assert_eq!(reason(server.job.id, long()).await, Some(Reason::Port));
    let other = rig.start(steps(&["sleep"])).await.unwrap().id();
    assert_eq!(reason(other, Wait::up_to(ms(200))).await, Some(Reason::Deadline));
}

async fn a_timeout_ends_a_detached_child_too(rig: &Rig) {
    let spec = steps(&["detach", "pid say ready sleep", "sleep"]).timeout(ms(5000)).grace(ms(200));
    let report = rig.ready(spec).await;
    assert_eq!(rig.wait(report.job.id, long()).await.unwrap().job.status, Status::TimedOut);
    eventually(async || !pids(report.output()).iter().any(is_alive)).await;
}

async fn a_leftover_is_counted_and_its_late_output_is_kept(rig: &Rig) {
    let job = rig.finish(steps(&["spawn", "gate go say late"]).cwd(rig.path(""))).await.job;
    assert_eq!((job.exit_code(), job.leftover), (Some(0), 1));
    rig.open("go");
    eventually(async || !rig.status(job.id).await.unwrap().is_alive()).await;
    assert_eq!(rig.read(job.id, Read::new_output()).await.unwrap().output(), "late\n");
}

async fn a_job_runs_after_another_has_succeeded(rig: &Rig) {
    let first = rig.start(steps(&["gate", "go"]).cwd(rig.path(""))).await.unwrap();
    let second = rig.start(steps(&["say", "second"]).after(first.id())).await.unwrap();
    assert_eq!(second.status().await.unwrap().status, Status::Queued);
    rig.open("go");
    assert_eq!(second.wait(long()).await.unwrap().output(), "second\n");
}

fn one_place(config: &mut Config) {
    config.max_heavy = Some(1);
}

async fn a_heavy_job_waits_for_the_place_that_another_session_holds(rig: &Rig) {
    let other = rig.system.session("other").await.unwrap();
    // It keeps its place for as long as it uses the CPU.
    let holder = steps(&["repeat", "100000000000", "busy"]).heavy();
    let holder = other.start(holder).await.unwrap();
    assert!(holder.status().await.unwrap().holds_place);
    let waiter = rig.start(steps(&["say", "ran"]).heavy()).await.unwrap();
    assert_eq!(waiter.status().await.unwrap().status, Status::Queued);
    holder.kill(Kill::default()).await.unwrap();
    assert_eq!(waiter.wait(long()).await.unwrap().output(), "ran\n");
}

async fn a_memory_limit_counts_a_child(rig: &Rig) {
    let job =
        rig.finish(steps(&["spawn", "hold 256 sleep", "sleep"]).max_memory(200 << 20)).await.job;
    assert_eq!(job.status, Status::Killed);
    assert!(job.detail.unwrap().contains("memory limit of 200 MiB"));
}

async fn a_program_on_a_terminal_takes_keys(rig: &Rig) {
    let asked = rig.run(pty(steps(&["ask", "Name: "])), long().until("Name:")).await.unwrap();
    let answer = Input::text("Ada\n");
    let report = rig.send(asked.job.id, answer, long().ignore_input()).await.unwrap();
    assert!(report.output().contains("got Ada"), "{report:?}");
    assert_eq!(report.job.exit_code(), Some(0));
}
