// Arguments, results and events. Written by `cargo xtask types`: do not edit.

import { bytesOf, type JobRef, type Json } from "./record.js";

export type Status = "queued" | "running" | "exited" | "killed" | "timed_out" | "failed" | "lost";
export type Reason = "exit" | "pattern" | "port" | "quiet" | "ok" | "alert" | "input" | "deadline";
export type Outcome = "ok" | "error" | "killed";
export type Stream = "stdout" | "stderr";
export type ErrorKind = "invalid_argument" | "not_found" | "wrong_session" | "name_in_use" | "spawn_failed" | "not_running" | "no_stdin" | "limit" | "denied" | "storage" | "unsupported";

/** The settings of a session. Each is the flag of the same name. */
export interface Settings {
  /** A detached session of this name, whose jobs outlive the host */
  session?: string | undefined;
  /** Where logs and records are kept */
  home?: string | undefined;
  /** Where jobs start */
  cwd?: string | undefined;
  /** Run the jobs on this machine, over ssh */
  host?: string | undefined;
  /** Run the jobs behind a command that carries stdio */
  via?: readonly string[] | undefined;
  /** The most live jobs */
  maxJobs?: number | undefined;
  /** The home's places for heavy jobs, as this session counts */
  maxHeavy?: number | undefined;
  /** Make each job heavy whose command matches this regular expression */
  heavyIf?: string | undefined;
  /** The cap on one job's log */
  maxLogBytes?: number | undefined;
  /** The cap on the whole home */
  maxStoreBytes?: number | undefined;
  /** How long an ended job is kept */
  keepMs?: number | undefined;
  /** The timeout of a job that names none */
  defaultTimeoutMs?: number | undefined;
  /** The longest that one call waits. There is no limit by default */
  maxWaitMs?: number | undefined;
  /** Which variables jobs inherit: inherit, scrub or clean */
  envPolicy?: string | undefined;
  /** Take the jobs' environment from the login shell */
  login?: boolean | undefined;
  /** What runs a command */
  shell?: string | undefined;
  /** Run every job under this command */
  wrap?: readonly string[] | undefined;
  /** Let jobs write only there */
  confine?: readonly string[] | undefined;
  /** False turns the masking of secrets off */
  redact?: boolean | undefined;
  /** Have the first result tell what the last session in this directory still had */
  earlier?: boolean | undefined;
  /** Run this when a job ends that no call is waiting for */
  onEnd?: string | undefined;
}

/** The arguments of `job_start`. */
export interface StartArguments {
  /** How many commands run at once */
  parallel?: number | undefined;
  /** Working directory */
  cwd?: string | undefined;
  /** Variables, each NAME=value */
  env?: Readonly<Record<string, string | null | undefined>> | readonly string[] | undefined;
  /** File of variables, such as .env */
  envFile?: string | undefined;
  /** Keep its directory and variables for later jobs */
  persist?: boolean | undefined;
  /** Ignore what persist kept */
  fresh?: boolean | undefined;
  /** A name to use as its id */
  name?: string | undefined;
  /** End the job of that name first; with no command, rerun it */
  replace?: boolean | undefined;
  /** Jobs that must succeed or be ready first */
  after?: readonly JobRef[] | undefined;
  /** Give it a free $PORT and wait until it listens */
  port?: boolean | undefined;
  /** Times to rerun on failure */
  restart?: number | undefined;
  /** Wait for a turn at the CPU, for a build or tests */
  heavy?: boolean | undefined;
  /** Regex; later results tell its matches */
  alert?: string | undefined;
  /** Wait until this command succeeds */
  untilOk?: string | undefined;
  /** Keep open for job_send */
  stdin?: boolean | undefined;
  /** Keep stderr apart */
  split?: boolean | undefined;
  /** Use a terminal, for REPLs and prompts */
  pty?: boolean | undefined;
  /** Terminal width */
  cols?: number | undefined;
  /** Terminal height */
  rows?: number | undefined;
  /** If not UTF-8: gbk, ... */
  encoding?: string | undefined;
  /** End the job after this long */
  timeoutMs?: number | undefined;
  /** TERM to KILL */
  graceMs?: number | undefined;
  /** End it above this */
  maxMemoryMb?: number | undefined;
  /** Let what it spawns outlive it */
  release?: boolean | undefined;
  /** Longest wait (default 10000); never ends the job */
  waitMs?: number | undefined;
  /** Wait for a line that matches this regex */
  until?: string | undefined;
  /** Wait until it listens on this port */
  untilPort?: number | undefined;
  /** Wait for silence */
  untilQuietMs?: number | undefined;
  /** Go on waiting when the job blocks on input */
  ignoreInput?: boolean | undefined;
  /** Leave the output new, and the job's end unreported */
  peek?: boolean | undefined;
  /** Limit on the output */
  maxBytes?: number | undefined;
  /** Up to 16 MiB for its stdin, which then ends unless stdin is set */
  input?: Uint8Array | string | undefined;
  /** Which variables it inherits: inherit, scrub or clean */
  envPolicy?: string | undefined;
  /** Wait for a place in the session's queue of this name */
  queue?: string | undefined;
  /** How many jobs of that queue run at once; 1 in a new queue */
  queueParallel?: number | undefined;
  /** Carried by the job's record and events */
  labels?: Readonly<Record<string, string>> | undefined;
}

