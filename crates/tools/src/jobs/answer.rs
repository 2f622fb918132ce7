//! What the tools that return output have in common: how much of it, and after what wait.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use jobwarden_core::hint::cut_wait_note;
use jobwarden_core::{
    Condition, DEFAULT_MAX_BYTES, Folding, Reason, Report, Reports, Result, Status, Wait,
};

use super::brief::{self, Call};
use crate::arguments::{ForHosts, arguments, invalid};
use crate::schema::Count;
use crate::{Context, ToolResult, fields, results, screen};

/// A screen of the default size fits in this, whatever is drawn on it.
const DEFAULT_SCREEN_BYTES: usize = 32_000;

arguments! {
    /// What a wait is for, beside the job's end.
    pub(super) struct Conditions {
        until: Option<String> => "Wait for a line that matches this regex",
        until_port: Count => "Wait until it listens on this port",
        until_quiet_ms: Option<Duration> => "Wait for silence",
        manner: ForHosts<Manner>,
    }

    /// How a program can have a wait differ from a model's.
    pub(super) struct Manner {
        ignore_input: bool => "Go on waiting when the job blocks on input",
        peeking: Peeking,
    }

    pub(super) struct Peeking {
        peek: bool => "Leave the output new, and the job's end unreported",
    }
}

impl Conditions {
    pub fn condition(self) -> Result<Condition> {
        let port = |port: u64| {
            u16::try_from(port)
                .map_err(|_| invalid(format!("until_port must be 1 to 65535, not {port}")))
        };
        let mut condition = Condition::default();
        condition.until = self.until;
        condition.until_port = self.until_port.get().map(port).transpose()?;
        condition.until_quiet = self.until_quiet_ms;
        Ok(condition)
    }
}

/// How a call's report becomes its result.
pub(super) struct Answer {
    pub max_bytes: usize,
    pub folding: Folding,
    screen_bytes: usize,
    time_left: Option<Duration>,
    max_wait: Duration,
    /// Whether the call asked for more than `max_wait`.
    is_cut: bool,
    pub notes: Vec<String>,
}

/// A program's own call is not folded. Each of a client's conversations is a reader of its own.
fn folding(max_bytes: Option<usize>, context: &Context) -> Folding {
    let reader = context.reader.filter(|_| !context.strict && !context.no_fold);
    let of_thread = |id| BuildHasherDefault::<DefaultHasher>::new().hash_one((id, &context.thread));
    let is_unbounded = max_bytes.is_none() && !context.strict;
    Folding {
        reader: reader.map(of_thread),
        content_bytes: if is_unbounded { context.content_bytes.min(context.budget) } else { 0 },
    }
}

impl Answer {
    pub fn new(max_bytes: Count, context: &Context) -> Self {
        let asked = max_bytes.size();
        Self {
            max_bytes: asked.unwrap_or(DEFAULT_MAX_BYTES).min(context.budget),
            folding: folding(asked, context),
            screen_bytes: asked.unwrap_or(DEFAULT_SCREEN_BYTES).min(context.budget),
            time_left: context.time_left,
            max_wait: context.max_wait,
            is_cut: false,
            notes: Vec::new(),
        }
    }

    pub fn wait(&mut self, limit: Duration, conditions: Conditions) -> Result<Wait> {
        let mut wait = Wait::up_to(limit);
        if let Some(left) = self.time_left.filter(|left| *left < wait.limit) {
            wait.limit = left;
            self.notes.push(format!(
                "the wait was cut to {} ms, since the session was slow to open",
                left.as_millis()
            ));
        }
        self.is_cut = wait.limit > self.max_wait;
        wait.limit = wait.limit.min(self.max_wait);
        wait.folding = self.folding;
        let Manner { ignore_input, peeking } = &conditions.manner.0;
        (wait.ignore_input, wait.peek) = (*ignore_input, peeking.peek);
        Ok(wait.with_condition(conditions.condition()?).max_bytes(self.max_bytes))
    }

    pub fn of(self, report: Report) -> ToolResult {
        self.of_call(report, Call::Follow)
    }

    pub fn of_start(self, report: Report) -> ToolResult {
        self.of_call(report, Call::Start)
    }

    pub fn of_several(self, mut reports: Reports) -> ToolResult {
        reports.notes.extend(self.cut_note(reports.reason));
        reports.notes.extend(self.notes.iter().cloned());
        if reports.jobs.iter().any(|it| it.job.status == Status::Queued) && !self.is_cut {
            reports.notes.push("the rest goes on: collect it with job_wait and all".into());
        }
        brief::reports(
            fields::reports(&reports),
            &self.needless_notes(reports.cut_to, reports.reason),
        )
    }

    fn cut_note(&self, reason: Option<Reason>) -> Option<String> {
        self.is_cut.then(|| cut_wait_note(self.max_wait, reason))
    }

    /// A wait that ended for another reason than its deadline lost nothing by being cut, whether the
    /// session cut it or the client's limit did.
    fn needless_notes(&self, cut_to: Option<Duration>, reason: Option<Reason>) -> Vec<String> {
        let notes = cut_to.map(|limit| cut_wait_note(limit, reason)).into_iter();
        notes.chain(self.cut_note(reason)).filter(|_| reason != Some(Reason::Deadline)).collect()
    }

    pub fn of_call(self, mut report: Report, call: Call) -> ToolResult {
        report.notes.extend(self.cut_note(report.reason));
        let needless = self.needless_notes(report.cut_to, report.reason);
        let cut = report.screen.as_mut().and_then(|shown| screen::fit(shown, self.screen_bytes));
        report.notes.extend(self.notes.into_iter().chain(cut));
        let output = std::mem::take(&mut report.text.output);
        brief::report(
            results::Result::new(&report, output, call == Call::Start).into(),
            call,
            &needless,
        )
    }
}
