"""Drives the example with a scripted model."""

import subprocess
import tempfile
import unittest
from pathlib import Path

from mini_swe_agent import Environment
from minisweagent.agents.default import DefaultAgent
from minisweagent.models.test_models import DeterministicModel, make_output

# The long lines make the patch larger than any result that is fitted for a model.
BEFORE = b"one\r\n\x0c\r\nold\r\n" + (b"x" * 40_000 + b"\r\n") * 2


class Example(unittest.TestCase):
    def test_a_patch_with_crlf_and_a_form_feed_applies(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "file.txt")
            file.write_bytes(BEFORE)
            subprocess.run("git init -q && git add .", shell=True, cwd=directory, check=True)
            commands = [
                "sed -i s/old/new/ file.txt; echo oops >&2; exit 3",
                "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; git diff",
            ]
            turns = [make_output("", [{"command": command}]) for command in commands]
            model = DeterministicModel(outputs=turns)  # type: ignore[no-untyped-call]
            agent = DefaultAgent(model, Environment(cwd=directory), system_template="", instance_template="{{task}}")
            patch = agent.run("Change the file")["submission"].encode()
            self.assertIn("<returncode>3</returncode>\n<output>\noops\n", agent.messages[3]["content"])

            file.write_bytes(BEFORE)
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=directory, check=True)
            self.assertEqual(file.read_bytes(), BEFORE.replace(b"old", b"new"))

    def test_a_timeout_is_an_observation(self) -> None:
        observed = Environment().execute({"command": "sleep 300"}, timeout=1)
        self.assertEqual((observed["output"], observed["returncode"]), ("", -1))
        self.assertIn("timeout", observed["exception_info"])
