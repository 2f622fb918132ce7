//! A wait's decisions, in simulated time.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jobwarden_core::prompt::{InputMode, Prompt, Reader};
use jobwarden_core::wait::{Facts, Phase, Probe, Probed, Step, Unfinished, Waiter};
use jobwarden_core::{Reason, Wait};
use proptest::option;
use proptest::prelude::*;

static BEGAN: LazyLock<Instant> = LazyLock::new(|| Instant::now() + ms(60_000));

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn at(count: u64) -> Instant {
    *BEGAN + ms(count)
}

fn wait(limit: u64, change: impl FnOnce(&mut Wait)) -> Wait {
    let mut wait = Wait::up_to(ms(limit));
    change(&mut wait);
    wait
}

fn for_pattern(limit: u64) -> Wait {
    wait(limit, |wait| wait.until = Some("ready".into()))
}

fn for_port(limit: u64) -> Wait {
    wait(limit, |wait| wait.until_port = Some(80))
}

/// What a job does, in milliseconds since the wait began.
#[derive(Debug, Clone, Default)]
struct Job {
    writes: Vec<u64>,
    /// It writes a whole line that matches.
    matches: Option<u64>,
    listens: Option<u64>,
    /// It blocks on its stdin. Without this it has none.
    prompts: Option<u64>,
    ends: Option<(u64, Phase)>,
}

/// How a wait went.
#[derive(Debug)]
struct Run {
    reason: Reason,
    took: Duration,
    snapshots: usize,
    port_probes: Vec<Duration>,
}

/// Plays the caller's part. The job is seen only when a step says so.
fn run(wait: &Wait, job: &Job) -> Run {
    let (mut waiter, mut now) = (Waiter::new(wait, at(0)), at(0));
    let writes = || job.writes.iter().copied().chain(job.matches).map(at);
    let mut port_probes = Vec::new();
    for snapshots in 1..10_000 {
        let has_come = |time: Option<u64>| time.is_some_and(|time| at(time) <= now);
        let phase = job.ends.filter(|end| at(end.0) <= now).map_or(Phase::Running, |end| end.1);
        let last_output = writes().filter(|time| *time <= now).max().unwrap_or(at(0) - ms(9000));
        let mut facts = Facts::new(phase, last_output, job.prompts.is_some());
        facts.matched = wait.until.is_some() && has_come(job.matches);
        let sleep = loop {
            match waiter.decide(&facts, now) {
                Step::Return(reason) => {
                    return Run { reason, took: now - at(0), snapshots, port_probes };
                }
                Step::Probe(Probe::Port(_)) => {
                    assert_eq!(facts.listens, Probed::Unasked);
                    port_probes.push(now - at(0));
                    facts.listens = Probed::Answer(has_come(job.listens));
                }
                Step::Probe(Probe::Prompt) => {
                    assert_eq!(facts.new_prompt, Probed::Unasked);
                    let since = job.prompts.map(at).filter(|since| *since <= now);
                    let prompt = since.map(|at| Prompt {
                        is_guess: false,
                        is_blocking: true,
                        silence: now - at,
                    });
                    facts.new_prompt = Probed::Answer(prompt);
                }
                Step::Sleep(sleep) => break sleep,
            }
        };
        assert!(sleep.until > now, "the wait would spin");
        let end = job.ends.map(|end| at(end.0)).filter(|_| sleep.on_end);
        let events = writes().filter(|_| sleep.on_output).chain(end);
        now = events.filter(|time| *time > now).fold(sleep.until, Instant::min);
    }
    panic!("the wait never returned");
}

fn outcome(wait: &Wait, job: &Job) -> (Reason, Duration) {
    let run = run(wait, job);
    (run.reason, run.took)
}

#[test]
fn a_wait_with_nothing_to_poll_sleeps_through_output_until_the_end() {
    let job = Job { writes: vec![1, 2, 3], ends: Some((7000, Phase::Ended)), ..Job::default() };
    let run = run(&Wait::up_to(Duration::MAX), &job);
    assert_eq!((run.reason, run.took, run.snapshots), (Reason::Exit, ms(7000), 2));
}

