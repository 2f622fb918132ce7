//! Version 1 of the wire, which every release speaks. It is positional bincode, so no field or
//! variant between the first braces of a type here can be added, removed or moved.
#![allow(missing_docs, reason = "each part is documented on today's type")]

mod frozen;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, Utc};
pub use frozen::Frozen;
use frozen::{Bytes, Portable, frozen_enum, frozen_struct, is_set};
use uuid::Uuid;

use crate::terminal::{Key, Size};
use crate::{Cursor, JobId, SessionName, Signal, protocol, terminal, text};

// Requests.

frozen_enum!(Request = protocol::Request {
    Start(start: Box<Start>),
    Wait { jobs: Vec<JobRef>, wait: Wait },
    Read { job: JobRef, read: Read },
    Send { job: JobRef, input: Input, wait: Wait },
    Kill { job: JobRef, kill: Kill, is_cancel: bool },
    Status { job: JobRef, usage: bool },
    List(list: List),
    Pull { job: JobId, pull: Pull },
    Repaint(job: JobId),
    Gone(job: JobId),
    Observe,
    Arrivals(observer: u64),
    Release(lease: Lease),
    Close,
} later {
    StartAll "commands" => Observe, WaitAll "all" => Observe, KillAll "jobs" => Observe,
    Recipe "restart" => Observe, Take "take" => Observe,
});

frozen_struct!(Start = protocol::Start {
    spec: JobSpec, origin: Option<Origin>, wait: Wait, piped: bool,
} parts { client: ClientSettings } later { again } dropped { probe, asked });

frozen_struct!(JobSpec = crate::JobSpec {
    command: Command, cwd: Portable<Option<OsString>>,
    env: Portable<Vec<(OsString, OsString)>>, env_policy: EnvPolicy,
    name: Option<String>, replace: bool, stdin: bool, split: bool, pty: Option<Size>,
    timeout: Option<Duration>, grace: Duration, max_memory: Option<u64>, release: bool,
    labels: BTreeMap<String, String>,
} later { encoding, after, queue, restart, alert, persist, input, env_remove }
    dropped { fresh, stdin_is_terminal });

// Version 1 has none of these.
frozen_struct!(ClientSettings = protocol::ClientSettings {}
    later { cwd, login, shell, wrap, confine, on_end, redact, secrets } dropped { name });

frozen_enum!(Command = crate::Command {
    Shell(script: String), Sh(script: String), Argv(argv: Portable<Vec<OsString>>),
});

frozen_enum!(EnvPolicy = crate::EnvPolicy { Inherit, Scrub, Clean });

frozen_struct!(Origin = protocol::Origin {
    cwd: Portable<Result<OsString, String>>,
    env: Portable<Vec<(OsString, OsString)>>, umask: Option<u32>,
});

frozen_enum!(JobRef = crate::JobRef { Id(id: JobId), Name(name: String), Uuid(uuid: Uuid) });

frozen_struct!(Wait = crate::Wait {
    limit: Duration, until: Option<String>, until_port: Option<u16>, until_quiet: Option<Duration>,
    from: Option<Cursor>, max_bytes: usize, peek: bool, ignore_input: bool,
} later { until_ok, grep } dropped { until_ready, until_alert });

frozen_struct!(Read = crate::Read {
    part: Part, stream: Option<Stream>, max_bytes: usize, peek: bool,
});

frozen_enum!(Part = crate::Part {
    New, Page(from: Cursor), Tail(lines: usize),
    Grep { pattern: String, context: usize, from: Cursor }, Screen,
});

frozen_enum!(Stream = crate::Stream { Stdout, Stderr });

frozen_struct!(Input = crate::Input {
    text: Bytes, typed: bool, keys: Vec<Key>, eof: bool, signal: Option<Signal>,
    cols: Option<u64>, rows: Option<u64>,
});

frozen_struct!(Kill = crate::Kill {
    signal: Signal, grace: Option<Duration>, reason: Option<String>, max_bytes: usize, peek: bool,
});

frozen_struct!(List = crate::List { history: Option<(JobId, usize)>, usage: bool } dropped { alerts });

