//! A job's life as a pure state machine: an event and the time go in, effects come out.
//!
//! ```text
//! New --start--> Starting --stop--> Aborting --spawned--> Stopping
//!                 |   |                |
//!    .--spawned---'   '--spawn failed--'--or given up---> Saving
//!    v
//! Running --exit--> Counting --count--> Saving --saved--> Done
//!    |                 |                 |  ^ \
//!    | stop            | stop       stop |  |  `--saved, with leftovers--> Lingering
//!    v                 v                 v  |                                 |
//! Stopping <---------------------------------------------------------- stop --'
//!    `--- none left, or given up ---> Saving <------------------- none left --'
//! ```

use std::time::Duration;

use crate::{Exit, Signal, Status};

/// How long processes have to die after KILL before they are reported as survivors.
pub const KILL_PATIENCE: Duration = Duration::from_secs(3);
/// How long a stalled disk may hold back the news of an end. The output is in memory meanwhile.
pub const SAVE_PATIENCE: Duration = Duration::from_secs(2);
/// How long a stalled disk may hold back the answer to a start.
pub const START_PATIENCE: Duration = Duration::from_secs(2);

/// Time since the job was entered.
pub type Time = Duration;

/// Why a job is ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// A kill, with the caller's reason.
    Kill(Option<String>),
    /// Its token, its start or its reader was cancelled.
    Cancel,
    /// A new job took its name.
    Replace,
    /// Its session closed.
    Close,
    /// Its processes held these bytes, over this limit.
    Memory(u64, u64),
    /// Its timeout, of this length, ran out.
    Timeout(Duration),
    /// jobwarden cannot go on with it.
    Fault(String),
}

impl Cause {
    /// The status of a command that is ended for this cause.
    pub fn status(&self) -> Status {
        match self {
            Self::Timeout(_) => Status::TimedOut,
            Self::Fault(_) => Status::Failed,
            _ => Status::Killed,
        }
    }

    /// The cause in words.
    pub fn detail(&self) -> String {
        match self {
            Self::Kill(None) => "killed on request".into(),
            Self::Kill(Some(reason)) => format!("killed on request: {reason}"),
            Self::Cancel => "cancelled".into(),
            Self::Replace => "replaced by a new job of the same name".into(),
            Self::Close => "its session closed".into(),
            Self::Memory(held, limit) => {
                format!("held {} MiB, over its memory limit of {} MiB", held >> 20, limit >> 20)
            }
            Self::Timeout(limit) => format!("timed out after {} ms", limit.as_millis()),
            Self::Fault(why) => why.clone(),
        }
    }
}

/// How a command ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    /// Why it was ended. `None` if it ended by itself.
    pub cause: Option<Cause>,
    /// How its process ended. `None` if it would not, or the host reaped it first.
    pub exit: Option<Exit>,
    /// When.
    pub at: Time,
}

/// Something that happened to a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// It may start.
    Start,
    /// [`Effect::Spawn`] has given it a process.
    Spawned,
    /// [`Effect::Spawn`] has failed, for this reason, or was called off.
    SpawnFailed(String),
    /// The command's process ended.
    Exited(Option<Exit>),
    /// End it: for this cause, with this signal, and with this grace if not its own.
    Stop(Cause, Signal, Option<Duration>),
    /// The last [`Effect::Watch`] or [`Effect::Sweep`] finds this many processes.
    Counted(u32),
    /// All that was asked to be saved is on disk, or has failed to get there.
    Saved,
    /// The time of [`Lifecycle::alarm`] may have come.
    Tick,
}

/// Something that the actor must do, in the order given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Start the command's process.
    Spawn,
    /// Make the spawn fail, if it is not too late for that.
    CancelSpawn,
    /// Create the log and the record. [`Event::Saved`] follows.
    MakeFiles,
    /// Read what the pipes hold at this moment.
    Drain,
    /// Count the processes now, and again whenever that may have reached zero.
    Watch,
    /// Signal every process, and count them until none is left.
    Sweep(Signal),
    /// Write the log and the record.
    Save,
    /// Tell everyone that the command has ended. This happens once.
    Announce,
    /// Tell everyone that nothing more will happen. This happens once, and last.
    Finish,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    New,
    Starting,
    /// It was stopped during its spawn. A process that comes of that is stopped in this way.
    Aborting {
        until: Time,
        signal: Signal,
        grace: Option<Duration>,
    },
    Running {
        until: Option<Time>,
    },
    Counting,
    Stopping {
        until: Time,
        forced: bool,
    },
    Saving {
        until: Time,
        last: bool,
    },
    Lingering,
    Done,
}

