//! The JSON fields of the native tools' results, for a host or a program that prints the same.
//! Events and raw output have the same form.
//!
//! A field that does not apply is left out. Paths are text, and durations are milliseconds.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SecondsFormat, Utc};
use jobwarden_actors::{Event, EventKind};
use jobwarden_core::terminal::Screen;
use jobwarden_core::{Alert, Error, Finished, JobInfo, Listing, Report, Reports, Status};
use jobwarden_core::{Chunk, Exit, RawPage, Usage};
use serde_json::{Map, Value, json};

/// A JSON object, whose fields keep their order.
pub type Fields = Map<String, Value>;

/// How much of its command a row shows. The full record has more.
const ROW_COMMAND_BYTES: usize = 1000;

/// The result of a wait, a read, a send or a kill.
pub fn report(report: &Report) -> Fields {
    of_report(report, report.output().to_owned(), false)
}

/// The result of a start: a [`report`], with `pid` and `log_path` while the job runs.
pub fn started(report: &Report) -> Fields {
    of_report(report, report.output().to_owned(), true)
}

/// The result of a call on several jobs: under `jobs`, a [`report`] with its `command` for each.
pub fn reports(reports: &Reports) -> Fields {
    let row = |each: &Report| {
        let mut fields = report(each);
        fields.insert("command".into(), short_command(&each.job).into());
        Value::from(fields)
    };
    let mut fields = Builder::default();
    fields.set_some("reason", reports.reason.map(|reason| reason.as_str()));
    fields.set_some("detail", (!reports.notes.is_empty()).then(|| reports.notes.join("; ")));
    fields.set_list("finished", reports.finished.iter().map(finished));
    fields.set_list("alerts", reports.alerts.iter().map(alert));
    fields.set("jobs", reports.jobs.iter().map(row).collect::<Value>());
    fields.0
}

/// One row of a list.
pub fn row(job: &JobInfo) -> Fields {
    let mut fields = summary(job);
    fields.set_list(
        "ports",
        job.usage.as_ref().map_or(&[][..], |it| &it.ports).iter().map(|port| (*port).into()),
    );
    fields.set("command", short_command(job));
    fields.0
}

fn short_command(job: &JobInfo) -> String {
    let end = job.command.floor_char_boundary(ROW_COMMAND_BYTES);
    let cut = if end < job.command.len() { "…" } else { "" };
    format!("{}{cut}", &job.command[..end])
}

/// A list: its rows under `jobs`, where the history goes on, and records that could not be read.
pub fn listing(listing: &Listing) -> Fields {
    let mut fields = Builder::default();
    fields.set("jobs", listing.jobs.iter().map(row).collect::<Value>());
    fields.set_some("cursor", listing.next.map(|id| id.number()));
    fields.set_true("more", listing.next.is_some());
    fields.set_list("damaged", listing.damaged.iter().map(|sentence| sentence.as_str().into()));
    fields.set_list("alerts", listing.alerts.iter().map(alert));
    fields.0
}

