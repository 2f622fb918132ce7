"""Arguments, results and events. Written by `cargo xtask types`: do not edit."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, Union

from ._record import JobRef, Json, Question, Record, bytes_of

__all__ = [
    "Status",
    "Reason",
    "Outcome",
    "Stream",
    "ErrorKind",
    "Settings",
    "StartArguments",
    "WaitArguments",
    "ReadArguments",
    "SendArguments",
    "KillArguments",
    "ListArguments",
    "JobSpec",
    "RunArguments",
    "Result",
    "Position",
    "Highlight",
    "Range",
    "Finished",
    "Alert",
    "EarlierJob",
    "Batch",
    "BatchRow",
    "Listing",
    "Row",
    "JobRecord",
    "Process",
    "Exit",
    "StartRequest",
    "SendRequest",
    "QueuedEvent",
    "StartedEvent",
    "OutputEvent",
    "LaggedEvent",
    "WaitingForInputEvent",
    "ReadyEvent",
    "AlertEvent",
    "EndedEvent",
    "Event",
]

Status = Literal["queued", "running", "exited", "killed", "timed_out", "failed", "lost"]
Reason = Literal["exit", "pattern", "port", "quiet", "ok", "alert", "input", "deadline"]
Outcome = Literal["ok", "error", "killed"]
Stream = Literal["stdout", "stderr"]
ErrorKind = Literal["invalid_argument", "not_found", "wrong_session", "name_in_use", "spawn_failed", "not_running", "no_stdin", "limit", "denied", "storage", "unsupported"]


class Settings(TypedDict, total=False):
    """The settings of a session. Each is the flag of the same name."""

    session: str | None
    "A detached session of this name, whose jobs outlive the host"
    home: str | os.PathLike[str] | None
    "Where logs and records are kept"
    cwd: str | os.PathLike[str] | None
    "Where jobs start"
    host: str | None
    "Run the jobs on this machine, over ssh"
    via: Sequence[str] | None
    "Run the jobs behind a command that carries stdio"
    max_jobs: int | None
    "The most live jobs"
    max_heavy: int | None
    "The home's places for heavy jobs, as this session counts"
    heavy_if: str | None
    "Make each job heavy whose command matches this regular expression"
    max_log_bytes: int | None
    "The cap on one job's log"
    max_store_bytes: int | None
    "The cap on the whole home"
    keep_ms: int | None
    "How long an ended job is kept"
    default_timeout_ms: int | None
    "The timeout of a job that names none"
    max_wait_ms: int | None
    "The longest that one call waits. There is no limit by default"
    env_policy: str | None
    "Which variables jobs inherit: inherit, scrub or clean"
    login: bool | None
    "Take the jobs' environment from the login shell"
    shell: str | os.PathLike[str] | None
    "What runs a command"
    wrap: Sequence[str] | None
    "Run every job under this command"
    confine: Sequence[str | os.PathLike[str]] | None
    "Let jobs write only there"
    redact: bool | None
    "False turns the masking of secrets off"
    earlier: bool | None
    "Have the first result tell what the last session in this directory still had"
    on_end: str | None
    "Run this when a job ends that no call is waiting for"


class StartArguments(TypedDict, total=False):
    """The arguments of `job_start`."""

    parallel: int | None
    "How many commands run at once"
    cwd: str | os.PathLike[str] | None
    "Working directory"
    env: Mapping[str, str | None] | Sequence[str] | None
    "Variables, each NAME=value"
    env_file: str | os.PathLike[str] | None
    "File of variables, such as .env"
    persist: bool | None
    "Keep its directory and variables for later jobs"
    fresh: bool | None
    "Ignore what persist kept"
    name: str | None
    "A name to use as its id"
    replace: bool | None
    "End the job of that name first; with no command, rerun it"
    after: Sequence[JobRef] | None
    "Jobs that must succeed or be ready first"
    port: bool | None
    "Give it a free $PORT and wait until it listens"
    restart: int | None
    "Times to rerun on failure"
    heavy: bool | None
    "Wait for a turn at the CPU, for a build or tests"
    alert: str | None
    "Regex; later results tell its matches"
    until_ok: str | None
    "Wait until this command succeeds"
    stdin: bool | None
    "Keep open for job_send"
    split: bool | None
    "Keep stderr apart"
    pty: bool | None
    "Use a terminal, for REPLs and prompts"
    cols: int | None
    "Terminal width"
    rows: int | None
    "Terminal height"
    encoding: str | None
    "If not UTF-8: gbk, ..."
    timeout_ms: int | None
    "End the job after this long"
    grace_ms: int | None
    "TERM to KILL"
    max_memory_mb: int | None
    "End it above this"
    release: bool | None
    "Let what it spawns outlive it"
    wait_ms: int | None
    "Longest wait (default 10000); never ends the job"
    until: str | None
    "Wait for a line that matches this regex"
    until_port: int | None
    "Wait until it listens on this port"
    until_quiet_ms: int | None
    "Wait for silence"
    ignore_input: bool | None
    "Go on waiting when the job blocks on input"
    peek: bool | None
    "Leave the output new, and the job's end unreported"
    max_bytes: int | None
    "Limit on the output"
    input: bytes | str | None
    "Up to 16 MiB for its stdin, which then ends unless stdin is set"
    env_policy: str | None
    "Which variables it inherits: inherit, scrub or clean"
    queue: str | None
    "Wait for a place in the session's queue of this name"
    queue_parallel: int | None
    "How many jobs of that queue run at once; 1 in a new queue"
    labels: Mapping[str, str] | None
    "Carried by the job's record and events"


class WaitArguments(TypedDict, total=False):
    """The arguments of `job_wait`."""

    grep: str | None
    "Await and show only lines with this regex"
    context: int | None
    "Lines around them"
    cursor: int | None
    "Where until starts"
    wait_ms: int | None
    "Longest wait (default 30000)"
    until: str | None
    "Wait for a line that matches this regex"
    until_port: int | None
    "Wait until it listens on this port"
    until_quiet_ms: int | None
    "Wait for silence"
    ignore_input: bool | None
    "Go on waiting when the job blocks on input"
    peek: bool | None
    "Leave the output new, and the job's end unreported"
    max_bytes: int | None
    "Limit on the output"


class ReadArguments(TypedDict, total=False):
    """The arguments of `job_read`."""

    cursor: int | None
    "Offset to read from; 0 is the start"
    tail: int | None
    "This many last lines"
    screen: bool | None
    "A pty's screen"
    grep: str | None
    "Search the whole log for this regex"
    context: int | None
    "Lines around a match"
    stream: Stream | None
    "Of a split job"
    max_bytes: int | None
    "Limit on the output"
    peek: bool | None
    "Leave the output new, and the job's end unreported"


class SendArguments(TypedDict, total=False):
    """The arguments of `job_send`."""

    keys: Sequence[str] | None
    "Keys to press after it, such as Enter, Up or Ctrl+C"
    eof: bool | None
    "Then end its input"
    signal: str | None
    "INT, HUP, ..."
    cols: int | None
    "New width"
    rows: int | None
    "New height"
    wait_ms: int | None
    "Longest wait (default 5000)"
    until: str | None
    "Wait for a line that matches this regex"
    until_port: int | None
    "Wait until it listens on this port"
    until_quiet_ms: int | None
    "Wait for silence"
    ignore_input: bool | None
    "Go on waiting when the job blocks on input"
    peek: bool | None
    "Leave the output new, and the job's end unreported"
    max_bytes: int | None
    "Limit on the output"


class KillArguments(TypedDict, total=False):
    """The arguments of `job_kill`."""

    signal: str | None
    "Sent first (default TERM)"
    grace_ms: int | None
    "Until KILL"
    reason: str | None
    "For the record"
    max_bytes: int | None
    "Limit on the output"
    peek: bool | None
    "Leave the output new, and the job's end unreported"


class ListArguments(TypedDict, total=False):
    """The arguments of `job_list`."""

    cursor: int | None
    "From the last page"


class JobSpec(TypedDict, total=False):
    """One job of a batch. It needs `command` or `argv`."""

    command: str | None
    "Bash script"
    argv: Sequence[str] | None
    "Program and arguments, run without a shell"
    cwd: str | os.PathLike[str] | None
    "Working directory"
    env: Mapping[str, str | None] | Sequence[str] | None
    "Variables, each NAME=value"
    env_file: str | os.PathLike[str] | None
    "File of variables, such as .env"
    persist: bool | None
    "Keep its directory and variables for later jobs"
    fresh: bool | None
    "Ignore what persist kept"
    name: str | None
    "A name to use as its id"
    replace: bool | None
    "End the job of that name first; with no command, rerun it"
    after: Sequence[JobRef] | None
    "Jobs that must succeed or be ready first"
    port: bool | None
    "Give it a free $PORT and wait until it listens"
    restart: int | None
    "Times to rerun on failure"
    heavy: bool | None
    "Wait for a turn at the CPU, for a build or tests"
    alert: str | None
    "Regex; later results tell its matches"
    until_ok: str | None
    "Wait until this command succeeds"
    stdin: bool | None
    "Keep open for job_send"
    split: bool | None
    "Keep stderr apart"
    pty: bool | None
    "Use a terminal, for REPLs and prompts"
    cols: int | None
    "Terminal width"
    rows: int | None
    "Terminal height"
    encoding: str | None
    "If not UTF-8: gbk, ..."
    timeout_ms: int | None
    "End the job after this long"
    grace_ms: int | None
    "TERM to KILL"
    max_memory_mb: int | None
    "End it above this"
    release: bool | None
    "Let what it spawns outlive it"
    until: str | None
    "Wait for a line that matches this regex"
    until_port: int | None
    "Wait until it listens on this port"
    until_quiet_ms: int | None
    "Wait for silence"
    input: bytes | str | None
    "Up to 16 MiB for its stdin, which then ends unless stdin is set"
    env_policy: str | None
    "Which variables it inherits: inherit, scrub or clean"
    queue: str | None
    "Wait for a place in the session's queue of this name"
    queue_parallel: int | None
    "How many jobs of that queue run at once; 1 in a new queue"
    labels: Mapping[str, str] | None
    "Carried by the job's record and events"


class RunArguments(TypedDict, total=False):
    """The arguments of `run` and `spawn`."""

    cwd: str | os.PathLike[str] | None
    "Working directory"
    env: Mapping[str, str | None] | Sequence[str] | None
    "Variables, each NAME=value"
    env_file: str | os.PathLike[str] | None
    "File of variables, such as .env"
    persist: bool | None
    "Keep its directory and variables for later jobs"
    fresh: bool | None
    "Ignore what persist kept"
    after: Sequence[JobRef] | None
    "Jobs that must succeed or be ready first"
    heavy: bool | None
    "Wait for a turn at the CPU, for a build or tests"
    timeout_ms: int | None
    "End the job after this long"
    grace_ms: int | None
    "TERM to KILL"
    max_memory_mb: int | None
    "End it above this"
    env_policy: str | None
    "Which variables it inherits: inherit, scrub or clean"
    queue: str | None
    "Wait for a place in the session's queue of this name"
    queue_parallel: int | None
    "How many jobs of that queue run at once; 1 in a new queue"
    labels: Mapping[str, str] | None
    "Carried by the job's record and events"
    merge: bool | None
    "Send stderr to stdout too, which keeps the order of the two"


@dataclass(frozen=True, repr=False)
class Result(Record):
    """A job's state, and the output that was asked for."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended or failed, and notes on this call"
    runtime_ms: int
    "How long the command has run; 0 for a lost job, where that is not known"
    waiting_for_input: bool
    "It is blocked on its stdin or terminal"
    leftover: int
    "How many processes have outlived the command"
    reason: Reason | None
    "Why the wait returned"
    port: int | None
    "The TCP port that it was given"
    match: str | None
    "The line that `until` matched"
    sent: int | None
    "The bytes that the job took, if not all of a send"
    cwd: str | None
    "The directory that `persist` has kept"
    output: str
    "Cleaned text"
    screen: str | None
    "A terminal's rows"
    screen_cursor: Position | None
    "The terminal's cursor, unless hidden"
    highlighted: list[Highlight]
    "Text that stands out on the screen"
    from_: int
    "Where the output began"
    cursor: int
    "Where the next page starts"
    more: bool
    "There is output or a match past `cursor`"
    omitted: Range | None
    "The middle that was left out to fit"
    skipped: int
    "How many bytes the log's cap dropped"
    lossy: bool
    "Bytes that are not text were replaced"
    pid: int | None
    "The command's process, from a start while the job runs"
    log_path: str | None
    "From a start while the job runs, and beside `omitted`"
    ports: list[int]
    "Where the job listens, if that was looked up"
    finished: list[Finished]
    "Other jobs whose end was not told before"
    alerts: list[Alert]
    "Alerts not told before"
    earlier: list[EarlierJob]
    "Once: the named jobs that the last session in this directory still had"

    @classmethod
    def from_json(cls, json: Json) -> Result:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
            json.get("waiting_for_input", False),
            json.get("leftover", 0),
            json.get("reason"),
            json.get("port"),
            json.get("match"),
            json.get("sent"),
            json.get("cwd"),
            json["output"],
            json.get("screen"),
            Position.from_json(json["screen_cursor"]) if "screen_cursor" in json else None,
            [Highlight.from_json(item) for item in json.get("highlighted", ())],
            json.get("from", 0),
            json["cursor"],
            json.get("more", False),
            Range.from_json(json["omitted"]) if "omitted" in json else None,
            json.get("skipped", 0),
            json.get("lossy", False),
            json.get("pid"),
            json.get("log_path"),
            json.get("ports", []),
            [Finished.from_json(item) for item in json.get("finished", ())],
            [Alert.from_json(item) for item in json.get("alerts", ())],
            [EarlierJob.from_json(item) for item in json.get("earlier", ())],
        )


