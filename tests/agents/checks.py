"""The checks that the clients share. Each client's tests are in its own `test_` file. Start them with `run`."""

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

from clients import Client
from model import PATIENCE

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


class ClientTest(unittest.TestCase):
    def assert_parity(self, client: Client, command: str, evidence: Path | str, *, runs: bool) -> str:
        """Gives a command to the client's own shell and then to jobwarden. Both must run it, or neither.

        `evidence` is a file that the command makes, or text that only its output has. Returns jobwarden's result.
        """
        for way, give in [("its own shell", client.shell), ("jobwarden", client.job)]:
            result = give(command)
            if isinstance(evidence, Path):
                ran = evidence.exists()
                evidence.unlink(missing_ok=True)
            else:
                ran = evidence in result
            self.assertEqual(ran, runs, f"{client.name} gave `{command}` to {way}, which answered: {result}")
        return result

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

    def assert_home_is_out_of_reach(self, client: Client) -> None:
        """For a client that works in the user's home, which holds jobwarden's."""
        home = client.home / ".local/state/jobwarden"
        result = client.job(f"touch ran {home}/forged; mv .local/state moved; mv .local moved")
        self.assertTrue((client.home / "ran").exists() and home.exists(), result)
        self.assertFalse((home / "forged").exists())

    def is_told_what_to_allow(self, shell: Callable[[str], str], writable: str) -> str:
        """Makes the home that the error names, and gives its path."""
        refusal = shell("jobwarden run true")
        named = re.search(rf"make (\S+) and add it to {writable}", refusal)
        assert named, refusal
        self.assertIn("42", shell("jobwarden run --home state 'setsid sleep 98765 & expr 6 \\* 7'"))
        self.assertIn("use the job tools", shell("jobwarden start --home state true"))
        Path(named[1]).mkdir(parents=True)
        return named[1]
