//! The scheduler against a model of a supervisor, under any order of events.

use std::collections::BTreeMap;
use std::time::Duration;

use jobwarden_core::schedule::{Dependency, Effect, Ending, Plan, Scheduler};
use jobwarden_core::{JobId, Queue};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const MAX_JOBS: usize = 4;

#[derive(Debug, Clone)]
enum Step {
    Add {
        name: Option<u8>,
        after: Vec<(Index, bool)>,
        queue: Option<u32>,
        condition: bool,
        restarts: u32,
    },
    Exit(Index, bool),
    Ready(Index),
    Gone(Index),
    Kill(Index),
    /// The disk gives a restart its id.
    Enroll,
    Sleep(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Queued,
    Running,
    Ended(Ending),
    Gone(Ending),
}

#[derive(Debug)]
struct Job {
    plan: Plan,
    state: State,
    has_run: bool,
    is_stopped: bool,
    is_ready: bool,
    is_polled: bool,
    successor: Option<JobId>,
}

#[derive(Default)]
struct Model {
    scheduler: Scheduler,
    jobs: BTreeMap<JobId, Job>,
    restarting: Vec<JobId>,
    now: Duration,
}

impl Model {
    fn ids(&self, holds: impl Fn(&Job) -> bool) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, job)| holds(job)).map(|(id, _)| *id).collect()
    }

    fn pick(&self, index: Index, holds: impl Fn(&Job) -> bool) -> Option<JobId> {
        Some(self.ids(holds)).filter(|ids| !ids.is_empty()).map(|ids| *index.get(&ids))
    }

    fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).unwrap()
    }

    fn add(&mut self, plan: Plan) -> JobId {
        let id = JobId::new(self.jobs.len() as u64 + 1);
        self.scheduler.add(id, plan.clone(), self.now);
        let (has_run, is_stopped, is_ready, is_polled, successor) = Default::default();
        let state = State::Queued;
        self.jobs
            .insert(id, Job { plan, state, has_run, is_stopped, is_ready, is_polled, successor });
        id
    }

    fn end(&mut self, id: JobId, ending: Ending) {
        let was = std::mem::replace(&mut self.job(id).state, State::Ended(ending));
        assert!(matches!(was, State::Queued | State::Running), "{id} ends twice");
        self.scheduler.ended(id, ending);
    }

    fn stop(&mut self, id: JobId) {
        self.job(id).is_stopped = true;
        if self.jobs[&id].state == State::Queued {
            self.end(id, Ending::Other);
        }
    }

    fn step(&mut self, step: Step) {
        let is_running = |job: &Job| job.state == State::Running;
        match step {
            Step::Add { name, after, queue, condition, restarts } => {
                let after = after.into_iter().filter_map(|(index, by_name)| {
                    Some(Dependency {
                        job: self.pick(index, |_| true)?,
                        by_name,
                        has_succeeded: false,
                    })
                });
                self.add(Plan {
                    name: name.map(|name| name.to_string()),
                    replace: name.is_some(),
                    after: after.collect(),
                    queue: queue.map(|width| Queue::new(width.to_string()).parallel(width)),
                    has_condition: condition,
                    restarts_left: restarts,
                    ..Plan::default()
                });
            }
            Step::Exit(index, succeeded) => {
                let Some(id) = self.pick(index, is_running) else { return };
                let by_itself = if succeeded { Ending::Succeeded } else { Ending::Failed };
                self.end(id, if self.jobs[&id].is_stopped { Ending::Other } else { by_itself });
            }
            Step::Ready(index) => {
                let Some(id) = self.pick(index, |job| is_running(job) && job.plan.has_condition)
                else {
                    return;
                };
                self.job(id).is_ready = true;
                self.scheduler.ready(id);
            }
            Step::Gone(index) => {
                let Some(id) = self.pick(index, |job| matches!(job.state, State::Ended(_))) else {
                    return;
                };
                let State::Ended(ending) = self.jobs[&id].state else { unreachable!() };
                self.job(id).state = State::Gone(ending);
                self.scheduler.gone(id);
            }
            Step::Kill(index) => {
                let Some(id) = self.pick(index, |_| true) else { return };
                self.scheduler.stop(id);
                self.stop(id);
            }
            Step::Enroll => {
                let Some(previous) = self.restarting.pop() else { return };
                let mut plan = self.jobs[&previous].plan.clone();
                plan.restarts += 1;
                plan.restarts_left -= 1;
                let id = self.add(Plan {
                    previous: Some(previous),
                    replace: false,
                    after: vec![],
                    ..plan
                });
                self.job(previous).successor.get_or_insert(id);
            }
            Step::Sleep(ms) => self.now += Duration::from_millis(ms),
        }
    }

    fn with_processes(&self) -> Vec<JobId> {
        self.ids(|job| job.has_run && !matches!(job.state, State::Gone(_)))
    }

    fn settle(&mut self) {
        loop {
            let effects = self.scheduler.poll(self.now, MAX_JOBS - self.with_processes().len());
            if effects.is_empty() {
                return;
            }
            for effect in effects {
                match effect {
                    Effect::Start(id) => self.start(id),
                    Effect::Fail { job, dependency } => {
                        use {Ending::*, State::*};
                        let state = self.jobs[&dependency].state;
                        assert!(matches!(state, Ended(Failed | Other) | Gone(Failed | Other)));
                        assert!(!self.jobs[&job].has_run);
                        self.stop(job);
                    }
                    Effect::Replace { job, by } => {
                        self.job(job).successor = Some(by);
                        self.stop(job);
                    }
                    Effect::Cancel(job) => self.stop(job),
                    Effect::Restart(id) => self.restarting.push(id),
                    Effect::Poll { job, is_wanted } => self.job(job).is_polled = is_wanted,
                }
            }
        }
    }

    /// Whether this job, or by name a later run of it, has been ready or has exited with 0.
    fn was_met(&self, id: JobId, by_name: bool) -> bool {
        let job = &self.jobs[&id];
        let is_later_run = |(other, it): &(&JobId, &Job)| {
            **other != id
                && ((it.plan.name.is_some() && it.plan.name == job.plan.name)
                    || job.successor == Some(**other))
        };
        let is_met = |job: &Job| {
            job.is_ready
                || matches!(
                    job.state,
                    State::Ended(Ending::Succeeded) | State::Gone(Ending::Succeeded)
                )
        };
        is_met(job)
            || (by_name
                && self
                    .jobs
                    .iter()
                    .filter(is_later_run)
                    .any(|(other, it)| is_met(it) || (*other > id && self.was_met(*other, true))))
    }

    fn start(&mut self, id: JobId) {
        let Job { plan, state, .. } = &self.jobs[&id];
        assert_eq!(*state, State::Queued, "{id} starts though it was stopped, or starts twice");
        for Dependency { job, by_name, .. } in &plan.after {
            assert!(self.was_met(*job, *by_name), "{id} starts before {job}");
        }
        if let Some(queue) = &plan.queue {
            let running = self.ids(|it| it.state == State::Running && it.plan.queue == plan.queue);
            assert!(running.len() < queue.parallel.unwrap() as usize, "{id} overfills its queue");
        }
        for other in self.with_processes() {
            let is_namesake = plan.name.is_some() && self.jobs[&other].plan.name == plan.name;
            assert!(!is_namesake && plan.previous != Some(other), "{id} starts beside {other}");
        }
        assert!(self.with_processes().len() < MAX_JOBS);
        self.job(id).state = State::Running;
        self.job(id).has_run = true;
    }
}

