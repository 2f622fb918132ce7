// opencode's plugin. It is the MCP client of `jobwarden mcp`, so without it there are no tools.
// Before a script runs, the server has it ask opencode for the permissions that opencode's own shell would need.
// The imports name the files that `jobwarden setup opencode` writes.

import { spawn } from "node:child_process";
import { Connection } from "./jobwarden/rpc.js";
import { argv } from "./jobwarden/server.js";

/**
 * What opencode gives a tool with each call. `ask` throws unless the rules or the user allow the request.
 * @typedef {object} Context
 * @property {AbortSignal} abort
 * @property {string} directory
 * @property {string} worktree
 * @property {(request: object) => Promise<void>} ask
 */

/** @typedef {{ name: string, description: string, inputSchema: object }} Tool */

const PREFIX = "jobwarden_";
const KEPT_STDERR = 2000;

/** One `jobwarden mcp`, which ends its jobs and exits when its stdin closes. */
class Server {
  /** @param {string} directory */
  constructor(directory) {
    const [program = "", ...args] = argv;
    const child = spawn(program, args, { cwd: directory, windowsHide: true });
    const connection = new Connection((text) => child.stdin.write(text), {
      "jobwarden/judge": (params) => this.judge(params),
    });
    let stderr = "";
    /** @param {unknown} cause */
    const fail = (cause) => {
      connection.close(new Error(`jobwarden has stopped (${cause}). Run \`jobwarden doctor\`. ${stderr}`));
      child.stdin.end();
    };
    child.stdout.setEncoding("utf8").on("data", (text) => {
      try {
        connection.receive(text);
      } catch (error) {
        fail(error);
      }
    });
    child.stderr.setEncoding("utf8").on("data", (text) => {
      stderr = (stderr + text).slice(-KEPT_STDERR);
    });
    child.stdin.on("error", fail);
    child.on("error", fail).on("close", (code, signal) => fail(signal ?? `exit code ${code}`));

    /** @type {Map<number, { context: Context, refusal?: unknown }>} The calls that have no result yet. */
    this.calls = new Map();
    this.lastCall = 0;
    this.connection = connection;
    this.stop = () => fail("opencode has closed it");
    this.started = connection.initialize("opencode");
  }

  /**
   * @param {string} name
   * @param {object} args
   * @param {Context} context
   * @returns {Promise<string>}
   */
  async call(name, args, context) {
    await this.started;
    const call = ++this.lastCall;
    const mark = { call, sandbox: null, cwd: context.directory, worktree: context.worktree };
    const params = { name, arguments: args, _meta: { "jobwarden/guard": mark } };
    this.calls.set(call, { context });
    try {
      /** @type {{ content: { text: string }[], isError?: boolean }} */
      const result = await this.connection.request("tools/call", params, context.abort);
      const text = result.content.map((block) => block.text).join("");
      // opencode knows its own error, and ends the turn if it was the user who refused.
      if (result.isError) throw this.calls.get(call)?.refusal ?? new Error(text);
      return text;
    } finally {
      this.calls.delete(call);
    }
  }

  /**
   * @param {{ call: number, scripts: { permissions: object[] }[] }} question
   * @returns {Promise<{ allow: boolean, reason?: string }>}
   */
  async judge({ call, scripts }) {
    const asking = this.calls.get(call);
    if (!asking) return { allow: false, reason: "the call is over" };
    try {
      for (const script of scripts) {
        for (const request of script.permissions) await asking.context.ask(request);
      }
      return { allow: true };
    } catch (error) {
      asking.refusal = error;
      return { allow: false, reason: String(error) };
    }
  }
}

/**
 * opencode calls this once for each folder that it works in.
 * @param {{ directory: string }} project
 */
export async function JobwardenPlugin({ directory }) {
  let server = new Server(directory);
  const { instructions } = await server.started;
  /** @type {{ tools: Tool[] }} */
  const { tools } = await server.connection.request("tools/list", {});

  /** @param {Tool} tool */
  const define = ({ name, description }) => ({
    description,
    args: {},
    /** @type {(args: object, context: Context) => Promise<string>} */
    execute(args, context) {
      if (server.connection.closed) server = new Server(directory);
      return server.call(name, args, context);
    },
  });

  return {
    tool: Object.fromEntries(tools.map((tool) => [PREFIX + tool.name, define(tool)])),
    /**
     * A schema given as `args` would have every argument marked as required.
     * @type {(input: { toolID: string }, output: { jsonSchema?: object }) => Promise<void>}
     */
    "tool.definition": async ({ toolID }, output) => {
      const tool = tools.find(({ name }) => PREFIX + name === toolID);
      if (tool) output.jsonSchema = tool.inputSchema;
    },
    /** @type {(input: unknown, output: { system: string[] }) => Promise<void>} */
    "experimental.chat.system.transform": async (_, output) => {
      if (instructions) output.system.push(instructions);
    },
    dispose: async () => server.stop(),
  };
}
