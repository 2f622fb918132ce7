//! The rules on readiness and restarts that take seconds or minutes, in simulated time.

use std::time::Duration;

use jobwarden::testing::{Script, Scripted, Steps};
use jobwarden::tools::{Context, ToolSet};
use jobwarden::*;
use serde_json::json;
use tokio::time::{Instant, sleep};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

async fn open(script: Script) -> (Scripted<JobSystem>, Session) {
    let scripted = script.open(Config::default()).await.unwrap();
    let session = scripted.system().session("agent").await.unwrap();
    (scripted, session)
}

#[tokio::test(start_paused = true)]
async fn a_slow_probe_makes_its_job_ready() {
    for seconds in [6, 25] {
        let probe = Steps::new().sleep(secs(seconds)).exit(0);
        let script = Script::new().on("serve", Steps::new().sleep(secs(3600))).on("probe", probe);
        let (_scripted, session) = open(script).await;
        let report = session.run("serve", Wait::secs(60).until_ok("probe")).await.unwrap();
        assert_eq!(report.reason, Some(Reason::Ok));
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_outlasts_its_starter_by_a_minute_or_the_wait_and_then_dependents_fail() {
    for (wait, lasts) in [(0, 60), (100, 100)] {
        let script = Script::new().on("up", Steps::new().exit(0)).on("probe", Steps::new().exit(1));
        let (scripted, session) = open(script).await;
        let began = Instant::now();
        let db = JobSpec::shell("up").name("db").ready_when(Condition::ok("probe"));
        let stack = [db, JobSpec::shell("client").after("db")];
        session.run_all(stack, None, Wait::secs(wait)).await.unwrap();
        let client = session.wait("j2", Wait::secs(600)).await.unwrap().job;
        assert_eq!(began.elapsed().as_secs(), lasts);
        let late = session.run(JobSpec::shell("client").after("db"), Wait::secs(9)).await.unwrap();
        for job in [client, late.job] {
            assert!(job.detail.unwrap().starts_with("it never ran, as j1 (db)"));
        }
        let tries = scripted.runs().len();
        sleep(secs(60)).await;
        assert_eq!(scripted.runs().len(), tries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_each_healthy_run_is_restarted_though_nobody_waits() {
    for (healthy, runs) in [(5, 2), (15, 12)] {
        let server = Steps::new().listen(8000).sleep(secs(healthy)).exit(1);
        let (scripted, session) = open(Script::new().on("serve", server)).await;
        let server = JobSpec::shell("serve").restart(1).ready_when(Condition::port(8000));
        session.start(server).await.unwrap();
        sleep(secs(600)).await;
        assert_eq!(scripted.runs().len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_tools_wait_stops_at_readiness_and_then_lasts_half_a_minute() {
    let server = Steps::new().sleep(secs(1)).stdout("up\n").sleep(secs(3600));
    let (_scripted, session) = open(Script::new().on("serve", server)).await;
    session.run("serve", Wait::secs(0).until("up")).await.unwrap();
    let reason = async |wait: Wait| session.wait("j1", wait).await.unwrap().reason;
    assert_eq!(reason(Wait::secs(5)).await, Some(Reason::Deadline));
    let (tools, context) = (ToolSet::jobs(), Context::new(session.clone()));
    let ready = tools.call("job_wait", json!({"job": "j1"}), &context).await.unwrap();
    assert_eq!(ready.structured["reason"], "pattern");

    let (mut long, began) = (Wait::secs(690).until_ready(), Instant::now());
    long.limit_once_ready = Some(secs(30));
    assert_eq!((reason(long).await, began.elapsed().as_secs()), (Some(Reason::Deadline), 30));
}
