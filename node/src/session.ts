// A session: the jobs of one agent.

import { Connection, ignore, type Question, unlessAborted } from "./connection.js";
import { errorOf, JobwardenError, ServerError } from "./errors.js";
import { Events } from "./events.js";
import { flags, program as installedProgram, snakeCase } from "./program.js";
import { idOf, type JobRef, type Json } from "./record.js";
import { type SetName, ToolSet } from "./tools.js";
import type {
  Batch,
  JobRecord,
  KillArguments,
  ListArguments,
  Listing,
  ReadArguments,
  Result,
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

/** Nothing or true allows. A reason, false or an exception refuses. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a callback that only watches returns nothing
export type Verdict = string | boolean | undefined | void;

export interface OpenOptions extends Settings {
  /** Asked before a job or a probe starts. */
  onStart?: ((start: StartRequest) => Verdict | Promise<Verdict>) | undefined;
  /** Asked before input or a signal is sent. */
  onSend?: ((send: SendRequest) => Verdict | Promise<Verdict>) | undefined;
  /** The server's whole environment, which jobs inherit, in place of this process's. */
  env?: NodeJS.ProcessEnv | undefined;
  /** Another program than the one that was installed. */
  program?: string | undefined;
}

/** Aborting the signal cancels the call. A cancelled start ends its job, and any other call leaves it running. */
export interface Cancel {
  abortSignal?: AbortSignal | undefined;
}

export interface EventOptions extends Cancel {
  /** False leaves out what the jobs write. */
  output?: boolean | undefined;
}

/** Starts the program, and gives its session. The jobs end when that is closed, or when this process ends. */
export async function open({ onStart, onSend, env, program, ...settings }: OpenOptions = {}): Promise<Session> {
  const decide = (method: string, params: Json): Verdict | Promise<Verdict> => {
    if (onStart && method === "jobwarden/approve_start") return onStart(toStartRequest(params));
    return onSend && method === "jobwarden/approve_send" ? onSend(toSendRequest(params)) : false;
  };
  const answer: Question = async (method, params) => {
    try {
      const verdict = await decide(method, params);
      if (verdict === undefined || verdict === true) return { allow: true };
      return refusal(typeof verdict === "string" && verdict ? verdict : `the callback returned ${String(verdict)}`);
    } catch (error) {
      return refusal(`the callback threw ${error instanceof Error ? String(error) : typeof error}`);
    }
  };
  const asked = [...(onStart ? ["--ask=start"] : []), ...(onSend ? ["--ask=send"] : [])];
  const words = ["mcp", "--tools=jobs", "--exit-with-parent", ...asked, ...flags(settings)];
  const connection = new Connection(program ?? installedProgram(), words, env, answer);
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
   * Starts a script, or a program and its arguments, and waits up to `waitMs` (10 s). The job goes on if the wait
   * runs out.
   */
  start(command: string | readonly string[], options?: StartArguments & Cancel): Promise<Result>;
  /** Starts a job for each of `commands`, and waits for all. */
  start(options: StartArguments & Cancel & { commands: readonly string[] }): Promise<Batch>;
  /** Brings up the stack of a Procfile, a `jobwarden.toml` or a directory that has one, and waits for all its jobs. */
  start(options: StartArguments & Cancel & { stack: string }): Promise<Batch>;
  /** With `name`, `replace` and no command, starts that job again. */
  start(options: StartArguments & Cancel & { command?: string; argv?: readonly string[] }): Promise<Result>;
  async start(first: string | object, options?: object): Promise<Result | Batch> {
    const own = typeof first === "string" ? { command: first } : Array.isArray(first) ? { argv: first } : first;
    const { labels, ...rest } = { ...own, ...options } as Json;
    return oneOrSeveral(await this.#fields("job_start", rest, labels));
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

  /** Sends text, keys or a signal, and waits up to `waitMs` (5 s) for the answer. */
  send(job: JobRef, text: string, options?: SendArguments & Cancel): Promise<Result>;
  send(job: JobRef, options: SendArguments & Cancel & { text?: string }): Promise<Result>;
  async send(job: JobRef, second: string | object, options?: object): Promise<Result> {
    const own = typeof second === "string" ? { text: second } : second;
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

  async #fields(tool: string, { abortSignal, ...options }: Json & Cancel, labels?: unknown): Promise<Json> {
    const given: Json = {};
    for (const [name, value] of Object.entries(options)) {
      if (typeof value === "number" && !Number.isFinite(value)) {
        // JSON would make it null, and so the default.
        throw new JobwardenError("invalid_argument", `${name} must be a whole number, not ${String(value)}`);
      }
      const namesJobs = (name === "jobs" || name === "after") && Array.isArray(value);
      given[snakeCase(name)] = namesJobs ? (value as JobRef[]).map(idOf) : value;
    }
    const answer = await this.#call(tool, given, { fields_only: true, strict: true, labels }, abortSignal);
    if (answer.isError) throw errorOf(answer.structuredContent as Json);
    return answer.structuredContent as Json;
  }

  async #call(name: string, given: unknown, extra: Json, signal: AbortSignal | undefined): Promise<Json> {
    // So that a stream misses no job that is started after `events` has returned.
    if (this.#subscribing.size > 0) await unlessAborted(Promise.all(this.#subscribing), signal);
    const params = { name, arguments: given, _meta: { "jobwarden/call": extra } };
    // Some jobs of a stack may have run before the call, and the same call finds all of them again.
    const endsItsJobs = name === "job_start" && !(given as Json | null | undefined)?.stack;
    const undo = endsItsJobs ? this.#endStarted.bind(this) : undefined;
    return this.#connection.request("tools/call", params, { signal, undo });
  }

  /** Ends the jobs of a start whose caller has gone, since nobody has their ids. */
  #endStarted(answer: Json): void {
    if (answer.isError) return;
    const fields = answer.structuredContent as Json;
    const jobs = ((fields.jobs ?? [fields]) as Json[]).map((row) => row.job);
    this.#connection.tell("tools/call", { name: "job_kill", arguments: { jobs, reason: "cancelled" } });
  }
}

/** The arguments of a call whose first is either its job or its options. */
function withJob(first: string | object | undefined, options: object | undefined): Json {
  if (first === undefined) return { ...options };
  // An object with `job` is a result, a row, an alert or an event, unless it is the options themselves.
  const isJob = typeof first !== "object" || ["status", "event", "line"].some((field) => field in first);
  return isJob ? { job: idOf(first as JobRef), ...options } : { ...first, ...options };
}

function oneOrSeveral(fields: Json): Result | Batch {
  return fields.jobs ? toBatch(fields) : toResult(fields);
}
