//! Every object that the native tools and the events send: each field's name, type, source and
//! meaning. The structs have the names that the Python and Node packages give them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use jobwarden_actors::Event;
use jobwarden_core::{self as warden, Cursor, JobId, JobInfo, Outcome, RawPage, Reason, Report};
use jobwarden_core::{Reports, Signal, Status, Stream};

use crate::output::results;
use crate::schema::{Count, Record};

/// What the tools and a host's pipes return.
pub const RESULTS: &[Record] =
    &[Result::RECORD, Batch::RECORD, Listing::RECORD, JobRecord::RECORD, Exit::RECORD];
/// The events, each of which is named for the value of its field `event`.
pub const EVENTS: &[Record] = &[
    QueuedEvent::RECORD,
    StartedEvent::RECORD,
    OutputEvent::RECORD,
    LaggedEvent::RECORD,
    WaitingForInputEvent::RECORD,
    ReadyEvent::RECORD,
    AlertEvent::RECORD,
    EndedEvent::RECORD,
];

/// How much of its command a row shows. The full record has more.
const ROW_COMMAND_BYTES: usize = 1000;

pub(crate) type Texts = BTreeMap<String, String>;

// The groups of fields that several results share.
results! {
    /// Which job a result is about.
    struct Identity(job: JobId, name: &Option<String>) {
        job: JobId = job => "The job's id",
        name: Option<String> = name.clone() => "The job's name",
    }

    /// Whether and how a command has ended.
    struct Ending(status: Status, code: Option<i32>, signal: Option<Signal>, stages: &[i32]) {
        status: Status = status => "It follows the command, not its leftovers",
        exit_code: Option<i32> = code => "Never beside a signal",
        signal: Option<Signal> = signal => "The signal that ended the command",
        pipe_codes: Vec<i32> = stages.to_vec()
            => "The exit code of each stage of the last pipeline, if an earlier stage failed",
    }

    /// How the command of a `run` or a `spawn` has ended.
    struct Exit(job: &JobInfo) {
        job: JobId = job.id => "The job's id",
        ending: Ending = ending(job.status, job.exit, &job.pipe_codes),
        detail: Option<String> = job.detail.clone() => "Why it was ended",
        runtime_ms: Option<Duration> = job.known_runtime() => "How long the command has run",
    }

    /// Where a job stands.
    struct State(job: &JobInfo, notes: &[String]) {
        ending: Ending = ending(job.status, job.exit, &job.pipe_codes),
        detail: Option<String> = sentences(job.detail.iter().chain(&job.log_error).chain(notes))
            => "Why it was ended or failed, and notes on this call",
        runtime_ms: Option<Duration> = job.known_runtime()
            => "How long the command has run; 0 for a lost job, where that is not known",
        waiting_for_input: bool = job.waiting_for_input => "It is blocked on its stdin or terminal",
        leftover: Count = Count(job.leftover.into())
            => "How many processes have outlived the command",
    }

    /// What a row and a full record both have.
    struct Summary(job: &JobInfo, ready: bool) {
        identity: Identity = Identity::new(job.id, &job.name),
        state: State = State::new(job, &[]),
        ready: bool = ready => "A condition of its start has been met",
        port: Option<u16> = job.port => "The TCP port that it was given",
        restarts: Count = Count(job.restarts.into()) => "How often it has been started again",
        holds_place: bool = job.holds_place => "It holds one of the home's places for heavy jobs",
        sandboxed: bool = job.sandboxed => "It runs in a client's sandbox",
        unread_bytes: u64 = job.unread_bytes() => "The output past the read cursor",
        cwd: PathBuf = job.cwd.clone() => "The job's directory",
    }

    /// What other jobs have done meanwhile.
    struct News(finished: &[warden::Finished], alerts: &[warden::Alert]) {
        finished: Vec<Finished> = finished.iter().map(Finished::new).collect()
            => "Other jobs whose end was not told before",
        alerts: Vec<Alert> = alerts.iter().map(Alert::new).collect() => "Alerts not told before",
        earlier: Earlier = Earlier::new(&[]),
    }

    /// What an MCP server adds to its first result.
    struct Earlier(jobs: &[JobInfo]) {
        earlier: Vec<EarlierJob> = jobs.iter().map(EarlierJob::new).collect()
            => "Once: the named jobs that the last session in this directory still had",
    }

    /// A terminal's screen, if the call returns one.
    struct Screen(screen: Option<&warden::terminal::Screen>) {
        screen: Option<String> = screen.map(|it| it.text.clone()) => "A terminal's rows",
        screen_cursor: Option<Position> = screen.and_then(|it| it.cursor).map(Position::new)
            => "The terminal's cursor, unless hidden",
        highlighted: Vec<Highlight> =
            screen.iter().flat_map(|it| &it.highlighted).map(Highlight::new).collect()
            => "Text that stands out on the screen",
    }

    /// What a job's live processes hold, if that was looked up.
    struct Usage(usage: Option<&warden::Usage>) {
        processes: Option<Vec<Process>> =
            usage.map(|it| it.processes.iter().map(Process::new).collect()) => "Its live processes",
        more_processes: Count = Count(usage.map_or(0, |it| it.more_processes))
            => "How many further processes it has",
        ports: Option<Vec<u16>> = usage.map(|it| it.ports.clone()) => "Where they listen",
        memory_bytes: Option<u64> = usage.map(|it| it.memory_bytes) => "What they hold",
    }
}

