//! Batches, queues, dependencies and readiness.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_batch_runs_two_at_a_time_and_gives_failures_the_room,
    a_batch_that_outlasts_its_wait_is_collected_by_one_more_call,
    a_bad_batch_is_refused_before_anything_runs: no_rm,
    a_dropped_batch_runs_no_further_job,
    a_batch_waits_for_room_that_another_session_holds: two_jobs,
    a_queued_job_that_is_killed_or_closed_never_runs_and_its_record_says_so,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_job_starts_when_all_before_it_are_ready_or_have_succeeded,
    a_failed_dependency_fails_the_whole_chain_unrun,
    a_queued_jobs_timeout_and_replacement_wait_for_its_start,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_job_that_left_a_daemon_is_awaited_until_that_is_ready,
    nothing_runs_after_a_daemon_that_was_killed,
    #[cfg_attr(windows, ignore = "needs Unix")]
    until_ok_runs_in_the_jobs_surroundings_and_gives_its_last_words,
    until_ok_passes_the_policy: no_rm,
    news_wakes_a_caller_once_and_stays_for_the_next_result,
    events_tell_of_the_queue_readiness_and_alerts,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    the_jobs_of_a_batch_name_each_other_and_each_has_its_own_condition,
    a_batch_whose_jobs_wait_in_a_circle_is_refused,
    each_short_job_of_a_long_batch_is_judged_on_its_last_line,
}

struct NoRm;

impl Policy for NoRm {
    async fn on_start(&self, _: &SessionName, spec: JobSpec) -> Result<JobSpec, String> {
        if spec.command.line() == "rm" { Err("no deleting".into()) } else { Ok(spec) }
    }
}

fn no_rm(config: &mut Config) {
    *config = config.clone().policy(NoRm);
}

fn two_jobs(config: &mut Config) {
    config.max_jobs = 2;
}

fn now() -> Wait {
    Wait::secs(0)
}

fn ids(reports: &Reports) -> Vec<JobId> {
    reports.jobs.iter().map(|report| report.job.id).collect()
}

async fn a_batch_runs_two_at_a_time_and_gives_failures_the_room(rig: &Rig) {
    let shard = |number| {
        let ending = if number % 9 == 0 { "echo error: shard broke; exit 1" } else { "true" };
        rig.gated(&format!("echo + >> trace; seq 3000; echo - >> trace; {ending}"))
    };
    let batch = rig.run_all((1..=20).map(shard), Some(2), long()).await.unwrap();
    assert_eq!((batch.reason, batch.finished.len()), (Some(Reason::Exit), 0));
    assert_eq!(ids(&batch), (1..=20).map(JobId::new).collect::<Vec<_>>());
    for (report, number) in batch.jobs.iter().zip(1..) {
        assert_eq!(report.job.exit_code(), Some(i32::from(number % 9 == 0)));
        assert_eq!(report.output().contains("shard broke"), number % 9 == 0);
    }
    assert!(batch.jobs.iter().map(|report| report.output().len()).sum::<usize>() <= 8000);
    let mut running = 0;
    for line in std::fs::read_to_string(rig.path("trace")).unwrap().lines() {
        running += if line == "+" { 1 } else { -1 };
        assert!(running <= 2);
    }
    assert_error(rig.wait_next(long()).await, ErrorKind::NotRunning, &["nothing to wait for"]);
}

async fn a_batch_that_outlasts_its_wait_is_collected_by_one_more_call(rig: &Rig) {
    rig.ready("echo ready; sleep 600").await;
    let specs = ["gate go; echo one", "echo two"].map(|script| rig.gated(script));
    let first = rig.run_all(specs, Some(1), Wait::up_to(ms(50))).await.unwrap();
    assert_eq!((first.reason, first.jobs[1].job.status), (Some(Reason::Deadline), Status::Queued));
    assert_eq!((first.jobs[1].job.outcome(), first.jobs[1].job.is_alive()), (None, true));
    rig.open("go");
    let rest = rig.wait_all(None::<JobId>, long()).await.unwrap();
    assert_eq!(rest.jobs.iter().map(Report::output).collect::<Vec<_>>(), ["one\n", "two\n"]);
}

