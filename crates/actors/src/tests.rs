//! The actors on fake processes and a disk that can stall, in simulated time.
//!
//! The clock stands still while a pool thread works, and jumps to the next timer when all is idle.

use std::sync::Arc;
use std::time::Duration;

use jobwarden_core::lifecycle::{KILL_PATIENCE, SAVE_PATIENCE, START_PATIENCE};
use jobwarden_core::schedule::IDLE_AFTER;
use jobwarden_core::{
    Cursor, DEFAULT_GRACE, ErrorKind, Input, JobId, JobSpec, Kill, List, Read, Reason, Signal,
    Status, Wait,
};
use jobwarden_process::fake::FakePlatform;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::disk::Work;
use crate::engine::Engine;
use crate::{Config, JobSystem, Session};

const FIRST: JobId = JobId::new(1);

struct Simulation {
    system: JobSystem,
    session: Session,
    platform: Arc<FakePlatform>,
    stalled: watch::Sender<Vec<Work>>,
    began: Instant,
    _home: tempfile::TempDir,
}

impl Simulation {
    async fn new() -> Self {
        let (home, platform) = (tempfile::tempdir().unwrap(), Arc::<FakePlatform>::default());
        let config = Config { max_heavy: Some(1), ..Config::at(home.path()) };
        let engine = Engine::open(config, platform.clone()).unwrap();
        let stalled = engine.disk.stalled.clone();
        let system = JobSystem::with_engine(engine).await.unwrap();
        let session = system.session("test").await.unwrap();
        Self { system, session, platform, stalled, began: Instant::now(), _home: home }
    }

    fn stall(&self, work: &[Work]) {
        self.stalled.send_replace(work.to_vec());
    }