/** The arguments of `job_wait`. */
export interface WaitArguments {
  /** Await and show only lines with this regex */
  grep?: string | undefined;
  /** Lines around them */
  context?: number | undefined;
  /** Where until starts */
  cursor?: number | undefined;
  /** Longest wait (default 30000) */
  waitMs?: number | undefined;
  /** Wait for a line that matches this regex */
  until?: string | undefined;
  /** Wait until it listens on this port */
  untilPort?: number | undefined;
  /** Wait for silence */
  untilQuietMs?: number | undefined;
  /** Go on waiting when the job blocks on input */
  ignoreInput?: boolean | undefined;
  /** Leave the output new, and the job's end unreported */
  peek?: boolean | undefined;
  /** Limit on the output */
  maxBytes?: number | undefined;
}

/** The arguments of `job_read`. */
export interface ReadArguments {
  /** Offset to read from; 0 is the start */
  cursor?: number | undefined;
  /** This many last lines */
  tail?: number | undefined;
  /** A pty's screen */
  screen?: boolean | undefined;
  /** Search the whole log for this regex */
  grep?: string | undefined;
  /** Lines around a match */
  context?: number | undefined;
  /** Of a split job */
  stream?: Stream | undefined;
  /** Limit on the output */
  maxBytes?: number | undefined;
  /** Leave the output new, and the job's end unreported */
  peek?: boolean | undefined;
}

/** The arguments of `job_send`. */
export interface SendArguments {
  /** Keys to press after it, such as Enter, Up or Ctrl+C */
  keys?: readonly string[] | undefined;
  /** Then end its input */
  eof?: boolean | undefined;
  /** INT, HUP, ... */
  signal?: string | undefined;
  /** New width */
  cols?: number | undefined;
  /** New height */
  rows?: number | undefined;
  /** Longest wait (default 5000) */
  waitMs?: number | undefined;
  /** Wait for a line that matches this regex */
  until?: string | undefined;
  /** Wait until it listens on this port */
  untilPort?: number | undefined;
  /** Wait for silence */
  untilQuietMs?: number | undefined;
  /** Go on waiting when the job blocks on input */
  ignoreInput?: boolean | undefined;
  /** Leave the output new, and the job's end unreported */
  peek?: boolean | undefined;
  /** Limit on the output */
  maxBytes?: number | undefined;
}

/** The arguments of `job_kill`. */
export interface KillArguments {
  /** Sent first (default TERM) */
  signal?: string | undefined;
  /** Until KILL */
  graceMs?: number | undefined;
  /** For the record */
  reason?: string | undefined;
  /** Limit on the output */
  maxBytes?: number | undefined;
  /** Leave the output new, and the job's end unreported */
  peek?: boolean | undefined;
}

/** The arguments of `job_list`. */
export interface ListArguments {
  /** From the last page */
  cursor?: number | undefined;
}

