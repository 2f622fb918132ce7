// Claude Code's mod. It is the MCP client of `jobwarden mcp`, so where mods are off there are no tools.
// The server asks it to judge scripts and to lend the sandbox, and decides everything else itself.

import { Connection } from "./rpc.js";
import { argv } from "./server.js";

/**
 * The parts of Claude Code's API that the mod uses.
 * @typedef {{ argv: readonly string[], cwd?: string, sandbox?: true }} Program
 * @typedef {{ token: unknown }} Child
 * @typedef {{ stream?: "stdout" | "stderr", text?: string, exit?: object }} Piece
 * @typedef {{ command: string, description: string, dangerouslyDisableSandbox?: boolean }} BashInput
 * @typedef {{ enabled?: boolean, allowUnsandboxedCommands?: boolean }} SandboxSettings
 * @typedef {{ rules: { behavior: string, rule: string }[], directories: { path: string }[] }} Permissions
 * @typedef {object} Engine
 * @property {{ call(call: { tool: string, input: BashInput, agentId?: string }, options: { signal: AbortSignal }):
 *   Promise<{ deny?: string, text?: string }> }} agent
 * @property {{ after(ms: number, callback: () => void): unknown }} clock
 * @property {{ run(argv: string[], options: { sandbox: true }): Promise<unknown>, open(program: Program): Promise<Child>,
 *   read(child: Child): Promise<Piece>, send(input: Child & { text: string }): Promise<void>,
 *   end(child: Child): Promise<void>, close(child: Child): Promise<void> }} process
 * @property {{ submit(prompt: { text: string, wait: boolean }): Promise<unknown> }} prompt
 * @property {{ cwd(): Promise<string>, root(): Promise<string> }} session
 * @property {{ read(setting: { key: "sandbox" }): Promise<SandboxSettings | undefined> }} settings
 * @property {{ get(state: { plugin: "engine", key: "rules" }): Promise<{ value?: Permissions }> }} state
 * @property {{ register(tool: object): Promise<unknown> }} tool
 * @typedef {((event: any) => Promise<any>) & { signal: AbortSignal, origin: { plugin: string }, error: { message?: string } }} Next
 * @typedef {($: Engine, event: any, next: Next) => unknown} Hook
 * @typedef {{ catch(hook: Hook): void }} Hooked
 * @typedef {{ (event: string, hook: Hook): Hooked, (event: string, filter: object, hook: Hook): Hooked }} On
 */

/** @typedef {{ line: string, unsandboxed: boolean }} Script */

const PLUGIN = "jobwarden";
const TOOL_PREFIX = "mcp__jobwarden__";
/** How long a worker has to end its jobs gently. */
const WORKER_GRACE_MS = 10_000;
const STDERR_KEPT = 2000;
/** Rules for commands and for MCP tools have no bearing on the sandbox. */
const UNRELATED_RULE = /^(Bash\b|mcp__)/;

/** @type {Set<string>} An MCP server of the same name has the same prefix, and gets nothing from the mod. */
const ownTools = new Set();
/** @type {Map<string, (scripts: Script[]) => Promise<object>>} The judge of each call that is under way. */
const judges = new Map();
/** @type {Map<string, BashInput | undefined>} By description, what Claude Code has allowed of each Bash call. */
const allowed = new Map();
let questions = 0;
/** @type {() => Promise<Connection>} Gives the server, which it starts again if that has exited. */
let server = () => Promise.reject(new Error("the mod has not started: restart Claude Code"));
/** @type {string | undefined} */
let instructions;
let idleness = new AbortController();

