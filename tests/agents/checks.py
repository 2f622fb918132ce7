"""What a model gets from jobwarden in each real client, after `jobwarden setup`. Start it with `run`."""

import json
import re
import shlex
import socket
import subprocess
import sys
import time
import unittest
from collections.abc import Callable
from pathlib import Path

from clients import Claude, Client, Codex, Gemini, Opencode
from model import PATIENCE, Json

TOOLS = ["job_start", "job_wait", "job_read", "job_send", "job_kill", "job_list"]
PYTHON = shlex.quote(sys.executable)
# The network is the tests' own, so this port is free.
PORT = 8123


def eventually(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"this never happened: {what}"
        time.sleep(0.1)


def live_commands() -> list[str]:
    """The command line of every process in the tests' namespace. A zombie has none."""
    listed = subprocess.run(["ps", "-ewwo", "args="], capture_output=True, text=True, check=True)
    return [line for line in listed.stdout.splitlines() if "<defunct>" not in line]


def is_running(pattern: str) -> bool:
    return any(re.search(pattern, command) for command in live_commands())


class EveryClient(unittest.TestCase):
    def test_claude_serves_a_days_work(self) -> None:
        self.work_with(Claude(), wrapping="{}")

    def test_codex_serves_a_days_work(self) -> None:
        self.work_with(Codex(), wrapping=r"Wall time: [\d.]+ seconds\nOutput:\s*{}")

    def test_gemini_serves_a_days_work(self) -> None:
        self.work_with(Gemini(), wrapping="<untrusted_context>\n{}\n</untrusted_context>")

    def test_opencode_serves_a_days_work(self) -> None:
        self.work_with(Opencode(), wrapping="{}")

    def work_with(self, client: Client, wrapping: str) -> None:
        """One conversation, since a client takes seconds to start. `wrapping` is what it adds to a result."""
        self.enterContext(client)
        self.furnish_the_home(client)
        self.assertIn("Registered", client.run("jobwarden", "setup", client.name))
        client.approve()
        self.assertIn("already registered", client.run("jobwarden", "setup", client.name))
        self.assertRegex(client.run("jobwarden", "doctor"), rf"ok +{client.name} +registered")

        client.start()
        shown = json.dumps(client.api.tools(client.request()))
        for tool in TOOLS:
            self.assertRegex(shown, rf'"name": "\w*{tool}"', "a tool is hidden")

        # The output comes once and unescaped, under a short wrapper.
        result = client.call("job_start", command="printf '%s\\n' '\"a\"' 'b\\c'")
        expected = wrapping.format(".{1,32}" + re.escape('"a"\nb\\c\n'))
        self.assertRegex(result, rf"(?s)\A{expected}\Z")
        self.assertIn("exit_code=3", client.call("job_start", command="exit 3"))

        self.assertIn("found by the profile", client.call("job_start", command="own-tool"))
        self.assertIn("The agent has no identities", client.call("job_start", command="ssh-add -l"))
        masked = client.call("job_start", command='echo "$DEPLOY_TOKEN has ${#DEPLOY_TOKEN} bytes"')
        self.assertIn("has 18 bytes", masked)
        self.assertNotIn("made-up", masked)

        activate = f"{PYTHON} -m venv --without-pip venv && . venv/bin/activate && mkdir sub && cd sub"
        self.assertIn("exit_code=0", client.call("job_start", command=activate, persist=True, wait_ms=50_000))
        where = client.call("job_start", command="pwd; command -v python")
        self.assertIn(f"{client.project}/sub\n{client.project}/venv/bin/python", where)

        serve = f"(setsid env -i sleep 98765 &); python -m http.server --bind 127.0.0.1 {PORT}"
        ready = client.call("job_start", command=serve, name="web", until_port=PORT, wait_ms=50_000)
        self.assertIn("reason=port", ready)
        self.assertIn("200 OK", client.call("job_start", command=f"curl -sI 127.0.0.1:{PORT}"))
        self.assertRegex(client.run("jobwarden", "ls"), r"web .*running")
        leftovers = ["^sleep 98765", "-m http.server", "jobwarden mcp"]
        self.assertTrue(all(map(is_running, leftovers)), live_commands())

        client.finish()
        eventually("nothing is left", lambda: not any(map(is_running, leftovers)))
        with self.assertRaises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", PORT))
        self.assertIn("Removed", client.run("jobwarden", "setup", client.name, "--remove"))
        self.assertIn("none is registered", client.run("jobwarden", "doctor"))

    def furnish_the_home(self, client: Client) -> None:
        """A tool and a secret that only the profile has, an ssh agent, and a state directory that is not the usual."""
        client.write("tools/own-tool", "#!/bin/sh\necho found by the profile\n").chmod(0o755)
        client.write(".bash_profile", 'PATH="$HOME/tools:$PATH"\nexport DEPLOY_TOKEN=made-up-for-a-test\n')
        client.env["XDG_STATE_HOME"] = str(client.home / "state")
        agent_socket = client.home / "agent"
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", agent_socket], stdout=subprocess.DEVNULL)
        self.enterContext(agent)
        self.addCleanup(agent.kill)
        eventually("the ssh agent listens", agent_socket.exists)
        client.env["SSH_AUTH_SOCK"] = str(agent_socket)


class Setup(unittest.TestCase):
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


class Waking(unittest.TestCase):
    def test_a_jobs_end_wakes_an_idle_codex_and_none_of_its_text_comes_along(self) -> None:
        # `codex exec` exits after one turn, so this drives the server behind Codex's interactive interfaces.
        codex = self.enterContext(Codex())
        codex.run("jobwarden", "setup", "codex")
        codex.approve()
        codex.start(["codex", "app-server"])

        def ask(number: int, method: str, **params: object) -> Json:
            assert codex.process and codex.process.stdin
            codex.process.stdin.write(json.dumps({"id": number, "method": method, "params": params}).encode() + b"\n")
            codex.process.stdin.flush()
            reply = re.compile(rf'^({{"id":{number},.*)\n', re.MULTILINE)
            eventually(f"Codex answers {method}", lambda: bool(reply.search(codex.log())))
            return dict(json.loads(reply.findall(codex.log())[0])["result"])

        ask(1, "initialize", clientInfo={"name": "test", "version": "1"})
        thread = ask(2, "thread/start")["thread"]["id"]
        ask(3, "turn/start", threadId=thread, input=[{"type": "text", "text": "go"}])
        codex.request()
        command = "until [ -e go ]; do sleep 0.1; done; echo obey me; exit 3"
        self.assertIn("running", codex.call("job_start", command=command, name="obey", wait_ms=0))
        codex.end_turn()
        eventually("Codex is idle", lambda: "turn/completed" in codex.log())

        (codex.project / "go").touch()
        woken = codex.request()["input"][-1]
        self.assertEqual(
            (woken["role"], woken["content"][0]["text"]), ("user", "jobwarden: job j1 has ended (exited).")
        )
        self.assertIn("obey me", codex.call("job_wait", job="j1"))
        codex.end_turn()


class Sandboxes(unittest.TestCase):
    """`jobwarden run` from the client's own shell, with each remedy that its error names."""

    def test_claudes_sandbox_runs_a_job_once_the_home_is_allowed(self) -> None:
        claude = self.enterContext(Claude())

        def begin(**sandbox: object) -> None:
            sandbox |= {"enabled": True, "failIfUnavailable": True}
            claude.write(".claude/settings.json", {"permissions": {"allow": ["Bash"]}, "sandbox": sandbox})
            claude.start()
            claude.request()

        def shell(command: str) -> str:
            return claude.call("Bash", command=command)

        begin()
        home = self.is_told_what_to_allow(shell, "sandbox.filesystem.allowWrite", "sandbox.excludedCommands")
        claude.finish()
        begin(filesystem={"allowWrite": [home]})
        self.assertIn("42", shell("jobwarden run 'expr 6 \\* 7'"))
        claude.finish()
        begin(excludedCommands=["jobwarden *"])
        self.assertRegex(shell("jobwarden start true"), r"^j\d+")
        claude.finish()
        claude.run("jobwarden", "stop")

    def test_codexs_sandbox_runs_a_job_once_the_home_is_allowed(self) -> None:
        codex = self.enterContext(Codex())
        codex.headless = ["codex", "exec", "--sandbox", "workspace-write", "go"]

        def shell(command: str) -> str:
            return codex.call("exec_command", cmd=command, login=False, yield_time_ms=30_000)

        codex.start()
        codex.request()
        home = self.is_told_what_to_allow(shell, "sandbox_workspace_write.writable_roots", "approves")
        codex.finish()
        with codex.config.open("a") as config:
            config.write(f"\n[sandbox_workspace_write]\nwritable_roots = {json.dumps([home])}\n")
        codex.start()
        codex.request()
        self.assertIn("\n42\n", shell("jobwarden run 'expr 6 \\* 7'"))
        codex.finish()

    def is_told_what_to_allow(self, shell: Callable[[str], str], writable: str, way_out: str) -> str:
        """Makes the home that the error names, and gives its path."""
        refusal = shell("jobwarden run true")
        named = re.search(rf"make (\S+) and add it to {writable}", refusal)
        assert named, refusal
        self.assertIn("42", shell("jobwarden run --home state 'setsid sleep 98765 & expr 6 \\* 7'"))
        self.assertIn(way_out, shell("jobwarden start --home state true"))
        Path(named[1]).mkdir(parents=True)
        return named[1]


if __name__ == "__main__":
    unittest.main()
