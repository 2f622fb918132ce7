// What a call can reject with. A command that fails is a normal result.

import type { Json } from "./record.js";
import type { ErrorKind } from "./types.js";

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

/** The program could not be started, has died, or has met a fault of its own. */
export class ServerError extends JobwardenError {
  override name = "ServerError";

  constructor(message: string) {
    super("not_running", message);
  }
}

/** @internal */
export function errorOf(fields: Json): JobwardenError {
  return new JobwardenError(fields.error as ErrorKind, fields.message as string, fields.job as string | undefined);
}
