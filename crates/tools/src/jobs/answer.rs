//! What the tools that return output have in common: how much of it, and after what wait.

use std::time::Duration;

use jobwarden_core::hint::cut_wait_note;
use jobwarden_core::{DEFAULT_MAX_BYTES, Reason, Report, Reports, Result, Status, Wait};

use super::brief::{self, Call};
use crate::arguments::{Arguments, invalid};
use crate::schema::{Kind, Schema};
use crate::{Context, ToolResult, fields, screen};

/// A screen of the default size fits in this, whatever is drawn on it.
const DEFAULT_SCREEN_BYTES: usize = 32_000;

pub(super) fn with_max_bytes(schema: Schema) -> Schema {
    schema.optional("max_bytes", Kind::Positive, "Most output")
}

pub(super) fn with_wait(schema: Schema, wait_ms: &'static str) -> Schema {
    let schema = schema
        .optional("wait_ms", Kind::Number, wait_ms)
        .optional("until", Kind::Text, "Await a line with this regex")
        .optional("until_port", Kind::Positive, "Await its TCP port")
        .optional("until_quiet_ms", Kind::Positive, "Await silence");
    with_max_bytes(schema)
}

/// How a call's report becomes its result.
pub(super) struct Answer {
    pub max_bytes: usize,
    screen_bytes: usize,
    time_left: Option<Duration>,
    max_wait: Duration,
    /// Whether the call asked for more than `max_wait`.
    is_cut: bool,
    notes: Vec<String>,
}

impl Answer {
    pub fn new(arguments: &mut Arguments, context: &Context) -> Self {
        let asked = arguments.size("max_bytes");
        Self {
            max_bytes: asked.unwrap_or(DEFAULT_MAX_BYTES).min(context.budget),
            screen_bytes: asked.unwrap_or(DEFAULT_SCREEN_BYTES).min(context.budget),
            time_left: context.time_left,
            max_wait: context.max_wait,
            is_cut: false,
            notes: Vec::new(),
        }
    }

    pub fn wait(&mut self, arguments: &mut Arguments, default: Duration) -> Result<Wait> {
        let mut wait = Wait::up_to(arguments.millis("wait_ms").unwrap_or(default));
        if let Some(left) = self.time_left.filter(|left| *left < wait.limit) {
            wait.limit = left;
            self.notes.push(format!(
                "the wait was cut to {} ms, since the session was slow to open",
                left.as_millis()
            ));
        }
        self.is_cut = wait.limit > self.max_wait;
        wait.limit = wait.limit.min(self.max_wait);
        let port = |port: u64| {
            u16::try_from(port)
                .map_err(|_| invalid(format!("until_port must be 1 to 65535, not {port}")))
        };
        wait.until = arguments.text("until");
        wait.until_port = arguments.number("until_port").map(port).transpose()?;
        wait.until_quiet = arguments.millis("until_quiet_ms");
        Ok(wait.max_bytes(self.max_bytes))
    }

    pub fn of(self, report: Report) -> ToolResult {
        self.of_call(report, Call::Follow)
    }

    pub fn of_start(self, report: Report) -> ToolResult {
        self.of_call(report, Call::Start)
    }

    pub fn of_several(self, mut reports: Reports) -> ToolResult {
        reports.notes.extend(self.cut_note(reports.reason));
        reports.notes.extend(self.notes);
        if reports.jobs.iter().any(|it| it.job.status == Status::Queued) && !self.is_cut {
            reports.notes.push("the rest goes on: collect it with job_wait and all".into());
        }
        brief::reports(fields::reports(&reports))
    }

    fn cut_note(&self, reason: Option<Reason>) -> Option<String> {
        self.is_cut.then(|| cut_wait_note(self.max_wait, reason))
    }

    pub fn of_call(self, mut report: Report, call: Call) -> ToolResult {
        report.notes.extend(self.cut_note(report.reason));
        let cut = report.screen.as_mut().and_then(|shown| screen::fit(shown, self.screen_bytes));
        report.notes.extend(self.notes.into_iter().chain(cut));
        let output = std::mem::take(&mut report.text.output);
        brief::report(fields::of_report(&report, output, call == Call::Start), call)
    }
}
