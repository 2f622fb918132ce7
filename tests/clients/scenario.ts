// Drives `jobwarden mcp` through the official TypeScript SDK. Usage: scenario.js JOBWARDEN

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Fields {
  job: string;
  status: string;
  output: string;
  cursor: number;
  exit_code?: number;
  reason?: string;
  match?: string;
  more?: boolean;
}

const wait_ms = 50_000;
const LOG_BYTES = 100_000_000;
const SERVER = `
  const server = require("node:http").createServer((request, response) => {
    console.log(request.method, request.url);
    response.end("hello from a job");
  });
  server.listen(0, "127.0.0.1", () => console.log("listening on " + server.address().port));`;

async function call(client: Client, name: string, args: Record<string, unknown>): Promise<Fields> {
  const result = await client.callTool({ name, arguments: args });
  const [content] = result.content;
  assert(content?.type === "text");
  assert(!result.isError, content.text);
  const fields = result.structuredContent as Fields;
  assert(content.text.endsWith(fields.output));
  return fields;
}

async function serveAPage(client: Client): Promise<number> {
  const argv = [process.execPath, "-e", SERVER];
  const ready = await call(client, "job_start", { argv, name: "web", until: "^listening", wait_ms });
  assert.deepEqual([ready.status, ready.reason], ["running", "pattern"]);
  const port = Number(ready.match?.split(" ").at(-1));

  const command = `curl --silent --show-error --noproxy '*' http://127.0.0.1:${port}/page.html`;
  const page = await call(client, "job_start", { command, wait_ms });
  assert.deepEqual([page.exit_code, page.output], [0, "hello from a job"]);

  const seen = await call(client, "job_wait", { job: "web", until: "^GET", wait_ms });
  assert.equal(seen.match, "GET /page.html");
  return port;
}

async function failABuild(client: Client, cwd: string): Promise<void> {
  await mkdir(join(cwd, "src"));
  await writeFile(join(cwd, "Cargo.toml"), '[package]\nname = "broken"\nedition = "2021"\n[workspace]\n');
  await writeFile(join(cwd, "src/main.rs"), 'fn main() { let _total: u32 = "seven"; }\n');
  const command = "cargo build --offline --target-dir target";
  const build = await call(client, "job_start", { command, cwd, wait_ms });
  assert.equal(build.exit_code, 101);
  assert.match(build.output, /error\[E0308\]: mismatched types/);
}

async function pageALog(client: Client, cwd: string): Promise<void> {
  const command = `seq 20000000 | head -c ${LOG_BYTES} | tee written.txt`;
  const flood = await call(client, "job_start", { command, cwd, wait_ms });
  assert.deepEqual([flood.exit_code, flood.cursor], [0, LOG_BYTES]);

  const paged = createHash("sha256");
  let page: Fields = { ...flood, cursor: 0, more: true };
  while (page.more) {
    page = await call(client, "job_read", { job: flood.job, cursor: page.cursor, max_bytes: 1 << 20 });
    paged.update(page.output);
  }
  const written = createHash("sha256").update(await readFile(join(cwd, "written.txt")));
  assert.equal(paged.digest("hex"), written.digest("hex"));
}

async function killTheServer(client: Client, port: number): Promise<void> {
  assert.equal((await call(client, "job_kill", { job: "web" })).status, "killed");
  const successor = createServer().listen(port, "127.0.0.1");
  await once(successor, "listening");
  successor.close();
}

async function run(command: string, mode: "legacy" | "auto", revision: string): Promise<void> {
  const work = await mkdtemp(join(tmpdir(), "jobwarden-"));
  const env: Record<string, string> = { JOBWARDEN_HOME: join(work, "home") };
  for (const [name, value] of Object.entries(process.env)) {
    if (value !== undefined && !name.startsWith("JOBWARDEN_")) env[name] = value;
  }
  const client = new Client({ name: "scenario", version: "1" }, { versionNegotiation: { mode } });
  try {
    await client.connect(new StdioClientTransport({ command, args: ["mcp"], env }));
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    assert.equal((await client.listTools()).tools.length, 6);
    assert((await client.callTool({ name: "job_read", arguments: { job: "j99" } })).isError);

    const port = await serveAPage(client);
    await failABuild(client, work);
    await pageALog(client, work);
    await killTheServer(client, port);
  } finally {
    await client.close();
    await rm(work, { recursive: true });
  }
  console.log(`TypeScript SDK, revision ${revision}: passed`);
}

const program = process.argv[2];
assert(program, "usage: scenario.js JOBWARDEN");
await run(program, "legacy", "2025-11-25");
await run(program, "auto", "2026-07-28");