@dataclass(frozen=True, repr=False)
class Position(Record):
    """A cell of a screen."""

    row: int
    "From 1"
    col: int
    "From 1"

    @classmethod
    def from_json(cls, json: Json) -> Position:
        return cls(
            json["row"],
            json["col"],
        )


@dataclass(frozen=True, repr=False)
class Highlight(Record):
    """Text that stands out on a screen."""

    row: int
    "From 1"
    text: str
    "The text"

    @classmethod
    def from_json(cls, json: Json) -> Highlight:
        return cls(
            json["row"],
            json["text"],
        )


@dataclass(frozen=True, repr=False)
class Range(Record):
    """A part of a log."""

    from_: int
    "Its first cursor"
    to: int
    "The cursor past it"

    @classmethod
    def from_json(cls, json: Json) -> Range:
        return cls(
            json["from"],
            json["to"],
        )


@dataclass(frozen=True, repr=False)
class Finished(Record):
    """Another job that has ended."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    last: str | None
    "A failure's most telling line, or who ended it"

    @classmethod
    def from_json(cls, json: Json) -> Finished:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("last"),
        )


@dataclass(frozen=True, repr=False)
class Alert(Record):
    """Lines that matched a job's `alert`."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    count: int
    "How many lines matched"
    line: str
    "One of the newest"

    @classmethod
    def from_json(cls, json: Json) -> Alert:
        return cls(
            json["job"],
            json.get("name"),
            json["count"],
            json["line"],
        )


