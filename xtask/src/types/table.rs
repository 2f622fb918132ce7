//! What the tools' schemas do not say: the settings, and the objects that the server sends.

use super::Type::{Bytes, Count, Flag, List, Map, Maybe, Number, Path, Success, Text, Word};
use super::{Field, Record, Type};

/// Each is named for its enum in `jobwarden-core`.
#[rustfmt::skip]
pub const WORDS: &[(&str, &[&str])] = &[
    ("Status", &["queued", "running", "exited", "killed", "timed_out", "failed", "lost"]),
    ("Reason", &["exit", "pattern", "port", "quiet", "ok", "alert", "input", "deadline"]),
    ("Outcome", &["ok", "error", "killed"]),
    ("Stream", &["stdout", "stderr"]),
    ("ErrorKind", &[
        "invalid_argument", "not_found", "wrong_session", "name_in_use", "spawn_failed",
        "not_running", "no_stdin", "limit", "denied", "storage", "unsupported",
    ]),
];

/// Fields that no record has: those of an error, an event's kind and bytes, and a raw page.
#[cfg(test)]
pub const UNTYPED: &[&str] = &["error", "message", "event", "base64", "chunks", "ended", "done"];

pub const SETTINGS: &[Field] = &[
    ("session", Text, "A detached session of this name, whose jobs outlive the host"),
    ("home", Path, "Where logs and records are kept"),
    ("cwd", Path, "Where jobs start"),
    ("host", Text, "Run the jobs on this machine, over ssh"),
    ("via", List(&Text), "Run the jobs behind a command that carries stdio"),
    ("max_jobs", Number, "The most live jobs"),
    ("max_log_bytes", Number, "The cap on one job's log"),
    ("max_store_bytes", Number, "The cap on the whole home"),
    ("keep_ms", Number, "How long an ended job is kept"),
    ("default_timeout_ms", Number, "The timeout of a job that names none"),
    ("max_wait_ms", Number, "The longest that one call waits. There is no limit by default"),
    ("env_policy", Text, "Which variables jobs inherit: inherit, scrub or clean"),
    ("login", Flag, "Take the jobs' environment from the login shell"),
    ("shell", Path, "What runs a command"),
    ("wrap", List(&Text), "Run every job under this command"),
    ("confine", List(&Path), "Let jobs write only there"),
    ("redact", Flag, "Mask the values of variables that look like secrets"),
    ("on_end", Text, "Run this when a job ends that no call is waiting for"),
];

pub const START_LABELS: Field = ("labels", Map, "Carried by the job's record and events");

const JOB: &[Field] = &[("job", Text, "The job's id"), ("name", Maybe(&Text), "The job's name")];
const LABELS: &[Field] = &[("labels", Map, "The host's labels")];
const COMMAND: &[Field] = &[("command", Text, "The command, as a shell would take it")];
const CWD: &[Field] = &[("cwd", Text, "The job's directory")];
const PID: &[Field] = &[("pid", Maybe(&Number), "The command's process")];

const STATUS: &[Field] = &[
    ("status", Word("Status"), "It follows the command, not its leftovers"),
    ("exit_code", Maybe(&Number), "Never beside a signal"),
    ("signal", Maybe(&Text), "The signal that ended the command"),
    ("success", Success, "Whether the command exited by itself with 0"),
];

const STATE: &[Field] = &[
    ("detail", Maybe(&Text), "Why it was ended or failed, and notes on this call"),
    (
        "runtime_ms",
        Count,
        "How long the command has run; 0 for a lost job, where that is not known",
    ),
    ("waiting_for_input", Flag, "It is blocked on its stdin or terminal"),
    ("leftover", Count, "How many processes have outlived the command"),
];

const REASON: &[Field] = &[("reason", Maybe(&Word("Reason")), "Why the wait returned")];
const ALERTS: &[Field] = &[("alerts", List(&Type::Record("Alert")), "Alerts not told before")];
const FINISHED: &[Field] =
    &[("finished", List(&Type::Record("Finished")), "Other jobs whose end was not told before")];
const PORTS: &[Field] = &[("ports", List(&Number), "Where the job listens, if that was looked up")];

const REPORT: &[Field] = &[
    ("output", Text, "Cleaned text"),
    ("match", Maybe(&Text), "The line that `until` matched"),
    ("sent", Maybe(&Number), "The bytes that the job took, if not all of a send"),
    ("cwd", Maybe(&Text), "The directory that `persist` has kept"),
    ("screen", Maybe(&Text), "A terminal's rows"),
    ("screen_cursor", Maybe(&Type::Record("Position")), "The terminal's cursor, unless hidden"),
    ("highlighted", List(&Type::Record("Highlight")), "Text that stands out on the screen"),
    ("from", Count, "Where the output began"),
    ("cursor", Number, "Where the next page starts"),
    ("more", Flag, "There is output or a match past `cursor`"),
    ("omitted", Maybe(&Type::Record("Range")), "The middle that was left out to fit"),
    ("skipped", Count, "How many bytes the log's cap dropped"),
    ("lossy", Flag, "Bytes that are not text were replaced"),
    ("log_path", Maybe(&Text), "From a start while the job runs, and beside `omitted`"),
];

const ROW: &[Field] = &[
    ("ready", Flag, "A condition of its start has been met"),
    ("restarts", Count, "How often it has been started again"),
    ("unread_bytes", Number, "The output past the read cursor"),
];

