"""Gives jobwarden's tools to an agent of OpenAI's Agents SDK.

pip install openai-agents
OPENAI_API_KEY=... python openai_agents.py "Run the tests, and say what fails"
"""

from __future__ import annotations

import asyncio
import sys
from typing import Any

from agents import Agent, FunctionTool, Model, Runner
from agents.tool_context import ToolContext

import jobwarden


def function_tool(tools: jobwarden.AsyncToolSet, tool: jobwarden.Tool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        result = await tools.call(tool.name, arguments, budget=20_000, labels={"call": context.tool_call_id})
        return result.text

    # Strict mode would make every argument required.
    return FunctionTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)


def refuse_pushes(start: jobwarden.StartRequest) -> str | None:
    return "ask the user to push" if "git push" in start.command else None


async def run(task: str, model: Model | None = None) -> str:
    async with jobwarden.open_async(on_start=refuse_pushes) as session:
        tools = await session.tools()
        agent = Agent(
            name="engineer",
            instructions=tools.instructions,
            tools=[function_tool(tools, tool) for tool in tools],
            model=model,
        )
        return str((await Runner.run(agent, task)).final_output)


if __name__ == "__main__":
    print(asyncio.run(run(" ".join(sys.argv[1:]))))