/** One job of a batch. It needs `command` or `argv`. */
export interface JobSpec {
  /** Bash script */
  command?: string | undefined;
  /** Program and arguments, run without a shell */
  argv?: readonly string[] | undefined;
  /** Working directory */
  cwd?: string | undefined;
  /** Variables, each NAME=value */
  env?: Readonly<Record<string, string | null | undefined>> | readonly string[] | undefined;
  /** File of variables, such as .env */
  envFile?: string | undefined;
  /** Keep its directory and variables for later jobs */
  persist?: boolean | undefined;
  /** Ignore what persist kept */
  fresh?: boolean | undefined;
  /** A name to use as its id */
  name?: string | undefined;
  /** End the job of that name first; with no command, rerun it */
  replace?: boolean | undefined;
  /** Jobs that must succeed or be ready first */
  after?: readonly JobRef[] | undefined;
  /** Give it a free $PORT and wait until it listens */
  port?: boolean | undefined;
  /** Times to rerun on failure */
  restart?: number | undefined;
  /** Wait for a turn at the CPU, for a build or tests */
  heavy?: boolean | undefined;
  /** Regex; later results tell its matches */
  alert?: string | undefined;
  /** Wait until this command succeeds */
  untilOk?: string | undefined;
  /** Keep open for job_send */
  stdin?: boolean | undefined;
  /** Keep stderr apart */
  split?: boolean | undefined;
  /** Use a terminal, for REPLs and prompts */
  pty?: boolean | undefined;
  /** Terminal width */
  cols?: number | undefined;
  /** Terminal height */
  rows?: number | undefined;
  /** If not UTF-8: gbk, ... */
  encoding?: string | undefined;
  /** End the job after this long */
  timeoutMs?: number | undefined;
  /** TERM to KILL */
  graceMs?: number | undefined;
  /** End it above this */
  maxMemoryMb?: number | undefined;
  /** Let what it spawns outlive it */
  release?: boolean | undefined;
  /** Wait for a line that matches this regex */
  until?: string | undefined;
  /** Wait until it listens on this port */
  untilPort?: number | undefined;
  /** Wait for silence */
  untilQuietMs?: number | undefined;
  /** Up to 16 MiB for its stdin, which then ends unless stdin is set */
  input?: Uint8Array | string | undefined;
  /** Which variables it inherits: inherit, scrub or clean */
  envPolicy?: string | undefined;
  /** Wait for a place in the session's queue of this name */
  queue?: string | undefined;
  /** How many jobs of that queue run at once; 1 in a new queue */
  queueParallel?: number | undefined;
  /** Carried by the job's record and events */
  labels?: Readonly<Record<string, string>> | undefined;
}

/** The arguments of `run` and `spawn`. */
export interface RunArguments {
  /** Working directory */
  cwd?: string | undefined;
  /** Variables, each NAME=value */
  env?: Readonly<Record<string, string | null | undefined>> | readonly string[] | undefined;
  /** File of variables, such as .env */
  envFile?: string | undefined;
  /** Keep its directory and variables for later jobs */
  persist?: boolean | undefined;
  /** Ignore what persist kept */
  fresh?: boolean | undefined;
  /** Jobs that must succeed or be ready first */
  after?: readonly JobRef[] | undefined;
  /** Wait for a turn at the CPU, for a build or tests */
  heavy?: boolean | undefined;
  /** End the job after this long */
  timeoutMs?: number | undefined;
  /** TERM to KILL */
  graceMs?: number | undefined;
  /** End it above this */
  maxMemoryMb?: number | undefined;
  /** Which variables it inherits: inherit, scrub or clean */
  envPolicy?: string | undefined;
  /** Wait for a place in the session's queue of this name */
  queue?: string | undefined;
  /** How many jobs of that queue run at once; 1 in a new queue */
  queueParallel?: number | undefined;
  /** Carried by the job's record and events */
  labels?: Readonly<Record<string, string>> | undefined;
  /** Send stderr to stdout too, which keeps the order of the two */
  merge?: boolean | undefined;
}

/** A job's state, and the output that was asked for. */
export interface Result {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended or failed, and notes on this call */
  readonly detail: string | undefined;
  /** How long the command has run; 0 for a lost job, where that is not known */
  readonly runtimeMs: number;
  /** It is blocked on its stdin or terminal */
  readonly waitingForInput: boolean;
  /** How many processes have outlived the command */
  readonly leftover: number;
  /** Why the wait returned */
  readonly reason: Reason | undefined;
  /** The TCP port that it was given */
  readonly port: number | undefined;
  /** The line that `until` matched */
  readonly match: string | undefined;
  /** The bytes that the job took, if not all of a send */
  readonly sent: number | undefined;
  /** The directory that `persist` has kept */
  readonly cwd: string | undefined;
  /** Cleaned text */
  readonly output: string;
  /** A terminal's rows */
  readonly screen: string | undefined;
  /** The terminal's cursor, unless hidden */
  readonly screenCursor: Position | undefined;
  /** Text that stands out on the screen */
  readonly highlighted: readonly Highlight[];
  /** Where the output began */
  readonly from: number;
  /** Where the next page starts */
  readonly cursor: number;
  /** There is output or a match past `cursor` */
  readonly more: boolean;
  /** The middle that was left out to fit */
  readonly omitted: Range | undefined;
  /** How many bytes the log's cap dropped */
  readonly skipped: number;
  /** Bytes that are not text were replaced */
  readonly lossy: boolean;
  /** The command's process, from a start while the job runs */
  readonly pid: number | undefined;
  /** From a start while the job runs, and beside `omitted` */
  readonly logPath: string | undefined;
  /** Where the job listens, if that was looked up */
  readonly ports: readonly number[];
  /** Other jobs whose end was not told before */
  readonly finished: readonly Finished[];
  /** Alerts not told before */
  readonly alerts: readonly Alert[];
  /** Once: the named jobs that the last session in this directory still had */
  readonly earlier: readonly EarlierJob[];
}

