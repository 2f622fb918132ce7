// The job of a `run` or a `spawn`, whose exact input and output travel in frames.

import { constants } from "node:os";
import { Readable, Writable } from "node:stream";

import { onAbort } from "./abort.js";
import { type Connection, ignore, type Receiver } from "./connection.js";
import { errorOf } from "./errors.js";
import type { Json } from "./record.js";
import { type Exit, toExit } from "./types.js";

/** How many bytes of a stream may be on their way, or wait to be taken. */
const WINDOW_BYTES = 1 << 20;
/** How many bytes one `…-taken` frame stands for. */
const STEP_BYTES = 256 << 10;

type Stream = "stdout" | "stderr";

interface Listener {
  onOutput: (stream: Stream, bytes: Buffer) => void;
  onStarted?: (started: Json) => void;
  /** Comes before a write that waits is let go. */
  onEnd?: (failure?: { error: Error }) => void;
}

/** @internal */
export class Pipe implements Receiver {
  /** Settles when all the job's processes are gone, and all its output has come. */
  readonly ended: Promise<Exit>;
  readonly #connection: Connection;
  readonly #number: number;
  readonly #listener: Listener;
  #resolve: (exit: Exit) => void = ignore;
  #reject: (error: Error) => void = ignore;
  #window = WINDOW_BYTES;
  /** The rest of a write that waits for the window. */
  #waiting: { rest: Uint8Array; done: () => void } | undefined;

