/// <reference lib="esnext.disposable" preserve="true" />
/// <reference types="node" preserve="true" />

import { CommandError, JobwardenError, ServerError, TimeoutError } from "./errors.js";
import { program } from "./program.js";
import { open } from "./session.js";

export { CommandError, JobwardenError, open, program, ServerError, TimeoutError };
export default { CommandError, JobwardenError, open, program, ServerError, TimeoutError };

export type { Completed } from "./errors.js";
export type { Events } from "./events.js";
export type { KillOptions, Subprocess } from "./pipe.js";
export type { JobRef } from "./record.js";
export type { Asking, Cancel, EventOptions, OpenOptions, RunOptions, Session, Verdict } from "./session.js";
export type { Api, CallOptions, SetName, Tool, ToolResult, ToolSet } from "./tools.js";
export type * from "./types.js";