// The output comes apart from the report, so that a caller who owns it need not copy it.
results! {
    /// A job's state, and the output that was asked for.
    struct Result(report: &Report, output: String, is_start: bool) {
        identity: Identity = Identity::new(report.job.id, &report.job.name),
        state: State = State::new(&report.job, &[&report.notes, report.activity.as_slice()].concat()),
        reason: Option<Reason> = report.reason => "Why the wait returned",
        port: Option<u16> = report.job.port => "The TCP port that it was given",
        r#match: Option<String> = report.matched.clone() => "The line that `until` matched",
        sent: Option<u64> = report.sent => "The bytes that the job took, if not all of a send",
        cwd: Option<PathBuf> = report.job.persisted_cwd.clone().map(Into::into)
            => "The directory that `persist` has kept",
        output: String = output => "Cleaned text",
        screen: Screen = Screen::new(report.screen.as_ref()),
        from: Count = Count(report.text.from.offset()) => "Where the output began",
        cursor: Cursor = report.text.cursor => "Where the next page starts",
        more: bool = report.text.more => "There is output or a match past `cursor`",
        omitted: Option<Range> = report.text.omitted.as_ref().map(Range::new)
            => "The middle that was left out to fit",
        skipped: Count = Count(report.text.skipped) => "How many bytes the log's cap dropped",
        lossy: bool = report.text.lossy => "Bytes that are not text were replaced",
        pid: Option<u32> = report.job.pid.filter(|_| goes_on(report, is_start))
            => "The command's process, from a start while the job runs",
        log_path: Option<PathBuf> = (goes_on(report, is_start) || report.text.omitted.is_some())
            .then(|| report.job.log_path.clone())
            => "From a start while the job runs, and beside `omitted`",
        ports: Vec<u16> = report.ports.clone() => "Where the job listens, if that was looked up",
        news: News = News::new(&report.finished, &report.alerts),
    }

    /// One job of a call on several.
    struct BatchRow(report: &Report) {
        result: Result = Result::new(report, report.output().to_owned(), false),
        ready: bool = report.job.ready && (report.job.is_alive() || report.reason == Some(Reason::Ok))
            => "A condition of its start has been met",
        command: String = short_command(&report.job) => "The command, as a shell would take it",
    }

    /// The result of a call on several jobs.
    struct Batch(reports: &Reports) {
        reason: Option<Reason> = reports.reason => "Why the wait returned",
        detail: Option<String> = sentences(&reports.notes) => "Notes on this call",
        more: bool = reports.more => "Further jobs were waited for, and the next wait has their rows",
        news: News = News::new(&reports.finished, &reports.alerts),
        jobs: Option<Vec<BatchRow>> = Some(reports.jobs.iter().map(BatchRow::new).collect())
            => "A row for each, in order",
    }

    /// One job of a list.
    struct Row(job: &JobInfo) {
        summary: Summary = Summary::new(job, job.ready && job.is_alive()),
        ports: Vec<u16> = job.usage.iter().flat_map(|it| it.ports.clone()).collect()
            => "Where the job listens, if that was looked up",
        command: String = short_command(job) => "The command, as a shell would take it",
    }

    /// A list of jobs.
    struct Listing(listing: &warden::Listing, more_queued: u64) {
        jobs: Option<Vec<Row>> = Some(listing.jobs.iter().map(Row::new).collect())
            => "In order of creation",
        cursor: Option<u64> = listing.next.map(JobId::number) => "Where the history goes on",
        more: bool = listing.next.is_some() => "The history goes on",
        damaged: Vec<String> = listing.damaged.clone()
            => "A sentence for each record that could not be read",
        alerts: Vec<Alert> = listing.alerts.iter().map(Alert::new).collect()
            => "Alerts not told before",
        earlier: Earlier = Earlier::new(&[]),
        more_queued: Count = Count(more_queued) => "How many queued jobs have no row",
    }

    /// All that is known of one job.
    struct JobRecord(job: &JobInfo) {
        summary: Summary = Summary::new(job, job.ready),
        command: String = job.command.clone() => "The command, as a shell would take it",
        uuid: String = job.uuid.to_string() => "An id that no other home has",
        session: String = job.session.to_string() => "The session that owns it",
        started_at: DateTime<Utc> = job.started_at => "In RFC 3339",
        ended_at: Option<DateTime<Utc>> = job.ended_at => "In RFC 3339",
        bytes: u64 = job.bytes => "How much it has written",
        pid: Option<u32> = job.pid => "The command's process",
        log_path: PathBuf = job.log_path.clone() => "Its log",
        pty: bool = job.pty => "It runs on a terminal",
        split: bool = job.split => "Its stderr is kept apart",
        usage: Usage = Usage::new(job.usage.as_ref()),
        cpu_ms: Duration = job.cpu => "The processor time that it has used",
        containment: &'static str = job.containment.as_str() => "How its processes are found",
        labels: Texts = job.labels.clone() => "The host's labels",
    }

    /// A live process of a job.
    struct Process(process: &warden::Process) {
        pid: u32 = process.pid => "Its id",
        command: String = process.command.clone() => "Its command line",
    }

    /// Another job that has ended.
    struct Finished(other: &warden::Finished) {
        identity: Identity = Identity::new(other.job, &other.name),
        ending: Ending = ending(other.status, other.exit, &other.pipe_codes),
        last: Option<String> = other.last.clone() => "A failure's most telling line, or who ended it",
    }

    /// A job of the last session in this directory.
    struct EarlierJob(job: &JobInfo) {
        identity: Identity = Identity::new(job.id, &job.name),
        status: Status = job.status => "How it ended",
        command: String = short_command(job) => "The command, as a shell would take it",
    }

    /// Lines that matched a job's `alert`.
    struct Alert(alert: &warden::Alert) {
        identity: Identity = Identity::new(alert.job, &alert.name),
        count: u64 = alert.count => "How many lines matched",
        line: String = alert.line.clone() => "One of the newest",
    }

    /// A part of a log.
    struct Range(range: &std::ops::Range<Cursor>) {
        from: Cursor = range.start => "Its first cursor",
        to: Cursor = range.end => "The cursor past it",
    }

    /// A cell of a screen.
    struct Position(cell: (u16, u16)) {
        row: u16 = cell.0 => "From 1",
        col: u16 = cell.1 => "From 1",
    }

    /// Text that stands out on a screen.
    struct Highlight(run: &warden::terminal::Highlight) {
        row: u16 = run.row => "From 1",
        text: String = run.text.clone() => "The text",
    }

    /// A call that failed.
    struct Error(error: &warden::Error) {
        error: &'static str = error.kind.as_str() => "Its kind",
        message: String = error.message.clone() => "The cause and the way out",
        job: Option<JobId> = error.job => "The failed job that records it",
    }

    /// Raw bytes that arrived together on one stream.
    struct Chunk(chunk: &warden::Chunk) {
        stream: Stream = chunk.stream => "Always stdout, unless the job is `split`",
        time: DateTime<Utc> = chunk.time => "In RFC 3339",
        from: Cursor = chunk.at => "The cursor of its first byte",
        cursor: u64 = chunk.at.offset() + chunk.bytes.len() as u64 => "The cursor past it",
        output: String = String::from_utf8_lossy(&chunk.bytes).into() => "Raw text",
        base64: Option<String> =
            str::from_utf8(&chunk.bytes).is_err().then(|| BASE64_STANDARD.encode(&chunk.bytes))
            => "The exact bytes",
    }

    /// A page of raw output.
    struct Page(page: &RawPage) {
        identity: Identity = Identity::new(page.job.id, &page.job.name),
        state: State = State::new(&page.job, &[]),
        chunks: Option<Vec<Chunk>> = Some(page.chunks.iter().map(Chunk::new).collect())
            => "In order of arrival",
        cursor: Cursor = page.next => "Where the next page starts",
        skipped: Count = Count(page.skipped) => "How many bytes the log's cap dropped",
        more: bool = page.more => "There is output past `cursor`",
        ended: bool = page.ended => "The command has ended, and all that it wrote has been given",
        done: bool = page.done => "No more output can come",
    }
}

