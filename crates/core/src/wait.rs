//! A wait on one job as a pure table: facts and the time go in, the next step comes out.
//!
//! The caller goes round this loop, and does all the I/O:
//!
//! 1. Take a snapshot of the job, and describe it as [`Facts`].
//! 2. With a pattern, search the finished lines until [`Waiter::search_limit`], then whatever
//!    [`Waiter::unfinished`] allows.
//! 3. Call [`Waiter::decide`]. For a [`Step::Probe`], add the answer to the facts and call it again
//!    with the same time. For a [`Step::Sleep`], sleep and go back to 1.
//!
//! A new condition is a variant of `Trigger`, a place in `Waiter::new` and an arm of
//! `Waiter::judge`. If it has to be polled, it is also a [`Probe`] with its answer in [`Facts`].

use std::time::{Duration, Instant};

use crate::prompt::Prompt;
use crate::{Condition, Reason, Wait};

/// The silence after which an unfinished line, or a screen, is searched.
pub const LINE_SILENCE: Duration = Duration::from_millis(50);
/// The silence that a prompt needs before it ends a wait for something else.
pub const OVERRULING_SILENCE: Duration = Duration::from_secs(2);
/// How long a search of output that was already there may run past the deadline.
pub const SEARCH_GRACE: Duration = Duration::from_millis(100);
/// Ports and prompts have no event. They are polled at this interval at first, then less often.
pub const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(5);
/// The interval at which polling levels off.
pub const LONGEST_PROBE_INTERVAL: Duration = Duration::from_millis(80);
/// How many times a wait for the answer to a send looks for the next prompt early.
const EARLY_LOOKS: u8 = 4;
/// Such a look follows new output, or else this pause.
const EARLY_PAUSE: Duration = Duration::from_millis(1);
/// Longer spans are cut to this, since an `Instant` cannot hold every sum.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// How far a job has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The command's end has not been announced.
    Running,
    /// The command has exited with 0 and left processes, which may yet meet a condition.
    Lingering,
    /// The command has ended in any other way.
    Ended,
}

/// The answer to a [`Probe`]. It holds for one snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probed<T> {
    /// The probe has not been run.
    Unasked,
    /// What it found.
    Answer(T),
}

/// What is known of the job at one snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Facts {
    /// How far it has got.
    pub phase: Phase,
    /// It has not started, so its silence means nothing.
    pub is_queued: bool,
    /// When it last wrote, or else when it started.
    pub last_output: Instant,
    /// It has an open stdin, so it could come to wait for input.
    pub takes_input: bool,
    /// The pattern has been found.
    pub matched: bool,
    /// An unfinished line, or a change of the screen, has not been searched yet.
    pub has_unsearched: bool,
    /// Whether it listens on the port.
    pub listens: Probed<bool>,
    /// The prompt at which it waits, unless an earlier result has reported that one.
    pub new_prompt: Probed<Option<Prompt>>,
}

impl Facts {
    /// The facts of a snapshot that has been neither searched nor probed.
    pub fn new(phase: Phase, last_output: Instant, takes_input: bool) -> Self {
        Self {
            phase,
            is_queued: false,
            last_output,
            takes_input,
            matched: false,
            has_unsearched: false,
            listens: Probed::Unasked,
            new_prompt: Probed::Unasked,
        }
    }
}

/// What may be searched besides the finished lines. A line that is still being written could match
/// now and not when it is whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unfinished {
    /// Nothing yet.
    Nothing,
    /// The screen, since a program that never stops drawing is never silent.
    Screen,
    /// The screen and the last line. A match there is the latest, so it is the one to report.
    ScreenAndLine,
}

/// A question that costs system calls, and so is asked only when its answer decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// Whether the job listens on this port, for [`Facts::listens`].
    Port(u16),
    /// Whether it waits for input, for [`Facts::new_prompt`].
    Prompt,
}

/// When to take the next snapshot: at the first of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sleep {
    /// At this time.
    pub until: Instant,
    /// When there is more output.
    pub on_output: bool,
    /// When the command's end is announced. A job with nothing left always wakes its waiters.
    pub on_end: bool,
}

/// What the caller does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// The wait is over.
    Return(Reason),
    /// Find this out, and ask again.
    Probe(Probe),
    /// No condition is met.
    Sleep(Sleep),
}

/// Something that ends a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Trigger {
    Pattern,
    Port(u16),
    Exit,
    Input,
    Quiet(Duration),
    Deadline,
}

/// What the facts say about one condition.
enum Verdict {
    Met(Reason),
    Needs(Probe),
    /// Not met. Judge it again at this time, or else only after an event.
    NotYet(Option<Instant>),
}

/// The state of one wait on one job.
#[derive(Debug, Clone)]
pub struct Waiter {
    /// Of several that are met at once, the first is the reason.
    triggers: Vec<Trigger>,
    /// The wait is for a sign that the job is ready, not only for its end or its silence.
    awaits_readiness: bool,
    began: Instant,
    deadline: Instant,
    next_probe: Instant,
    probe_interval: Duration,
    /// How many early looks for a prompt are left.
    early_looks: u8,
}