/** @internal */
export function toResult(json: Json): Result {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
    waitingForInput: (json.waiting_for_input ?? false) as boolean,
    leftover: (json.leftover ?? 0) as number,
    reason: json.reason as Reason | undefined,
    port: json.port as number | undefined,
    match: json.match as string | undefined,
    sent: json.sent as number | undefined,
    cwd: json.cwd as string | undefined,
    output: json.output as string,
    screen: json.screen as string | undefined,
    screenCursor: json.screen_cursor === undefined ? undefined : toPosition(json.screen_cursor as Json),
    highlighted: ((json.highlighted ?? []) as Json[]).map(toHighlight),
    from: (json.from ?? 0) as number,
    cursor: json.cursor as number,
    more: (json.more ?? false) as boolean,
    omitted: json.omitted === undefined ? undefined : toRange(json.omitted as Json),
    skipped: (json.skipped ?? 0) as number,
    lossy: (json.lossy ?? false) as boolean,
    pid: json.pid as number | undefined,
    logPath: json.log_path as string | undefined,
    ports: (json.ports ?? []) as readonly number[],
    finished: ((json.finished ?? []) as Json[]).map(toFinished),
    alerts: ((json.alerts ?? []) as Json[]).map(toAlert),
    earlier: ((json.earlier ?? []) as Json[]).map(toEarlierJob),
  };
}

/** A cell of a screen. */
export interface Position {
  /** From 1 */
  readonly row: number;
  /** From 1 */
  readonly col: number;
}

/** @internal */
export function toPosition(json: Json): Position {
  return {
    row: json.row as number,
    col: json.col as number,
  };
}

/** Text that stands out on a screen. */
export interface Highlight {
  /** From 1 */
  readonly row: number;
  /** The text */
  readonly text: string;
}

/** @internal */
export function toHighlight(json: Json): Highlight {
  return {
    row: json.row as number,
    text: json.text as string,
  };
}

/** A part of a log. */
export interface Range {
  /** Its first cursor */
  readonly from: number;
  /** The cursor past it */
  readonly to: number;
}

/** @internal */
export function toRange(json: Json): Range {
  return {
    from: json.from as number,
    to: json.to as number,
  };
}

/** Another job that has ended. */
export interface Finished {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** A failure's most telling line, or who ended it */
  readonly last: string | undefined;
}

/** @internal */
export function toFinished(json: Json): Finished {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    last: json.last as string | undefined,
  };
}

/** Lines that matched a job's `alert`. */
export interface Alert {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** How many lines matched */
  readonly count: number;
  /** One of the newest */
  readonly line: string;
}

/** @internal */
export function toAlert(json: Json): Alert {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    count: json.count as number,
    line: json.line as string,
  };
}

/** A job of the last session in this directory. */
export interface EarlierJob {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** How it ended */
  readonly status: Status;
  /** The command, as a shell would take it */
  readonly command: string;
}

/** @internal */
export function toEarlierJob(json: Json): EarlierJob {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    command: json.command as string,
  };
}

/** The result of a call on several jobs. */
export interface Batch {
  /** Why the wait returned */
  readonly reason: Reason | undefined;
  /** Notes on this call */
  readonly detail: string | undefined;
  /** Further jobs were waited for, and the next wait has their rows */
  readonly more: boolean;
  /** Other jobs whose end was not told before */
  readonly finished: readonly Finished[];
  /** Alerts not told before */
  readonly alerts: readonly Alert[];
  /** Once: the named jobs that the last session in this directory still had */
  readonly earlier: readonly EarlierJob[];
  /** A row for each, in order */
  readonly jobs: readonly BatchRow[];
}

