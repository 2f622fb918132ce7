//! A panic in one actor costs its job, and one in the supervisor leaves nothing behind.

use jobwarden::{ErrorKind, EventKind, Input, JobSpec, Outcome, Reason, Status};

#[cfg(not(target_os = "linux"))]
use self::portable::{Family, escapers};
use crate::host::{MISBEHAVE, open, start, temp, to_the_end};
#[cfg(target_os = "linux")]
use crate::processes::{Family, escapers};

/// Other systems have fewer ways out of a job, and no pidfds.
#[cfg(not(target_os = "linux"))]
mod portable {
    use jobwarden::JobInfo;

    pub use crate::anywhere::family as escapers;
    use crate::anywhere::{await_end, printed_pids};
    use crate::state::state;

    pub struct Family(pub Vec<u32>);

    impl Family {
        pub fn printed_by(job: &JobInfo, count: usize) -> Self {
            Self(printed_pids(job, count))
        }

        pub fn of_escapers(job: &JobInfo) -> Self {
            Self::printed_by(job, 3)
        }

        pub fn living(&self) -> Vec<u32> {
            self.0.iter().copied().filter(|pid| state(*pid).is_some()).collect()
        }

        #[track_caller]
        pub fn assert_gone(&self) {
            assert_eq!(self.living(), [0_u32; 0], "some still run");
        }

        pub fn await_end(&self) {
            await_end(&self.0);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_actors_panic_fails_its_job_keeps_its_log_wakes_its_waiters_and_spares_its_neighbour() {
    let home = temp();
    let (_system, session) = open(&home).await;
    let neighbour =
        JobSpec::argv([MISBEHAVE, "count", "200000", "ask", "", "count", "200000"]).stdin();
    let neighbour = session.start(neighbour).await.unwrap();
    let job = session.start(escapers()).await.unwrap();
    let family = Family::of_escapers(&job.status().await.unwrap());

    let (report, ()) = tokio::join!(job.wait(to_the_end()), async {
        job.status().await.unwrap();
        job.inject_panic();
    });
    let report = report.unwrap();
    assert_eq!((report.job.status, report.reason), (Status::Failed, Some(Reason::Exit)));
    assert!(report.job.detail.as_ref().unwrap().contains("panicked"));
    assert_eq!(report.output().lines().count(), family.0.len());
    family.assert_gone();

    let ended = neighbour.send(Input::text("\n"), to_the_end()).await.unwrap().job;
    assert_eq!(ended.exit_code(), Some(0));
    let written: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    assert!(
        std::fs::read_to_string(ended.log_path).unwrap() == format!("{written}got \n{written}")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_whose_actors_keep_panicking_still_ends_once_and_frees_its_name() {
    let home = temp();
    let (system, session) = open(&home).await;
    let mut events = session.subscribe().await.unwrap();
    let job = session.start(escapers().name("server")).await.unwrap();
    let family = Family::of_escapers(&job.status().await.unwrap());
    while !family.living().is_empty() {
        job.inject_panic();
        job.status().await.unwrap();
    }
    assert_eq!(job.wait(to_the_end()).await.unwrap().job.status, Status::Failed);
    session.run(JobSpec::argv([MISBEHAVE]).name("server"), to_the_end()).await.unwrap();
    system.shutdown().await;

    let mut ends = Vec::new();
    while let Some(event) = events.next().await {
        let event = event.unwrap();
        if let (EventKind::Ended(outcome), true) = (event.kind, event.job.id == job.id()) {
            ends.push(outcome);
        }
    }
    assert_eq!(ends, [Outcome::Error]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_ends_the_leftovers_of_a_job_and_leaves_its_status() {
    let home = temp();
    let (_system, session) = open(&home).await;
    let job = session.start(JobSpec::argv([MISBEHAVE, "detach", "pid sleep"])).await.unwrap();
    let family = Family::printed_by(&job.wait(to_the_end()).await.unwrap().job, 1);
    job.inject_panic();
    family.await_end();
    assert_eq!(job.status().await.unwrap().outcome(), Some(Outcome::Ok));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_supervisors_panic_ends_every_job_answers_every_call_and_frees_the_session() {
    let home = temp();
    let (system, session) = open(&home).await;
    let job = start(&session, escapers()).await;
    let family = Family::of_escapers(&job);
    let (woken, ()) = tokio::join!(session.wait(job.id, to_the_end()), async {
        session.status(job.id).await.unwrap();
        system.inject_panic();
    });
    assert_eq!(woken.unwrap().reason, Some(Reason::Exit));
    assert_eq!(session.start("true").await.unwrap_err().kind, ErrorKind::NotRunning);
    system.shutdown().await;
    family.assert_gone();

    let (_system, session) = open(&home).await;
    let report = session.wait(job.id, to_the_end().peek()).await.unwrap();
    assert_eq!(report.job.status, Status::Killed);
    let log = std::fs::read_to_string(report.job.log_path).unwrap();
    assert_eq!(log.lines().count(), family.0.len());
}
