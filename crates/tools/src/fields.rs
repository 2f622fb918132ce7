//! The JSON fields of the native tools' results, for a host or a program that prints the same.
//! Events and raw output have the same form.
//!
//! A field that does not apply is left out. Paths are text, and durations are milliseconds.

use jobwarden_actors::{Event, EventKind};
use jobwarden_core::{Chunk, Error, JobInfo, Listing, RawPage, Report, Reports};

pub use crate::output::Fields;
use crate::results;

/// The result of a wait, a read, a send or a kill.
pub fn report(report: &Report) -> Fields {
    results::Result::new(report, report.output().to_owned(), false).into()
}

/// The result of a start: a [`report`], with `pid` and `log_path` while the job runs.
pub fn started(report: &Report) -> Fields {
    results::Result::new(report, report.output().to_owned(), true).into()
}

/// The result of a call on several jobs: under `jobs`, a [`report`] with its `command` for each.
pub fn reports(reports: &Reports) -> Fields {
    results::Batch::new(reports).into()
}

/// How a job's command has ended: `job`, `status`, `exit_code` or `signal`, `detail` and `runtime_ms`.
pub fn exit(job: &JobInfo) -> Fields {
    results::Exit::new(job).into()
}

/// One row of a list.
pub fn row(job: &JobInfo) -> Fields {
    results::Row::new(job).into()
}

/// A list: its rows under `jobs`, where the history goes on, and records that could not be read.
pub fn listing(listing: &Listing) -> Fields {
    results::Listing::new(listing, 0).into()
}

/// A job's full record. It has `processes`, `ports` and `memory_bytes` if `job` has its usage.
pub fn record(job: &JobInfo) -> Fields {
    results::JobRecord::new(job).into()
}

/// An event: `event`, `job`, and the job's `name` and `labels`. The rest depends on `event`:
///
/// | `event` | Also has |
/// |---|---|
/// | `queued` | `command`, `cwd` |
/// | `started` | `command`, `cwd`, `pid` |
/// | `output` | The fields of a [`chunk`] |
/// | `lagged` | `behind`, `skipped` |
/// | `waiting_for_input`, `ready` | |
/// | `alert` | `count`, `line` |
/// | `ended` | `outcome`, `status`, `exit_code` or `signal`, `detail`, `runtime_ms`, `leftover` |
pub fn event(event: &Event) -> Fields {
    match &event.kind {
        EventKind::Queued => results::QueuedEvent::new(event).into(),
        EventKind::Started => results::StartedEvent::new(event).into(),
        EventKind::Output(chunk) => results::OutputEvent::new(event, chunk).into(),
        EventKind::Lagged { behind, skipped, .. } => {
            results::LaggedEvent::new(event, *behind, *skipped).into()
        }
        EventKind::WaitingForInput => results::WaitingForInputEvent::new(event).into(),
        EventKind::Ready => results::ReadyEvent::new(event).into(),
        EventKind::Alert { line, count, .. } => {
            results::AlertEvent::new(event, *count, line).into()
        }
        EventKind::Ended(outcome) => results::EndedEvent::new(event, *outcome).into(),
        _ => results::EventHead::new(event).into(),
    }
}

/// Raw output: `stream`, `time`, the cursors `from` and `cursor` around it, and `output`, which is
/// not cleaned. A chunk can end inside a character. If it is not valid UTF-8, `output` has U+FFFD
/// there, and `base64` has all its bytes.
pub fn chunk(chunk: &Chunk) -> Fields {
    results::Chunk::new(chunk).into()
}

/// A page of raw output: the job's state, a [`chunk`] for each of `chunks`, `cursor`, `skipped`,
/// `more`, `ended` and `done`.
pub fn page(page: &RawPage) -> Fields {
    results::Page::new(page).into()
}

/// An error: `error`, `message`, and `job` if a failed job records it.
pub fn error(error: &Error) -> Fields {
    results::Error::new(error).into()
}
