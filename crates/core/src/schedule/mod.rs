//! Decides which jobs of a session may start now, when one starts again, and in which order
//! several are ended.
//!
//! Tell it what happens with [`add`](Scheduler::add), [`stop`](Scheduler::stop),
//! [`ready`](Scheduler::ready), [`lapsed`](Scheduler::lapsed), [`ended`](Scheduler::ended),
//! [`gone`](Scheduler::gone), [`retired`](Scheduler::retired), [`placed`](Scheduler::placed) and
//! [`measured`](Scheduler::measured). After
//! each, and at the time of [`alarm`](Scheduler::alarm), carry out what [`poll`](Scheduler::poll)
//! gives.
//!
//! A job waits for these in turn, and never holds a later one while it waits for an earlier one. So
//! nothing that holds a place can be waiting for a job that needs that place.
//!
//! ```text
//! its dependencies -> its pause -> a place in its queue -> a heavy place
//!     -> the jobs that it replaces -> room
//! ```

mod batch;
mod dependencies;
mod heavy;
mod line;
mod names;
mod past;
mod queues;
mod readiness;
mod restarts;
mod stopping;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::time::Duration;

pub use batch::BatchOrder;
pub use heavy::IDLE_AFTER;
pub use line::{Ticket, Tickets};
use past::{Past, PastJob};
use queues::Queues;

use crate::{JobId, JobRef, Queue};

/// The most jobs that a session keeps queued.
pub const MAX_QUEUED: usize = 16_384;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Time since the session opened.
pub type Time = Duration;

/// What the scheduler needs to know of a job.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// Its name.
    pub name: Option<String>,
    /// The file of its stack. Jobs of different files may have the same name.
    pub stack: Option<OsString>,
    /// It ends the other jobs of that name in its stack. One with no stack ends the job that the name means.
    pub replace: bool,
    /// The earlier run of the same job, which must be gone first.
    pub previous: Option<JobId>,
    /// What it waits for.
    pub after: Vec<Dependency>,
    /// Its queue.
    pub queue: Option<Queue>,
    /// It needs one of the home's places for heavy jobs.
    pub is_heavy: bool,
    /// It has a condition that says when it is ready.
    pub has_condition: bool,
    /// That condition has a probe, which must pass even if the command exits with 0.
    pub has_probe: bool,
    /// How many runs before it have failed since the count of restarts was last full.
    pub restarts: u32,
    /// How many more runs may follow it.
    pub restarts_left: u32,
    /// It has been counted against the limit on jobs already.
    pub has_room: bool,
}

/// A job that another waits for.
#[derive(Debug, Clone, Copy)]
pub struct Dependency {
    /// Which.
    pub job: JobId,
    /// It was given by name, so its next run counts in its place.
    pub by_name: bool,
    /// It is known to have exited with 0, which counts if the scheduler has forgotten it.
    pub has_succeeded: bool,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It exited with 0.
    Succeeded,
    /// It failed by itself.
    Failed,
    /// It was ended, or never ran.
    Other,
}

/// Something that the supervisor must do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "a variant's text covers its fields")]
pub enum Effect {
    /// Start its process.
    Start(JobId),
    /// End it without running it, as this dependency has ended otherwise than with 0.
    Fail { job: JobId, dependency: JobId },
    /// End it and its leftovers, for the job `by`.
    Replace { job: JobId, by: JobId },
    /// End it without running it: it is the restart of a job that has been stopped since.
    Cancel(JobId),
    /// End it now: it has awaited its turn since [`Scheduler::stop`].
    Stop(JobId),
    /// Add its next run, with this as [`Plan::restarts`], or call [`Scheduler::give_up_restart`].
    Restart { job: JobId, restarts: u32 },
    /// Check whether it is still ready, and call [`Scheduler::ready`] or [`Scheduler::lapsed`].
    Check(JobId),
    /// Begin or cease to poll whether it is ready.
    Poll { job: JobId, is_wanted: bool },
    /// Put it in the line for a heavy place, and call [`Scheduler::placed`] when it has one.
    AskForPlace(JobId),
    /// Take it out of that line, or out of its place.
    LeavePlace(JobId),
}

