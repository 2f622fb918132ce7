// A stream of events, pulled from the server a batch at a time.

import { unlessAborted } from "./abort.js";
import { type Connection, ignore } from "./connection.js";
import { errorOf } from "./errors.js";
import type { Json } from "./record.js";
import { type Event, EVENTS } from "./types.js";

/** An iterator of events. It ends with its job, at `close` or a `break`, or with the session. */
export class Events implements AsyncIterableIterator<Event>, Disposable {
  readonly #connection: Connection;
  readonly #opened: Promise<Json>;
  readonly #signal: AbortSignal | undefined;
  /** The newest first. */
  #batch: Json[] = [];
  #pull: Promise<void> | undefined;
  #isOver = false;

  /** @internal */
  constructor(connection: Connection, opened: Promise<Json>, signal: AbortSignal | undefined) {
    this.#connection = connection;
    this.#opened = opened;
    this.#signal = signal;
  }

  async next(): Promise<IteratorResult<Event, undefined>> {
    try {
      for (;;) {
        this.#signal?.throwIfAborted();
        const fields = this.#batch.pop();
        if (fields) {
          if (fields.event === "error") throw errorOf(fields);
          const decode = EVENTS[fields.event as string];
          if (decode) return { value: decode(fields) };
        } else if (this.#isOver || this.#connection.isClosed) {
          return { done: true, value: undefined };
        } else {
          await unlessAborted((this.#pull ??= this.#fill()), this.#signal);
        }
      }
    } finally {
      if (this.#signal?.aborted) this.close();
    }
  }

  /** Ends the iteration. The jobs go on. */
  close(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#batch = [];
    this.#opened.then(({ subscription }) => {
      this.#connection.tell("jobwarden/unsubscribe", { subscription });
    }, ignore);
  }

  return(): Promise<IteratorResult<Event, undefined>> {
    this.close();
    return Promise.resolve({ done: true, value: undefined });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #fill(): Promise<void> {
    try {
      const { subscription } = await this.#opened;
      const { events } = await this.#connection.request("jobwarden/next", { subscription });
      if (this.#isOver) return;
      this.#batch = (events as Json[]).reverse();
      this.#isOver = this.#batch.length === 0;
    } catch (error) {
      if (!this.#isOver && !this.#connection.isClosed) throw error;
    } finally {
      this.#pull = undefined;
    }
  }
}
