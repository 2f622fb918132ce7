"""Runs the shell tool of OpenAI's Agents SDK through jobwarden.

pip install openai-agents
OPENAI_API_KEY=... python openai_agents.py "Run the tests, and say what fails"
"""

from __future__ import annotations

import asyncio
import sys
from dataclasses import asdict

from agents import Agent, Model, Runner, ShellTool
from agents.tool import ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult

import jobwarden


def shell_tool(tools: jobwarden.AsyncToolSet) -> ShellTool:
    async def execute(request: ShellCommandRequest) -> ShellResult:
        result = await tools.call("shell", asdict(request.data.action), labels={"call": request.data.call_id})
        outputs = [
            ShellCommandOutput(entry["stdout"], entry["stderr"], ShellCallOutcome(**entry["outcome"]))
            for entry in result.structured["output"]
        ]
        return ShellResult(outputs)

    return ShellTool(executor=execute)


def refuse_pushes(start: jobwarden.StartRequest) -> str | None:
    return "ask the user to push" if "git push" in start.command else None


async def run(task: str, model: Model | None = None) -> str:
    async with jobwarden.open_async(on_start=refuse_pushes) as session:
        tools = await session.tools("openai")
        agent = Agent(name="engineer", instructions=tools.instructions, tools=[shell_tool(tools)], model=model)
        return str((await Runner.run(agent, task)).final_output)


if __name__ == "__main__":
    print(asyncio.run(run(" ".join(sys.argv[1:]))))
