// The program as a child process, and the JSON-RPC messages and the frames on its stdio.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";

import { unlessAborted } from "./abort.js";
import { errorOf, JobwardenError, ServerError } from "./errors.js";
import { Splitter } from "./frames.js";
import type { Json } from "./record.js";

/** How long the server has to end its jobs. It is then killed, and its watchdog ends them. */
const CLOSE_MS = 30_000;
/** Silence is counted in beats and not by the clock, so that a host which was held up itself blames no server. */
const BEAT_MS = 2500;
const BEATS_TO_PING = 2;
const BEATS_TO_GIVE_UP = 6;
const LAST_WORDS_MS = 1000;
const LAST_WORDS_LENGTH = 4096;

interface Message {
  id?: number | string;
  method?: string;
  params?: Json;
  result: Json;
  error?: { code: number; message: string; data?: Json };
}

interface Pending {
  resolve: (answer: Json) => void;
  reject: (error: Error) => void;
}

export interface RequestOptions {
  signal?: AbortSignal | undefined;
  /** What to do with an answer that came too late for its caller. */
  undo?: ((answer: Json) => void) | undefined;
}

/** Answers a request of the server's. It never rejects. The signal aborts once no answer is needed. */
export type Question = (method: string, params: Json, cancelled: AbortSignal) => Promise<Json>;

/** Takes the frames of one pipe. */
export interface Receiver {
  receive: (kind: string, body: Buffer) => void;
  fail: (error: Error) => void;
}

