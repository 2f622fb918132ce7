//! A job that itself runs jobwarden.

use jobwarden::{Input, JobInfo, Kill, Signal};
use serde_json::{Value, json};

use crate::host::{Host, at_once, open, temp, to_the_end};
use crate::processes::{Family, escapers, script};

/// Starts a host as a job of `outer`, and has it start the escapers.
fn nest(outer: &mut Host, home: &std::path::Path) -> (JobInfo, Family) {
    let job =
        outer.run(script("$M host .").cwd(home).stdin(), to_the_end().until("Ok")).unwrap().job;
    let request = format!("{}\n", json!(["run", [escapers(), at_once()]]));
    let answered = to_the_end().until(r#""finished":.*\}\}$"#).max_bytes(1 << 20);
    let answer: Value =
        serde_json::from_str(outer.send(job.id, Input::text(request), answered).output()).unwrap();
    let inner = serde_json::from_value(answer["Ok"]["job"].clone()).unwrap();
    (job, Family::of_escapers(&inner))
}

#[test]
fn ending_an_outer_job_or_its_host_ends_the_daemons_of_an_inner_host() {
    let homes = [temp(), temp(), temp()];
    let mut outer = Host::at(&homes[0]);
    let (job, killed) = nest(&mut outer, homes[1].path());
    let (_, swept) = nest(&mut outer, homes[2].path());
    outer.kill(job.id);
    killed.await_end();
    swept.assert_whole();
    outer.die_of(rustix::process::Signal::KILL);
    swept.await_end();
}

#[cfg(feature = "cli")]
#[tokio::test(flavor = "multi_thread")]
async fn kill_takes_a_nested_run_with_its_daemon() {
    let homes = [temp(), temp()];
    let (_system, session) = open(&homes[0]).await;
    let spec = script(r#""$J" --home . run '(env -i $M setsid pid sleep &); $M sleep'"#);
    let spec = spec.env("J", env!("CARGO_BIN_EXE_jobwarden")).cwd(&homes[1]);
    let job = session.run(spec, at_once()).await.unwrap().job;
    let daemon = Family::printed_by(&job, 1);
    session.kill(job.id, Kill::default().signal(Signal::Kill)).await.unwrap();
    daemon.await_end();
}

#[cfg(feature = "cli")]
#[test]
fn a_detached_session_started_from_a_job_outlives_that_job_and_its_host() {
    let program = env!("CARGO_BIN_EXE_jobwarden");
    let homes = [temp(), temp(), temp()];
    let mut host = Host::at(&homes[0]);
    let [(job, after_kill), (_, after_death)] = [&homes[1], &homes[2]].map(|home| {
        let spec = script(
            r#""$J" --home . start --until '\d' '$M pid sleep' >/dev/null 2>&1
            "$J" --home . logs j1; $M sleep"#,
        );
        let job = host.start(spec.env("J", program).env("JOBWARDEN_IDLE", "1s").cwd(home));
        (job.id, Family::printed_by(&job, 1))
    });
    assert_eq!(host.kill(job).job.leftover, 0);
    let watchdog = host.watchdog();
    host.die_of(rustix::process::Signal::KILL);
    watchdog.await_end();
    for (home, detached) in [(&homes[1], after_kill), (&homes[2], after_death)] {
        detached.assert_whole();
        let mut stop = std::process::Command::new(program);
        assert!(
            stop.args(["--home", ".", "stop"]).current_dir(home).output().unwrap().status.success()
        );
        detached.assert_gone();
    }
}
