"""Codex, after `jobwarden setup codex`."""

import json
import re

from checks import ClientTest, eventually
from clients import Codex
from model import Json


class CodexCli(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Codex(), wrapping=r"Wall time: [\d.]+ seconds\nOutput:\s*{}")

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