/// What a job that has not started is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle<'a> {
    /// This dependency, and perhaps others.
    Dependency(JobId),
    /// The pause before a restart.
    Pause,
    /// Its turn in this queue.
    Queue(&'a Queue),
    /// One of the home's places for heavy jobs.
    Place,
    /// The end of a job that it replaces.
    Replaced,
    /// The limit on jobs.
    Room,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Dependencies,
    Pause(Time),
    Queue,
    Place,
    Replacing,
    Room,
    Running,
    /// It was stopped before it had started.
    Withdrawn,
    Ended(Ending),
}

impl Stage {
    fn is_waiting(self) -> bool {
        !matches!(self, Self::Running | Self::Withdrawn | Self::Ended(_))
    }
}

/// The next run of a failed job, between [`Effect::Restart`] and its [`Scheduler::add`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum NextRun {
    None,
    Coming,
    Unwanted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Readiness {
    /// It is not ready, and may become so.
    Awaited,
    /// With `may_lapse`, by a port or a probe, which is checked again for each new dependent.
    Ready { may_lapse: bool },
    /// It was ready, and is being checked again.
    Doubted,
    /// It has no process left, and its probe has been given up.
    Never,
}

/// The earlier runs of a job that has been restarted. Its newest run has this.
#[derive(Debug, Default)]
struct History {
    /// Their ids, which rise.
    runs: Vec<JobId>,
    /// When the last refills were.
    refills: VecDeque<Time>,
    /// When the next is, if the run stays ready.
    refill_at: Option<Time>,
}

/// When the holder of a heavy place was last seen to work, and its CPU time then.
#[derive(Debug, Clone, Copy)]
struct LastWork {
    at: Time,
    cpu: Duration,
}

#[derive(Debug)]
struct Job {
    plan: Plan,
    /// Ids come from the disk, and may be added out of order.
    order: u64,
    stage: Stage,
    readiness: Readiness,
    has_started: bool,
    is_stopped: bool,
    is_polled: bool,
    is_gone: bool,
    next_run: NextRun,
    /// The job that has taken, or is taking, its place.
    successor: Option<JobId>,
    /// Its dependencies, each with whether it is by name, and those of them that are not met.
    after: BTreeMap<JobId, bool>,
    unmet: BTreeSet<JobId>,
    dependents: BTreeSet<JobId>,
    /// The jobs that it came after, directly or not. Ended together, they outlast it.
    needs: HashSet<JobRef>,
    /// The stack whose job it takes the name from, though it was started by hand.
    takes_name_from: Option<OsString>,
    /// The jobs that must be gone before it starts, and those for which it must be.
    replaced: BTreeSet<JobId>,
    replacers: Vec<JobId>,
}

/// The scheduler of one session. It knows a job until that is gone.
#[derive(Debug, Default)]
pub struct Scheduler {
    jobs: BTreeMap<JobId, Job>,
    past: Past,
    names: HashMap<String, Vec<JobId>>,
    queues: Queues,
    /// The jobs that hold a heavy place.
    holders: BTreeMap<JobId, LastWork>,
    pauses: BTreeSet<(Time, JobId)>,
    histories: BTreeMap<JobId, History>,
    /// The jobs that await their turn to be ended, each with those that must be gone first.
    turns: BTreeMap<JobId, BTreeSet<JobId>>,
    wanting_room: BTreeSet<JobId>,
    /// The jobs that may be able to go on.
    changed: BTreeSet<JobId>,
    effects: Vec<Effect>,
    added: u64,
}