/** @internal */
export function toBatch(json: Json): Batch {
  return {
    reason: json.reason as Reason | undefined,
    detail: json.detail as string | undefined,
    more: (json.more ?? false) as boolean,
    finished: ((json.finished ?? []) as Json[]).map(toFinished),
    alerts: ((json.alerts ?? []) as Json[]).map(toAlert),
    earlier: ((json.earlier ?? []) as Json[]).map(toEarlierJob),
    jobs: ((json.jobs ?? []) as Json[]).map(toBatchRow),
  };
}

/** One job of a call on several. */
export interface BatchRow {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended or failed, and notes on this call */
  readonly detail: string | undefined;
  /** How long the command has run; 0 for a lost job, where that is not known */
  readonly runtimeMs: number;
  /** It is blocked on its stdin or terminal */
  readonly waitingForInput: boolean;
  /** How many processes have outlived the command */
  readonly leftover: number;
  /** Why the wait returned */
  readonly reason: Reason | undefined;
  /** The TCP port that it was given */
  readonly port: number | undefined;
  /** The line that `until` matched */
  readonly match: string | undefined;
  /** The bytes that the job took, if not all of a send */
  readonly sent: number | undefined;
  /** The directory that `persist` has kept */
  readonly cwd: string | undefined;
  /** Cleaned text */
  readonly output: string;
  /** A terminal's rows */
  readonly screen: string | undefined;
  /** The terminal's cursor, unless hidden */
  readonly screenCursor: Position | undefined;
  /** Text that stands out on the screen */
  readonly highlighted: readonly Highlight[];
  /** Where the output began */
  readonly from: number;
  /** Where the next page starts */
  readonly cursor: number;
  /** There is output or a match past `cursor` */
  readonly more: boolean;
  /** The middle that was left out to fit */
  readonly omitted: Range | undefined;
  /** How many bytes the log's cap dropped */
  readonly skipped: number;
  /** Bytes that are not text were replaced */
  readonly lossy: boolean;
  /** The command's process, from a start while the job runs */
  readonly pid: number | undefined;
  /** From a start while the job runs, and beside `omitted` */
  readonly logPath: string | undefined;
  /** Where the job listens, if that was looked up */
  readonly ports: readonly number[];
  /** Other jobs whose end was not told before */
  readonly finished: readonly Finished[];
  /** Alerts not told before */
  readonly alerts: readonly Alert[];
  /** Once: the named jobs that the last session in this directory still had */
  readonly earlier: readonly EarlierJob[];
  /** A condition of its start has been met */
  readonly ready: boolean;
  /** The command, as a shell would take it */
  readonly command: string;
}

/** @internal */
export function toBatchRow(json: Json): BatchRow {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
    waitingForInput: (json.waiting_for_input ?? false) as boolean,
    leftover: (json.leftover ?? 0) as number,
    reason: json.reason as Reason | undefined,
    port: json.port as number | undefined,
    match: json.match as string | undefined,
    sent: json.sent as number | undefined,
    cwd: json.cwd as string | undefined,
    output: json.output as string,
    screen: json.screen as string | undefined,
    screenCursor: json.screen_cursor === undefined ? undefined : toPosition(json.screen_cursor as Json),
    highlighted: ((json.highlighted ?? []) as Json[]).map(toHighlight),
    from: (json.from ?? 0) as number,
    cursor: json.cursor as number,
    more: (json.more ?? false) as boolean,
    omitted: json.omitted === undefined ? undefined : toRange(json.omitted as Json),
    skipped: (json.skipped ?? 0) as number,
    lossy: (json.lossy ?? false) as boolean,
    pid: json.pid as number | undefined,
    logPath: json.log_path as string | undefined,
    ports: (json.ports ?? []) as readonly number[],
    finished: ((json.finished ?? []) as Json[]).map(toFinished),
    alerts: ((json.alerts ?? []) as Json[]).map(toAlert),
    earlier: ((json.earlier ?? []) as Json[]).map(toEarlierJob),
    ready: (json.ready ?? false) as boolean,
    command: json.command as string,
  };
}

/** A list of jobs. */
export interface Listing {
  /** In order of creation */
  readonly jobs: readonly Row[];
  /** Where the history goes on */
  readonly cursor: number | undefined;
  /** The history goes on */
  readonly more: boolean;
  /** A sentence for each record that could not be read */
  readonly damaged: readonly string[];
  /** Alerts not told before */
  readonly alerts: readonly Alert[];
  /** Once: the named jobs that the last session in this directory still had */
  readonly earlier: readonly EarlierJob[];
  /** How many queued jobs have no row */
  readonly moreQueued: number;
}

