"""Drives the example with a scripted model."""

import unittest

from agents import set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from openai_agents import run


class Example(unittest.IsolatedAsyncioTestCase):
    async def test_the_model_is_shown_each_result_and_each_refusal(self) -> None:
        set_tracing_disabled(True)
        server = {"command": "echo up on $((6 * 7)); exec sleep 300", "name": "web", "until": "up on"}
        model = ScriptedModel(
            [
                [function_call("job_start", server, call_id="1")],
                [function_call("job_start", {"command": "echo git push"}, call_id="2")],
                [function_call("job_read", {"jb": "web"}, call_id="3")],
                [function_call("job_kill", {"job": "web"}, call_id="4")],
                [assistant_message("done")],
            ]
        )
        self.assertEqual(await run("Try the server", model), "done")
        last = model.calls[-1]
        self.assertEqual(len(last.tools), 6)
        shown = [str(item.get("output")) for item in last.input if isinstance(item, dict) and "output" in item]
        self.assertEqual(len(shown), 4)
        for text, expected in zip(shown, ["up on 42", "ask the user to push", "is not an argument", "status=killed"]):
            self.assertIn(expected, text)