impl Waiter {
    /// A wait whose time counts from `began`. Its first probes are due at once.
    pub fn new(wait: &Wait, began: Instant) -> Self {
        let triggers = [
            wait.until.as_ref().map(|_| Trigger::Pattern),
            wait.until_port.map(Trigger::Port),
            Some(Trigger::Exit),
            (!wait.ignore_input).then_some(Trigger::Input),
            wait.until_quiet.map(Trigger::Quiet),
            Some(Trigger::Deadline),
        ];
        Self {
            triggers: triggers.into_iter().flatten().collect(),
            awaits_readiness: false,
            began,
            deadline: began + wait.limit.min(FOREVER),
            next_probe: began,
            probe_interval: SHORTEST_PROBE_INTERVAL,
            early_looks: 0,
        }
        .beside(&wait.condition())
    }

    /// The same wait, while someone else judges this condition too. If that is a sign of readiness,
    /// the wait outlasts a command that leaves a daemon, and a server's glance at its stdin.
    pub fn beside(mut self, other: &Condition) -> Self {
        self.awaits_readiness |=
            other.until.is_some() || other.until_port.is_some() || other.until_ok.is_some();
        self
    }

    /// The same wait, for the answer to a send. Most programs answer at once and then read again, so
    /// their first output is the time to look for a prompt, if a prompt can end this wait.
    pub fn after_send(mut self) -> Self {
        if !self.awaits_readiness && self.triggers.contains(&Trigger::Input) {
            self.early_looks = EARLY_LOOKS;
        }
        self
    }

    /// When a search that begins now must give up.
    pub fn search_limit(&self, now: Instant) -> Instant {
        self.deadline.max(now) + SEARCH_GRACE
    }

    /// What else to search, once the finished lines have been.
    pub fn unfinished(&self, facts: &Facts, now: Instant) -> Unfinished {
        if facts.phase != Phase::Running || now >= facts.last_output + LINE_SILENCE {
            Unfinished::ScreenAndLine
        } else if !facts.matched && now >= self.next_probe {
            Unfinished::Screen
        } else {
            Unfinished::Nothing
        }
    }

    /// Decides the next step. `now` stays the same for all calls on one snapshot: the time that a
    /// probe takes is not known to be silence, and must not use up the deadline's last probe.
    pub fn decide(&mut self, facts: &Facts, now: Instant) -> Step {
        let mut until = self.deadline;
        for trigger in &self.triggers {
            match self.judge(*trigger, facts, now) {
                Verdict::Met(reason) => return Step::Return(reason),
                Verdict::Needs(probe) => return Step::Probe(probe),
                Verdict::NotYet(again) => until = again.map_or(until, |again| until.min(again)),
            }
        }
        let looks_early = self.early_looks > 0 && facts.takes_input;
        if looks_early {
            self.early_looks -= 1;
            until = until.min(now + EARLY_PAUSE);
        } else if now >= self.next_probe {
            self.next_probe = self.probe_after(now);
            // So a poll is late by at most an eighth of the time waited, plus the shortest interval.
            self.probe_interval = LONGEST_PROBE_INTERVAL.min(self.probe_interval * 9 / 8);
        }
        Step::Sleep(Sleep {
            until,
            on_output: looks_early || self.triggers.contains(&Trigger::Pattern),
            on_end: facts.phase == Phase::Running,
        })
    }

    /// The table: one arm for each condition.
    fn judge(&self, trigger: Trigger, facts: &Facts, now: Instant) -> Verdict {
        use {Probed::*, Verdict::*};
        // A wait never ends at its deadline, or with the command, on an old answer.
        let probing = now >= self.next_probe.min(self.deadline) || facts.phase != Phase::Running;
        let at = |time: Instant, reason: Reason| {
            if now >= time { Met(reason) } else { NotYet(Some(time)) }
        };
        match trigger {
            Trigger::Pattern if facts.matched => Met(Reason::Pattern),
            Trigger::Pattern => {
                NotYet(facts.has_unsearched.then(|| facts.last_output + LINE_SILENCE))
            }
            Trigger::Port(port) => match facts.listens {
                Answer(true) => Met(Reason::Port),
                Unasked if probing => Needs(Probe::Port(port)),
                Unasked | Answer(false) => NotYet(Some(self.probe_after(now))),
            },
            Trigger::Exit => match facts.phase {
                Phase::Running => NotYet(None),
                Phase::Lingering if self.awaits_readiness => NotYet(None),
                Phase::Lingering | Phase::Ended => Met(Reason::Exit),
            },
            Trigger::Input => match facts.new_prompt {
                Answer(Some(prompt)) if self.yields_to(prompt) => Met(Reason::Input),
                Unasked if probing => Needs(Probe::Prompt),
                Unasked | Answer(_) => NotYet(facts.takes_input.then(|| self.probe_after(now))),
            },
            Trigger::Quiet(_) if facts.is_queued => NotYet(None),
            Trigger::Quiet(quiet) => {
                at(facts.last_output.max(self.began) + quiet.min(FOREVER), Reason::Quiet)
            }
            Trigger::Deadline => at(self.deadline, Reason::Deadline),
        }
    }

    /// A server may read its stdin while it starts, so a wait for readiness gives way only to a job
    /// that has done nothing but wait for a while.
    fn yields_to(&self, prompt: Prompt) -> bool {
        !self.awaits_readiness || (prompt.is_blocking && prompt.silence >= OVERRULING_SILENCE)
    }

    /// The first time after `now` at which probes are due.
    fn probe_after(&self, now: Instant) -> Instant {
        if now >= self.next_probe { now + self.probe_interval } else { self.next_probe }
    }
}
