//! The job lifecycle, in simulated time.

use std::time::Duration;

use jobwarden_core::lifecycle::{Cause, Effect::*, Event, KILL_PATIENCE, Lifecycle};
use jobwarden_core::lifecycle::{SAVE_PATIENCE, START_PATIENCE};
use jobwarden_core::{Exit, Signal};
use proptest::prelude::*;

const OK: Event = Event::Exited(Some(Exit::Code(0)));
const TERM: Event = Event::Stop(Cause::Kill(None), Signal::Term, None);

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn starting(timeout: Option<Duration>, grace: Duration) -> Lifecycle {
    let mut job = Lifecycle::new(timeout, grace);
    assert_eq!(job.handle(Event::Start, secs(0)), [Spawn]);
    job
}

fn running(timeout: Option<Duration>, grace: Duration) -> Lifecycle {
    let mut job = starting(timeout, grace);
    assert_eq!(job.handle(Event::Spawned, secs(0)), [MakeFiles]);
    job
}

#[test]
fn a_failed_spawn_is_saved_then_announced() {
    let mut job = starting(None, secs(2));
    assert_eq!(job.handle(Event::SpawnFailed("no".into()), secs(0)), [Drain, Save]);
    assert_eq!(job.handle(Event::Saved, secs(0)), [Announce, Finish]);
    assert_eq!((&job.end().unwrap().cause, job.processes()), (&Some(Cause::Fault("no".into())), 0));
}

#[test]
fn a_kill_during_the_spawn_reaches_the_process_that_comes_of_it() {
    let mut job = starting(None, secs(2));
    assert_eq!(job.handle(TERM, secs(0)), [CancelSpawn]);
    assert_eq!(job.handle(Event::Spawned, secs(1)), [MakeFiles, Sweep(Signal::Term)]);
    assert_eq!(job.alarm(), Some(secs(3)));
}

#[test]
fn the_timeout_starts_with_the_process_and_also_bounds_a_spawn_that_stalls() {
    let mut job = starting(Some(secs(5)), secs(2));
    let mut stalled = job.clone();
    job.handle(Event::Spawned, secs(1));
    assert_eq!(job.alarm(), Some(secs(6)));
    assert_eq!(stalled.handle(Event::Tick, secs(5)), [CancelSpawn]);
    assert_eq!(stalled.handle(Event::Tick, secs(5) + START_PATIENCE), [Drain, Save]);
    assert_eq!(stalled.end().unwrap().cause, Some(Cause::Timeout(secs(5))));
}

#[test]
fn an_exit_is_drained_then_saved_then_announced() {
    let mut job = running(None, secs(2));
    assert_eq!(job.handle(OK, secs(1)), [Drain, Watch]);
    assert_eq!(job.handle(Event::Counted(0), secs(1)), [Drain, Save]);
    assert_eq!(job.handle(Event::Saved, secs(1)), [Announce, Finish]);
}

#[test]
fn a_timeout_asks_then_forces_then_gives_up() {
    let mut job = running(Some(secs(3600)), secs(2));
    assert_eq!(job.handle(Event::Tick, secs(3599)), []);
    assert_eq!(job.handle(Event::Tick, secs(3600)), [Sweep(Signal::Term)]);
    assert_eq!(job.handle(Event::Tick, secs(3602)), [Sweep(Signal::Kill)]);
    let late = secs(3602) + KILL_PATIENCE;
    assert_eq!(job.handle(Event::Tick, late), [Drain, Save]);
    assert_eq!(job.handle(Event::Tick, late + SAVE_PATIENCE), [Announce, Finish]);
    assert_eq!(job.end().unwrap().cause, Some(Cause::Timeout(secs(3600))));
    assert_eq!(job.processes(), 1);
}

#[test]
fn leftovers_outlive_the_timeout_and_their_kill_keeps_the_status() {
    let mut job = running(Some(secs(5)), secs(2));
    job.handle(OK, secs(1));
    job.handle(Event::Counted(2), secs(1));
    assert_eq!(job.handle(Event::Saved, secs(1)), [Announce]);
    assert_eq!(job.handle(Event::Tick, secs(9)), []);
    assert_eq!(job.handle(TERM, secs(10)), [Sweep(Signal::Term)]);
    job.handle(Event::Counted(0), secs(10));
    assert_eq!(job.handle(Event::Saved, secs(10)), [Finish]);
    assert_eq!(job.end().unwrap().cause, None);
}

#[test]
fn a_second_kill_can_shorten_the_grace_but_not_lengthen_it() {
    let mut job = running(None, secs(10));
    job.handle(TERM, secs(0));
    job.handle(Event::Stop(Cause::Close, Signal::Term, Some(Duration::MAX)), secs(1));
    assert_eq!(job.alarm(), Some(secs(10)));
    job.handle(Event::Stop(Cause::Close, Signal::Term, Some(secs(1))), secs(1));
    assert_eq!(job.alarm(), Some(secs(2)));
}

fn event() -> impl Strategy<Value = Event> {
    let signal = prop_oneof![Just(Signal::Term), Just(Signal::Kill)];
    prop_oneof![
        (0..3).prop_map(|code| Event::Exited(Some(Exit::Code(code)))),
        (signal, prop::option::of(0..5u64)).prop_map(|(signal, grace)| Event::Stop(
            Cause::Cancel,
            signal,
            grace.map(secs)
        )),
        (0..3u32).prop_map(Event::Counted),
        Just(Event::Saved),
        Just(Event::Start),
        Just(Event::Spawned),
        Just(Event::SpawnFailed(String::new())),
        Just(Event::Tick),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn after_any_history_a_kill_ends_the_job_exactly_once_on_the_clock_alone(
        timeout in prop::option::of(1..9u64),
        head_start in 0..=2_usize,
        history in prop::collection::vec((event(), 0..3u64), 0..24),
    ) {
        let mut job = Lifecycle::new(timeout.map(secs), secs(2));
        let (mut now, mut effects) = (Duration::ZERO, Vec::new());
        let start = [(Event::Start, 0), (Event::Spawned, 0)].into_iter().take(head_start);
        for (event, step) in start.chain(history).chain([(TERM, 0)]) {
            now += secs(step);
            let before = job.end().cloned();
            effects.extend(job.handle(event, now));
            prop_assert!(before.is_none() || before.as_ref() == job.end());
        }
        for _ in 0..3 {
            now = now.max(job.alarm().unwrap_or(now));
            effects.extend(job.handle(Event::Tick, now));
        }
        prop_assert!(job.is_done() && job.end().is_some());
        for once in [Announce, Finish] {
            prop_assert_eq!(effects.iter().filter(|effect| **effect == once).count(), 1);
        }
        prop_assert!(effects.iter().filter(|effect| **effect == Spawn).count() <= 1);
        prop_assert_eq!(effects.last(), Some(&Finish));
        let announced = effects.iter().position(|effect| *effect == Announce).unwrap();
        prop_assert!(effects[..announced].ends_with(&[Drain, Save]));
    }
}