/** @internal */
export function toListing(json: Json): Listing {
  return {
    jobs: ((json.jobs ?? []) as Json[]).map(toRow),
    cursor: json.cursor as number | undefined,
    more: (json.more ?? false) as boolean,
    damaged: (json.damaged ?? []) as readonly string[],
    alerts: ((json.alerts ?? []) as Json[]).map(toAlert),
    earlier: ((json.earlier ?? []) as Json[]).map(toEarlierJob),
    moreQueued: (json.more_queued ?? 0) as number,
  };
}

/** One job of a list. */
export interface Row {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended or failed, and notes on this call */
  readonly detail: string | undefined;
  /** How long the command has run; 0 for a lost job, where that is not known */
  readonly runtimeMs: number;
  /** It is blocked on its stdin or terminal */
  readonly waitingForInput: boolean;
  /** How many processes have outlived the command */
  readonly leftover: number;
  /** A condition of its start has been met */
  readonly ready: boolean;
  /** The TCP port that it was given */
  readonly port: number | undefined;
  /** How often it has been started again */
  readonly restarts: number;
  /** It holds one of the home's places for heavy jobs */
  readonly holdsPlace: boolean;
  /** It runs in a client's sandbox */
  readonly sandboxed: boolean;
  /** The output past the read cursor */
  readonly unreadBytes: number;
  /** The job's directory */
  readonly cwd: string;
  /** Where the job listens, if that was looked up */
  readonly ports: readonly number[];
  /** The command, as a shell would take it */
  readonly command: string;
}

/** @internal */
export function toRow(json: Json): Row {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
    waitingForInput: (json.waiting_for_input ?? false) as boolean,
    leftover: (json.leftover ?? 0) as number,
    ready: (json.ready ?? false) as boolean,
    port: json.port as number | undefined,
    restarts: (json.restarts ?? 0) as number,
    holdsPlace: (json.holds_place ?? false) as boolean,
    sandboxed: (json.sandboxed ?? false) as boolean,
    unreadBytes: json.unread_bytes as number,
    cwd: json.cwd as string,
    ports: (json.ports ?? []) as readonly number[],
    command: json.command as string,
  };
}

/** All that is known of one job. */
export interface JobRecord {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended or failed, and notes on this call */
  readonly detail: string | undefined;
  /** How long the command has run; 0 for a lost job, where that is not known */
  readonly runtimeMs: number;
  /** It is blocked on its stdin or terminal */
  readonly waitingForInput: boolean;
  /** How many processes have outlived the command */
  readonly leftover: number;
  /** A condition of its start has been met */
  readonly ready: boolean;
  /** The TCP port that it was given */
  readonly port: number | undefined;
  /** How often it has been started again */
  readonly restarts: number;
  /** It holds one of the home's places for heavy jobs */
  readonly holdsPlace: boolean;
  /** It runs in a client's sandbox */
  readonly sandboxed: boolean;
  /** The output past the read cursor */
  readonly unreadBytes: number;
  /** The job's directory */
  readonly cwd: string;
  /** The command, as a shell would take it */
  readonly command: string;
  /** An id that no other home has */
  readonly uuid: string;
  /** The session that owns it */
  readonly session: string;
  /** In RFC 3339 */
  readonly startedAt: string;
  /** In RFC 3339 */
  readonly endedAt: string | undefined;
  /** How much it has written */
  readonly bytes: number;
  /** The command's process */
  readonly pid: number | undefined;
  /** Its log */
  readonly logPath: string;
  /** It runs on a terminal */
  readonly pty: boolean;
  /** Its stderr is kept apart */
  readonly split: boolean;
  /** Its live processes */
  readonly processes: readonly Process[];
  /** How many further processes it has */
  readonly moreProcesses: number;
  /** Where they listen */
  readonly ports: readonly number[];
  /** What they hold */
  readonly memoryBytes: number | undefined;
  /** The processor time that it has used */
  readonly cpuMs: number;
  /** How its processes are found */
  readonly containment: string;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
}

/** @internal */
export function toJobRecord(json: Json): JobRecord {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
    waitingForInput: (json.waiting_for_input ?? false) as boolean,
    leftover: (json.leftover ?? 0) as number,
    ready: (json.ready ?? false) as boolean,
    port: json.port as number | undefined,
    restarts: (json.restarts ?? 0) as number,
    holdsPlace: (json.holds_place ?? false) as boolean,
    sandboxed: (json.sandboxed ?? false) as boolean,
    unreadBytes: json.unread_bytes as number,
    cwd: json.cwd as string,
    command: json.command as string,
    uuid: json.uuid as string,
    session: json.session as string,
    startedAt: json.started_at as string,
    endedAt: json.ended_at as string | undefined,
    bytes: json.bytes as number,
    pid: json.pid as number | undefined,
    logPath: json.log_path as string,
    pty: (json.pty ?? false) as boolean,
    split: (json.split ?? false) as boolean,
    processes: ((json.processes ?? []) as Json[]).map(toProcess),
    moreProcesses: (json.more_processes ?? 0) as number,
    ports: (json.ports ?? []) as readonly number[],
    memoryBytes: json.memory_bytes as number | undefined,
    cpuMs: json.cpu_ms as number,
    containment: json.containment as string,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
  };
}

