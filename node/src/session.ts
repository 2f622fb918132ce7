// A session: the jobs of one agent.

import { unlessAborted } from "./abort.js";
import { Connection, ignore, type Question } from "./connection.js";
import { CommandError, type Completed, errorOf, JobwardenError, ServerError, TimeoutError } from "./errors.js";
import { Events } from "./events.js";
import { Subprocess, runToEnd } from "./pipe.js";
import { flags, program as installedProgram, snakeCase } from "./program.js";
import { idOf, type JobRef, type Json, variablesOf, withRemovals, written } from "./record.js";
import { type SetName, ToolSet } from "./tools.js";
import type {
  Batch,
  JobRecord,
  JobSpec,
  KillArguments,
  ListArguments,
  Listing,
  ReadArguments,
  Result,
  RunArguments,
  SendArguments,
  SendRequest,
  Settings,
  StartArguments,
  StartRequest,
  WaitArguments,
} from "./types.js";
import { toBatch, toJobRecord, toListing, toResult, toSendRequest, toStartRequest } from "./types.js";

const PROTOCOL = 1;
/** Twice as long as the server takes to say that its session has not opened. */
const OPEN_MS = 60_000;
/** Input up to this size is copied, so its caller may reuse the buffer. Copying more would double a run's time. */
const COPIED_BYTES = 1 << 20;

/** Nothing or true allows. A reason, false or an exception refuses. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a callback that only watches returns nothing
export type Verdict = string | boolean | undefined | void;

/** What a callback gets beside the request. */
export interface Asking {
  /** Aborts once no answer is needed, since the call was cancelled or the session has ended. */
  readonly abortSignal: AbortSignal;
}

export interface OpenOptions extends Settings {
  /** Asked before a job or a probe starts. */
  onStart?: ((start: StartRequest & Asking) => Verdict | Promise<Verdict>) | undefined;
  /** Asked before input or a signal is sent. */
  onSend?: ((send: SendRequest & Asking) => Verdict | Promise<Verdict>) | undefined;
  /** The server's whole environment, which jobs inherit, in place of this process's. */
  env?: Readonly<Record<string, string | null | undefined>> | undefined;
  /** Another program than the one that was installed. */
  program?: string | undefined;
}

/** Aborting the signal cancels the call. A cancelled start ends its job, and any other call leaves it running. */
export interface Cancel {
  abortSignal?: AbortSignal | undefined;
}

type Several = { commands: readonly string[] } | { specs: readonly JobSpec[] } | { stack: string };

export interface RunOptions extends RunArguments, Cancel {
  /** Its whole stdin, of any size. */
  input?: Uint8Array | string | undefined;
  /** Reject with a `CommandError` unless it exits with 0. */
  check?: boolean | undefined;
}

export interface EventOptions extends Cancel {
  /** False leaves out what the jobs write. */
  output?: boolean | undefined;
}

/** Starts the program, and gives its session. The jobs end when that is closed, or when this process ends. */
export async function open({ onStart, onSend, env, program, ...settings }: OpenOptions = {}): Promise<Session> {
  if (env && (settings.via?.length || settings.host)) {
    const fault = "env does not reach the jobs behind via or host, which get the far side's variables";
    throw new JobwardenError("invalid_argument", `${fault}: give each call its env`);
  }
  const decide = (method: string, params: Json, cancelled: AbortSignal): Verdict | Promise<Verdict> => {
    // It is not enumerable, so a request can be logged and cloned.
    const asking = <T>(request: T) => Object.defineProperty(request, "abortSignal", { value: cancelled }) as T & Asking;
    if (onStart && method === "jobwarden/approve_start") return onStart(asking(toStartRequest(params)));
    return onSend && method === "jobwarden/approve_send" ? onSend(asking(toSendRequest(params))) : false;
  };
  const answer: Question = async (method, params, cancelled) => {
    try {
      const verdict = await decide(method, params, cancelled);
      if (verdict === undefined || verdict === true) return { allow: true };
      return refusal(typeof verdict === "string" && verdict ? verdict : `the callback returned ${String(verdict)}`);
    } catch (error) {
      return refusal(`the callback threw ${error instanceof Error ? String(error) : typeof error}`);
    }
  };
  const asked = [...(onStart ? ["--ask=start"] : []), ...(onSend ? ["--ask=send"] : [])];
  const words = ["mcp", "--tools=jobs", "--exit-with-parent", ...asked, ...flags(settings)];
  const variables = env && Object.fromEntries(variablesOf(env).map(([name, value]) => [name, value ?? undefined]));
  const connection = new Connection(program ?? installedProgram(), words, variables, answer);
  const signal = AbortSignal.timeout(OPEN_MS);
  try {
    const greeting = await connection.request("jobwarden/open", {}, { signal });
    if (greeting.protocol !== PROTOCOL) {
      const fault = `jobwarden ${String(greeting.version)} is not the program of this package: install both anew`;
      throw new JobwardenError("unsupported", fault);
    }
    return new Session(connection, greeting);
  } catch (error) {
    connection.kill();
    throw signal.aborted ? new ServerError(`the server has not answered in ${String(OPEN_MS / 1000)} s`) : error;
  }
}