const FULL: &[Field] = &[
    ("uuid", Text, "An id that no other home has"),
    ("session", Text, "The session that owns it"),
    ("started_at", Text, "In RFC 3339"),
    ("ended_at", Maybe(&Text), "In RFC 3339"),
    ("bytes", Number, "How much it has written"),
    ("log_path", Text, "Its log"),
    ("pty", Flag, "It runs on a terminal"),
    ("split", Flag, "Its stderr is kept apart"),
    ("processes", List(&Type::Record("Process")), "Its live processes"),
    ("memory_bytes", Maybe(&Number), "What they hold"),
    ("cpu_ms", Number, "The processor time that it has used"),
    ("containment", Text, "How its processes are found"),
];

const MATCHES: &[Field] =
    &[("count", Number, "How many lines matched"), ("line", Text, "One of the newest")];
const SCREEN_ROW: Field = ("row", Number, "From 1");

const fn record(
    name: &'static str,
    doc: &'static str,
    groups: &'static [&'static [Field]],
) -> Record {
    Record { name, doc, event: None, groups }
}

const fn event(kind: &'static str, record: Record) -> Record {
    Record { event: Some(kind), ..record }
}

#[rustfmt::skip]
pub const RECORDS: &[Record] = &[
    record("Result", "A job's state, and the output that was asked for.",
        &[JOB, STATUS, STATE, REASON, REPORT, PID, PORTS, FINISHED, ALERTS]),
    record("BatchRow", "One job of a call on several.",
        &[JOB, COMMAND, STATUS, STATE, REASON, REPORT, PID, PORTS]),
    record("Batch", "The result of a call on several jobs.", &[
        &[
            ("jobs", List(&Type::Record("BatchRow")), "A row for each, in order"),
            ("detail", Maybe(&Text), "Notes on this call"),
        ],
        REASON, FINISHED, ALERTS,
    ]),
    record("Listing", "A list of jobs.", &[
        &[
            ("jobs", List(&Type::Record("Row")), "In order of creation"),
            ("cursor", Maybe(&Number), "Where the history goes on"),
            ("more", Flag, "The history goes on"),
            ("more_queued", Count, "How many queued jobs have no row"),
            ("damaged", List(&Text), "A sentence for each record that could not be read"),
        ],
        ALERTS,
    ]),
    record("Row", "One job of a list.", &[JOB, COMMAND, CWD, STATUS, STATE, ROW, PORTS]),
    record("JobRecord", "All that is known of one job.",
        &[JOB, COMMAND, CWD, STATUS, STATE, ROW, PORTS, PID, FULL, LABELS]),
    record("Process", "A live process of a job.",
        &[&[("pid", Number, "Its id"), ("command", Text, "Its command line")]]),
    record("Finished", "Another job that has ended.",
        &[JOB, STATUS, &[("last", Maybe(&Text), "The most telling line of a failure")]]),
    record("Alert", "Lines that matched a job's `alert`.", &[JOB, MATCHES]),
    record("Range", "A part of a log.",
        &[&[("from", Number, "Its first cursor"), ("to", Number, "The cursor past it")]]),
    record("Position", "A cell of a screen.", &[&[SCREEN_ROW, ("col", Number, "From 1")]]),
    record("Highlight", "Text that stands out on a screen.",
        &[&[SCREEN_ROW, ("text", Text, "The text")]]),
    record("StartRequest", "A job that is about to start.", &[
        COMMAND,
        &[
            ("argv", List(&Text), "The program and its arguments, if no shell runs it"),
            ("cwd", Maybe(&Text), "As the call gave it"),
            ("env", Map, "The variables that the call adds"),
            ("name", Maybe(&Text), "The job's name"),
            ("timeout_ms", Maybe(&Number), "When it will be ended"),
            ("stdin", Flag, "It can be sent input"),
            ("pty", Flag, "It runs on a terminal, and can be sent input"),
            ("persist", Flag, "Its state will be that of later jobs"),
            ("release", Flag, "What it starts can outlive it"),
        ],
        LABELS,
    ]),
    record("SendRequest", "Input that is about to be sent to a job.", &[
        JOB, COMMAND, LABELS,
        &[
            ("text", Text, "Sent as is"),
            ("keys", List(&Text), "Sent after the text"),
            ("eof", Flag, "Its input then ends"),
            ("signal", Maybe(&Text), "Sent first"),
        ],
    ]),
    event("queued", record("QueuedEvent", "A job waits to start.", &[JOB, LABELS, COMMAND, CWD])),
    event("started", record("StartedEvent", "A job started.", &[JOB, LABELS, COMMAND, CWD, PID])),
    event("output", record("OutputEvent", "A job wrote something.", &[
        JOB, LABELS,
        &[
            ("output", Text, "Raw text, in whole characters"),
            ("data", Bytes, "The exact bytes"),
            ("stream", Word("Stream"), "Always stdout, unless the job is `split`"),
            ("time", Text, "In RFC 3339"),
            ("from", Number, "The cursor of its first byte"),
            ("cursor", Number, "The cursor past it"),
        ],
    ])),
    event("lagged", record("LaggedEvent", "The reader is catching up from the log.", &[
        JOB, LABELS,
        &[
            ("behind", Number, "How many bytes it has yet to be given"),
            ("skipped", Number, "How many the log's cap has dropped"),
        ],
    ])),
    event("waiting_for_input",
        record("WaitingForInputEvent", "A job is blocked on its input.", &[JOB, LABELS])),
    event("ready", record("ReadyEvent", "A condition of a job's start was met.", &[JOB, LABELS])),
    event("alert", record("AlertEvent", "Lines matched a job's `alert`.", &[JOB, LABELS, MATCHES])),
    event("ended", record("EndedEvent", "A job's command ended, after all that it wrote.",
        &[JOB, LABELS, &[("outcome", Word("Outcome"), "How, in one word")], STATUS, STATE])),
];