impl Scheduler {
    /// Adds a job. One with `plan.restarts` is the answer to an [`Effect::Restart`].
    pub fn add(&mut self, id: JobId, mut plan: Plan, now: Time) {
        let (after, previous) = (std::mem::take(&mut plan.after), plan.previous);
        let rival =
            plan.name.as_deref().and_then(|name| self.holder_in(plan.stack.as_deref(), name));
        let rival = rival.filter(|_| !plan.replace && previous.is_none());
        let name_by_hand =
            plan.name.as_deref().filter(|_| plan.stack.is_none() && previous.is_none());
        let takes_name_from =
            name_by_hand.and_then(|name| self.stack_meant_by(name)).map(Into::into);
        if let Some(name) = &plan.name {
            self.names.entry(name.clone()).or_default().push(id);
        }
        let pause = plan
            .restarts
            .checked_sub(1)
            .map(|earlier| FIRST_PAUSE.saturating_mul(1 << earlier.min(16)).min(LONGEST_PAUSE));
        self.added += 1;
        let job = Job {
            plan,
            order: self.added,
            stage: pause.map_or(Stage::Dependencies, |pause| Stage::Pause(now + pause)),
            readiness: Readiness::Awaited,
            has_started: false,
            is_stopped: false,
            is_polled: false,
            is_gone: false,
            next_run: NextRun::None,
            successor: None,
            after: BTreeMap::new(),
            unmet: BTreeSet::new(),
            dependents: BTreeSet::new(),
            needs: previous.map(|it| self.needs_of(it)).unwrap_or_default(),
            takes_name_from,
            replaced: BTreeSet::new(),
            replacers: Vec::new(),
        };
        self.jobs.insert(id, job);
        self.changed.insert(id);
        if let Some(by) = rival {
            // Both were waiting for their ids, and the replacement got its own first.
            self.withdraw(id, Effect::Replace { job: id, by });
        } else if let (Some(pause), Some(previous)) = (pause, previous) {
            self.pauses.insert((now + pause, id));
            self.follow_failure(previous, id);
        } else {
            after.into_iter().for_each(|dependency| self.add_dependency(id, dependency));
        }
    }

