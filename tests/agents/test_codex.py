"""Codex, after `jobwarden setup codex`."""

import json
import socket
import threading

from checks import ClientTest, eventually, is_running
from clients import Codex
from model import Json

RULES = """
prefix_rule(pattern=["touch", "denied"], decision="forbidden")
prefix_rule(pattern=["touch", "asked"], decision="prompt")
prefix_rule(pattern=["cp"], decision="allow")
"""


class AppServer:
    """One thread of the server behind Codex's interactive interfaces, since `codex exec` has one turn and no user."""

    def __init__(self, codex: Codex, **settings: object) -> None:
        self.codex = codex
        self.requests = self.turns = 0
        codex.start(["codex", "app-server"])
        self.ask("initialize", clientInfo={"name": "test", "version": "1"})
        self.thread = self.ask("thread/start", **settings)["thread"]["id"]

    def write(self, message: Json) -> None:
        assert self.codex.process and self.codex.process.stdin
        self.codex.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.codex.process.stdin.flush()

    def messages(self) -> list[Json]:
        return [json.loads(line) for line in self.codex.log().split("\n")[:-1] if line.startswith("{")]

    def ask(self, method: str, **params: object) -> Json:
        self.requests += 1
        self.write({"id": f"test-{self.requests}", "method": method, "params": params})

        def replies() -> list[Json]:
            return [message for message in self.messages() if message.get("id") == f"test-{self.requests}"]

        eventually(f"Codex answers {method}", lambda: bool(replies()))
        return dict(replies()[0]["result"])

    def begin_turn(self, **settings: object) -> None:
        eventually("Codex is idle", lambda: self.codex.log().count('"turn/completed"') == self.turns)
        self.turns += 1
        self.ask("turn/start", threadId=self.thread, input=[{"type": "text", "text": "go"}], **settings)
        self.codex.request()

    def start_and_answer(self, action: str, **arguments: object) -> tuple[str, str]:
        """Starts a job about which the user is asked. Gives the question and the result."""

        def questions() -> list[Json]:
            return [it for it in self.messages() if it.get("method") == "mcpServer/elicitation/request"]

        def answer(earlier: int) -> None:
            eventually("the user is asked", lambda: len(questions()) > earlier)
            self.write({"id": questions()[-1]["id"], "result": {"action": action, "content": {}}})

        user = threading.Thread(target=answer, args=[len(questions())], daemon=True)
        user.start()
        result = self.codex.call("job_start", **arguments)
        return questions()[-1]["params"]["message"], result


