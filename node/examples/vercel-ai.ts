// Gives jobwarden's tools to a model through Vercel's AI SDK.

import { generateText, jsonSchema, type LanguageModel, stepCountIs, tool, type ToolSet } from "ai";
import * as jobwarden from "jobwarden";

function forAiSdk(tools: jobwarden.ToolSet): ToolSet {
  const adapted: ToolSet = {};
  for (const { name, description, schema } of tools) {
    adapted[name] = tool({
      description,
      inputSchema: jsonSchema(schema),
      // Strict mode would make every argument required.
      strict: false,
      execute: async (input, { toolCallId, abortSignal }) => {
        const result = await tools.call(name, input, { budget: 20_000, labels: { call: toolCallId }, abortSignal });
        return result.text;
      },
    });
  }
  return adapted;
}

export async function run(task: string, model: LanguageModel): Promise<string> {
  await using session = await jobwarden.open({
    onStart: ({ command }) => (command.includes("git push") ? "ask the user to push" : true),
  });
  const tools = await session.tools();
  const { text } = await generateText({
    model,
    system: tools.instructions,
    prompt: task,
    tools: forAiSdk(tools),
    stopWhen: stepCountIs(50),
  });
  return text;
}