    /// The job's command has ended.
    pub fn ended(&mut self, id: JobId, ending: Ending) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if matches!(job.stage, Stage::Ended(_)) {
            return;
        }
        if ending == Ending::Failed && job.plan.restarts_left > 0 && !job.is_stopped {
            job.next_run = NextRun::Coming;
            self.effects.push(Effect::Restart { job: id, restarts: job.plan.restarts + 1 });
        }
        self.call_off_refill(id);
        self.leave(id, Stage::Ended(ending));
        self.tell_dependents(id);
    }

    /// The job has no process left. This comes after [`ended`](Self::ended).
    pub fn gone(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.is_gone = true;
        for replacer in std::mem::take(&mut job.replacers) {
            if let Some(job) = self.jobs.get_mut(&replacer) {
                job.replaced.remove(&id);
                self.changed.insert(replacer);
            }
        }
        self.pass_turn(id);
        self.tell_dependents(id);
        self.forget_if_over(id);
    }

    /// When the next pause is over, count of restarts is refilled, or idle job loses its place.
    pub fn alarm(&self) -> Option<Time> {
        let refills = self.histories.values().filter_map(|history| history.refill_at);
        refills.chain(self.pauses.first().map(|(until, _)| *until)).chain(self.idle_alarm()).min()
    }

    /// Whether a job waits for nothing but room.
    pub fn wants_room(&self) -> bool {
        !self.wanting_room.is_empty()
    }

    /// Whether the job has yet to start or has processes, and nobody has asked for its end.
    pub fn is_live(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|job| !job.is_stopped && !job.is_gone)
    }

    /// What the job waits for, if it has not started.
    pub fn obstacle(&self, id: JobId) -> Option<Obstacle<'_>> {
        let job = self.jobs.get(&id)?;
        match job.stage {
            Stage::Dependencies => job.unmet.first().copied().map(Obstacle::Dependency),
            Stage::Pause(_) => Some(Obstacle::Pause),
            Stage::Queue => job.plan.queue.as_ref().map(Obstacle::Queue),
            Stage::Place => Some(Obstacle::Place),
            Stage::Replacing => Some(Obstacle::Replaced),
            Stage::Room => Some(Obstacle::Room),
            Stage::Running | Stage::Withdrawn | Stage::Ended(_) => None,
        }
    }

    /// What is to be done now, when the limit on jobs leaves `room` for that many more.
    pub fn poll(&mut self, now: Time, room: usize) -> Vec<Effect> {
        self.refill(now);
        self.free_idle_places(now);
        while let Some((_, id)) = self.pauses.first().copied().filter(|(until, _)| *until <= now) {
            self.pauses.pop_first();
            self.join_queue(id);
        }
        loop {
            if let Some(id) = self.changed.pop_first() {
                self.advance(id, now);
            } else if let Some(id) = self.queues.admit() {
                self.ask_for_place(id);
            } else {
                break;
            }
        }
        for _ in 0..room {
            let Some(id) = self.wanting_room.pop_first() else { break };
            self.start(id, now);
        }
        std::mem::take(&mut self.effects)
    }

    fn advance(&mut self, id: JobId, now: Time) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        match job.stage {
            Stage::Dependencies if job.unmet.is_empty() => {
                self.note_needs(id);
                self.drop_dependencies(id);
                self.join_queue(id);
            }
            Stage::Replacing if job.replaced.is_empty() && job.plan.has_room => self.start(id, now),
            Stage::Replacing if job.replaced.is_empty() => {
                job.stage = Stage::Room;
                self.wanting_room.insert(id);
            }
            _ => {}
        }
    }

    fn join_queue(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Some(queue) = job.plan.queue.clone() else { return self.ask_for_place(id) };
        job.stage = Stage::Queue;
        self.queues.join(&queue, id);
        // It could wait for ever behind the very job that it is to end.
        for old in self.to_replace(id) {
            if self.jobs[&old].plan.queue.as_ref().is_some_and(|its| its.name == queue.name) {
                self.replace(old, id);
            }
        }
    }

    fn begin_replacing(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.stage = Stage::Replacing;
        self.changed.insert(id);
        for old in self.to_replace(id) {
            self.replace(old, id);
        }
    }

    /// A newer replacement is left alone: it ends this job in its turn.
    fn to_replace(&self, id: JobId) -> Vec<JobId> {
        let Job { plan, order, takes_name_from, .. } = &self.jobs[&id];
        let named = plan.name.as_deref().filter(|_| plan.replace).map(|name| self.named(name));
        let is_due = |old: &JobId| {
            self.jobs.get(old).is_some_and(|old| {
                let stack = &old.plan.stack;
                let is_namesake =
                    *stack == plan.stack || (stack.is_some() && stack == takes_name_from);
                is_namesake && (old.order < *order || !old.plan.replace)
            })
        };
        named.into_iter().flatten().copied().chain(plan.previous).filter(is_due).collect()
    }

    fn replace(&mut self, id: JobId, by: JobId) {
        let Some(old) = self.jobs.get_mut(&id).filter(|old| !old.replacers.contains(&by)) else {
            return;
        };
        old.successor = Some(by);
        if old.is_gone && old.is_awaited() {
            // Only its probe is left to end.
            self.effects.push(Effect::Replace { job: id, by });
        } else if !old.is_gone {
            old.replacers.push(by);
            self.jobs.entry(by).and_modify(|job| _ = job.replaced.insert(id));
            self.effects.push(Effect::Replace { job: id, by });
        }
        self.hold(id);
    }

    fn start(&mut self, id: JobId, now: Time) {
        self.jobs.entry(id).and_modify(|job| (job.stage, job.has_started) = (Stage::Running, true));
        self.effects.push(Effect::Start(id));
        self.restart_idle_time(id, now);
        self.update_polling(id);
    }

    /// Takes a job out of all that it waits in or holds.
    fn leave(&mut self, id: JobId, next: Stage) {
        self.leave_place(id);
        self.drop_dependencies(id);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if let Stage::Pause(until) = std::mem::replace(&mut job.stage, next) {
            self.pauses.remove(&(until, id));
        }
        if let Some(queue) = &job.plan.queue {
            self.queues.leave(queue, id);
        }
        self.wanting_room.remove(&id);
    }

    fn forget_if_over(&mut self, id: JobId) {
        let is_over = |job: &Job| job.is_gone && job.next_run == NextRun::None && !job.is_awaited();
        if !self.jobs.get(&id).is_some_and(is_over) {
            return;
        }
        let Some(job) = self.jobs.remove(&id) else { return };
        let has_succeeded = job.has_succeeded();
        self.past.add(id, PastJob { has_succeeded, successor: job.successor, needs: job.needs });
        self.histories.remove(&id);
        if let Some(name) = &job.plan.name
            && let Some(named) = self.names.get_mut(name)
        {
            named.retain(|other| *other != id);
            if named.is_empty() {
                self.names.remove(name);
            }
        }
    }
}
