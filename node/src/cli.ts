#!/usr/bin/env node
// The `jobwarden` command: runs the program for this platform on the same stdio.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";

import { program } from "./program.js";

function fail(error: unknown): never {
  console.error(`jobwarden: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(125);
}

try {
  const child = spawn(program(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const) {
    process.on(signal, () => {
      // A terminal sends its keys' signals to the program too, which must not get them twice.
      const isFromTerminal = (signal === "SIGINT" || signal === "SIGQUIT") && [0, 1, 2].some(isatty);
      if (process.platform !== "win32" && !isFromTerminal) child.kill(signal);
    });
  }
  child.on("error", fail);
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal ?? "SIGKILL"]));
} catch (error) {
  fail(error);
}
