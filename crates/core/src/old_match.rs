//! Decides whether a line that matched well before a wait began is still its answer.
//!
//! A watcher prints a verdict after each edit, so an unread one may be that of an earlier edit. The
//! wait holds such a line back and looks at the job a few times. While the job works, the wait goes
//! on for a newer match. Once the job has rested for a while, the old line is the answer.

use std::time::{Duration, Instant};

/// A line is old if it came this long before the call. Output that came this long after a line is
/// no longer part of the same message.
pub const WELL_BEFORE: Duration = Duration::from_millis(300);
/// The time between two looks at the job.
pub const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long the job must rest. Watchers wait up to a second between an edit and their first step.
const REST: Duration = Duration::from_millis(1400);
/// How long the job's word that it works is believed.
pub const BELIEVED_FOR: Duration = Duration::from_secs(30);

/// What programs say, in lower case, as they begin to work.
const BEGINNINGS: [&str; 9] = [
    "change detected",
    "detected modified",
    "session starts",
    "changed",
    "rerun",
    "re-run",
    "starting",
    "building",
    "compiling",
];
/// What they say when they have done so. In a line that has both, this counts.
const ENDINGS: [&str; 8] =
    ["watching for", "waiting for", "finished", "compiled", "built", "done", "ready", "listening"];

/// One look at the job.
#[derive(Debug, Clone, Copy, Default)]
pub struct Look {
    /// The CPU time that it has used, if that could be measured.
    pub cpu: Option<Duration>,
    /// If a process of it runs: for how long that is known to have run without a rest.
    pub computing: Option<Duration>,
    /// Its recent output [says that it works](says_it_works).
    pub has_announced: bool,
}

/// A line that is held back.
#[derive(Debug, Clone)]
pub struct OldMatch {
    /// When the line was found, and its age then.
    found: (Instant, Duration),
    /// When it becomes the answer, if the job is never seen to work.
    rested: Instant,
    last_look: Option<(Instant, Look)>,
    last_work: Option<Instant>,
}

impl OldMatch {
    /// A line that is `age` old at `now`, in a wait that `began` then or earlier.
    pub fn new(age: Duration, began: Instant, now: Instant) -> Self {
        let rested = (began + REST).max(now + LOOK_EVERY);
        Self { found: (now, age), rested, last_look: None, last_work: None }
    }

    /// When the next look is due.
    pub fn next_look(&self) -> Instant {
        self.last_look.map_or(self.found.0, |(at, _)| at + LOOK_EVERY)
    }

    /// Takes in a look.
    pub fn add(&mut self, look: Look, now: Instant) {
        // What has run since before the line is not new work.
        let is_same_work = look.computing.is_some_and(|nonstop| nonstop >= self.age(now));
        let is_busy = self.last_look.is_some_and(|(then, last)| {
            let used =
                look.cpu.unwrap_or_default().saturating_sub(last.cpu.unwrap_or(Duration::MAX));
            // On a crowded machine a job that wants the CPU all the time gets little of it.
            let wants_cpu = look.computing.is_some() && last.computing.is_some();
            used >= (now - then) / if wants_cpu { 16 } else { 3 }
        });
        if look.has_announced || (is_busy && !is_same_work) {
            self.last_work = Some(now);
        }
        self.last_look = Some((now, look));
    }

    /// Whether the job has rested for long enough, so that the line is the answer.
    pub fn is_answer(&self, now: Instant) -> bool {
        now >= self.last_work.map_or(self.rested, |work| work + REST)
    }

    /// Whether the job has been seen to work, and has not rested since.
    pub fn is_in_doubt(&self, now: Instant) -> bool {
        self.last_work.is_some() && !self.is_answer(now)
    }

    /// What the result says of the line, which is its answer unless it is in doubt.
    pub fn note(&self, is_answer: bool, now: Instant) -> String {
        let seconds = self.age(now).as_secs_f32().round().max(1.0);
        match (is_answer, self.last_work) {
            (true, None) => format!("the matching line is old: it was printed {seconds} s ago"),
            (true, Some(_)) => format!(
                "the matching line is old: it was printed {seconds} s ago, and the job has worked \
                 since without printing another"
            ),
            (false, _) => format!(
                "a line that was printed {seconds} s ago matches, but the job is at work again: \
                 wait again for its next match"
            ),
        }
    }

    fn age(&self, now: Instant) -> Duration {
        self.found.1 + now.saturating_duration_since(self.found.0)
    }
}

/// Whether this output says that work has begun, and not yet that it is over.
pub fn says_it_works(output: &str) -> bool {
    let judge = |line: &str| {
        let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
        if has(&ENDINGS) { Some(false) } else { has(&BEGINNINGS).then_some(true) }
    };
    output.to_ascii_lowercase().lines().rev().find_map(judge).unwrap_or(false)
}
