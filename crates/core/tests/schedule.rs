//! The scheduler against a model of a supervisor, under any order of events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jobwarden_core::schedule::{Dependency, Effect, Ending, IDLE_AFTER, Plan, Scheduler};
use jobwarden_core::{JobId, Queue};
use proptest::prelude::*;
use proptest::sample::Index;

const MAX_JOBS: usize = 4;

#[derive(Debug, Clone)]
enum Step {
    Add {
        name: Option<u8>,
        after: Vec<(Index, bool)>,
        queue: Option<u32>,
        /// With whether it has a probe.
        condition: Option<bool>,
        restarts: u32,
        is_heavy: bool,
    },
    Exit(Index, bool),
    Ready(Index),
    Gone(Index),
    Lapse(Index),
    /// The actor of a job that is gone gives its probe up.
    Retire(Index),
    Kill(Vec<Index>),
    /// The disk gives a restart its id.
    Enroll,
    Sleep(u64),
    /// The home's one heavy place goes to the next in line, if it is free.
    Place,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Queued,
    Running,
    Ended(Ending),
    Gone(Ending),
}

#[derive(Debug, Default)]
struct Job {
    plan: Plan,
    state: State,
    has_run: bool,
    is_stopped: bool,
    was_ready: bool,
    is_ready: bool,
    is_retired: bool,
    /// The scheduler has asked for a check, and has no answer yet.
    is_checked: bool,
    awaits_turn: bool,
    is_polled: bool,
    successor: Option<JobId>,
}

impl Job {
    /// It has exited with 0 and left nothing, and its probe goes on.
    fn is_probed_alone(&self) -> bool {
        self.state == State::Gone(Ending::Succeeded)
            && self.plan.has_probe
            && !self.is_ready
            && !self.is_retired
    }
}

#[derive(Default)]
struct Model {
    scheduler: Scheduler,
    jobs: BTreeMap<JobId, Job>,
    restarting: Vec<(JobId, u32)>,
    /// The jobs that wait for the heavy place, and the one that holds it.
    line: Vec<JobId>,
    holder: Option<JobId>,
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
        self.jobs.insert(id, Job { plan, ..Job::default() });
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

    fn kill(&mut self, jobs: &[JobId]) {
        for id in self.scheduler.stop(jobs) {
            self.job(id).awaits_turn = self.scheduler.awaits_turn(id);
            if !self.jobs[&id].awaits_turn {
                self.stop(id);
            }
        }
    }

    fn ready(&mut self, id: JobId) {
        let job = self.job(id);
        (job.was_ready, job.is_ready, job.is_checked) = (true, true, false);
        self.scheduler.ready(id, self.jobs[&id].plan.has_probe, self.now);
    }

    fn leave(&mut self, id: JobId, ending: Ending) {
        self.end(id, ending);
        self.job(id).state = State::Gone(ending);
        self.scheduler.gone(id);
        self.settle();
    }