results! {
    /// What every event has.
    struct EventHead(event: &Event) {
        event: &'static str = event.kind.as_str() => "Its kind",
        identity: Identity = Identity::new(event.job.id, &event.job.name),
        labels: Texts = event.job.labels.clone() => "The host's labels",
    }

    /// A job waits to start.
    struct QueuedEvent(event: &Event) {
        head: EventHead = EventHead::new(event),
        command: String = event.job.command.clone() => "The command, as a shell would take it",
        cwd: PathBuf = event.job.cwd.clone() => "The job's directory",
    }

    /// A job started.
    struct StartedEvent(event: &Event) {
        queued: QueuedEvent = QueuedEvent::new(event),
        pid: Option<u32> = event.job.pid => "The command's process",
    }

    /// A job wrote something.
    struct OutputEvent(event: &Event, chunk: &warden::Chunk) {
        head: EventHead = EventHead::new(event),
        chunk: Chunk = Chunk::new(chunk),
    }

    /// The reader is catching up from the log.
    struct LaggedEvent(event: &Event, behind: u64, skipped: u64) {
        head: EventHead = EventHead::new(event),
        behind: u64 = behind => "How many bytes it has yet to be given",
        skipped: u64 = skipped => "How many the log's cap has dropped",
    }

    /// A job is blocked on its input.
    struct WaitingForInputEvent(event: &Event) {
        head: EventHead = EventHead::new(event),
    }

    /// A condition of a job's start was met.
    struct ReadyEvent(event: &Event) {
        head: EventHead = EventHead::new(event),
    }

    /// Lines matched a job's `alert`.
    struct AlertEvent(event: &Event, count: u64, line: &str) {
        head: EventHead = EventHead::new(event),
        count: u64 = count => "How many lines matched",
        line: String = line.to_owned() => "One of the newest",
    }

    /// A job's command ended, after all that it wrote.
    struct EndedEvent(event: &Event, outcome: Outcome) {
        head: EventHead = EventHead::new(event),
        outcome: Outcome = outcome => "How, in one word",
        state: State = State::new(&event.job, &[]),
    }
}

fn ending(status: Status, exit: Option<warden::Exit>, pipe_codes: &[i32]) -> Ending {
    match exit {
        Some(warden::Exit::Code(code)) => Ending::new(status, Some(code), None, pipe_codes),
        Some(warden::Exit::Signal(signal)) => Ending::new(status, None, Some(signal), pipe_codes),
        _ => Ending::new(status, None, None, pipe_codes),
    }
}

/// Whether the report is of a start that leaves its job running.
fn goes_on(report: &Report, is_start: bool) -> bool {
    is_start && report.job.status == Status::Running
}

fn sentences<'a>(notes: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let notes: Vec<&str> = notes.into_iter().map(String::as_str).collect();
    (!notes.is_empty()).then(|| notes.join("; "))
}

fn short_command(job: &JobInfo) -> String {
    shortened(&job.command, ROW_COMMAND_BYTES)
}

/// At most this many bytes of a text, and then a mark if there was more.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let end = text.floor_char_boundary(most);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
