// An MCP client of `jobwarden mcp`: JSON-RPC, one message on each line. The adapter carries the text.

/**
 * @typedef {object} Message
 * @property {number | string} [id]
 * @property {string} [method]
 * @property {any} [params]
 * @property {any} [result]
 * @property {{ code: number, message: string }} [error]
 */

/**
 * What to do about the server's requests and notifications, by method. What a handler returns answers a request.
 * @typedef {Record<string, (params: any) => unknown>} Handlers
 */

const PROTOCOL_VERSION = "2025-06-18";
const METHOD_NOT_FOUND = -32601;
const INTERNAL_ERROR = -32603;

export class Connection {
  /**
   * @param {(text: string) => unknown} write Writes to the server's stdin, in order. It may return a promise.
   * @param {Handlers} handlers
   */
  constructor(write, handlers) {
    this.write = write;
    this.handlers = new Map(Object.entries(handlers));
    /** @type {Map<unknown, { resolve: (result: any) => void, reject: (error: unknown) => void }>} */
    this.waiting = new Map();
    this.lastId = 0;
    this.partialLine = "";
    /** @type {Error | undefined} Why the connection has closed, once it has. */
    this.closed = undefined;
  }

  /**
   * Makes MCP's handshake.
   * @param {string} name The client's name.
   * @returns {Promise<{ instructions?: string }>}
   */
  async initialize(name) {
    const clientInfo = { name, version: "1" };
    const server = await this.request("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      capabilities: {},
      clientInfo,
    });
    await this.notify("notifications/initialized", {});
    return server;
  }

  /**
   * Gives the result, or throws the server's error. An abort cancels the request and throws at once.
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  async request(method, params, signal) {
    const cancelled = new Error("The call was cancelled.");
    if (signal?.aborted) throw cancelled;
    const id = ++this.lastId;
    const cancel = () => {
      this.waiting.get(id)?.reject(cancelled);
      this.notify("notifications/cancelled", { requestId: id }).catch(() => {});
    };
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => {
        this.waiting.set(id, { resolve, reject });
        this.send({ id, method, params }).catch(reject);
      });
    } finally {
      this.waiting.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  notify(method, params) {
    return this.send({ method, params });
  }

  /**
   * Takes the next piece of the server's stdout. Throws if a line is not JSON.
   * @param {string} text
   */
  receive(text) {
    const lines = (this.partialLine + text).split("\n");
    this.partialLine = lines.pop() ?? "";
    for (const line of lines) {
      /** @type {Message} */
      const message = JSON.parse(line);
      // An answer can only fail to be sent when the server has gone, which `close` reports.
      if (message.method) this.serve(message.method, message).catch(() => {});
      else if (message.error) this.waiting.get(message.id)?.reject(new Error(message.error.message));
      else this.waiting.get(message.id)?.resolve(message.result);
    }
  }

  /**
   * Fails every request, now and later. Call it when the server has exited.
   * @param {Error} reason
   */
  close(reason) {
    this.closed ??= reason;
    for (const { reject } of this.waiting.values()) reject(this.closed);
  }

  /**
   * @private
   * @param {string} method
   * @param {Message} message
   */
  async serve(method, { id, params }) {
    const handler = this.handlers.get(method);
    /** @type {Message} */
    let answer = { error: { code: METHOD_NOT_FOUND, message: `The adapter has no method ${method}.` } };
    try {
      if (handler) answer = { result: (await handler(params)) ?? {} };
    } catch (error) {
      answer = { error: { code: INTERNAL_ERROR, message: error instanceof Error ? error.message : String(error) } };
    }
    if (id !== undefined) await this.send({ id, ...answer });
  }

  /**
   * @private
   * @param {Message} message
   */
  async send(message) {
    if (this.closed) throw this.closed;
    await this.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}
