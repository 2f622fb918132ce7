// Where the program is, and how settings become its flags.

import { createRequire } from "node:module";

import { ServerError } from "./errors.js";
import type { Settings } from "./types.js";

/** The path of the program that was installed with this package. */
export function program(): string {
  const carrier = `jobwarden-${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "jobwarden.exe" : "jobwarden";
  try {
    return createRequire(import.meta.url).resolve(`${carrier}/bin/${file}`);
  } catch {
    throw new ServerError(
      `the package ${carrier}, which carries the program, is not installed: install it beside jobwarden`,
    );
  }
}

/** @internal */
export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** @internal */
export function flags(settings: Settings): string[] {
  const words = [];
  if (settings.maxWaitMs === undefined && process.env.JOBWARDEN_MAX_WAIT === undefined) {
    // The usual limit is for MCP clients that give up on a slow call.
    words.push("--max-wait=0");
  }
  for (const [name, value] of Object.entries(settings) as [string, Settings[keyof Settings] | null][]) {
    if (name === "redact" && value === false) words.push("--no-redact");
    if (value === undefined || value === null || value === false) continue;
    const flag = `--${snakeCase(name.replace(/Ms$/, "")).replaceAll("_", "-")}`;
    if (value === true) {
      words.push(flag);
    } else if (typeof value !== "object") {
      words.push(`${flag}=${String(value)}${name.endsWith("Ms") ? "ms" : ""}`);
    } else if (name !== "confine") {
      words.push(`${flag}=${value.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")}`);
    } else if (value.length > 0) {
      words.push(...value.map((dir) => `${flag}=${dir}`));
    } else {
      throw new TypeError("confine is empty, which would confine nothing: name a directory, or leave it out");
    }
  }
  return words;
}
