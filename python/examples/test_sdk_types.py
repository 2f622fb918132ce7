"""Checks the sets of tools `anthropic` and `openai` against the types of those APIs' own SDKs."""

from __future__ import annotations

import unittest
from typing import Any

from anthropic.types import ToolBash20250124Param, ToolParam, ToolResultBlockParam
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionShellToolParam, FunctionToolParam
from openai.types.responses.response_function_shell_tool_call import Action
from openai.types.responses.response_input_item_param import ShellCallOutput
from pydantic import TypeAdapter

import jobwarden


class Shapes(unittest.TestCase):
    def setUp(self) -> None:
        self.session = jobwarden.open()
        self.addCleanup(self.session.close)

    def assert_is_a(self, kind: Any, value: dict[str, Any]) -> None:
        """Validation drops an unknown key and puts an iterable off, so the value must also come back whole."""
        adapter = TypeAdapter(kind)
        self.assertEqual(adapter.dump_python(adapter.validate_python(value), mode="json"), value)

    def test_each_definition_has_its_apis_type(self) -> None:
        bash, shell = self.session.tools("anthropic"), self.session.tools("openai")
        self.assert_is_a(ToolBash20250124Param, *bash.definitions("anthropic"))
        self.assert_is_a(FunctionToolParam, *bash.definitions("openai_responses"))
        self.assert_is_a(FunctionShellToolParam, *shell.definitions("openai_responses"))
        self.assert_is_a(ChatCompletionFunctionToolParam, *shell.definitions("openai_chat"))
        self.assert_is_a(ToolParam, *shell.definitions("anthropic"))

    def test_each_result_of_bash_is_a_tool_result_block(self) -> None:
        tools = self.session.tools("anthropic")
        calls: list[dict[str, Any]] = [{"command": "A=kept"}, {"command": "echo $A; false"}, {"restart": True}, {}]
        blocks = [{**tools.call("bash", call).structured, "tool_use_id": "toolu_1"} for call in calls]
        for block in blocks:
            self.assert_is_a(ToolResultBlockParam, block)
        self.assertEqual(blocks[1]["content"], "kept\n[exit code 1]")
        self.assertEqual([block["is_error"] for block in blocks], [False, False, False, True])

    def test_each_result_of_shell_is_a_shell_call_output(self) -> None:
        tools = self.session.tools("openai")
        self.assertEqual({name for tool in tools for name in tool.schema["properties"]}, set(Action.model_fields))
        actions = [
            Action(commands=["seq 9999; exit 3"], max_output_length=100),
            Action(commands=["sleep 300"], timeout_ms=50),
            Action(commands=[]),
        ]
        items = [{**tools.call("shell", action.to_dict()).structured, "call_id": "call_1"} for action in actions]
        for item in items:
            self.assert_is_a(ShellCallOutput, item)
        self.assertEqual([item["output"][0]["outcome"].get("exit_code") for item in items], [3, None, 125])
