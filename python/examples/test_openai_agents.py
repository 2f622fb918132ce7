"""Drives the example with a scripted model."""

import unittest
from typing import Any

from agents import set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseFunctionShellToolCall
from openai_agents import run


def shell_call(call_id: str, **action: Any) -> ResponseFunctionShellToolCall:
    call = {"type": "shell_call", "id": call_id, "call_id": call_id, "status": "completed", "action": action}
    return ResponseFunctionShellToolCall.model_validate(call)


class Example(unittest.IsolatedAsyncioTestCase):
    async def test_the_model_is_shown_both_streams_each_outcome_and_a_refusal(self) -> None:
        set_tracing_disabled(True)
        model = ScriptedModel(
            [
                [shell_call("1", commands=["echo $((6 * 7)); echo oops >&2; exit 3", "echo next"])],
                [shell_call("2", commands=["sleep 300"], timeout_ms=50)],
                [shell_call("3", commands=["echo git push"])],
                [assistant_message("done")],
            ]
        )
        self.assertEqual(await run("Try the shell", model), "done")
        items: list[Any] = list(model.calls[-1].input)
        ran, slow, refused = (item["output"] for item in items if item.get("type") == "shell_call_output")
        self.assertEqual(
            ran,
            [
                {"stdout": "42\n", "stderr": "oops\n", "outcome": {"type": "exit", "exit_code": 3}},
                {"stdout": "next\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}},
            ],
        )
        self.assertEqual(slow[0]["outcome"], {"type": "timeout"})
        self.assertIn("ask the user to push", refused[0]["stderr"])