/** A live process of a job. */
export interface Process {
  /** Its id */
  readonly pid: number;
  /** Its command line */
  readonly command: string;
}

/** @internal */
export function toProcess(json: Json): Process {
  return {
    pid: json.pid as number,
    command: json.command as string,
  };
}

/** How the command of a `run` or a `spawn` has ended. */
export interface Exit {
  /** The job's id */
  readonly job: string;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended */
  readonly detail: string | undefined;
  /** How long the command has run */
  readonly runtimeMs: number;
}

/** @internal */
export function toExit(json: Json): Exit {
  return {
    job: json.job as string,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
  };
}

/** A job that is about to start. */
export interface StartRequest {
  /** The command, as a shell would take it */
  readonly command: string;
  /** The program and its arguments, if no shell runs it */
  readonly argv: readonly string[];
  /** As the call gave it */
  readonly cwd: string | undefined;
  /** The absolute directory where it starts */
  readonly resolvedCwd: string;
  /** The variables that the call adds */
  readonly env: Readonly<Record<string, string>>;
  /** The variables that the call removes */
  readonly envRemove: readonly string[];
  /** What its stdin gets at the start */
  readonly input: string | undefined;
  /** The file that adds more, as the call gave it */
  readonly envFile: string | undefined;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** When it will be ended */
  readonly timeoutMs: number | undefined;
  /** It can be sent input */
  readonly stdin: boolean;
  /** It runs on a terminal, and can be sent input */
  readonly pty: boolean;
  /** Its state will be that of later jobs */
  readonly persist: boolean;
  /** What it starts can outlive it */
  readonly release: boolean;
}

/** @internal */
export function toStartRequest(json: Json): StartRequest {
  return {
    command: json.command as string,
    argv: (json.argv ?? []) as readonly string[],
    cwd: json.cwd as string | undefined,
    resolvedCwd: json.resolved_cwd as string,
    env: (json.env ?? {}) as Readonly<Record<string, string>>,
    envRemove: (json.env_remove ?? []) as readonly string[],
    input: json.input as string | undefined,
    envFile: json.env_file as string | undefined,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    timeoutMs: json.timeout_ms as number | undefined,
    stdin: (json.stdin ?? false) as boolean,
    pty: (json.pty ?? false) as boolean,
    persist: (json.persist ?? false) as boolean,
    release: (json.release ?? false) as boolean,
  };
}

/** Input that is about to be sent to a job. */
export interface SendRequest {
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The command, as a shell would take it */
  readonly command: string;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** Sent as is */
  readonly text: string;
  /** Sent after the text */
  readonly keys: readonly string[];
  /** Its input then ends */
  readonly eof: boolean;
  /** Sent first */
  readonly signal: string | undefined;
}

/** @internal */
export function toSendRequest(json: Json): SendRequest {
  return {
    job: json.job as string,
    name: json.name as string | undefined,
    command: json.command as string,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    text: json.text as string,
    keys: (json.keys ?? []) as readonly string[],
    eof: (json.eof ?? false) as boolean,
    signal: json.signal as string | undefined,
  };
}

/** A job waits to start. */
export interface QueuedEvent {
  readonly event: "queued";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** The command, as a shell would take it */
  readonly command: string;
  /** The job's directory */
  readonly cwd: string;
}

/** @internal */
export function toQueuedEvent(json: Json): QueuedEvent {
  return {
    event: "queued",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    command: json.command as string,
    cwd: json.cwd as string,
  };
}

/** A job started. */
export interface StartedEvent {
  readonly event: "started";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** The command, as a shell would take it */
  readonly command: string;
  /** The job's directory */
  readonly cwd: string;
  /** The command's process */
  readonly pid: number | undefined;
}

/** @internal */
export function toStartedEvent(json: Json): StartedEvent {
  return {
    event: "started",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    command: json.command as string,
    cwd: json.cwd as string,
    pid: json.pid as number | undefined,
  };
}