export class Connection {
  isClosed = false;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #onQuestion: Question;
  readonly #pending = new Map<number | string, Pending>();
  readonly #pipes = new Map<number, Receiver>();
  readonly #questions = new Map<unknown, AbortController>();
  readonly #splitter = new Splitter({
    onLine: (line) => {
      this.#receive(JSON.parse(line) as Message);
    },
    onFrame: (pipe, kind, body) => {
      (kind === "ended" || kind === "failed" ? this.#takePipe(pipe) : this.#pipes.get(pipe))?.receive(kind, body);
    },
  });
  readonly #heartbeat = setInterval(this.#beat.bind(this), BEAT_MS).unref();
  readonly #ended: Promise<void>;
  #lastId = 0;
  #failure: (() => Error) | undefined;
  #silentBeats = 0;
  #isUnresponsive = false;
  #lastWords = "";

  constructor(program: string, flags: string[], env: NodeJS.ProcessEnv | undefined, onQuestion: Question) {
    this.#onQuestion = onQuestion;
    // Out of reach of the terminal's Ctrl+C, which is the host's to handle.
    const child = spawn(program, flags, { env, detached: process.platform !== "win32", windowsHide: true });
    this.#child = child;
    this.#ended = this.#awaitEnd(program);
    // Without a process there may be no pipes, and `error` follows.
    if (child.pid === undefined) return;
    // A write to a dead server fails, and its exit says why.
    child.stdin.on("error", ignore);
    child.stdout.on("error", ignore).on("data", this.#read.bind(this));
    child.stderr.on("error", ignore).setEncoding("utf8");
    child.stderr.on("data", (text: string) => {
      this.#lastWords = (this.#lastWords + text).slice(-LAST_WORDS_LENGTH);
      if (process.env.JOBWARDEN_LOG !== undefined) process.stderr.write(text);
    });
    // Only the child's own handle keeps the host alive, and only while an answer is due.
    for (const pipe of [child.stdin, child.stdout, child.stderr]) (pipe as Socket).unref();
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  async request(method: string, params: Json, { signal, undo }: RequestOptions = {}): Promise<Json> {
    signal?.throwIfAborted();
    if (this.#failure) throw this.#failure();
    const id = ++this.#lastId;
    // The id comes first, where the server finds it even in a line that it cannot parse.
    this.#send({ id, method, params });
    this.#child.ref();
    const answer = new Promise<Json>((resolve, reject) => this.#pending.set(id, { resolve, reject }));
    if (!signal) return answer;
    try {
      return await unlessAborted(answer, signal);
    } catch (error) {
      if (signal.aborted) this.#abandon(id, answer, undo);
      throw error;
    }
  }

  /** A request whose outcome nobody needs. */
  tell(method: string, params: Json): void {
    this.request(method, params).catch(ignore);
  }

  /** Gives the number for a new pipe's frames. */
  openPipe(receiver: Receiver): number {
    if (this.#failure) throw this.#failure();
    this.#pipes.set(++this.#lastId, receiver);
    this.#child.ref();
    return this.#lastId;
  }

  /** Calls `done` once `body` is no longer needed. */
  sendFrame(pipe: number, kind: string, body?: Uint8Array, done: () => void = ignore): void {
    if (this.#failure || !this.#pipes.has(pipe)) {
      queueMicrotask(done);
      return;
    }
    const { stdin } = this.#child;
    stdin.cork();
    stdin.write(`@${String(pipe)} ${kind} ${String(body?.length ?? 0)}\n`);
    if (body) stdin.write(body, done);
    stdin.uncork();
  }

  /** Ends the pipe's job, unless the pipe is over. */
  closePipe(pipe: number, error: Error): void {
    this.sendFrame(pipe, "close");
    this.#takePipe(pipe)?.fail(error);
  }

  /** Tells the server to end its jobs and exit, and resolves when it has. */
  async close(): Promise<void> {
    if (!this.#failure && this.#child.pid !== undefined) {
      this.isClosed = true;
      this.#send({ method: "jobwarden/leave" });
      this.#failure = () => new JobwardenError("not_running", "the session is closed");
      this.#child.stdin.end();
      if (this.#isUnresponsive) this.kill();
    }
    const timer = setTimeout(this.kill.bind(this), CLOSE_MS);
    await this.#ended;
    clearTimeout(timer);
  }

  kill(): void {
    if (this.#child.pid !== undefined) this.#child.kill("SIGKILL");
  }

  #abandon(id: number, answer: Promise<Json>, undo: RequestOptions["undo"]): void {
    answer.then(undo, ignore);
    this.#cancel(id);
    // An answer that is already on its way comes before this one, and none comes after.
    this.request("ping", {}).then(() => this.#take(id), ignore);
  }

  #cancel(requestId: number | string): void {
    this.#send({ method: "notifications/cancelled", params: { requestId } });
  }

  #send(message: Json): void {
    if (this.#failure || this.#child.pid === undefined) return;
    this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  #take(id: number | string): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    if (!this.#isAwaited()) this.#child.unref();
    return pending;
  }

  #takePipe(pipe: number): Receiver | undefined {
    const receiver = this.#pipes.get(pipe);
    this.#pipes.delete(pipe);
    if (!this.#isAwaited()) this.#child.unref();
    return receiver;
  }

  #isAwaited(): boolean {
    return this.#pending.size + this.#pipes.size > 0;
  }

  /** Fails what waits for a server that answers no ping. If that goes on later, so does the session. */
  #beat(): void {
    this.#silentBeats = this.#isAwaited() && !this.isClosed ? this.#silentBeats + 1 : 0;
    if (this.#silentBeats === BEATS_TO_PING) this.tell("ping", {});
    if (this.#silentBeats < BEATS_TO_GIVE_UP) return;
    this.#silentBeats = 0;
    this.#isUnresponsive = true;
    const why = `the jobwarden server (process ${String(this.pid)}) does not answer, so the call was cancelled`;
    this.#failAll(() => new ServerError(`${why}: resume it if it is suspended, or open another session`));
  }

  #failAll(failure: () => Error): void {
    for (const id of [...this.#pending.keys()]) {
      this.#cancel(id);
      this.#take(id)?.reject(failure());
    }
    for (const pipe of [...this.#pipes.keys()]) this.closePipe(pipe, failure());
  }

  #read(chunk: Buffer): void {
    this.#silentBeats = 0;
    this.#isUnresponsive = false;
    try {
      this.#splitter.push(chunk);
    } catch (cause) {
      this.#failure = () => new ServerError(`a message from the server could not be handled: ${String(cause)}`);
      this.kill();
    }
  }

  #receive({ id, method, params, result, error }: Message): void {
    if (method === "notifications/cancelled") this.#questions.get(params?.requestId)?.abort();
    if (id === undefined) return;
    if (method !== undefined) {
      const question = new AbortController();
      this.#questions.set(id, question);
      void this.#onQuestion(method, params ?? {}, question.signal).then((answer) => {
        this.#questions.delete(id);
        if (!question.signal.aborted) this.#send({ id, result: answer });
      });
    } else if (error) {
      this.#take(id)?.reject(errorOfMessage(error));
    } else {
      this.#take(id)?.resolve(result);
    }
  }

  /** Goes by the process and not only by its pipes, which something that it started may hold open. */
  async #awaitEnd(program: string): Promise<void> {
    const child = this.#child;
    const how = await new Promise<string>((resolve) => {
      child.on("error", (cause) => {
        if (child.pid === undefined) resolve(`${program} could not be started: ${cause.message}`);
      });
      child.on("exit", (code, signal) => {
        const how = `the jobwarden server ${signal ? `was ended by ${signal}` : `exited with ${String(code)}`}`;
        const timer = setTimeout(resolve, LAST_WORDS_MS, how);
        child.on("close", () => {
          clearTimeout(timer);
          resolve(how);
        });
      });
    });
    const said = this.#lastWords.trim();
    const failure = (this.#failure ??= () => new ServerError(said ? `${how}: ${said}` : how));
    clearInterval(this.#heartbeat);
    this.#failAll(failure);
    for (const question of this.#questions.values()) question.abort();
  }
}

export function ignore(): void {
  // The outcome is of no use, or is told in another way.
}

function errorOfMessage({ code, message, data }: NonNullable<Message["error"]>): JobwardenError {
  if (data?.error !== undefined) return errorOf(data);
  if (code === -32603) return new ServerError(message);
  return new JobwardenError(code === -32600 ? "limit" : code === -32601 ? "unsupported" : "invalid_argument", message);
}