async fn a_bad_batch_is_refused_before_anything_runs(rig: &Rig) {
    let all = async |specs: Vec<JobSpec>| rig.run_all(specs, None, long()).await;
    assert_error(all(vec![]).await, ErrorKind::InvalidArgument, &["empty"]);
    assert_error(all(vec!["true".into(); 1025]).await, ErrorKind::Limit, &["1024"]);
    assert_error(all(vec!["true".into(), "rm".into()]).await, ErrorKind::Denied, &["no deleting"]);
    let unknown = vec!["true".into(), JobSpec::shell("true").after("db")];
    assert_error(all(unknown).await, ErrorKind::NotFound, &["after", "db"]);
    assert_error(
        all(vec![JobSpec::shell("true").alert("(")]).await,
        ErrorKind::InvalidArgument,
        &["alert"],
    );
    assert_eq!(rig.list(List::history(None, 10)).await.unwrap().jobs, []);
}

async fn a_dropped_batch_runs_no_further_job(rig: &Rig) {
    let specs = ["sleep 600", "touch ran"].map(|script| rig.gated(script));
    let listed = eventually(async || rig.list(List::default()).await.unwrap().jobs.len() == 2);
    tokio::select! {
        batch = rig.run_all(specs, Some(1), long()) => panic!("{batch:?}"),
        () = listed => {}
    }
    let ended = rig.wait_all(["j1", "j2"], long()).await.unwrap();
    assert!(ended.jobs.iter().all(|report| report.job.status == Status::Killed));
    assert!(!rig.path("ran").exists());
}

async fn a_batch_waits_for_room_that_another_session_holds(rig: &Rig) {
    let other = rig.system.session("other").await.unwrap();
    for _ in 0..2 {
        other.start(rig.gated("gate go")).await.unwrap();
    }
    let batch = rig.run_all(["true"; 3], None, now()).await.unwrap();
    assert!(batch.jobs[0].job.detail.as_ref().unwrap().contains("max-jobs"));
    rig.open("go");
    let ended = rig.wait_all(ids(&batch), long()).await.unwrap();
    assert!(ended.jobs.iter().all(|report| report.job.exit_code() == Some(0)));
}

async fn a_queued_job_that_is_killed_or_closed_never_runs_and_its_record_says_so(rig: &Rig) {
    for script in ["sleep 600", "touch ran", "sleep 600", "touch ran"] {
        rig.start(rig.gated(script).queue(Queue::new("q"))).await.unwrap();
    }
    assert_eq!(rig.status("j2").await.unwrap().detail.unwrap(), "waits its turn in q");
    assert_error(rig.send("j2", Input::text("x"), now()).await, ErrorKind::NotRunning, &["queued"]);
    assert_error(rig.kill_all(["j1", "j9"], Kill::default()).await, ErrorKind::NotFound, &["j9"]);
    rig.kill_all(["j1", "j2"], Kill::default()).await.unwrap();
    rig.close().await.unwrap();
    let history = rig.system.history("test").await.unwrap();
    for (job, why) in [("j2", "killed on request"), ("j4", "its session closed")] {
        let job = history.status(job).await.unwrap();
        assert_eq!((job.status, job.pid), (Status::Killed, None));
        assert_eq!(job.detail.unwrap(), format!("it never ran: {why}"));
    }
    assert!(!rig.path("ran").exists());
}

async fn a_job_starts_when_all_before_it_are_ready_or_have_succeeded(rig: &Rig) {
    let db = rig.gated("gate db; touch db-up; echo ready; sleep 600").name("db");
    rig.run(db, now().until("ready")).await.unwrap();
    rig.run(rig.gated("sleep 600").name("cache"), now().until_ok("test -e cache-up"))
        .await
        .unwrap();
    let build = rig.start(rig.gated("gate build; touch built")).await.unwrap();
    let api = rig.gated("ls db-up cache-up built").after("db").after("cache").after(build.id());
    let api = rig.start(api).await.unwrap();
    assert_eq!(api.status().await.unwrap().detail.unwrap(), "waits for j1 (db)");
    for (gate, next) in [("db", "j2"), ("cache-up", "j3")] {
        rig.open(gate);
        eventually(async || api.status().await.unwrap().detail.unwrap().contains(next)).await;
    }
    rig.open("build");
    assert_eq!(api.wait(long()).await.unwrap().job.exit_code(), Some(0));
    assert!(rig.status("db").await.unwrap().ready);
    assert!(rig.run(JobSpec::shell("true").after("db"), now()).await.unwrap().job.pid.is_some());
}

