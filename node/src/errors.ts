// What a call can reject with. A command that fails is a normal result, unless `run` is told to check it.

import type { Json } from "./record.js";
import type { ErrorKind, Exit, Status } from "./types.js";

/** Any failure of jobwarden's. */
export class JobwardenError extends Error {
  override name = "JobwardenError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
    /** The failed job that records the error, if there is one. */
    readonly job?: string,
  ) {
    super(message);
  }
}

/** The program could not be started, has died, has stopped answering, or has met a fault of its own. */
export class ServerError extends JobwardenError {
  override name = "ServerError";

  constructor(message: string) {
    super("not_running", message);
  }
}

/** A command that has ended, with all that it wrote. */
export interface Completed<Output extends Buffer | string = Buffer> extends Exit {
  readonly stdout: Output;
  readonly stderr: Output;
}

const QUOTED_LENGTH = 1000;

/** The command of a `run` with `check` did not exit with 0. */
export class CommandError extends JobwardenError {
  override name = "CommandError";
  readonly status: Status;
  readonly exitCode: number | undefined;
  readonly signal: string | undefined;
  /** A `Buffer`, or with `text` a string. */
  readonly stdout: Buffer | string;
  readonly stderr: Buffer | string;

  constructor(done: Completed<Buffer | string>) {
    const output = done.stderr.length > 0 ? done.stderr : done.stdout;
    const end = typeof output === "string" ? output.slice(-QUOTED_LENGTH) : output.subarray(-QUOTED_LENGTH);
    const said = end.toString().trim();
    const message = `the command of ${done.job} ${ending(done)}${said ? ": " : ""}${said}`;
    super(done.status === "timed_out" ? "limit" : "not_running", message, done.job);
    this.status = done.status;
    this.exitCode = done.exitCode;
    this.signal = done.signal;
    this.stdout = done.stdout;
    this.stderr = done.stderr;
  }
}

/** The command of a `run` was ended at its timeout. `stdout` and `stderr` have its output so far. */
export class TimeoutError extends CommandError {
  override name = "TimeoutError";
}

function ending({ status, detail, signal, exitCode }: Exit): string {
  if (status === "timed_out") return "was ended at its timeout";
  if (status !== "exited") return `was ended (${detail ?? status})`;
  return signal ? `was ended by ${signal}` : `exited with ${String(exitCode)}`;
}

/** @internal */
export function errorOf(fields: Json): JobwardenError {
  return new JobwardenError(fields.error as ErrorKind, fields.message as string, fields.job as string | undefined);
}
