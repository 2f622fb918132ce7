/// <reference lib="esnext.disposable" preserve="true" />

import { JobwardenError, ServerError } from "./errors.js";
import { program } from "./program.js";
import { open } from "./session.js";

export { JobwardenError, open, program, ServerError };
export default { JobwardenError, open, program, ServerError };

export type { Events } from "./events.js";
export type { JobRef } from "./record.js";
export type { Cancel, EventOptions, OpenOptions, Session, Verdict } from "./session.js";
export type { Api, CallOptions, SetName, Tool, ToolResult, ToolSet } from "./tools.js";
export type * from "./types.js";