/** @param {On} on */
export function register(on) {
  on("session.start", async ($, event, next) => {
    const started = await next(event);
    // The server uses this hook's `$`, since an interrupt cuts short what is done with a call's own.
    let latest = launch($);
    server = () => {
      const again = () => launch($);
      latest = latest.then((connection) => (connection.closed ? again() : connection), again);
      return latest;
    };
    const { tools } = await (await latest).request("tools/list", {});
    for (const { name, description, inputSchema, annotations } of tools) {
      const traits = annotations.readOnlyHint ? { isReadOnly: true, isConcurrencySafe: true } : { runsCode: true };
      await $.tool.register({ name, description, inputSchema, isDeferred: false, ...traits });
      ownTools.add(TOOL_PREFIX + name);
    }
    return started;
  });

  on("prompt.context", ($, event, next) => {
    const own = instructions ? [{ name: PLUGIN, text: instructions }] : [];
    return next({ ...event, blocks: [...event.blocks, ...own] });
  });

  // Each script is judged, so the tools need no question of their own unless the user has asked for one.
  on("tool.check", { tool: /^mcp__jobwarden__/ }, async ($, event, next) => {
    const verdict = await next(event);
    const isWanted = verdict.rule || verdict.hook || verdict.plugin || verdict.setting || verdict.ceiling;
    return verdict.decision === "ask" && !isWanted && ownTools.has(event.tool) ? { decision: "allow" } : verdict;
  });

  on("tool.run", { tool: /^mcp__jobwarden__/ }, ($, event, next) =>
    ownTools.has(event.tool) ? callTool($, event, next.signal) : next(event),
  ).catch(($, event, next) => ({ deny: `jobwarden failed: ${next.error.message}` }));

  // A Bash call of the mod's own is only a question. It stops here, once it has been allowed.
  on("tool.run", { tool: "Bash" }, ($, event, next) => {
    if (next.origin.plugin !== PLUGIN) return next(event);
    if (allowed.has(event.description)) allowed.set(event.description, event);
    return { result: { stdout: "", stderr: "", interrupted: false } };
  }).catch(($, event, next) => (next.origin.plugin === PLUGIN ? { deny: "jobwarden's mod failed" } : next(event)));

  on("session.state", ($, event, next) => {
    idleness.abort();
    idleness = new AbortController();
    // If this fails, the news still comes with the next result.
    if (event.status === "idle") wake($, idleness.signal).catch(() => {});
    return next(event);
  });
}

/**
 * Starts the server.
 * @param {Engine} $
 */
async function launch($) {
  const { token } = await $.process.open({ argv });
  /** @type {Set<unknown>} */
  const workers = new Set();
  const connection = new Connection((text) => $.process.send({ token, text }), {
    "jobwarden/judge": ({ call, scripts }) => judges.get(call)?.(scripts),
    "jobwarden/sandbox_open": async ({ sandbox, argv }) => {
      await expectSandbox($, sandbox);
      const worker = await $.process.open({ argv, cwd: await $.session.root(), sandbox: true });
      workers.add(worker.token);
      return { token: worker.token };
    },
    "jobwarden/sandbox_read": ({ token }) => $.process.read({ token }),
    "jobwarden/sandbox_send": ({ token, text }) => $.process.send({ token, text }),
    "jobwarden/sandbox_close": ({ token }) => {
      workers.delete(token);
      dismiss($, token);
    },
  });
  void listen($, token, connection).catch((error) => {
    connection.close(error);
    for (const child of [token, ...workers]) dismiss($, child);
  });
  ({ instructions } = await connection.initialize("claude-code"));
  return connection;
}

/**
 * Passes on what the server writes, and throws when it exits.
 * @param {Engine} $
 * @param {unknown} token
 * @param {Connection} connection
 */
async function listen($, token, connection) {
  let stderr = "";
  for (;;) {
    const { stream, text = "", exit } = await $.process.read({ token });
    if (exit) throw new Error(`its server has exited, which ends the jobs. Run \`jobwarden doctor\`. ${stderr}`.trim());
    if (stream === "stdout") connection.receive(text);
    else stderr = (stderr + text).slice(-STDERR_KEPT);
  }
}

/**
 * Closes a child's input, and kills it later. Both fail if it has exited, which is as good.
 * @param {Engine} $
 * @param {unknown} token
 */
function dismiss($, token) {
  $.process.end({ token }).catch(() => {});
  $.clock.after(WORKER_GRACE_MS, () => void $.process.close({ token }).catch(() => {}));
}

