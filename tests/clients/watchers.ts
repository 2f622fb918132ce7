// Edits files under the real `tsc --watch` and Vitest, and asks for their verdicts. Usage: watchers.js JOBWARDEN

import assert from "node:assert/strict";
import { mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Fields {
  job: string;
  output: string;
  reason?: string;
  match?: string;
  detail?: string;
}

interface Watcher {
  argv: string[];
  files: Record<string, string>;
  /** Matches each verdict. */
  until: string;
  good: RegExp;
  bad: RegExp;
}

const wait_ms = 50_000;
/** A line counts as old once it has this age. */
const OLD_MS = 500;
const GOOD = "export const total: number = 7;\n";
const BAD = 'export const total: number = "seven";\n';
const WATCHERS: Record<string, Watcher> = {
  tsc: {
    argv: [resolve("node_modules/.bin/tsc"), "--watch", "--noEmit"],
    files: { "tsconfig.json": '{"compilerOptions": {"types": [], "lib": ["es5"]}}' },
    until: "Found \\d+ error",
    good: /Found 0 errors/,
    bad: /Found 1 error/,
  },
  vitest: {
    argv: [resolve("node_modules/.bin/vitest"), "--watch", "--globals"],
    files: { "total.test.ts": 'import { total } from "./total";\ntest("total", () => expect(total).toBe(7));\n' },
    until: "(Waiting|Watching) for file changes",
    good: /PASS/,
    bad: /FAIL/,
  },
};

async function call(client: Client, name: string, args: Record<string, unknown>): Promise<Fields> {
  const result = await client.callTool({ name, arguments: args });
  assert(!result.isError, JSON.stringify(result.content));
  return result.structuredContent as Fields;
}

/** Returns when the job's newest verdict is this one, and is old. It stays unread. */
async function leaveUnread(client: Client, job: string, grep: string, verdict: RegExp): Promise<void> {
  const deadline = Date.now() + wait_ms;
  for (;;) {
    const { output } = await call(client, "job_read", { job, grep });
    if (verdict.test(output.trimEnd().split("\n").at(-1) ?? "")) break;
    assert(Date.now() < deadline, `no ${verdict} after ${output}`);
    await setTimeout(50);
  }
  await setTimeout(OLD_MS);
}

/** A watcher would also judge the empty file that a plain write begins with. */
async function edit(work: string, file: string, text: string): Promise<void> {
  await writeFile(join(work, "draft"), text);
  await rename(join(work, "draft"), file);
}

async function check(client: Client, work: string, name: string, watcher: Watcher): Promise<void> {
  const { argv, until, good, bad } = watcher;
  const cwd = await mkdtemp(join(work, name));
  const source = join(cwd, "total.ts");
  for (const [file, text] of Object.entries(watcher.files)) await writeFile(join(cwd, file), text);
  await writeFile(source, GOOD);
  const { job } = await call(client, "job_start", { argv, cwd, stdin: true, wait_ms: 0 });

  await leaveUnread(client, job, until, good);
  await edit(work, source, BAD);
  const broken = await call(client, "job_wait", { job, until, wait_ms });
  assert.match(broken.match ?? "", bad, JSON.stringify(broken));

  await edit(work, source, GOOD);
  await leaveUnread(client, job, until, good);
  const mended = await call(client, "job_wait", { job, until, wait_ms });
  assert.match(mended.match ?? "", good, JSON.stringify(mended));
  assert.match(mended.detail ?? "", /printed \d+ s ago/);

  await call(client, "job_kill", { job });
  console.log(`The verdicts of ${name}: passed`);
}

const command = process.argv[2];
assert(command, "usage: watchers.js JOBWARDEN");
const work = await mkdtemp(join(tmpdir(), "jobwarden-"));
const client = new Client({ name: "watchers", version: "1" });
try {
  const env = { JOBWARDEN_HOME: join(work, "home") };
  await client.connect(new StdioClientTransport({ command, args: ["mcp"], env }));
  for (const [name, watcher] of Object.entries(WATCHERS)) await check(client, work, name, watcher);
} finally {
  await client.close();
  await rm(work, { recursive: true });
}