@dataclass(frozen=True, repr=False)
class EarlierJob(Record):
    """A job of the last session in this directory."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "How it ended"
    command: str
    "The command, as a shell would take it"

    @classmethod
    def from_json(cls, json: Json) -> EarlierJob:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json["command"],
        )


@dataclass(frozen=True, repr=False)
class Batch(Record):
    """The result of a call on several jobs."""

    reason: Reason | None
    "Why the wait returned"
    detail: str | None
    "Notes on this call"
    more: bool
    "Further jobs were waited for, and the next wait has their rows"
    finished: list[Finished]
    "Other jobs whose end was not told before"
    alerts: list[Alert]
    "Alerts not told before"
    earlier: list[EarlierJob]
    "Once: the named jobs that the last session in this directory still had"
    jobs: list[BatchRow]
    "A row for each, in order"

    @classmethod
    def from_json(cls, json: Json) -> Batch:
        return cls(
            json.get("reason"),
            json.get("detail"),
            json.get("more", False),
            [Finished.from_json(item) for item in json.get("finished", ())],
            [Alert.from_json(item) for item in json.get("alerts", ())],
            [EarlierJob.from_json(item) for item in json.get("earlier", ())],
            [BatchRow.from_json(item) for item in json.get("jobs", ())],
        )


@dataclass(frozen=True, repr=False)
class BatchRow(Record):
    """One job of a call on several."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended or failed, and notes on this call"
    runtime_ms: int
    "How long the command has run; 0 for a lost job, where that is not known"
    waiting_for_input: bool
    "It is blocked on its stdin or terminal"
    leftover: int
    "How many processes have outlived the command"
    reason: Reason | None
    "Why the wait returned"
    port: int | None
    "The TCP port that it was given"
    match: str | None
    "The line that `until` matched"
    sent: int | None
    "The bytes that the job took, if not all of a send"
    cwd: str | None
    "The directory that `persist` has kept"
    output: str
    "Cleaned text"
    screen: str | None
    "A terminal's rows"
    screen_cursor: Position | None
    "The terminal's cursor, unless hidden"
    highlighted: list[Highlight]
    "Text that stands out on the screen"
    from_: int
    "Where the output began"
    cursor: int
    "Where the next page starts"
    more: bool
    "There is output or a match past `cursor`"
    omitted: Range | None
    "The middle that was left out to fit"
    skipped: int
    "How many bytes the log's cap dropped"
    lossy: bool
    "Bytes that are not text were replaced"
    pid: int | None
    "The command's process, from a start while the job runs"
    log_path: str | None
    "From a start while the job runs, and beside `omitted`"
    ports: list[int]
    "Where the job listens, if that was looked up"
    finished: list[Finished]
    "Other jobs whose end was not told before"
    alerts: list[Alert]
    "Alerts not told before"
    earlier: list[EarlierJob]
    "Once: the named jobs that the last session in this directory still had"
    ready: bool
    "A condition of its start has been met"
    command: str
    "The command, as a shell would take it"

    @classmethod
    def from_json(cls, json: Json) -> BatchRow:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
            json.get("waiting_for_input", False),
            json.get("leftover", 0),
            json.get("reason"),
            json.get("port"),
            json.get("match"),
            json.get("sent"),
            json.get("cwd"),
            json["output"],
            json.get("screen"),
            Position.from_json(json["screen_cursor"]) if "screen_cursor" in json else None,
            [Highlight.from_json(item) for item in json.get("highlighted", ())],
            json.get("from", 0),
            json["cursor"],
            json.get("more", False),
            Range.from_json(json["omitted"]) if "omitted" in json else None,
            json.get("skipped", 0),
            json.get("lossy", False),
            json.get("pid"),
            json.get("log_path"),
            json.get("ports", []),
            [Finished.from_json(item) for item in json.get("finished", ())],
            [Alert.from_json(item) for item in json.get("alerts", ())],
            [EarlierJob.from_json(item) for item in json.get("earlier", ())],
            json.get("ready", False),
            json["command"],
        )


