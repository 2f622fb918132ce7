//! The handles for a host without a runtime.

use std::task::Poll;
use std::time::Duration;

use jobwarden::blocking::JobSystem;
use jobwarden::tools::{Context, ToolSet};
use jobwarden::*;
use serde_json::json;

use crate::{both_ways, eventually, long};

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_timeout_fires_while_the_host_makes_no_call() {
    both_ways(|session| {
        let dir = tempfile::tempdir().unwrap();
        let spec =
            JobSpec::shell("trap 'touch ended; exit' TERM; sleep 300 & wait").cwd(dir.path());
        let job = session.start(spec.timeout(Duration::from_secs(2))).unwrap();
        eventually(|| dir.path().join("ended").exists());
        assert_eq!(job.wait(long()).unwrap().job.status, Status::TimedOut);
    });
}

#[test]
fn one_thread_waits_while_another_sends() {
    both_ways(|session| {
        let job = session.start(JobSpec::shell("read line; echo got $line").stdin()).unwrap();
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| job.wait(long().ignore_input()).unwrap());
            job.send(Input::text("it\n"), long().peek()).unwrap();
            assert_eq!(waiter.join().unwrap().output(), "got it\n");
        });
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn dropping_the_system_returns_once_its_jobs_have_ended_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let system = JobSystem::open(Config::at(dir.path().join("home"))).unwrap();
    let session = system.session("host").unwrap();
    let script = "trap 'sleep 0.1; touch ended; exit' TERM; echo up; while :; do sleep 1; done";
    let spec = JobSpec::shell(script).cwd(dir.path()).grace(crate::PATIENCE);
    session.run(spec, long().until("up")).unwrap();
    drop(system);
    assert!(dir.path().join("ended").exists());
    assert_eq!(session.start("true").unwrap_err().kind, ErrorKind::NotRunning);
}

#[tokio::test]
async fn a_call_from_async_code_blocks_and_does_not_panic() {
    both_ways(|session| assert_eq!(session.run("echo hi", long()).unwrap().output(), "hi\n"));
}

#[test]
fn events_and_pages_are_iterators_and_a_bounded_wait_loses_nothing() {
    both_ways(|session| {
        let mut events = session.subscribe().unwrap();
        assert!(matches!(events.next_within(Duration::from_millis(20)), Poll::Pending));
        let (_, pages) = session.pipe("echo hi").unwrap();
        assert_eq!(pages.flat_map(|page| page.unwrap().bytes()).collect::<Vec<_>>(), b"hi\n");
        let kinds: Vec<_> = events.take(3).map(|event| event.unwrap().kind.as_str()).collect();
        assert_eq!(kinds, ["started", "output", "ended"]);
    });
}

#[test]
fn a_tool_is_called_and_a_job_is_cancelled_without_a_runtime() {
    both_ways(|session| {
        let (tools, context) = (ToolSet::jobs(), Context::new(session.as_async().clone()));
        let arguments = json!({"command": "sleep 300", "name": "nap", "wait_ms": 0});
        assert!(!session.block_on(tools.call("job_start", arguments, &context)).unwrap().is_error);
        let (job, token) = (session.job("nap").unwrap(), CancellationToken::new());
        job.cancel_on(token.clone());
        token.cancel();
        assert_eq!(job.wait(long()).unwrap().job.status, Status::Killed);
    });
}
