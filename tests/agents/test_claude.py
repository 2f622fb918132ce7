"""Claude Code, after `jobwarden setup claude`."""

from checks import ClientTest
from clients import Claude


class ClaudeCode(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Claude(), wrapping="{}")

    def test_claude_takes_new_settings_and_its_jobs_are_then_confined(self) -> None:
        claude = self.enterContext(Claude())
        claude.run("jobwarden", "setup", "claude")
        claude.run("jobwarden", "setup", "claude", "--confine", ".")
        claude.approve()
        claude.start()
        claude.request()
        self.assertIn("exit_code=0", claude.call("job_start", command="touch inside"))
        self.assertIn("Permission denied", claude.call("job_start", command="touch ~/outside"))
        claude.finish()

    def test_claude_runs_no_job_until_the_user_approves(self) -> None:
        claude = self.enterContext(Claude())
        claude.run("jobwarden", "setup", "claude")
        claude.start()
        claude.request()
        self.assertIn("permission", claude.call("job_start", command="touch ran"))
        claude.finish()
        self.assertFalse((claude.project / "ran").exists())

    def test_claudes_sandbox_runs_a_job_once_the_home_is_allowed(self) -> None:
        claude = self.enterContext(Claude())

        def begin(**sandbox: object) -> None:
            sandbox |= {"enabled": True, "failIfUnavailable": True}
            claude.write(".claude/settings.json", {"permissions": {"allow": ["Bash"]}, "sandbox": sandbox})
            claude.start()
            claude.request()

        begin()
        home = self.is_told_what_to_allow(claude.shell, "sandbox.filesystem.allowWrite")
        claude.finish()
        begin(filesystem={"allowWrite": [home]})
        self.assertIn("42", claude.shell("jobwarden run 'expr 6 \\* 7'"))
        claude.finish()