/// A job's full record. It has `processes`, `ports` and `memory_bytes` if `job` has its usage.
pub fn record(job: &JobInfo) -> Fields {
    let mut fields = summary(job);
    fields.set("command", job.command.as_str());
    fields.set("uuid", job.uuid.to_string());
    fields.set("session", job.session.as_str());
    fields.set("started_at", timestamp(job.started_at));
    fields.set_some("ended_at", job.ended_at.map(timestamp));
    fields.set("bytes", job.bytes);
    fields.set_some("pid", job.pid);
    fields.set("log_path", job.log_path.to_string_lossy());
    fields.set_true("pty", job.pty);
    fields.set_true("split", job.split);
    if let Some(Usage { processes, ports, memory_bytes, .. }) = &job.usage {
        let processes = processes.iter().map(|it| json!({"pid": it.pid, "command": it.command}));
        fields.set("processes", processes.collect::<Value>());
        fields.set("ports", ports.as_slice());
        fields.set("memory_bytes", *memory_bytes);
    }
    fields.set("cpu_ms", millis(job.cpu));
    fields.set("containment", job.containment.as_str());
    fields.set_labels(job);
    fields.0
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
    let job = &*event.job;
    let mut fields = Builder::default();
    fields.set("event", event.kind.as_str());
    fields.set("job", job.id.to_string());
    fields.set_some("name", job.name.as_deref());
    fields.set_labels(job);
    match &event.kind {
        EventKind::Queued | EventKind::Started => {
            fields.set("command", job.command.as_str());
            fields.set("cwd", job.cwd.to_string_lossy());
            fields.set_some("pid", job.pid.filter(|_| event.kind == EventKind::Started));
        }
        EventKind::Output(output) => fields.0.extend(chunk(output)),
        EventKind::Lagged { behind, skipped, .. } => {
            fields.set("behind", *behind);
            fields.set("skipped", *skipped);
        }
        EventKind::Alert { line, count, .. } => {
            fields.set("count", *count);
            fields.set("line", line.as_str());
        }
        EventKind::Ended(outcome) => {
            fields.set("outcome", outcome.as_str());
            fields.0.extend(state(job, &[]).0);
        }
        _ => {}
    }
    fields.0
}

/// Raw output: `stream`, `time`, the cursors `from` and `cursor` around it, and `output`, which is
/// not cleaned. A chunk can end inside a character. If it is not valid UTF-8, `output` has U+FFFD
/// there, and `base64` has all its bytes.
pub fn chunk(chunk: &Chunk) -> Fields {
    let mut fields = Builder::default();
    fields.set("stream", chunk.stream.as_str());
    fields.set("time", timestamp(chunk.time));
    fields.set("from", chunk.at.offset());
    fields.set("cursor", chunk.at.offset() + chunk.bytes.len() as u64);
    fields.set("output", String::from_utf8_lossy(&chunk.bytes));
    let is_lossy = str::from_utf8(&chunk.bytes).is_err();
    fields.set_some("base64", is_lossy.then(|| BASE64_STANDARD.encode(&chunk.bytes)));
    fields.0
}

/// A page of raw output: the job's state, a [`chunk`] for each of `chunks`, `cursor`, `skipped`,
/// `more`, `ended` and `done`.
pub fn page(page: &RawPage) -> Fields {
    let mut fields = state(&page.job, &[]);
    fields.set("chunks", page.chunks.iter().map(chunk).collect::<Value>());
    fields.set("cursor", page.next.offset());
    fields.set_count("skipped", page.skipped);
    fields.set_true("more", page.more);
    fields.set_true("ended", page.ended);
    fields.set_true("done", page.done);
    fields.0
}

/// An error: `error`, `message`, and `job` if a failed job records it.
pub fn error(error: &Error) -> Fields {
    let mut fields = Builder::default();
    fields.set("error", error.kind.as_str());
    fields.set("message", error.message.as_str());
    fields.set_some("job", error.job.map(|job| job.to_string()));
    fields.0
}

/// The output comes apart from the report, so that a caller who owns it need not copy it.
pub(crate) fn of_report(report: &Report, output: String, started: bool) -> Fields {
    let (job, text) = (&report.job, &report.text);
    let starting = started && job.status == Status::Running;
    let mut fields = state(job, &report.notes);
    fields.set_some("reason", report.reason.map(|reason| reason.as_str()));
    fields.set_some("match", report.matched.as_deref());
    fields.set_some("sent", report.sent);
    fields.set_some("cwd", job.persisted_cwd.as_ref().map(|cwd| cwd.to_string_lossy()));
    fields.set("output", output);
    if let Some(screen) = &report.screen {
        fields.set_screen(screen);
    }
    fields.set_count("from", text.from.offset());
    fields.set("cursor", text.cursor.offset());
    fields.set_true("more", text.more);
    let omitted = text.omitted.as_ref();
    fields.set_some(
        "omitted",
        omitted.map(|range| json!({"from": range.start.offset(), "to": range.end.offset()})),
    );
    fields.set_count("skipped", text.skipped);
    fields.set_true("lossy", text.lossy);
    fields.set_some("pid", job.pid.filter(|_| starting));
    if starting || omitted.is_some() {
        fields.set("log_path", job.log_path.to_string_lossy());
    }
    fields.set_list("ports", report.ports.iter().map(|port| (*port).into()));
    fields.set_list("finished", report.finished.iter().map(finished));
    fields.set_list("alerts", report.alerts.iter().map(alert));
    fields.0
}