@dataclass(frozen=True, repr=False)
class Listing(Record):
    """A list of jobs."""

    jobs: list[Row]
    "In order of creation"
    cursor: int | None
    "Where the history goes on"
    more: bool
    "The history goes on"
    damaged: list[str]
    "A sentence for each record that could not be read"
    alerts: list[Alert]
    "Alerts not told before"
    earlier: list[EarlierJob]
    "Once: the named jobs that the last session in this directory still had"
    more_queued: int
    "How many queued jobs have no row"

    @classmethod
    def from_json(cls, json: Json) -> Listing:
        return cls(
            [Row.from_json(item) for item in json.get("jobs", ())],
            json.get("cursor"),
            json.get("more", False),
            json.get("damaged", []),
            [Alert.from_json(item) for item in json.get("alerts", ())],
            [EarlierJob.from_json(item) for item in json.get("earlier", ())],
            json.get("more_queued", 0),
        )


@dataclass(frozen=True, repr=False)
class Row(Record):
    """One job of a list."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended or failed, and notes on this call"
    runtime_ms: int
    "How long the command has run; 0 for a lost job, where that is not known"
    waiting_for_input: bool
    "It is blocked on its stdin or terminal"
    leftover: int
    "How many processes have outlived the command"
    ready: bool
    "A condition of its start has been met"
    port: int | None
    "The TCP port that it was given"
    restarts: int
    "How often it has been started again"
    holds_place: bool
    "It holds one of the home's places for heavy jobs"
    sandboxed: bool
    "It runs in a client's sandbox"
    unread_bytes: int
    "The output past the read cursor"
    cwd: str
    "The job's directory"
    ports: list[int]
    "Where the job listens, if that was looked up"
    command: str
    "The command, as a shell would take it"

    @classmethod
    def from_json(cls, json: Json) -> Row:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
            json.get("waiting_for_input", False),
            json.get("leftover", 0),
            json.get("ready", False),
            json.get("port"),
            json.get("restarts", 0),
            json.get("holds_place", False),
            json.get("sandboxed", False),
            json["unread_bytes"],
            json["cwd"],
            json.get("ports", []),
            json["command"],
        )


@dataclass(frozen=True, repr=False)
class JobRecord(Record):
    """All that is known of one job."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended or failed, and notes on this call"
    runtime_ms: int
    "How long the command has run; 0 for a lost job, where that is not known"
    waiting_for_input: bool
    "It is blocked on its stdin or terminal"
    leftover: int
    "How many processes have outlived the command"
    ready: bool
    "A condition of its start has been met"
    port: int | None
    "The TCP port that it was given"
    restarts: int
    "How often it has been started again"
    holds_place: bool
    "It holds one of the home's places for heavy jobs"
    sandboxed: bool
    "It runs in a client's sandbox"
    unread_bytes: int
    "The output past the read cursor"
    cwd: str
    "The job's directory"
    command: str
    "The command, as a shell would take it"
    uuid: str
    "An id that no other home has"
    session: str
    "The session that owns it"
    started_at: str
    "In RFC 3339"
    ended_at: str | None
    "In RFC 3339"
    bytes: int
    "How much it has written"
    pid: int | None
    "The command's process"
    log_path: str
    "Its log"
    pty: bool
    "It runs on a terminal"
    split: bool
    "Its stderr is kept apart"
    processes: list[Process]
    "Its live processes"
    more_processes: int
    "How many further processes it has"
    ports: list[int]
    "Where they listen"
    memory_bytes: int | None
    "What they hold"
    cpu_ms: int
    "The processor time that it has used"
    containment: str
    "How its processes are found"
    labels: dict[str, str]
    "The host's labels"

    @classmethod
    def from_json(cls, json: Json) -> JobRecord:
        return cls(
            json["job"],
            json.get("name"),
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
            json.get("waiting_for_input", False),
            json.get("leftover", 0),
            json.get("ready", False),
            json.get("port"),
            json.get("restarts", 0),
            json.get("holds_place", False),
            json.get("sandboxed", False),
            json["unread_bytes"],
            json["cwd"],
            json["command"],
            json["uuid"],
            json["session"],
            json["started_at"],
            json.get("ended_at"),
            json["bytes"],
            json.get("pid"),
            json["log_path"],
            json.get("pty", False),
            json.get("split", False),
            [Process.from_json(item) for item in json.get("processes", ())],
            json.get("more_processes", 0),
            json.get("ports", []),
            json.get("memory_bytes"),
            json["cpu_ms"],
            json["containment"],
            json.get("labels", {}),
        )