function refusal(reason: string): Json {
  // The server could not parse a lone surrogate, and would wait on.
  return { allow: false, reason: Buffer.from(reason.slice(0, 4096)).toString() };
}

/** Owns jobs. Calls may run at once. While none is in flight, it does not keep the process alive. */
export class Session implements AsyncDisposable {
  /** What `jobwarden --session` takes, for a person who wants to look. */
  readonly name: string;
  /** The program's version. */
  readonly version: string;
  /** The server's process. */
  readonly pid: number;
  readonly #connection: Connection;
  readonly #subscribing = new Set<Promise<unknown>>();

  /** @internal */
  constructor(connection: Connection, greeting: Json) {
    this.#connection = connection;
    this.name = greeting.session as string;
    this.version = greeting.version as string;
    this.pid = connection.pid;
  }

  /**
   * Runs a script, or a program and its arguments, to its end, and gives exactly what it wrote. What the command leaves
   * is ended. A timeout rejects with a `TimeoutError`.
   */
  run(command: string | readonly string[], options?: RunOptions & { text?: false | undefined }): Promise<Completed>;
  /** With `text`, the output is decoded as UTF-8. */
  run(command: string | readonly string[], options: RunOptions & { text: true }): Promise<Completed<string>>;
  async run(
    command: string | readonly string[],
    { input, check, text, abortSignal, ...options }: RunOptions & { text?: boolean | undefined } = {},
  ): Promise<Completed<Buffer | string>> {
    const given: unknown = input ?? undefined;
    if (given !== undefined && typeof given !== "string" && !(given instanceof Uint8Array)) {
      throw new JobwardenError("invalid_argument", "input must be a string or a Uint8Array: for a stream, use spawn");
    }
    const isCopied = typeof given === "string" || (given !== undefined && given.length <= COPIED_BYTES);
    const [spec, bytes] = [pipedSpec("run", command, options), isCopied ? Buffer.from(given) : given];
    await this.#subscribed(abortSignal);
    const ran = await runToEnd(this.#connection, spec, bytes, abortSignal);
    const done = text ? { ...ran, stdout: ran.stdout.toString(), stderr: ran.stderr.toString() } : ran;
    if (done.status === "timed_out") throw new TimeoutError(done);
    if (check && !done.success) throw new CommandError(done);
    return done;
  }

  /** Starts a command to talk to, with exact streams of bytes. `abortSignal` ends it at any time. */
  async spawn(
    command: string | readonly string[],
    { abortSignal, ...options }: RunArguments & Cancel = {},
  ): Promise<Subprocess> {
    const spec = pipedSpec("spawn", command, options);
    await this.#subscribed(abortSignal);
    const kill = (job: string, how: KillArguments) => this.kill(job, { ...how, peek: true, maxBytes: 1 });
    const spawned = new Subprocess(this.#connection, spec, kill, abortSignal);
    await spawned.started;
    return spawned;
  }

  /**
   * Starts a script, or a program and its arguments, and waits up to `waitMs` (10 s). The job goes on if the wait
   * runs out.
   */
  start(command: string | readonly string[], options?: StartArguments & Cancel): Promise<Result>;
  /**
   * Starts several jobs, and waits for all: one for each of `commands`, one for each of `specs` with its own arguments,
   * or the `stack` of a Procfile, a `jobwarden.toml` or a directory that has one.
   */
  start(options: StartArguments & Cancel & Several): Promise<Batch>;
  /** With `name`, `replace` and no command, starts that job again. */
  start(options: StartArguments & Cancel & { command?: string; argv?: readonly string[] }): Promise<Result>;
  async start(first: string | object, options?: object): Promise<Result | Batch> {
    const own = typeof first === "string" ? { command: first } : Array.isArray(first) ? { argv: first } : first;
    return oneOrSeveral(await this.#fields("job_start", { ...own, ...options }));
  }

  /** Waits up to `waitMs` (30 s) for a job, and gives its new output. */
  wait(job: JobRef, options?: WaitArguments & Cancel): Promise<Result>;
  /** Waits for all of `jobs`, or for every job. */
  wait(options: WaitArguments & Cancel & { all: true; jobs?: readonly JobRef[] }): Promise<Batch>;
  /** Waits for the first of `jobs`, or for the next job to end. */
  wait(options?: WaitArguments & Cancel & { all?: false; jobs?: readonly JobRef[] }): Promise<Result>;
  async wait(first?: string | object, options?: object): Promise<Result | Batch> {
    return oneOrSeveral(await this.#fields("job_wait", withJob(first, options)));
  }

  /** Gives a job's new output without waiting, or looks back with `cursor`, `tail`, `grep` or `screen`. */
  async read(job: JobRef, options?: ReadArguments & Cancel): Promise<Result> {
    return toResult(await this.#fields("job_read", withJob(job, options)));
  }

  /** Sends text, bytes, keys or a signal, and waits up to `waitMs` (5 s) for the answer. */
  send(job: JobRef, text: string | Uint8Array, options?: SendArguments & Cancel): Promise<Result>;
  send(job: JobRef, options: SendArguments & Cancel & { text?: string }): Promise<Result>;
  async send(job: JobRef, second: string | object, options?: object): Promise<Result> {
    const given = second instanceof Uint8Array ? { data: second } : second;
    const own = typeof given === "string" ? { text: given } : given;
    return toResult(await this.#fields("job_send", withJob(job, { ...own, ...options })));
  }

  /** Ends a job or several, and resolves when all their processes are gone. */
  kill(job: JobRef, options?: KillArguments & Cancel): Promise<Result>;
  kill(options: KillArguments & Cancel & { jobs: readonly JobRef[] }): Promise<Batch>;
  async kill(first: string | object, options?: object): Promise<Result | Batch> {
    return oneOrSeveral(await this.#fields("job_kill", withJob(first, options)));
  }

  /** Gives a job's full record. */
  list(job: JobRef, options?: Cancel): Promise<JobRecord>;
  /** Lists the live jobs and the last ten ended, or `all` in pages. */
  list(options?: ListArguments & Cancel & { all?: boolean }): Promise<Listing>;
  async list(first?: string | object, options?: object): Promise<Listing | JobRecord> {
    const fields = await this.#fields("job_list", withJob(first, options));
    return fields.jobs ? toListing(fields) : toJobRecord(fields);
  }

  /** What one job does, from its start. */
  events(job: JobRef, options?: EventOptions): Events;
  /** What the live jobs and all later ones do. */
  events(options?: EventOptions): Events;
  events(first?: string | object, options?: object): Events {
    const { abortSignal, ...params } = withJob(first, options) as Json & Cancel;
    const opened = this.#connection.request("jobwarden/subscribe", params);
    const settled: Promise<unknown> = opened.catch(ignore).then(() => this.#subscribing.delete(settled));
    this.#subscribing.add(settled);
    return new Events(this.#connection, opened, abortSignal);
  }

  /** The six tools for a model, or those of a dialect. */
  async tools(name: SetName = "jobs"): Promise<ToolSet> {
    return new ToolSet(await this.#connection.request("jobwarden/tools", { tools: name }), this.#call.bind(this));
  }

  /** Ends the jobs, unless the session is a detached one, and resolves when they are gone. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #fields(tool: string, { abortSignal, ...options }: Json & Cancel): Promise<Json> {
    const answer = await this.#call(tool, forServer(options), { fields_only: true, strict: true }, abortSignal);
    if (answer.isError) throw errorOf(answer.structuredContent as Json);
    return answer.structuredContent as Json;
  }

  async #call(name: string, given: unknown, extra: Json, signal: AbortSignal | undefined): Promise<Json> {
    let params: Json = { name, arguments: given, _meta: { "jobwarden/call": extra } };
    // Some jobs of a stack may have run before the call, and the same call finds all of them again.
    const endsItsJobs = name === "job_start" && !(given as Json | null | undefined)?.stack;
    const undo = endsItsJobs ? this.#endStarted.bind(this) : undefined;
    if (this.#subscribing.size > 0) {
      params = snapshot(params);
      await this.#subscribed(signal);
    }
    return this.#connection.request("tools/call", params, { signal, undo });
  }

  /** So that a stream misses no job that is started after `events` has returned. */
  async #subscribed(signal: AbortSignal | undefined): Promise<void> {
    await unlessAborted(Promise.all(this.#subscribing), signal);
  }

  /** Ends the jobs of a start whose caller has gone, since nobody has their ids. */
  #endStarted(answer: Json): void {
    if (answer.isError) return;
    const fields = answer.structuredContent as Json;
    const jobs = ((fields.jobs ?? [fields]) as Json[]).map((row) => row.job);
    this.#connection.tell("tools/call", { name: "job_kill", arguments: { jobs, reason: "cancelled" } });
  }
}

/** Arguments as the server takes them. */
function forServer(options: Json): Json {
  const given: Json = {};
  for (const [name, value] of Object.entries(options)) {
    if (typeof value === "number" && !Number.isFinite(value)) {
      // JSON would make it null, and so the default.
      throw new JobwardenError("invalid_argument", `${name} must be a whole number, not ${String(value)}`);
    }
    given[snakeCase(name)] = valueForServer(name, value);
  }
  return given;
}

function valueForServer(name: string, value: unknown): unknown {
  if (name === "env") return withRemovals(value);
  if (!Array.isArray(value)) return written(value);
  if (name === "specs") return (value as Json[]).map(forServer);
  return name === "jobs" || name === "after" ? (value as JobRef[]).map(idOf) : value;
}

/** The compiler checks that these are all of them. */
const PIPED_NAMES = Object.keys({
  cwd: true,
  env: true,
  envFile: true,
  persist: true,
  fresh: true,
  after: true,
  heavy: true,
  timeoutMs: true,
  graceMs: true,
  maxMemoryMb: true,
  envPolicy: true,
  queue: true,
  queueParallel: true,
  labels: true,
  merge: true,
} satisfies Record<keyof RunArguments, true>);

function pipedSpec(call: "run" | "spawn", command: string | readonly string[], given: RunArguments): Json {
  // The server cannot check this: it never sees `input`, and takes a `stdin` that only this package may give.
  const unknown = Object.entries(given).find(([name, value]) => value !== undefined && !PIPED_NAMES.includes(name));
  if (unknown) {
    const names = [...(call === "run" ? ["input", "text", "check"] : []), "abortSignal", ...PIPED_NAMES].join(", ");
    throw new JobwardenError("invalid_argument", `"${unknown[0]}" is not an option; ${call} takes ${names}`);
  }
  const { merge, ...options } = given;
  const name = typeof command === "string" ? "command" : "argv";
  return snapshot(forServer({ ...options, [name]: command, split: !merge }));
}

/** Arguments that are sent later, as they are now. */
function snapshot(given: Json): Json {
  return JSON.parse(JSON.stringify(given)) as Json;
}

/** The arguments of a call whose first is either its job or its options. */
function withJob(first: string | object | undefined, options: object | undefined): Json {
  if (first === undefined) return { ...options };
  // An object with `job` is a result, a row, an alert or an event, unless it is the options themselves.
  const isJob = typeof first !== "object" || ["status", "event", "line", "stdout"].some((field) => field in first);
  return isJob ? { job: idOf(first as JobRef), ...options } : { ...first, ...options };
}

function oneOrSeveral(fields: Json): Result | Batch {
  return fields.jobs ? toBatch(fields) : toResult(fields);
}