fn state(job: &JobInfo, notes: &[String]) -> Builder {
    let mut fields = Builder(Fields::with_capacity(14));
    fields.set("job", job.id.to_string());
    fields.set_some("name", job.name.as_deref());
    fields.set_status(job.status, job.exit);
    let sentences: Vec<&str> =
        job.detail.iter().chain(&job.log_error).chain(notes).map(String::as_str).collect();
    fields.set_some("detail", (!sentences.is_empty()).then(|| sentences.join("; ")));
    fields.set_some("runtime_ms", job.known_runtime().map(millis));
    fields.set_true("waiting_for_input", job.waiting_for_input);
    fields.set_count("leftover", job.leftover.into());
    fields
}

fn summary(job: &JobInfo) -> Builder {
    let mut fields = state(job, &[]);
    fields.set_true("ready", job.ready && job.is_alive());
    fields.set_count("restarts", job.restarts.into());
    fields.set("unread_bytes", job.unread_bytes());
    fields.set("cwd", job.cwd.to_string_lossy());
    fields
}

fn finished(finished: &Finished) -> Value {
    let mut fields = Builder::default();
    fields.set("job", finished.job.to_string());
    fields.set_some("name", finished.name.as_deref());
    fields.set_status(finished.status, finished.exit);
    fields.set_some("last", finished.last.as_deref());
    fields.0.into()
}

fn alert(alert: &Alert) -> Value {
    let mut fields = Builder::default();
    fields.set("job", alert.job.to_string());
    fields.set_some("name", alert.name.as_deref());
    fields.set("count", alert.count);
    fields.set("line", alert.line.as_str());
    fields.0.into()
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Collects fields, and leaves out those that do not apply.
#[derive(Debug, Default)]
pub(crate) struct Builder(pub Fields);

impl Builder {
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn set_some(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    fn set_true(&mut self, name: &str, holds: bool) {
        self.set_some(name, holds.then_some(true));
    }

    fn set_count(&mut self, name: &str, count: u64) {
        self.set_some(name, (count > 0).then_some(count));
    }

    fn set_list(&mut self, name: &str, items: impl ExactSizeIterator<Item = Value>) {
        self.set_some(name, (items.len() > 0).then(|| items.collect::<Value>()));
    }

    fn set_labels(&mut self, job: &JobInfo) {
        self.set_some("labels", (!job.labels.is_empty()).then(|| json!(job.labels)));
    }

    fn set_status(&mut self, status: Status, exit: Option<Exit>) {
        self.set("status", status.as_str());
        match exit {
            Some(Exit::Code(code)) => self.set("exit_code", code),
            Some(Exit::Signal(signal)) => self.set("signal", signal.to_string()),
            _ => {}
        }
    }

    fn set_screen(&mut self, screen: &Screen) {
        self.set("screen", screen.text.as_str());
        let cursor = screen.cursor.map(|(row, col)| json!({"row": row, "col": col}));
        self.set_some("screen_cursor", cursor);
        let runs = screen.highlighted.iter().map(|run| json!({"row": run.row, "text": run.text}));
        self.set_list("highlighted", runs);
    }
}
