// What the generated types are built on.

/** An object as the server sends it. */
export type Json = Record<string, unknown>;

/** A job's id or name, or any result, row or event of that job. */
export type JobRef = string | { readonly job: string };

export function bytesOf(chunk: Json): Uint8Array {
  return typeof chunk.base64 === "string" ? Buffer.from(chunk.base64, "base64") : Buffer.from(chunk.output as string);
}

/** Input as the server takes it in JSON. */
export function written(data: unknown): unknown {
  return data instanceof Uint8Array ? { base64: Buffer.from(data).toString("base64") } : data;
}

/** JSON leaves `undefined` out, and null is what removes a variable. */
export function withRemovals(env: unknown): unknown {
  if (typeof env !== "object" || env === null || Array.isArray(env)) return env;
  return Object.fromEntries(variablesOf(env as Json).map(([name, value]) => [name, value ?? null]));
}

/** A `Map` has no properties, so its variables would be lost without a word. */
export function variablesOf<T>(env: Readonly<Record<string, T>>): [string, T][] {
  return env instanceof Map ? [...(env as Map<string, T>)] : Object.entries(env);
}

export function idOf(job: JobRef): string {
  return typeof job === "object" ? job.job : job;
}