  constructor(connection: Connection, kind: "run" | "spawn", spec: Json, listener: Listener, signal?: AbortSignal) {
    signal?.throwIfAborted();
    const body = Buffer.from(JSON.stringify(spec));
    this.#connection = connection;
    this.#listener = listener;
    this.#number = connection.openPipe(this);
    this.ended = new Promise((resolve, reject) => {
      [this.#resolve, this.#reject] = [resolve, reject];
    });
    const abort = () => {
      connection.closePipe(this.#number, signal?.reason as Error);
    };
    const stopListening = signal && onAbort(signal, abort);
    const release = (failure?: { error: Error }) => {
      stopListening?.();
      listener.onEnd?.(failure);
      this.#waiting?.done();
      this.#waiting = undefined;
    };
    this.ended.then(
      () => {
        release();
      },
      (error: unknown) => {
        release({ error: error as Error });
      },
    );
    this.send(kind, body);
  }

  send(kind: string, body?: Uint8Array): void {
    this.#connection.sendFrame(this.#number, kind, body);
  }

  /** Calls `done` when all has been sent or the job has ended. Only then may the next write begin. */
  write(bytes: Uint8Array, done: () => void): void {
    let rest = bytes;
    while (rest.length > Math.min(this.#window, STEP_BYTES)) {
      if (this.#window === 0) {
        this.#waiting = { rest, done };
        return;
      }
      const count = Math.min(this.#window, STEP_BYTES);
      this.#window -= count;
      this.send("stdin", rest.subarray(0, count));
      rest = rest.subarray(count);
    }
    this.#window -= rest.length;
    this.#connection.sendFrame(this.#number, "stdin", rest, done);
  }

  receive(kind: string, body: Buffer): void {
    const fields = () => JSON.parse(body.toString()) as Json;
    if (kind === "stdout" || kind === "stderr") {
      this.#listener.onOutput(kind, body);
    } else if (kind === "stdin-taken") {
      const waiting = this.#waiting;
      this.#waiting = undefined;
      this.#window += STEP_BYTES;
      if (waiting) this.write(waiting.rest, waiting.done);
    } else if (kind === "started") {
      this.#listener.onStarted?.(fields());
    } else if (kind === "ended") {
      this.#resolve(toExit(fields()));
    } else if (kind === "failed") {
      this.fail(errorOf(fields()));
    }
  }

  fail(error: Error): void {
    this.#reject(error);
  }
}

/** Gives a job's end and all that it wrote. @internal */
export async function runToEnd(
  connection: Connection,
  spec: Json,
  input: Uint8Array | undefined,
  signal: AbortSignal | undefined,
): Promise<Exit & Record<Stream, Buffer>> {
  const chunks: Record<Stream, Buffer[]> = { stdout: [], stderr: [] };
  const onOutput = (stream: Stream, bytes: Buffer) => chunks[stream].push(bytes);
  const pipe = new Pipe(connection, "run", { ...spec, stdin: input !== undefined }, { onOutput }, signal);
  if (input) {
    pipe.write(input, () => {
      pipe.send("eof");
    });
  }
  return { ...(await pipe.ended), stdout: Buffer.concat(chunks.stdout), stderr: Buffer.concat(chunks.stderr) };
}

/** A stream of output, which opens its window again as it is read. */
class Output extends Readable {
  readonly #tellTaken: () => void;
  /** How many bytes have come that the server has not been told are taken. */
  #untold = 0;

  constructor(tellTaken: () => void) {
    super();
    this.#tellTaken = tellTaken;
    // `wait` has the same error, and a stream that nobody reads must not end the host with it.
    this.on("error", ignore);
    // What is thrown away does not hold the command up.
    this.on("close", this._read.bind(this));
  }

  add(bytes: Buffer): void {
    this.#untold += bytes.length;
    try {
      if (this.destroyed || this.push(bytes)) this._read();
    } catch (error) {
      // A listener has thrown. That is the host's fault, as on any stream, and not the connection's.
      queueMicrotask(() => {
        throw error;
      });
    }
  }

  override _read(): void {
    for (; this.#untold >= STEP_BYTES; this.#untold -= STEP_BYTES) this.#tellTaken();
  }
}

/** A stream of input, which breaks as the pipe of a child process does. */
class Input extends Writable {
  readonly #pipe: Pipe;
  #isQuiet = false;

  constructor(pipe: Pipe) {
    super();
    this.#pipe = pipe;
    // A write that nobody watches must not end the host.
    this.on("error", ignore);
  }

  /** The command has ended. A `pipeline` gets EPIPE, but there is an `error` event only if a write is cut short. */
  break(job: string): void {
    this.#isQuiet = this.writableLength === 0;
    if (this.#isQuiet && this.writableEnded) return;
    this.destroy(Object.assign(new Error(`write EPIPE: ${job} has ended`), { code: "EPIPE", syscall: "write" }));
  }

  override _write(bytes: Buffer, _: unknown, done: (error: Error | null) => void): void {
    this.#pipe.write(bytes, () => {
      done(this.errored);
    });
  }

  /** Both `end` and `destroy` lead here. */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#pipe.send("eof");
    done(this.#isQuiet ? null : error);
  }
}

export interface KillOptions {
  /** Sent first. The default is TERM. */
  signal?: string | undefined;
  /** The time until KILL. */
  graceMs?: number | undefined;
}

/** A number is this machine's, and the job may run on another. */
function signalName(signal: string | number): string {
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0] ?? String(signal);
}

type Killer = (job: string, options: KillOptions) => Promise<unknown>;

/** A command that is talked to. Disposing of it ends it, if it still runs. */
export class Subprocess implements AsyncDisposable {
  /** It is destroyed when the command ends. A write or a `pipeline` that is cut short by that fails with EPIPE. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** @internal */
  readonly started: Promise<unknown>;
  readonly #pipe: Pipe;
  readonly #kill: Killer;
  readonly #isCancelled: () => boolean;
  #identity: Json = {};
  #isOver = false;

  /** @internal */
  constructor(connection: Connection, spec: Json, kill: Killer, signal: AbortSignal | undefined) {
    const output = (stream: Stream) =>
      new Output(() => {
        this.#pipe.send(`${stream}-taken`);
      });
    const outputs = { stdout: output("stdout"), stderr: output("stderr") };
    const listener: Listener = {
      onOutput: (stream, bytes) => {
        outputs[stream].add(bytes);
      },
      onEnd: (failure) => {
        this.#isOver = true;
        if (failure) {
          for (const stream of [input, this.stdout, this.stderr]) stream.destroy(failure.error);
        } else {
          input.break(this.job);
          for (const stream of [this.stdout, this.stderr]) stream.push(null);
        }
      },
    };
    const started = new Promise<Json>((resolve) => (listener.onStarted = resolve));
    const pipe = new Pipe(connection, "spawn", { ...spec, stdin: true }, listener, signal);
    this.started = Promise.race([started.then((identity) => (this.#identity = identity)), pipe.ended]);
    this.#pipe = pipe;
    this.#kill = kill;
    this.#isCancelled = () => connection.isClosed || signal?.aborted === true;
    ({ stdout: this.stdout, stderr: this.stderr } = outputs);
    const input = new Input(pipe);
    this.stdin = input;
  }

  /** The job's id, which the session's calls take. */
  get job(): string {
    return this.#identity.job as string;
  }

  /** The command's process, unless the job was queued at first. */
  get pid(): number | undefined {
    return (this.#identity.pid ?? undefined) as number | undefined;
  }

  /** Resolves when all its processes are gone. What they wrote can still be read. */
  wait(): Promise<Exit> {
    return this.#pipe.ended;
  }

  /** Sends TERM or another signal, and KILL after the grace. Resolves when all its processes are gone. */
  async kill(options: string | number | KillOptions = {}): Promise<Exit> {
    const how = typeof options === "object" ? options : { signal: signalName(options) };
    if (!this.#isOver) await this.#kill(this.job, how);
    return this.wait();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      if (!this.#isOver) await this.kill();
    } catch (error) {
      // An abort ends the job too, and so does closing the session.
      if (!this.#isCancelled()) throw error;
    }
  }
}