@dataclass(frozen=True, repr=False)
class Process(Record):
    """A live process of a job."""

    pid: int
    "Its id"
    command: str
    "Its command line"

    @classmethod
    def from_json(cls, json: Json) -> Process:
        return cls(
            json["pid"],
            json["command"],
        )


@dataclass(frozen=True, repr=False)
class Exit(Record):
    """How the command of a `run` or a `spawn` has ended."""

    job: str
    "The job's id"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended"
    runtime_ms: int
    "How long the command has run"

    @classmethod
    def from_json(cls, json: Json) -> Exit:
        return cls(
            json["job"],
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
        )


@dataclass(frozen=True, repr=False)
class StartRequest(Question):
    """A job that is about to start."""

    command: str
    "The command, as a shell would take it"
    argv: list[str]
    "The program and its arguments, if no shell runs it"
    cwd: str | None
    "As the call gave it"
    resolved_cwd: str
    "The absolute directory where it starts"
    env: dict[str, str]
    "The variables that the call adds"
    env_remove: list[str]
    "The variables that the call removes"
    input: str | None
    "What its stdin gets at the start"
    env_file: str | None
    "The file that adds more, as the call gave it"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    timeout_ms: int | None
    "When it will be ended"
    stdin: bool
    "It can be sent input"
    pty: bool
    "It runs on a terminal, and can be sent input"
    persist: bool
    "Its state will be that of later jobs"
    release: bool
    "What it starts can outlive it"

    @classmethod
    def from_json(cls, json: Json) -> StartRequest:
        return cls(
            json["command"],
            json.get("argv", []),
            json.get("cwd"),
            json["resolved_cwd"],
            json.get("env", {}),
            json.get("env_remove", []),
            json.get("input"),
            json.get("env_file"),
            json.get("name"),
            json.get("labels", {}),
            json.get("timeout_ms"),
            json.get("stdin", False),
            json.get("pty", False),
            json.get("persist", False),
            json.get("release", False),
        )