/**
 * @param {Engine} $
 * @param {{ tool: string, tool_use_id: string, agentId?: string, requestMeta?: object }} event It also holds the arguments.
 * @param {AbortSignal} signal
 */
async function callTool($, { tool, tool_use_id: call, agentId, requestMeta: _, ...input }, signal) {
  const [connection, sandbox, cwd] = await Promise.all([server(), describeSandbox($), $.session.cwd()]);
  judges.set(call, async (scripts) => {
    try {
      for (const script of scripts) await judge($, script, { sandbox, agentId, signal });
      // The user may have changed the sandbox while a question was open.
      await expectSandbox($, sandbox);
      return { allow: true };
    } catch (error) {
      return { allow: false, reason: /** @type {Error} */ (error).message };
    }
  });
  try {
    const _meta = { "jobwarden/guard": { call, sandbox, cwd } };
    const params = { name: tool.slice(TOOL_PREFIX.length), arguments: input, _meta };
    const { content, isError } = await connection.request("tools/call", params, signal);
    return isError ? { deny: content[0].text } : { result: content[0].text };
  } finally {
    judges.delete(call);
  }
}

/**
 * Puts a script to Claude Code as the model's own call of Bash. Throws the reason if it is not allowed.
 * @param {Engine} $
 * @param {Script} script
 * @param {{ sandbox: string | null, agentId?: string, signal: AbortSignal }} call
 */
async function judge($, { line, unsandboxed }, { sandbox, agentId, signal }) {
  if (unsandboxed && sandbox) {
    // Bash would ignore the request, and be allowed as a command that stays in the sandbox.
    const { enabled, allowUnsandboxedCommands = true } = (await $.settings.read({ key: "sandbox" })) ?? {};
    if (!enabled || !allowUnsandboxedCommands)
      throw new Error("Claude Code's settings let no command leave its sandbox");
  }
  const description = `Run with jobwarden (${++questions})`;
  const input = { command: line, description, ...(unsandboxed && { dangerouslyDisableSandbox: true }) };
  allowed.set(description, undefined);
  try {
    const answer = await $.agent.call({ tool: "Bash", input, agentId }, { signal });
    const asAllowed = allowed.get(description);
    if (answer.deny !== undefined) throw new Error(answer.deny);
    if (asAllowed?.command !== line || Boolean(asAllowed.dangerouslyDisableSandbox) !== unsandboxed) {
      throw new Error(`a hook changed or answered the command, so it can only run through Bash. ${answer.text ?? ""}`);
    }
  } finally {
    allowed.delete(description);
  }
}

/**
 * All that Claude Code makes its sandbox from, as JSON, or null if Bash has none.
 * @param {Engine} $
 */
async function describeSandbox($) {
  const [settings, { value: permissions }, root] = await Promise.all([
    $.settings.read({ key: "sandbox" }),
    $.state.get({ plugin: "engine", key: "rules" }),
    $.session.root(),
  ]);
  // The settings are not the only way to turn it on. Where it is off, this fails at once.
  const startsInSandbox = () => $.process.run(["true"], { sandbox: true }).then(Boolean, () => false);
  if (!settings?.enabled && !(await startsInSandbox())) return null;
  if (!permissions)
    throw new Error("Claude Code does not tell its permission rules, so its sandbox is unknown: use Bash");
  const rules = permissions.rules.filter(({ rule }) => !UNRELATED_RULE.test(rule));
  return JSON.stringify({ root, settings, rules, directories: permissions.directories });
}

/**
 * @param {Engine} $
 * @param {string | null} sandbox
 */
async function expectSandbox($, sandbox) {
  if ((await describeSandbox($)) !== sandbox)
    throw new Error("Claude Code's sandbox has changed meanwhile: call again");
}

/**
 * Wakes the model when the server has news for it.
 * @param {Engine} $
 * @param {AbortSignal} signal Aborts when the model is no longer idle.
 */
async function wake($, signal) {
  const { text } = await (await server()).request("jobwarden/wake", {}, signal);
  await $.prompt.submit({ text, wait: false });
}