/** A job wrote something. */
export interface OutputEvent {
  readonly event: "output";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** Always stdout, unless the job is `split` */
  readonly stream: Stream;
  /** In RFC 3339 */
  readonly time: string;
  /** The cursor of its first byte */
  readonly from: number;
  /** The cursor past it */
  readonly cursor: number;
  /** Raw text */
  readonly output: string;
  /** The exact bytes */
  readonly data: Uint8Array;
}

/** @internal */
export function toOutputEvent(json: Json): OutputEvent {
  return {
    event: "output",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    stream: json.stream as Stream,
    time: json.time as string,
    from: json.from as number,
    cursor: json.cursor as number,
    output: json.output as string,
    data: bytesOf(json),
  };
}

/** The reader is catching up from the log. */
export interface LaggedEvent {
  readonly event: "lagged";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** How many bytes it has yet to be given */
  readonly behind: number;
  /** How many the log's cap has dropped */
  readonly skipped: number;
}

/** @internal */
export function toLaggedEvent(json: Json): LaggedEvent {
  return {
    event: "lagged",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    behind: json.behind as number,
    skipped: json.skipped as number,
  };
}

/** A job is blocked on its input. */
export interface WaitingForInputEvent {
  readonly event: "waiting_for_input";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
}

/** @internal */
export function toWaitingForInputEvent(json: Json): WaitingForInputEvent {
  return {
    event: "waiting_for_input",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
  };
}

/** A condition of a job's start was met. */
export interface ReadyEvent {
  readonly event: "ready";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
}

/** @internal */
export function toReadyEvent(json: Json): ReadyEvent {
  return {
    event: "ready",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
  };
}

/** Lines matched a job's `alert`. */
export interface AlertEvent {
  readonly event: "alert";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** How many lines matched */
  readonly count: number;
  /** One of the newest */
  readonly line: string;
}

/** @internal */
export function toAlertEvent(json: Json): AlertEvent {
  return {
    event: "alert",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    count: json.count as number,
    line: json.line as string,
  };
}

/** A job's command ended, after all that it wrote. */
export interface EndedEvent {
  readonly event: "ended";
  /** The job's id */
  readonly job: string;
  /** The job's name */
  readonly name: string | undefined;
  /** The host's labels */
  readonly labels: Readonly<Record<string, string>>;
  /** How, in one word */
  readonly outcome: Outcome;
  /** It follows the command, not its leftovers */
  readonly status: Status;
  /** Never beside a signal */
  readonly exitCode: number | undefined;
  /** Whether the command exited by itself with 0 */
  readonly success: boolean;
  /** The signal that ended the command */
  readonly signal: string | undefined;
  /** The exit code of each stage of the last pipeline, if an earlier stage failed */
  readonly pipeCodes: readonly number[];
  /** Why it was ended or failed, and notes on this call */
  readonly detail: string | undefined;
  /** How long the command has run; 0 for a lost job, where that is not known */
  readonly runtimeMs: number;
  /** It is blocked on its stdin or terminal */
  readonly waitingForInput: boolean;
  /** How many processes have outlived the command */
  readonly leftover: number;
}

/** @internal */
export function toEndedEvent(json: Json): EndedEvent {
  return {
    event: "ended",
    job: json.job as string,
    name: json.name as string | undefined,
    labels: (json.labels ?? {}) as Readonly<Record<string, string>>,
    outcome: json.outcome as Outcome,
    status: json.status as Status,
    exitCode: json.exit_code as number | undefined,
    success: json.status === "exited" && json.exit_code === 0,
    signal: json.signal as string | undefined,
    pipeCodes: (json.pipe_codes ?? []) as readonly number[],
    detail: json.detail as string | undefined,
    runtimeMs: (json.runtime_ms ?? 0) as number,
    waitingForInput: (json.waiting_for_input ?? false) as boolean,
    leftover: (json.leftover ?? 0) as number,
  };
}

export type Event =
  | QueuedEvent
  | StartedEvent
  | OutputEvent
  | LaggedEvent
  | WaitingForInputEvent
  | ReadyEvent
  | AlertEvent
  | EndedEvent;

/** @internal */
export const EVENTS: Partial<Record<string, (json: Json) => Event>> = {
  queued: toQueuedEvent,
  started: toStartedEvent,
  output: toOutputEvent,
  lagged: toLaggedEvent,
  waiting_for_input: toWaitingForInputEvent,
  ready: toReadyEvent,
  alert: toAlertEvent,
  ended: toEndedEvent,
};