/// The state machine of one job.
#[derive(Debug, Clone, Default)]
pub struct Lifecycle {
    state: State,
    timeout: Option<Duration>,
    grace: Duration,
    cause: Option<Cause>,
    end: Option<End>,
    processes: u32,
    has_files: bool,
    announced: bool,
}

impl Lifecycle {
    /// A job that has been entered, and waits for [`Event::Start`].
    pub fn new(timeout: Option<Duration>, grace: Duration) -> Self {
        Self { timeout, grace, ..Self::default() }
    }

    /// When the next [`Event::Tick`] is due.
    pub fn alarm(&self) -> Option<Time> {
        match self.state {
            // The timeout starts anew with the process. This only bounds a spawn that stalls.
            State::Starting => self.timeout.map(|timeout| timeout.max(START_PATIENCE)),
            State::Running { until } => until,
            State::Aborting { until, .. }
            | State::Stopping { until, .. }
            | State::Saving { until, .. } => Some(until),
            State::New | State::Counting | State::Lingering | State::Done => None,
        }
    }

    /// Whether its log and record have been written, or have failed to be, at least once.
    pub fn has_files(&self) -> bool {
        self.has_files
    }

    /// How the command ended, once it has. This never changes afterwards.
    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// Why the command is being ended, from the first signal until its end.
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref().filter(|_| self.end.is_none())
    }

    /// The processes at the last count. When the job is done, those that would not end.
    pub fn processes(&self) -> u32 {
        self.processes
    }

    /// Whether [`Effect::Announce`] has been given.
    pub fn is_announced(&self) -> bool {
        self.announced
    }

    /// Whether its processes have been signalled, and some are still waited for.
    pub fn is_stopping(&self) -> bool {
        matches!(self.state, State::Stopping { .. })
    }

    /// Whether no process will be waited for any more.
    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Saving { last: true, .. } | State::Done)
    }

    /// Whether [`Effect::Finish`] has been given.
    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// Decides what follows from an event. No arm has a wildcard state or event.
    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        use {Effect::*, Event::*, State::*};
        let due = self.alarm().is_some_and(|alarm| now >= alarm);
        self.has_files |= event == Saved;
        match (self.state, event) {
            (New, Start) => self.enter(Starting, vec![Spawn]),
            (New, Stop(cause, ..)) => self.end_unspawned(cause, now),
            (New, Spawned | SpawnFailed(_) | Exited(_) | Counted(_) | Saved | Tick) => vec![],

            (Starting, Spawned) => {
                self.processes = 1;
                let until = self.timeout.map(|timeout| now.saturating_add(timeout));
                self.enter(Running { until }, vec![MakeFiles])
            }
            (Starting, SpawnFailed(why)) => self.end_unspawned(Cause::Fault(why), now),
            (Starting, Stop(cause, signal, grace)) => self.abort(cause, signal, grace, now),
            (Starting, Tick) if due => self.abort(self.timed_out(), Signal::Term, None, now),
            (Aborting { signal, grace, .. }, Spawned) => {
                self.processes = 1;
                [vec![MakeFiles], self.stop(signal, grace, now)].concat()
            }
            (Aborting { .. }, SpawnFailed(_)) => self.give_up(now),
            (Aborting { .. }, Tick) if due => self.give_up(now),
            (Aborting { until, signal: first, grace }, Stop(_, signal, again)) => {
                let signal = if signal == Signal::Kill { signal } else { first };
                let grace = Some(grace.unwrap_or(self.grace).min(again.unwrap_or(self.grace)));
                self.enter(Aborting { until, signal, grace }, vec![])
            }
            (Starting | Aborting { .. }, Start | Exited(_) | Counted(_) | Saved | Tick) => vec![],
            (
                Running { .. } | Counting | Stopping { .. } | Saving { .. } | Lingering | Done,
                Start | Spawned | SpawnFailed(_),
            ) => vec![],

            (Running { .. }, Exited(exit)) => {
                self.note_end(exit, now);
                self.enter(Counting, vec![Drain, Watch])
            }
            (Stopping { .. }, Exited(exit)) => {
                self.note_end(exit, now);
                // The count can overtake the exit, and the record needs both.
                if self.processes == 0 { self.save(true, now) } else { vec![Drain] }
            }
            (Counting | Saving { .. } | Lingering | Done, Exited(_)) => vec![],

            (
                Running { .. } | Counting | Saving { last: false, .. } | Lingering,
                Stop(cause, signal, grace),
            ) => {
                self.cause = Some(cause);
                self.stop(signal, grace, now)
            }
            (Stopping { forced: false, .. }, Stop(_, Signal::Kill, _)) => self.force(now),
            (Stopping { until, forced: false }, Stop(_, signal, grace)) => {
                let until = until.min(now.saturating_add(grace.unwrap_or(self.grace)));
                self.enter(Stopping { until, forced: false }, vec![Sweep(signal)])
            }
            (Stopping { forced: true, .. } | Saving { last: true, .. } | Done, Stop(..)) => vec![],

            (Counting, Counted(count)) => {
                self.processes = count;
                self.save(count == 0, now)
            }
            (Stopping { .. } | Saving { last: false, .. } | Lingering, Counted(count)) => {
                self.processes = count;
                if count == 0 && self.end.is_some() { self.save(true, now) } else { vec![] }
            }
            (Running { .. } | Saving { last: true, .. } | Done, Counted(_)) => vec![],

            (Saving { last, .. }, Saved) => self.settle(last),
            (Running { .. } | Counting | Stopping { .. } | Lingering | Done, Saved) => vec![],

            (Running { .. }, Tick) if due => {
                self.cause = Some(self.timed_out());
                self.stop(Signal::Term, None, now)
            }
            (Stopping { forced: false, .. }, Tick) if due => self.force(now),
            (Stopping { forced: true, .. }, Tick) if due => self.give_up(now),
            (Saving { last, .. }, Tick) if due => self.settle(last),
            (
                Running { .. } | Counting | Stopping { .. } | Saving { .. } | Lingering | Done,
                Tick,
            ) => {
                vec![]
            }
        }
    }

    fn enter(&mut self, state: State, effects: Vec<Effect>) -> Vec<Effect> {
        self.state = state;
        effects
    }

    fn note_end(&mut self, exit: Option<Exit>, at: Time) {
        self.end.get_or_insert(End { cause: self.cause.take(), exit, at });
    }

    fn timed_out(&self) -> Cause {
        Cause::Timeout(self.timeout.unwrap_or_default())
    }

    fn abort(
        &mut self,
        why: Cause,
        signal: Signal,
        grace: Option<Duration>,
        now: Time,
    ) -> Vec<Effect> {
        self.cause = Some(why);
        let until = now.saturating_add(START_PATIENCE);
        self.enter(State::Aborting { until, signal, grace }, vec![Effect::CancelSpawn])
    }

    fn end_unspawned(&mut self, why: Cause, now: Time) -> Vec<Effect> {
        self.cause = Some(why);
        self.give_up(now)
    }

    /// Ends the job without an exit of its command.
    fn give_up(&mut self, now: Time) -> Vec<Effect> {
        self.note_end(None, now);
        self.save(true, now)
    }

    fn stop(&mut self, with: Signal, grace: Option<Duration>, now: Time) -> Vec<Effect> {
        if with == Signal::Kill {
            return self.force(now);
        }
        let until = now.saturating_add(grace.unwrap_or(self.grace));
        self.enter(State::Stopping { until, forced: false }, vec![Effect::Sweep(with)])
    }

    fn force(&mut self, now: Time) -> Vec<Effect> {
        let until = now.saturating_add(KILL_PATIENCE);
        self.enter(State::Stopping { until, forced: true }, vec![Effect::Sweep(Signal::Kill)])
    }

    fn save(&mut self, last: bool, now: Time) -> Vec<Effect> {
        let until = now.saturating_add(SAVE_PATIENCE);
        self.enter(State::Saving { until, last }, vec![Effect::Drain, Effect::Save])
    }

    fn settle(&mut self, last: bool) -> Vec<Effect> {
        let announce = !std::mem::replace(&mut self.announced, true);
        let effects = [announce.then_some(Effect::Announce), last.then_some(Effect::Finish)];
        let next = if last { State::Done } else { State::Lingering };
        self.enter(next, effects.into_iter().flatten().collect())
    }
}
