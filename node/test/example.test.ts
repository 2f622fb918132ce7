// Drives the example with a scripted model.

import assert from "node:assert/strict";
import { test } from "node:test";

import { MockLanguageModelV3 } from "ai/test";

import { run } from "../examples/vercel-ai.js";

test("the model is shown each result and each refusal", async () => {
  const script: [string, object, string][] = [
    ["job_start", { command: "echo up on $((6 * 7)); exec sleep 300", name: "web", until: "up on" }, "up on 42"],
    ["job_start", { command: "echo git push" }, "ask the user to push"],
    ["job_read", { jb: "web" }, "is not an argument"],
    ["job_kill", { job: "web" }, "status=killed"],
  ];
  let turn = 0;
  const model = new MockLanguageModelV3({
    doGenerate: () => {
      const [toolName, input] = script[turn++] ?? [];
      return Promise.resolve({
        content: [
          toolName
            ? { type: "tool-call", toolCallId: String(turn), toolName, input: JSON.stringify(input) }
            : { type: "text", text: "done" },
        ],
        finishReason: { unified: toolName ? "tool-calls" : "stop", raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      });
    },
  });
  assert.equal(await run("Try the server", model), "done");
  const last = model.doGenerateCalls.at(-1);
  assert.equal(last?.tools?.length, 6);
  const shown = last.prompt.filter(({ role }) => role === "tool").map(({ content }) => JSON.stringify(content));
  script.forEach(([, , expected], index) => {
    assert(shown[index]?.includes(expected), shown[index]);
  });
});