fn step() -> impl Strategy<Value = Step> {
    use proptest::option::weighted;
    let after = prop::collection::vec(any::<(Index, bool)>(), 0..3);
    let add = (weighted(0.5, 0..2_u8), after, weighted(0.5, 1..3_u32), any::<bool>(), 0..3_u32);
    prop_oneof![
        5 => add.prop_map(|(name, after, queue, condition, restarts)| Step::Add { name, after, queue, condition, restarts }),
        4 => any::<(Index, bool)>().prop_map(|(index, succeeded)| Step::Exit(index, succeeded)),
        2 => any::<Index>().prop_map(Step::Ready),
        4 => any::<Index>().prop_map(Step::Gone),
        1 => any::<Index>().prop_map(Step::Kill),
        2 => Just(Step::Enroll),
        2 => (0..600_u64).prop_map(Step::Sleep),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_job_starts_out_of_turn_and_every_job_ends_once(
        steps in prop::collection::vec(step(), 0..50),
        (index, succeeds) in any::<(Index, bool)>(),
    ) {
        let mut model = Model::default();
        let ending = [Step::Exit(index, succeeds), Step::Gone(index), Step::Enroll, Step::Sleep(30_000)];
        let count = steps.len();
        for step in steps.into_iter().chain(ending.into_iter().cycle().take(4 * (3 * count + 4))) {
            model.step(step);
            model.settle();
        }
        let unfinished = model.ids(|job| job.is_polled || !matches!(job.state, State::Gone(_)));
        prop_assert_eq!(unfinished, []);
        prop_assert_eq!(model.scheduler.alarm(), None);
    }
}

#[test]
fn the_pause_before_a_restart_doubles_up_to_half_a_minute() {
    let mut model = Model::default();
    let mut id = model.add(Plan { restarts_left: 9, ..Plan::default() });
    let mut pauses = Vec::new();
    for _ in 0..9 {
        model.settle();
        model.end(id, Ending::Failed);
        model.job(id).state = State::Gone(Ending::Failed);
        model.scheduler.gone(id);
        model.settle();
        model.step(Step::Enroll);
        id = JobId::new(id.number() + 1);
        let until = model.scheduler.alarm().unwrap();
        pauses.push((until - std::mem::replace(&mut model.now, until)).as_millis());
    }
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
}
