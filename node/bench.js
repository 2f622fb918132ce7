// For `cargo xtask bench`: times `true` through execFile and through jobwarden, in turns.

import assert from "node:assert";
import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { open } from "jobwarden";

const TURN = 20;

const [program, turns] = process.argv.slice(2);
const session = await open({ program, shell: "/bin/sh" });
const run = promisify(execFile);
const throughJobwarden = async () => {
  assert((await session.start("true")).success);
};

/** @type {{ name: string, work: () => Promise<unknown>, samples: number[] }[]} */
const subjects = [
  { name: "execFile", work: () => run("/bin/sh", ["-c", "true"]), samples: [] },
  { name: "jobwarden", work: throughJobwarden, samples: [] },
];
for (let turn = 0; turn < Number(turns); turn++) {
  for (const { work, samples } of subjects) {
    for (let call = 0; call < TURN; call++) {
      const began = performance.now();
      await work();
      samples.push(performance.now() - began);
    }
  }
}
await session.close();
console.log(JSON.stringify(subjects.map(({ name, samples }) => [name, samples])));