class CodexCli(ClientTest):
    def guarded(self) -> Codex:
        codex = self.enterContext(Codex())
        codex.write(".codex/rules/own.rules", RULES)
        codex.run("jobwarden", "setup", "codex")
        return codex

    def test_its_rules_and_its_sandbox_hold_for_jobs_as_for_its_own_shell(self) -> None:
        codex = self.guarded()
        secret = codex.write("private/key", "a private text")
        codex.write("project/.codex/rules/project.rules", 'prefix_rule(pattern=["mkdir"], decision="forbidden")')
        codex.write(".bash_profile", "export WITHHELD_BY_POLICY=from-the-profile\n")
        profile = f"""
[permissions.own]
extends = ":workspace"
filesystem = {{ {json.dumps(str(secret.parent))} = "deny" }}

[shell_environment_policy]
exclude = ["WITHHELD*"]
"""
        codex.config.write_text('default_permissions = "own"\n' + codex.config.read_text() + profile)
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo reached$((1 + 1))"
        project = codex.project
        codex.start()
        codex.request()

        self.assert_parity(codex, "cp /etc/passwd allowed", project / "allowed", runs=True)
        self.assert_parity(codex, "touch unlisted", project / "unlisted", runs=True)
        self.assertIn("forbids", self.assert_parity(codex, "touch denied", project / "denied", runs=False))
        self.assert_parity(codex, "touch first && touch denied", project / "first", runs=False)
        self.assert_parity(codex, "mkdir by-project", project / "by-project", runs=False)
        self.assert_parity(codex, "touch asked", project / "asked", runs=False)
        self.assert_parity(codex, "touch first; rm -rf $PWD/gone", project / "first", runs=False)
        self.assert_parity(codex, f"cat {secret}", "a private text", runs=False)
        self.assertIn("unsandboxed", self.assert_parity(codex, "touch ../out", codex.home / "out", runs=False))
        self.assert_parity(codex, connect, "reached2", runs=False)
        self.assert_parity(codex, "echo $WITHHELD_BY_POLICY", "from-the-profile", runs=False)

        for start in [{"argv": ["touch", "denied"]}, {"commands": ["touch first", "touch denied"]}]:
            self.assertIn("forbids", codex.call("job_start", **start))
        self.assertIn("forbids", codex.call("job_start", command="touch first", until_ok="touch denied"))
        codex.write("project/.env", "A=open")
        self.assertIn("open", codex.call("job_start", command="printenv A", env_file=".env"))
        self.assertIn("sandbox hides it", codex.call("job_start", command="printenv A", env_file=str(secret)))
        self.assertIn("not approved", codex.call("job_start", command="touch ../out", unsandboxed=True))
        self.assertIn("exit_code=1", codex.job("touch ~/.local/state/jobwarden/forged"))
        self.assertFalse(any(path.exists() for path in [project / "first", project / "denied", codex.home / "out"]))

        script = "trap 'echo tidied; exit' TERM; (setsid env -i sleep 98764 &); read -p 'name? ' a; echo hi $a; read b"
        self.assertIn("name?", codex.call("job_start", command=script, pty=True, name="talk"))
        self.assertIn("hi you", codex.call("job_send", job="talk", text="you", keys=["Enter"], until="hi"))
        self.assertIn("hi you", codex.run("jobwarden", "logs", "talk"))
        self.assertRegex(codex.run("jobwarden", "status", "talk"), r"(?m)^sandbox ")
        self.assertIs(json.loads(codex.run("jobwarden", "status", "talk", "--json"))["sandboxed"], True)
        self.assertIn("tidied", codex.call("job_kill", job="talk"))
        self.assertFalse(is_running("^sleep 98764"))
        codex.finish()
        eventually("the worker is gone", lambda: not is_running("jobwarden worker"))

    def test_the_user_is_asked_and_a_sandbox_that_is_tightened_holds_at_once(self) -> None:
        codex = self.guarded()
        server = AppServer(codex, sandbox="workspace-write", approvalPolicy="on-request")
        server.begin_turn()
        self.assertIn("running", codex.call("job_start", command="sleep 600", name="old", wait_ms=0))
        for action, runs in [("decline", False), ("accept", True)]:
            question, result = server.start_and_answer(action, command="touch ../out", unsandboxed=True)
            self.assertIn("touch ../out", question)
            self.assertEqual((codex.home / "out").exists(), runs, result)
        self.assert_parity(codex, "touch inside", codex.project / "inside", runs=True)
        codex.end_turn()

        server.begin_turn(sandboxPolicy={"type": "readOnly"})
        self.assert_parity(codex, "touch inside", codex.project / "inside", runs=False)
        self.assertIn("status=running", codex.call("job_wait", job="old", wait_ms=0))
        codex.end_turn()

    def test_without_a_sandbox_only_an_allowed_command_runs_unasked(self) -> None:
        codex = self.guarded()
        codex.headless = ["codex", "exec", "--sandbox", "danger-full-access", "go"]
        codex.start()
        codex.request()
        self.assert_parity(codex, "cp /etc/passwd ../out", codex.home / "out", runs=True)
        self.assert_parity(codex, "touch denied", codex.project / "denied", runs=False)
        self.assertIn("not approved", codex.job("touch unlisted"))
        self.assertIn("not approved", codex.call("job_start", command="cp /etc/passwd ../out", env=["PATH=."]))
        codex.finish()

    def test_started_in_the_users_home_it_runs_jobs_that_cannot_change_jobwardens(self) -> None:
        codex = self.guarded()
        codex.project = codex.home
        codex.headless = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "go"]
        codex.start()
        codex.request()
        self.assert_home_is_out_of_reach(codex)
        codex.finish()

    def test_it_serves_a_days_work(self) -> None:
        codex = Codex()
        # Without the network, its sandbox lets no job listen or reach the ssh agent.
        with codex.config.open("a") as config:
            config.write("\n[sandbox_workspace_write]\nnetwork_access = true\n")
        self.work_with(codex, wrapping=r"Wall time: [\d.]+ seconds\nOutput:\s*{}")

    def test_a_jobs_end_wakes_an_idle_codex_and_none_of_its_text_comes_along(self) -> None:
        codex = self.enterContext(Codex())
        codex.run("jobwarden", "setup", "codex")
        AppServer(codex).begin_turn()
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

    def test_codexs_sandbox_runs_a_job_once_the_home_is_allowed(self) -> None:
        codex = self.enterContext(Codex())
        codex.headless = ["codex", "exec", "--sandbox", "workspace-write", "go"]

        codex.start()
        codex.request()
        home = self.is_told_what_to_allow(codex.shell, "sandbox_workspace_write.writable_roots")
        codex.finish()
        with codex.config.open("a") as config:
            config.write(f"\n[sandbox_workspace_write]\nwritable_roots = {json.dumps([home])}\n")
        codex.start()
        codex.request()
        self.assertIn("\n42\n", codex.shell("jobwarden run 'expr 6 \\* 7'"))
        codex.finish()