async fn a_failed_dependency_fails_the_whole_chain_unrun(rig: &Rig) {
    rig.start(rig.gated("gate go; exit 1").name("build")).await.unwrap();
    rig.start(rig.gated("touch ran").name("test").after("build")).await.unwrap();
    let ship = rig.start(rig.gated("touch ran").after("test")).await.unwrap();
    rig.open("go");
    let late = async {
        rig.wait("build", long()).await.unwrap();
        rig.finish(rig.gated("touch ran").after("build")).await
    };
    for (job, other) in
        [(late.await.job, "j1 (build)"), (ship.wait(long()).await.unwrap().job, "j2 (test)")]
    {
        assert_eq!((job.status, job.pid), (Status::Failed, None));
        assert!(job.detail.unwrap().contains(other));
    }
    assert!(!rig.path("ran").exists());
}

async fn a_queued_jobs_timeout_and_replacement_wait_for_its_start(rig: &Rig) {
    let old = rig.start(JobSpec::shell("sleep 600").name("api")).await.unwrap();
    let build = rig.start(rig.gated("gate go")).await.unwrap();
    let new = JobSpec::shell("sleep 600").name("api").replace().after(build.id()).timeout(ms(20));
    assert_eq!(rig.run(new, Wait::up_to(ms(200))).await.unwrap().job.status, Status::Queued);
    assert_eq!(old.status().await.unwrap().status, Status::Running);
    rig.open("go");
    let new = rig.wait("api", long()).await.unwrap().job;
    assert_eq!((new.status, new.pid.is_some()), (Status::TimedOut, true));
    assert_eq!(old.status().await.unwrap().status, Status::Killed);
}

async fn a_job_that_left_a_daemon_is_awaited_until_that_is_ready(rig: &Rig) {
    let daemon = rig.gated("(gate go; echo ready; sleep 600) &").name("db");
    rig.run(daemon, now().until("ready")).await.unwrap();
    rig.wait("db", long()).await.unwrap();
    let client = rig.run(rig.gated("test -e go").after("db"), Wait::up_to(ms(100))).await.unwrap();
    assert_eq!(client.job.status, Status::Queued);
    rig.open("go");
    assert_eq!(rig.wait(client.job.id, long()).await.unwrap().job.exit_code(), Some(0));
}

async fn nothing_runs_after_a_daemon_that_was_killed(rig: &Rig) {
    let daemon = steps(&["spawn", "say ready sleep"]).name("db");
    rig.run(daemon, long().until("ready")).await.unwrap();
    rig.wait("db", long()).await.unwrap();
    let client = async || rig.run(JobSpec::shell("true").after("db"), long()).await.unwrap().job;
    assert_eq!(client().await.exit_code(), Some(0));
    rig.kill("db", Kill::default()).await.unwrap();
    assert_eq!(client().await.status, Status::Failed);
}

async fn until_ok_runs_in_the_jobs_surroundings_and_gives_its_last_words(rig: &Rig) {
    let probe = "sleep 600 & echo $! >> probes; test -e $FILE || { echo 503 >&2; exit 22; }";
    let job = rig.gated("sleep 600").env("FILE", "up");
    let job = rig.run(job, now().until_ok(probe)).await.unwrap().job.id;
    let again = async |wait: Wait| rig.wait(job, wait.until_ready()).await.unwrap();
    let words = r#"until_ok last exited with 22, saying "503""#;
    eventually(async || again(Wait::up_to(ms(400))).await.notes == [words]).await;
    rig.open("up");
    assert_eq!(again(long()).await.reason, Some(Reason::Ok));
    assert_eq!(again(now()).await.reason, Some(Reason::Deadline));
    assert_eq!(rig.list(List::history(None, 10)).await.unwrap().jobs.len(), 1);
    let leftovers = pids(&std::fs::read_to_string(rig.path("probes")).unwrap());
    eventually(async || !leftovers.iter().any(is_alive)).await;
    assert_error(
        rig.wait(job, long().until_ok("true")).await,
        ErrorKind::InvalidArgument,
        &["only a start"],
    );
}

