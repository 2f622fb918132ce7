// What the generated types are built on.

/** An object as the server sends it. */
export type Json = Record<string, unknown>;

/** A job's id or name, or any result, row or event of that job. */
export type JobRef = string | { readonly job: string };

export function bytesOf(chunk: Json): Uint8Array {
  return typeof chunk.base64 === "string" ? Buffer.from(chunk.base64, "base64") : Buffer.from(chunk.output as string);
}

export function idOf(job: JobRef): string {
  return typeof job === "object" ? job.job : job;
}
