"""Drives the example with a scripted model."""

from __future__ import annotations

import tempfile
import unittest
from typing import Any

from deep_agents import Sandbox
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> ScriptedModel:
        return self


class Example(unittest.TestCase):
    def test_grep_finds_what_was_written_and_commands_give_their_outcome(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/a: b.txt"
            calls: list[tuple[str, dict[str, Any]]] = [
                ("write_file", {"file_path": path, "content": "hay\nthe needle\n"}),
                ("grep", {"pattern": "needle", "path": directory, "output_mode": "content"}),
                ("execute", {"command": "echo $((6 * 7)) >&2; exit 3"}),
                ("execute", {"command": "sleep 300", "timeout": 1}),
            ]
            turns = [
                AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(number)}])
                for number, (name, arguments) in enumerate(calls)
            ]
            agent = create_deep_agent(ScriptedModel(messages=iter([*turns, AIMessage("done")])), backend=Sandbox())
            messages = agent.invoke({"messages": [HumanMessage("Find the needle")]})["messages"]
        _, found, failed, slow = (message.text for message in messages if isinstance(message, ToolMessage))
        self.assertEqual(found, f"{path}:\n  2: the needle")
        self.assertRegex(failed, r"(?s)^42\n.*exit code 3")
        self.assertIn("exit code 124", slow)