#[test]
fn conditions_that_are_met_at_once_have_a_fixed_order() {
    let all = wait(0, |wait| {
        wait.until = Some("ready".into());
        wait.until_port = Some(80);
        wait.until_quiet = Some(ms(0));
    });
    let mut facts = Facts::new(Phase::Ended, at(0), true);
    facts.matched = true;
    facts.listens = Probed::Answer(true);
    facts.new_prompt =
        Probed::Answer(Some(Prompt { is_guess: false, is_blocking: true, silence: ms(2000) }));
    let decide = |facts: &Facts| Waiter::new(&all, at(0)).decide(facts, at(0));
    assert_eq!(decide(&facts), Step::Return(Reason::Pattern));
    facts.matched = false;
    assert_eq!(decide(&facts), Step::Return(Reason::Port));
    facts.listens = Probed::Answer(false);
    assert_eq!(decide(&facts), Step::Return(Reason::Exit));
    facts.phase = Phase::Running;
    assert_eq!(decide(&facts), Step::Return(Reason::Input));
    facts.new_prompt = Probed::Answer(None);
    assert_eq!(decide(&facts), Step::Return(Reason::Quiet));
    facts.last_output = at(1);
    assert_eq!(decide(&facts), Step::Return(Reason::Deadline));
}

#[test]
fn a_port_is_polled_ever_less_often_and_once_more_at_the_deadline() {
    let probes = run(&for_port(1000), &Job::default()).port_probes;
    assert_eq!(probes[..3], [ms(0), ms(5), Duration::from_micros(10_625)]);
    assert_eq!(probes.windows(2).map(|pair| pair[1] - pair[0]).max(), Some(ms(80)));
    assert_eq!(probes.last(), Some(&ms(1000)));
}

#[test]
fn a_flood_of_output_does_not_make_probes_more_frequent() {
    let both = wait(1000, |wait| {
        wait.until = Some("ready".into());
        wait.until_port = Some(80);
    });
    let flood = Job { writes: (0..1000).collect(), ..Job::default() };
    assert_eq!(run(&both, &flood).port_probes, run(&both, &Job::default()).port_probes);
}

#[test]
fn the_first_output_after_a_send_brings_a_look_for_the_prompt_but_a_flood_does_not() {
    let looks = |wait: &Wait| {
        let mut waiter = Waiter::new(wait, at(0)).after_send();
        let mut facts = Facts::new(Phase::Running, at(0), true);
        let mut wakes_on_output = Vec::new();
        // Output keeps coming while the clock stands still.
        while waiter.decide(&Facts { new_prompt: Probed::Unasked, ..facts }, at(0))
            == Step::Probe(Probe::Prompt)
        {
            facts.new_prompt = Probed::Answer(None);
            let Step::Sleep(sleep) = waiter.decide(&facts, at(0)) else { panic!("it ended") };
            wakes_on_output.push(sleep.on_output);
        }
        wakes_on_output
    };
    assert_eq!(looks(&Wait::up_to(ms(99))), [true, true, true, true, false]);
    assert_eq!(looks(&for_pattern(99)).len(), 1);
}

#[test]
fn leftovers_of_a_success_are_awaited_only_for_a_pattern_or_a_port() {
    let mut job = Job { matches: Some(30), ends: Some((10, Phase::Lingering)), ..Job::default() };
    assert_eq!(outcome(&for_pattern(99), &job), (Reason::Pattern, ms(30)));
    assert_eq!(outcome(&for_port(99), &job), (Reason::Deadline, ms(99)));
    assert_eq!(outcome(&Wait::up_to(ms(99)), &job), (Reason::Exit, ms(10)));
    job.ends = Some((10, Phase::Ended));
    assert_eq!(outcome(&for_pattern(99), &job), (Reason::Exit, ms(10)));
}

#[test]
fn quiet_counts_from_the_later_of_the_last_output_and_the_start_of_the_wait() {
    let quiet = wait(999, |wait| wait.until_quiet = Some(ms(100)));
    assert_eq!(outcome(&quiet, &Job::default()), (Reason::Quiet, ms(100)));
    let job = Job { writes: vec![90, 180], ..Job::default() };
    assert_eq!(outcome(&quiet, &job), (Reason::Quiet, ms(280)));
}

#[test]
fn a_prompt_ends_a_wait_for_a_pattern_only_if_it_blocks_for_two_seconds() {
    let decide = |wait: &Wait, is_blocking: bool, silence: u64| {
        let mut facts = Facts::new(Phase::Running, at(0), true);
        facts.new_prompt =
            Probed::Answer(Some(Prompt { is_guess: false, is_blocking, silence: ms(silence) }));
        Waiter::new(wait, at(0)).decide(&facts, at(0)) == Step::Return(Reason::Input)
    };
    assert!(decide(&Wait::up_to(ms(9)), false, 0));
    assert!(!decide(&wait(9, |wait| wait.ignore_input = true), true, 2000));
    assert!(decide(&for_pattern(9), true, 2000));
    assert!(!decide(&for_pattern(9), true, 1999));
    assert!(!decide(&for_pattern(9), false, 2000));
}

