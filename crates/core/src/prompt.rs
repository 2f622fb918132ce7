//! Decides whether a job waits for input, from what the system says about its processes.

use std::time::Duration;

/// An event loop looks the same while it works in bursts, so it needs some silence.
pub const EVENT_LOOP_SILENCE: Duration = Duration::from_millis(60);
/// The silence needed where the only sign is a terminal that is set up for a person's typing.
pub const TYPING_MODE_SILENCE: Duration = Duration::from_millis(100);
/// The silence needed where the only sign is an unfinished line.
pub const GUESS_SILENCE: Duration = Duration::from_secs(1);

/// What a job's processes do about its stdin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// None waits for it, or there is input that has not been read.
    Absent,
    /// One waits for it and for nothing else.
    Blocked,
    /// An event loop watches it among other things.
    EventLoop,
    /// One sleeps, and the system will not say on what. The terminal's mode is the best sign left.
    Unknown(InputMode),
}

/// How a job has set up its stdin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputMode {
    /// A pipe, or a terminal as it starts: whole lines, echoed.
    Lines,
    /// Whole lines, not echoed.
    Password,
    /// Single keys, as for a line editor or a menu.
    Keys,
}

/// A job's wait for input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Prompt {
    /// The job does nothing but wait for this.
    pub is_blocking: bool,
    /// How long it has neither written nor been written to.
    pub silence: Duration,
    /// Nothing speaks for it but an unfinished line and silence.
    pub is_guess: bool,
}

impl Prompt {
    /// The prompt, if the signs amount to one. `is_shown` says that a person would see a question
    /// that they have not answered.
    pub fn detect(reader: Reader, is_shown: bool, silence: Duration) -> Option<Self> {
        let shown_for = |needed: Duration| is_shown && silence >= needed;
        let (waits, is_blocking) = match reader {
            Reader::Absent => (false, false),
            Reader::Blocked => (true, true),
            Reader::EventLoop => (shown_for(EVENT_LOOP_SILENCE), false),
            Reader::Unknown(InputMode::Password) => (shown_for(TYPING_MODE_SILENCE), true),
            Reader::Unknown(InputMode::Keys) => (shown_for(TYPING_MODE_SILENCE), false),
            Reader::Unknown(InputMode::Lines) => (shown_for(GUESS_SILENCE), false),
        };
        let is_guess = matches!(reader, Reader::Unknown(InputMode::Keys | InputMode::Lines));
        waits.then_some(Self { is_blocking, silence, is_guess })
    }
}
