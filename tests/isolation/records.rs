//! What is known of a job outlasts its place in memory, and its server.

use std::time::Duration;

use jobwarden::{JobId, JobInfo, JobSpec, Kill, Session, Wait};

use crate::host::{open, temp, to_the_end};

async fn assert_remembered(session: &Session, jobs: &[JobInfo]) {
    let facts = |job: &JobInfo| {
        (job.restarts, job.ready, job.alerts, job.last_alert.clone(), job.persisted_cwd.clone())
    };
    for job in jobs {
        assert_eq!(facts(&session.status(job.id).await.unwrap()), facts(job));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn restarts_readiness_alerts_and_the_persisted_directory_outlast_memory_and_the_server() {
    let (home, dir) = (temp(), temp());
    let (system, session) = open(&home).await;
    let script = "mkdir tried && exit 1; echo ERROR one; echo ERROR two; echo ready; sleep 300";
    let flaky = JobSpec::shell(script).cwd(dir.path()).restart(1).alert("ERROR");
    session.run(flaky, Wait::secs(60).until("^ready")).await.unwrap();
    let second = JobId::new(2);
    let settled = async {
        while !session.status(second).await.is_ok_and(|job| job.ready && job.alerts == 2) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), settled).await.unwrap();
    let restarted = session.kill(second, Kill::default()).await.unwrap().job;
    assert_eq!((restarted.restarts, restarted.ready, restarted.alerts), (1, true, 2));
    assert_eq!(restarted.last_alert.as_deref(), Some("ERROR two"));
    let moved = session.run(JobSpec::shell("cd /usr").persist(), to_the_end()).await.unwrap().job;
    assert_eq!(moved.persisted_cwd, Some("/usr".into()));
    let jobs = [restarted, moved];

    for _ in 0..17 {
        session.run("true", to_the_end()).await.unwrap();
    }
    assert_remembered(&session, &jobs).await;
    system.shutdown().await;
    let (_system, session) = open(&home).await;
    assert_remembered(&session, &jobs).await;
}