    /// The clock has steps of a millisecond, and each timer rounds up to the next.
    #[track_caller]
    fn assert_time(&self, expected: Duration) {
        let now = self.began.elapsed();
        assert!((expected..expected + ms(50)).contains(&now), "it is {now:?}, not {expected:?}");
    }
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[tokio::test(start_paused = true)]
async fn a_timeout_of_an_hour_asks_waits_out_the_grace_and_forces() {
    let sim = Simulation::new().await;
    let hour = Duration::from_secs(3600);
    let job = sim.session.start(JobSpec::shell("x").timeout(hour)).await.unwrap();
    let process = sim.platform.process(0).await;
    process.ignore(Signal::Term);
    let report = job.wait(Wait::up_to(2 * hour)).await.unwrap();
    assert_eq!((report.job.status, report.job.signal()), (Status::TimedOut, Some(Signal::Kill)));
    assert_eq!(process.signals(), [Signal::Term, Signal::Kill]);
    sim.assert_time(hour + DEFAULT_GRACE);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_survives_kill_is_named_and_the_call_returns() {
    let sim = Simulation::new().await;
    let job = sim.session.start("x").await.unwrap();
    sim.platform.process(0).await.ignore(Signal::Kill);
    let job = job.kill(Kill::default().signal(Signal::Kill)).await.unwrap().job;
    assert_eq!(job.leftover, 1);
    assert!(job.detail.unwrap().ends_with(&format!(": {}", job.pid.unwrap())));
    sim.assert_time(KILL_PATIENCE);
}

#[tokio::test(start_paused = true)]
async fn leftovers_are_counted_at_the_exit_and_ended_with_the_session() {
    let sim = Simulation::new().await;
    let job = sim.session.start("x").await.unwrap();
    let process = sim.platform.process(0).await;
    process.set_leftovers(2);
    process.write("last words\n");
    process.exit(3);
    let report = job.wait(Wait::secs(60)).await.unwrap();
    assert_eq!((report.output(), report.job.leftover), ("last words\n", 2));
    sim.system.shutdown().await;
    assert_eq!((process.alive(), job.status().await.unwrap().exit_code()), (0, Some(3)));
}

#[tokio::test(start_paused = true)]
async fn a_port_and_a_prompt_end_a_wait() {
    let sim = Simulation::new().await;
    let job = sim.session.start(JobSpec::shell("x").stdin()).await.unwrap();
    let process = sim.platform.process(0).await;
    let (report, ()) = tokio::join!(job.wait(Wait::secs(600).until_port(80)), async {
        sleep(ms(5000)).await;
        process.listen(80);
    });
    assert_eq!(report.unwrap().reason, Some(Reason::Port));
    process.block_on_input();
    assert_eq!(job.wait(Wait::secs(600)).await.unwrap().reason, Some(Reason::Input));
}

#[tokio::test(start_paused = true)]
async fn a_heavy_job_gives_up_its_place_when_it_is_idle_or_listens_with_nobody_waiting() {
    let sim = Simulation::new().await;
    let idle = sim.session.start(JobSpec::shell("x").heavy()).await.unwrap();
    let server = JobSpec::shell("y").heavy();
    sim.session.run(server, Wait::secs(0).until_port(80)).await.unwrap();
    sim.session.start(JobSpec::shell("z").heavy()).await.unwrap();
    sleep(IDLE_AFTER - ms(1000)).await;
    assert_eq!((sim.platform.started(), idle.status().await.unwrap().holds_place), (1, true));
    sleep(ms(2000)).await;
    assert_eq!((sim.platform.started(), idle.status().await.unwrap().holds_place), (2, false));
    sim.platform.process(1).await.listen(80);
    sleep(ms(2000)).await;
    assert_eq!(sim.platform.started(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_queued_job_is_quiet_only_once_it_has_started() {
    let sim = Simulation::new().await;
    let first = sim.session.start(JobSpec::shell("y").heavy().timeout(ms(5000))).await.unwrap();
    let second = sim.session.start(JobSpec::shell("z").heavy()).await.unwrap();
    let report = second.wait(Wait::secs(600).until_quiet(Duration::ZERO)).await.unwrap();
    assert_eq!((report.reason, report.job.status), (Some(Reason::Quiet), Status::Running));
    assert_eq!(first.status().await.unwrap().status, Status::TimedOut);
    sim.assert_time(ms(5000));
}

#[tokio::test(start_paused = true)]
async fn a_send_delivers_its_signal_and_its_text() {
    let sim = Simulation::new().await;
    let job = sim.session.start(JobSpec::shell("x").stdin()).await.unwrap();
    let process = sim.platform.process(0).await;
    process.ignore(Signal::Hup);
    let report = job.send(Input::text("hi").signal(Signal::Hup), Wait::secs(0)).await.unwrap();
    assert_eq!((report.job.status, report.sent), (Status::Running, None));
    assert_eq!((process.signals(), process.input()), (vec![Signal::Hup], b"hi".to_vec()));
}

#[tokio::test(start_paused = true)]
async fn a_repaint_during_a_flood_shows_all_output_before_its_cursor() {
    let sim = Simulation::new().await;
    let job = sim.session.start(JobSpec::shell("x").pty(Default::default())).await.unwrap();
    let flood = "\x1b[2J".repeat(2_000) + "last";
    sim.platform.process(0).await.write(flood.clone());
    let sequences = loop {
        let (sequences, cursor) = job.repaint().await.unwrap();
        if cursor.offset() == flood.len() as u64 {
            break sequences;
        }
    };
    assert!(String::from_utf8_lossy(&sequences).contains("last"));
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_spawn_stalls_is_running_without_a_pid_and_then_gets_one() {
    let sim = Simulation::new().await;
    sim.stall(&[Work::Spawn]);
    let start = sim.session.run(JobSpec::shell("x").name("web"), Wait::up_to(ms(500)));
    let (report, seen_meanwhile) = tokio::join!(start, async {
        sleep(ms(10)).await;
        sim.session.status("web").await.unwrap()
    });
    sim.assert_time(START_PATIENCE);
    for job in [report.unwrap().job, seen_meanwhile] {
        assert_eq!((job.status, job.pid), (Status::Running, None));
    }
    sim.stall(&[]);
    sim.platform.process(0).await.exit(0);
    let job = sim.session.wait("web", Wait::secs(60)).await.unwrap().job;
    assert_eq!((job.exit_code(), job.pid.is_some()), (Some(0), true));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_killed_before_its_spawn_never_runs() {
    let sim = Simulation::new().await;
    sim.stall(&[Work::Spawn]);
    let (started, killed) = tokio::join!(sim.session.run("x", Wait::secs(60)), async {
        sleep(ms(10)).await;
        sim.session.kill(FIRST, Kill::default()).await
    });
    sim.assert_time(ms(10));
    for job in [started.unwrap().job, killed.unwrap().job] {
        assert_eq!((job.status, job.pid, job.leftover), (Status::Killed, None, 0));
    }
    sim.stall(&[]);
    sim.system.shutdown().await;
    assert_eq!(sim.platform.started(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_spawn_that_fails_after_its_start_has_answered_is_news() {
    let sim = Simulation::new().await;
    sim.stall(&[Work::Spawn]);
    sim.session.start("x").await.unwrap();
    sim.platform.fail_next(ErrorKind::SpawnFailed.error("no such program"));
    sim.stall(&[]);
    let job = sim.session.wait_next(Wait::secs(60)).await.unwrap().job;
    assert_eq!((job.status, job.detail.as_deref()), (Status::Failed, Some("no such program")));
}

#[tokio::test(start_paused = true)]
async fn a_start_that_gets_no_id_fails_frees_its_name_and_never_runs() {
    let sim = Simulation::new().await;
    let spec = || JobSpec::shell("x").name("web");
    sim.stall(&[Work::Enroll]);
    assert_eq!(sim.session.start(spec()).await.unwrap_err().kind, ErrorKind::Storage);
    sim.assert_time(START_PATIENCE);
    sim.stall(&[]);
    sim.session.start(spec()).await.unwrap();
    sleep(ms(60_000)).await;
    assert_eq!(sim.platform.started(), 1);
    assert_eq!(sim.session.list(List::history(None, 10)).await.unwrap().jobs.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_files_stall_answers_on_time_times_out_and_is_saved_later() {
    let sim = Simulation::new().await;
    sim.stall(&[Work::Save]);
    let spec = JobSpec::shell("x").timeout(ms(1000));
    let job = sim.session.run(spec, Wait::up_to(ms(500))).await.unwrap().job;
    sim.assert_time(ms(500));
    let process = sim.platform.process(0).await;
    process.write("kept\n");

    let ended = sim.session.wait(job.id, Wait::secs(60)).await.unwrap();
    assert_eq!((ended.job.status, ended.output()), (Status::TimedOut, "kept\n"));
    assert_eq!(process.alive(), 0);
    sim.assert_time(ms(1000) + SAVE_PATIENCE);

    assert!(!job.log_path.exists());
    sim.stall(&[]);
    sleep(ms(1000)).await;
    sim.session.close().await.unwrap();
    let history = sim.system.history("test").await.unwrap();
    let stored = history.read(job.id, Read::tail(1)).await.unwrap();
    assert_eq!((stored.job.status, stored.output()), (Status::TimedOut, "kept\n"));
}

#[tokio::test(start_paused = true)]
async fn an_ended_job_does_not_keep_in_memory_what_a_slow_disk_took_in_one_write() {
    let sim = Simulation::new().await;
    sim.stall(&[Work::Save]);
    let job = sim.session.run("x", Wait::up_to(ms(500))).await.unwrap().job;
    let process = sim.platform.process(0).await;
    process.write("line\n".repeat(40_000));
    process.exit(0);
    sim.session.wait(job.id, Wait::secs(60)).await.unwrap();
    sim.stall(&[]);
    sleep(ms(1000)).await;

    std::fs::remove_file(&job.log_path).unwrap();
    let gone = sim.session.read(job.id, Read::page(Cursor::START)).await.unwrap();
    assert_eq!((gone.output().len(), gone.text.skipped), (0, 200_000));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_disk_holds_up_a_shutdown_only_briefly() {
    let sim = Simulation::new().await;
    sim.session.start("x").await.unwrap();
    sim.stall(&[Work::Save]);
    sim.system.shutdown().await;
    assert_eq!(sim.platform.process(0).await.signals(), [Signal::Term]);
    sim.assert_time(SAVE_PATIENCE);
}