@dataclass(frozen=True, repr=False)
class SendRequest(Question):
    """Input that is about to be sent to a job."""

    job: str
    "The job's id"
    name: str | None
    "The job's name"
    command: str
    "The command, as a shell would take it"
    labels: dict[str, str]
    "The host's labels"
    text: str
    "Sent as is"
    keys: list[str]
    "Sent after the text"
    eof: bool
    "Its input then ends"
    signal: str | None
    "Sent first"

    @classmethod
    def from_json(cls, json: Json) -> SendRequest:
        return cls(
            json["job"],
            json.get("name"),
            json["command"],
            json.get("labels", {}),
            json["text"],
            json.get("keys", []),
            json.get("eof", False),
            json.get("signal"),
        )


@dataclass(frozen=True, repr=False)
class QueuedEvent(Record):
    """A job waits to start."""

    event: Literal["queued"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    command: str
    "The command, as a shell would take it"
    cwd: str
    "The job's directory"

    @classmethod
    def from_json(cls, json: Json) -> QueuedEvent:
        return cls(
            "queued",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["command"],
            json["cwd"],
        )


@dataclass(frozen=True, repr=False)
class StartedEvent(Record):
    """A job started."""

    event: Literal["started"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    command: str
    "The command, as a shell would take it"
    cwd: str
    "The job's directory"
    pid: int | None
    "The command's process"

    @classmethod
    def from_json(cls, json: Json) -> StartedEvent:
        return cls(
            "started",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["command"],
            json["cwd"],
            json.get("pid"),
        )


@dataclass(frozen=True, repr=False)
class OutputEvent(Record):
    """A job wrote something."""

    event: Literal["output"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    stream: Stream
    "Always stdout, unless the job is `split`"
    time: str
    "In RFC 3339"
    from_: int
    "The cursor of its first byte"
    cursor: int
    "The cursor past it"
    output: str
    "Raw text"
    data: bytes
    "The exact bytes"

    @classmethod
    def from_json(cls, json: Json) -> OutputEvent:
        return cls(
            "output",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["stream"],
            json["time"],
            json["from"],
            json["cursor"],
            json["output"],
            bytes_of(json),
        )


@dataclass(frozen=True, repr=False)
class LaggedEvent(Record):
    """The reader is catching up from the log."""

    event: Literal["lagged"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    behind: int
    "How many bytes it has yet to be given"
    skipped: int
    "How many the log's cap has dropped"

    @classmethod
    def from_json(cls, json: Json) -> LaggedEvent:
        return cls(
            "lagged",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["behind"],
            json["skipped"],
        )


@dataclass(frozen=True, repr=False)
class WaitingForInputEvent(Record):
    """A job is blocked on its input."""

    event: Literal["waiting_for_input"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"

    @classmethod
    def from_json(cls, json: Json) -> WaitingForInputEvent:
        return cls(
            "waiting_for_input",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
        )


@dataclass(frozen=True, repr=False)
class ReadyEvent(Record):
    """A condition of a job's start was met."""

    event: Literal["ready"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"

    @classmethod
    def from_json(cls, json: Json) -> ReadyEvent:
        return cls(
            "ready",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
        )


@dataclass(frozen=True, repr=False)
class AlertEvent(Record):
    """Lines matched a job's `alert`."""

    event: Literal["alert"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    count: int
    "How many lines matched"
    line: str
    "One of the newest"

    @classmethod
    def from_json(cls, json: Json) -> AlertEvent:
        return cls(
            "alert",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["count"],
            json["line"],
        )


@dataclass(frozen=True, repr=False)
class EndedEvent(Record):
    """A job's command ended, after all that it wrote."""

    event: Literal["ended"]
    job: str
    "The job's id"
    name: str | None
    "The job's name"
    labels: dict[str, str]
    "The host's labels"
    outcome: Outcome
    "How, in one word"
    status: Status
    "It follows the command, not its leftovers"
    exit_code: int | None
    "Never beside a signal"
    success: bool
    "Whether the command exited by itself with 0"
    signal: str | None
    "The signal that ended the command"
    pipe_codes: list[int]
    "The exit code of each stage of the last pipeline, if an earlier stage failed"
    detail: str | None
    "Why it was ended or failed, and notes on this call"
    runtime_ms: int
    "How long the command has run; 0 for a lost job, where that is not known"
    waiting_for_input: bool
    "It is blocked on its stdin or terminal"
    leftover: int
    "How many processes have outlived the command"

    @classmethod
    def from_json(cls, json: Json) -> EndedEvent:
        return cls(
            "ended",
            json["job"],
            json.get("name"),
            json.get("labels", {}),
            json["outcome"],
            json["status"],
            json.get("exit_code"),
            json["status"] == "exited" and json.get("exit_code") == 0,
            json.get("signal"),
            json.get("pipe_codes", []),
            json.get("detail"),
            json.get("runtime_ms", 0),
            json.get("waiting_for_input", False),
            json.get("leftover", 0),
        )


Event = Union[
    QueuedEvent,
    StartedEvent,
    OutputEvent,
    LaggedEvent,
    WaitingForInputEvent,
    ReadyEvent,
    AlertEvent,
    EndedEvent,
]

EVENTS: dict[str, Callable[[Json], Event]] = {
    "queued": QueuedEvent.from_json,
    "started": StartedEvent.from_json,
    "output": OutputEvent.from_json,
    "lagged": LaggedEvent.from_json,
    "waiting_for_input": WaitingForInputEvent.from_json,
    "ready": ReadyEvent.from_json,
    "alert": AlertEvent.from_json,
    "ended": EndedEvent.from_json,
}