frozen_struct!(Pull = protocol::Pull {
    from: Cursor, stream: Option<Stream>, max_bytes: usize, limit: Duration, until_exit: bool,
    command_end: Option<Cursor>, input_was: Option<bool>, piped: bool,
} dropped { milestones });

frozen_enum!(Lease = protocol::Lease { Observer(observer: u64), Reader(job: JobId) });

// Replies.

frozen_enum!(Reply = protocol::Reply {
    Done,
    Report(report: Box<Report>),
    Info(job: Box<JobInfo>),
    Listing(listing: Listing),
    Raw(page: Box<RawPage>),
    Repaint { sequences: Bytes, cursor: Cursor },
    Observing(observer: u64),
    Jobs(jobs: Vec<JobId>),
} later { Reports "commands" => Done, Recipe "restart" => Done, Taken "take" => Done });

frozen_struct!(Report = crate::Report {
    job: JobInfo, reason: Option<Reason>, matched: Option<String>, text: Text,
    screen: Option<Screen>, sent: Option<u64>, notes: Vec<String>, finished: Vec<Finished>,
} dropped { alerts, ports });

frozen_enum!(Reason = crate::Reason { Exit, Pattern, Port, Quiet, Input, Deadline }
    later { Ok "until_ok" => Deadline, Alert "alert" => Deadline });

frozen_struct!(Text = text::Text {
    output: String, from: Cursor, cursor: Cursor, more: bool, omitted: Option<Range<Cursor>>,
    skipped: u64, lossy: bool,
});

frozen_struct!(Screen = terminal::Screen {
    text: String, size: Size, cursor: Option<(u16, u16)>, highlighted: Vec<Highlight>,
    full_screen: bool,
});

frozen_struct!(Highlight = terminal::Highlight { row: u16, text: String });

frozen_struct!(Finished = crate::Finished { job: JobId, status: Status, exit: Option<Exit> }
    dropped { name, last });

frozen_struct!(JobInfo = crate::JobInfo {
    id: JobId, uuid: Uuid, session: SessionName, name: Option<String>, command: String, cwd: Portable<PathBuf>,
    labels: BTreeMap<String, String>, split: bool, pty: bool, interactive: bool, status: Status,
    exit: Option<Exit>, detail: Option<String>, kill_reason: Option<String>, pid: Option<u32>,
    started_at: DateTime<Utc>, ended_at: Option<DateTime<Utc>>, runtime: Duration, bytes: u64,
    stderr_bytes: u64, read_cursor: Cursor, log_path: Portable<PathBuf>, log_error: Option<String>,
    leftover: u32, waiting_for_input: bool, containment: Containment, cpu: Duration,
    usage: Option<Usage>,
} dropped { ready, restarts, alerts, last_alert, persisted_cwd });

frozen_enum!(Status = crate::Status { Running, Exited, Killed, TimedOut, Failed, Lost }
    later { Queued "queue" => Running });

frozen_enum!(Exit = crate::Exit { Code(code: i32), Signal(signal: Signal) });

frozen_enum!(Containment = crate::Containment { Tag, Marker, Group });

frozen_struct!(Usage = crate::Usage {
    processes: Vec<Process>, ports: Vec<u16>, memory_bytes: u64,
});

frozen_struct!(Process = crate::Process { pid: u32, command: String });

frozen_struct!(Listing = crate::Listing {
    jobs: Vec<JobInfo>, next: Option<JobId>, damaged: Vec<String>,
} dropped { alerts });

frozen_struct!(RawPage = crate::RawPage {
    job: JobInfo, chunks: Vec<Chunk>, next: Cursor, skipped: u64, more: bool, ended: bool,
    done: bool,
});

frozen_struct!(Chunk = crate::Chunk {
    at: Cursor, stream_offset: u64, stream: Stream, time: DateTime<Utc>, bytes: Bytes,
});

frozen_struct!(Error = crate::Error { kind: ErrorKind, message: String, job: Option<JobId> }
    dropped { os_error });

frozen_enum!(
    ErrorKind = crate::ErrorKind {
        InvalidArgument,
        NotFound,
        WrongSession,
        NameInUse,
        SpawnFailed,
        NotRunning,
        NoStdin,
        Limit,
        Denied,
        Storage,
        Unsupported,
    }
);