#[test]
fn an_unfinished_line_is_searched_after_a_silence_and_a_screen_also_at_each_probe() {
    let mut waiter = Waiter::new(&for_pattern(999), at(0));
    let mut facts = Facts::new(Phase::Running, at(0), false);
    facts.has_unsearched = true;
    facts.new_prompt = Probed::Answer(None);
    assert_eq!(waiter.unfinished(&facts, at(0)), Unfinished::Screen);
    assert!(matches!(waiter.decide(&facts, at(0)), Step::Sleep(sleep) if sleep.until == at(50)));
    assert_eq!(waiter.unfinished(&facts, at(4)), Unfinished::Nothing);
    assert_eq!(waiter.unfinished(&facts, at(49)), Unfinished::Screen);
    assert_eq!(waiter.unfinished(&facts, at(50)), Unfinished::ScreenAndLine);
    facts.phase = Phase::Ended;
    assert_eq!(waiter.unfinished(&facts, at(1)), Unfinished::ScreenAndLine);
}

#[test]
fn the_weaker_the_sign_of_a_prompt_the_longer_the_silence_that_it_needs() {
    let blocks = |reader: Reader, is_shown: bool, silence: u64| {
        Prompt::detect(reader, is_shown, ms(silence)).map(|prompt| prompt.is_blocking)
    };
    assert_eq!(blocks(Reader::Absent, true, 9999), None);
    assert_eq!(blocks(Reader::Blocked, false, 0), Some(true));
    for (reader, needed, is_blocking) in [
        (Reader::EventLoop, 60, false),
        (Reader::Unknown(InputMode::Password), 100, true),
        (Reader::Unknown(InputMode::Keys), 100, false),
        (Reader::Unknown(InputMode::Lines), 1000, false),
    ] {
        assert_eq!(blocks(reader, true, needed), Some(is_blocking));
        assert_eq!(blocks(reader, true, needed - 1), None);
        assert_eq!(blocks(reader, false, 9999), None);
    }
}

prop_compose! {
    fn any_wait()(
        limit in 0..5000u64,
        flags in any::<[bool; 3]>(),
        quiet in option::of(0..3000u64),
    ) -> Wait {
        wait(limit, |wait| {
            wait.until = flags[0].then(|| "ready".into());
            wait.until_port = flags[1].then_some(80);
            wait.ignore_input = flags[2];
            wait.until_quiet = quiet.map(ms);
        })
    }
}

prop_compose! {
    fn any_job()(
        writes in prop::collection::vec(0..5000u64, 0..12),
        [matches, listens, prompts] in prop::array::uniform3(option::of(0..5000u64)),
        ends in option::of((0..5000u64, prop_oneof![Just(Phase::Lingering), Just(Phase::Ended)])),
    ) -> Job {
        Job { writes, matches, listens, prompts, ends }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn a_wait_gives_a_true_reason_and_is_late_only_for_what_is_polled(
        wait in any_wait(),
        job in any_job(),
    ) {
        let (reason, took) = outcome(&wait, &job);
        let for_readiness = wait.until.is_some() || wait.until_port.is_some();
        let end = job.ends.filter(|end| end.1 == Phase::Ended || !for_readiness);
        let prompt = job.prompts.map(|since| since + if for_readiness { 2000 } else { 0 });
        let mut writes: Vec<u64> = job.writes.iter().copied().chain(job.matches).collect();
        writes.sort_unstable();
        let quiet = wait.until_quiet.map(|quiet| quiet.as_millis() as u64).map(|quiet| {
            writes.iter().fold(quiet, |due, write| if *write <= due { write + quiet } else { due })
        });
        // Each condition, when it comes true, and how late it may be noticed.
        for (condition, since, lag) in [
            (Reason::Pattern, wait.until.as_ref().and(job.matches), 0),
            (Reason::Port, wait.until_port.and(job.listens), 80),
            (Reason::Exit, end.map(|end| end.0), 0),
            (Reason::Input, prompt.filter(|_| !wait.ignore_input), 80),
            (Reason::Quiet, quiet, 0),
            (Reason::Deadline, Some(wait.limit.as_millis() as u64), 0),
        ] {
            let is_true = since.is_some_and(|since| ms(since) <= took);
            prop_assert!(is_true || reason != condition, "{reason:?} is false");
            prop_assert!(since.is_none_or(|since| took <= ms(since + lag)), "late for {condition:?}");
            if reason == Reason::Deadline && condition != reason {
                prop_assert!(!is_true, "{condition:?} was missed");
            }
        }
    }
}
