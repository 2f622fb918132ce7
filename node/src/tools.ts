// The tools for a model's loop.

import { JobwardenError } from "./errors.js";
import { type Json, withRemovals } from "./record.js";

export type Api = "anthropic" | "openai_chat" | "openai_responses" | "gemini";
export type SetName = "jobs" | "bash" | "shells" | "channels" | "process" | "anthropic" | "openai";

/** A tool that a model can call. */
export interface Tool {
  readonly name: string;
  readonly description: string;
  /** The JSON Schema of its arguments. */
  readonly schema: Record<string, unknown>;
  /** It only looks, can end jobs, or can run any command. */
  readonly risk: "low" | "medium" | "high";
  readonly readOnly: boolean;
}

/** The answer to a model's call, in two forms that are each complete alone. */
export interface ToolResult {
  readonly text: string;
  /** The fields, by the names that the model sees. */
  readonly structured: Record<string, unknown>;
  /** Whether the call failed. A command that fails is a normal result. */
  readonly isError: boolean;
}

/** What the host adds to a model's call. */
export interface CallOptions {
  /** The most bytes of output in the result. */
  budget?: number | undefined;
  /** Where its jobs start. */
  cwd?: string | undefined;
  /** Variables for its jobs. `null` or `undefined` removes one. */
  env?: Readonly<Record<string, string | null | undefined>> | undefined;
  /** Carried by its jobs' records and events. */
  labels?: Readonly<Record<string, string>> | undefined;
  abortSignal?: AbortSignal | undefined;
}

type Caller = (name: string, given: unknown, extra: Json, signal: AbortSignal | undefined) => Promise<Json>;

/** The tools that a model is given together. Iterating gives each `Tool`. */
export class ToolSet implements Iterable<Tool> {
  readonly name: SetName;
  /** How to use the tools together, for a system prompt. */
  readonly instructions: string;
  readonly #tools: Tool[];
  readonly #definitions: Partial<Record<Api, Json[]>>;
  readonly #call: Caller;

  /** @internal */
  constructor(fields: Json, call: Caller) {
    this.name = fields.name as SetName;
    this.instructions = fields.instructions as string;
    this.#tools = (fields.tools as Json[]).map(({ read_only, ...tool }) => ({ ...tool, readOnly: read_only }) as Tool);
    this.#definitions = fields.definitions as Record<Api, Json[]>;
    this.#call = call;
  }

  [Symbol.iterator](): Iterator<Tool> {
    return this.#tools.values();
  }

  /** The list to send as `tools` in a request to `api`. */
  definitions(api: Api): Record<string, unknown>[] {
    const definitions = this.#definitions[api];
    if (definitions) return structuredClone(definitions);
    const known = Object.keys(this.#definitions).join(", ");
    throw new JobwardenError("invalid_argument", `"${api}" is not a model API: use ${known}`);
  }

  /** Carries out a model's call. Its arguments may be JSON text. The model's mistakes are results. */
  async call(name: string, given: unknown, { abortSignal, ...options }: CallOptions = {}): Promise<ToolResult> {
    const extra = { tools: this.name, ...options, env: withRemovals(options.env) };
    const answer = await this.#call(name, given, extra, abortSignal);
    const [{ text }] = answer.content as [{ text: string }];
    return { text, structured: answer.structuredContent as Json, isError: answer.isError === true };
  }
}
