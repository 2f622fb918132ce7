//! Restarts, and the news of other jobs: ends and alerts.

use jobwarden::*;

use crate::rig::*;

both! {
    #[cfg_attr(windows, ignore = "needs Unix")]
    each_run_is_a_new_job_that_starts_after_the_last_is_gone,
    #[cfg_attr(wine, ignore = "needs Git Bash")]
    a_name_in_after_is_followed_across_restarts_and_an_id_is_not,
    a_kill_a_timeout_or_a_replacement_stops_the_restarts,
    #[cfg_attr(windows, ignore = "needs Unix")]
    a_job_is_started_again_as_it_was_and_passes_the_policy_once: prefixed,
    a_spec_that_has_left_memory_cannot_be_started_again,
    a_replacement_is_no_news_and_a_crash_has_its_name_and_cause,
    a_wait_on_several_gives_each_end_once,
    each_alert_is_told_once_and_ends_a_wait_for_any_job,
    an_alert_on_every_line_of_a_flood_is_a_few_rows_that_count_them_all,
    a_wait_with_grep_gives_only_matching_lines,
}

struct Prefix;

impl Policy for Prefix {
    async fn on_start(&self, _: &SessionName, mut spec: JobSpec) -> Result<JobSpec, String> {
        spec.command = Command::Shell(format!("echo seen; {}", spec.command.line()));
        Ok(spec)
    }
}

fn prefixed(config: &mut Config) {
    *config = config.clone().policy(Prefix);
}

async fn history(rig: &Rig) -> Vec<JobInfo> {
    rig.list(List::history(None, 100)).await.unwrap().jobs
}