    fn step(&mut self, step: Step) {
        let is_running = |job: &Job| job.state == State::Running;
        match step {
            Step::Add { name, after, queue, condition, restarts, is_heavy } => {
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
                    has_condition: condition.is_some(),
                    has_probe: condition == Some(true),
                    restarts_left: restarts,
                    is_heavy,
                    ..Plan::default()
                });
            }
            Step::Exit(index, succeeded) => {
                let Some(id) = self.pick(index, is_running) else { return };
                let by_itself = if succeeded { Ending::Succeeded } else { Ending::Failed };
                self.end(id, if self.jobs[&id].is_stopped { Ending::Other } else { by_itself });
            }
            Step::Ready(index) => {
                let may_be = |job: &Job| {
                    (is_running(job) && job.plan.has_condition) || job.is_probed_alone()
                };
                self.pick(index, may_be).into_iter().for_each(|id| self.ready(id));
            }
            Step::Lapse(index) => {
                let may_lapse = |job: &Job| is_running(job) && job.plan.has_probe && job.is_ready;
                let Some(id) = self.pick(index, may_lapse) else { return };
                (self.job(id).is_ready, self.job(id).is_checked) = (false, false);
                self.scheduler.lapsed(id);
            }
            Step::Retire(index) => {
                let Some(id) = self.pick(index, Job::is_probed_alone) else { return };
                self.job(id).is_retired = true;
                self.scheduler.retired(id);
            }
            Step::Gone(index) => {
                let Some(id) = self.pick(index, |job| matches!(job.state, State::Ended(_))) else {
                    return;
                };
                let State::Ended(ending) = self.jobs[&id].state else { unreachable!() };
                self.job(id).state = State::Gone(ending);
                self.scheduler.gone(id);
            }
            Step::Kill(indices) => {
                let jobs: Vec<_> =
                    indices.iter().filter_map(|it| self.pick(*it, |_| true)).collect();
                self.kill(&jobs);
                self.settle();
                for id in self.ids(is_running) {
                    let (job, mut run) = (&self.jobs[&id], id);
                    while !jobs.contains(&run)
                        && let Some(previous) = self.jobs[&run].plan.previous
                    {
                        run = previous;
                    }
                    assert!(
                        !jobs.contains(&run) || job.is_stopped || job.awaits_turn,
                        "{id} outlives a kill of {run}"
                    );
                }
            }
            Step::Enroll => {
                let Some((previous, restarts)) = self.restarting.pop() else { return };
                let mut plan = self.jobs[&previous].plan.clone();
                plan.restarts_left = plan.restarts_left + plan.restarts - restarts;
                plan.restarts = restarts;
                let id = self.add(Plan {
                    previous: Some(previous),
                    replace: false,
                    after: vec![],
                    ..plan
                });
                self.job(previous).successor.get_or_insert(id);
            }
            Step::Place if self.holder.is_none() && !self.line.is_empty() => {
                self.holder = Some(self.line.remove(0));
                assert!(self.scheduler.placed(self.holder.unwrap(), self.now));
            }
            Step::Place => {}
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
                let holder = self.holder.map(|id| &self.jobs[&id]);
                let is_due = |job: &Job| matches!(job.state, State::Queued | State::Running);
                assert!(holder.is_none_or(|job| is_due(job) && !job.was_ready));
                return;
            }
            for effect in effects {
                match effect {
                    Effect::Start(id) => self.start(id),
                    Effect::Fail { job, dependency } => {
                        use {Ending::*, State::*};
                        let state = self.jobs[&dependency].state;
                        let has_failed =
                            matches!(state, Ended(Failed | Other) | Gone(Failed | Other));
                        let other = &self.jobs[&dependency];
                        let is_ended_service =
                            other.plan.has_condition && (other.is_stopped || other.awaits_turn);
                        assert!(has_failed || other.is_retired || is_ended_service);
                        assert!(!self.jobs[&job].has_run);
                        self.stop(job);
                    }
                    Effect::Replace { job, by } => {
                        self.job(job).successor = Some(by);
                        self.stop(job);
                    }
                    Effect::Cancel(job) => self.stop(job),
                    Effect::Stop(job) => self.stop(job),
                    Effect::AskForPlace(job) => {
                        self.assert_dependencies_were_met(job);
                        assert!(self.jobs[&job].plan.is_heavy && !self.line.contains(&job));
                        self.line.push(job);
                    }
                    Effect::LeavePlace(job) => {
                        self.line.retain(|other| *other != job);
                        self.holder.take_if(|holder| *holder == job);
                    }
                    Effect::Check(job) => self.job(job).is_checked = true,
                    Effect::Restart { job, restarts } => self.restarting.push((job, restarts)),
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
            let has_succeeded = matches!(
                job.state,
                State::Ended(Ending::Succeeded) | State::Gone(Ending::Succeeded)
            );
            job.was_ready || (has_succeeded && !job.plan.has_probe)
        };
        is_met(job)
            || (by_name
                && self
                    .jobs
                    .iter()
                    .filter(is_later_run)
                    .any(|(other, it)| is_met(it) || (*other > id && self.was_met(*other, true))))
    }

    fn assert_dependencies_were_met(&self, id: JobId) {
        for Dependency { job, by_name, .. } in &self.jobs[&id].plan.after {
            assert!(self.was_met(*job, *by_name), "{id} goes on before {job}");
        }
    }

    fn start(&mut self, id: JobId) {
        let Job { plan, state, .. } = &self.jobs[&id];
        assert_eq!(*state, State::Queued, "{id} starts though it was stopped, or starts twice");
        self.assert_dependencies_were_met(id);
        assert!(!plan.is_heavy || self.holder == Some(id), "{id} starts without a place");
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
    let add = (
        weighted(0.5, 0..2_u8),
        after,
        weighted(0.5, 1..3_u32),
        any::<Option<bool>>(),
        0..3_u32,
        prop::bool::weighted(0.3),
    );
    prop_oneof![
        5 => add.prop_map(|(name, after, queue, condition, restarts, is_heavy)| Step::Add { name, after, queue, condition, restarts, is_heavy }),
        4 => any::<(Index, bool)>().prop_map(|(index, succeeded)| Step::Exit(index, succeeded)),
        2 => any::<Index>().prop_map(Step::Ready),
        4 => any::<Index>().prop_map(Step::Gone),
        1 => any::<Index>().prop_map(Step::Lapse),
        1 => any::<Index>().prop_map(Step::Retire),
        1 => prop::collection::vec(any::<Index>(), 1..5).prop_map(Step::Kill),
        2 => Just(Step::Enroll),
        3 => Just(Step::Place),
        2 => prop_oneof![0..600_u64, Just(10_000)].prop_map(Step::Sleep),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn no_job_starts_out_of_turn_and_every_job_ends_once(
        steps in prop::collection::vec(step(), 0..50),
        (index, succeeds) in any::<(Index, bool)>(),
    ) {
        let mut model = Model::default();
        let ending = [Step::Place, Step::Exit(index, succeeds), Step::Gone(index), Step::Retire(index), Step::Enroll, Step::Sleep(30_000)];
        let count = steps.len();
        for step in steps.into_iter().chain(ending.into_iter().cycle().take(6 * (3 * count + 4))) {
            model.step(step);
            model.settle();
        }
        let unfinished = model.ids(|job| job.is_polled || !matches!(job.state, State::Gone(_)));
        prop_assert_eq!(unfinished, []);
        prop_assert_eq!(model.scheduler.alarm(), None);
        prop_assert_eq!((model.holder, model.line), (None, vec![]));
    }

    #[test]
    fn a_place_is_kept_until_half_a_minute_has_passed_without_work(
        samples in prop::collection::vec((1..25_000_u64, any::<Option<bool>>()), 1..12),
    ) {
        let mut model = Model::default();
        let id = model.add(Plan { is_heavy: true, ..Plan::default() });
        for step in [Step::Sleep(60_000), Step::Place] {
            model.step(step);
            model.settle();
        }
        let (mut cpu, mut worked_at) = (Duration::ZERO, model.now);
        for (ms, has_worked) in samples {
            model.step(Step::Sleep(ms));
            model.settle();
            prop_assert_eq!(model.holder.is_some(), model.now < worked_at + IDLE_AFTER);
            cpu += Duration::from_millis(if has_worked == Some(true) { 500 } else { 1 });
            model.scheduler.measured(id, has_worked.map(|_| cpu), model.now);
            if has_worked != Some(false) && model.holder.is_some() {
                worked_at = model.now;
            }
        }
        prop_assert_eq!(model.jobs[&id].state, State::Running);
    }

    #[test]
    fn a_job_is_ended_as_soon_as_all_that_came_after_it_are_gone(
        stack in prop::collection::vec((any::<[Index; 2]>(), any::<bool>(), any::<bool>()), 1..=MAX_JOBS),
        index in any::<Index>(),
    ) {
        let (mut model, mut killed) = (Model::default(), Vec::new());
        let mut needs: BTreeMap<JobId, BTreeSet<JobId>> = BTreeMap::new();
        for (after, is_one_step, is_killed) in stack {
            let after: Vec<JobId> = after.iter().filter_map(|it| model.pick(*it, |_| true)).collect();
            let id = model.add(Plan { has_condition: true, ..coming_after(&after) });
            needs.insert(id, after.iter().flat_map(|it| needs[it].iter().chain([it])).copied().collect());
            model.settle();
            if is_one_step {
                model.leave(id, Ending::Succeeded);
            } else {
                model.ready(id);
                killed.extend(is_killed.then_some(id));
            }
        }
        model.kill(&killed);
        while !killed.is_empty() {
            let is_needed = |id: &JobId| killed.iter().any(|other| needs[other].contains(id));
            let due: Vec<JobId> = killed.iter().copied().filter(|id| !is_needed(id)).collect();
            prop_assert_eq!(&model.ids(|job| job.is_stopped && job.state == State::Running), &due);
            model.leave(*index.get(&due), Ending::Other);
            killed.retain(|id| id != index.get(&due));
        }
    }

    #[test]
    fn ten_seconds_of_being_ready_refill_the_restarts_at_most_ten_times_an_hour(
        lives in prop::collection::vec(prop_oneof![1 => 0..10_u64, 30 => 10..20_u64, 3 => 300..4000_u64], 1..30),
    ) {
        let (mut model, mut refills) = (Model::default(), Vec::<Duration>::new());
        let mut id = model.add(Plan { has_condition: true, restarts_left: 1, ..Plan::default() });
        for (run, life) in lives.into_iter().enumerate() {
            model.settle();
            model.ready(id);
            let end = model.now + Duration::from_secs(life);
            let allowed = refills.iter().nth_back(9).map(|tenth| *tenth + Duration::from_secs(3600));
            let due = allowed.unwrap_or_default().max(model.now + Duration::from_secs(10));
            prop_assert_eq!(model.scheduler.alarm(), (run > 0).then_some(due));
            if run > 0 && due <= end {
                model.now = due;
                model.settle();
                refills.push(due);
            }
            model.now = end;
            model.leave(id, Ending::Failed);
            prop_assert_eq!(model.restarting.is_empty(), run > 0 && due > end);
            if model.restarting.is_empty() {
                break;
            }
            model.step(Step::Enroll);
            model.step(Step::Sleep(250));
            id = JobId::new(id.number() + 1);
        }
    }

    #[test]
    fn a_new_dependent_starts_only_after_a_check_that_passes(checks in any::<[bool; 6]>()) {
        let mut model = Model::default();
        let server = model.add(Plan { has_condition: true, has_probe: true, ..Plan::default() });
        model.settle();
        model.ready(server);
        for passes in checks {
            let dependent = model.add(coming_after(&[server]));
            model.settle();
            prop_assert!(model.jobs[&server].is_checked && !model.jobs[&dependent].has_run);
            if !passes {
                model.scheduler.lapsed(server);
                model.settle();
                prop_assert!(model.jobs[&server].is_polled && !model.jobs[&dependent].has_run);
            }
            model.ready(server);
            model.settle();
            prop_assert!(model.jobs[&dependent].has_run && !model.jobs[&server].is_polled);
            model.leave(dependent, Ending::Succeeded);
        }
    }
}

fn coming_after(jobs: &[JobId]) -> Plan {
    let dependency = |job: &JobId| Dependency { job: *job, by_name: true, has_succeeded: false };
    Plan { after: jobs.iter().map(dependency).collect(), ..Plan::default() }
}

#[test]
fn two_names_that_have_come_to_need_each_other_are_still_ended() {
    let mut model = Model::default();
    let mut up = |name: &str, after: &[JobId], old: Option<JobId>| {
        let name = Some(name.to_owned());
        let id =
            model.add(Plan { name, replace: true, has_condition: true, ..coming_after(after) });
        model.settle();
        old.into_iter().for_each(|old| model.leave(old, Ending::Other));
        model.ready(id);
        id
    };
    let old = up("a", &[], None);
    let b = up("b", &[old], None);
    let a = up("a", &[b], Some(old));
    model.kill(&[a, b]);
    assert!(model.jobs[&a].is_stopped && !model.jobs[&b].is_stopped);
    model.leave(a, Ending::Other);
    assert!(model.jobs[&b].is_stopped);
}

#[test]
fn the_pause_before_a_restart_doubles_up_to_half_a_minute() {
    let mut model = Model::default();
    let mut id = model.add(Plan { restarts_left: 9, ..Plan::default() });
    let mut pauses = Vec::new();
    for _ in 0..9 {
        model.settle();
        model.leave(id, Ending::Failed);
        model.step(Step::Enroll);
        id = JobId::new(id.number() + 1);
        let until = model.scheduler.alarm().unwrap();
        pauses.push((until - std::mem::replace(&mut model.now, until)).as_millis());
    }
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
}