async fn until_ok_passes_the_policy(rig: &Rig) {
    assert_error(
        rig.run("sleep 600", long().until_ok("rm")).await,
        ErrorKind::Denied,
        &["no deleting"],
    );
    assert_eq!(rig.list(List::default()).await.unwrap().jobs, []);
}

async fn news_wakes_a_caller_once_and_stays_for_the_next_result(rig: &Rig) {
    let woken = async || {
        let news = rig.await_news().await.unwrap();
        let ends: Vec<_> = news.finished.iter().map(|end| end.job).collect();
        (ends, news.alerts.iter().map(|alert| alert.job).collect::<Vec<_>>())
    };
    rig.run("echo reported", long()).await.unwrap();
    let alerting = rig.gated("gate first; echo oops; gate second; echo oops; gate never");
    let alerting = rig.start(alerting.alert("oops")).await.unwrap().id();
    let ending = rig.start(rig.gated("gate end")).await.unwrap().id();
    rig.open("first");
    assert_eq!(woken().await, (vec![], vec![alerting]));
    rig.open("end");
    assert_eq!(woken().await, (vec![ending], vec![]));

    let next = rig.run("true", long()).await.unwrap();
    assert_eq!((next.finished[0].job, next.alerts[0].job), (ending, alerting));
    rig.open("second");
    assert_eq!(woken().await, (vec![], vec![alerting]));
}

async fn events_tell_of_the_queue_readiness_and_alerts(rig: &Rig) {
    let first = rig.start(rig.gated("gate start")).await.unwrap();
    let job = rig.gated("gate ready; echo ready; gate alert; echo oops; gate end");
    let job =
        rig.run(job.after(first.id()).alert("oops"), now().until("ready")).await.unwrap().job.id;
    let mut events = rig.subscribe().await.unwrap();
    let mut next = async || loop {
        let event = events.next().await.unwrap().unwrap();
        if event.job.id == job && !matches!(event.kind, EventKind::Output(_)) {
            break event.kind;
        }
    };
    assert_eq!(next().await, EventKind::Queued);
    rig.open("start");
    assert_eq!(next().await, EventKind::Started);
    rig.open("ready");
    assert_eq!(next().await, EventKind::Ready);
    rig.open("alert");
    assert!(matches!(next().await, EventKind::Alert { line, count: 1, .. } if line == "oops"));
    rig.open("end");
    assert_eq!(next().await, EventKind::Ended(Outcome::Ok));
}

async fn the_jobs_of_a_batch_name_each_other_and_each_has_its_own_condition(rig: &Rig) {
    let stack = [
        rig.gated("ls db-up api-up").name("tests").after("api"),
        rig.gated("ls db-up && touch api-up; sleep 600")
            .name("api")
            .after("db")
            .ready_when(Condition::ok("test -e api-up")),
        rig.gated("touch db-up; echo accepting; sleep 600")
            .name("db")
            .ready_when(Condition::line("accepting")),
    ];
    let up = rig.run_all(stack, None, long()).await.unwrap();
    let reasons: Vec<_> = up.jobs.iter().map(|it| (it.reason.unwrap(), it.job.ready)).collect();
    assert_eq!(reasons, [(Reason::Exit, false), (Reason::Ok, true), (Reason::Pattern, true)]);
    assert!(up.jobs[0].success(), "{up:?}");
    assert_eq!(rig.restart("db", long()).await.unwrap().matched.as_deref(), Some("accepting"));
}

async fn a_batch_whose_jobs_wait_in_a_circle_is_refused(rig: &Rig) {
    let job = |name: &str, after: &str| JobSpec::shell("true").name(name).after(after);
    let circle = rig.run_all([job("c", "a"), job("a", "b"), job("b", "a")], None, long()).await;
    assert_error(circle, ErrorKind::InvalidArgument, &["circle", ": a after b after a"]);
    assert_eq!(rig.list(List::history(None, 10)).await.unwrap().jobs, []);
}

async fn each_short_job_of_a_long_batch_is_judged_on_its_last_line(rig: &Rig) {
    let batch = rig.run_all(["echo ready"; 40], Some(4), long().until("ready")).await.unwrap();
    for report in batch.jobs {
        assert_eq!((report.reason, report.job.ready), (Some(Reason::Pattern), true), "{report:?}");
    }
}
