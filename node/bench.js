// For `cargo xtask bench`: times the same work through child_process and through jobwarden, in turns.

import assert from "node:assert";
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

import { open } from "jobwarden";

/** @import { Readable, Writable } from "node:stream" */
/** @typedef {Record<string, () => Promise<Buffer>>} Subjects */

const TURN = 20;
const BYTES = 50_000_000;
const LINES = 100;

const [program, turnsGiven, stamper = ""] = process.argv.slice(2);
const turns = Number(turnsGiven);
const few = 1 + Math.floor(turns / 4);
const session = await open({ program, shell: "/bin/sh" });
/** @type {[string, string, number[]][]} */
const rows = [];

/** @type {(work: string, name: string, milliseconds: number) => void} */
function note(work, name, milliseconds) {
  const row = rows.find((other) => other[0] === work && other[1] === name);
  if (row) row[2].push(milliseconds);
  else rows.push([work, name, [milliseconds]]);
}

/** @type {(work: string, turns: number, calls: number, expected: Buffer, subjects: Subjects) => Promise<void>} */
async function compare(work, turns, calls, expected, subjects) {
  for (let turn = 0; turn < turns; turn++) {
    for (const [name, subject] of Object.entries(subjects)) {
      for (let call = 0; call < calls; call++) {
        const began = performance.now();
        const output = await subject();
        note(work, name, performance.now() - began);
        assert(output.equals(expected), `${name} gave the wrong output`);
      }
    }
  }
}

/** @type {(file: string, words: string[], input?: Buffer) => Subjects} */
function runs(file, words, input) {
  return {
    child_process: async () => {
      const running = promisify(execFile)(file, words, { encoding: "buffer", maxBuffer: Infinity });
      if (input) running.child.stdin?.end(input);
      return (await running).stdout;
    },
    jobwarden: async () => (await session.run([file, ...words], { input, check: true })).stdout,
  };
}

/** @type {(child: { stdin: Writable, stdout: Readable }) => Promise<Buffer>} */
async function echo({ stdin, stdout }) {
  stdin.write("hello\n");
  return Buffer.concat(await once(stdout, "data"));
}

/** @type {(name: string, input: Readable) => Promise<void>} */
async function readStamps(name, input) {
  let count = 0;
  for await (const line of createInterface({ input })) {
    const delay = performance.timeOrigin + performance.now() - Number(line) / 1e6;
    if (count++ > 0) note("A printed line to a caller in {}", name, delay);
    if (count > LINES) return;
  }
}

await compare("Run `true` from {}", turns, TURN, Buffer.alloc(0), {
  ...runs("/bin/sh", ["-c", "true"]),
  "jobwarden, `start`": async () => Buffer.from((await session.start("true")).output),
});

const [data, scratch] = [randomBytes(BYTES), mkdtempSync(join(tmpdir(), "jobwarden-"))];
writeFileSync(join(scratch, "data"), data);
await compare("50 MB of binary output to {}", few, 1, data, runs("cat", [join(scratch, "data")]));
await compare("50 MB of binary input from {}", few, 1, Buffer.from(`${String(BYTES)}\n`), runs("wc", ["-c"], data));
rmSync(scratch, { recursive: true });

const [ownCat, ourCat] = [spawn("cat"), await session.spawn(["cat"])];
await compare("A line to `cat` and back, from {}", turns, TURN, Buffer.from("hello\n"), {
  child_process: () => echo(ownCat),
  jobwarden: () => echo(ourCat),
});
ownCat.kill();
await ourCat.kill();

const words = ["bench", "--stamps", String(LINES + 1), "1"];
for (let turn = 0; turn < few; turn++) {
  const own = spawn(stamper, words);
  await readStamps("child_process", own.stdout);
  own.kill();
  const ours = await session.spawn([stamper, ...words]);
  await readStamps("jobwarden", ours.stdout);
  await ours.kill();
}
await session.close();
console.log(JSON.stringify(rows));
