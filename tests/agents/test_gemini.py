"""Gemini CLI, after `jobwarden setup gemini`."""

import json

from checks import ClientTest
from clients import Gemini

POLICY = """[[rule]]
toolName = "run_shell_command"
commandPrefix = "{prefix}"
decision = "{decision}"
priority = {priority}
"""


class GeminiCli(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Gemini(), wrapping="<untrusted_context>\n{}\n</untrusted_context>")

    def test_no_job_runs_while_its_own_shell_is_limited(self) -> None:
        gemini = self.enterContext(Gemini())
        gemini.run("jobwarden", "setup", "gemini")
        gemini.approve()
        gemini.write(".gemini/policies/allow.toml", POLICY.format(prefix="touch", decision="allow", priority=1))
        deny = POLICY.format(prefix="touch denied", decision="deny", priority=2)
        policy = gemini.write(".gemini/policies/deny.toml", deny)
        allowed, denied = gemini.project / "allowed", gemini.project / "denied"
        gemini.start()
        gemini.request()
        self.assertIn(str(policy), self.assert_parity(gemini, "touch denied", denied, runs=False))
        self.assert_parity(gemini, "touch allowed && touch denied", allowed, runs=False)

        # jobwarden reads the files at each start.
        policy.unlink()
        self.assert_parity(gemini, "touch allowed", allowed, runs=True)
        settings = json.loads(gemini.config.read_text())
        settings["security"]["toolSandboxing"] = True
        gemini.config.write_text(json.dumps(settings))
        self.assertIn("security.toolSandboxing", gemini.job("touch allowed"))
        gemini.finish()
        self.assertFalse(allowed.exists())
