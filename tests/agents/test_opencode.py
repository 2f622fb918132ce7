"""opencode, after `jobwarden setup opencode`."""

import json
import urllib.request
from typing import Any

from checks import PORT, ClientTest, eventually, is_running
from clients import Opencode
from model import PATIENCE, Call, Json

RULES: Json = {
    "bash": {"*": "ask", "touch allowed*": "allow", "cat *": "allow", "sh": "allow", "touch denied*": "deny"},
    "external_directory": "deny",
}


def ask_server(path: str, body: Json | None = None) -> Any:  # noqa: ANN401
    """A request to `opencode serve`, which is behind each of opencode's interactive interfaces."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}{path}", data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=PATIENCE) as answer:
        return json.loads(answer.read() or "null")


class OpencodeCli(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Opencode(), wrapping="{}")

    def test_a_job_runs_just_where_its_own_shell_would(self) -> None:
        opencode = self.enterContext(Opencode())
        # Without a user, each question is answered with no, which would end the turn.
        opencode.add_settings(permission=RULES, experimental={"continue_loop_on_deny": True})
        opencode.run("jobwarden", "setup", "opencode")
        opencode.write("project/sub/inside", "text inside")
        opencode.write("private", "text outside")
        allowed, unlisted, denied = (opencode.project / name for name in ["allowed", "unlisted", "denied"])
        opencode.start()
        request = opencode.request()
        self.assertIn("job_wait", json.dumps(request["system"]), "the server's instructions are missing")
        (start,) = [tool for tool in request["tools"] if tool["name"] == "jobwarden_job_start"]
        self.assertIn("command", start["input_schema"]["properties"])

        self.assert_parity(opencode, "touch allowed", allowed, runs=True)
        self.assert_parity(opencode, "cd sub && export A=b && cat inside", "text inside", runs=True)
        self.assert_parity(opencode, "touch unlisted", unlisted, runs=False)
        self.assert_parity(opencode, "touch denied", denied, runs=False)
        self.assert_parity(opencode, "touch allowed && touch denied", allowed, runs=False)
        self.assert_parity(opencode, "cat $(touch denied)", denied, runs=False)
        self.assert_parity(opencode, "cat ~/private", "text outside", runs=False)
        self.assert_parity(opencode, "cd .. && cat private", "text outside", runs=False)
        self.assert_parity(opencode, "touch allowed ../outside", opencode.home / "outside", runs=False)

        forms: list[Json] = [
            {"argv": ["touch", "denied"]},
            {"commands": ["touch allowed", "touch denied"]},
            {"command": "touch allowed", "until_ok": "touch denied"},
            {"command": "cat private", "cwd": "~"},
        ]
        for form in forms:
            self.assertIn("rule", opencode.call("job_start", **form))
        self.assertIn("running", opencode.call("job_start", command="sh", name="shell", pty=True, wait_ms=0))
        self.assertIn("rule", opencode.call("job_send", job="shell", text="touch denied\n"))
        opencode.finish()
        self.assertFalse(allowed.exists() or denied.exists())

    def test_the_user_answers_its_question_and_an_abort_ends_the_job(self) -> None:
        opencode = self.enterContext(Opencode())
        opencode.add_settings(permission={"bash": "ask"})
        opencode.run("jobwarden", "setup", "opencode")
        opencode.start(["opencode", "serve", "--hostname", "127.0.0.1", "--port", str(PORT)])
        eventually("opencode listens", lambda: "listening" in opencode.log())
        session = f"/session/{ask_server('/session', {})['id']}"
        ask_server(f"{session}/prompt_async", {"parts": [{"type": "text", "text": "go"}]})
        opencode.request()

        call = Call("asked", "job_start", {"command": "touch once"}, is_jobwarden=True)
        opencode.model.answers.put(call)
        eventually("opencode asks", lambda: bool(ask_server("/permission")))
        (question,) = ask_server("/permission")
        self.assertEqual((question["permission"], question["patterns"]), ("bash", ["touch once"]))
        self.assertFalse((opencode.project / "once").exists())
        ask_server(f"/permission/{question['id']}/reply", {"reply": "always"})
        self.assertIn("exit_code=0", opencode.api.result(opencode.request(), call))
        self.assertIn("exit_code=0", opencode.job("touch once more"))

        opencode.model.answers.put(Call("long", "job_start", {"command": "sleep 98765", "wait_ms": 600_000}, True))
        eventually("opencode asks again", lambda: bool(ask_server("/permission")))
        ask_server(f"/permission/{ask_server('/permission')[0]['id']}/reply", {"reply": "once"})
        eventually("the job runs", lambda: is_running("^sleep 98765"))
        ask_server(f"{session}/abort", {})
        eventually("the job has ended", lambda: not is_running("^sleep 98765"))
        self.assertTrue(is_running("jobwarden mcp"))

    def test_an_entry_from_before_the_plugin_runs_nothing(self) -> None:
        opencode = self.enterContext(Opencode())
        opencode.add_settings(mcp={"jobwarden": {"type": "local", "command": ["jobwarden", "mcp"]}})
        opencode.start()
        opencode.request()
        self.assertIn("jobwarden setup opencode", opencode.job("touch ran"))
        opencode.finish()
        self.assertFalse((opencode.project / "ran").exists())