async fn each_run_is_a_new_job_that_starts_after_the_last_is_gone(rig: &Rig) {
    // Under an init that never reaps, the last run's child stays a zombie.
    let script = "ps -o stat= -p $(cat pid) 2>/dev/null | grep -qv Z && exit 9; \
                  sleep 600 & echo $! > pid; exit 3";
    let first = rig.finish(rig.gated(script).name("api").restart(2)).await;
    assert!(first.notes[0].contains("started again"), "{first:?}");
    let has_ended = |job: &JobInfo| job.status.has_ended();
    eventually(async || history(rig).await.get(2).is_some_and(has_ended)).await;
    let runs = history(rig).await;
    assert!(
        runs.iter().all(|run| run.exit_code() == Some(3) && run.name.as_deref() == Some("api"))
    );
    assert_eq!(runs.iter().map(|run| run.restarts).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(rig.start(JobSpec::shell("true").name("api")).await.unwrap().id(), JobId::new(4));
}

async fn a_name_in_after_is_followed_across_restarts_and_an_id_is_not(rig: &Rig) {
    let db =
        rig.gated("gate go; mkdir tried && exit 1; echo ready; sleep 600").name("db").restart(1);
    let db = rig.run(db, Wait::secs(0).until("ready")).await.unwrap().job.id;
    let by_name = rig.start(JobSpec::shell("true").after("db")).await.unwrap();
    let by_id = rig.start(JobSpec::shell("true").after(db)).await.unwrap();
    rig.open("go");
    assert_eq!(by_name.wait(long()).await.unwrap().job.exit_code(), Some(0));
    assert_eq!(by_id.wait(long()).await.unwrap().job.status, Status::Failed);
}

async fn a_kill_a_timeout_or_a_replacement_stops_the_restarts(rig: &Rig) {
    let forever = |script: &str, name: &str| JobSpec::shell(script).name(name).restart(u32::MAX);
    rig.finish(forever("sleep 600", "slow").timeout(ms(10))).await;
    for name in ["killed", "replaced"] {
        rig.finish(forever("exit 1", name)).await;
    }
    rig.kill("killed", Kill::default()).await.unwrap();
    rig.finish(JobSpec::shell("true").name("replaced").replace()).await;
    // A name stays taken for as long as a run of it is coming.
    eventually(async || rig.run(JobSpec::shell("true").name("killed"), long()).await.is_ok()).await;
    for name in ["slow", "replaced"] {
        rig.finish(JobSpec::shell("true").name(name)).await;
    }
    eventually(async || !history(rig).await.iter().any(JobInfo::is_alive)).await;
}

async fn a_job_is_started_again_as_it_was_and_passes_the_policy_once(rig: &Rig) {
    let first = rig
        .ready(rig.gated("echo $SECRET $PWD ready; sleep 600").name("api").env("SECRET", "s3cr3t"))
        .await;
    for _ in 0..20 {
        rig.finish("true").await;
    }
    let second = rig.restart("api", long()).await.unwrap();
    assert_eq!((second.reason, second.output()), (Some(Reason::Pattern), first.output()));
    assert!(!is_alive(&first.job.pid.unwrap()) && second.finished.is_empty());
    rig.kill("api", Kill::default()).await.unwrap();
    for _ in 0..20 {
        rig.finish("true").await;
    }
    assert_eq!(rig.restart("api", long()).await.unwrap().output(), first.output());
    let record = std::fs::read(first.job.log_path.with_extension("record")).unwrap();
    assert!(!String::from_utf8_lossy(&record).contains("s3cr3t"));
}

async fn a_spec_that_has_left_memory_cannot_be_started_again(rig: &Rig) {
    for _ in 0..20 {
        rig.finish("true").await;
    }
    assert_error(rig.restart("j1", long()).await, ErrorKind::NotFound, &["no longer in memory"]);
    assert_eq!(rig.restart("j20", long()).await.unwrap().job.id, JobId::new(21));
}

async fn a_replacement_is_no_news_and_a_crash_has_its_name_and_cause(rig: &Rig) {
    rig.start(JobSpec::shell("sleep 600").name("api")).await.unwrap();
    let crashing = rig.gated("gate go; echo fatal: out of handles; echo bye; exit 3");
    let api = rig.start(crashing.name("api").replace()).await.unwrap();
    let deadline = rig.wait_next(Wait::up_to(ms(20))).await.unwrap();
    assert_eq!((deadline.job.id, deadline.finished.len()), (api.id(), 0));
    assert!(deadline.notes[0].ends_with("still running: j2 (api)"), "{deadline:?}");
    rig.open("go");
    api.wait(long().peek()).await.unwrap();
    let [crash] = &rig.finish("true").await.finished[..] else { panic!("not one end") };
    assert_eq!(
        (crash.name.as_deref(), crash.last.as_deref()),
        (Some("api"), Some("fatal: out of handles"))
    );
}

async fn a_wait_on_several_gives_each_end_once(rig: &Rig) {
    for gate in ["one", "two"] {
        rig.start(rig.gated(&format!("gate {gate}")).name(gate)).await.unwrap();
    }
    for gate in ["one", "two"] {
        let (report, ()) =
            tokio::join!(rig.wait_any(["one", "two"], long()), async { rig.open(gate) });
        assert_eq!(report.unwrap().job.name.unwrap(), gate);
    }
}

async fn each_alert_is_told_once_and_ends_a_wait_for_any_job(rig: &Rig) {
    let script = "echo ERROR early; echo ready; gate go; echo fine; echo ERROR late; sleep 600";
    let started = rig.ready(rig.gated(script).name("api").alert("ERROR")).await;
    assert_eq!((started.alerts.len(), started.alerts[0].line.as_str()), (1, "ERROR early"));
    let (woken, ()) = tokio::join!(rig.wait_next(long()), async { rig.open("go") });
    let woken = woken.unwrap();
    let [alert] = &woken.alerts[..] else { panic!("{woken:?}") };
    assert_eq!(woken.reason, Some(Reason::Alert));
    assert_eq!(
        (alert.name.as_deref(), alert.line.as_str(), alert.count),
        (Some("api"), "ERROR late", 1)
    );
    assert_eq!(rig.finish("true").await.alerts, []);
}

async fn an_alert_on_every_line_of_a_flood_is_a_few_rows_that_count_them_all(rig: &Rig) {
    let flood = rig.run(JobSpec::shell("seq 300000").alert("."), long().peek()).await.unwrap();
    let mut counted = 0;
    while counted < 300_000 {
        let alerts = rig.read(flood.job.id, Read::tail(1)).await.unwrap().alerts;
        assert!(alerts.len() <= 5);
        counted += alerts.iter().map(|alert| alert.count).sum::<u64>();
    }
    assert_eq!((counted, rig.finish("true").await.alerts.len()), (300_000, 0));
}

async fn a_wait_with_grep_gives_only_matching_lines(rig: &Rig) {
    let job = rig
        .start(rig.gated("seq 5000; gate go; printf 'before\\nan error\\nafter\\n'; sleep 600"))
        .await
        .unwrap();
    rig.has_written(job.id(), seq(5000).len() as u64).await;
    let quiet = job.wait(Wait::up_to(ms(50)).grep("error", 0)).await.unwrap();
    assert_eq!(
        (quiet.reason, quiet.output(), quiet.job.unread_bytes()),
        (Some(Reason::Deadline), "", 0)
    );
    assert_eq!(quiet.notes, [""; 0]);
    rig.open("go");
    let found = job.wait(long().grep("error", 1)).await.unwrap();
    assert!(found.output().starts_with("5001- before\n5002: an error\n"), "{found:?}");
    assert_eq!(job.wait(Wait::secs(0).grep("error", 0)).await.unwrap().output(), "");
}
